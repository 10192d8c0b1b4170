// Small helpers for shapes. As with OpenCV, saker/dnn.hpp leaves them out: their names are common.
#pragma once

#include <algorithm>
#include <iostream>
#include <sstream>

#include "saker/dnn/layer.hpp"

namespace saker::dnn {

inline MatShape shape(const int* sizes, int count) { return {sizes, sizes + count}; }
#if CV_VERSION_MAJOR >= 5
inline MatShape shape(const cv::MatSize& size) { return {size.begin(), size.end()}; }
#else
inline MatShape shape(const cv::MatSize& size) { return shape(size.p, size.dims()); }
#endif
inline MatShape shape(const cv::Mat& mat) { return shape(mat.size); }
inline MatShape shape(const cv::UMat& mat) { return shape(mat.size); }
/// Of the sizes that are not negative.
inline MatShape shape(int a0, int a1 = -1, int a2 = -1, int a3 = -1) {
  MatShape sizes;
  for (const int size : {a0, a1, a2, a3}) {
    if (size >= 0) sizes.push_back(size);
  }
  return sizes;
}

/// The product of the sizes [start, end), where -1 leaves that side open; 0 for an empty shape.
inline int total(const MatShape& sizes, int start = -1, int end = -1) {
  if (sizes.empty()) return 0;
  const int rank = static_cast<int>(sizes.size());
  const int first = start == -1 ? 0 : start;
  const int stop = end == -1 ? rank : end;
  CV_Assert(first >= 0 && first <= stop && stop <= rank);
  int product = 1;
  for (int axis = first; axis < stop; ++axis) product *= sizes[axis];
  return product;
}
inline int total(const cv::Mat& mat, int start = -1, int end = -1) {
  return total(shape(mat), start, end);
}

inline MatShape concat(MatShape head, const MatShape& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

inline bool isAllOnes(const MatShape& sizes, int start, int end) {
  CV_Assert(!sizes.empty() && start >= 0 && start <= end && end <= static_cast<int>(sizes.size()));
  return std::count(sizes.begin() + start, sizes.begin() + end, 1) == end - start;
}

/// Counts a negative axis from the end. Throws outside [-rank, rank).
inline int normalize_axis(int axis, int rank) {
  CV_Assert(axis >= -rank && axis < rank);
  return (axis + rank) % rank;
}
inline int normalize_axis(int axis, const MatShape& sizes) {
  return normalize_axis(axis, static_cast<int>(sizes.size()));
}

/// Limits a range to an axis. An end of -1 is the axis's end, -2 the place before, and so on.
inline cv::Range normalize_axis_range(const cv::Range& range, int axisSize) {
  if (range == cv::Range::all()) return {0, axisSize};
  const int end = range.end > 0 ? std::min(range.end, axisSize) : axisSize + 1 + range.end;
  CV_Assert(range.start >= 0 && range.start < end && end <= axisSize);
  return {range.start, end};
}

/// A cv::Range, or a start and a size.
struct _Range : cv::Range {
  // NOLINTBEGIN(google-explicit-constructor)
  _Range(const cv::Range& range) : cv::Range(range) {}
  _Range(int first, int count = 1) : cv::Range(first, first + count) {}
  // NOLINTEND(google-explicit-constructor)
};

/// A view with the leading axes cut to these ranges.
inline cv::Mat slice(const cv::Mat& mat, const _Range& r0, const _Range& r1 = cv::Range::all(),
                     const _Range& r2 = cv::Range::all(), const _Range& r3 = cv::Range::all()) {
  std::vector<cv::Range> ranges{r0, r1, r2, r3};
  for (int axis = mat.dims; axis < 4; ++axis) CV_Assert(ranges[axis] == cv::Range::all());
  ranges.resize(mat.dims, cv::Range::all());
  return mat(ranges);
}

/// A view of one channel of one image of a continuous blob. It does not keep the blob alive.
inline cv::Mat getPlane(const cv::Mat& blob, int image, int channel) {
  CV_Assert(blob.dims > 2);
  return {blob.dims - 2, blob.size.p + 2, blob.type(),
          const_cast<uchar*>(blob.ptr(image, channel))};
}

/// As "name [ 1 3 8 8 ]".
template <class T>
std::string toString(const std::vector<T>& sizes, const cv::String& name = "");

template <class T>
std::ostream& operator<<(std::ostream& stream, const std::vector<T>& sizes) {
  return stream << toString(sizes);
}

template <class T>
std::string toString(const std::vector<T>& sizes, const cv::String& name) {
  std::ostringstream stream;
  stream << name << (name.empty() ? "[" : " [");
  for (const T& size : sizes) stream << ' ' << size;
  return stream.str() + " ]";
}

template <class T>
void print(const std::vector<T>& sizes, const cv::String& name = "") {
  std::cout << toString(sizes, name) << std::endl;
}

}  // namespace saker::dnn
