// The families of convolution kernels. Each lists its variants for a problem, if it has any.
#pragma once

#include "convolution/geometry.hpp"
#include "kernels/layer_pairs.hpp"
#include "kernels/mlp.hpp"
#include "kernels/squeeze_excite.hpp"

namespace saker::kernels::convolution {

using Variants = std::vector<ConvolutionVariant>;

Variants depthwiseVariants(const Gpu& gpu, const Geometry& geometry);
Variants depthwiseTileVariants(const Gpu& gpu, const Geometry& geometry);
Variants depthwiseProductVariants(const Gpu& gpu, const Geometry& geometry);
Variants groupedVariants(const Gpu& gpu, const Geometry& geometry);
Variants groupedStripVariants(const Gpu& gpu, const Geometry& geometry);
Variants directVariants(const Gpu& gpu, const Geometry& geometry);
Variants directTransposedVariants(const Gpu& gpu, const Geometry& geometry);
Variants narrowVariants(const Gpu& gpu, const Geometry& geometry);
Variants shallowVariants(const Gpu& gpu, const Geometry& geometry);
Variants matrixVectorVariants(const Gpu& gpu, const Geometry& geometry);
Variants warpGemmVariants(const Gpu& gpu, const Geometry& geometry);
Variants ampereGemmVariants(const Gpu& gpu, const Geometry& geometry, size_t most);
Variants hopperGemmVariants(const Gpu& gpu, const Geometry& geometry, size_t most);

std::vector<DepthwisePairVariant> depthwisePairVariants(const Gpu& gpu, const Geometry& first,
                                                        const Geometry& depthwise, size_t most);
std::vector<DepthwisePairVariant> expandingTileVariants(const Gpu& gpu, const Geometry& first,
                                                        const Geometry& depthwise);

inline constexpr int kMostHiddenUnits = 512;
std::vector<SqueezeExciteVariant> clusterGateVariants(const Gpu& gpu, const Geometry& scaling,
                                                      const Strides& residual, int hidden);
std::vector<SqueezeExciteVariant> squeezeExciteVariants(const Gpu& gpu, const Geometry& scaling,
                                                        int hidden);

Variants stemVariants(const Gpu& gpu, const Geometry& geometry, const StemFilters& filters);
std::vector<MlpVariant> ampereMlpVariants(const Gpu& gpu, const MlpProblem& problem);
std::vector<MlpVariant> hopperMlpVariants(const Gpu& gpu, const MlpProblem& problem);
Variants pooledStemVariants(const Gpu& gpu, const Geometry& first, const StemFilters& filters,
                            const Geometry& maximum, size_t most);

}  // namespace saker::kernels::convolution
