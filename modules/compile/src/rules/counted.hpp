// Sizes that depend on data but have a known bound, such as the number of boxes that NMS keeps.
//
// While the pass "compute at capacity" runs, a tensor with such a size is the Prefix of a padded
// tensor of known shape. Rules move each Prefix below the nodes that read it, so that those become
// static steps and the count stays on the GPU.
#pragma once

#include "rewrite.hpp"

namespace saker::rules {

// `factor` times a count, or just `factor`.
struct Size {
  int64_t factor = 0;
  ValueId count = kNoValue;  // an Int64 [1] from 0 to `capacity`
  int64_t capacity = 1;
  int64_t offset = 0;  // added to a counted one, which only amountsIn gives

  bool isCounted() const { return count != kNoValue; }
  int64_t most() const { return factor * capacity; }
  bool operator==(const Size&) const = default;
};
using Sizes = std::vector<Size>;

// Inputs: padded data, a count. Output: the first `factor` times count positions along `axis`.
// What lies behind them is arbitrary.
struct Prefix {
  static constexpr OpSignature kSignature{"Prefix", 2, 2, inputSet({1})};
  int axis = 0;
  int64_t factor = 1;
  SAKER_FIELDS(axis, factor)
  void infer(Inference& io) const;
};

// A tensor with one counted size, or with none.
struct Padded {
  ValueId data = kNoValue;
  Sizes shape;

  std::optional<int> countedAxis() const;
  bool isCountedAlong(int axis) const { return shape[axis].isCounted(); }
};

// Nothing if the value is neither static nor a Prefix.
std::optional<Padded> paddedOf(const Rewrite& at, ValueId value);
// The tensor that `padded` describes.
ValueId unpadded(Rewrite& at, const Padded& padded);
Shape capacityOf(const Sizes& shape);

// The elements of a short list of integers that is worked out from shapes and constants.
std::optional<Sizes> sizesIn(const Rewrite& at, ValueId value);
// The same for amounts that are no sizes, such as the padding that is left: 300 less a count.
std::optional<Sizes> amountsIn(const Rewrite& at, ValueId value);
// A counted size as an Int64 [1].
ValueId valueOf(Rewrite& at, const Size& size);

// The NonZero or NonMaxSuppression node of whose padded result the value is a view.
const Node* selectionBehind(const Rewrite& at, ValueId value);

}  // namespace saker::rules
