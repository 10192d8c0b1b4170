// Where an image lies in a blob, and the checks that all ways to make one share.
#pragma once

#include "core/shape.hpp"
#include "saker/dnn/blob.hpp"

namespace saker::dnn {

struct ImageFit {
  cv::Rect area;     // of the resized image, in the blob's pixels; a crop reaches outside
  cv::Vec2d step;    // the image's pixels for each resized one, along x and y
  float factor = 1;  // that the image grows by, in the modes that keep its aspect ratio
};

ImageFit fitImage(cv::Size image, cv::Size blob, ImagePaddingMode mode);

// One number makes a Scalar whose other values are 0, and stands for all channels.
cv::Scalar scaleOfEachChannel(const cv::Scalar& scale);
// With no mean and no scale.
bool keepsValues(const Image2BlobParams& params);

Shape blobShape(size_t images, int64_t channels, cv::Size size, DataLayout layout);

std::vector<cv::Mat> batchOf(cv::InputArrayOfArrays images);
void checkBlobParams(const Image2BlobParams& params, size_t images);
void checkImage(size_t index, cv::Size size, int64_t channels, int64_t channelsOfFirst);

}  // namespace saker::dnn
