// A value with its builder, so that an expansion reads like its formula.
//
// Input sizes are unknown at import, and sometimes ranks too. So sizes are values like any other,
// Int64 lists of one element, and the compiler folds the arithmetic on them.
#pragma once

#include "graph/ops/reduction.hpp"
#include "import_builder.hpp"
#include "onnx/narrow_types.hpp"

namespace saker::onnx {

struct Operand;
// Numbers and Int64 lists, joined into one list.
using Sizes = std::vector<Operand>;

class Value {
 public:
  Value() = default;  // an optional input that is left out
  Value(ImportBuilder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return id_ != kNoValue; }
  ValueId id() const { return id_; }
  DType type() const { return builder().type(id_); }
  std::optional<Shape> knownShape() const { return builder().info(id_).shape; }
  std::optional<int> knownRank() const;
  int64_t knownCount() const;   // or kUnknown
  HostTensor constant() const;  // undefined unless it is one

  // The file's type for it, which may be Float16 or BFloat16 where type() is Float32.
  DType storedType() const { return storedType_.value_or(type()); }
  bool hasStoredType() const { return storedType_.has_value(); }
  const NarrowType* narrowType() const { return narrowType_; }
  Value storedAs(DType type, const NarrowType* narrow = nullptr) const;
  Value storedLike(const Value& other) const {
    return storedAs(other.storedType(), other.narrowType());
  }

  // Constants and lists in the same graph.
  Value make(const HostTensor& tensor) const;
  Value floats(const std::vector<double>& numbers) const;
  Value scalar(double number) const { return make(HostTensor::scalar(type(), number)); }
  Value ints(const Ints& numbers) const { return make(HostTensor::ofInts(numbers)); }
  Value list(const Sizes& parts) const;

  Value shape(int64_t start = 0, int64_t end = INT64_MAX) const;
  Value size(int64_t axis) const;
  Value rank() const;
  // The axes from `first` on, counted from the front.
  Value axesFrom(int64_t first) const;

  Value cast(DType type) const;
  Value reshape(const Sizes& sizes) const;  // -1 takes the rest
  Value expand(const Sizes& sizes) const;
  Value transpose(const Ints& permutation) const;
  Value squeeze(const Ints& axes) const;
  Value unsqueeze(const Ints& axes) const;
  Value slice(int64_t axis, const Operand& start, const Operand& end, int64_t step = 1) const;
  Value gather(int64_t axis, const Value& indices) const;
  Value reduce(ops::Reduce::Kind kind, const Sizes& axes, bool keepDims) const;
  // Shapes a vector, or one element, so that it broadcasts along an axis of `data`.
  Value along(int64_t axis, const Value& data) const;

  ImportBuilder& builder() const;  // fails for a value that is left out

 private:
  ImportBuilder* builder_ = nullptr;
  ValueId id_ = kNoValue;
  std::optional<DType> storedType_;
  const NarrowType* narrowType_ = nullptr;
};

// A value, or a number that takes the type of the value beside it.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor): formulas mix the two freely
  Operand(const Value& given) : value(given) {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Operand(T given) : number(static_cast<double>(given)) {}
  // NOLINTEND(google-explicit-constructor)

  Value value;
  double number = 0;
};

// For the end of a slice.
inline constexpr int64_t kToEnd = INT64_MAX;

// The permutation that takes one axis to another place and keeps the order of the rest.
Ints movingAxis(int rank, int64_t from, int64_t to);

Value emit(const Op& op, const std::vector<Value>& inputs);
std::vector<Value> emitMany(const Op& op, const std::vector<Value>& inputs, size_t outputs);

Value compute(Function function, const Value& x, double a = 0, double b = 0);
Value combine(Function function, const Operand& x, const Operand& y);
Value where(const Value& condition, const Operand& chosen, const Operand& otherwise);
Value concat(const std::vector<Value>& parts, int64_t axis);
// 0, 1, ... up to a count of one element, as Int64.
Value countTo(const Value& count);

inline Value operator+(const Operand& x, const Operand& y) { return combine(Function::Add, x, y); }
inline Value operator-(const Operand& x, const Operand& y) { return combine(Function::Sub, x, y); }
inline Value operator*(const Operand& x, const Operand& y) { return combine(Function::Mul, x, y); }
// Integers divide towards zero.
Value operator/(const Operand& x, const Operand& y);
// The remainder with the divisor's sign, as in Python.
Value operator%(const Operand& x, const Operand& y);

inline Value minimum(const Operand& x, const Operand& y) { return combine(Function::Min, x, y); }
inline Value maximum(const Operand& x, const Operand& y) { return combine(Function::Max, x, y); }
inline Value equal(const Operand& x, const Operand& y) { return combine(Function::Equal, x, y); }
inline Value less(const Operand& x, const Operand& y) { return combine(Function::Less, x, y); }
inline Value atMost(const Operand& x, const Operand& y) {
  return combine(Function::LessOrEqual, x, y);
}
inline Value negated(const Value& condition) { return combine(Function::Xor, condition, 1); }

}  // namespace saker::onnx
