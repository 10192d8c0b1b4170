// Reads a node's inputs and attributes, checking their kinds.
#include "onnx/call.hpp"

#include <algorithm>

#include "onnx/scope.hpp"

namespace saker::onnx {

int64_t Call::opset() const { return scope_.opset(); }

Value Call::constant(const HostTensor& tensor) const { return scope_.constant({tensor}); }

Value Call::constant(const FileTensor& tensor) const { return scope_.constant(tensor); }

std::vector<Value> Call::inputs() const {
  std::vector<Value> all;
  all.reserve(inputCount());
  for (size_t i = 0; i < inputCount(); ++i) all.push_back(optional(i));
  return all;
}

Value Call::input(size_t index) const {
  const Value value = optional(index);
  require(static_cast<bool>(value), "input ", index, " is missing");
  return value;
}

Value Call::optional(size_t index) const {
  const bool isGiven = index < inputCount() && !node_.inputs[index].empty();
  return isGiven ? scope_.find(node_.inputs[index]) : Value();
}

const Sequence& Call::sequence(size_t index) const {
  require(index < inputCount(), "input ", index, " is missing");
  return scope_.findSequence(node_.inputs[index]);
}

Binding Call::binding(size_t index) const {
  const bool isGiven = index < inputCount() && !node_.inputs[index].empty();
  return isGiven ? scope_.findBinding(node_.inputs[index]) : Binding();
}

int Call::rank(size_t index) const {
  std::optional<Shape> known = input(index).knownShape();
  if (!known) known = scope_.declaredShape(node_.inputs[index]);
  require(
      known.has_value(), "the rank of '", node_.inputs[index],
      "' is needed, but the model does not declare it; give the model's inputs their shapes, and "
      "run ONNX's shape inference on the file");
  return rankOf(*known);
}

int64_t Call::size(size_t index, int axis) const {
  for (const auto& shape : {input(index).knownShape(), scope_.declaredShape(node_.inputs[index])}) {
    if (shape && axis < rankOf(*shape) && (*shape)[axis] != kUnknown) return (*shape)[axis];
  }
  return kUnknown;
}

Value Call::attributeOrInput(std::string_view name, size_t index) const {
  return has(name) ? constant(HostTensor::ofInts(integers(name))) : optional(index);
}

bool Call::wants(size_t output) const {
  return output < node_.outputs.size() && !node_.outputs[output].empty();
}

const Attribute* Call::find(std::string_view name) const {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  read_.insert(&found->second);
  return scope_.resolve(found->second);
}

void Call::checkAttributesWereRead() const {
  constexpr std::string_view kWithoutEffect[] = {"im2col_step", "plugin_namespace",
                                                 "plugin_version", "stash_type"};
  for (const auto& [name, attribute] : node_.attributes) {
    require(read_.contains(&attribute) || std::ranges::count(kWithoutEffect, name) > 0,
            "the attribute '", name, "' is not supported");
  }
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  const Attribute* found = find(name);
  require(found != nullptr || fallback, "the attribute '", name, "' is missing");
  if (found == nullptr) return *fallback;
  require(found->integers.size() == 1, "expected one integer as the attribute '", name, "'");
  return found->integers[0];
}

int64_t Call::positive(std::string_view name, std::optional<int64_t> fallback) const {
  const int64_t value = integer(name, fallback);
  require(value > 0 && value <= INT32_MAX, "expected the attribute '", name, "' to be from 1 to ",
          INT32_MAX, ", found ", value);
  return value;
}

bool Call::flag(std::string_view name, bool fallback) const {
  return integer(name, fallback ? 1 : 0) != 0;
}

float Call::number(std::string_view name, float fallback) const {
  const Attribute* found = find(name);
  if (found == nullptr) return fallback;
  require(found->numbers.size() == 1, "expected one float as the attribute '", name, "'");
  return static_cast<float>(found->numbers[0]);
}

std::string Call::word(std::string_view name, std::string_view fallback) const {
  const Attribute* found = find(name);
  if (found == nullptr) return std::string(fallback);
  require(found->texts.size() == 1, "expected one string as the attribute '", name, "'");
  return found->texts[0];
}

Ints Call::integers(std::string_view name) const {
  const Attribute* found = find(name);
  if (found == nullptr) return {};
  require(found->numbers.empty() && found->texts.empty() && !found->tensor,
          "expected integers as the attribute '", name, "'");
  return found->integers;
}

std::vector<double> Call::numbers(std::string_view name) const {
  const Attribute* found = find(name);
  if (found == nullptr) return {};
  require(found->integers.empty() && found->texts.empty() && !found->tensor,
          "expected floats as the attribute '", name, "'");
  return found->numbers;
}

DType Call::type(std::string_view name, std::optional<DType> fallback) const {
  return fallback && integer(name, 0) == 0 ? *fallback : elementType(integer(name));
}

const Body& Call::graph(std::string_view name) const {
  const Attribute* found = find(name);
  require(found != nullptr && found->graph, "expected a graph as the attribute '", name, "'");
  return *found->graph;
}

size_t Call::choiceIndex(std::string_view name, const std::vector<std::string_view>& words) const {
  const std::string found = word(name, words[0]);
  std::string expected;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == found) return i;
    expected += text(i == 0 ? "" : ", ", words[i]);
  }
  fail("the attribute '", name, "' is '", found, "'; expected one of ", expected);
}

}  // namespace saker::onnx
