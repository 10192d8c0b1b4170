// A convolution of an image and the max pooling after it. The product is transposed: its rows are
// 64 filters, which stay in registers, and its columns are the pixels of one line of a strip. A
// block goes down the strip, and keeps the maximum of a window's lines in registers too. While
// tensor cores work on a line, it brings in the next and pools the last along its width.
#include <array>

#include "convolution/ahead.cuh"
#include "convolution/hopper/stem_lines.cuh"
#include "convolution/hopper/stem_pooling.cuh"

namespace saker::kernels::convolution::stem {
namespace {

// A thread's share of a block's filters.
template <int kSteps>
struct Filters {
  static constexpr int kVectors = (kSteps + 1) / 2;  // of one filter
  uint32_t weights[2 * kVectors][4];
  float bias[2];

  // Rows beyond the last filter repeat it.
  __device__ __forceinline__ explicit Filters(const Arguments& arguments) {
    const Results& results = arguments.results;
    const int upper =
        blockIdx.y * kBlockRows + threadIdx.x / kWarpSize * kWarpRows + threadIdx.x % kWarpSize / 4;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int filter = min(upper + 8 * row, results.channels - 1);
      bias[row] = results.bias != nullptr ? results.bias[filter] : 0;
      const uint4* vectors = arguments.weights + filter * kVectors * 4 + threadIdx.x % 4;
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        const uint4 words = vectors[4 * i];
        weights[2 * i][row] = words.x;
        weights[2 * i][2 + row] = words.y;
        weights[2 * i + 1][row] = words.z;
        weights[2 * i + 1][2 + row] = words.w;
      }
    }
  }
};

// For `count` pooled lines of a strip, from `pooled` on.
template <ElementType kType, int kTaps, int kPixels, int kSteps>
__device__ __forceinline__ void goDown(const Arguments& arguments, const Filters<kSteps>& filters,
                                       LineRing<kType, kTaps, kPixels>& ring, uint32_t maxima,
                                       const Pixel& pooled, int count) {
  const ConvolutionAxis& pool = arguments.poolHeight;
  const int stride = arguments.height.stride;
  const ImageColumns image(arguments, pooled.image,
                           firstUnder(arguments.poolWidth, pooled.at[kWidth]) + threadIdx.x,
                           ring.hasVector());
  int line = firstUnder(pool, pooled.at[kHeight]);
  const int endLine = endUnder(pool, pooled.at[kHeight] + count - 1);
  PixelPair coming[kMostStride];
  const auto loadAddedBy = [&](int later) {
    image.load((later - 1) * stride - arguments.height.pad + kTaps, later < endLine ? stride : 0,
               coming);
  };
  PixelPair window[kTaps];
  image.load(line * stride - arguments.height.pad, kTaps, window);
  loadAddedBy(line + 1);
  ring.store(0, window);
  fenceAsyncProxy();
  __syncthreads();

  float sums[kPixels / 2] = {};
  Pixel waiting = pooled;  // whose maxima are in shared memory, if `waits`
  bool waits = false;
#pragma unroll 1
  for (int y = pooled.at[kHeight]; y < pooled.at[kHeight] + count; ++y) {
    // A window's first line may be the last of the one before, whose sums are still there.
    const bool overlaps = firstUnder(pool, y) < line;
    uint32_t most[kPixels / 4];
#pragma unroll
    for (int i = 0; i < kPixels / 4; ++i) {
      most[i] = overlaps ? packAs(kType, sums[2 * i], sums[2 * i + 1])
                         : packAs(kType, -INFINITY, -INFINITY);
    }
#pragma unroll 1
    do {
#pragma unroll
      for (int i = 0; i < kPixels / 2; ++i) sums[i] = filters.bias[i / 2 % 2];
      computeNow(sums);
      beginProducts();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        multiplyAddHeld<kType>(
            sums, filters.weights[step],
            ring.descriptorOf(step / stepsAcross(kTaps), step % stepsAcross(kTaps)));
      }
      commitProducts();
      ring.store(kTaps, coming);
      fenceAsyncProxy();
      loadAddedBy(line + 2);
      if (waits) poolAcross<kType, kPixels>(arguments, maxima, waiting);
      waits = false;
      ring.advance();
      waitForProducts<0>();
      computeNow(sums);
      if (line < pool.input) {  // the last window may have no line of its own
#pragma unroll
        for (int i = 0; i < kPixels / 4; ++i)
          most[i] = largerOf<kType>(most[i], packAs(kType, sums[2 * i], sums[2 * i + 1]));
      }
      __syncthreads();
    } while (++line < endUnder(pool, y));
    storeMaxima(maxima, most);
    waiting.at[kHeight] = y;
    waits = true;
    __syncthreads();
  }
  poolAcross<kType, kPixels>(arguments, maxima, waiting);
}

// Blocks along y take further filters.
template <ElementType kType, int kTaps, int kPixels>
__global__ void __launch_bounds__(kWarpgroupThreads, residentBlocks(kTaps, kPixels))
    pooledStem(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kStageAlignment) char memory[];
  releaseNextKernel();
  LineRing<kType, kTaps, kPixels> ring(arguments, sharedAddressOf(memory));
  Filters<kTaps * stepsAcross(kTaps)> filters(arguments);
  const int block = blockIdx.x;
  int first = block * arguments.linesPerBlock + min(block, arguments.longerBlocks);
  const int end = first + arguments.linesPerBlock + (block < arguments.longerBlocks ? 1 : 0);
  waitForEarlierKernels();
#pragma unroll 1
  while (first < end) {
    uint32_t index = first;
    const int y = arguments.stripLines.split(index);
    const int x = arguments.strips.split(index) * arguments.stripPixels;
    const int count = min(end - first, arguments.poolHeight.output - y);
    goDown(arguments, filters, ring, sharedAddressOf(memory) + ring.kBytes,
           {static_cast<int>(index), {0, y, x}}, count);
    first += count;
  }
}

struct Instance {
  int taps;
  int stripWidth;
  size_t sharedBytes;
  void (*half)(Arguments);
  void (*bfloat)(Arguments);
};

template <int kTaps, int kPixels>
constexpr Instance instance() {
  return {kTaps, kPixels,
          LineRing<ElementType::Float16, kTaps, kPixels>::kBytes + kPixels * kMaximaPitch,
          pooledStem<ElementType::Float16, kTaps, kPixels>,
          pooledStem<ElementType::BFloat16, kTaps, kPixels>};
}

template <int... kIndex>
constexpr auto instances(std::integer_sequence<int, kIndex...> /*all*/) {
  constexpr int kWidths = std::size(kStripWidths);
  return std::array{instance<kWindows[kIndex / kWidths], kStripWidths[kIndex % kWidths]>()...};
}

}  // namespace

cudaError_t launchKernel(const Gpu& gpu, const Arguments& arguments, ElementType type,
                         int stripWidth, dim3 grid, cudaStream_t stream) {
  constexpr int kCount = std::size(kWindows) * std::size(kStripWidths);
  for (const Instance& each : instances(std::make_integer_sequence<int, kCount>())) {
    if (each.taps != arguments.width.taps || each.stripWidth != stripWidth) continue;
    return launch(gpu, stream, {grid, dim3(kWarpgroupThreads), each.sharedBytes},
                  type == ElementType::Float16 ? each.half : each.bfloat, arguments);
  }
  return cudaErrorInvalidConfiguration;
}

}  // namespace saker::kernels::convolution::stem
