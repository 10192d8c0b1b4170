// Between cv::Mat and dense host memory.
#pragma once

#include <opencv2/core.hpp>

#include "runtime/context_impl.hpp"

namespace saker {

DType typeOfDepth(int depth);

// The Mat's elements where they lie. More than one channel makes a last axis.
Layout layoutOf(const cv::Mat& mat);

// A Mat has at least two axes, so a row or a column stands for a vector, and 1x1 for a scalar.
Shape shapeForInput(const Shape& shape, const GraphPort& input);

// Fails unless `mean` has a value for each index of axis 1.
void checkMean(const cv::Mat& mat, const cv::Scalar& mean);

// (mat - mean) * scale as integers or bools. Fails on a value that `type` cannot hold.
HostTensor wholeNumbersOf(const cv::Mat& mat, double scale, const cv::Scalar& mean, DType type);

// Writes (mat - mean) * scale as dense elements of `type`. The mean has passed checkMean.
void copyFromMat(const cv::Mat& mat, double scale, const cv::Scalar& mean, DType type,
                 void* destination);

// Converts a host array to CV_32F, in the Mat's own memory if that fits.
void copyToMat(const Array& array, cv::Mat& mat);
// The same, but over the array's own memory if that is dense float32.
cv::Mat viewOrCopyAsMat(const Array& array);

}  // namespace saker
