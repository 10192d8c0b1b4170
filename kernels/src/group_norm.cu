// Group normalisation in three launches, so that even one image of few groups fills the device:
// moments of parts of each channel, those of each group, then the output.
#include "activation.cuh"
#include "half_packs.cuh"
#include "kernels/normalize.hpp"
#include "teams.cuh"

namespace saker::kernels {
namespace {

constexpr uint32_t kPlaneAxes = axisBit(0) | axisBit(1);

struct Moments {
  float mean;
  float squares;  // of the differences from the mean, summed
};

// output = (input - mean) * factor + bias
struct Affines {
  static constexpr int kFloats = 3;  // for each plane
  float* means;
  float* factors;
  float* biases;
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
template <class Stored, int kLoadsInFlight>
__global__ void __launch_bounds__(kMaxTeamBlock)
    measureParts(const __grid_constant__ MomentProblem p) {
  constexpr int kWidth = Stored::kWidth;
  const bool hasPlane = p.teams.row() < p.planes.count;
  const Offsets<2> plane = p.planes.atOrFirst(p.teams.row());
  const uint32_t length = p.parts.lengthOf(blockIdx.y);
  const auto offsetOf = [&](uint32_t index) {
    return plane[0] + p.pixels.at(blockIdx.y * p.parts.length + index)[0];
  };
  beginKernel();
  Stored first;
  first.fetch(p.input, offsetOf(0));
  float origin[kWidth];
  first.unpack(p.input.type, origin);
  float sums[kWidth] = {};
  float squares[kWidth] = {};
  p.teams.forEachLoad<Stored, kLoadsInFlight>(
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
  Affines affines;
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
    p.affines.means[plane] = mean;
    p.affines.factors[plane] = rsqrtf(variance + p.epsilon) * coefficient(p.operands.scale, plane);
    p.affines.biases[plane] = coefficient(p.operands.bias, plane);
  }
}

// A thread takes several rows, which share the cost of reading its coefficients.
constexpr int kRowsPerThread = 4;

struct AffineProblem {
  Place input;
  Place output;
  Walk<4> walk;  // of the output, the input, the planes and the rows
  Affines affines;
  bool packsArePlanes;  // whether a pack runs along the channels
  Activation activation;
  float a;
  float b;
  int rows = 1;
  int32_t inputRowStride = 0;
  int32_t outputRowStride = 0;
};

template <class Stored>
__global__ void __launch_bounds__(kBlockThreads)
    applyAffines(const __grid_constant__ AffineProblem p) {
  constexpr int kWidth = Stored::kWidth;
  const Offsets<4> at = p.walk.atOrFirst(threadInGrid());
  const auto load = [&](float* coefficients, float(&values)[kWidth]) {
    if (p.packsArePlanes) {
      Floats<kWidth>::load({coefficients, ElementType::Float32}, at[2], values);
    } else {
      setAll(values, coefficients[at[2]]);
    }
  };
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;
  Stored stored[kRowsPerThread];
#pragma unroll
  for (int row = 0; row < kRowsPerThread; ++row) {
    if (at[3] + row < p.rows) stored[row].fetch(p.input, at[1] + row * p.inputRowStride);
  }
  float means[kWidth];
  float factors[kWidth];
  float biases[kWidth];
  load(p.affines.means, means);
  load(p.affines.factors, factors);
  load(p.affines.biases, biases);
#pragma unroll
  for (int row = 0; row < kRowsPerThread; ++row) {
    if (at[3] + row >= p.rows) break;
    float values[kWidth];
    stored[row].unpack(p.input.type, values);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = (values[i] - means[i]) * factors[i] + biases[i];
    activate(p, values);
    Stored::store(p.output, at[0] + row * p.outputRowStride, values);
  }
}

cudaError_t measure(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                    Moments* moments) {
  const Parts parts(input);
  Views<2> views{input, numbering(input, kPlaneAxes)};
  const bool inPacks = packAxis(input) == 1;
  if (inPacks) groupAlong(views, 1, kPackSize);
  const Walk<2> planes = walkOver(onlyAlong(views, kPlaneAxes));
  constexpr int64_t kThreadsThatFill = 512;  // a multiprocessor
  const int64_t share =
      int64_t{planes.count} * parts.pixels / (kThreadsThatFill * gpu.multiprocessors);
  const Teams teams = teamsFor(input, ~kPlaneAxes, planes.count, parts.length,
                               std::max<int>(share, 8), inPacks ? kPackSize : 1);
  LaunchShape shape = teams.launchShape();
  shape.grid.y = parts.count;
  const auto ofPacks = input.type == ElementType::Float16 ? measureParts<HalfPack, 8>
                                                          : measureParts<Floats<kPackSize>, 4>;
  return launch(gpu, stream, shape, inPacks ? ofPacks : measureParts<Floats<1>, 4>,
                MomentProblem{placeOf(input), planes, walkOver(onlyAlong<1>({input}, ~kPlaneAxes)),
                              teams, parts, moments});
}

cudaError_t apply(const Gpu& gpu, cudaStream_t stream, const GroupNormOperands& operands,
                  const Affines& affines) {
  const TensorView& input = operands.input;
  const TensorView& output = operands.output;
  constexpr int kRowAxis = 2;
  Views<4> views{output, input, numbering(input, kPlaneAxes)};
  const int packed = packAxis(output, input);
  if (packed >= 1) groupAlong(views, packed, kPackSize);
  AffineProblem problem{placeOf(input), placeOf(output),     {},         affines,
                        packed == 1,    operands.activation, operands.a, operands.b};
  if (input.rank > kRowAxis && fastestAxis(output) != kRowAxis) {
    problem.rows = static_cast<int>(input.sizes[kRowAxis]);
    problem.inputRowStride = static_cast<int32_t>(input.strides[kRowAxis]);
    problem.outputRowStride = static_cast<int32_t>(output.strides[kRowAxis]);
    views[3] = positionAlong(kRowAxis);
    groupAlong(views, kRowAxis, kRowsPerThread);
  }
  problem.walk = walkOver(views);
  const auto ofPacks =
      input.type == ElementType::Float16 ? applyAffines<HalfPack> : applyAffines<Floats<kPackSize>>;
  return launch(gpu, stream, threadForEach(problem.walk.count),
                packed >= 1 ? ofPacks : applyAffines<Floats<1>>, problem);
}

}  // namespace

cudaError_t groupNorm(const Gpu& gpu, cudaStream_t stream, const GroupNormOperands& operands,
                      int groups, float epsilon, void* workspace) {
  const TensorView& input = operands.input;
  const int64_t planes = countAlong(input, kPlaneAxes);
  auto* floats = static_cast<float*>(workspace);
  const Affines affines{floats, floats + planes, floats + 2 * planes};
  auto* moments = reinterpret_cast<Moments*>(floats + Affines::kFloats * planes);
  cudaError_t status = measure(gpu, stream, input, moments);
  if (status != cudaSuccess) return status;

  const Parts parts(input);
  const auto allGroups = static_cast<uint32_t>(input.sizes[0] * groups);
  const auto channelsPerGroup = static_cast<uint32_t>(input.sizes[1] / groups);
  const Teams teams(allGroups, int64_t{channelsPerGroup} * parts.count, 1);
  status = launch(
      gpu, stream, teams.launchShape(), joinGroups,
      GroupProblem{operands, teams, parts, allGroups, channelsPerGroup, epsilon, moments, affines});
  return status == cudaSuccess ? apply(gpu, stream, operands, affines) : status;
}

size_t groupNormWorkspaceBytes(const TensorView& input) {
  return countAlong(input, kPlaneAxes) *
         (Affines::kFloats * sizeof(float) + Parts(input).count * sizeof(Moments));
}

}  // namespace saker::kernels
