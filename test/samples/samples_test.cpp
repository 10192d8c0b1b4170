// The samples' preprocessing, decoding and drawing, alone and with trained detectors.
#include <gmock/gmock.h>
#include <png.h>

#include "common/class_names.hpp"
#include "common/detector.hpp"
#include "common/drawing.hpp"
#include "support/harness.hpp"

namespace samples {
namespace {

namespace dnn = saker::dnn;

cv::Mat tensor(const std::vector<int>& sizes, const std::vector<float>& values) {
  return cv::Mat(values, true).reshape(1, sizes);
}

double overlap(const cv::Rect2d& first, const cv::Rect2d& second) {
  return 1 - cv::jaccardDistance(first, second);
}

void expectOnly(const Detections& found, int label, float score, const cv::Rect2d& box) {
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].label, label);
  EXPECT_NEAR(found[0].score, score, 1e-5);
  EXPECT_GT(overlap(found[0].box, box), 0.9999) << found[0].box;
}

TEST(Decoding, ReadsEachLayout) {
  cv::Mat1f columns(6, 7, 0.F);
  cv::Mat(cv::Matx61f(50, 40, 20, 10, 0.1F, 0.7F)).copyTo(columns.col(3));
  expectOnly(decodeYolov8({columns.reshape(1, {1, 6, 7})}, {}, 0.5F), 1, 0.7F, {40, 35, 20, 10});

  const cv::Mat logits = tensor({1, 2, 3}, {0, 0, 9, 0, std::log(8.F), 0});
  const cv::Mat boxes = tensor({1, 2, 4}, {0, 0, 1, 1, 0.5F, 0.5F, 0.5F, 0.2F});
  expectOnly(decodeDetr({logits, boxes}, {200, 100}, 0.5F), 1, 0.8F, {50, 40, 100, 20});

  const cv::Mat region = tensor({1, 7}, {0.5F, 0.5F, 0.5F, 0.2F, 0.9F, 0.6F, 0});
  expectOnly(decodeRegion({region}, {200, 100}, 0.5F), 0, 0.6F, {50, 40, 100, 20});

  const cv::Mat rows =
      tensor({1, 1, 2, 7}, {0, 1, 0.9F, 0.25F, 0.4F, 0.75F, 0.6F, 0, 0, 0, 0, 0, 0, 0});
  const Detections masked =
      decodeDetectionOutput({rows, tensor({2, 2, 1, 1}, {1, 2, 3, 4})}, {200, 100}, 0.5F);
  expectOnly(masked, 1, 0.9F, {50, 40, 100, 20});
  EXPECT_EQ(masked.at(0).mask.at<float>(0), 2);

  EXPECT_THROW(decodeYolox({region}, {64, 64}, 0.5F), std::runtime_error);
  EXPECT_THROW(decodeDetectionOutput({boxes}, {64, 64}, 0.5F), std::runtime_error);
}

TEST(Decoding, SuppressesWithinAClassOnly) {
  const cv::Rect2d box(0, 0, 10, 10);
  const Detections kept = suppress({{0, 0.6F, box}, {1, 0.7F, box}, {0, 0.9F, box}}, 0.5F);
  ASSERT_EQ(kept.size(), 2);
  EXPECT_EQ(kept[0].score, 0.9F);
  EXPECT_EQ(kept[1].label, 1);
}

TEST(Preprocessing, PlacesThePhoto) {
  const cv::Mat image(20, 30, CV_8UC3, cv::Scalar(1, 2, 3));
  const std::vector<std::pair<Fit, cv::Rect>> places{{Fit::Stretch, {0, 0, 60, 60}},
                                                     {Fit::PadAfter, {0, 0, 60, 40}},
                                                     {Fit::PadAround, {0, 10, 60, 40}},
                                                     {Fit::CropCentre, {-15, 0, 90, 60}},
                                                     {Fit::Cover, {0, 0, 90, 60}}};
  for (const auto& [fit, place] : places) {
    const PreparedImage input = prepare(image, {.size = {60, 60}, .fit = fit, .mean = {1, 0, 0}});
    EXPECT_EQ(input.photo, place);
    EXPECT_EQ(input.blob.size[3], fit == Fit::Cover ? 90 : 60);
    EXPECT_EQ(input.blob.at<float>(cv::Vec4i(0, 0, 30, 30)), 2);  // red, less its mean
  }
}

