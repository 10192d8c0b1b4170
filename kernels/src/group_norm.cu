// Group normalisation in three launches, so that even one image of few groups fills the device:
// moments of parts of each channel, those of each group, then the output.
#include "elements.cuh"
#include "kernels/normalize.hpp"
#include "teams.cuh"

namespace saker::kernels {
namespace {

constexpr uint32_t kPlaneAxes = axisBit(0) | axisBit(1);
constexpr int kLoadsInFlight = 4;

struct Moments {
  float mean;
  float squares;  // of the differences from the mean, summed
};

// output = (input - mean) * factor + bias
struct alignas(16) Affine {
  float mean;
  float factor;
  float bias;
};

// How each plane, one channel of one image, is cut. No part is empty.
struct Parts {
  uint32_t pixels;
  uint32_t length;
  uint32_t count;

  explicit Parts(const TensorView& input)
      : pixels(static_cast<uint32_t>(countAlong(input, ~kPlaneAxes))) {
    constexpr int64_t kShortestPart = 256;
    constexpr int64_t kPartsThatFill = 32768;
    const int64_t wanted = std::clamp<int64_t>(kPartsThatFill / countAlong(input, kPlaneAxes), 1,
                                               (pixels + kShortestPart - 1) / kShortestPart);
    length = static_cast<uint32_t>((pixels + wanted - 1) / wanted);
    count = (pixels + length - 1) / length;
  }

  __device__ __forceinline__ uint32_t lengthOf(uint32_t part) const {
    return min(length, pixels - part * length);
  }
};

struct MomentProblem {
  Place input;
  Walk<2> planes;
  Walk<1> pixels;
  Teams teams;
  Parts parts;       // blockIdx.y is the part
  Moments* moments;  // by plane and part
};

// Sums are of differences from the part's first element, so that a large mean cancels nothing.
template <int kWidth>
__global__ void __launch_bounds__(kMaxTeamBlock)
    measureParts(const __grid_constant__ MomentProblem p) {
  const bool hasPlane = p.teams.row() < p.planes.count;
  const Offsets<2> plane = p.planes.atOrFirst(p.teams.row());
  const uint32_t length = p.parts.lengthOf(blockIdx.y);
  const auto offsetOf = [&](uint32_t index) {
    return plane[0] + p.pixels.at(blockIdx.y * p.parts.length + index)[0];
  };
  beginKernel();
  float origin[kWidth];
  Floats<kWidth>::load(p.input, offsetOf(0), origin);
  float sums[kWidth] = {};
  float squares[kWidth] = {};
  p.teams.forEachLoad<Floats<kWidth>, kLoadsInFlight>(
      p.input, 0, hasPlane ? length : 0, offsetOf, [&](const float(&values)[kWidth]) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          sums[i] += values[i] - origin[i];
          squares[i] += (values[i] - origin[i]) * (values[i] - origin[i]);
        }
      });
  p.teams.combineEach<false>(sums, Add{});
  p.teams.combineEach<false>(squares, Add{});
  if (!hasPlane || p.teams.member() != 0) return;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const float shift = sums[i] / length;
    p.moments[(plane[1] + i) * p.parts.count + blockIdx.y] = {
        origin[i] + shift, larger(squares[i] - sums[i] * shift, 0.0F)};
  }
}

struct GroupProblem {
  GroupNormOperands operands;
  Teams teams;
  Parts parts;
  uint32_t groups;  // of all images
  uint32_t channelsPerGroup;
  float epsilon;
  const Moments* moments;
  Affine* affines;  // by plane
};

