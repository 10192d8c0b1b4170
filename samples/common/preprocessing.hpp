// From a BGR photo to a network's input, and back from the network's coordinates.
#pragma once

#include <saker/dnn.hpp>

namespace samples {

enum class Fit {
  Stretch,
  PadAfter,   // keeps the aspect ratio, with grey to the right and below
  PadAround,  // the same, centred
  CropCentre,
  Cover,  // keeps the aspect ratio and the whole photo: the input grows past `size` on one side
};

struct Preprocessing {
  cv::Size size;
  Fit fit = Fit::Stretch;
  bool rgb = true;
  cv::Scalar mean;  // of values from 0 to 255, in the network's channel order
  cv::Scalar scale = cv::Scalar::all(1);
  bool channelsLast = false;

  // RGB, normalised by ImageNet's mean and deviation.
  static Preprocessing imageNet(cv::Size size, Fit fit);

  void fixSize(cv::Size exactly);
  // Takes the size and the channels' place from the network's first input, where it declares them.
  Preprocessing fittedTo(const saker::dnn::Net& net) const;
};

struct PreparedImage {
  cv::Mat blob;
  cv::Size size;
  cv::Rect photo;  // where the photo lies in the blob
};
PreparedImage prepare(const cv::Mat& image, const Preprocessing& how);

}  // namespace samples
