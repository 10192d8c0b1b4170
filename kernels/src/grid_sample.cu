// GridSample over 1 to 3 axes, with a thread for each output element or pack of channels, and
// weighted sums of such samples.
#include "elements.cuh"
#include "kernels/sampling.hpp"
#include "teams.cuh"

namespace saker::kernels {
namespace {

using Mode = GridSampling::Mode;
using Padding = GridSampling::Padding;

enum Role { kOutput, kInput, kGrid, kRoles };

struct SampledAxis {
  int size = 1;
  int32_t stride = 0;
};

struct GridProblem {
  GridSampling settings;
  Place input;
  Place output;
  const float* grid;
  int32_t coordinateStride;
  Walk<kRoles> walk;
  int axisCount;
  SampledAxis axes[kMaxSampledAxes];  // in the grid's order: the last spatial axis first
};

// The pixel that stands at `pixel`, which may lie outside the axis; -1 for a zero.
__device__ int paddedPixel(const GridSampling& s, int pixel, int size) {
  if (pixel >= 0 && pixel < size) return pixel;
  if (s.padding == Padding::Zeros) return -1;
  if (s.padding == Padding::Border || size == 1) return pixel < 0 ? 0 : size - 1;
  // The mirrors stand on the outer pixels' centres, or on their edges.
  const uint32_t onEdges = s.alignCorners ? 0 : 1;
  const uint32_t period = 2 * (size - 1 + onEdges);
  const uint32_t phase = (pixel < 0 ? -pixel - onEdges : pixel) % period;
  return static_cast<int>(min(phase, period - phase - onEdges));
}

// Keys's kernel with a = -0.75.
__device__ __forceinline__ float cubicWeight(float d) {
  constexpr float kA = -0.75F;
  return d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * kA;
}

// In pixels, from a coordinate between -1 and 1.
__device__ __forceinline__ float positionOf(const GridSampling& s, float coordinate, int size) {
  constexpr float kFar = 1e9F;
  const float shifted = coordinate + 1;
  const auto length = static_cast<float>(size);
  const float at =
      s.alignCorners ? __fmul_rn(shifted / 2, length - 1) : (__fmul_rn(shifted, length) - 1) / 2;
  return fminf(fmaxf(at, -kFar), kFar);
}

// The pixels that a position reads along one axis. An axis that isn't there has just one.
struct Taps {
  int count = 1;
  int firstPixel = 0;
  float distance = 0;  // from that pixel to the position

  __device__ __forceinline__ Taps(const GridProblem& p, int32_t point, int axis) {
    if (axis >= p.axisCount) return;
    const GridSampling& s = p.settings;
    const float at = positionOf(s, p.grid[point + axis * p.coordinateStride], p.axes[axis].size);
    count = s.mode == Mode::Cubic ? 4 : (s.mode == Mode::Linear ? 2 : 1);
    const float whole = count == 1 ? rintf(at) : floorf(at);
    const int before = count == 4 ? 1 : 0;
    firstPixel = static_cast<int>(whole) - before;
    distance = at - whole + before;
  }

  // Calls visit(offset, weight) for each pixel that is not a zero of the padding.
  template <class Visit>
  __device__ __forceinline__ void forEach(const GridProblem& p, int axis, Visit visit) const {
#pragma unroll 1
    for (int tap = 0; tap < count; ++tap) {
      const int pixel = paddedPixel(p.settings, firstPixel + tap, p.axes[axis].size);
      const float d = fabsf(distance - tap);
      const float weight = count == 4 ? cubicWeight(d) : (count == 2 ? 1 - d : 1);
      if (pixel >= 0) visit(pixel * p.axes[axis].stride, weight);
    }
  }
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads) sampleGrid(const __grid_constant__ GridProblem p) {
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;
  const Taps across(p, at[kGrid], 0);
  const Taps down(p, at[kGrid], 1);
  const Taps deep(p, at[kGrid], 2);
  float results[kWidth] = {};
  deep.forEach(p, 2, [&](int32_t z, float zWeight) {
    down.forEach(p, 1, [&](int32_t y, float yWeight) {
      across.forEach(p, 0, [&](int32_t x, float xWeight) {
        Floats<kWidth> stored;
        stored.fetch(p.input, at[kInput] + z + y + x);
        addWeighted(results, stored, p.input.type, zWeight * yWeight * xWeight);
      });
    });
  });
  Floats<kWidth>::store(p.output, at[kOutput], results);
}

// A tensor of four axes, with offsets of 32 bits.
struct Strided {
  Place place;
  int32_t strides[4] = {};

  Strided() = default;
  explicit Strided(const TensorView& view) : place(placeOf(view)) {
    std::copy_n(view.strides, 4, strides);
  }

