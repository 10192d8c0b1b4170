// SegmentationModel and KeypointsModel, over networks that pass a frame's pixels on.
#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// "maps" has a channel for each row of `mix`, which weighs blue, green and red.
OnnxWriter mixingModel(cv::Size size, const cv::Mat1f& mix) {
  OnnxWriter model;
  model.input("image", {1, 3, size.height, size.width})
      .constant("mix", {mix.rows, 3, 1, 1}, {mix.begin(), mix.end()})
      .node("conv", "Conv", {"image", "mix"}, {"maps"});
  return model;
}

std::vector<int> segmentsOf(SegmentationModel model, const cv::Mat& frame) {
  cv::Mat1b mask;
  model.segment(frame, mask);
  EXPECT_EQ(mask.size(), frame.size());
  return {mask.begin(), mask.end()};
}

cv::Mat3b blueGreenRed(int rows) {
  const cv::Mat3b row =
      (cv::Mat3b(1, 3) << cv::Vec3b(9, 0, 1), cv::Vec3b(0, 9, 1), cv::Vec3b(1, 0, 9));
  return cv::repeat(row, rows, 1);
}

TEST_P(OnTarget, SegmentsComeFromTheFirstDeclaredOutput) {
  SegmentationModel model(read(mixingModel({3, 1}, cv::Mat1f::eye(3, 3))
                                   .node("same", "Relu", {"maps"}, {"out"})
                                   .node("other", "Neg", {"maps"}, {"aux"})
                                   .output("out", {1, 3, 1, 3})
                                   .output("aux", {1, 3, 1, 3})));
  EXPECT_THAT(segmentsOf(model, blueGreenRed(1)), ElementsAre(0, 1, 2));
  model.setOutputNames({"aux"});
  EXPECT_THAT(segmentsOf(model, blueGreenRed(1)), ElementsAre(1, 0, 1));
}

TEST_P(OnTarget, SegmentsOfOneChannelHaveTheThresholdThatTheGraphShows) {
  // The logits are 0.2, -0.2 and 0.8: all could be taken for something else.
  const cv::Mat3b frame =
      (cv::Mat3b(1, 3) << cv::Vec3b(2, 0, 0), cv::Vec3b(0, 2, 0), cv::Vec3b(8, 0, 0));
  OnnxWriter model = mixingModel({3, 1}, cv::Mat1f({1, 3}, {0.1F, -0.1F, 0}));
  model.constant("most", {}, {255})
      .constant("none", {}, {0})
      .constant("same", {4}, {1, 1, 1, 1})
      .node("sigmoid", "Sigmoid", {"maps"}, {"probability"})
      .node("resize", "Resize", {"probability", "", "same"}, {"resized"})
      .node("turn", "Transpose", {"resized"}, {"last"}, OnnxWriter::integers("perm", {0, 2, 3, 1}))
      .node("scale", "Mul", {"probability", "most"}, {"grey"})
      .node("drop", "ReduceMax", {"probability"}, {"plane"},
            OnnxWriter::integers("axes", {1}) + OnnxWriter::integer("keepdims", 0))
      .node("log", "Log", {"probability"}, {"logarithm"});
  for (const char* output : {"maps", "probability", "last", "grey", "plane"}) {
    const OnnxWriter::Sizes shape(output == std::string("plane") ? 3 : 4, -1);
    EXPECT_THAT(segmentsOf(read(OnnxWriter(model).output(output, shape)), frame),
                ElementsAre(1, 0, 1))
        << output;
  }
  EXPECT_THAT(errorOf([&] {
                segmentsOf(read(model.output("logarithm", {1, 1, 1, 3})), frame);
              }),
              HasSubstr("logits or probabilities"));
}

TEST_P(OnTarget, SegmentsMayHaveTheirClassesLastOrChosenAlready) {
  OnnxWriter model = mixingModel({3, 3}, cv::Mat1f::eye(3, 3));  // the shape cannot tell
  model.node("turn", "Transpose", {"maps"}, {"last"}, OnnxWriter::integers("perm", {0, 2, 3, 1}))
      .node("choose", "ArgMax", {"maps"}, {"classes"}, OnnxWriter::integer("axis", 1));
  const auto inColumns = ElementsAre(0, 1, 2, 0, 1, 2, 0, 1, 2);
  EXPECT_THAT(segmentsOf(read(OnnxWriter(model).output("last", {1, 3, 3, 3})), blueGreenRed(3)),
              inColumns);
  EXPECT_THAT(
      segmentsOf(read(model.output("classes", {1, 1, 3, 3}, OnnxWriter::kInt64)), blueGreenRed(3)),
      inColumns);
}

