// Ops that rank elements or pick some of them. NaN ranks above every number.
//
// Where the number of results depends on the data, outputs have room for the most there can be, and
// the last output, an Int64 of shape [1], counts those at the front that are valid. The rest is
// zero. Importers cut the outputs to that count with a Slice.
#pragma once

#include "graph/ops/spatial.hpp"

namespace saker::ops {

// Inputs: data, k (one element). Outputs: the values, best first, and their Int64 indices. Of
// equal values the one with the lower index comes first.
struct TopK {
  static constexpr OpSignature kSignature{"TopK", 2, 2, inputSet({1})};
  int64_t axis = -1;
  bool largest = true;
  SAKER_FIELDS(axis, largest)
  DType outputType(size_t output, const Inference& io) const {
    return output == 0 ? io.type(0) : DType::Int64;
  }
  void infer(Inference& io) const;
};

// ArgMax and ArgMin: the Int64 index of the first, or the last, of the best values along an axis.
struct ArgReduce {
  static constexpr OpSignature kSignature{"ArgReduce"};
  int64_t axis = 0;
  bool largest = true;
  bool keepDims = true;
  bool lastIndex = false;
  SAKER_FIELDS(axis, largest, keepDims, lastIndex)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Int64; }
  void infer(Inference& io) const;
};

// For each output of a max pool, the Int64 offset in the dense data of the window's first maximum.
struct PoolIndices {
  static constexpr OpSignature kSignature{"PoolIndices"};
  Pool pool;
  bool columnMajor = false;  // the first spatial axis is the fastest
  SAKER_FIELDS(pool, columnMajor)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Int64; }
  void infer(Inference& io) const { pool.infer(io); }
};

// Input: data of any type. Outputs: Int64 [rank, elements], a column of coordinates for each
// element that is not zero, in row-major order; the count.
struct NonZero {
  static constexpr OpSignature kSignature{"NonZero"};
  SAKER_FIELDS()
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Int64; }
  void infer(Inference& io) const;
};

// Inputs: boxes [B,N,4] and scores [B,C,N], both Float32; then, of one element each and optional,
// the limit per class (0 if left out), the IoU threshold (0) and the score threshold (none); and
// how many of the boxes, from the first, take part (all), an Int64 that stays on the device.
// Outputs: Int64 [B * C * min(limit, N), 3], rows of image, class and box, ordered by image, class
// and falling score, with ties in input order; the count.
// A box needs a score strictly over the threshold, and is suppressed at an IoU strictly over the
// threshold; a box with no area has an IoU of 0.
struct NonMaxSuppression {
  static constexpr OpSignature kSignature{"NonMaxSuppression", 2, 6, inputSet({2, 3, 4})};
  bool centered = false;  // x, y, width, height, in place of any two opposite corners
  SAKER_FIELDS(centered)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Int64; }
  void infer(Inference& io) const;

  struct Limits {
    int64_t perClass = 0;  // from 0 to N
    float iouThreshold = 0;
    std::optional<float> scoreThreshold;
  };
  // Parameters that are left out are undefined tensors.
  static Limits limits(int64_t boxes, const HostTensor& perClass, const HostTensor& iouThreshold,
                       const HostTensor& scoreThreshold);
};

// Input: data [N,...]. Outputs, all Int64 [N]: where each distinct slice first occurs, which of
// them each slice is (all N are valid), and how often each occurs; the count.
struct Unique {
  static constexpr OpSignature kSignature{"Unique"};
  bool sorted = true;  // else in the order of their first occurrence
  SAKER_FIELDS(sorted)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Int64; }
  void infer(Inference& io) const;
};

}  // namespace saker::ops
