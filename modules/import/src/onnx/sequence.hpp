// Sequences, which exist at import only: no graph holds one.
#pragma once

#include <variant>

#include "onnx/value.hpp"

namespace saker::onnx {

// Of a length that is known.
struct ListedItems {
  std::vector<Value> items;
  DType type = DType::Float32;  // counts only while it is empty
};

// The parts of a tensor along an axis.
struct SplitItems {
  Value whole;
  int64_t axis = 0;
  Value bounds;  // where each part starts, and where the last one ends
  bool keepDims = true;
};

// Any number of items of one rank, end to end in three vectors.
struct PackedItems {
  Value elements;
  Value sizes;
  Value counts;  // of each one's elements
  std::optional<int> rank;

  PackedItems followedBy(const PackedItems& more) const;
  // The sizes, with a row for each item.
  Value shapes() const;
  // A list of sizes with its length stated, so that what it shapes has a known rank.
  Value asShape(const Value& list) const { return rank ? list.reshape({*rank}) : list; }
};

// Fails if both are known and differ.
std::optional<int> commonRank(std::optional<int> first, std::optional<int> second);

struct Sequence {
  std::variant<ListedItems, SplitItems, PackedItems> form;

  template <class Form>
  const Form* as() const {
    return std::get_if<Form>(&form);
  }
  // The tensors that it is made of.
  std::vector<Value*> parts();

  // These two take any value of the graph that they are to add to.
  Value length(const Value& inGraph) const;
  PackedItems packed(const Value& inGraph) const;

  Value at(const Value& position) const;
  // The items along a new axis, for which they need one shape.
  Value stacked(int64_t newAxis) const;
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
