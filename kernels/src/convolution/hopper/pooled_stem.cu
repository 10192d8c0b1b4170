// A convolution of an image and the max pooling after it. A block converts a patch of the image to
// interleaved float16, takes the rows of its products from there, and pools the results in shared
// memory. While one block of a multiprocessor loads or pools, the other multiplies.
#include "convolution/ahead.cuh"
#include "convolution/hopper/block.cuh"
#include "convolution/hopper/stem_patch.cuh"
#include "convolution/hopper/wgmma.cuh"
#include "convolution/results.cuh"

namespace saker::kernels::convolution::stem {

namespace {

// The dynamic shared memory.
struct Shared {
  uint4* weights;
  float* bias;
  uint4* middle;
  uint32_t* patch;

  __device__ __forceinline__ Shared(const Arguments& arguments, int steps, uint4* memory)
      : weights(memory),
        bias(reinterpret_cast<float*>(weights + steps * kStepVectors)),
        middle(reinterpret_cast<uint4*>(bias + kColumns)),
        patch(reinterpret_cast<uint32_t*>(middle + arguments.middleVectors())) {}
};

// Columns beyond the last are zeros.
template <int kSteps>
__device__ __forceinline__ void requestWeights(const Arguments& arguments, const Shared& shared) {
  const int vector = blockIdx.y * kStepVectors + threadIdx.x % kStepVectors;
  const bool present = vector < arguments.stepVectors;
  for (int step = threadIdx.x / kStepVectors; step < kSteps; step += kThreads / kStepVectors) {
    const uint4* to = shared.weights + step * kStepVectors + threadIdx.x % kStepVectors;
    const uint4* from = arguments.weights + (present ? step * arguments.stepVectors + vector : 0);
    copyPiece<sizeof(uint4)>(__cvta_generic_to_shared(to), from, present);
  }
}

// Of a pixel's vectors in shared memory, a thread's two are neighbours.
__device__ __forceinline__ int channelOfVector(int vector) {
  return vector % kGroups * kColumnGroup + vector / kGroups * kPackSize;
}

template <int kSteps>
__device__ __forceinline__ void computeMiddle(const Arguments& arguments, const Shared& shared) {
  constexpr int kBlocks = kColumns / 8;
  constexpr int kGroupBlocks = kBlocks / kGroups;
  const Rectangle& span = arguments.tiling.span;
  const int quarter = threadIdx.x % 4;
  const int runs[] = {arguments.runOffsets[quarter], arguments.runOffsets[quarter + 4]};
  const int rowStep = arguments.axes[kHeight].stride * arguments.patchPitch;
  const int columnStep = arguments.axes[kWidth].stride * arguments.pixelHalves / 2;
  const uint32_t weights = descriptorAddress(__cvta_generic_to_shared(shared.weights));
  const int rowInBlock =
      threadIdx.x % kWarpgroupThreads / kWarpSize * kWarpRows + threadIdx.x % kWarpSize / 4;
  // The shuffle tells the compiler that whole warps branch together.
  const int warpgroup = __shfl_sync(~0U, threadIdx.x / kWarpgroupThreads, 0);
#pragma unroll 1
  for (int first = warpgroup * kBlockRows; first < span.pixels; first += 2 * kBlockRows) {
    const int upperRow = first + rowInBlock;
    uint32_t rows[kSteps][4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Pixel within = span.locate({}, min(upperRow + i % 2 * 8, span.pixels - 1));
      const uint32_t* run = shared.patch + within.at[kHeight] * rowStep +
                            within.at[kWidth] * columnStep + runs[i / 2];
#pragma unroll
      for (int step = 0; step < kSteps; ++step) rows[step][i] = run[step];
    }
    float sums[4 * kBlocks];
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const int channel = channelOfVector(quarter * kGroups + block / kGroupBlocks);
      const float2 bias =
          reinterpret_cast<const float2*>(shared.bias + channel)[block % kGroupBlocks];
      sums[4 * block] = sums[4 * block + 2] = bias.x;
      sums[4 * block + 1] = sums[4 * block + 3] = bias.y;
    }
    computeNow(rows);
    computeNow(sums);
    beginProducts();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      multiplyAddHeld(sums, rows[step],
                      descriptor(weights + step * kStepVectors, descriptorLayout(kStepBytes)));
    }
    commitProducts();
    waitForProducts<0>();
    computeNow(sums);
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      const int row = i / kGroups;
      const auto word = [&](int block) {
        const float* pair = &sums[4 * (i % kGroups * kGroupBlocks + block) + 2 * row];
        return packHalves(pair[0], pair[1]);
      };
      shared.middle[(upperRow + 8 * row) * kMiddlePitch + quarter * kGroups + i % kGroups] = {
          word(0), word(1), word(2), word(3)};
    }
  }
}

using Pairs = Vector<__half2, kPackSize / 2>;

__device__ __forceinline__ Pairs mostOf(Pairs most, const Pairs& second, const Pairs& third) {
  static_assert(kPoolTaps == 3);
#pragma unroll
  for (int i = 0; i < kPackSize / 2; ++i)
    most.words[i] = __hmax2_nan(__hmax2_nan(most.words[i], second.words[i]), third.words[i]);
  return most;
}

