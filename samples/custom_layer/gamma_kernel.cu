// The GPU form of the custom layer. Saker checks the launch when forwardCuda returns.
#include <cuda_runtime.h>

namespace saker::samples {
namespace {

constexpr unsigned kThreads = 256;

__global__ void applyGamma(const float* input, float* output, size_t count, float gamma) {
  const size_t i = size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) output[i] = copysignf(powf(fabsf(input[i]), gamma), input[i]);
}

}  // namespace

void queueGamma(const float* input, float* output, size_t count, float gamma, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>((count + kThreads - 1) / kThreads);
  applyGamma<<<blocks, kThreads, 0, stream>>>(input, output, count, gamma);
}

}  // namespace saker::samples
