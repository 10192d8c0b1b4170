// Float weights to 8 or 16 bits. Only the compiler's constant folding runs these.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// Inputs: a convolution's weights [M,...], or a product's [K,M], which come out as [M,K,1,1];
// optionally the mean of each channel of the data. A filter that already lies on a grid of 8 bits,
// as in a model that was quantised elsewhere, keeps that grid.
struct RoundWeights {
  static constexpr OpSignature kSignature{"RoundWeights", 1, 2};
  enum Output : uint8_t {
    kIntegers,  // Int8, or the bits of FP8
    kSteps,     // Float32 [M]: what the integer 1 stands for
    kSums,      // Float32 [M]: of each filter's integers
    kLosses,    // Float32 [M]: what rounding takes from each filter's mean result
    kLossless,  // a Bool: whether every filter kept its grid
    kOutputs,
  };
  bool perChannel = true;
  bool toFloat8 = false;
  SAKER_FIELDS(perChannel, toFloat8)

  DType outputType(size_t output, const Inference& /*io*/) const {
    if (output == kLossless) return DType::Bool;
    if (output != kIntegers) return DType::Float32;
    return toFloat8 ? DType::UInt8 : DType::Int8;
  }
  void infer(Inference& io) const {
    const Shape integers = asFilters(io.shape(0));
    io.setShape(kIntegers, integers);
    for (const Output output : {kSteps, kSums, kLosses}) io.setShape(output, {integers[0]});
    io.setShape(kLossless, {});
  }
  static Shape asFilters(const Shape& weights) {
    return weights.size() == 2 ? Shape{weights[1], weights[0], 1, 1} : weights;
  }
};

// Gives each of a convolution's weights [M,C,...] one of its two neighbours with half's digits, so
// that the errors cancel over the taps of a window, or else over the channels of a filter. Data
// mostly has a mean, so what is left of their sum shifts all results alike.
struct RoundFiltersToHalf {
  static constexpr OpSignature kSignature{"RoundFiltersToHalf", 1, 1};
  SAKER_FIELDS()
  void infer(Inference& io) const { io.setShape(0, io.shape(0)); }
};

}  // namespace saker::ops
