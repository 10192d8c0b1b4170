// Pooling, with a thread for each output element or pack of channels.
#include "bytes.cuh"
#include "elements.cuh"
#include "kernels/pool.hpp"

namespace saker::kernels {
namespace {

constexpr int kSpatialAxes = 3;
enum Role { kOutput, kInput, kFirstPosition, kRoles = kFirstPosition + kSpatialAxes };

// The taps [first, end) of a window lie in the input, and `padded` in it or its padding.
struct Taps {
  int start;  // the position of tap 0
  int first;
  int end;
  int padded;
};

struct SlidingAxis {
  PoolAxis window;
  Divisor dilation;
  int size = 1;
  int32_t stride = 0;

  __device__ __forceinline__ int startOf(int output) const {
    return output * window.stride - window.padBegin;
  }

  __device__ __forceinline__ Taps tapsOf(int output) const {
    const int start = startOf(output);
    const auto before = [&](int limit) {
      const uint32_t taps = dilation.divide(max(limit - start, 0) + window.dilation - 1);
      return min(static_cast<int>(taps), window.kernel);
    };
    return {start, before(0), before(size), before(size + window.padEnd)};
  }

  __device__ __forceinline__ int32_t offsetOf(const Taps& taps, int tap) const {
    return (taps.start + tap * window.dilation) * stride;
  }
};

struct PoolProblem {
  Place input;
  Place output;
  Walk<kRoles> walk;
  SlidingAxis axes[kSpatialAxes];  // depth, height, width
  bool countPadding;
  int outputRows;  // for averageSliding
  int32_t outputRowStride;

  template <int kWidth>
  __device__ __forceinline__ void divideByTerms(float (&sums)[kWidth], const Taps& depth,
                                                const Taps& height, const Taps& width) const {
    const auto terms = [&](const Taps& taps) {
      return static_cast<float>(countPadding ? taps.padded : taps.end - taps.first);
    };
    const float share = 1 / fmaxf(terms(depth) * terms(height) * terms(width), 1);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] *= share;
  }
};

template <int kWidth, bool kAverage>
__global__ void __launch_bounds__(kBlockThreads)
    poolAnyWindow(const __grid_constant__ PoolProblem p) {
  constexpr int kLoadsInFlight = 4;
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const Taps depth = p.axes[0].tapsOf(at[kFirstPosition]);
  const Taps height = p.axes[1].tapsOf(at[kFirstPosition + 1]);
  const Taps width = p.axes[2].tapsOf(at[kFirstPosition + 2]);
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  float results[kWidth];
  setAll(results, kAverage ? 0.0F : -INFINITY);
  for (int z = depth.first; z < depth.end; ++z) {
    for (int y = height.first; y < height.end; ++y) {
      const int32_t row = at[kInput] + p.axes[0].offsetOf(depth, z) + p.axes[1].offsetOf(height, y);
      for (int x = width.first; x < width.end; x += kLoadsInFlight) {
        Floats<kWidth> stored[kLoadsInFlight];
#pragma unroll
        for (int k = 0; k < kLoadsInFlight; ++k) {
          if (x + k < width.end) stored[k].fetch(p.input, row + p.axes[2].offsetOf(width, x + k));
        }
#pragma unroll
        for (int k = 0; k < kLoadsInFlight; ++k) {
          if (x + k >= width.end) break;
          float values[kWidth];
          stored[k].unpack(p.input.type, values);
#pragma unroll
          for (int i = 0; i < kWidth; ++i) {
            results[i] = kAverage ? results[i] + values[i] : larger(results[i], values[i]);
          }
        }
      }
    }
  }
  if constexpr (kAverage) p.divideByTerms(results, depth, height, width);
  Floats<kWidth>::store(p.output, at[kOutput], results);
}

// Leaves the compiler enough registers to have a whole window's loads in flight.
constexpr int kUnrolledBlocks = 4;

template <int kSide>
__global__ void __launch_bounds__(kBlockThreads, kUnrolledBlocks)
    averageHalves(const __grid_constant__ PoolProblem p) {
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const Taps height = p.axes[1].tapsOf(at[kFirstPosition + 1]);
  const Taps width = p.axes[2].tapsOf(at[kFirstPosition + 2]);
  const Taps depth = p.axes[0].tapsOf(at[kFirstPosition]);
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  Floats<kPackSize> stored[kSide * kSide] = {};
#pragma unroll
  for (int tap = 0; tap < kSide * kSide; ++tap) {
    const int y = tap / kSide;
    const int x = tap % kSide;
    if (y < height.first || y >= height.end || x < width.first || x >= width.end) continue;
    stored[tap].fetch({p.input.data, ElementType::Float16},
                      at[kInput] + p.axes[0].offsetOf(depth, 0) + p.axes[1].offsetOf(height, y) +
                          p.axes[2].offsetOf(width, x));
  }
  float sums[kPackSize] = {};
#pragma unroll
  for (const Floats<kPackSize>& pack : stored) addWeighted(sums, pack, ElementType::Float16, 1);
  p.divideByTerms(sums, depth, height, width);
  Floats<kPackSize>::store(p.output, at[kOutput], sums);
}

// Windows of 3x3 at stride 1 overlap, so a thread takes several rows and sums each input row once.
constexpr int kSlidingSide = 3;
constexpr int kSlidingRows = 4;

__global__ void __launch_bounds__(kBlockThreads, kUnrolledBlocks)
    averageSliding(const __grid_constant__ PoolProblem p) {
  constexpr int kInputRows = kSlidingRows + kSlidingSide - 1;
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const SlidingAxis& down = p.axes[1];
  const int firstRow = at[kFirstPosition + 1];
  const Taps width = p.axes[2].tapsOf(at[kFirstPosition + 2]);
  const Taps depth = p.axes[0].tapsOf(at[kFirstPosition]);
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  Floats<kPackSize> stored[kInputRows][kSlidingSide] = {};
#pragma unroll
  for (int tap = 0; tap < kInputRows * kSlidingSide; ++tap) {
    const int y = down.startOf(firstRow) + tap / kSlidingSide;
    const int x = tap % kSlidingSide;
    if (y < 0 || y >= down.size || x < width.first || x >= width.end) continue;
    stored[tap / kSlidingSide][x].fetch(
        {p.input.data, ElementType::Float16},
        at[kInput] + p.axes[0].offsetOf(depth, 0) + y * down.stride + p.axes[2].offsetOf(width, x));
  }
  float rows[kInputRows][kPackSize] = {};
#pragma unroll
  for (int y = 0; y < kInputRows; ++y) {
#pragma unroll
    for (const Floats<kPackSize>& pack : stored[y])
      addWeighted(rows[y], pack, ElementType::Float16, 1);
    const int row = y - (kSlidingSide - 1);
    if (row < 0 || firstRow + row >= p.outputRows) continue;
    float sums[kPackSize];
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) sums[i] = rows[row][i] + rows[row + 1][i] + rows[y][i];
    p.divideByTerms(sums, depth, down.tapsOf(firstRow + row), width);
    storePack(p.output.data, ElementType::Float16, at[kOutput] + row * p.outputRowStride, sums);
  }
}

