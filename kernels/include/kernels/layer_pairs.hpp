// A convolution of 16 bits over two axes and the layer after it, in one kernel that keeps what lies
// between them in shared memory. The second layer works on each channel alone.
#pragma once

#include "kernels/convolution.hpp"

namespace saker::kernels {

struct DepthwisePairVariant {
  std::string name;
  WeightPacking weights;
  WeightPacking depthwiseWeights;
  // The first layer's output and the second's input are not used.
  std::function<cudaError_t(const ConvolutionOperands& first, const ConvolutionOperands& depthwise,
                            cudaStream_t stream)>
      launch;
};

// Neither layer has a residual. None if the kernel does not suit them.
std::vector<DepthwisePairVariant> depthwisePairVariants(const Gpu& gpu,
                                                        const ConvolutionProblem& first,
                                                        const ConvolutionProblem& depthwise,
                                                        size_t most = kUsualVariantCount);

struct PooledStemProblem {
  // Its input is an image of up to 4 channels, as floats with any strides. A Clip's
  // bounds must be in order.
  ConvolutionProblem convolution;
  StemFilters filters;
  ConvolutionProblem maximum;  // the pooling's windows, and its output
};

// The operands have the convolution's input and epilogue, and the pooling's output.
std::vector<ConvolutionVariant> pooledStemVariants(const Gpu& gpu, const PooledStemProblem& problem,
                                                   size_t most = kUsualVariantCount);

}  // namespace saker::kernels
