// Converters of the sequence ops, which exporters use to split and join tensors. None leaves a
// sequence in the graph.
#include "core/import_budget.hpp"
#include "graph/ops/cumulative.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

const std::vector<Value>& itemsOf(const Call& node) {
  require(!node.sequence(0).whole, "a sequence from SplitToSequence is not supported here");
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

// Every version of a sequence is kept, since a later node may read it.
std::vector<Value> copyOfItems(const Call& node) {
  ImportBudget::spend(itemsOf(node).size() * sizeof(Value));
  return itemsOf(node);
}

Results insert(const Call& node) {
  std::vector<Value> items = copyOfItems(node);
  items.insert(items.begin() + positionOf(node, 2, std::ssize(items) + 1), node.input(1));
  return Sequence{items};
}

Results erase(const Call& node) {
  std::vector<Value> items = copyOfItems(node);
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
  if (!sequence.whole) return sequence.items[positionOf(node, 1, std::ssize(sequence.items))];
  const Value part =
      sequence.whole.slice(sequence.axis, sequence.bounds.slice(0, 0, -1).gather(0, position),
                           sequence.bounds.slice(0, 1, kToEnd).gather(0, position));
  return (sequence.keepDims ? part : part.squeeze({sequence.axis}))
      .storedAs(sequence.whole.storedType());
}

Results length(const Call& node) {
  const Sequence& sequence = node.sequence(0);
  const Value count = sequence.whole
                          ? sequence.bounds.size(0) - 1
                          : node.constant(HostTensor::ofInts({std::ssize(sequence.items)}));
  return count.reshape({}).storedAs(DType::Int64);
}

Results joinSequence(const Call& node) {
  std::vector<Value> items = copyOfItems(node);
  require(!items.empty(), "the sequence is empty");
  const DType stored = items.front().storedType();
  const int64_t axis = node.integer("axis");
  if (node.flag("new_axis")) {
    for (Value& item : items) item = item.unsqueeze({axis});
  }
  return concat(items, axis).storedAs(stored);
}

constexpr std::string_view kOfLists = "Not after SplitToSequence; constant positions.";

constexpr OpRow kSequencesRows[] = {
    {"ConcatFromSequence", 11, joinSequence, "Not after SplitToSequence."},
    {"SequenceAt", 11, itemAt, "Constant positions, except after SplitToSequence."},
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
