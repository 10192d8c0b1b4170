// GridSample over 1 to 3 axes, with a thread for each output element or pack of channels.
#include "elements.cuh"
#include "kernels/sampling.hpp"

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

// The pixels that a position reads along one axis. An axis that isn't there has just one.
struct Taps {
  int count = 1;
  int firstPixel = 0;
  float distance = 0;  // from that pixel to the position

  __device__ __forceinline__ Taps(const GridProblem& p, int32_t point, int axis) {
    constexpr float kFar = 1e9F;
    if (axis >= p.axisCount) return;
    const GridSampling& s = p.settings;
    const float shifted = p.grid[point + axis * p.coordinateStride] + 1;
    const auto length = static_cast<float>(p.axes[axis].size);
    float at =
        s.alignCorners ? __fmul_rn(shifted / 2, length - 1) : (__fmul_rn(shifted, length) - 1) / 2;
    at = fminf(fmaxf(at, -kFar), kFar);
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

}  // namespace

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
