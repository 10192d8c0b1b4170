// What the primitives that call one precompiled launcher have in common.
#pragma once

#include "primitive.hpp"

namespace saker::cuda {

// Kernels count elements and offsets in 32 bits. Both fail where those would not fit.
void requireNarrow(const Layout& layout);
kernels::TensorView narrowViewOf(const Layout& layout);

// The view of a reduction's result with the input's rank, whether or not it kept the reduced axes.
kernels::TensorView reducedView(Layout result, const std::vector<bool>& reduced);

// Views that are empty for an operand that the step lacks.
kernels::TensorView inputView(const Step& step, size_t input);
kernels::TensorView outputView(const Step& step, size_t output = 0);

// For checking that an enum of the kernels mirrors one of the graph's.
template <class First, class Second>
constexpr bool sameNumber(First first, Second second) {
  return static_cast<int>(first) == static_cast<int>(second);
}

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

// For a launcher of the form (gpu, stream, settings, input, output).
template <class Launcher, class Settings>
Candidates unaryKernel(const Preparation& preparation, const std::string& name, Launcher launcher,
                       const Settings& settings) {
  const kernels::TensorView in = inputView(preparation.step, 0);
  const kernels::TensorView out = outputView(preparation.step);
  return ownKernel(preparation, name, [=](const Call& call) {
    return launcher(call.gpu, call.stream, settings, in.at(call.input(0)), out.at(call.output()));
  });
}

}  // namespace saker::cuda
