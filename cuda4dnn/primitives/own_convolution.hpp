// Saker's own convolution kernels, as candidates for the tuner.
#pragma once

#include "graph/ops/window.hpp"
#include "kernels/convolution.hpp"
#include "primitive.hpp"

namespace saker::cuda {

// For a Conv, ConvTranspose or QuantizedConv step. Empty where no kernel applies: the weights and
// the bias must be constant, and the epilogue empty or simple.
Candidates ownConvolutionCandidates(const Preparation& preparation,
                                    const kernels::PixelNorm& norm = {});

// The step's data, output and window, whatever its op.
kernels::ConvolutionProblem windowProblemOf(const Step& step, const WindowGeometry& window);

// These take a step that ownConvolutionCandidates does.
kernels::ConvolutionProblem convolutionProblemOf(const Step& step);
Memory packedWeights(const Step& step, const kernels::WeightPacking& packing, WeightStore& store);
Kernel convolutionKernel(const Step& step, const kernels::ConvolutionVariant& variant,
                         WeightStore& store);

}  // namespace saker::cuda
