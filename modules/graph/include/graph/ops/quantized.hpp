// Values held in 8 bits, and the convolution that computes on them.
#pragma once

#include "graph/ops/linear.hpp"

namespace saker {

constexpr bool isEightBit(DType type) { return type == DType::Int8 || type == DType::UInt8; }

// More products than this could overflow a sum of 32 bits.
inline constexpr int64_t kMostSummands = INT32_MAX / (255 * 128);

inline constexpr float kMostFloat8 = 448;

// The integer q of `type` stands for (q - zeroPoint) * scale. In FP8 it is a UInt8 with the bits of
// an E4M3 float, which times the scale is the value; the zero point is 0.
struct Quantization {
  DType type = DType::Int8;
  float scale = 1;
  int32_t zeroPoint = 0;
  bool isFloat8 = false;
  SAKER_FIELDS(type, scale, zeroPoint, isFloat8)
  static Quantization float8(float scale) { return {DType::UInt8, scale, 0, true}; }
  bool operator==(const Quantization&) const = default;

  int32_t lowest() const { return type == DType::Int8 ? -128 : 0; }
  int32_t highest() const { return lowest() + 255; }
  // saturate(roundHalfToEven(x / scale) + zeroPoint) of one Float32 input, and the way back. FP8
  // saturates too, and keeps a NaN.
  ScalarProgram quantizing() const;
  ScalarProgram dequantizing() const;
};

namespace ops {

// Float32 to 8 bits.
struct Quantize {
  static constexpr OpSignature kSignature{"Quantize"};
  Quantization to;
  int64_t extraChannels = 0;  // appended along axis 1, and filled with the integer 0
  SAKER_FIELDS(to, extraChannels)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return to.type; }
  void infer(Inference& io) const;
};

// 8 bits to Float32. No plan holds it: the compiler folds it away or makes it an Elementwise.
struct Dequantize {
  static constexpr OpSignature kSignature{"Dequantize"};
  Quantization from;
  SAKER_FIELDS(from)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Float32; }
  void infer(Inference& io) const;
};

// The sums of a convolution of 8-bit data with Int8 weights, exact and then rounded to Float32. The
// window pads with the integer 0. The compiler makes it a QuantizedConv where sizes are known.
struct IntegerConv {
  static constexpr OpSignature kSignature{"IntegerConv", 2, 2};
  Window window;
  int64_t groups = 1;
  bool isProduct = false;  // only names the step
  SAKER_FIELDS(window, groups, isProduct)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Float32; }
  void infer(Inference& io) const;
};

inline constexpr size_t kScales = 3;
inline constexpr size_t kResidual = 4;

// A convolution of 8-bit data, or a product laid out as one over data [rows,K,1,1]. Inputs:
//   0 data [N,C,...], Int8 or UInt8; the window pads with the integer 0
//   1 weights [M,C/groups,...], Int8      2 bias [M] and 3 scales [M], Float32; all constant
//   4 residual, optional: in the output's shape, Float32 or 8-bit
// The sum is exact, in 32 bits. Then, in float32, with r = residual * residualScale:
//   y = activation(sum * scales[m] + bias[m] + r),  or  activation(sum * scales[m] + bias[m]) + r
// With Float32 data and weights, and scales of 1, it is a float convolution that writes 8 bits.
// With `inFloat8`, the data, the weights and an 8-bit result are FP8, a residual is Float32, and
// the sum is a float.
struct QuantizedConv {
  static constexpr OpSignature kSignature{"QuantizedConv", 4, 5};
  Window window;
  int64_t groups = 1;
  std::optional<Instruction> activation;
  bool residualAfterActivation = false;
  float residualScale = 1;             // 1 for a Float32 residual
  std::optional<Quantization> result;  // absent for a Float32 result
  bool isProduct = false;              // only names the step
  bool givesSums = false;  // the scales are 1 and nothing else follows; no plan stores them as half
  bool inFloat8 = false;
  SAKER_FIELDS(window, groups, activation, residualAfterActivation, residualScale, result,
               isProduct, givesSums, inFloat8)
  DType outputType(size_t output, const Inference& io) const;
  void infer(Inference& io) const;
  WindowGeometry geometry(const Shape& data, const Shape& weights) const;

  // All that follows the sum. Its inputs are the sum, of `sumType`, the scale, the bias and, if it
  // has a type, the residual.
  ScalarProgram tail(DType sumType, std::optional<DType> residualType) const;
};

}  // namespace ops
}  // namespace saker
