// Resizing: kernels for nearest, bilinear and bicubic planes, and loops for everything else.
#include "bytes.cuh"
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
  int rowsPerThread;  // in resizeBilinear and resizeBicubic
};

// They share the cost of finding the thread's column and its taps.
constexpr int kNearestRowsPerThread = 4;

template <int kWidth, ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads)
    resizeNearest(const __grid_constant__ ResizeProblem p) {
  const TappedAxis& rows = p.axes[0];
  const TappedAxis& columns = p.axes[1];
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const int firstRow = at[kFirstPosition];
  const int32_t column =
      at[kInput] + columns.taps[at[kFirstPosition + 1]].index * columns.inputStride;
  int32_t sources[kNearestRowsPerThread];
#pragma unroll
  for (int r = 0; r < kNearestRowsPerThread; ++r) {
    const int row = min(firstRow + r, rows.outputSize - 1);
    sources[r] = column + rows.taps[row].index * rows.inputStride;
  }
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  float results[kNearestRowsPerThread][kWidth];
#pragma unroll
  for (int r = 0; r < kNearestRowsPerThread; ++r) {
    Floats<kWidth>::load({p.input.data, kInputType}, sources[r], results[r]);
  }
#pragma unroll
  for (int r = 0; r < kNearestRowsPerThread; ++r) {
    if (firstRow + r < rows.outputSize) {
      Floats<kWidth>::store(p.output, at[kOutput] + r * rows.outputStride, results[r]);
    }
  }
}

struct TapPair {
  ResizeTap first;
  ResizeTap second;

  __device__ __forceinline__ TapPair(const TappedAxis& axis, int position)
      : first(axis.taps[2 * position]), second(axis.taps[2 * position + 1]) {}
};

// A thread goes down a column, and keeps the two input rows that it is between, each interpolated
// at that column. Enlarging then reads and converts an input row once for all its output rows.
template <int kWidth, ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads)
    resizeBilinear(const __grid_constant__ ResizeProblem p) {
  const TappedAxis& rows = p.axes[0];
  const TappedAxis& columns = p.axes[1];
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const int end = min(at[kFirstPosition] + p.rowsPerThread, rows.outputSize);
  const TapPair across(columns, at[kFirstPosition + 1]);
  TapPair down(rows, at[kFirstPosition]);
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  struct Neighbours {
    Floats<kWidth> left;
    Floats<kWidth> right;
  };
  const auto fetch = [&](int32_t row) {
    const int32_t start = at[kInput] + row * rows.inputStride;
    Neighbours stored;
    stored.left.fetch({p.input.data, kInputType}, start + across.first.index * columns.inputStride);
    stored.right.fetch({p.input.data, kInputType},
                       start + across.second.index * columns.inputStride);
    return stored;
  };
  const auto mix = [&](const Neighbours& stored, float(&values)[kWidth]) {
    stored.left.unpack(kInputType, values);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] *= across.first.weight;
    addWeighted(values, stored.right, kInputType, across.second.weight);
  };

  float upper[kWidth];
  float lower[kWidth];
  int32_t upperRow = -1;
  int32_t lowerRow = -1;
  int32_t destination = at[kOutput];
#pragma unroll 1
  for (int row = at[kFirstPosition]; row < end; ++row, destination += rows.outputStride) {
    const TapPair next(rows, min(row + 1, end - 1));
    if (down.first.index != upperRow || down.second.index != lowerRow) {
      const Neighbours below = fetch(down.second.index);
      if (down.first.index == lowerRow) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) upper[i] = lower[i];
      } else if (down.first.index != upperRow) {
        mix(fetch(down.first.index), upper);
      }
      mix(below, lower);
      upperRow = down.first.index;
      lowerRow = down.second.index;
    }
    float results[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      results[i] = down.first.weight * upper[i] + down.second.weight * lower[i];
    }
    Floats<kWidth>::store(p.output, destination, results);
    down = next;
  }
}

constexpr int kCubicTaps = 4;