TEST(Drawing, PaintsTheVisiblePartOfAMask) {
  cv::Mat3b image(100, 100, cv::Vec3b());
  const cv::Mat rightHalf = tensor({1, 2}, {0, 1});
  drawDetections(image, {{0, 0.9F, {-20, 30, 100, 1e6}, rightHalf}, {1, 0.9F, {200, 0, 5, 5}}}, {});
  EXPECT_NE(image(70, 50), cv::Vec3b());
  EXPECT_EQ(image(70, 15), cv::Vec3b());
  EXPECT_EQ(image(70, 90), cv::Vec3b());
}

TEST(ClassNames, FollowEachNumbering) {
  EXPECT_EQ(cocoClasses().size(), 80);
  EXPECT_EQ(nameOfLabel(41, cocoClasses()), "cup");
  EXPECT_EQ(nameOfLabel(47, cocoCategories(1)), "cup");
  EXPECT_EQ(nameOfLabel(90, cocoCategories(1)), "toothbrush");
  EXPECT_EQ(nameOfLabel(15, vocClasses()), "person");
  EXPECT_EQ(nameOfLabel(12, cocoCategories(1)), "class 12");
}

class TrainedDetector : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (folder_.empty()) GTEST_SKIP() << "no trained models";
    const std::string reason = saker::test::whyUnavailable(saker::test::configuration(GetParam()));
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  void load(const std::string& model, const std::string& config = "") {
    net_ = dnn::readNet(folder_ + "/" + model, config.empty() ? "" : folder_ + "/" + config);
    if (GetParam() != "cpu") {
      net_.setPreferableBackend(dnn::DNN_BACKEND_CUDA);
      net_.setPreferableTarget(dnn::DNN_TARGET_CUDA_FP16);
      net_.enableFallback(false);
    }
    family_ = guessFamily(net_, model);
    family_.preprocessing = family_.preprocessing.fittedTo(net_);
  }

  cv::Mat readPhoto(const std::string& name) const {
    png_image png{.version = PNG_IMAGE_VERSION};
    EXPECT_TRUE(png_image_begin_read_from_file(&png, (folder_ + "/photos/" + name).c_str()));
    png.format = PNG_FORMAT_BGR;
    cv::Mat3b image(static_cast<int>(png.height), static_cast<int>(png.width));
    EXPECT_TRUE(png_image_finish_read(&png, nullptr, image.data, 0, nullptr));
    return image;
  }

  // The best box of that class.
  Detection find(const std::string& name, const std::string& photo) {
    for (const Detection& detection : detect(net_, family_, readPhoto(photo))) {
      if (nameOfLabel(detection.label, family_.classNames) == name) return detection;
    }
    ADD_FAILURE() << "no " << name << " in " << photo;
    return {};
  }

  const std::string folder_ = saker::test::trainedModelsFolder().string();
  dnn::Net net_;
  Family family_;
};

// The scores and boxes are ONNX Runtime's, after Pillow's resizing.
TEST_P(TrainedDetector, YoloxFindsThePersonTheCatAndTheCup) {
  load("yolox_nano/yolox_nano.onnx");
  const Detection person = find("person", "astronaut.png");
  EXPECT_NEAR(person.score, 0.93, 0.05);
  EXPECT_GT(overlap(person.box, {cv::Point2d(11, 20), cv::Point2d(368, 507)}), 0.9);
  EXPECT_NEAR(find("cat", "chelsea.png").score, 0.62, 0.1);
  const Detection cup = find("cup", "coffee.png");
  EXPECT_NEAR(cup.score, 0.90, 0.05);
  EXPECT_GT(overlap(cup.box, {cv::Point2d(162, 15), cv::Point2d(422, 293)}), 0.9);
}

TEST_P(TrainedDetector, DarknetFindsThePerson) {
  load("yolo_fastest/yolo-fastest-1.1.weights", "yolo_fastest/yolo-fastest-1.1.cfg");
  EXPECT_GT(overlap(find("person", "astronaut.png").box, {11, 20, 357, 487}), 0.7);
}

TEST_P(TrainedDetector, SsdFindsTheFace) {
  load("opencv_face_detector/opencv_face_detector_uint8.pb",
       "opencv_face_detector/opencv_face_detector.pbtxt");
  family_.preprocessing.rgb = false;
  family_.preprocessing.mean = {104, 177, 123};
  family_.classNames = {"background", "face"};
  EXPECT_GT(overlap(find("face", "astronaut.png").box, {180, 62, 88, 112}), 0.7);
}

INSTANTIATE_TEST_SUITE_P(, TrainedDetector, testing::Values("cpu", "cuda_fp16"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace samples
