// Twins read the same values, so only nodes that have an input in common are compared.
#include "twin_finder.hpp"

#include <algorithm>

namespace saker {

const Node* TwinFinder::findOrNote(const Node& node, size_t place) {
  const auto index = static_cast<int>(place);
  const ValueId input = newestComputedInput(node);
  if (input != kNoValue) {
    loneReaders_.resize(graph_.values.size(), kNone);
    int& lone = loneReaders_[input];
    if (lone == kNone || (lone != kSeveral && !state_.kept[lone])) {
      lone = index;
      return nullptr;
    }
    if (lone != kSeveral) findOrInsert(*state_.kept[lone], lone);
    lone = kSeveral;
  }
  return findOrInsert(node, index);
}

ValueId TwinFinder::newestComputedInput(const Node& node) const {
  ValueId newest = kNoValue;
  for (const ValueId input : node.inputs) {
    if (input > newest && !graph_.info(input).constant) newest = input;
  }
  return newest;
}

std::string TwinFinder::keyOf(const Node& node) const {
  std::string key = text(node.op.key(), node.outputs.size(), compilation_.isForcedToCpu(node));
  for (const ValueId input : node.inputs) {
    const bool isConstant = input != kNoValue && graph_.info(input).constant;
    key += isConstant ? identityOf(graph_.info(input).constant) : text("#", input);
  }
  return key;
}

const Node* TwinFinder::findOrInsert(const Node& node, int index) {
  if (2 * filled_ >= slots_.size()) grow();
  const std::string key = keyOf(node);
  const auto hash = static_cast<uint32_t>(std::hash<std::string>()(key));
  const size_t mask = slots_.size() - 1;
  Slot* dropped = nullptr;  // taken over, or equal nodes that come and go would make a long row
  size_t at = hash & mask;
  for (; slots_[at].node != kNone; at = (at + 1) & mask) {
    if (slots_[at].hash != hash) continue;
    const std::optional<Node>& earlier = state_.kept[slots_[at].node];
    if (!earlier) dropped = &slots_[at];
    if (earlier && keyOf(*earlier) == key) return &*earlier;
  }
  if (dropped == nullptr) ++filled_;
  (dropped != nullptr ? *dropped : slots_[at]) = {hash, index};
  return nullptr;
}

void TwinFinder::grow() {
  constexpr size_t kFewestSlots = 64;
  std::vector<Slot> old(std::max(2 * slots_.size(), kFewestSlots));
  old.swap(slots_);
  const size_t mask = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.node == kNone) continue;
    size_t at = slot.hash & mask;
    while (slots_[at].node != kNone) at = (at + 1) & mask;
    slots_[at] = slot;
  }
}

}  // namespace saker
