// What the code that trains each family of models does with an image.
#include <algorithm>

#include "settings/settings.hpp"

namespace saker::tasks {
namespace {

struct Family {
  std::string_view name;
  std::optional<DetectorLayout> layout;
  PredictorOptions options;
};

std::vector<Family> families() {
  using enum DetectorLayout;
  const auto all = cv::Scalar::all;
  const auto input = [](cv::Size size, Fit fit, ChannelOrder order, const cv::Scalar& mean,
                        double scale, std::optional<float> score = {}) {
    return PredictorOptions{.size = size,
                            .fit = fit,
                            .channelOrder = order,
                            .mean = mean,
                            .scale = cv::Scalar::all(scale),
                            .thresholds = {score}};
  };
  constexpr auto kRgb = ChannelOrder::Rgb;
  constexpr auto kBgr = ChannelOrder::Bgr;
  constexpr double kToUnit = 1 / 255.0;
  const PredictorOptions yolo = input({640, 640}, Fit::Letterbox, kRgb, {}, kToUnit);
  PredictorOptions imageNet{.interpolation = Interpolation::AntialiasedLinear,
                            .channelOrder = kRgb};
  normalizeAsImageNet(imageNet);
  PredictorOptions detr = imageNet;
  detr.size = {800, 800};
  detr.fit = Fit::Cover;
  detr.thresholds.score = 0.8F;
  return {
      {"yolov5", YoloV5, yolo},
      {"yolov8", YoloV8, yolo},
      {"yolov10", YoloV10, yolo},
      {"yolo11", YoloV8, yolo},
      {"yolox", Yolox, input({640, 640}, Fit::LetterboxTopLeft, kBgr, {}, 1)},
      {"darknet", Region, input({416, 416}, Fit::Stretch, kRgb, {}, kToUnit)},
      {"detr", Detr, detr},
      {"rt-detr", RtDetr, input({640, 640}, Fit::Stretch, kRgb, {}, kToUnit, 0.5F)},
      {"ssd", DetectionOutput, input({300, 300}, Fit::Stretch, kRgb, {}, 1, 0.5F)},
      {"faster-rcnn", DetectionOutput, input({600, 600}, Fit::Cover, kRgb, {}, 1, 0.5F)},
      {"caffe-ssd", DetectionOutput,
       input({300, 300}, Fit::Stretch, kBgr, all(127.5), 1 / 127.5, 0.5F)},
      {"caffe-faster-rcnn", DetectionOutput,
       input({800, 600}, Fit::Stretch, kBgr, {102.98, 115.95, 122.77}, 1, 0.5F)},
      {"torchvision-rcnn", {}, input({800, 800}, Fit::Cover, kRgb, {}, kToUnit, 0.5F)},
      {"imagenet", {}, imageNet},
      {"mobilenet", {}, {.channelOrder = kRgb, .mean = all(127.5), .scale = all(1 / 127.5)}},
  };
}

}  // namespace

Settings settingsOfFamily(const std::string& name) {
  std::string names;
  for (const Family& family : families()) {
    if (family.name == name) return {.options = family.options, .layout = family.layout};
    names += text(names.empty() ? "" : ", ", family.name);
  }
  fail("no family is named '", name, "'; expected one of ", names);
}

}  // namespace saker::tasks