// Likewise with four rows. Mostly an output row needs the same as the one above it, or one more.
template <int kWidth, ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads)
    resizeBicubic(const __grid_constant__ ResizeProblem p) {
  const TappedAxis& rows = p.axes[0];
  const TappedAxis& columns = p.axes[1];
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const int end = min(at[kFirstPosition] + p.rowsPerThread, rows.outputSize);
  ResizeTap across[kCubicTaps];
#pragma unroll
  for (int i = 0; i < kCubicTaps; ++i) {
    across[i] = columns.taps[kCubicTaps * at[kFirstPosition + 1] + i];
    across[i].index = at[kInput] + across[i].index * columns.inputStride;
  }
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  float mixed[kCubicTaps][kWidth] = {};
  int32_t held[kCubicTaps] = {-1, -1, -1, -1};
  int32_t destination = at[kOutput];
#pragma unroll 1
  for (int row = at[kFirstPosition]; row < end; ++row, destination += rows.outputStride) {
    ResizeTap down[kCubicTaps];
#pragma unroll
    for (int i = 0; i < kCubicTaps; ++i) down[i] = rows.taps[kCubicTaps * row + i];
    float results[kWidth] = {};
#pragma unroll
    for (int i = 0; i < kCubicTaps; ++i) {
      const int next = min(i + 1, kCubicTaps - 1);
      if (down[i].index == held[next]) {
#pragma unroll
        for (int k = 0; k < kWidth; ++k) mixed[i][k] = mixed[next][k];
      } else if (down[i].index != held[i]) {
        Floats<kWidth> stored[kCubicTaps];
#pragma unroll
        for (int k = 0; k < kCubicTaps; ++k) {
          stored[k].fetch({p.input.data, kInputType},
                          down[i].index * rows.inputStride + across[k].index);
        }
        setAll(mixed[i], 0.0F);
#pragma unroll
        for (int k = 0; k < kCubicTaps; ++k) {
          addWeighted(mixed[i], stored[k], kInputType, across[k].weight);
        }
      }
      held[i] = down[i].index;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) results[k] += down[i].weight * mixed[i][k];
    }
    Floats<kWidth>::store(p.output, destination, results);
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

// As many as leave enough threads to fill the device.
int rowsPerThreadFor(const Gpu& gpu, int64_t accesses, int64_t rows, bool inPacks) {
  const int64_t threadsPerMultiprocessor = inPacks ? 1024 : 2048;
  constexpr int64_t kMostRows = 32;
  const int64_t threads = threadsPerMultiprocessor * gpu.multiprocessors;
  const int64_t wanted = std::clamp<int64_t>((accesses + threads - 1) / threads, 2, kMostRows);
  const int64_t groups = (rows + wanted - 1) / wanted;
  return static_cast<int>((rows + groups - 1) / groups);
}

template <int kWidth>
cudaError_t launchResize(const Gpu& gpu, cudaStream_t stream, const Resizing& resizing,
                         ResizeProblem problem, Views<kRoles> views) {
  const bool nearest = hasTapsPerOutput(resizing, 1);
  const bool cubic = hasTapsPerOutput(resizing, kCubicTaps);
  const bool isPlane = resizing.axisCount == 2 && holdsFloats(problem.input.type);
  auto kernel = nearest ? resizeByMoving<kWidth> : resizeByTaps<kWidth>;
  if (isPlane && nearest) {
    kernel = withFloatType(problem.input.type,
                           [](auto type) { return &resizeNearest<kWidth, decltype(type)::value>; });
    groupAlong(views, resizing.axes[0].axis, kNearestRowsPerThread);
  } else if (isPlane && (cubic || hasTapsPerOutput(resizing, 2))) {
    kernel = withFloatType(problem.input.type, [cubic](auto type) {
      constexpr ElementType kType = decltype(type)::value;
      return cubic ? &resizeBicubic<kWidth, kType> : &resizeBilinear<kWidth, kType>;
    });
    problem.rowsPerThread =
        rowsPerThreadFor(gpu, countAlong(views[kOutput]), problem.axes[0].outputSize, kWidth > 1);
    groupAlong(views, resizing.axes[0].axis, problem.rowsPerThread);
  }
  problem.walk = walkOver(views);
  return launch(gpu, stream, threadForEach(problem.walk.count), kernel, problem);
}

}  // namespace

cudaError_t resize(const Gpu& gpu, cudaStream_t stream, const Resizing& resizing,
                   const TensorView& input, const TensorView& output) {
  const int fastest = fastestAxis(output);
  if (hasTapsPerOutput(resizing, 1) && movesBytesBy(output, fastest, kWordBytes) &&
      movesBytesBy(input, fastest, kWordBytes) &&
      std::none_of(resizing.axes, resizing.axes + resizing.axisCount,
                   [&](const ResizeAxis& axis) { return axis.axis == fastest; })) {
    return resize(gpu, stream, resizing, inWords(input, fastest), inWords(output, fastest));
  }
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