// The largest of each element over the vectors that it has taken.
struct MostHalves {
  static constexpr int kElementBytes = 2;
  uint4 most;

  __device__ __forceinline__ explicit MostHalves(ElementType /*type*/) {}

  __device__ __forceinline__ void take(const uint4& bits, bool isFirst) {
    auto* mine = reinterpret_cast<__half2*>(&most);
    const auto* pairs = reinterpret_cast<const __half2*>(&bits);
#pragma unroll
    for (int i = 0; i < kPackSize / 2; ++i)
      mine[i] = isFirst ? pairs[i] : __hmax2_nan(mine[i], pairs[i]);
  }

  __device__ __forceinline__ uint4 result() const { return most; }
};

struct MostBFloats : MostHalves {
  using MostHalves::MostHalves;

  __device__ __forceinline__ void take(const uint4& bits, bool isFirst) {
    const auto larger = [](uint32_t a, uint32_t b) {
#if __CUDA_ARCH__ >= 800
      asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
#endif
      return a;
    };
    most = isFirst ? bits
                   : uint4{larger(most.x, bits.x), larger(most.y, bits.y), larger(most.z, bits.z),
                           larger(most.w, bits.w)};
  }
};

// A maximum of 16-bit numbers is one instruction, and goes by their high bytes.
struct MostBytes {
  static constexpr int kElementBytes = 1;
  uint32_t signs;
  uint32_t odd[4] = {};
  uint32_t even[4] = {};

  __device__ __forceinline__ explicit MostBytes(ElementType type) : signs(signBitsOf(type)) {}

  __device__ __forceinline__ void take(const uint4& bits, bool /*isFirst*/ = false) {
    const uint32_t words[] = {bits.x ^ signs, bits.y ^ signs, bits.z ^ signs, bits.w ^ signs};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      odd[i] = __vmaxu2(odd[i], words[i]);
      even[i] = __vmaxu2(even[i], words[i] << 8);
    }
  }

  __device__ __forceinline__ uint4 result() const {
    const auto word = [&](int i) { return __byte_perm(odd[i], even[i], 0x3715) ^ signs; };
    return {word(0), word(1), word(2), word(3)};
  }
};

