// Resizing: unrolled kernels for nearest and bilinear planes, and loops for everything else.
#include "elements.cuh"
#include "kernels/resize.hpp"

namespace saker::kernels {
namespace {

enum Role { kOutput, kInput, kFirstPosition, kRoles = kFirstPosition + kMaxResizedAxes };

struct TappedAxis {
  const ResizeTap* taps = nullptr;  // null for an axis that isn't there
  int tapsPerOutput = 1;
  int32_t inputStride = 0;
  int32_t outputStride = 0;
  int outputSize = 1;

  __device__ __forceinline__ ResizeTap tap(int position, int which) const {
    return taps != nullptr ? taps[int64_t{position} * tapsPerOutput + which] : ResizeTap{};
  }
};

struct ResizeProblem {
  Place input;
  Place output;
  Walk<kRoles> walk;
  TappedAxis axes[kMaxResizedAxes];
  float extrapolationValue;
};

// They share the cost of finding the thread's column and its taps.
constexpr int kRowsPerThread = 4;

template <int kTaps, int kWidth, ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads)
    resizePlanes(const __grid_constant__ ResizeProblem p) {
  const TappedAxis& rows = p.axes[0];
  const TappedAxis& columns = p.axes[1];
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const int firstRow = at[kFirstPosition];
  ResizeTap across[kTaps];
  ResizeTap down[kRowsPerThread][kTaps];
#pragma unroll
  for (int t = 0; t < kTaps; ++t) {
    across[t] = columns.taps[at[kFirstPosition + 1] * kTaps + t];
#pragma unroll
    for (int r = 0; r < kRowsPerThread; ++r) {
      down[r][t] = rows.taps[min(firstRow + r, rows.outputSize - 1) * kTaps + t];
    }
  }
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  float results[kRowsPerThread][kWidth] = {};
#pragma unroll
  for (int r = 0; r < kRowsPerThread; ++r) {
#pragma unroll
    for (int t = 0; t < kTaps * kTaps; ++t) {
      const ResizeTap y = down[r][t / kTaps];
      const ResizeTap x = across[t % kTaps];
      Floats<kWidth> stored;
      stored.fetch({p.input.data, kInputType},
                   at[kInput] + x.index * columns.inputStride + y.index * rows.inputStride);
      if constexpr (kTaps == 1) {
        stored.unpack(kInputType, results[r]);
      } else {
        addWeighted(results[r], stored, kInputType, y.weight * x.weight);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < kRowsPerThread; ++r) {
    if (firstRow + r < rows.outputSize) {
      Floats<kWidth>::store(p.output, at[kOutput] + r * rows.outputStride, results[r]);
    }
  }
}

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    resizeByTaps(const __grid_constant__ ResizeProblem p) {
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const auto tap = [&](int axis, int which) {
    return p.axes[axis].tap(at[kFirstPosition + axis], which);
  };
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  const bool isOutside = tap(0, 0).index < 0 || tap(1, 0).index < 0 || tap(2, 0).index < 0;
  float results[kWidth];
  setAll(results, isOutside ? p.extrapolationValue : 0.0F);
  for (int i = 0; i < p.axes[0].tapsPerOutput && !isOutside; ++i) {
    const ResizeTap z = tap(0, i);
    for (int j = 0; j < p.axes[1].tapsPerOutput; ++j) {
      const ResizeTap y = tap(1, j);
      const int32_t row =
          at[kInput] + z.index * p.axes[0].inputStride + y.index * p.axes[1].inputStride;
#pragma unroll 1
      for (int k = 0; k < p.axes[2].tapsPerOutput; ++k) {
        const ResizeTap x = tap(2, k);
        Floats<kWidth> stored;
        stored.fetch(p.input, row + x.index * p.axes[2].inputStride);
        addWeighted(results, stored, p.input.type, z.weight * y.weight * x.weight);
      }
    }
  }
  Floats<kWidth>::store(p.output, at[kOutput], results);
}

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    resizeByMoving(const __grid_constant__ ResizeProblem p) {
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  int32_t source = at[kInput];
#pragma unroll
  for (int axis = 0; axis < kMaxResizedAxes; ++axis) {
    source += p.axes[axis].tap(at[kFirstPosition + axis], 0).index * p.axes[axis].inputStride;
  }
  beginKernel();
  if (threadInGrid() < p.walk.count) moveElements<kWidth>(p.input, source, p.output, at[kOutput]);
}

bool hasTapsPerOutput(const Resizing& resizing, int taps) {
  return !resizing.extrapolates &&
         std::all_of(resizing.axes, resizing.axes + resizing.axisCount,
                     [taps](const ResizeAxis& axis) { return axis.tapsPerOutput == taps; });
}

template <int kTaps, int kWidth>
auto planeKernel(ElementType inputType) {
  return inputType == ElementType::Float16 ? resizePlanes<kTaps, kWidth, ElementType::Float16>
                                           : resizePlanes<kTaps, kWidth, ElementType::Float32>;
}

template <int kWidth>
cudaError_t launchResize(const Gpu& gpu, cudaStream_t stream, const Resizing& resizing,
                         ResizeProblem problem, Views<kRoles> views) {
  const bool nearest = hasTapsPerOutput(resizing, 1);
  auto kernel = nearest ? resizeByMoving<kWidth> : resizeByTaps<kWidth>;
  if (resizing.axisCount == 2 && holdsFloats(views[kInput].type) &&
      (nearest || hasTapsPerOutput(resizing, 2))) {
    const ElementType type = problem.input.type;
    kernel = nearest ? planeKernel<1, kWidth>(type) : planeKernel<2, kWidth>(type);
    groupAlong(views, resizing.axes[0].axis, kRowsPerThread);
  }
  problem.walk = walkOver(views);
  return launch(gpu, stream, threadForEach(problem.walk.count), kernel, problem);
}

}  // namespace

cudaError_t resize(const Gpu& gpu, cudaStream_t stream, const Resizing& resizing,
                   const TensorView& input, const TensorView& output) {
  ResizeProblem problem{placeOf(input), placeOf(output)};
  problem.extrapolationValue = resizing.extrapolationValue;
  Views<kRoles> views{output, input};
  int packed = packAxis(output, input);
  for (int slot = 0; slot < resizing.axisCount; ++slot) {
    const auto& [axis, tapsPerOutput, taps] = resizing.axes[slot];
    problem.axes[slot] = {taps, tapsPerOutput, static_cast<int32_t>(input.strides[axis]),
                          static_cast<int32_t>(output.strides[axis]),
                          static_cast<int>(output.sizes[axis])};
    views[kInput].strides[axis] = 0;
    views[kFirstPosition + slot] = positionAlong(axis);
    if (axis == packed) packed = -1;
  }
  if (packed < 0) return launchResize<1>(gpu, stream, resizing, problem, views);
  groupAlong(views, packed, kPackSize);
  return launchResize<kPackSize>(gpu, stream, resizing, problem, views);
}

}  // namespace saker::kernels
