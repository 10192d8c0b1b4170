// Saker's own convolution kernels, as candidates for the tuner.
#include "primitives/own_convolution.hpp"

namespace saker::cuda {

Candidates ownConvolutionCandidates(const Preparation& /*preparation*/) { return {}; }

}  // namespace saker::cuda
