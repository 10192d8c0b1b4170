// What the primitives that call one precompiled launcher have in common.
#pragma once

#include "primitive.hpp"

namespace saker::cuda {

// viewOf, for kernels that count elements and offsets in 32 bits. Fails where they would not fit.
kernels::TensorView narrowViewOf(const Layout& layout);

// Views that are empty for an operand that the step lacks.
kernels::TensorView inputView(const Step& step, size_t input);
kernels::TensorView outputView(const Step& step, size_t output = 0);

// One run of a step.
struct Call {
  const kernels::Gpu& gpu;
  cudaStream_t stream;
  const Launch& launch;

  // Null for an operand that the step lacks.
  const void* input(size_t index) const {
    return index < launch.inputs.size() ? launch.inputs[index] : nullptr;
  }
  void* output(size_t index = 0) const {
    return index < launch.outputs.size() ? launch.outputs[index] : nullptr;
  }
};

Candidates ownKernel(const Preparation& preparation, const std::string& name,
                     std::function<cudaError_t(const Call&)> launcher, size_t workspaceBytes = 0);

}  // namespace saker::cuda