template <bool kInVectors>
__global__ void __launch_bounds__(kBlockThreads)
    maxPoolBytes(const __grid_constant__ PoolProblem p) {
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const Taps depth = p.axes[0].tapsOf(at[kFirstPosition]);
  const Taps height = p.axes[1].tapsOf(at[kFirstPosition + 1]);
  const Taps width = p.axes[2].tapsOf(at[kFirstPosition + 2]);
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  MostBytes most(p.input.type);
  for (int z = depth.first; z < depth.end; ++z) {
    for (int y = height.first; y < height.end; ++y) {
      const uint8_t* row = static_cast<const uint8_t*>(p.input.data) + at[kInput] +
                           p.axes[0].offsetOf(depth, z) + p.axes[1].offsetOf(height, y);
      for (int x = width.first; x < width.end; ++x) {
        const uint8_t* from = row + p.axes[2].offsetOf(width, x);
        most.take(kInVectors ? *reinterpret_cast<const uint4*>(from) : uint4{*from});
      }
    }
  }
  uint8_t* to = static_cast<uint8_t*>(p.output.data) + at[kOutput];
  if constexpr (kInVectors) {
    *reinterpret_cast<uint4*>(to) = most.result();
  } else {
    *to = static_cast<uint8_t>(most.result().x);
  }
}

// A tap in the padding moves to the nearest element, which its window holds anyway. So there is no
// branch, and all loads are in flight together.
template <class Most, int kDepth, int kSide>
__global__ void __launch_bounds__(kBlockThreads, kUnrolledBlocks)
    maxPoolVectors(const __grid_constant__ PoolProblem p) {
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const auto offsetOf = [&](int axis, int tap) {
    const SlidingAxis& along = p.axes[axis];
    const int position = along.startOf(at[kFirstPosition + axis]) + tap;
    return min(max(position, 0), along.size - 1) * along.stride;
  };
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  const auto vectorAt = [](const Place& place, int32_t offset) -> uint4& {
    return *reinterpret_cast<uint4*>(static_cast<char*>(place.data) +
                                     int64_t{offset} * Most::kElementBytes);
  };
  Most most(p.input.type);
#pragma unroll
  for (int tap = 0; tap < kDepth * kSide * kSide; ++tap) {
    const int32_t offset = offsetOf(0, tap / (kSide * kSide)) + offsetOf(1, tap / kSide % kSide) +
                           offsetOf(2, tap % kSide);
    const uint4 bits = vectorAt(p.input, at[kInput] + offset);
    most.take(bits, tap == 0);
  }
  vectorAt(p.output, at[kOutput]) = most.result();
}

struct IndexProblem {
  PoolProblem pool;
  Walk<2> planes;  // numbers the threads as the pool's walk does
  int32_t planeSize;
  int32_t pixelSteps[kSpatialAxes];
};

__global__ void __launch_bounds__(kBlockThreads)
    locateMaxima(const __grid_constant__ IndexProblem problem) {
  const PoolProblem& p = problem.pool;
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const Taps taps[] = {p.axes[0].tapsOf(at[kFirstPosition]),
                       p.axes[1].tapsOf(at[kFirstPosition + 1]),
                       p.axes[2].tapsOf(at[kFirstPosition + 2])};
  const auto pixelsOf = [&](int axis, int tap) {
    return (taps[axis].start + tap * p.axes[axis].window.dilation) * problem.pixelSteps[axis];
  };
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  float most = 0;
  int32_t best = -1;
  for (int z = taps[0].first; z < taps[0].end; ++z) {
    for (int y = taps[1].first; y < taps[1].end; ++y) {
      const int32_t row =
          at[kInput] + p.axes[0].offsetOf(taps[0], z) + p.axes[1].offsetOf(taps[1], y);
      for (int x = taps[2].first; x < taps[2].end; ++x) {
        const float value =
            loadFloat(p.input.data, p.input.type, row + p.axes[2].offsetOf(taps[2], x));
        if (best >= 0 && (most != most || value <= most)) continue;
        most = value;
        best = pixelsOf(0, z) + pixelsOf(1, y) + pixelsOf(2, x);
      }
    }
  }
  static_cast<int64_t*>(p.output.data)[at[kOutput]] =
      problem.planes.at(threadInGrid())[1] * problem.planeSize + max(best, 0);
}

using PoolKernel = void (*)(PoolProblem);

template <int kDepth, int kSide>
PoolKernel maxPoolOf(ElementType type) {
  if (type == ElementType::BFloat16) return maxPoolVectors<MostBFloats, kDepth, kSide>;
  return holdsBytes(type) ? maxPoolVectors<MostBytes, kDepth, kSide>
                          : maxPoolVectors<MostHalves, kDepth, kSide>;
}

