// Pixels of every form on their way to a blob, and image files.
#include <png.h>

#include <opencv2/core/cuda.hpp>
#include <opencv2/imgproc.hpp>

#include "core/error.hpp"
#include "fixtures.hpp"

namespace saker::test {
namespace {

using testing::HasSubstr;

const cv::Size kBlobSize(32, 24);

OnnxWriter takingPixels(int64_t channels = 3) {
  const OnnxWriter::Sizes shape{1, kBlobSize.height, kBlobSize.width, channels};
  return OnnxWriter().input("x", shape).node("copy", "Identity", {"x"}, {"y"}).output("y", shape);
}

// In BGR, as bytes.
cv::Mat blobOf(const Image& image, PredictorOptions options = {}, int channels = 3) {
  options.scale = 1;
  options.channelOrder = ChannelOrder::Bgr;
  cv::Mat bytes;
  Preprocessor(engineOf(takingPixels(channels)), options)(image)[0]
      .toMat()
      .reshape(1, {kBlobSize.height, kBlobSize.width * channels})
      .convertTo(bytes, CV_8U);
  return bytes.reshape(channels);
}

cv::Mat converted(const cv::Mat& image, int code) {
  cv::Mat result;
  cv::cvtColor(image, result, code);
  return result;
}

cv::Mat resizedTo(const cv::Mat& image, cv::Size size = kBlobSize) {
  cv::Mat result;
  cv::resize(image, result, size);
  return result;
}

cv::Mat noiseOf(cv::Size size, int type = CV_8UC3) {
  cv::Mat noise(size, type);
  cv::RNG(size.area()).fill(noise, cv::RNG::UNIFORM, 0, 256);
  return noise;
}

// The lower byte must not count.
cv::Mat widened(const cv::Mat& image) {
  cv::Mat wide;
  image.convertTo(wide, CV_16U, 256, 200);
  return wide;
}

double distance(const cv::Mat& found, const cv::Mat& expected) {
  return cv::norm(found, expected, cv::NORM_INF);
}

TEST(Pixels, OfEveryFormGiveTheBlobOfOpenCv) {
  // Heights of 72 and 120 shrink by odd factors, and 200 by more than two.
  for (const cv::Size size : {cv::Size(1, 1), {17, 9}, {32, 24}, {96, 72}, {50, 120}, {90, 200}}) {
    SCOPED_TRACE(text(size.width, "x", size.height));
    const cv::Mat image = noiseOf(size + cv::Size(3, 3))({{2, 1}, size});
    const cv::Mat expected = resizedTo(image);
    EXPECT_EQ(distance(blobOf(image), expected), 0);
    EXPECT_EQ(distance(blobOf(widened(image)), expected), 0);
    EXPECT_EQ(distance(blobOf(converted(image, cv::COLOR_BGR2BGRA)), expected), 0);
    EXPECT_EQ(distance(blobOf({converted(image, cv::COLOR_BGR2RGBA), ChannelOrder::Rgb}), expected),
              0);

    const cv::Mat grey = converted(image, cv::COLOR_BGR2GRAY);
    EXPECT_EQ(distance(blobOf(grey), converted(resizedTo(grey), cv::COLOR_GRAY2BGR)), 0);
    EXPECT_EQ(distance(blobOf(widened(grey), {}, 1), resizedTo(grey)), 0);
    EXPECT_LE(distance(blobOf(image, {}, 1), resizedTo(grey)), 1);
    EXPECT_LE(distance(blobOf({converted(image, cv::COLOR_BGR2RGB), ChannelOrder::Rgb}, {}, 1),
                       resizedTo(grey)),
              1);

    std::vector<cv::Mat> channels;
    cv::split(image, channels);
    cv::Mat planes;
    cv::vconcat(channels, planes);
    const Tensor planar =
        Tensor::wrap(planes.data, ElementType::UInt8, {size.height, size.width, 3},
                     {size.width, 1, size.area()}, Device::Cpu);
    EXPECT_EQ(distance(blobOf(planar), expected), 0);
  }
}

TEST(Pixels, OfNv12HaveTheColoursOfTheirStandard) {
  const cv::Mat surface = noiseOf({70, 90}, CV_8U);
  const cv::Mat expected = resizedTo(converted(surface, cv::COLOR_YUV2BGR_NV12));
  EXPECT_LE(distance(blobOf(Image::nv12(Tensor(surface))), expected), 1);
  EXPECT_LE(distance(blobOf(Image::nv12(Tensor(widened(surface)))), expected), 1);
  EXPECT_LE(distance(blobOf(Image::nv12(Tensor(surface.rowRange(0, 60)),
                                        Tensor(surface.rowRange(60, 90).reshape(2)))),
                     expected),
            1);

  // Pure red, from the standards' tables of colour bars.
  const auto expectRed = [](int rows, int luma, int u, int v, YuvColorSpace colours) {
    const Image image = Image::nv12(Tensor(cv::Mat1b(rows, 2, luma)),
                                    Tensor(cv::Mat2b(rows / 2, 1, cv::Vec2b(u, v))), colours);
    EXPECT_LE(distance(blobOf(image), cv::Mat3b(kBlobSize, {0, 0, 255})), 1) << luma;
  };
  expectRed(480, 81, 90, 240, YuvColorSpace::BySize);
  expectRed(720, 63, 102, 240, YuvColorSpace::BySize);
  expectRed(2, 76, 85, 255, YuvColorSpace::Bt601FullRange);
  expectRed(2, 54, 99, 255, YuvColorSpace::Bt709FullRange);
}

TEST(Pixels, FitAsAsked) {
  const cv::Mat image = noiseOf({100, 49});
  cv::Mat3b expected(kBlobSize, cv::Vec3b::all(114));
  resizedTo(image, {32, 16}).copyTo(expected.rowRange(4, 20));
  EXPECT_EQ(distance(blobOf(image, {.fit = Fit::Letterbox}), expected), 0);
  expected = cv::Vec3b::all(114);
  resizedTo(image, {32, 15}).copyTo(expected.rowRange(0, 15));
  EXPECT_EQ(distance(blobOf(image, {.fit = Fit::LetterboxTopLeft}), expected), 0);
  EXPECT_EQ(distance(blobOf(image, {.fit = Fit::Crop}), resizedTo(image, {48, 24}).colRange(8, 40)),
            0);
}

// Halving has the weights (1 3 3 1) / 8, and with Keys' cubic (-3 -9 29 111 111 29 -9 -3) / 256.
TEST(Pixels, AreAntialiasedWithTheFiltersWeights) {
  const cv::Mat image = noiseOf(kBlobSize * 2) / 2 + cv::Scalar::all(64);
  for (const auto& [interpolation, weights] :
       {std::pair(Interpolation::AntialiasedLinear, cv::Mat1f({1, 3, 3, 1})),
        {Interpolation::AntialiasedCubic, cv::Mat1f({-3, -9, 29, 111, 111, 29, -9, -3})}}) {
    const cv::Mat kernel = weights / cv::sum(weights)[0];
    cv::Mat smooth;
    cv::sepFilter2D(image, smooth, -1, kernel, kernel, cv::Point(1, 1) * (weights.rows / 2 - 1));
    cv::resize(smooth, smooth, kBlobSize, 0, 0, cv::INTER_NEAREST);
    const cv::Rect inner(2, 2, 28, 20);
    EXPECT_LE(distance(blobOf(image, {.interpolation = interpolation})(inner), smooth(inner)), 1);
  }
}

TEST_P(OnDevice, FramesMayLieOnEitherDevice) {
  OnnxWriter model;
  model.input("x", {1, 3, 24, 32})
      .constant("weights", {1, 3, 1, 1}, {1, 2, 4})
      .node("mix", "Conv", {"x", "weights"}, {"y"})
      .output("y", {1, 1, 24, 32});
  const cv::Mat colour = noiseOf({96, 72});
  const cv::Mat surface = noiseOf({70, 90}, CV_8U);
  const auto framesOn = [&](Device device) {
    return std::vector<Image>{Tensor(colour, device),
                              Tensor(widened(converted(colour, cv::COLOR_BGR2BGRA)), device),
                              Tensor(surface, device),
                              Image::nv12(Tensor(surface, device)),
                              colour,
                              Image::nv12(Tensor(widened(surface.rowRange(0, 60)), device),
                                          Tensor(widened(surface.rowRange(60, 90)), device))};
  };
  for (const Interpolation interpolation :
       {Interpolation::Linear, Interpolation::AntialiasedCubic}) {
    const PredictorOptions settings{
        .task = Task::Depth, .interpolation = interpolation, .scale = 1};
    const Predictor onCpu(engineOf(model), settings);
    const Predictor predictor = open(model, settings);
    const std::vector<Image> onHost = framesOn(Device::Cpu);
    for (const auto& found :
         {predictor(framesOn(GetParam())), predictor(onHost), onCpu(framesOn(GetParam()))}) {
      for (size_t i = 0; i < onHost.size(); ++i) {
        const cv::Mat expected = onCpu.predict(onHost[i]).depth;
        EXPECT_LT(cv::norm(found[i].depth, expected, cv::NORM_L1) / expected.total(), 0.05) << i;
      }
    }
    if (GetParam() == Device::Cpu) continue;
    const Tensor memory(colour, Device::Cuda);
    const cv::cuda::GpuMat part(40, 50, CV_8UC3, memory.data(), colour.step);
    EXPECT_LT(
        distance(predictor.predict(part).depth, predictor.predict(colour({0, 0, 50, 40})).depth),
        1e-3);
  }
}

// More images than one launch takes, and enough pixels that a thread has several rows.
TEST_P(OnDevice, ALargeBatchGivesEachFramesBlob) {
  const cv::Size size(330, 317);
  OnnxWriter model;
  model.input("x", {1, 3, size.height, size.width})
      .constant("weights", {1, 3, 1, 1}, {1, 2, 4})
      .node("mix", "Conv", {"x", "weights"}, {"y"})
      .output("y", {1, 1, size.height, size.width});
  const PredictorOptions settings{
      .task = Task::Depth, .fit = Fit::Letterbox, .scale = 1, .maxBatch = 19};
  const Predictor onCpu(engineOf(model), settings);
  std::vector<Image> frames;
  for (int i = 0; i < settings.maxBatch; ++i) {
    // The first is not resized. The first launch has only NV12, and the second both kinds.
    const cv::Size own(330 - 14 * i, 120 + 18 * i);
    frames.push_back(i != 17 ? Image::nv12(Tensor(noiseOf(own, CV_8U), GetParam()))
                             : Image(noiseOf(own)));
  }
  const std::vector<Prediction> found = open(model, settings)(frames);
  for (size_t i = 0; i < frames.size(); ++i)
    EXPECT_LT(distance(found[i].depth, onCpu.predict(frames[i]).depth), 0.5) << i;
}

TEST(Pixels, OfOtherFormsAreRefused) {
  EXPECT_THAT(errorOf([] { Image{cv::Mat()}; }), HasSubstr("empty"));
  EXPECT_THAT(errorOf([] { Image{cv::Mat3f(2, 2)}; }), HasSubstr("uint8 or uint16, found float32"));
  EXPECT_THAT(errorOf([] { Image{Tensor(ElementType::UInt8, {3, 8, 8})}; }), HasSubstr("[3,8,8]"));
  EXPECT_THAT(errorOf([] { Image::nv12(Tensor(cv::Mat1b(4, 4))); }), HasSubstr("height*3/2"));
  EXPECT_THAT(errorOf([] { Image::nv12(Tensor(cv::Mat1b(4, 4)), Tensor(cv::Mat1b(2, 2))); }),
              HasSubstr("[2,2,2] or [2,4]"));
}

std::string encoded(const cv::Mat& image, const std::string& name) {
  const TemporaryFolder folder;
  writeImage(folder.path(name), image);
  return folder.read(name);
}

TEST(ImageFiles, AreTurnedUpright) {
  const cv::Mat upright = sceneOf({48, 32}, 1);
  const auto stored = [&](bool mirrored, std::optional<cv::RotateFlags> turn) {
    cv::Mat image = upright.clone();
    if (turn) cv::rotate(upright, image, *turn);
    if (mirrored) cv::flip(image, image, 1);
    return image;
  };
  // By EXIF's table of which side the first row and column show.
  const std::vector<cv::Mat> forms{stored(false, {}),
                                   stored(true, {}),
                                   stored(false, cv::ROTATE_180),
                                   stored(true, cv::ROTATE_180),
                                   stored(true, cv::ROTATE_90_CLOCKWISE),
                                   stored(false, cv::ROTATE_90_COUNTERCLOCKWISE),
                                   stored(true, cv::ROTATE_90_COUNTERCLOCKWISE),
                                   stored(false, cv::ROTATE_90_CLOCKWISE)};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    std::string exif(
        "\xFF\xE1\0\x22"
        "Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0?\0\0\0\0\0\0",
        36);
    exif[exif.find('?')] = orientation;
    const cv::Mat found = decodeImage(encoded(forms[orientation - 1], "a.jpg").insert(2, exif));
    ASSERT_EQ(found.size(), upright.size());
    EXPECT_LT(cv::norm(found, upright, cv::NORM_L1) / upright.total(), 15) << int{orientation};
  }
}

TEST(ImageFiles, KeepAPngsValues) {
  const cv::Mat image = noiseOf({5, 3});
  EXPECT_EQ(distance(decodeImage(encoded(image, "a.PNG")), image), 0);
  const auto written = [](const cv::Mat& pixels, png_uint_32 format) {
    png_image png{.version = PNG_IMAGE_VERSION, .width = 5, .height = 3, .format = format};
    std::string bytes(1024, '\0');
    png_alloc_size_t size = bytes.size();
    EXPECT_TRUE(png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels.data, 0, nullptr));
    return bytes.substr(0, size);
  };
  const cv::Mat withAlpha = noiseOf({5, 3}, CV_8UC4);
  EXPECT_EQ(distance(decodeImage(written(withAlpha, PNG_FORMAT_RGBA)),
                     converted(withAlpha, cv::COLOR_RGBA2BGR)),
            0);
  const cv::Mat grey = noiseOf({5, 3}, CV_8U);
  EXPECT_EQ(distance(decodeImage(written(widened(grey), PNG_FORMAT_LINEAR_Y)),
                     converted(grey, cv::COLOR_GRAY2BGR)),
            0);
}

TEST(ImageFiles, ThatAreCutOrTooLargeAreRefused) {
  for (const std::string name : {"a.png", "a.jpg"}) {
    const std::string bytes = encoded(noiseOf({40, 30}), name);
    for (size_t size = 4; size + 2 < bytes.size(); size += 97) {
      EXPECT_THAT(errorOf<cv::Exception>([&] { decodeImage(bytes.substr(0, size)); }),
                  HasSubstr("cannot decode"))
          << size;
    }
    EXPECT_EQ(decodeImage(bytes + "a trailer", 1200).size(), cv::Size(40, 30));
    EXPECT_THAT(errorOf([&] { decodeImage(bytes, 1199); }),
                HasSubstr("40x30 pixels, expected at most 1199"));
  }
  EXPECT_THAT(errorOf([] { decodeImage("GIF89a"); }),
              HasSubstr("expected a JPEG or PNG image; it begins with 'GIF89a'"));
  EXPECT_THAT(errorOf([] { decodeImage(""); }), HasSubstr("empty"));
}

}  // namespace
}  // namespace saker::test
