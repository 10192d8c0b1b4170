// The families of convolution kernels. Each lists its variants for a problem, if it has any.
#pragma once

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

using Variants = std::vector<ConvolutionVariant>;

Variants depthwiseVariants(const Gpu& gpu, const Geometry& geometry);
Variants directVariants(const Gpu& gpu, const Geometry& geometry);
Variants warpGemmVariants(const Gpu& gpu, const Geometry& geometry);
Variants hopperGemmVariants(const Gpu& gpu, const Geometry& geometry, size_t most);

}  // namespace saker::kernels::convolution
