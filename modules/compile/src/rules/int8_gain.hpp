// Which layers gain from INT8 on tensor cores. The answers depend on the weights alone.
#pragma once

#include "core/shape.hpp"

namespace saker::rules {

// The fewest terms in the sums of a layer that gains from 8 bits among layers of FP16.
inline constexpr int64_t kLargeLayerTerms = 384;

// `weights` is [M,C/groups,...]; a product's is [columns,K,1,1].
bool isFasterInInt8(const Shape& weights, int64_t groups);

// How many input channels an ungrouped 8-bit convolution should have, zeros included.
int64_t paddedInt8Channels(int64_t channels);

}  // namespace saker::rules
