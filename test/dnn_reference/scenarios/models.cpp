// Model and the classes derived from it.
#include <opencv2/imgproc.hpp>

#include "scenario.hpp"
#include "toy_models/toy_models.hpp"

namespace {

using saker::test::OnnxWriter;

// Smooth, so that neighbouring cells see much the same and their boxes overlap.
cv::Mat smoothFrame(cv::Size size, int type, int seed) {
  cv::RNG random(seed);
  cv::Mat frame;
  cv::resize(saker::test::noise({7, 9}, type, random), frame, size, 0, 0, cv::INTER_CUBIC);
  return frame;
}

// "maps" [1,6,12,16], and `op` of them if one is named.
Net mapsNet(const std::string& op = "", const OnnxWriter::Sizes& shape = {1, 6, 12, 16}) {
  OnnxWriter model;
  model.input("image", {1, 3, 12, 16})
      .seeded("weights", {6, 3, 1, 1}, -1, 1)
      .node("conv", "Conv", {"image", "weights"}, {"maps"},
            OnnxWriter::integers("kernel_shape", {1, 1}));
  if (!op.empty()) model.node("last", op, {"maps"}, {"result"});
  return readNetFromONNX(model.output(op.empty() ? "maps" : "result", shape).bytes());
}

SCENARIO(ModelPredicts) {
  Model model(readNetFromONNX(saker::test::convolutionalModel().bytes()));
  model.setInputSize(8, 8).setInputMean({100, 110, 120}).setInputScale(1 / 64.0);
  model.setPreferableBackend(DNN_BACKEND_OPENCV).setPreferableTarget(DNN_TARGET_CPU);
  for (int round = 0; round < 8; ++round) {
    model.setInputSwapRB(round % 2 == 1).setInputCrop(round % 4 >= 2);
    std::vector<cv::Mat> outputs;
    model.predict(smoothFrame({30 + round, 20}, round < 4 ? CV_8UC3 : CV_32FC3, round), outputs);
    for (const cv::Mat& output : outputs) results.add("output", output, 1e-5);
  }
}

SCENARIO(ClassificationModelClassifies) {
  ClassificationModel model(mapsNet("GlobalAveragePool", {1, 6, 1, 1}));
  model.setInputParams(0.1, {16, 12}, cv::Scalar::all(128), true);
  for (int round = 0; round < 8; ++round) {
#if OPENCV_AT_LEAST(6)
    model.setEnableSoftmaxPostProcessing(round % 2 == 1);
#endif
    const auto [classId, score] = model.classify(smoothFrame({41, 29}, CV_8UC3, round));
    results.add("class and score", cv::Vec2f(classId, score), 1e-5);
  }
}

SCENARIO(SegmentationModelSegments) {
  SegmentationModel model(mapsNet());
  model.setInputParams(1 / 64.0, {16, 12}, cv::Scalar::all(128));
  cv::Mat mask;
  model.segment(smoothFrame({50, 33}, CV_8UC3, 1), mask);
  results.add("mask", mask);
}

SCENARIO(KeypointsModelEstimates) {
  KeypointsModel model(mapsNet());
  model.setInputParams(1 / 64.0, {16, 12}, cv::Scalar::all(128));
  for (const float threshold : {0.5F, 2.F}) {
    results.add("peaks", model.estimate(smoothFrame({50, 33}, CV_8UC3, 2), threshold), 1e-6);
  }

  KeypointsModel regressor(readNetFromONNX(
      OnnxWriter()
          .input("image", {1, 3, 1, 2})
          .constant("sizes", {3}, {1, 3, 2})
          .node("cast", "Cast", {"sizes"}, {"shape"}, OnnxWriter::integer("to", OnnxWriter::kInt64))
          .node("reshape", "Reshape", {"image", "shape"}, {"points"})
          .output("points", {1, 3, 2})
          .bytes()));
  regressor.setInputSize(2, 1);
  results.add("points", regressor.estimate(smoothFrame({5, 4}, CV_8UC3, 3)));
}

void addDetections(saker::test::Results& results, DetectionModel& model, const cv::Mat& frame,
                   float threshold, float overlap) {
  std::vector<int> classes;
  std::vector<float> scores;
  std::vector<cv::Rect> boxes;
  model.detect(frame, classes, scores, boxes, threshold, overlap);
  CV_Assert(!boxes.empty());
  results.add("classes", classes);
  results.add("scores", scores, 1e-4);
  results.add("boxes", boxes);
}

Net tinyDarknet() {
  const std::string head =
      "[convolutional]\nsize=1\nstride=1\nfilters=16\nactivation=linear\n"
      "[yolo]\nanchors=20,14,30,40\nclasses=3\nnum=2\nmask=0,1\nnms_threshold=0.1\n";
  const std::string config =
      "[net]\nwidth=64\nheight=64\nchannels=3\n[maxpool]\nsize=8\nstride=8\n" + head +
      "[route]\nlayers=0\n[maxpool]\nsize=2\nstride=2\n" + head;
  // A header of version 0.2, then each head's biases and weights.
  constexpr int kHeaderWords = 5;
  cv::Mat1f weights(1, kHeaderWords + 2 * 16 * 4);
  cv::RNG(7).fill(weights, cv::RNG::UNIFORM, -1, 1);
  weights.colRange(0, kHeaderWords) = 0;
  weights.ptr<int>()[1] = 2;
  return readNetFromDarknet(config.data(), config.size(), weights.ptr<char>(), 4 * weights.total());
}

SCENARIO(DetectionModelReadsRegion) {
  DetectionModel model(tinyDarknet());
  model.setInputParams(1 / 64.0, {64, 64}, cv::Scalar::all(170), true);
  for (const bool acrossClasses : {false, true}) {
    model.setNmsAcrossClasses(acrossClasses);
    for (const float overlap : {0.F, 0.3F, 0.6F}) {
      addDetections(results, model, smoothFrame({201, 150}, CV_8UC3, 4), 0.3F, overlap);
    }
  }
}

// It has no weights: a BGRA frame's averages serve as both offsets and scores.
Net tinySsd(const std::string& unit) {
  const std::string text = R"(
    input: "data" input_shape { dim: 1 dim: 4 dim: 32 dim: 32 }
    layer { name: "pool" type: "Pooling" bottom: "data" top: "pool"
            pooling_param { pool: AVE kernel_size: 8 stride: 8 } }
    layer { name: "last" type: "Permute" bottom: "pool" top: "last"
            permute_param { order: 0 order: 2 order: 3 order: 1 } }
    layer { name: "flat" type: "Flatten" bottom: "last" top: "flat" }
    layer { name: "priors" type: "PriorBox" bottom: "pool" bottom: "data" top: "priors"
            prior_box_param { min_size: 12 variance: 0.01 clip: false } }
    layer { name: "scaled" type: "Power" bottom: "priors" top: "scaled"
            power_param { scale: )" +
                           unit + R"( } }
    layer { name: "out" type: "DetectionOutput" bottom: "flat" bottom: "flat" bottom: "scaled"
            top: "out" detection_output_param {
              num_classes: 4 share_location: true background_label_id: 0 code_type: CENTER_SIZE
              keep_top_k: 12 confidence_threshold: 0.1
              nms_param { nms_threshold: 0.3 top_k: 100 } } })";
  return readNetFromCaffe(text.data(), text.size());
}

SCENARIO(DetectionModelReadsDetectionOutput) {
  // In fractions, then in pixels.
  for (const char* unit : {"1", "100"}) {
    DetectionModel model(tinySsd(unit));
    model.setInputParams(1 / 255.0, {32, 32});
    addDetections(results, model, smoothFrame({201, 150}, CV_8UC4, 5), 0.6F, 0);
  }
}

SCENARIO(DetectionModelOfATrainedDarknet) {
  const std::string stem = saker::test::trainedFile("yolo_fastest/yolo-fastest-1.1");
  if (stem.empty()) return results.skip("no trained models");
  Net net = readNet(stem + ".weights", stem + ".cfg");
#ifndef AGAINST_OPENCV
  // Darknet adds 1e-5 to each variance, where cv::dnn adds 1e-6.
  for (const cv::String& name : net.getLayerNames()) {
    if (name.starts_with("bn_")) net.setParam(name, 1, net.getParam(name, 1) - 9e-6);
  }
#endif
  DetectionModel model(net);
  model.setInputParams(1 / 255.0, {320, 320}, {}, true);
  // A figure of a head, a body and legs.
  cv::Mat frame(480, 640, CV_8UC3, cv::Scalar(200, 210, 220));
  cv::circle(frame, {320, 90}, 32, {120, 150, 210}, cv::FILLED);
  cv::ellipse(frame, {320, 210}, {55, 95}, 0, 0, 360, {110, 50, 30}, cv::FILLED);
  for (const int side : {-1, 1}) {
    cv::line(frame, {320 + 22 * side, 280}, {320 + 38 * side, 440}, {40, 35, 30}, 34);
    cv::line(frame, {320 + 45 * side, 150}, {320 + 78 * side, 270}, {110, 50, 30}, 22);
  }
  addDetections(results, model, frame, 0.2F, 0.4F);
}

}  // namespace
