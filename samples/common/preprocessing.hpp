// The usual inputs of trained models.
#pragma once

#include <saker/dnn.hpp>

namespace samples {

// RGB, normalised by ImageNet's mean and deviation.
saker::dnn::Image2BlobParams imageNetInput(cv::Size size, saker::dnn::ImagePaddingMode mode);

// A size and a layout that the model declares win over the preset's.
void usePreset(saker::dnn::Model& model, saker::dnn::Image2BlobParams preset);

// For a model that takes any size: the photo's shape, grown or shrunk until it covers `least`.
cv::Size coveringSize(cv::Size photo, cv::Size least);

}  // namespace samples
