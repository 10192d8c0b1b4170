// Chooses the families of kernels that suit a convolution.
#include <algorithm>
#include <cstdlib>

#include "convolution/families.hpp"

namespace saker::kernels {
namespace {

using convolution::Geometry;
using convolution::Strides;
using convolution::Variants;

// Leaves room for padding below the 2^31 that offsets and divisors can take.
constexpr int64_t kMostElements = int64_t{3} << 29;
constexpr int kMostReach = 1 << 24;
// Above this many products for each output, tensor cores and libraries beat a plain loop.
constexpr int kMostDirectProducts = 512;

bool isAddressable(const TensorView& view) {
  int64_t reach = 0;
  int64_t count = 1;
  for (int axis = 0; axis < view.rank; ++axis) {
    reach += (view.sizes[axis] - 1) * std::abs(view.strides[axis]);
    count *= view.sizes[axis];
  }
  return count > 0 && std::max(reach, count) < kMostElements &&
         (view.type == ElementType::Float32 || view.type == ElementType::Float16);
}

bool isModest(const ConvolutionAxis& axis) {
  return axis.pad >= 0 && axis.pad < kMostReach && axis.stride < kMostReach &&
         int64_t{axis.taps} * axis.dilation < kMostReach &&
         int64_t{axis.output} * axis.stride < kMostElements;
}

Geometry geometryOf(const ConvolutionProblem& problem) {
  Geometry geometry{.batch = static_cast<int>(problem.input.sizes[0]),
                    .inputChannels = static_cast<int>(problem.input.sizes[1]),
                    .outputChannels = static_cast<int>(problem.output.sizes[1]),
                    .groups = problem.groups,
                    .inputType = problem.input.type,
                    .outputType = problem.output.type,
                    .input = Strides::of(problem.input),
                    .output = Strides::of(problem.output),
                    .inputAlignment = problem.inputAlignment};
  std::ranges::copy(problem.axes, geometry.axes);
  return geometry;
}

}  // namespace

Variants convolutionVariants(const Gpu& gpu, const ConvolutionProblem& problem, size_t most) {
  if (!isAddressable(problem.input) || !isAddressable(problem.output) ||
      !isAddressable(problem.residual) || !std::ranges::all_of(problem.axes, isModest)) {
    return {};
  }
  const Geometry geometry = geometryOf(problem);
  const int groupChannels = geometry.inputChannels / geometry.groups;
  Variants variants = convolution::depthwiseVariants(gpu, geometry);
  if (variants.empty()) variants = convolution::hopperGemmVariants(gpu, geometry, most);
  if (variants.empty() &&
      (groupChannels == 1 || int64_t{groupChannels} * geometry.taps() <= kMostDirectProducts)) {
    variants = convolution::directVariants(gpu, geometry);
  }
  variants.resize(std::min(variants.size(), most));
  return variants;
}

}  // namespace saker::kernels
