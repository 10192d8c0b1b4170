// The face models, against what record_faces.py got from OpenCV.
#include <gmock/gmock.h>

#include <saker/dnn/face.hpp>

#include "support/errors.hpp"

namespace saker::dnn {
namespace {

using test::errorOf;
using testing::HasSubstr;

cv::FileStorage facesOf(const std::string& version) {
  return {"test/dnn_reference/faces_" + version + ".yml.gz", cv::FileStorage::READ};
}

cv::Ptr<FaceDetectorYN> detectorOf(const cv::FileNode& model) {
  return FaceDetectorYN::create("onnx", model.mat(), {}, cv::Size(64, 64));
}

TEST(FaceDetector, DecodesBothHeadsAsOpenCvDoes) {
  for (const char* version : {"4.6", "4.13"}) {
    const cv::FileStorage file = facesOf(version);
    const cv::Ptr<FaceDetectorYN> detector = detectorOf(file["detector"]);
    ASSERT_GT(file["detections"].size(), 0);
    for (const cv::FileNode& recorded : file["detections"]) {
      const cv::Mat image = recorded["image"].mat();
      SCOPED_TRACE(testing::Message() << version << " at " << image.size());
      // The padding must not show what lies around a view.
      cv::Mat page(200, 200, CV_8UC3, cv::Scalar::all(255));
      const cv::Mat view = page({{3, 5}, image.size()});
      image.copyTo(view);
      detector->setInputSize(image.size());
      detector->setScoreThreshold(recorded["score"]);
      detector->setNMSThreshold(recorded["overlap"]);
      detector->setTopK(recorded["top_k"]);
      cv::Mat faces;
      EXPECT_EQ(detector->detect(view, faces), 1);
      ASSERT_EQ(faces.size(), recorded["faces"].mat().size());
      EXPECT_LT(cv::norm(faces, recorded["faces"].mat(), cv::NORM_INF), 1e-3);
    }
  }
}

TEST(FaceDetector, LeavesNoFacesOfAnEarlierImage) {
  const cv::Ptr<FaceDetectorYN> detector = detectorOf(facesOf("4.13")["detector"]);
  detector->setScoreThreshold(1);
  cv::Mat faces = cv::Mat1f(2, 15);
  EXPECT_EQ(detector->detect(cv::Mat::zeros(64, 64, CV_8UC3), faces), 1);
  EXPECT_TRUE(faces.empty());
  faces = cv::Mat1f(2, 15);
  EXPECT_EQ(detector->detect(cv::Mat(), faces), 0);
  EXPECT_TRUE(faces.empty());
}

TEST(FaceDetector, RefusesOtherImagesAndModels) {
  const cv::FileStorage file = facesOf("4.13");
  const cv::Ptr<FaceDetectorYN> detector = detectorOf(file["detector"]);
  cv::Mat faces;
  EXPECT_THAT(errorOf([&] { detector->detect(cv::Mat3b(32, 96), faces); }),
              HasSubstr("an image of 64x64, found 96x32"));
  EXPECT_THAT(errorOf([&] { detector->detect(cv::Mat1b(64, 64), faces); }),
              HasSubstr("3 channels, found 1"));
  EXPECT_THAT(errorOf([&] { detectorOf(file["recognizer"]); }), HasSubstr("found 'feature'"));
}

class FaceRecognizer : public testing::Test {
 protected:
  cv::FileStorage file_ = facesOf("4.13");
  cv::Ptr<FaceRecognizerSF> model_ =
      FaceRecognizerSF::create("onnx", file_["recognizer"].mat(), {});
};

TEST_F(FaceRecognizer, AlignsAndEmbedsAsOpenCvDoes) {
  const cv::Mat faces = file_["faces"].mat();
  ASSERT_GT(faces.rows, 0);
  for (int i = 0; i < faces.rows; ++i) {
    const cv::Mat expected = file_["crops"].mat().rowRange(112 * i, 112 * (i + 1));
    cv::Mat crop;
    model_->alignCrop(file_["image"].mat(), faces.row(i), crop);
    // A sample's place is rounded to 1/32 of a pixel, which is 8 levels at the sharpest edge.
    EXPECT_LE(cv::norm(crop, expected, cv::NORM_INF), 8);
    EXPECT_LT(cv::norm(crop, expected, cv::NORM_L1) / 3 / crop.size().area(), 0.1);
    cv::Mat feature;
    model_->feature(expected, feature);
    EXPECT_LT(cv::norm(feature, file_["features"].mat().row(i), cv::NORM_INF), 1e-4);
  }
}

TEST_F(FaceRecognizer, MatchesAndLeavesTheFeatures) {
  const cv::Mat features = file_["features"].mat();
  EXPECT_NEAR(model_->match(features.row(0), features.row(1)), file_["cosine"].real(), 1e-6);
  EXPECT_NEAR(model_->match(features.row(0), features.row(1), FaceRecognizerSF::FR_NORM_L2),
              file_["distance"].real(), 1e-6);
  EXPECT_EQ(cv::norm(features, file_["features"].mat()), 0);
}

TEST_F(FaceRecognizer, RefusesWhatIsNoFace) {
  const cv::Mat image = file_["image"].mat();
  const cv::Mat ones = cv::Mat::ones(1, 15, CV_32F);
  cv::Mat crop;
  EXPECT_THAT(errorOf([&] { model_->alignCrop(image, file_["faces"].mat(), crop); }),
              HasSubstr("one row of FaceDetectorYN::detect, found [3,15]"));
  EXPECT_THAT(errorOf([&] { model_->alignCrop(image, ones, crop); }), HasSubstr("apart"));
  EXPECT_THAT(errorOf([&] { model_->match(ones, ones.colRange(0, 9)); }), HasSubstr("15 and 9"));
  EXPECT_THAT(errorOf([&] { model_->match(ones, ones * 0); }), HasSubstr("length over 0"));
  EXPECT_THAT(errorOf([&] { model_->match(ones, ones, 2); }), HasSubstr("found 2"));
}

}  // namespace
}  // namespace saker::dnn
