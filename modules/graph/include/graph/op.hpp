// Ops: typed attributes with a shape rule, held by a node without regard to their type.
//
// An op is a struct in namespace `ops` with
//   static constexpr OpSignature kSignature;
//   its attributes, listed in SAKER_FIELDS;
//   void infer(Inference&) const;
// and, unless its outputs have the type of its first input,
//   DType outputType(size_t output, const Inference&) const;
#pragma once

#include <initializer_list>
#include <tuple>

#include "core/host_tensor.hpp"

// Lists the attributes, for comparing, printing and storing an op.
#define SAKER_FIELDS(...) \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace saker {

inline constexpr size_t kAnyCount = SIZE_MAX;

constexpr uint32_t inputSet(std::initializer_list<int> inputs) {
  uint32_t bits = 0;
  for (const int input : inputs) bits |= 1U << input;
  return bits;
}

struct OpSignature {
  std::string_view name;
  size_t requiredInputs = 1;
  size_t maxInputs = 1;
  // Inputs that are read on the host before the op runs, such as axes, sizes and pads. Only these
  // may decide an output's shape by their values.
  uint32_t parameters = 0;

  constexpr bool isParameter(size_t input) const {
    return input < 32 && ((parameters >> input) & 1U) != 0;
  }
};

// What a shape rule reads and writes. The rule runs once every input's rank is known, so at import
// too: sizes may be kUnknown and parameters not yet constant. It checks what it can, fails with
// what it found and expected, and sets as much of each shape as it knows. With all of that known,
// it must set every size.
class Inference {
 public:
  // An optional input that is left out is null.
  Inference(std::span<const TensorInfo* const> inputs, std::span<TensorInfo> outputs)
      : inputs_(inputs), outputs_(outputs) {}

  size_t inputCount() const { return inputs_.size(); }
  size_t outputCount() const { return outputs_.size(); }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input] != nullptr; }
  const TensorInfo& info(size_t input) const;
  DType type(size_t input) const { return info(input).type; }
  const Shape& shape(size_t input) const { return *info(input).shape; }
  int rank(size_t input) const { return rankOf(shape(input)); }
  // Null if the input is left out or not known yet.
  const HostTensor* constant(size_t input) const;

  // Does nothing for an optional output that the node lacks.
  void setShape(size_t output, Shape shape);

 private:
  std::span<const TensorInfo* const> inputs_;
  std::span<TensorInfo> outputs_;
};

template <class T>
void appendField(std::string& out, const T& field) {
  if constexpr (requires { field.fields(); }) {
    out += '(';
    std::apply([&](const auto&... each) { (appendField(out, each), ...); }, field.fields());
    out += ')';
  } else if constexpr (std::is_enum_v<T>) {
    appendText(out, static_cast<int>(field));
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    appendText(out, field);
  } else if constexpr (requires { field.begin(); }) {
    out += '[';
    for (const auto& each : field) appendField(out, each);
    out += ']';
  } else if constexpr (requires { field.get(); }) {
    appendText(out, reinterpret_cast<uintptr_t>(field.get()));
  } else if (field) {
    appendField(out, *field);
  }
  out += ',';
}

class Op {
 public:
  template <class T, class = decltype(T::kSignature)>
  Op(T definition)  // NOLINT(google-explicit-constructor): a definition is an op
      : table_(&kTable<T>), definition_(std::make_shared<const T>(std::move(definition))) {}

  const OpSignature& signature() const { return table_->signature; }
  std::string_view name() const { return signature().name; }

  // Compares names, as addresses differ between shared libraries.
  template <class T>
  bool is() const {
    return name() == T::kSignature.name;
  }
  template <class T>
  const T* as() const {
    return is<T>() ? static_cast<const T*>(definition_.get()) : nullptr;
  }
  template <class T>
  const T& get() const {
    require(is<T>(), "expected the op ", T::kSignature.name, ", found ", name());
    return *static_cast<const T*>(definition_.get());
  }

  // Checks the inputs and gives the outputs' types and, as far as they are known, shapes.
  std::vector<TensorInfo> infer(std::span<const TensorInfo* const> inputs, size_t outputs) const;

  // The name and every attribute: equal for ops that compute the same.
  std::string key() const;

 private:
  struct Table {
    OpSignature signature;
    DType (*outputType)(const void*, size_t, const Inference&);
    void (*infer)(const void*, Inference&);
    void (*appendFields)(const void*, std::string&);
  };

  template <class T>
  static DType outputTypeOf(const void* definition, size_t output, const Inference& io) {
    if constexpr (requires { &T::outputType; }) {
      return static_cast<const T*>(definition)->outputType(output, io);
    } else {
      return io.type(0);
    }
  }

  template <class T>
  static constexpr Table kTable{
      T::kSignature, &outputTypeOf<T>,
      [](const void* op, Inference& io) { static_cast<const T*>(op)->infer(io); },
      [](const void* op, std::string& out) { appendField(out, *static_cast<const T*>(op)); }};

  const Table* table_;
  std::shared_ptr<const void> definition_;
};

}  // namespace saker
