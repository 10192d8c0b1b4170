// Convolutions that matrix kernels run in place of the one asked for, with the same results.
#pragma once

#include <optional>

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

struct Rewriting {
  Geometry original;
  Geometry geometry = original;
  // This many neighbouring pixels of the input, and of the output, count as one with more channels.
  int inputPixels = 1;
  int outputPixels = 1;
  bool linesAreDeep = false;

  // For pixels too short to load well. Where the stride is no multiple of the input's group, the
  // output is grouped too.
  static std::optional<Rewriting> inGroups(const Geometry& original);

  // For so few output channels that two pixels fit the columns of one product.
  static std::optional<Rewriting> inTwins(const Geometry& original);

  // For windows that tile a plane: each of a window's lines is a pixel, and they lie along the
  // depth.
  static std::optional<Rewriting> inPatches(const Geometry& original);

  std::string suffix() const;

  // The packing for the original's weights, given one for those of `geometry`.
  WeightPacking weights(const WeightPacking& rewritten) const;
};

}  // namespace saker::kernels::convolution
