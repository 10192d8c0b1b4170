// Between cv::Mat and dense host memory.
#include "inference/mats.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/exact_conversion.hpp"

namespace saker {
namespace {

constexpr int kScalarSize = 4;

// From OpenCV 5 on, a Mat may have fewer than two axes.
int blobChannelsOf(const cv::Mat& mat) { return mat.dims > 1 ? mat.size[1] : 1; }

bool differsByChannel(const cv::Scalar& mean, int64_t channels) {
  return std::any_of(mean.val, mean.val + std::min<int64_t>(channels, kScalarSize),
                     [&](double value) { return value != mean[0]; });
}

// `converted` is continuous, and has the Mat's sizes and channels.
void normalize(const cv::Mat& mat, double scale, const cv::Scalar& mean, cv::Mat& converted) {
  const int channels = blobChannelsOf(mat);
  if (!differsByChannel(mean, channels)) {
    mat.convertTo(converted, converted.depth(), scale, -mean[0] * scale);
    return;
  }
  std::vector<cv::Range> ranges(mat.dims, cv::Range::all());
  for (int channel = 0; channel < channels; ++channel) {
    ranges[1] = {channel, channel + 1};
    cv::Mat plane = converted(ranges);
    mat(ranges).convertTo(plane, converted.depth(), scale, -mean[channel] * scale);
  }
}

std::vector<int> matSizesOf(const Shape& shape) {
  std::vector<int> sizes;
  for (const int64_t size : shape) {
    require(size <= std::numeric_limits<int>::max(), "a Mat cannot have the shape ", shape);
    sizes.push_back(static_cast<int>(size));
  }
  sizes.resize(std::max<size_t>(sizes.size(), 2), 1);
  return sizes;
}

// One core needs longer for a 1080p frame than the GPU does for a small detector.
void copyInStripes(const uint8_t* source, uint8_t* destination, size_t bytes) {
  constexpr size_t kLeastStripeBytes = size_t{1} << 20;
  constexpr size_t kMostStripes = 4;
  const size_t stripes = std::clamp<size_t>(bytes / kLeastStripeBytes, 1, kMostStripes);
  cv::parallel_for_({0, static_cast<int>(stripes)}, [&](const cv::Range& range) {
    const size_t begin = bytes * range.start / stripes;
    std::memcpy(destination + begin, source + begin, bytes * range.end / stripes - begin);
  });
}

}  // namespace

DType typeOfDepth(int depth) {
  switch (depth) {
    case CV_8U:
      return DType::UInt8;
    case CV_8S:
      return DType::Int8;
    case CV_16U:
      return DType::UInt16;
    case CV_16S:
      return DType::Int16;
    case CV_32S:
      return DType::Int32;
    case CV_16F:
      return DType::Float16;
    case CV_32F:
      return DType::Float32;
    case CV_64F:
      return DType::Float64;
#if CV_VERSION_MAJOR >= 5
    case CV_32U:
      return DType::UInt32;
    case CV_64S:
      return DType::Int64;
    case CV_64U:
      return DType::UInt64;
    case CV_Bool:
      return DType::Bool;
    case CV_16BF:
      return DType::BFloat16;
#endif
    default:
      fail("a Mat of depth ", depth, " is not supported");
  }
}

Layout layoutOf(const cv::Mat& mat) {
  Layout layout{.type = typeOfDepth(mat.depth())};
  for (int axis = 0; axis < mat.dims; ++axis) {
    layout.shape.push_back(mat.size[axis]);
    layout.strides.push_back(static_cast<int64_t>(mat.step1(axis)));
  }
  if (mat.channels() > 1) {
    layout.shape.push_back(mat.channels());
    layout.strides.push_back(1);
  }
  return layout;
}

Shape shapeForInput(const Shape& shape, const GraphPort& input) {
  if (!input.declaredShape || shape.size() != 2) return shape;
  const int64_t count = elementCount(shape);
  if (input.declaredShape->empty() && count == 1) return {};
  if (input.declaredShape->size() == 1 && (shape[0] == 1 || shape[1] == 1)) return {count};
  return shape;
}

void checkMean(const cv::Mat& mat, const cv::Scalar& mean) {
  const int channels = blobChannelsOf(mat);
  require(channels <= kScalarSize || !differsByChannel(mean, kScalarSize),
          "a mean for each channel needs a blob of at most 4 channels, found ", channels);
}

HostTensor wholeNumbersOf(const cv::Mat& mat, double scale, const cv::Scalar& mean, DType type) {
  const Layout layout = layoutOf(mat);
  const bool computes = scale != 1 || mean != cv::Scalar();
  const HostTensor values(computes ? DType::Float64 : layout.type, layout.shape);
  copyFromMat(mat, scale, mean, values.type(), values.data());
  if (computes) {
    // A scale such as 0.1F is itself rounded, so 30 times it is 3 only that closely.
    for (double& value : values.values<double>()) {
      const double whole = std::nearbyint(value);
      const double slack = std::min(1e-7 * std::abs(whole), 1e-3) + 1e-9;
      if (std::abs(value - whole) <= slack) value = whole;
    }
  }
  return convertedExactly(values, type);
}

void copyFromMat(const cv::Mat& mat, double scale, const cv::Scalar& mean, DType type,
                 void* destination) {
  if (mat.empty()) return;
  if (type == typeOfDepth(mat.depth()) && mat.isContinuous() && scale == 1 &&
      mean == cv::Scalar()) {
    copyInStripes(mat.data, static_cast<uint8_t*>(destination), mat.total() * mat.elemSize());
    return;
  }
  if (type == DType::Float32) {  // the common case, which OpenCV converts with SIMD
    cv::Mat converted(mat.dims, mat.size.p, CV_32FC(mat.channels()), destination);
    normalize(mat, scale, mean, converted);
    return;
  }
  cv::Mat source = mat;
  if (scale != 1 || mean != cv::Scalar()) {
    source = cv::Mat(mat.dims, mat.size.p, CV_64FC(mat.channels()));
    normalize(mat, scale, mean, source);
  }
  const Layout from = layoutOf(source);
  copyElements(source.data, from, destination, Layout::dense(type, from.shape));
}

void copyToMat(const Array& array, cv::Mat& mat) {
  if (!mat.isContinuous()) mat.release();
  mat.create(matSizesOf(array.shape), CV_32F);
  if (mat.empty()) return;
  copyElements(array.memory.get(), array.layout(), mat.data,
               Layout::dense(DType::Float32, array.shape));
}

cv::Mat viewOrCopyAsMat(const Array& array) {
  if (array.type == DType::Float32 && array.strides.empty() && array.bytes() > 0) {
    return {matSizesOf(array.shape), CV_32F, array.memory.get()};
  }
  cv::Mat mat;
  copyToMat(array, mat);
  return mat;
}

}  // namespace saker
