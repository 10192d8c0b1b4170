// The text detectors and the recognizer.
#include <opencv2/imgproc.hpp>

#include "scenario.hpp"
#include "toy_models/toy_models.hpp"

namespace {

void addRegions(saker::test::Results& results, const TextDetectionModel& model,
                const cv::Mat& frame) {
  std::vector<cv::RotatedRect> boxes;
  std::vector<std::vector<cv::Point>> corners;
  model.detectTextRectangles(frame, boxes);
  model.detect(frame, corners);
  CV_Assert(boxes.size() > 2 && corners.size() == boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    const cv::RotatedRect& box = boxes[i];
    results.add("centre", cv::Vec2f(box.center), 1e-5);
    results.add("size and angle", cv::Vec3f(box.size.width, box.size.height, box.angle), 1e-4);
    results.add("corners", corners[i]);
  }
}

// The frame is the map itself: bars at many angles, and one too faint.
SCENARIO(DbFindsText) {
  cv::Mat frame = cv::Mat::zeros(300, 500, CV_8U);
  for (int i = 0; i < 15; ++i) {
    const cv::Point cell(i % 5, i / 5);
    const cv::RotatedRect bar(cell * 100 + cv::Point(50, 50), cv::Size2f(83 - 2 * i, 15 + i % 4),
                              13.F * i);
    cv::ellipse(frame, bar, i == 8 ? 100 : 250 - 5 * i, cv::FILLED);
  }
  saker::test::OnnxWriter map;  // of two axes, which is all that cv::dnn reads
  map.input("image", {1, 1, 300, 500})
      .integerConstant("shape", {300, 500})
      .node("reshape", "Reshape", {"image", "shape"}, {"map"});
  TextDetectionModel_DB model(readNetFromONNX(map.output("map", {300, 500}).bytes()));
  model.setInputParams(1 / 255.0, {500, 300});
  addRegions(results, model, frame);
  model.setBinaryThreshold(0.2F).setPolygonThreshold(0.3F).setUnclipRatio(1.4).setMaxCandidates(9);
  cv::resize(frame, frame, {640, 333});
  addRegions(results, model, frame);
}

SCENARIO(EastFindsText) {
  using saker::test::OnnxWriter;
  const std::string cells =
      OnnxWriter::integers("kernel_shape", {4, 4}) + OnnxWriter::integers("strides", {4, 4});
  OnnxWriter east;
  east.input("image", {1, 3, 64, 96})
      .seeded("for scores", {1, 3, 4, 4}, -1, 1)
      .seeded("for geometry", {5, 3, 4, 4}, -0.2F, 0.2F)
      .constant("bias", {5}, {3, 9, 4, 7, 0})
      .node("logits", "Conv", {"image", "for scores"}, {"raw"}, cells)
      .node("sigmoid", "Sigmoid", {"raw"}, {"scores"})
      .node("boxes", "Conv", {"image", "for geometry", "bias"}, {"geometry"}, cells)
      .output("scores", {1, 1, 16, 24})
      .output("geometry", {1, 5, 16, 24});
  TextDetectionModel_EAST model(readNetFromONNX(east.bytes()));
  model.setInputParams(1 / 128.0, {96, 64}, cv::Scalar::all(128), true);
  cv::RNG random(1);
  for (const int times : {1, 3}) {
    const cv::Mat frame = saker::test::noise({64 * times, 96 * times}, CV_8UC3, random);
    addRegions(results, model, frame);
    std::vector<cv::RotatedRect> boxes;
    std::vector<float> confidences;
    model.detectTextRectangles(frame, boxes, confidences);
    results.add("confidences", confidences, 1e-5);
    model.setConfidenceThreshold(0.8F).setNMSThreshold(0.3F);
  }
}

// The frame is the logits, with a row for each step.
SCENARIO(RecognizerReadsText) {
  using saker::test::OnnxWriter;
  OnnxWriter crnn;
  crnn.input("image", {1, 1, 20, 5})
      .node("steps", "Transpose", {"image"}, {"first"}, OnnxWriter::integers("perm", {2, 0, 1, 3}))
      .integerConstant("shape", {20, 1, 5})
      .node("reshape", "Reshape", {"first", "shape"}, {"logits"})
      .output("logits", {20, 1, 5});
  TextRecognitionModel model(readNetFromONNX(crnn.bytes()));
  model.setVocabulary({"a", "b", "ch", "é"}).setInputParams(1 / 64.0, {5, 20});
  cv::RNG random(1);
  const cv::Mat page = saker::test::noise({60, 50}, CV_32F, random);
  std::vector<cv::Rect> lines(30);
  for (int i = 0; i < 30; ++i) lines[i] = {i % 10 * 5, i / 10 * 20, 5, 20};
  const auto read = [&](const std::string& what) {
    std::vector<std::string> texts;
    model.recognize(page.clone(), lines, texts);  // cv::dnn 4.6 scales a float frame in place
    for (const std::string& text : texts) results.addText(what, text);
    results.addText(what + " of the page", model.recognize(page.clone()));
  };
  model.setDecodeType("CTC-greedy");
  read("greedy");
#if OPENCV_AT_LEAST(6)
  model.setDecodeType("CTC-prefix-beam-search");
  read("default search");
  for (const auto& [beam, classes] : {std::pair(1, 0), {3, 0}, {40, 0}, {4, 2}}) {
    model.setDecodeOptsCTCPrefixBeamSearch(beam, classes);
    read(cv::format("search of %d with %d classes", beam, classes));
  }
#endif
}

}  // namespace
