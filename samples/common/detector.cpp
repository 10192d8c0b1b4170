// The families of detectors, and a photo's way through one.
#include "common/detector.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/class_names.hpp"
#include "common/preprocessing.hpp"

namespace samples {
namespace {

namespace dnn = saker::dnn;

dnn::Image2BlobParams letterboxed(double scale, bool rgb, dnn::ImagePaddingMode mode) {
  const cv::Scalar grey = cv::Scalar::all(114);
  return {cv::Scalar::all(scale), {640, 640}, {}, rgb, CV_32F, dnn::DNN_LAYOUT_NCHW, mode, grey};
}

std::vector<Family> families() {
  const cv::Scalar one = cv::Scalar::all(1);
  const cv::Scalar toUnit = cv::Scalar::all(1 / 255.0);
  const auto yolo = [](const std::string& name, float overlap) {
    const dnn::Image2BlobParams input =
        name == "yolox" ? letterboxed(1, false, dnn::DNN_PMODE_LETTERBOX_TOP_LEFT)
                        : letterboxed(1 / 255.0, true, dnn::DNN_PMODE_LETTERBOX);
    return Family{.name = name,
                  .layout = name,
                  .input = input,
                  .overlap = overlap,
                  .classNames = cocoClasses()};
  };
  const auto suppressing = [](const std::string& name, const dnn::Image2BlobParams& input,
                              std::vector<std::string> classNames) {
    return Family{.name = name,
                  .layout = "detection-output",
                  .input = input,
                  .followsPhoto = name == "faster-rcnn",
                  .classNames = std::move(classNames)};
  };
  return {
      yolo("yolox", 0.45F),
      yolo("yolov5", 0.45F),
      yolo("yolov8", 0.45F),
      yolo("yolov10", 0),
      yolo("yolo11", 0.45F),
      {.name = "detr",
       .layout = "detr",
       .input = imageNetInput({800, 800}, dnn::DNN_PMODE_NULL),
       .followsPhoto = true,
       .threshold = 0.8F,
       .classNames = cocoCategories(1)},
      {.name = "rt-detr",
       .layout = "rt-detr",
       .input = {toUnit, {640, 640}, {}, true},
       .classNames = cocoClasses()},
      {.name = "darknet",
       .layout = "region",
       .input = {toUnit, {416, 416}, {}, true},
       .overlap = 0.45F,
       .classNames = cocoClasses()},
      suppressing("ssd", {one, {300, 300}, {}, true}, cocoCategories(1)),
      suppressing("faster-rcnn", {one, {600, 600}, {}, true}, cocoCategories(0)),
      suppressing("caffe-ssd", {cv::Scalar::all(1 / 127.5), {300, 300}, cv::Scalar::all(127.5)},
                  vocClasses()),
      suppressing("caffe-faster-rcnn", {one, {800, 600}, {102.98, 115.95, 122.77}},
                  vocClasses(/*withBackground=*/false)),
  };
}

std::string familyNames() {
  std::string names;
  for (const Family& family : families()) names += (names.empty() ? "" : ", ") + family.name;
  return names;
}

Family familyNamed(const std::string& name) {
  for (const Family& family : families()) {
    if (family.name == name) return family;
  }
  throw std::runtime_error("unknown family '" + name + "'; expected one of " + familyNames());
}

// Such a network gives its boxes in the blob's pixels.
bool takesImageInfo(const dnn::Net& net) {
  return std::ranges::count(net.getInputPorts(), "im_info", &dnn::Port::name) > 0;
}

std::string guessFamily(const dnn::DetectionModel& model, const std::string& file) {
  const dnn::Net& net = model.getNetwork_();
  if (file.ends_with(".caffemodel") || file.ends_with(".prototxt")) {
    return takesImageInfo(net) ? "caffe-faster-rcnn" : "caffe-ssd";
  }
  if (net.getLayerId("detection_out_final") > 0) return "faster-rcnn";
  try {
    const std::string layout = model.getOutputLayout();
    if (layout == "detection-output") return "ssd";
    return layout == "region" ? "darknet" : layout;
  } catch (const cv::Exception& error) {
    throw std::runtime_error(error.what() + ("\nGive --family, one of " + familyNames()));
  }
}

}  // namespace

std::vector<Flag> Detector::flags() {
  return {{"family", "", "sets the other defaults; guessed if left out: " + familyNames()},
          {"threshold", "", "the least score of a box", /*isNumber=*/true}};
}

Detector::Detector(const CommandLine& line) : model_(line.readNet()) {
  // Mask R-CNN declares its masks alone.
  if (net().getLayerId("detection_out_final") > 0) model_.setOutputNames({"detection_out_final"});
  family_ =
      familyNamed(line.has("family") ? line.text("family") : guessFamily(model_, line.model()));
  if (line.hasSize() || !model_.getInputParams().size.empty()) family_.followsPhoto = false;
  if (line.has("threshold")) family_.threshold = static_cast<float>(line.number("threshold"));
  family_.classNames = line.classNames(family_.classNames);
  model_.setOutputLayout(family_.layout);
  line.configure(model_, family_.input);
}

Detections Detector::detect(const cv::Mat& photo) {
  if (family_.followsPhoto) model_.setInputSize(coveringSize(photo.size(), family_.input.size));
  std::vector<int> labels;
  std::vector<float> scores;
  std::vector<cv::Rect> boxes;
  model_.detect(photo, labels, scores, boxes, family_.threshold, family_.overlap);
  if (takesImageInfo(net()))
    model_.getInputParams().blobRectsToImageRects(boxes, boxes, photo.size());

  Detections found(boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i) found[i] = {labels[i], scores[i], boxes[i]};
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  return found;
}

}  // namespace samples
