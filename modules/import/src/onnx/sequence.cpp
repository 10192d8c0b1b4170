// Converts between the two forms of a sequence.
#include "onnx/sequence.hpp"

namespace saker::onnx {

Sequence Sequence::ofRows(const Value& stacked) {
  return {{}, stacked, 0, countTo(stacked.size(0) + 1), false};
}

Value Sequence::stacked(int64_t newAxis) const {
  if (!whole) {
    require(!items.empty(), "the sequence is empty");
    std::vector<Value> rows;
    rows.reserve(items.size());
    for (const Value& item : items) rows.push_back(item.unsqueeze({newAxis}));
    return concat(rows, newAxis).storedLike(items.front());
  }
  require(!keepDims, "stacking the parts of a split is not supported");
  if (axis == newAxis) return whole;
  require(whole.knownRank().has_value(), "the rank of the sequence's items is not known");
  return whole.transpose(movingAxis(*whole.knownRank(), axis, newAxis)).storedLike(whole);
}

std::vector<Value*> Sequence::parts() {
  if (whole) return {&whole, &bounds};
  std::vector<Value*> all;
  all.reserve(items.size());
  for (Value& item : items) all.push_back(&item);
  return all;
}

}  // namespace saker::onnx
