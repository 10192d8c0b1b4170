// What the primitives that call one precompiled launcher have in common.
#include "primitives/own_kernel.hpp"

#include "csl/check.hpp"

namespace saker::cuda {

void requireNarrow(const Layout& layout) {
  int64_t reach = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    reach += (layout.shape[axis] - 1) * std::abs(layout.strides[axis]);
  }
  require(layout.count() <= INT32_MAX && reach <= INT32_MAX,
          "expected a tensor that spans fewer than 2^31 elements on the GPU, found ", layout.shape,
          " with strides ", layout.strides);
}

kernels::TensorView narrowViewOf(const Layout& layout) {
  requireNarrow(layout);
  kernels::TensorView view = viewOf(layout);
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.sizes[axis] == 1) view.strides[axis] = 0;
  }
  return view;
}

kernels::TensorView reducedView(Layout result, const std::vector<bool>& reduced) {
  for (int axis = 0; result.rank() < std::ssize(reduced); ++axis) {
    if (!reduced[axis]) continue;
    result.shape.insert(result.shape.begin() + axis, 1);
    result.strides.insert(result.strides.begin() + axis, 0);
  }
  return narrowViewOf(result);
}

kernels::TensorView inputView(const Step& step, size_t input) {
  return step.has(input) ? narrowViewOf(step.inputs[input].layout) : kernels::TensorView{};
}

kernels::TensorView outputView(const Step& step, size_t output) {
  const bool has = output < step.outputs.size() && step.outputs[output].present;
  return has ? narrowViewOf(step.outputs[output].layout) : kernels::TensorView{};
}

Candidates ownKernel(const Preparation& preparation, const std::string& name,
                     std::function<cudaError_t(const Call&)> launcher, size_t workspaceBytes) {
  auto run = [gpu = preparation.gpu, name, launcher = std::move(launcher)](const Launch& launch,
                                                                           cudaStream_t stream) {
    checkStatus(launcher({gpu, stream, launch}), name);
  };
  return only(name, {std::move(run), workspaceBytes});
}

}  // namespace saker::cuda
