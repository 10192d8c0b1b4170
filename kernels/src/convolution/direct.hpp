// Transposed convolutions of floats with a thread for each output, which suits narrow groups.
#pragma once

#include "convolution/families.hpp"

namespace saker::kernels::convolution {

Variants directTransposedVariants(const Gpu& gpu, const Geometry& geometry);

}  // namespace saker::kernels::convolution
