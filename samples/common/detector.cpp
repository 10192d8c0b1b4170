// The families of detectors, and a photo's way through one.
#include "common/detector.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/class_names.hpp"

namespace samples {
namespace {

namespace dnn = saker::dnn;

// Caffe's Faster R-CNN takes the input's height, width and scale here.
constexpr const char* kImageInfo = "im_info";

std::vector<Family> families() {
  const cv::Scalar toUnit = cv::Scalar::all(1 / 255.0);
  const Preprocessing twoStage{.size = {600, 600}, .fit = Fit::Cover};
  return {
      {.name = "yolox",
       .preprocessing = {.size = {640, 640}, .fit = Fit::PadAfter, .rgb = false},
       .decode = decodeYolox,
       .overlap = 0.45F,
       .classNames = cocoClasses()},
      {.name = "yolov8",
       .preprocessing = {.size = {640, 640}, .fit = Fit::PadAround, .scale = toUnit},
       .decode = decodeYolov8,
       .overlap = 0.45F,
       .classNames = cocoClasses()},
      {.name = "detr",
       .preprocessing = Preprocessing::imageNet({800, 800}, Fit::Cover),
       .decode = decodeDetr,
       .threshold = 0.8F,
       .classNames = cocoCategories(1)},
      {.name = "darknet",
       .preprocessing = {.size = {416, 416}, .scale = toUnit},
       .decode = decodeRegion,
       .overlap = 0.45F,
       .classNames = cocoClasses()},
      {.name = "ssd",
       .preprocessing = {.size = {300, 300}},
       .decode = decodeDetectionOutput,
       .classNames = cocoCategories(1)},
      {.name = "faster-rcnn",
       .preprocessing = twoStage,
       .decode = decodeDetectionOutput,
       .classNames = cocoCategories(0)},
      {.name = "mask-rcnn",
       .preprocessing = twoStage,
       .decode = decodeDetectionOutput,
       .classNames = cocoCategories(0),
       .outputs = {"detection_out_final", "detection_masks"}},
      {.name = "caffe-ssd",
       .preprocessing = {.size = {300, 300},
                         .rgb = false,
                         .mean = cv::Scalar::all(127.5),
                         .scale = cv::Scalar::all(1 / 127.5)},
       .decode = decodeDetectionOutput,
       .classNames = vocClasses()},
      {.name = "caffe-faster-rcnn",
       .preprocessing = {.size = {800, 600}, .rgb = false, .mean = {102.98, 115.95, 122.77}},
       .decode = decodePixelDetectionOutput,
       .classNames = vocClasses(/*withBackground=*/false)},
  };
}

bool takesImageInfo(const dnn::Net& net) {
  return std::ranges::count(net.getInputPorts(), kImageInfo, &dnn::Port::name) > 0;
}

std::string guessName(const dnn::Net& net, const std::string& file) {
  if (file.ends_with(".weights") || file.ends_with(".cfg")) return "darknet";
  if (file.ends_with(".caffemodel") || file.ends_with(".prototxt")) {
    return takesImageInfo(net) ? "caffe-faster-rcnn" : "caffe-ssd";
  }
  if (net.getLayerId("detection_masks") > 0) return "mask-rcnn";
  if (net.getLayerId("detection_out_final") > 0) return "faster-rcnn";
  if (file.ends_with(".pb") || file.ends_with(".pbtxt")) return "ssd";

  const std::vector<dnn::Port> outputs = net.getOutputPorts();
  if (outputs.size() >= 2 && outputs[1].name == "pred_boxes") return "detr";
  if (outputs.size() == 1 && outputs[0].shape.size() == 3) {
    // The cells outnumber the classes, and an axis of open size holds the cells.
    const int64_t rows = outputs[0].shape[1];
    const int64_t columns = outputs[0].shape[2];
    if (rows != columns) return columns > 0 && (rows < 0 || rows > columns) ? "yolox" : "yolov8";
  }
  throw std::runtime_error("cannot tell this model's family; name one of " + familyNames());
}

cv::Rect2d inPhoto(const cv::Rect2d& box, const cv::Rect2d& photoInBlob, cv::Size photo) {
  const double across = photo.width / photoInBlob.width;
  const double down = photo.height / photoInBlob.height;
  return {(box.x - photoInBlob.x) * across, (box.y - photoInBlob.y) * down, box.width * across,
          box.height * down};
}

}  // namespace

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

Family guessFamily(const dnn::Net& net, const std::string& modelFile) {
  return familyNamed(guessName(net, modelFile));
}

Detections detect(dnn::Net& net, const Family& family, const cv::Mat& image) {
  const PreparedImage input = prepare(image, family.preprocessing);
  net.setInput(input.blob);
  if (takesImageInfo(net)) {
    const cv::Size2f size = input.size;
    net.setInput(cv::Matx13f(size.height, size.width, size.width / image.cols), kImageInfo);
  }
  std::vector<std::string> names = family.outputs;
  if (names.empty()) {
    for (const dnn::Port& output : net.getOutputPorts()) names.push_back(output.name);
  }
  std::vector<cv::Mat> outputs;
  net.forward(outputs, names);

  Detections found = family.decode(outputs, input.size, family.threshold);
  if (family.overlap > 0) found = suppress(found, family.overlap);
  for (Detection& detection : found) {
    detection.box = inPhoto(detection.box, input.photo, image.size());
  }
  std::ranges::stable_sort(found, std::greater(), &Detection::score);
  return found;
}

}  // namespace samples
