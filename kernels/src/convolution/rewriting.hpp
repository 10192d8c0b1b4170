// Convolutions that matrix kernels run in place of the one asked for, with the same results.
#pragma once

#include <optional>

#include "convolution/weights.hpp"

namespace saker::kernels::convolution {

struct Rewriting {
  const Geometry& original;
  Geometry geometry = original;
  bool paired = false;

  // With an even stride, two neighbouring pixels can be read as one with twice the channels.
  static std::optional<Rewriting> inPairs(const Geometry& original);

  std::string suffix() const { return paired ? "_pairs" : ""; }

  // The place within a filter of the weight for a tap and channel of `geometry`, or -1.
  int sourceOf(int tap, int channel) const;
  // An order with no products yet.
  ProductOrder order(const std::string& name) const;
  // By tap and then by channel, padded only at the end.
  ProductOrder tapsInTurn(int stepSize) const;
};

}  // namespace saker::kernels::convolution
