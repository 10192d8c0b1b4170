// The usual inputs of trained models.
#include "common/preprocessing.hpp"

namespace samples {

saker::dnn::Image2BlobParams imageNetInput(cv::Size size, saker::dnn::ImagePaddingMode mode) {
  saker::dnn::Image2BlobParams input({1 / 58.395, 1 / 57.12, 1 / 57.375}, size,
                                     {123.675, 116.28, 103.53}, /*swapRB=*/true);
  input.paddingmode = mode;
  return input;
}

void usePreset(saker::dnn::Model& model, saker::dnn::Image2BlobParams preset) {
  const saker::dnn::Image2BlobParams& declared = model.getInputParams();
  if (!declared.size.empty()) preset.size = declared.size;
  preset.datalayout = declared.datalayout;
  model.setInputParams(preset);
}

cv::Size coveringSize(cv::Size photo, cv::Size least) {
  constexpr double kMaxGrowth = 5.0 / 3;  // keeps a panorama from growing without bound
  const auto [toFit, toCover] = std::minmax({static_cast<double>(least.width) / photo.width,
                                             static_cast<double>(least.height) / photo.height});
  const double factor = std::min(toCover, kMaxGrowth * toFit);
  return {std::max(1, cvRound(photo.width * factor)), std::max(1, cvRound(photo.height * factor))};
}

}  // namespace samples
