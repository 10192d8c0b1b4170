// Converters of the sequence ops, which exporters use to split and join tensors. None leaves a
// sequence in the graph.
#include "graph/ops/control.hpp"
#include "graph/ops/cumulative.hpp"
#include "onnx/subgraph.hpp"

namespace saker::onnx {
namespace {

const std::vector<Value>& itemsOf(const Call& node) {
  const auto* list = node.sequence(0).as<ListedItems>();
  require(list != nullptr, "a sequence of unknown length is not supported here");
  return list->items;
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
  ListedItems list{.type = node.type("dtype", DType::Float32)};
  for (size_t i = 0; i < node.inputCount(); ++i) list.items.push_back(node.input(i));
  return Sequence{list};
}

Results insert(const Call& node) {
  const Value item = node.input(1);
  if (const auto* all = node.sequence(0).as<PackedItems>()) {
    const PackedItems added = Sequence{ListedItems{{item}}}.packed(item);
    if (!node.optional(2)) return Sequence{all->followedBy(added)};
    const HostTensor position = node.input(2).constant();
    if (position && position.toScalar() == 0) return Sequence{added.followedBy(*all)};
  }
  std::vector<Value> items = itemsOf(node);
  items.insert(items.begin() + positionOf(node, 2, std::ssize(items) + 1), item);
  return Sequence{ListedItems{items}};
}

Results erase(const Call& node) {
  std::vector<Value> items = itemsOf(node);
  items.erase(items.begin() + positionOf(node, 1, std::ssize(items)));
  return Sequence{ListedItems{items, itemsOf(node).front().storedType()}};
}

Results splitToSequence(const Call& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const Value given = node.optional(1);
  if (given && node.rank(1) == 1) {
    const Value ends = emit(ops::Cumulative{}, {given, x.ints({0})});
    return Sequence{SplitItems{x, axis, x.list({0, ends})}};
  }
  const Value length = given ? x.list({given}) : x.ints({1});
  const Value bounds = countTo((x.size(axis) + length - 1) / length + 1) * length;
  // ONNX ignores keepdims beside a length, but PyTorch writes unbind with a length of 1.
  const bool areSingle = length.constant() && length.constant().toScalar() == 1;
  return Sequence{SplitItems{x, axis, bounds, node.flag("keepdims", true) || !areSingle}};
}

Results itemAt(const Call& node) {
  if (node.sequence(0).as<ListedItems>() == nullptr || !node.input(1).constant()) {
    return node.sequence(0).at(node.input(1));
  }
  return itemsOf(node)[positionOf(node, 1, std::ssize(itemsOf(node)))];
}

Results length(const Call& node) {
  return node.sequence(0).length(node.constant(HostTensor::ofInts({}))).storedAs(DType::Int64);
}

// A loop joins along the first axis, so each item is turned to have the node's axis there.
Value joinedInLoop(const Call& node, const Sequence& sequence, int64_t axis) {
  Subgraph subgraph(node);
  const Value trip = subgraph.addInput(DType::Int64, Shape());
  const Value goesOn = subgraph.addInput(DType::Bool, Shape());
  std::vector<Value> inputs{sequence.length({}), Value()};
  const Value item = subgraph.addInputsLike(sequence, inputs).sequence.value().at(trip);
  require(item.knownRank().has_value(), "the rank of the sequence's items is not known");
  const int rank = *item.knownRank();
  const Value turned = item.transpose(movingAxis(rank, axis, 0));
  const ops::Loop op{.body = subgraph.finish({goesOn, turned}), .joined = 1};
  return emit(op, inputs).transpose(movingAxis(rank, 0, axis)).storedLike(item);
}

Results joinSequence(const Call& node) {
  const Sequence& sequence = node.sequence(0);
  const int64_t axis = node.integer("axis");
  if (node.flag("new_axis")) return sequence.stacked(axis);
  if (const auto* list = sequence.as<ListedItems>()) {
    require(!list->items.empty(), "the sequence is empty");
    return concat(list->items, axis).storedLike(list->items.front());
  }
  const auto* all = sequence.as<PackedItems>();
  if (all == nullptr || axis != 0) return joinedInLoop(node, sequence, axis);
  // With the largest size along each other axis, the elements fit only if all items have it.
  const Value shapes = all->shapes();
  const Value shape =
      shapes.list({shapes.slice(1, 0, 1).reduce(ops::Reduce::Kind::Sum, {0}, false),
                   shapes.slice(1, 1, kToEnd).reduce(ops::Reduce::Kind::Max, {0}, false)});
  return all->elements.reshape({all->asShape(shape)}).storedLike(all->elements);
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

constexpr OpRow kSequencesRows[] = {
    {"ConcatFromSequence", 11, joinSequence},
    {"Optional", 15, element, "Not empty."},
    {"OptionalGetElement", 15, element},
    {"OptionalHasElement", 15, hasElement},
    {"SequenceAt", 11, itemAt},
    {"SequenceConstruct", 11, construct},
    {"SequenceEmpty", 11, construct},
    {"SequenceErase", 11, erase, "Sequences of known length; constant positions."},
    {"SequenceInsert", 11, insert, "Constant positions; either end where the length is unknown."},
    {"SequenceLength", 11, length},
    {"SplitToSequence", 11, splitToSequence},
};

}  // namespace

OpRows sequenceOps() { return kSequencesRows; }

}  // namespace saker::onnx
