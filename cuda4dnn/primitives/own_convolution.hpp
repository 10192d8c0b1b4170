// Saker's own convolution kernels, as candidates for the tuner.
#pragma once

#include "primitive.hpp"

namespace saker::cuda {

// For a Conv, ConvTranspose or QuantizedConv step. Empty where no kernel applies: the weights and
// the bias must be constant, and the epilogue empty or simple.
Candidates ownConvolutionCandidates(const Preparation& preparation);

}  // namespace saker::cuda
