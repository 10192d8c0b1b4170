// What the rules that fold layers into convolutions share.
#pragma once

#include "graph/ops/linear.hpp"
#include "rewrite.hpp"

namespace saker::rules {

// Whether the visited node is one of floats, of a known size, in a plan for a GPU that does not
// quantise all layers. FP8 leaves what was folded in float, so there only a pin is in the way.
bool mayFoldLayers(const Rewrite& at);

// Of a convolution or a product. It also has the visited node's precision, and data of a known
// size.
bool hasConstantFilters(const Rewrite& at, const Node& linear);

// The convolution that only the visited node reads, if it has no epilogue yet.
const Node* bareConvolution(const Rewrite& at, ValueId value);

// Whether it is an ungrouped convolution, each of whose pixels reads the one in its own place.
bool isPointwise(const Rewrite& at, const Node& conv);

}  // namespace saker::rules
