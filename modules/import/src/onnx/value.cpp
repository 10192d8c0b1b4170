// Turns formulas on values into nodes.
#include "onnx/value.hpp"

#include <algorithm>
#include <utility>

#include "core/limits.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"

namespace saker::onnx {
namespace {

// Both as values of one type.
std::pair<Value, Value> valuesOf(const Operand& x, const Operand& y) {
  require(x.value || y.value, "an operand is missing");
  return {x.value ? x.value : y.value.scalar(x.number),
          y.value ? y.value : x.value.scalar(y.number)};
}

Value remainderOf(const Value& x, const Value& y) {
  return combine(isFloat(x.type()) ? Function::Fmod : Function::Remainder, x, y);
}

// What counters need, so that a loop that is unrolled knows its positions and its branches.
HostTensor foldedCounters(Function function, const HostTensor& left, const HostTensor& right) {
  for (const HostTensor* operand : {&left, &right}) {
    if (!*operand || operand->type() != DType::Int64 || operand->rank() != 0) return {};
  }
  const int64_t x = left.toInts()[0];
  const int64_t y = right.toInts()[0];
  const auto number = [](uint64_t wrapped) {
    return HostTensor::ofInts({static_cast<int64_t>(wrapped)}).reshaped({});
  };
  const auto truth = [](bool holds) { return HostTensor::scalar(DType::Bool, holds ? 1 : 0); };
  switch (function) {
    case Function::Add:
      return number(static_cast<uint64_t>(x) + y);
    case Function::Sub:
      return number(static_cast<uint64_t>(x) - y);
    case Function::Mul:
      return number(static_cast<uint64_t>(x) * y);
    case Function::Equal:
      return truth(x == y);
    case Function::Less:
      return truth(x < y);
    case Function::LessOrEqual:
      return truth(x <= y);
    default:
      return {};
  }
}

}  // namespace

ImportBuilder& Value::builder() const {
  require(builder_ != nullptr, "an input is missing");
  return *builder_;
}

std::optional<int> Value::knownRank() const {
  const std::optional<Shape> known = knownShape();
  return known ? std::optional(rankOf(*known)) : std::nullopt;
}

int64_t Value::knownCount() const {
  const std::optional<Shape> known = knownShape();
  return known ? elementCount(*known) : kUnknown;
}

HostTensor Value::constant() const { return *this ? builder().constantOf(id_) : HostTensor(); }

Value Value::storedAs(DType type, const NarrowType* narrow) const {
  Value result = *this;
  result.narrowType_ = narrow;
  result.storedType_ = type;
  return result;
}

Value Value::make(const HostTensor& tensor) const {
  return {builder(), builder().constant(tensor)};
}

Value Value::floats(const std::vector<double>& numbers) const {
  return make(HostTensor::of({std::ssize(numbers)}, numbers).converted(DType::Float32));
}

Value Value::list(const Sizes& parts) const {
  std::vector<Value> pieces;
  Ints known;
  for (const Operand& part : parts) {
    if (!part.value) {
      known.push_back(castValue<int64_t>(part.number));
    } else if (const HostTensor numbers = part.value.constant()) {
      for (const int64_t number : numbers.toInts()) known.push_back(number);
    } else {
      if (!known.empty()) pieces.push_back(ints(std::exchange(known, {})));
      const Value piece = part.value.cast(DType::Int64);
      pieces.push_back(piece.knownRank() == 1 ? piece : emit(ops::Reshape{}, {piece, ints({-1})}));
    }
  }
  if (!known.empty() || pieces.empty()) pieces.push_back(ints(known));
  return concat(pieces, 0);
}

Value Value::shape(int64_t start, int64_t end) const {
  return {builder(), builder().sizes(id_, start, end)};
}

Value Value::size(int64_t axis) const {
  if (const std::optional<int> known = knownRank()) normalizeAxis(axis, *known);
  const Value sizes = shape(axis, axis == -1 || axis == kToEnd ? kToEnd : axis + 1);
  // The reshape keeps the length known, and so the rank of what is shaped by it.
  return sizes.knownCount() == 1 ? sizes : sizes.reshape({1});
}

Value Value::rank() const { return shape().size(0); }

Value Value::axesFrom(int64_t first) const {
  if (const std::optional<int> known = knownRank()) {
    const Ints all = identityPermutation(*known);
    return ints({all.begin() + normalizeAxis(first, *known), all.end()});
  }
  return countTo(rank()).slice(0, first, kToEnd);
}

Value Value::cast(DType type) const {
  if (this->type() == computedAs(type)) return *this;
  if (const HostTensor tensor = constant()) return make(tensor.converted(computedAs(type)));
  return {builder(), builder().cast(id_, type)};
}

Value Value::reshape(const Sizes& sizes) const {
  return emit(ops::Reshape{.allowZero = true}, {*this, list(sizes)});
}

Value Value::expand(const Sizes& sizes) const { return emit(ops::Expand{}, {*this, list(sizes)}); }

Value Value::transpose(const Ints& permutation) const {
  if (permutation == identityPermutation(rankOf(permutation))) return *this;
  return {builder(), builder().transpose(id_, permutation)};
}

Value Value::squeeze(const Ints& axes) const {
  return axes.empty() ? *this : Value(builder(), builder().squeeze(id_, axes));
}

Value Value::unsqueeze(const Ints& axes) const {
  return axes.empty() ? *this : Value(builder(), builder().unsqueeze(id_, axes));
}

Value Value::slice(int64_t axis, const Operand& start, const Operand& end, int64_t step) const {
  return emit(ops::Slice{}, {*this, list({start}), list({end}), ints({axis}), ints({step})});
}

Value Value::gather(int64_t axis, const Value& indices) const {
  return emit(ops::Gather{axis}, {*this, indices});
}

Value Value::reduce(ops::Reduce::Kind kind, const Sizes& axes, bool keepDims) const {
  return emit(ops::Reduce{kind, keepDims}, {*this, axes.empty() ? Value() : list(axes)});
}

Value Value::along(int64_t axis, const Value& data) const {
  if (knownRank() == 0) return *this;
  const std::optional<int> dataRank = data.knownRank();
  if (!dataRank && axis >= 0) {
    return reshape({-1, ints({1}).expand({data.rank() - 1 - axis})});
  }
  const int rank = dataRank.value_or(limits::kAxes);
  Ints sizes(rank - normalizeAxis(axis, rank), 1);
  sizes.front() = -1;
  return reshape({ints(sizes)});
}

Ints movingAxis(int rank, int64_t from, int64_t to) {
  Ints order = identityPermutation(rank);
  order.erase(order.begin() + normalizeAxis(from, rank));
  order.insert(order.begin() + normalizeAxis(to, rank), normalizeAxis(from, rank));
  return order;
}

std::vector<Value> emitMany(const Op& op, const std::vector<Value>& inputs, size_t outputs) {
  const auto present = std::ranges::find_if(inputs, [](const Value& each) { return !!each; });
  require(present != inputs.end(), "the inputs are missing");
  ImportBuilder& builder = present->builder();
  Values ids;
  for (const Value& input : inputs) ids.push_back(input.id());
  std::vector<Value> results;
  for (const ValueId id : builder.addMany(op, ids, outputs)) results.emplace_back(builder, id);
  return results;
}

Value emit(const Op& op, const std::vector<Value>& inputs) { return emitMany(op, inputs, 1)[0]; }

Value compute(Function function, const Value& x, double a, double b) {
  return {x.builder(), x.builder().apply(function, {x.id()}, a, b)};
}

Value combine(Function function, const Operand& x, const Operand& y) {
  const auto [left, right] = valuesOf(x, y);
  if (const HostTensor folded = foldedCounters(function, left.constant(), right.constant())) {
    return left.make(folded);
  }
  return {left.builder(), left.builder().apply(function, {left.id(), right.id()})};
}

Value where(const Value& condition, const Operand& chosen, const Operand& otherwise) {
  const auto [first, second] = valuesOf(chosen, otherwise);
  ImportBuilder& builder = condition.builder();
  return {builder, builder.apply(Function::Where, {condition.id(), first.id(), second.id()})};
}

Value concat(const std::vector<Value>& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : emit(ops::Concat{axis}, parts);
}

Value countTo(const Value& count) {
  const Value limit = count.cast(DType::Int64).reshape({});
  return emit(ops::Range{}, {limit.scalar(0), limit, limit.scalar(1)});
}

Value operator/(const Operand& x, const Operand& y) {
  const auto [left, right] = valuesOf(x, y);
  return combine(isFloat(left.type()) ? Function::Div : Function::Quotient, left, right);
}

Value operator%(const Operand& x, const Operand& y) {
  const auto [left, right] = valuesOf(x, y);
  const Value rest = remainderOf(left, right);
  const Value signsDiffer = where(less(right, 0), less(0, rest), less(rest, 0));
  return where(signsDiffer, rest + right, rest);
}

}  // namespace saker::onnx