// Null unless there is an unrolled kernel for the window.
PoolKernel unrolledKernel(const PoolProblem& p, bool average) {
  const ElementType type = p.input.type;
  bool fits = (average ? type == ElementType::Float16 : type != ElementType::Float32) &&
              p.output.type == type;
  for (const SlidingAxis& axis : p.axes) {
    const PoolAxis& window = axis.window;
    fits = fits && window.dilation == 1 && window.padBegin < window.kernel &&
           window.padEnd < window.kernel;
  }
  const int depth = p.axes[0].window.kernel;
  const int side = p.axes[1].window.kernel;
  if (!fits || side != p.axes[2].window.kernel) return nullptr;
  if (depth == 1 && side == 2) return average ? averageHalves<2> : maxPoolOf<1, 2>(type);
  if (depth == 1 && side == 3) return average ? averageHalves<3> : maxPoolOf<1, 3>(type);
  if (average) return nullptr;
  if (depth == 1 && side == 5) return maxPoolOf<1, 5>(type);
  if (depth == 2 && side == 2) return maxPoolOf<2, 2>(type);
  return nullptr;
}

PoolKernel chooseKernel(const PoolProblem& problem, bool average, bool inPacks) {
  if (holdsBytes(problem.input.type)) {
    const PoolKernel unrolled = inPacks ? unrolledKernel(problem, false) : maxPoolBytes<false>;
    return unrolled != nullptr ? unrolled : maxPoolBytes<true>;
  }
  if (!inPacks) return average ? poolAnyWindow<1, true> : poolAnyWindow<1, false>;
  if (const PoolKernel unrolled = unrolledKernel(problem, average)) return unrolled;
  return average ? poolAnyWindow<kPackSize, true> : poolAnyWindow<kPackSize, false>;
}

PoolProblem problemOf(const Pooling& pooling, const TensorView& input, const TensorView& output,
                      bool inPacks, int rowsPerThread = 1) {
  PoolProblem problem{placeOf(input), placeOf(output)};
  problem.countPadding = pooling.countPadding;
  Views<kRoles> views{output, input};
  for (int axis = 2; axis < input.rank; ++axis) {
    const int slot = kSpatialAxes - (input.rank - axis);
    const PoolAxis& window = pooling.axes[axis - 2];
    problem.axes[slot] = {window, Divisor(window.dilation), static_cast<int>(input.sizes[axis]),
                          static_cast<int32_t>(input.strides[axis])};
    views[kInput].strides[axis] = 0;
    views[kFirstPosition + slot] = positionAlong(axis);
  }
  if (inPacks) groupAlong(views, 1, holdsBytes(input.type) ? kVectorBytes : kPackSize);
  if (rowsPerThread > 1) {
    const int axis = input.rank - 2;
    problem.outputRows = static_cast<int>(output.sizes[axis]);
    problem.outputRowStride = static_cast<int32_t>(output.strides[axis]);
    groupAlong(views, axis, rowsPerThread);
  }
  problem.walk = walkOver(views);
  return problem;
}

}  // namespace

cudaError_t pool(const Gpu& gpu, cudaStream_t stream, const Pooling& pooling,
                 const TensorView& input, const TensorView& output) {
  const bool inPacks = packAxis(output, input) == 1 || (movesBytesBy(output, 1, kVectorBytes) &&
                                                        movesBytesBy(input, 1, kVectorBytes));
  PoolProblem problem = problemOf(pooling, input, output, inPacks);
  PoolKernel kernel = chooseKernel(problem, pooling.average, inPacks);
  constexpr int64_t kThreadsThatFill = 512;  // a multiprocessor
  if (kernel == averageHalves<kSlidingSide> && problem.axes[1].window.stride == 1 &&
      problem.walk.count >= kThreadsThatFill * gpu.multiprocessors) {
    kernel = averageSliding;
    problem = problemOf(pooling, input, output, inPacks, kSlidingRows);
  }
  return launch(gpu, stream, threadForEach(problem.walk.count), kernel, problem);
}

cudaError_t poolIndices(const Gpu& gpu, cudaStream_t stream, const Pooling& pooling,
                        bool columnMajor, const TensorView& input, const TensorView& indices) {
  IndexProblem problem{problemOf(pooling, input, indices, false),
                       walkOver<2>({indices, numbering(input, axisBit(0) | axisBit(1))}), 1};
  for (int i = 0; i < kSpatialAxes; ++i) {
    const int axis = columnMajor ? i : kSpatialAxes - 1 - i;
    problem.pixelSteps[axis] = problem.planeSize;
    problem.planeSize *= problem.pool.axes[axis].size;
  }
  return launch(gpu, stream, threadForEach(problem.planes.count), locateMaxima, problem);
}

}  // namespace saker::kernels
