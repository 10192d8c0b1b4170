// Squeeze and excite: maps times gates, which two dense layers make of their means.
#pragma once

#include "kernels/convolution.hpp"

namespace saker::kernels {

// Its weights are [outputs, inputs]. Of the epilogue, the bias and the activation count.
struct DenseOperands {
  const void* weights = nullptr;  // packed
  Epilogue epilogue;
};

struct SqueezeExciteOperands {
  DenseOperands squeeze;
  DenseOperands excite;
  ConvolutionOperands scaling;  // with no weights and no bias
  void* workspace = nullptr;
};

struct SqueezeExciteVariant {
  std::string name;
  WeightPacking squeezeWeights;
  WeightPacking exciteWeights;
  size_t workspaceBytes = 0;
  std::function<cudaError_t(const SqueezeExciteOperands& operands, cudaStream_t stream)> launch;
};

// `scaling` has the maps, the result and a residual, as a pointwise convolution would. None unless
// the maps are float16 in whole vectors.
std::vector<SqueezeExciteVariant> squeezeExciteVariants(const Gpu& gpu,
                                                        const ConvolutionProblem& scaling,
                                                        int hidden);

}  // namespace saker::kernels
