// Sequences, which exist at import only: no graph holds one.
#pragma once

#include "onnx/value.hpp"

namespace saker::onnx {

// Either a list of known length, or a tensor that is to be split.
struct Sequence {
  std::vector<Value> items;
  Value whole;
  int64_t axis = 0;
  Value bounds;  // along the axis: where each part starts, and where the last one ends
  bool keepDims = true;

  // Of the slices along the first axis.
  static Sequence ofRows(const Value& stacked);
  // The items along a new axis, for which they need one shape.
  Value stacked(int64_t newAxis) const;
  // The tensors that it is made of.
  std::vector<Value*> parts();
};

// What a name in a file stands for. Neither is set for an optional input that is left out.
struct Binding {
  // NOLINTBEGIN(google-explicit-constructor)
  Binding(const Value& given = {}) : value(given) {}
  Binding(Sequence given) : sequence(std::move(given)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Value*> parts() { return sequence ? sequence->parts() : std::vector{&value}; }

  Value value;
  std::optional<Sequence> sequence;
};

}  // namespace saker::onnx
