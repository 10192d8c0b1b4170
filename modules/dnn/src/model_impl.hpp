// What stands behind each of the Model classes.
#pragma once

#include "detector_layout.hpp"
#include "saker/dnn/model.hpp"

namespace saker::dnn {

struct Model::Impl {
  explicit Impl(const Net& network);

  Network& network() { return detail::Access::networkOf(net); }
  // The image goes to the first input that is not one of those that hold its size.
  const saker::Port& imageInput();
  bool hasInput(std::string_view name);

  void setSize(cv::Size size);
  // Gives the frame's size.
  cv::Size setFrame(cv::InputArray frame);
  cv::Mat onlyOutput(cv::InputArray frame);

  // From coordinates in which the blob measures `extent` to the pixels of a frame.
  BoxChoice mappingTo(cv::Size frame, cv::Size extent) const;

  Net net;
  Image2BlobParams params;
  cv::Size declaredSize;
  Names outputNames;

  bool softmax = false;
  bool acrossClasses = false;
  std::optional<DetectorLayout> namedLayout;
  std::optional<DetectorOutputs> detectorOutputs;  // worked out on first use
  bool expectsManyBoxes = false;
};

// Caffe's Faster R-CNN takes the blob's height and width and a scale, and RT-DETR's own export the
// width and height that its boxes are wanted in.
inline constexpr const char* kImageInfoInput = "im_info";
inline constexpr const char* kTargetSizeInput = "orig_target_sizes";

}  // namespace saker::dnn
