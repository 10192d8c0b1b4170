// The same calls to Saker and to cv::dnn give the same results.
#include <gmock/gmock.h>

#include <fstream>
#include <opencv2/dnn.hpp>
#include <saker/dnn.hpp>

#include "support/harness.hpp"
#include "toy_models/toy_models.hpp"

namespace {

namespace ours = saker::dnn;
namespace theirs = cv::dnn;
using testing::ElementsAre;

static_assert(int{ours::DNN_BACKEND_DEFAULT} == int{theirs::DNN_BACKEND_DEFAULT} &&
              int{ours::DNN_BACKEND_OPENCV} == int{theirs::DNN_BACKEND_OPENCV} &&
              int{ours::DNN_BACKEND_CUDA} == int{theirs::DNN_BACKEND_CUDA});
static_assert(int{ours::DNN_TARGET_CPU} == int{theirs::DNN_TARGET_CPU} &&
              int{ours::DNN_TARGET_CUDA} == int{theirs::DNN_TARGET_CUDA} &&
              int{ours::DNN_TARGET_CUDA_FP16} == int{theirs::DNN_TARGET_CUDA_FP16});

cv::Mat noise(const std::vector<int>& sizes, int type, cv::RNG& random) {
  cv::Mat mat(sizes, type);
  random.fill(mat, cv::RNG::UNIFORM, 0, 256);
  return mat;
}

void expectSame(const cv::Mat& found, const cv::Mat& expected, double tolerance) {
  ASSERT_EQ(found.type(), expected.type());
  ASSERT_EQ(found.size, expected.size);
  EXPECT_LE(cv::norm(found, expected, cv::NORM_L2 | cv::NORM_RELATIVE), tolerance);
}

TEST(LikeOpenCv, Blobs) {
  cv::RNG random(2);
  const auto side = [&] { return random.uniform(1, 40); };
  for (int round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    const int channels = std::array{1, 3, 4}[round % 3];
    const int type = CV_MAKETYPE(round % 4 == 0 ? CV_32F : CV_8U, channels);
    const std::vector images{noise({side(), side()}, type, random),
                             noise({side(), side()}, type, random)};
    const cv::Size size = round % 5 == 0 ? cv::Size() : cv::Size(side(), side());
    const cv::Scalar mean(10, 50, 90, 130);
    // Versions of OpenCV differ on the mean of a swapped grey image.
    const bool swap = channels > 1 && random.uniform(0, 2) == 1;
    const bool crop = random.uniform(0, 2) == 1;
    // cv::dnn may normalise a float image where it lies, so it comes second and gets a copy.
    const cv::Mat one = ours::blobFromImage(images[0], 0.25, size, mean, swap, crop);
    expectSame(one, theirs::blobFromImage(images[0].clone(), 0.25, size, mean, swap, crop), 1e-6);
    const cv::Mat both = ours::blobFromImages(images, 0.25, size, mean, swap, crop);
    expectSame(both, theirs::blobFromImages(images, 0.25, size, mean, swap, crop), 1e-6);
  }
}

TEST(LikeOpenCv, EightBitBlobOfPartOfAnImage) {
  cv::RNG random(3);
  const cv::Mat part = noise({20, 30}, CV_8UC3, random)(cv::Rect(3, 4, 11, 9));
  expectSame(ours::blobFromImage(part, 1, {}, {}, true, false, CV_8U),
             theirs::blobFromImage(part, 1, {}, {}, true, false, CV_8U), 0);
  EXPECT_THROW(ours::blobFromImage(part, 0.5, {}, {}, true, false, CV_8U), cv::Exception);
  EXPECT_THROW(ours::blobFromImage(cv::Mat()), cv::Exception);
  EXPECT_THROW(ours::blobFromImages(std::vector<cv::Mat>{part, cv::Mat1b(9, 11)}), cv::Exception);
}

TEST(LikeOpenCv, Suppression) {
  cv::RNG random(4);
  // Few distinct values make ties, empty boxes and overlaps right at the threshold.
  const auto few = [&] { return random.uniform(0, 5); };
  for (int round = 0; round < 300; ++round) {
    std::vector<cv::Rect> boxes;
    std::vector<float> scores;
    for (int i = 0; i < round % 40; ++i) {
      boxes.emplace_back(few(), few(), few(), few());
      scores.push_back(static_cast<float>(few()) / 4);
    }
    const float overlap = static_cast<float>(few()) / 4;
    const float eta = round % 3 == 0 ? 0.9F : 1;
    const int topK = 3 * few();
    std::vector<int> found;
    std::vector<int> expected;
    ours::NMSBoxes(boxes, scores, 0.25F, overlap, found, eta, topK);
    theirs::NMSBoxes(boxes, scores, 0.25F, overlap, expected, eta, topK);
    EXPECT_EQ(found, expected) << "round " << round;
  }
}

TEST(Suppression, IsStrictAndCutsBeforeItSuppresses) {
  const std::vector<cv::Rect2d> boxes{{0, 0, 2, 1}, {0, 0, 1, 1}, {5, 5, 1, 1}, {9, 9, 1, 1}};
  const std::vector scores{0.9F, 0.9F, 0.8F, 0.5F};
  std::vector<int> kept;
  ours::NMSBoxes(boxes, scores, 0.5F, 0.5F, kept);
  EXPECT_THAT(kept, ElementsAre(0, 1, 2));
  ours::NMSBoxes(boxes, scores, 0.5F, 0.4F, kept, 1, 2);
  EXPECT_THAT(kept, ElementsAre(0));
  EXPECT_THROW(ours::NMSBoxes(boxes, {0.5F}, 0.5F, 0.5F, kept), cv::Exception);
}

std::vector<uchar> bytesOf(const std::string& file) {
  std::ifstream stream(file, std::ios::binary);
  return {std::istreambuf_iterator(stream), {}};
}

TEST(LikeOpenCv, ReadsTwoFilesInEveryWay) {
  const std::string folder = saker::test::trainedModelsFolder().string();
  if (folder.empty()) GTEST_SKIP() << "no trained models";
  const std::vector<std::array<std::string, 3>> models{
      {"darknet", "/yolo_fastest/yolo-fastest-1.1.weights", "/yolo_fastest/yolo-fastest-1.1.cfg"},
      {"caffe", "/ultraface/RFB-320.caffemodel", "/ultraface/RFB-320.prototxt"},
      {"tensorflow", "/opencv_face_detector/opencv_face_detector_uint8.pb",
       "/opencv_face_detector/opencv_face_detector.pbtxt"}};
  for (const auto& [framework, weightsName, configName] : models) {
    const std::string weights = folder + weightsName;
    const std::string config = folder + configName;
    std::vector nets{ours::readNet(weights, config), ours::readNet(config, weights),
                     ours::readNet(framework, bytesOf(weights), bytesOf(config))};
    if (framework == "darknet") {
      nets.push_back(ours::readNetFromDarknet(config, weights));
      nets.push_back(ours::readNetFromDarknet(bytesOf(config), bytesOf(weights)));
    } else if (framework == "caffe") {
      nets.push_back(ours::readNetFromCaffe(config, weights));
      nets.push_back(ours::readNetFromCaffe(bytesOf(config), bytesOf(weights)));
    } else {
      nets.push_back(ours::readNetFromTensorflow(weights, config));
      nets.push_back(ours::readNetFromTensorflow(bytesOf(weights), bytesOf(config)));
    }
    const auto expected = theirs::readNet(weights, config).getUnconnectedOutLayersNames();
    for (const ours::Net& net : nets) {
      EXPECT_THAT(net.getUnconnectedOutLayersNames(), testing::UnorderedElementsAreArray(expected));
    }
  }
}

}  // namespace
