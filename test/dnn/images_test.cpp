// Images as inputs: the device's blob against the host's, which is made by cv::resize.
#include <opencv2/core/cuda.hpp>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using testing::HasSubstr;

// cv::resize rounds alike on all of x86; its code for other processors may be a step off.
#ifdef __x86_64__
constexpr double kStepsOffResize = 0;
#else
constexpr double kStepsOffResize = 1;
#endif

cv::Mat noisyImage(cv::Size size, int channels, cv::RNG& random) {
  cv::Mat wider(size.height, size.width + 5, CV_8UC(channels));
  random.fill(wider, cv::RNG::UNIFORM, 0, 256);
  return wider.colRange(1, size.width + 1);
}

Image2BlobParams paramsOfRound(int round, cv::Size size) {
  constexpr std::array kModes{DNN_PMODE_NULL, DNN_PMODE_CROP_CENTER, DNN_PMODE_LETTERBOX,
                              DNN_PMODE_LETTERBOX_TOP_LEFT};
  return {{0.5, 1 / 255.0, 1, 0.25},
          size,
          {10.5, 50, 90, 130},
          round % 5 < 2,
          CV_32F,
          round % 7 < 2 ? DNN_LAYOUT_NHWC : DNN_LAYOUT_NCHW,
          kModes[round % 4],
          {1, 2, 3, 4}};
}

testing::AssertionResult isSameBlob(const cv::Mat& found, const cv::Mat& expected) {
  if (sizesOf(found) != sizesOf(expected)) return testing::AssertionFailure() << "other sizes";
  const double error = cv::norm(found, expected, cv::NORM_INF);
  if (error <= kStepsOffResize) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "an element is off by " << error;
}

OnnxWriter blobAsItIs(OnnxWriter::Type type = OnnxWriter::kFloat) {
  return test::identityModel({-1, -1, -1, -1}, type);
}

TEST_P(OnTarget, ImagesOfAnySizeGiveTheHostsBlob) {
  Net net = read(blobAsItIs());
  const cv::Size size(24, 18);
  const std::vector<cv::Size> special{size,     size * 2, size * 3, {1, 1},
                                      {2, 300}, {25, 18}, {49, 36}};
  cv::RNG random(1);
  for (int round = 0; round < 600; ++round) {
    const int channels = std::array{3, 1, 4}[round % 3];
    const int most = round % 2 == 0 ? 40 : 200;
    const cv::Size any{random.uniform(1, most), random.uniform(1, most)};
    const cv::Size ofImage = round < 84 ? special[round / 12] : any;
    const cv::Mat image = noisyImage(ofImage, channels, random);
    const Image2BlobParams params = paramsOfRound(round, size);
    net.setInputImage(image, params);
    ASSERT_TRUE(isSameBlob(net.forward(), blobFromImageWithParams(image, params)))
        << "round " << round << ", from " << ofImage;
  }
  EXPECT_EQ(net.getPlansBuilt(), 6) << "one for each number of channels in each layout";
}

TEST_P(OnTarget, VideoFramesOverlapAndAllocateNothingOnceWarm) {
  Net net = read(blobAsItIs());
  cv::RNG random(2);
  const std::vector frames{noisyImage({1920, 1080}, 3, random), noisyImage({640, 480}, 3, random),
                           noisyImage({1280, 720}, 3, random)};
  std::vector<cv::AsyncArray> results;
  for (int round = 0; round < 12; ++round) {
    cv::Mat frame = frames[round % 3].clone();
    net.setInputImage(frame, paramsOfRound(round, {416, 416}));
    frame = 0;  // it was copied
    results.push_back(net.forwardAsync());
  }
  for (int round = 0; round < 12; ++round) {
    cv::Mat found;
    results[round].get(found);
    const Image2BlobParams params = paramsOfRound(round, {416, 416});
    EXPECT_TRUE(isSameBlob(found, blobFromImageWithParams(frames[round % 3], params))) << round;
  }

  const auto allocationsAfterAllFrames = [&] {
    for (const cv::Mat& frame : frames) {
      net.setInputImage(frame, paramsOfRound(2, {416, 416}));
      net.forward();
    }
    return net.getPlanCacheStats().allocations;
  };
  const int64_t warm = allocationsAfterAllFrames();
  EXPECT_EQ(allocationsAfterAllFrames(), warm);
}

