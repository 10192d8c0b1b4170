// What an op's converter sees of a node, and the table of converters.
#pragma once

#include <set>

#include "import/onnx_ops.hpp"
#include "onnx/model.hpp"
#include "onnx/sequence.hpp"

namespace saker::onnx {

class Scope;

template <class T>
using Choices = std::initializer_list<std::pair<std::string_view, T>>;

class Call {
 public:
  Call(Scope& scope, const FileNode& node) : scope_(scope), node_(node) {}

  Scope& scope() const { return scope_; }
  int64_t opset() const;
  Value constant(const HostTensor& tensor) const;
  Value constant(const FileTensor& tensor) const;

  size_t inputCount() const { return node_.inputs.size(); }
  std::vector<Value> inputs() const;
  Value input(size_t index) const;  // fails if it is left out
  Value optional(size_t index) const;
  const Sequence& sequence(size_t index) const;
  Binding binding(size_t index) const;
  // For the few expansions that cannot do without it: the inferred rank, else the declared one.
  int rank(size_t index) const;
  // Likewise, but kUnknown if neither says.
  int64_t size(size_t index, int axis) const;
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
  Ints integers(std::string_view name) const;  // these two are empty if it is not there
  std::vector<double> numbers(std::string_view name) const;
  DType type(std::string_view name, std::optional<DType> fallback = {}) const;
  const Body& graph(std::string_view name) const;

  // The first of the choices is the default.
  template <class T>
  T choice(std::string_view name, Choices<T> choices) const {
    std::vector<std::string_view> words;
    for (const auto& each : choices) words.push_back(each.first);
    return choices.begin()[choiceIndex(name, words)].second;
  }

  // For ops with no specification, where an attribute that was not read may change the result.
  void checkAttributesWereRead() const;

 private:
  size_t choiceIndex(std::string_view name, const std::vector<std::string_view>& words) const;

  Scope& scope_;
  const FileNode& node_;
  mutable std::set<const Attribute*> read_;
};

// A converter's outputs in order. Those that the node does not want may be left out.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor)
  Results(const Value& only) : outputs{only} {}
  Results(std::initializer_list<Value> several) : outputs(several.begin(), several.end()) {}
  Results(const std::vector<Value>& several) : outputs(several.begin(), several.end()) {}
  Results(Sequence only) : outputs{std::move(only)} {}
  Results(std::vector<Binding> several) : outputs(std::move(several)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Binding> outputs;
};

struct OpRow {
  std::string_view type;
  // Exporters also write an op before its opset. Every attribute of such a node must be known.
  int64_t firstOpset;
  Results (*convert)(const Call&);
  std::string_view limits;  // for docs/operators.md
};
using OpRows = std::span<const OpRow>;

// Null for an op that has no converter.
const OpRow* findOp(const FileNode& node);

// One for each file of ops/.
OpRows attentionOps();
OpRows controlOps();
OpRows elementwiseOps();
OpRows experimentalOps();
OpRows fusedOps();
OpRows indexingOps();
OpRows integerOps();
OpRows normalizationOps();
OpRows packedWeightOps();
OpRows pluginOps();
OpRows productOps();
OpRows quantizedOps();
OpRows recurrentOps();
OpRows reductionOps();
OpRows samplingOps();
OpRows sequenceOps();
OpRows shapeOps();
OpRows signalOps();
OpRows spatialOps();
OpRows suppressionOps();
OpRows transformerOps();

}  // namespace saker::onnx
