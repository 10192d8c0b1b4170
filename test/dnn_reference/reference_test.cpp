// The same calls to Saker and to cv::dnn give the same results.
#include <gmock/gmock.h>

#include <opencv2/dnn.hpp>
#include <saker/dnn.hpp>

#include "support/files.hpp"
#include "support/harness.hpp"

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

TEST(Blobs, RefuseWhatTheyCannotHold) {
  const cv::Mat image(9, 11, CV_8UC3, cv::Scalar::all(7));
  EXPECT_THROW(ours::blobFromImage(image, 0.5, {}, {}, true, false, CV_8U), cv::Exception);
  EXPECT_THROW(ours::blobFromImage(cv::Mat()), cv::Exception);
  EXPECT_THROW(ours::blobFromImages(std::vector<cv::Mat>{image, cv::Mat1b(9, 11)}), cv::Exception);
  ours::Image2BlobParams params;
  params.datalayout = ours::DNN_LAYOUT_NCDHW;
  EXPECT_THROW(ours::blobFromImageWithParams(image, params), cv::Exception);
  std::vector<cv::Mat> images;
  EXPECT_THROW(ours::imagesFromBlob(image, images), cv::Exception);
}

// cv::dnn gives an empty rectangle, and fails on the second.
TEST(Blobs, TakeAnImageOfTheirOwnSizeAndAVeryThinOne) {
  ours::Image2BlobParams params(cv::Scalar::all(1), {4, 4});
  EXPECT_EQ(params.blobRectToImageRect({1, 2, 3, 1}, {4, 4}), cv::Rect(1, 2, 3, 1));
  params.paddingmode = ours::DNN_PMODE_LETTERBOX_TOP_LEFT;
  const cv::Mat blob = ours::blobFromImageWithParams(cv::Mat1b(1, 64, 5), params);
  EXPECT_EQ(cv::sum(blob)[0], 4 * 5);
  EXPECT_EQ(blob.at<float>(cv::Vec4i(0, 0, 0, 3)), 5);
}

TEST(Suppression, KeepsClassesApartAtNegativeCoordinates) {
  std::vector<int> kept;
  ours::NMSBoxesBatched(std::vector<cv::Rect>{{0, 0, 10, 10}, {-11, -11, 10, 10}}, {0.9F, 0.8F},
                        {0, 1}, 0.1F, 0.1F, kept);
  EXPECT_THAT(kept, ElementsAre(0, 1));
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
    const std::vector weightBytes = saker::test::bytesOf(saker::test::contentsOf(weights));
    const std::vector configBytes = saker::test::bytesOf(saker::test::contentsOf(config));
    std::vector nets{ours::readNet(weights, config), ours::readNet(config, weights),
                     ours::readNet(framework, weightBytes, configBytes)};
    if (framework == "darknet") {
      nets.push_back(ours::readNetFromDarknet(config, weights));
      nets.push_back(ours::readNetFromDarknet(configBytes, weightBytes));
    } else if (framework == "caffe") {
      nets.push_back(ours::readNetFromCaffe(config, weights));
      nets.push_back(ours::readNetFromCaffe(configBytes, weightBytes));
    } else {
      nets.push_back(ours::readNetFromTensorflow(weights, config));
      nets.push_back(ours::readNetFromTensorflow(weightBytes, configBytes));
    }
    const auto expected = theirs::readNet(weights, config).getUnconnectedOutLayersNames();
    for (const ours::Net& net : nets) {
      EXPECT_THAT(net.getUnconnectedOutLayersNames(), testing::UnorderedElementsAreArray(expected));
    }
  }
}

}  // namespace