TEST_P(OnTarget, ImagesComeInBatchesAsTensorsAndInOtherDepths) {
  Net net = read(blobAsItIs());
  cv::RNG random(3);
  const Image2BlobParams params = paramsOfRound(2, {16, 12});
  const std::vector batch{noisyImage({30, 90}, 3, random), noisyImage({9, 7}, 3, random)};
  net.setInputImages(batch, params);
  EXPECT_TRUE(isSameBlob(net.forward(), blobFromImagesWithParams(batch, params)));

  net.setInputImage(Tensor(batch[0], device()), params);
  EXPECT_TRUE(isSameBlob(net.forward(), blobFromImageWithParams(batch[0], params)));

  const Tensor planes(
      blobFromImagesWithParams(batch, {cv::Scalar::all(1), {20, 10}, {}, false, CV_8U}), device());
  std::vector<cv::Mat> stretched;
  imagesFromBlob(blobFromImages(batch, 1, {20, 10}, {}, false, false, CV_8U), stretched);
  net.setInputImage(
      Tensor::wrap(planes.data(), ElementType::UInt8, {2, 10, 20, 3}, {600, 20, 1, 200}, device()),
      params);
  EXPECT_TRUE(isSameBlob(net.forward(), blobFromImagesWithParams(stretched, params)));

  cv::Mat deep;
  batch[0].convertTo(deep, CV_16U, 200);
  net.setInputImage(deep, params);
  EXPECT_TRUE(isSameBlob(net.forward(), blobFromImageWithParams(deep, params)));

  Net ofBytes = read(blobAsItIs(OnnxWriter::kUInt8));
  ofBytes.setInputImage(batch[0], {cv::Scalar::all(1), {16, 12}});
  EXPECT_TRUE(isSameBlob(ofBytes.forward(), blobFromImage(batch[0], 1, {16, 12})));
}

TEST_P(OnTarget, OneNumberScalesAllChannels) {
  Net net = read(blobAsItIs());
  const cv::Mat3b image(1, 1, cv::Vec3b(2, 4, 6));
  Image2BlobParams assigned;
  assigned.scalefactor = 0.5;
  for (const Image2BlobParams& params : {Image2BlobParams(0.5), assigned}) {
    EXPECT_THAT(valuesOf(blobFromImageWithParams(image, params)), testing::ElementsAre(1, 2, 3));
    net.setInputImage(image, params);
    EXPECT_THAT(valuesOf(net.forward()), testing::ElementsAre(1, 2, 3));
  }
  assigned.scalefactor = 1;
  assigned.ddepth = CV_8U;
  EXPECT_EQ(blobFromImageWithParams(image, assigned).ptr()[2], 6);
}

TEST_P(OnTarget, AModelOfBytesRefusesAScaledFrame) {
  Model model(read(test::identityModel({1, 3, 1, 1}, OnnxWriter::kUInt8)));
  model.setInputScale(1 / 255.0);
  std::vector<cv::Mat> outputs;
  EXPECT_THAT(errorOf([&] { model.predict(cv::Mat3b(1, 1, cv::Vec3b(0, 51, 0)), outputs); }),
              HasSubstr("input 'x': element 1 is 0.2"));
}

TEST_P(OnTarget, AnImageOutlivesSettingsAndErrors) {
  Net net = read(blobAsItIs());
  cv::RNG random(4);
  const cv::Mat image = noisyImage({30, 20}, 3, random);
  const Image2BlobParams params = paramsOfRound(2, {16, 12});
  net.setInputImage(image, params);
  net.forward();
  net.enableFusion(false);
  EXPECT_THAT(errorOf([&] { net.setInputImage(cv::Mat(), params); }), HasSubstr("is empty"));
  EXPECT_THAT(errorOf([&] { net.setInputImage(cv::Mat(4, 4, CV_8UC(5)), params); }),
              HasSubstr("5 channels"));
  EXPECT_THAT(errorOf([&] { net.setInputImages(image, params); }), HasSubstr("vector of images"));
  EXPECT_THAT(errorOf([&] {
                net.setInputImage(Tensor(ElementType::Float32, {4, 4}), params);
              }),
              HasSubstr("found float32"));
  EXPECT_TRUE(isSameBlob(net.forward(), blobFromImageWithParams(image, params)));

  const cv::cuda::GpuMat notOnAGpu(image.size(), image.type(), image.data, image.step);
  net.setInputImage(notOnAGpu, params);
  EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("GPU"));
}

TEST_P(OnGpu, AGpuMatIsReadAtEachForward) {
  Net net = read(blobAsItIs());
  cv::RNG random(5);
  const Image2BlobParams params = paramsOfRound(2, {16, 12});
  Tensor memory(ElementType::UInt8, {40, 64, 3}, Device::Cuda);
  const cv::Rect part(3, 2, 50, 31);
  const cv::cuda::GpuMat whole(40, 64, CV_8UC3, memory.data());
  net.setInputImage(whole(part), params);
  for (int round = 0; round < 4; ++round) {
    const cv::Mat image = noisyImage({64, 40}, 3, random);
    Tensor(image).copyTo(memory);
    EXPECT_TRUE(isSameBlob(net.forward(), blobFromImageWithParams(image(part), params)));
    if (round < 3) continue;
    net.setInputImages(std::vector{whole, whole(part)}, params);
    EXPECT_TRUE(isSameBlob(net.forward(),
                           blobFromImagesWithParams(std::vector{image, image(part)}, params)));
  }
}

}  // namespace
}  // namespace saker::dnn