TEST_P(OnTarget, SegmentsBehindAReshapeGoByTheImagesProportions) {
  const auto reshapedTo = [&](cv::Size size, const std::vector<float>& shape) {
    return read(mixingModel(size, cv::Mat1f::eye(3, 3))
                    .constant("sizes", {4}, shape)
                    .node("cast", "Cast", {"sizes"}, {"shape"},
                          OnnxWriter::integer("to", OnnxWriter::kInt64))
                    .node("turn", "Transpose", {"maps"}, {"last"},
                          OnnxWriter::integers("perm", {0, 2, 3, 1}))
                    .node("flatten", "Flatten", {"last"}, {"flat"})
                    .node("relu", "Relu", {"flat"}, {"positive"})
                    .node("reshape", "Reshape", {"positive", "shape"}, {"out"})
                    .output("out", {1, -1, -1, -1}));
  };
  EXPECT_THAT(segmentsOf(reshapedTo({3, 2}, {1, 2, 3, 3}), blueGreenRed(2)),
              ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(errorOf([&] {
                segmentsOf(reshapedTo({3, 3}, {1, 3, 3, 3}), blueGreenRed(3));
              }),
              HasSubstr("cannot tell whether the output 'out' [1,3,3,3]"));
}

TEST_P(OnTarget, KeypointsLoseOnlyABackground) {
  // Blue is a peak, and red is high everywhere else.
  cv::Mat3b frame(4, 6, cv::Vec3b(0, 0, 1));
  frame(2, 5) = {1, 0, 0};
  const auto modelOf = [&](int maps, bool lastIsRed, const char* output = "maps") {
    cv::Mat1f mix = cv::repeat(cv::Mat1f({1, 3}, {1, 0, 0}), maps, 1);
    if (lastIsRed) cv::flip(mix.row(maps - 1).clone(), mix.row(maps - 1), 1);
    return KeypointsModel(read(mixingModel(frame.size(), mix)
                                   .node("turn", "Transpose", {"maps"}, {"last"},
                                         OnnxWriter::integers("perm", {0, 2, 3, 1}))
                                   .output(output, {1, -1, -1, -1})));
  };
  const auto peaks = [](int count) { return std::vector(count, cv::Point2f(5, 2)); };
  for (const int maps : {1, 4, 16, 17, 21, 133}) {
    EXPECT_EQ(modelOf(maps, false).estimate(frame), peaks(maps));
  }
  for (const int maps : {4, 16, 19, 22, 26}) {
    EXPECT_EQ(modelOf(maps, true).estimate(frame), peaks(maps - 1));
  }
  EXPECT_EQ(modelOf(17, false, "last").estimate(frame), peaks(17));
  EXPECT_EQ(modelOf(57, false).estimate(frame), peaks(56));
  EXPECT_EQ(modelOf(19, false).setBackgroundMap(false).estimate(frame), peaks(19));
  EXPECT_EQ(modelOf(17, true).setBackgroundMap(true).estimate(frame), peaks(16));
}

TEST(Models, RefuseOutputsOfAnotherTask) {
  const cv::Mat3b frame(2, 9, cv::Vec3b());
  const Net net = readNetFromONNX(
      mixingModel(frame.size(), cv::Mat1f::eye(3, 3))
          .node("drop", "ReduceMax", {"maps"}, {"table"},
                OnnxWriter::integers("axes", {2}) + OnnxWriter::integer("keepdims", 0))
          .output("table", {1, 3, 9})
          .bytes());
  EXPECT_THAT(errorOf([&] { KeypointsModel(net).estimate(frame); }), HasSubstr("found [1,3,9]"));
  EXPECT_THAT(errorOf([&] { ClassificationModel(net).classify(frame); }),
              HasSubstr("one score for each class, found [1,3,9]"));
}

}  // namespace
}  // namespace saker::dnn