// The clamp comes after the maximum, with which it commutes.
__device__ __forceinline__ void clampAndStore(const Results& results,
                                              const Destination& destination, Pairs pairs) {
  // As in clampedUnlessInfinite. Each channel has read all of the input, so two stand for all.
  pairs.words[0] = __hfma2(pairs.words[0], __float2half2_rn(0), pairs.words[0]);
  if (__builtin_expect(results.output.inHalfPacks(), true)) {
#pragma unroll
    for (__half2& pair : pairs.words) {
      pair =
          __hmin2_nan(__hmax2_nan(pair, __float2half2_rn(results.a)), __float2half2_rn(results.b));
    }
    *reinterpret_cast<uint4*>(static_cast<__half*>(results.output.data) + destination.output) =
        reinterpret_cast<const uint4&>(pairs);
    return;
  }
  float values[kPackSize];
  unpackHalves(reinterpret_cast<const uint4&>(pairs), values);
  reportUnlessFinite(results, totalOf(values));
#pragma unroll
  for (float& value : values) value = clamped(results, value);
  storeResults(results, destination, values);
}

// A tap outside the window or the image reads the nearest inside, which changes no maximum.
__device__ __forceinline__ void poolMiddle(const Arguments& arguments, int tile,
                                           const Shared& shared) {
  const PairTiling& tiling = arguments.tiling;
  const Strip strip(arguments.pooling, threadIdx.x / kPixelVectors);
  const int vector = threadIdx.x % kPixelVectors;
  const int channel = blockIdx.y * kColumns + channelOfVector(vector);
  Pixel pixel = tiling.firstPixelOf(tile);
  const Pixel spanCorner = cornerOf(tiling.axes, pixel);
  const int end = min(pixel.at[kHeight] + strip.end, tiling.axes[kHeight].output);
  pixel.at[kWidth] += strip.column;
  pixel.at[kHeight] += strip.begin;
  if (channel >= arguments.results.channels || pixel.at[kWidth] >= tiling.axes[kWidth].output)
    return;
  const auto inSpan = [&](int axis, int tap) {
    const ConvolutionAxis& along = tiling.axes[axis];
    const int at = pixel.at[axis] * along.stride - along.pad + min(tap, along.taps - 1);
    return min(max(at, 0), along.input - 1) - spanCorner.at[axis];
  };
  const uint4* columns[kPoolTaps];
#pragma unroll
  for (int tap = 0; tap < kPoolTaps; ++tap) {
    columns[tap] = shared.middle + inSpan(kWidth, tap) * kMiddlePitch + vector;
  }
  const int linePitch = tiling.span.width.value * kMiddlePitch;
  const auto mostOfLine = [&](int line) {
    const auto at = [&](int tap) {
      const uint4 bits = columns[tap][line * linePitch];
      return reinterpret_cast<const Pairs&>(bits);
    };
    return mostOf(at(0), at(1), at(2));
  };
  // A window's last line is often the next one's first.
  int lastLine = -1;
  Pairs last{};
#pragma unroll 1
  for (; pixel.at[kHeight] < end; ++pixel.at[kHeight]) {
    Pairs first = last;
    if (const int line = inSpan(kHeight, 0); line != lastLine) first = mostOfLine(line);
    lastLine = inSpan(kHeight, 2);
    last = mostOfLine(lastLine);
    const Pairs most = mostOf(first, mostOfLine(inSpan(kHeight, 1)), last);
    clampAndStore(arguments.results, Destination(arguments.results, pixel, channel), most);
  }
}

// Blocks along y take further output channels.
template <class Element, int kSteps>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    pooledStem(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kStageAlignment) uint4 memory[];
  releaseNextKernel();
  const Shared shared(arguments, kSteps, memory);
  requestWeights<kSteps>(arguments, shared);
  float bias[1];
  loadBias(arguments.results, blockIdx.y * kColumns + threadIdx.x, bias);
  if (arguments.pixelHalves > arguments.channels) {
    const int words = arguments.patch.height * arguments.patchPitch;
    for (int word = threadIdx.x; word < words; word += kThreads) shared.patch[word] = 0;
    __syncthreads();
  }
  waitForEarlierKernels();
  const int tiles = arguments.tiling.tiles;
#pragma unroll 1
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    PatchStrip<Element>(arguments, tile).copyTo(shared.patch);
    if (tile + gridDim.x < tiles) PatchStrip<Element>(arguments, tile + gridDim.x).prefetch();
    if (tile == blockIdx.x) {
      if (threadIdx.x < kColumns) shared.bias[threadIdx.x] = *bias;
      waitForPieces();
      fenceAsyncProxy();
    }
    __syncthreads();
    computeMiddle<kSteps>(arguments, shared);
    __syncthreads();
    poolMiddle(arguments, tile, shared);
  }
}

template <class Element>
auto kernelFor(int steps) {
  if (steps == kRunLengths[0]) return pooledStem<Element, kRunLengths[0]>;
  return steps == kRunLengths[1] ? pooledStem<Element, kRunLengths[1]>
                                 : pooledStem<Element, kRunLengths[2]>;
}

}  // namespace

cudaError_t launchKernel(const Gpu& gpu, const Arguments& arguments, dim3 grid,
                         cudaStream_t stream) {
  const auto kernel = arguments.inputType == ElementType::Float16
                          ? kernelFor<__half>(arguments.steps)
                          : kernelFor<float>(arguments.steps);
  return launch(gpu, stream, {grid, dim3(kThreads), static_cast<size_t>(arguments.sharedBytes())},
                kernel, arguments);
}

}  // namespace saker::kernels::convolution::stem