__global__ void __launch_bounds__(kMaxTeamBlock)
    joinGroups(const __grid_constant__ GroupProblem p) {
  const uint32_t channels = p.teams.row() < p.groups ? p.channelsPerGroup : 0;
  const uint32_t firstPlane = p.teams.row() * p.channelsPerGroup;
  const auto average = [&](auto term) {
    float sum = 0;
    for (uint32_t i = p.teams.member(); i < channels * p.parts.count; i += p.teams.size()) {
      sum += term(p.moments[firstPlane * p.parts.count + i], p.parts.lengthOf(i % p.parts.count));
    }
    return p.teams.combined(sum, Add{}) / (static_cast<float>(p.parts.pixels) * p.channelsPerGroup);
  };
  const auto coefficient = [&](const TensorView& view, uint32_t plane) {
    return loadFloat(view.data, view.type, plane % view.sizes[0] * view.strides[0]);
  };
  beginKernel();
  const float mean = average([](Moments part, float length) { return part.mean * length; });
  const float variance = average([mean](Moments part, float length) {
    return part.squares + (part.mean - mean) * (part.mean - mean) * length;
  });
  for (uint32_t channel = p.teams.member(); channel < channels; channel += p.teams.size()) {
    const uint32_t plane = firstPlane + channel;
    p.affines[plane] = {mean, rsqrtf(variance + p.epsilon) * coefficient(p.operands.scale, plane),
                        coefficient(p.operands.bias, plane)};
  }
}

struct AffineProblem {
  Place input;
  Place output;
  Walk<3> walk;
  const Affine* affines;
  int planesInPack;  // 1 where a pack runs along the channels, else 0
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    applyAffines(const __grid_constant__ AffineProblem p) {
  const Offsets<3> at = p.walk.atOrFirst(threadInGrid());
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;
  float values[kWidth];
  Floats<kWidth>::load(p.input, at[1], values);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const Affine affine = p.affines[at[2] + i * p.planesInPack];
    values[i] = (values[i] - affine.mean) * affine.factor + affine.bias;
  }
  Floats<kWidth>::store(p.output, at[0], values);
}

cudaError_t measure(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                    Moments* moments) {
  const Parts parts(input);
  Views<2> views{input, numbering(input, kPlaneAxes)};
  const bool inPacks = packAxis(input) == 1;
  if (inPacks) groupAlong(views, 1, kPackSize);
  const Walk<2> planes = walkOver(onlyAlong(views, kPlaneAxes));
  const Teams teams = teamsFor(input, ~kPlaneAxes, planes.count, parts.length, 2 * kLoadsInFlight,
                               inPacks ? kPackSize : 1);
  LaunchShape shape = teams.launchShape();
  shape.grid.y = parts.count;
  return launch(gpu, stream, shape, inPacks ? measureParts<kPackSize> : measureParts<1>,
                MomentProblem{placeOf(input), planes, walkOver(onlyAlong<1>({input}, ~kPlaneAxes)),
                              teams, parts, moments});
}

cudaError_t apply(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                  const TensorView& output, const Affine* affines) {
  Views<3> views{output, input, numbering(input, kPlaneAxes)};
  const int packed = packAxis(output, input);
  if (packed >= 1) groupAlong(views, packed, kPackSize);
  const AffineProblem problem{placeOf(input), placeOf(output), walkOver(views), affines,
                              packed == 1 ? 1 : 0};
  return launch(gpu, stream, threadForEach(problem.walk.count),
                packed >= 1 ? applyAffines<kPackSize> : applyAffines<1>, problem);
}

}  // namespace

cudaError_t groupNorm(const Gpu& gpu, cudaStream_t stream, const GroupNormOperands& operands,
                      int groups, float epsilon, void* workspace) {
  const TensorView& input = operands.input;
  auto* affines = static_cast<Affine*>(workspace);
  auto* moments = reinterpret_cast<Moments*>(affines + countAlong(input, kPlaneAxes));
  cudaError_t status = measure(gpu, stream, input, moments);
  if (status != cudaSuccess) return status;

  const Parts parts(input);
  const auto allGroups = static_cast<uint32_t>(input.sizes[0] * groups);
  const auto channelsPerGroup = static_cast<uint32_t>(input.sizes[1] / groups);
  const Teams teams(allGroups, int64_t{channelsPerGroup} * parts.count, 1);
  status = launch(
      gpu, stream, teams.launchShape(), joinGroups,
      GroupProblem{operands, teams, parts, allGroups, channelsPerGroup, epsilon, moments, affines});
  return status == cudaSuccess ? apply(gpu, stream, input, operands.output, affines) : status;
}

size_t groupNormWorkspaceBytes(const TensorView& input) {
  return countAlong(input, kPlaneAxes) * (sizeof(Affine) + Parts(input).count * sizeof(Moments));
}

}  // namespace saker::kernels
