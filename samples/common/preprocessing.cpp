// From a BGR photo to a network's input, and back from the network's coordinates.
#include "common/preprocessing.hpp"

#include <opencv2/imgproc.hpp>

namespace samples {
namespace {

constexpr int kPaddingGrey = 114;
// Keeps a panorama from growing without bound under Fit::Cover.
constexpr double kMaxGrowth = 5.0 / 3;

cv::Size scaledSize(cv::Size photo, const Preprocessing& how) {
  if (how.fit == Fit::Stretch) return how.size;
  const auto [toFit, toCover] = std::minmax({static_cast<double>(how.size.width) / photo.width,
                                             static_cast<double>(how.size.height) / photo.height});
  double factor = toFit;
  if (how.fit == Fit::CropCentre) factor = toCover;
  if (how.fit == Fit::Cover) factor = std::min(toCover, kMaxGrowth * toFit);
  return {std::max(1, cvRound(photo.width * factor)), std::max(1, cvRound(photo.height * factor))};
}

}  // namespace

Preprocessing Preprocessing::imageNet(cv::Size size, Fit fit) {
  return {.size = size,
          .fit = fit,
          .mean = {123.675, 116.28, 103.53},
          .scale = {1 / 58.395, 1 / 57.12, 1 / 57.375}};
}

void Preprocessing::fixSize(cv::Size exactly) {
  size = exactly;
  if (fit == Fit::Cover) fit = Fit::Stretch;
}

Preprocessing Preprocessing::fittedTo(const saker::dnn::Net& net) const {
  Preprocessing fitted = *this;
  const std::vector<saker::dnn::Port> inputs = net.getInputPorts();
  if (inputs.empty() || inputs[0].shape.size() != 4) return fitted;
  const std::vector<int64_t>& shape = inputs[0].shape;
  fitted.channelsLast = shape[3] == 3 && shape[1] != 3;
  const int64_t height = shape[fitted.channelsLast ? 1 : 2];
  const int64_t width = shape[fitted.channelsLast ? 2 : 3];
  if (height > 0 && width > 0) fitted.fixSize({static_cast<int>(width), static_cast<int>(height)});
  return fitted;
}

PreparedImage prepare(const cv::Mat& image, const Preprocessing& how) {
  cv::Mat scaled;
  cv::resize(image, scaled, scaledSize(image.size(), how));
  const cv::Size size = how.fit == Fit::Cover ? scaled.size() : how.size;
  const cv::Point corner(how.fit == Fit::PadAfter ? cv::Size() : (size - scaled.size()) / 2);
  const cv::Rect photo(corner, scaled.size());

  cv::Mat pixels(size, CV_8UC3, cv::Scalar::all(kPaddingGrey));
  const cv::Rect visible = photo & cv::Rect({}, size);
  scaled(visible - corner).copyTo(pixels(visible));
  if (how.rgb) cv::cvtColor(pixels, pixels, cv::COLOR_BGR2RGB);
  pixels.convertTo(pixels, CV_32F);
  cv::subtract(pixels, how.mean, pixels);
  cv::multiply(pixels, how.scale, pixels);

  const cv::Mat blob = how.channelsLast ? pixels.reshape(1, {1, size.height, size.width, 3})
                                        : saker::dnn::blobFromImage(pixels);
  return {blob, size, photo};
}

}  // namespace samples
