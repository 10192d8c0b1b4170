// What each form of a sequence gives, and the conversion to the most general one.
#include "onnx/sequence.hpp"

#include "graph/ops/cumulative.hpp"

namespace saker::onnx {
std::optional<int> commonRank(std::optional<int> first, std::optional<int> second) {
  require(!first || !second || first == second,
          "items of different ranks are not supported in a sequence of unknown length");
  return first ? first : second;
}

PackedItems PackedItems::followedBy(const PackedItems& more) const {
  const std::optional<int> both = commonRank(rank, more.rank);
  // An empty sequence need not have been given the type of its later items.
  if (counts.knownCount() == 0) return more;
  return {concat({elements, more.elements}, 0).storedLike(more.elements),
          concat({sizes, more.sizes}, 0), concat({counts, more.counts}, 0), both};
}

Value PackedItems::shapes() const { return sizes.reshape({counts.size(0), rank.value_or(-1)}); }

std::vector<Value*> Sequence::parts() {
  if (auto* split = std::get_if<SplitItems>(&form)) return {&split->whole, &split->bounds};
  if (auto* all = std::get_if<PackedItems>(&form)) {
    return {&all->elements, &all->sizes, &all->counts};
  }
  std::vector<Value>& items = std::get<ListedItems>(form).items;
  std::vector<Value*> each;
  each.reserve(items.size());
  for (Value& item : items) each.push_back(&item);
  return each;
}

Value Sequence::length(const Value& inGraph) const {
  if (const auto* split = as<SplitItems>()) return (split->bounds.size(0) - 1).reshape({});
  if (const auto* all = as<PackedItems>()) return all->counts.size(0).reshape({});
  return inGraph.make(HostTensor::ofInts({std::ssize(as<ListedItems>()->items)}).reshaped({}));
}

PackedItems Sequence::packed(const Value& inGraph) const {
  if (const auto* all = as<PackedItems>()) return *all;
  const auto* list = as<ListedItems>();
  require(list != nullptr, "a sequence from SplitToSequence is not supported here");
  PackedItems all{inGraph.make(HostTensor(list->type, {0})).storedAs(list->type), inGraph.ints({}),
                  inGraph.ints({})};
  for (const Value& item : list->items) {
    const Value elements = item.reshape({-1}).storedLike(item);
    all = all.followedBy({elements, item.shape(), elements.size(0), item.knownRank()});
  }
  return all;
}

Value Sequence::at(const Value& position) const {
  const Value index = position.reshape({});
  if (const auto* split = as<SplitItems>()) {
    const auto& [whole, axis, bounds, keepDims] = *split;
    const Value part = whole.slice(axis, bounds.slice(0, 0, -1).gather(0, index),
                                   bounds.slice(0, 1, kToEnd).gather(0, index));
    return (keepDims ? part : part.squeeze({axis})).storedLike(whole);
  }
  const PackedItems all = packed(position);
  const Value end = emit(ops::Cumulative{}, {all.counts, index.ints({0})}).gather(0, index);
  return all.elements.slice(0, end - all.counts.gather(0, index), end)
      .reshape({all.asShape(all.shapes().gather(0, index))})
      .storedLike(all.elements);
}

Value Sequence::stacked(int64_t newAxis) const {
  const auto moved = [&](const Value& rows, int64_t axis, const Value& like) {
    if (axis == newAxis) return rows.storedLike(like);
    require(rows.knownRank().has_value(), "the rank of the sequence's items is not known");
    return rows.transpose(movingAxis(*rows.knownRank(), axis, newAxis)).storedLike(like);
  };
  if (const auto* split = as<SplitItems>()) {
    require(!split->keepDims, "stacking the parts of a split is not supported");
    return moved(split->whole, split->axis, split->whole);
  }
  if (const auto* all = as<PackedItems>()) {
    // With the largest size along each axis, the elements fit only if all items have that shape.
    const Value shape = all->asShape(all->shapes().reduce(ops::Reduce::Kind::Max, {0}, false));
    return moved(all->elements.reshape({all->counts.size(0), shape}), 0, all->elements);
  }
  const std::vector<Value>& items = as<ListedItems>()->items;
  require(!items.empty(), "the sequence is empty");
  std::vector<Value> rows;
  rows.reserve(items.size());
  for (const Value& item : items) rows.push_back(item.unsqueeze({newAxis}));
  return concat(rows, newAxis).storedLike(items.front());
}

}  // namespace saker::onnx
