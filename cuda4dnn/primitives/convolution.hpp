// The families of candidates for Conv and ConvTranspose steps.
#pragma once

#include "graph/ops/window.hpp"
#include "primitives/tail.hpp"

namespace saker::cuda {

WindowGeometry geometryOf(const Step& step);

// The weights as channels-last of the compute type, be they constant or an input.
Place weightsOf(const Step& step);

// cuDNN's precompiled engines. At least one of these works for every step.
void offerCudnn(Candidates& candidates, const Preparation& preparation);
// Engines that cuDNN compiles for the step, where that promises to be worth the wait.
void offerCompiledCudnn(Candidates& candidates, const Preparation& preparation);
// Saker's own kernels, followed by an elementwise one for an epilogue that they lack.
void offerOwnKernels(Candidates& candidates, const Preparation& preparation);

}  // namespace saker::cuda
