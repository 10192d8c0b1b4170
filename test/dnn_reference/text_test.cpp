// The text models, where cv::dnn is no reference: it is wrong, or refuses.
#include <gmock/gmock.h>

#include <map>
#include <opencv2/imgproc.hpp>
#include <saker/dnn.hpp>

#include "support/errors.hpp"
#include "toy_models/toy_models.hpp"

namespace saker::dnn {
namespace {

using test::errorOf;
using test::OnnxWriter;
using testing::HasSubstr;

// Its output [1,steps,classes] is the frame.
TextRecognitionModel readerOf(int steps, int classes) {
  OnnxWriter model;
  model.input("image", {1, 1, steps, classes})
      .integerConstant("shape", {1, steps, classes})
      .node("reshape", "Reshape", {"image", "shape"}, {"scores"});
  return {readNetFromONNX(model.output("scores", {1, steps, classes}).bytes())};
}

// By adding up every path. The letters are a, b and so on.
std::string likeliestText(const cv::Mat1f& probabilities) {
  std::map<std::string, double> sums;
  for (int path = 0; path < std::pow(probabilities.cols, probabilities.rows); ++path) {
    std::string spelled;
    double product = 1;
    for (int step = 0, rest = path, last = 0; step < probabilities.rows; ++step) {
      const int chosen = rest % probabilities.cols;
      rest /= probabilities.cols;
      product *= probabilities(step, chosen);
      if (chosen != 0 && chosen != last) spelled += static_cast<char>('a' + chosen - 1);
      last = chosen;
    }
    sums[spelled] += product;
  }
  return std::max_element(sums.begin(), sums.end(),
                          [](const auto& a, const auto& b) { return a.second < b.second; })
      ->first;
}

TEST(TextRecognizer, FindsTheLikeliestTextInProbabilitiesAndInTheirLogarithms) {
  TextRecognitionModel model = readerOf(6, 4);
  model.setVocabulary({"a", "b", "c"}).setDecodeType("CTC-prefix-beam-search");
  model.setDecodeOptsCTCPrefixBeamSearch(2000);  // all prefixes
  cv::RNG random(1);
  for (int round = 0; round < 20; ++round) {
    cv::Mat1f probabilities(6, 4);
    random.fill(probabilities, cv::RNG::UNIFORM, 0.001, 1);
    for (int step = 0; step < 6; ++step)
      probabilities.row(step) /= cv::sum(probabilities.row(step))[0];
    cv::Mat logarithms;
    cv::log(probabilities, logarithms);
    EXPECT_EQ(model.recognize(probabilities), likeliestText(probabilities));
    EXPECT_EQ(model.recognize(logarithms), likeliestText(probabilities));
  }
}

TEST(TextRecognizer, RefusesWhatItCannotRead) {
  TextRecognitionModel model = readerOf(3, 3);
  const cv::Mat frame = cv::Mat::eye(3, 3, CV_32F);
  const auto errorWith = [&](const std::vector<std::string>& vocabulary) {
    return errorOf([&] { model.setVocabulary(vocabulary).recognize(frame); });
  };
  EXPECT_THAT(errorWith({}), HasSubstr("call setVocabulary"));
  EXPECT_THAT(errorWith({"a"}), HasSubstr("reads class 2 of 2"));
  EXPECT_THAT(errorWith({"a", "b", "c"}), HasSubstr("3 entries, but the network has 2"));
  EXPECT_EQ(model.setVocabulary({"a", "b"}).recognize(frame), "ab");
  EXPECT_THAT(errorOf([&] { model.setDecodeType("attention"); }), HasSubstr("found 'attention'"));
  std::vector<std::string> texts;
  EXPECT_THAT(errorOf([&] { model.recognize(frame, std::vector{cv::Rect(1, 0, 3, 3)}, texts); }),
              HasSubstr("found one of 3x3 at (1, 0)"));
  EXPECT_THAT(errorOf([&] { model.recognize(frame, std::vector{cv::Rect2f(0, 0, 3, 3)}, texts); }),
              HasSubstr("expected regions as cv::Rect"));
}

Net mapNet(const OnnxWriter::Sizes& shape) {
  return readNetFromONNX(test::identityModel(shape).bytes());
}

TEST(TextDetector, DbMapsThroughACropAndScoresTheRegion) {
  cv::Mat frame = cv::Mat::zeros(64, 128, CV_32F);
  frame({40, 20, 31, 11}) = 0.75;
  for (const OnnxWriter::Sizes& shape : {OnnxWriter::Sizes{1, 1, 64, 64}, {1, 64, 64, 1}}) {
    TextDetectionModel_DB model(mapNet(shape));
    model.setUnclipRatio(0).setInputCrop(true);
    std::vector<std::vector<cv::Point>> corners;
    std::vector<float> confidences;
    model.detect(frame, corners, confidences);
    ASSERT_THAT(confidences, testing::ElementsAre(0.75));
    EXPECT_EQ(corners[0], (std::vector<cv::Point>{{40, 30}, {40, 20}, {70, 20}, {70, 30}}));
  }
}

TEST(TextDetector, EastShearsATurnedBoxWithTheFrame) {
  // One cell, whose box of 50x10 has its top left corner at the origin and falls by 3 in 4.
  OnnxWriter east;
  east.input("image", {1, 1, 4, 4})
      .constant("score", {1, 1, 1, 1}, {0.9F})
      .constant("box", {1, 5, 1, 1}, {0, 50, 10, 0, -std::atan2(3.F, 4.F)})
      .node("black", "GlobalAveragePool", {"image"}, {"zero"})
      .node("first", "Add", {"zero", "score"}, {"a"})
      .node("second", "Add", {"zero", "box"}, {"b"});
  const TextDetectionModel_EAST model(
      readNetFromONNX(east.output("a", {1, 1, 1, 1}).output("b", {1, 5, 1, 1}).bytes()));
  const cv::Mat frame = cv::Mat::zeros(4, 12, CV_8U);
  const std::vector<cv::Point> expected{{-18, 8}, {0, 0}, {120, 30}, {102, 38}};
  std::vector<std::vector<cv::Point>> corners;
  model.detect(frame, corners);
  EXPECT_THAT(corners, testing::ElementsAre(expected));

  std::vector<cv::RotatedRect> boxes;
  model.detectTextRectangles(frame, boxes);
  ASSERT_EQ(boxes.size(), 1);
  const cv::RotatedRect smallest = cv::minAreaRect(expected);
  EXPECT_NEAR(boxes[0].size.area(), smallest.size.area(), 0.01);
  EXPECT_LT(cv::norm(boxes[0].center - smallest.center), 1e-3);
  EXPECT_NEAR(std::tan(boxes[0].angle * CV_PI / 180), 0.25, 1e-5);
}

TEST(TextDetector, RefusesOtherNetworks) {
  const cv::Mat frame = cv::Mat::zeros(8, 8, CV_8UC3);
  const auto errorFrom = [&](const TextDetectionModel& model) {
    std::vector<cv::RotatedRect> boxes;
    return errorOf([&] { model.detectTextRectangles(frame, boxes); });
  };
  EXPECT_THAT(errorFrom(TextDetectionModel_DB(mapNet({1, 3, 8, 8}))), HasSubstr("found [1,3,8,8]"));
  EXPECT_THAT(errorFrom(TextDetectionModel_EAST(mapNet({1, 3, 8, 8}))), HasSubstr("found 1"));
  EXPECT_THAT(
      errorFrom(TextDetectionModel_EAST(readNetFromONNX(test::convolutionalModel().bytes()))),
      HasSubstr("expected scores [1,1,H,W] and geometry [1,5,H,W], found"));
}

}  // namespace
}  // namespace saker::dnn