  __device__ __forceinline__ int32_t offsetOf(int a, int b, int c, int d) const {
    return a * strides[0] + b * strides[1] + c * strides[2] + d * strides[3];
  }
};

struct SumProblem {
  struct Map {
    GridSampling settings;
    Strided map;
    Strided grid;
    Strided weights;
    int height;
    int width;
  } maps[kMaxSampledMaps];
  Strided output;
  Teams teams;  // for each access to the channels of a query; a member takes a sample
  uint32_t rows;
  uint32_t samples;
  Divisor accesses;
  Divisor queries;
  Divisor points;
};

template <int kWidth>
__global__ void __launch_bounds__(kMaxTeamBlock) addSamples(const __grid_constant__ SumProblem p) {
  uint32_t image = p.teams.row();
  const uint32_t samples = image < p.rows ? p.samples : 0;
  const int channel = p.accesses.split(image) * kWidth;
  const int query = p.queries.split(image);
  beginKernel();
  float sums[kWidth] = {};
  for (uint32_t sample = p.teams.member(); sample < samples; sample += p.teams.size()) {
    uint32_t level = sample;
    const int point = p.points.split(level);
    const SumProblem::Map& m = p.maps[level];
    const float* at =
        static_cast<const float*>(m.grid.place.data) + m.grid.offsetOf(image, query, point, 0);
    const float weight = loadFloat(m.weights.place.data, m.weights.place.type,
                                   m.weights.offsetOf(image, 0, query, point));
    const float x = positionOf(m.settings, at[0], m.width);
    const float y = positionOf(m.settings, at[m.grid.strides[3]], m.height);
    const float left = floorf(x);
    const float top = floorf(y);
    Floats<kWidth> corners[4] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = paddedPixel(m.settings, static_cast<int>(top) + i / 2, m.height);
      const int column = paddedPixel(m.settings, static_cast<int>(left) + i % 2, m.width);
      if (row < 0 || column < 0) continue;
      corners[i].fetch(m.map.place, m.map.offsetOf(image, channel, row, column));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float share =
          (i / 2 == 0 ? 1 - (y - top) : y - top) * (i % 2 == 0 ? 1 - (x - left) : x - left);
      addWeighted(sums, corners[i], m.map.place.type, weight * share);
    }
  }
  p.teams.combineEach<false>(sums, Add{});
  if (samples == 0 || p.teams.member() != 0) return;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    storeFloat(p.output.place.data, p.output.place.type,
               p.output.offsetOf(image, channel + i, query, 0), sums[i]);
  }
}

}  // namespace

cudaError_t sumSamples(const Gpu& gpu, cudaStream_t stream, const std::vector<SampledMap>& maps,
                       const TensorView& output) {
  SumProblem problem{};
  bool inPacks = true;
  for (size_t i = 0; i < maps.size(); ++i) {
    const auto& [settings, map, grid, weights] = maps[i];
    problem.maps[i] = {settings,
                       Strided(map),
                       Strided(grid),
                       Strided(weights),
                       static_cast<int>(map.sizes[2]),
                       static_cast<int>(map.sizes[3])};
    inPacks = inPacks && movesInPacks(map, 1);
  }
  const int64_t accesses = output.sizes[1] / (inPacks ? kPackSize : 1);
  const int64_t points = maps[0].grid.sizes[2];
  problem.output = Strided(output);
  problem.rows = static_cast<uint32_t>(output.sizes[0] * output.sizes[2] * accesses);
  problem.samples = static_cast<uint32_t>(points * maps.size());
  // Two neighbouring packs fill a sector, and a team then stays within its warp.
  problem.teams = Teams(problem.rows, std::min<int64_t>(problem.samples, kWarpThreads / 2), 2);
  problem.accesses = Divisor(accesses);
  problem.queries = Divisor(output.sizes[2]);
  problem.points = Divisor(points);
  return launch(gpu, stream, problem.teams.launchShape(),
                inPacks ? addSamples<kPackSize> : addSamples<1>, problem);
}

cudaError_t gridSample(const Gpu& gpu, cudaStream_t stream, const GridSampling& settings,
                       const TensorView& input, const TensorView& grid, const TensorView& output) {
  GridProblem problem{settings, placeOf(input), placeOf(output),
                      static_cast<const float*>(grid.data),
                      static_cast<int32_t>(grid.strides[grid.rank - 1])};
  problem.axisCount = input.rank - 2;
  Views<kRoles> views{output, input};
  views[kGrid].strides[0] = grid.strides[0];
  for (int axis = 2; axis < input.rank; ++axis) {
    problem.axes[input.rank - 1 - axis] = {static_cast<int>(input.sizes[axis]),
                                           static_cast<int32_t>(input.strides[axis])};
    views[kInput].strides[axis] = 0;
    views[kGrid].strides[axis] = grid.strides[axis - 1];
  }
  const bool inPacks = packAxis(output, input) == 1;
  if (inPacks) groupAlong(views, 1, kPackSize);
  problem.walk = walkOver(views);
  return launch(gpu, stream, threadForEach(problem.walk.count),
                inPacks ? sampleGrid<kPackSize> : sampleGrid<1>, problem);
}

}  // namespace saker::kernels
