// What an op's converter sees of a node, and the table of converters.
#pragma once

#include "onnx/model.hpp"
#include "onnx/value.hpp"

namespace saker::onnx {

class Scope;

template <class T>
using Choices = std::initializer_list<std::pair<std::string_view, T>>;

// Sequences exist at import only: as a list of known length, or as a tensor that is to be split.
struct Sequence {
  std::vector<Value> items;
  Value whole;
  int64_t axis = 0;
  Value bounds;  // along the axis: where each part starts, and where the last one ends
  bool keepDims = true;
};

class Call {
 public:
  Call(Scope& scope, const FileNode& node) : scope_(scope), node_(node) {}

  Scope& scope() const { return scope_; }
  int64_t opset() const;
  Value constant(const HostTensor& tensor) const;

  size_t inputCount() const { return node_.inputs.size(); }
  std::vector<Value> inputs() const;
  Value input(size_t index) const;  // fails if it is left out
  Value optional(size_t index) const;
  const Sequence& sequence(size_t index) const;
  // For the few expansions that cannot do without it: the inferred rank, else the declared one.
  int rank(size_t index) const;
  // A list that older opsets hold in an attribute and newer ones in an input; it may be left out.
  Value attributeOrInput(std::string_view name, size_t index) const;

  size_t outputCount() const { return node_.outputs.size(); }
  bool wants(size_t output) const;

  // An attribute with no fallback must be there.
  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  int64_t positive(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  float number(std::string_view name, float fallback) const;
  std::string word(std::string_view name, std::string_view fallback = {}) const;
  Ints integers(std::string_view name) const;  // empty if it is not there
  DType type(std::string_view name, std::optional<DType> fallback = {}) const;
  const Body& graph(std::string_view name) const;

  // The first of the choices is the default.
  template <class T>
  T choice(std::string_view name, Choices<T> choices) const {
    std::vector<std::string_view> words;
    for (const auto& each : choices) words.push_back(each.first);
    return choices.begin()[choiceIndex(name, words)].second;
  }

 private:
  size_t choiceIndex(std::string_view name, const std::vector<std::string_view>& words) const;

  Scope& scope_;
  const FileNode& node_;
};

// A converter's outputs in order. Those that the node does not want may be left out.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(const Value& only) : values{only} {}
  Results(std::initializer_list<Value> several) : values(several) {}
  Results(std::vector<Value> several) : values(std::move(several)) {}
  Results(Sequence only) : sequence(std::move(only)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Value> values;
  std::optional<Sequence> sequence;
};

struct OpRow {
  std::string_view type;
  int64_t firstOpset;
  Results (*convert)(const Call&);
  std::string_view limits;  // for docs/operators.md
};
using OpRows = std::span<const OpRow>;

// Null for an op that has no converter.
const OpRow* findOp(std::string_view type);

// One for each file of ops/.
OpRows attentionOps();
OpRows controlOps();
OpRows elementwiseOps();
OpRows indexingOps();
OpRows normalizationOps();
OpRows productOps();
OpRows quantizedOps();
OpRows recurrentOps();
OpRows reductionOps();
OpRows samplingOps();
OpRows sequenceOps();
OpRows shapeOps();
OpRows signalOps();
OpRows spatialOps();

}  // namespace saker::onnx
