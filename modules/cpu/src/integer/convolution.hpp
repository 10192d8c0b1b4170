// Convolutions of 8-bit data with exact sums, as products of patches and filters.
#pragma once

#include "graph/ops/window.hpp"
#include "integer/kernels.hpp"
#include "primitives/staging.hpp"

namespace saker::cpu::integer {

// Of one group. `data` and the Float32 sums are packed channels-last; `filters` is Int8 [M,C,...].
PrimitivePtr makeConvolution(const WindowGeometry& geometry, const Layout& data,
                             const HostTensor& filters, WeightStore& weights, const Kernel& kernel);

}  // namespace saker::cpu::integer
