// Images to NCHW blobs.
#pragma once

#include <opencv2/core.hpp>

#include "saker/dnn/export.hpp"

namespace saker::dnn {

/// Resizes an image of 1 to 4 channels to `size` in its own depth, swaps red and blue if `swapRB`,
/// subtracts `mean`, which is in the blob's channel order, then multiplies by `scalefactor`.
///
/// An empty `size` keeps the image's. `crop` keeps the aspect ratio and cuts out the centre.
/// `ddepth` is CV_32F, or CV_8U for an 8-bit image with no mean and no scale.
SAKER_API cv::Mat blobFromImage(cv::InputArray image, double scalefactor = 1.0,
                                const cv::Size& size = cv::Size(),
                                const cv::Scalar& mean = cv::Scalar(), bool swapRB = false,
                                bool crop = false, int ddepth = CV_32F);
/// The same into `blob`, whose memory is reused if it fits.
SAKER_API void blobFromImage(cv::InputArray image, cv::OutputArray blob, double scalefactor = 1.0,
                             const cv::Size& size = cv::Size(),
                             const cv::Scalar& mean = cv::Scalar(), bool swapRB = false,
                             bool crop = false, int ddepth = CV_32F);

/// The same for a batch. An empty `size` stands for the first image's.
SAKER_API cv::Mat blobFromImages(cv::InputArrayOfArrays images, double scalefactor = 1.0,
                                 cv::Size size = cv::Size(), const cv::Scalar& mean = cv::Scalar(),
                                 bool swapRB = false, bool crop = false, int ddepth = CV_32F);
SAKER_API void blobFromImages(cv::InputArrayOfArrays images, cv::OutputArray blob,
                              double scalefactor = 1.0, cv::Size size = cv::Size(),
                              const cv::Scalar& mean = cv::Scalar(), bool swapRB = false,
                              bool crop = false, int ddepth = CV_32F);

}  // namespace saker::dnn
