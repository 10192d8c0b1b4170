// Which layers gain from INT8 on tensor cores. The answers depend on the weights alone, so that a
// model computes the same at every batch size and on both backends.
#pragma once

#include "core/shape.hpp"

namespace saker::rules {

// `weights` is [M,C/groups,...]; a product's is [columns,K,1,1].
bool isFasterInInt8(const Shape& weights, int64_t groups);

// How many input channels an ungrouped 8-bit convolution should have, zeros included.
int64_t paddedInt8Channels(int64_t channels);

}  // namespace saker::rules
