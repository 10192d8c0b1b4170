// Local response normalisation across channels, with a thread for each element.
#include "elements.cuh"
#include "kernels/normalize.hpp"

namespace saker::kernels {
namespace {

enum Role { kOutput, kInput, kChannel, kRoles };

struct ResponseProblem {
  LocalResponse settings;
  Place input;
  Place output;
  Walk<kRoles> walk;
  int channels;
  int32_t channelStride;
};

__global__ void __launch_bounds__(kBlockThreads)
    normalizeResponse(const __grid_constant__ ResponseProblem p) {
  const LocalResponse& s = p.settings;
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const auto neighbour = [&](int distance) {
    return loadFloat(p.input.data, p.input.type, at[kInput] + distance * p.channelStride);
  };
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;
  float sum = 0;
  const int last = min(s.size / 2, p.channels - 1 - at[kChannel]);
  for (int distance = -min((s.size - 1) / 2, at[kChannel]); distance <= last; ++distance) {
    sum += neighbour(distance) * neighbour(distance);
  }
  storeFloat(p.output.data, p.output.type, at[kOutput],
             neighbour(0) * powf(s.bias + s.alpha / s.size * sum, -s.beta));
}

}  // namespace

cudaError_t localResponseNorm(const Gpu& gpu, cudaStream_t stream, const LocalResponse& settings,
                              const TensorView& input, const TensorView& output) {
  const ResponseProblem problem{settings,
                                placeOf(input),
                                placeOf(output),
                                walkOver<kRoles>({output, input, positionAlong(1)}),
                                static_cast<int>(input.sizes[1]),
                                static_cast<int32_t>(input.strides[1])};
  return launch(gpu, stream, threadForEach(problem.walk.count), normalizeResponse, problem);
}

}  // namespace saker::kernels
