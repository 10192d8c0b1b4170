// Converters of the sequence ops, which exporters use to split and join tensors. None leaves a
// sequence in the graph.
#include "core/limits.hpp"
#include "graph/ops/cumulative.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

const std::vector<Value>& itemsOf(const Call& node) {
  require(!node.sequence(0).whole, "a sequence of unknown length is not supported here");
  return node.sequence(0).items;
}

// Input `index` as a place in [0, places), where negative ones count from the sequence's end.
int64_t positionOf(const Call& node, size_t index, int64_t places) {
  if (!node.optional(index)) {
    require(places > 0, "the sequence is empty");
    return places - 1;
  }
  const HostTensor given = node.input(index).constant();
  require(static_cast<bool>(given), "a position that is not constant is not supported");
  const int64_t length = std::ssize(itemsOf(node));
  const auto position = castValue<int64_t>(given.toScalar());
  require(position >= -length && position < places, "position ", position,
          " is outside a sequence of ", length);
  return position < 0 ? position + length : position;
}

Results construct(const Call& node) {
  Sequence sequence;
  for (size_t i = 0; i < node.inputCount(); ++i) sequence.items.push_back(node.input(i));
  return sequence;
}

Results insert(const Call& node) {
  std::vector<Value> items = itemsOf(node);
  items.insert(items.begin() + positionOf(node, 2, std::ssize(items) + 1), node.input(1));
  return Sequence{items};
}

Results erase(const Call& node) {
  std::vector<Value> items = itemsOf(node);
  items.erase(items.begin() + positionOf(node, 1, std::ssize(items)));
  return Sequence{items};
}

Results splitToSequence(const Call& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  if (node.optional(1) && node.rank(1) == 1) {
    const Value ends = emit(ops::Cumulative{}, {node.input(1), x.ints({0})});
    return Sequence{{}, x, axis, x.list({0, ends})};
  }
  const Value length = node.optional(1) ? x.list({node.input(1)}) : x.ints({1});
  const Value bounds = countTo((x.size(axis) + length - 1) / length + 1) * length;
  return Sequence{{}, x, axis, bounds, node.optional(1) || node.flag("keepdims", true)};
}

Results itemAt(const Call& node) {
  const Sequence& sequence = node.sequence(0);
  const Value position = node.input(1);
  if (!sequence.whole) {
    if (position.constant()) return sequence.items[positionOf(node, 1, std::ssize(sequence.items))];
    const Value rows = sequence.stacked(0);
    return rows.gather(0, position.reshape({})).storedLike(rows);
  }
  const Value part =
      sequence.whole.slice(sequence.axis, sequence.bounds.slice(0, 0, -1).gather(0, position),
                           sequence.bounds.slice(0, 1, kToEnd).gather(0, position));
  return (sequence.keepDims ? part : part.squeeze({sequence.axis})).storedLike(sequence.whole);
}

Results length(const Call& node) {
  const Sequence& sequence = node.sequence(0);
  if (sequence.whole) return (sequence.bounds.size(0) - 1).reshape({}).storedAs(DType::Int64);
  return node.constant(HostTensor::ofInts({std::ssize(sequence.items)}).reshaped({}));
}

Results joinSequence(const Call& node) {
  const Sequence& sequence = node.sequence(0);
  const int64_t axis = node.integer("axis");
  if (node.flag("new_axis")) return sequence.stacked(axis);
  if (!sequence.whole) {
    require(!sequence.items.empty(), "the sequence is empty");
    return concat(sequence.items, axis).storedLike(sequence.items.front());
  }
  const auto placeOf = [&](int64_t given) {
    return normalizeAxis(given, sequence.whole.knownRank().value_or(limits::kAxes));
  };
  if (sequence.keepDims && placeOf(axis) == placeOf(sequence.axis)) return sequence.whole;
  const int64_t outer = axis < 0 ? axis - 1 : axis;
  const Value rows = sequence.stacked(outer);
  const Value after = rows.shape(outer).slice(0, 2, kToEnd);
  return rows.reshape({rows.shape(0, outer), rows.size(outer) * rows.size(outer + 1), after})
      .storedLike(rows);
}

// An optional stands for its element, which is there unless the input is left out.
Results element(const Call& node) {
  const Binding given = node.binding(0);
  require(given.value || given.sequence, "an empty optional is not supported");
  return std::vector{given};
}

Results hasElement(const Call& node) {
  const Binding given = node.binding(0);
  return node.constant(HostTensor::scalar(DType::Bool, given.value || given.sequence ? 1 : 0));
}

constexpr std::string_view kOfLists = "Sequences of known length; constant positions.";

constexpr OpRow kSequencesRows[] = {
    {"ConcatFromSequence", 11, joinSequence},
    {"Optional", 15, element, "Not empty."},
    {"OptionalGetElement", 15, element},
    {"OptionalHasElement", 15, hasElement},
    {"SequenceAt", 11, itemAt, "A position that is not constant needs items of one shape."},
    {"SequenceConstruct", 11, construct},
    {"SequenceEmpty", 11, construct},
    {"SequenceErase", 11, erase, kOfLists},
    {"SequenceInsert", 11, insert, kOfLists},
    {"SequenceLength", 11, length},
    {"SplitToSequence", 11, splitToSequence},
};

}  // namespace

OpRows sequenceOps() { return kSequencesRows; }

}  // namespace saker::onnx
