// A .tflite file as plain structures. They point into the file's bytes, and all their indices are
// in range.
#pragma once

#include "core/host_tensor.hpp"
#include "layers/settings.hpp"

namespace saker::tflite {

namespace schema {
struct Operator;
struct Tensor;
}  // namespace schema

// An optional input that is left out.
inline constexpr int64_t kNoTensor = -1;

struct TensorDef {
  std::string name;
  Shape shape;      // at the sizes that the model was converted with
  Shape openShape;  // kUnknown for the sizes that callers may choose
  // The integer q stands for (q - zeroPoint) * scale, with one of each or one for each index of an
  // axis. Empty for a tensor of plain numbers.
  std::vector<float> scales;
  Ints zeroPoints;
  int64_t scaledAxis = 0;
  std::string_view bytes;  // of a constant
  const schema::Tensor* source = nullptr;

  DType type() const;  // fails on one that Saker lacks; 4 bits count as 8
  bool isQuantized() const { return !scales.empty(); }
  bool isConstant() const;
};

struct OperatorDef {
  std::string type;  // as CONV_2D, or a custom op's name
  bool isCustom = false;
  int version = 1;
  Ints inputs;  // none of them is kNoTensor, but maybe between others
  Ints outputs;
  std::string_view customOptions;
  std::optional<size_t> decomposition;  // the subgraph that a composite op stands for
  const schema::Operator* source = nullptr;
};

struct Subgraph {
  std::vector<TensorDef> tensors;
  Ints inputs;
  Ints outputs;
  std::vector<OperatorDef> operators;
};

// The first is the model. `bytes` must be aligned to 8.
std::vector<Subgraph> readSubgraphs(std::string_view bytes);

// A constant's elements, dense and in its type().
HostTensor storedValues(const TensorDef& tensor);
// The numbers that they stand for.
HostTensor realValues(const TensorDef& tensor);

// A builtin op's options, by the names in the schema. Those that the file leaves out are 0.
Settings builtinOptions(const OperatorDef& op);
// Custom options in their usual form, a FlexBuffer of numbers, words and lists of them by name.
Settings namedOptions(std::string_view bytes);

}  // namespace saker::tflite
