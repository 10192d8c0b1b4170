// Float weights to 8 bits.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// Only the compiler's constant folding runs it. The input is a convolution's weights [M,...] or a
// product's [K,M], which come out as [M,K,1,1]. A filter that already lies on a grid of 8 bits, as
// in a model that was quantised elsewhere, keeps that grid.
struct RoundWeights {
  static constexpr OpSignature kSignature{"RoundWeights"};
  enum Output : uint8_t {
    kIntegers,  // Int8
    kSteps,     // Float32 [M]: what the integer 1 stands for
    kSums,      // Float32 [M]: of each filter's integers
    kLossless,  // a Bool: whether every filter kept its grid
    kOutputs,
  };
  bool perChannel = true;
  SAKER_FIELDS(perChannel)

  DType outputType(size_t output, const Inference& /*io*/) const {
    if (output == kLossless) return DType::Bool;
    return output == kIntegers ? DType::Int8 : DType::Float32;
  }
  void infer(Inference& io) const {
    const Shape integers = asFilters(io.shape(0));
    io.setShape(kIntegers, integers);
    io.setShape(kSteps, {integers[0]});
    io.setShape(kSums, {integers[0]});
    io.setShape(kLossless, {});
  }
  static Shape asFilters(const Shape& weights) {
    return weights.size() == 2 ? Shape{weights[1], weights[0], 1, 1} : weights;
  }
};

}  // namespace saker::ops
