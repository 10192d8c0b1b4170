// What a backend takes. Answering needs no driver, so plans can be made anywhere.
#pragma once

#include "graph/op.hpp"

namespace saker {

constexpr bool isQuantized(Precision precision) {
  return precision == Precision::Int8 || precision == Precision::Fp8;
}

// What is not quantised in such a plan runs in FP16. Targets and steps are told only of that.
constexpr Precision floatPrecisionOf(Precision precision) {
  return isQuantized(precision) ? Precision::Fp16 : precision;
}

// How a step of this precision stores the floats that it multiplies.
constexpr DType operandTypeOf(Precision precision) {
  if (precision == Precision::Bf16) return DType::BFloat16;
  return precision == Precision::Fp16 ? DType::Float16 : DType::Float32;
}

constexpr bool hasSixteenBits(Precision precision) {
  return isStorageOnly(operandTypeOf(precision));
}

std::string_view nameOf(Device device);
std::string_view nameOf(Precision precision);

enum class Arrangement : uint8_t {
  Dense,  // row-major with no gaps; aligned to its element only
  Any,    // any strides; an input's may be 0 or negative
  // Axis 1 has stride 1 and the other axes nest in order, with gaps or without. Where the channels
  // fill whole 16-byte units, every pixel starts on one.
  ChannelsLast,
  // One of the last two axes has stride 1, and the batch axes can be walked with one stride.
  Matrix,
  // A constant that the primitive reads while it is prepared, to pack it. It gets no address.
  Host,
};

// How a Float32 value is stored. Other types are always stored as they are.
enum class Storage : uint8_t {
  Exact,    // as float32, and so is what it is computed from, back to a Compute operand
  Any,      // as float32, or in the 16 bits of the precision or else as float16
  Compute,  // as operandTypeOf says
};

struct OperandRule {
  Arrangement arrangement = Arrangement::Dense;
  Storage storage = Storage::Exact;
  // False makes the rule a wish: the primitive takes any layout and storage, more slowly.
  bool strict = true;
};

inline constexpr OperandRule kAnyOperand{Arrangement::Any, Storage::Any};
inline constexpr OperandRule kHostOperand{Arrangement::Host};

struct Support {
  std::string refusal;  // why the backend does not take the node; empty if it does
  // The last rule of each list also holds for the operands after it; an empty list means the
  // default rule. An op's parameters are always on the host.
  std::vector<OperandRule> inputs;
  std::vector<OperandRule> outputs;

  static Support refuse(std::string reason) { return {std::move(reason), {}, {}}; }
};

class Target {
 public:
  virtual ~Target() = default;

  virtual Device device() const = 0;

  // `inputs` has each input's type and, unless it depends on data, shape. View ops, Concat, Copy,
  // Shape, Transfer, If and Loop are not asked about: every backend copies any layout and type.
  virtual Support support(const Op& op, const Inference& inputs, Precision precision) const = 0;

  // How many input channels an ungrouped convolution should have, zeros included, to run well.
  virtual int64_t paddedChannels(int64_t channels, Precision /*precision*/) const {
    return channels;
  }
};

}  // namespace saker
