// Squeeze and excite. In both kernels a block has a slab of channels for a part of one image. The
// first layer is linear, so the first kernel applies it to its own sums. The second adds those
// shares up, and works out just the gates of its slab.
#include <algorithm>

#include "convolution/families.hpp"
#include "convolution/gates.cuh"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"
#include "launch.cuh"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kThreadShift = 7;
constexpr int kThreads = 1 << kThreadShift;
constexpr int kMostSlabVectors = 8;
constexpr int kMostSlabChannels = kMostSlabVectors * kVectorChannels;
constexpr int kLoadsInFlight = 4;

struct Dense {
  const uint4* weights;
  Results results;  // for the bias and the activation
};

// The grid is slabs by parts by images.
struct Arguments {
  Divisor slabVectors;
  int partPixels;
  int pixels;
  int channels;
  Divisor hidden;  // padded to whole vectors
  int shares;      // that the first kernel leaves for each image
  PixelWalk walk;
  Strides strides;
  const __half* input;
  float* workspace;
  Dense layer;
  Results results;
  bool finishesQuickly;
};

// A thread's vector of channels, at every `step`th pixel of the block's part.
struct Share {
  int firstChannel;  // of the slab
  int slabChannels;
  int channel;
  int row;
  int step;
  int first;
  int end;

  __device__ __forceinline__ explicit Share(const Arguments& arguments) {
    const int width = arguments.slabVectors.value * kVectorChannels;
    firstChannel = blockIdx.x * width;
    slabChannels = min(width, arguments.channels - firstChannel);
    uint32_t thread = threadIdx.x;
    channel = firstChannel + arguments.slabVectors.split(thread) * kVectorChannels;
    row = thread;
    step = arguments.slabVectors.divide(kThreads);
    first = blockIdx.y * arguments.partPixels + row;
    const bool works = row < step && channel < arguments.channels;
    end = works ? min(arguments.pixels, (blockIdx.y + 1) * arguments.partPixels) : 0;
  }

  __device__ __forceinline__ static Pixel pixelAt(const Arguments& arguments, int index) {
    Pixel pixel{static_cast<int>(blockIdx.z)};
    uint32_t row = index;
    pixel.at[kWidth] = arguments.walk.sizes[kWidth].split(row);
    pixel.at[kHeight] = row;
    return pixel;
  }

  // Zeros beyond the part.
  __device__ __forceinline__ void load(const Arguments& arguments, int from,
                                       uint4 (&bits)[kLoadsInFlight]) const {
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      bits[i] = {};
      if (from + i * step >= end) continue;
      const int offset = arguments.strides.offsetOf(pixelAt(arguments, from + i * step)) + channel;
      bits[i] = *reinterpret_cast<const uint4*>(arguments.input + offset);
    }
  }
};

// The sum over i < count of term(i, column), for each of `columns`. The block's threads share each
// column as far as they go round. `take` gets the sums, and every thread calls this.
template <class Term, class Take>
__device__ __forceinline__ void sumColumns(int count, int columns, Term term, Take take) {
  __shared__ float parts[kMostHiddenUnits];
  const int shift = 32 - __clz(columns - 1);
  const int ways = max(kThreads >> shift, 1);
  __syncthreads();
#pragma unroll 1
  for (int item = threadIdx.x; item < ways << shift; item += kThreads) {
    const int column = item & ((1 << shift) - 1);
    float sum = 0;
#pragma unroll 4
    for (int i = item >> shift; i < (column < columns ? count : 0); i += ways)
      sum += term(i, column);
    parts[item] = sum;
  }
  __syncthreads();
#pragma unroll 1
  for (int column = threadIdx.x; column < columns; column += kThreads) {
    float sum = 0;
#pragma unroll 4
    for (int way = 0; way < ways; ++way) sum += parts[(way << shift) + column];
    take(column, sum);
  }
}

// Its weights are [channel][hidden].
__global__ void __launch_bounds__(kThreads)
    squeezeMaps(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kVectorBytes) __half weights[];
  __shared__ __align__(kVectorBytes) float sums[kThreads * kVectorChannels];
  __shared__ float means[kMostSlabChannels];
  releaseNextKernel();
  const Share share(arguments);
  const int hidden = arguments.hidden.value;
#pragma unroll 1
  for (int i = threadIdx.x; i < share.slabChannels * hidden / kVectorChannels; i += kThreads) {
    copyVector(sharedAddressOf(weights) + i * kVectorBytes,
               arguments.layer.weights + share.firstChannel * hidden / kVectorChannels + i);
  }
  waitForEarlierKernels();

  float own[kVectorChannels] = {};
#pragma unroll 2
  for (int pixel = share.first; pixel < share.end; pixel += kLoadsInFlight * share.step) {
    uint4 bits[kLoadsInFlight];
    share.load(arguments, pixel, bits);
#pragma unroll
    for (const uint4& each : bits) {
      float values[kVectorChannels];
      unpackHalves(each, values);
#pragma unroll
      for (int i = 0; i < kVectorChannels; ++i) own[i] += values[i];
    }
  }
  storePack(sums, ElementType::Float32, threadIdx.x * kVectorChannels, own);
  waitForCopies();
  const int width = arguments.slabVectors.value * kVectorChannels;
  sumColumns(
      share.step, share.slabChannels,
      [&](int row, int channel) { return sums[row * width + channel]; },
      [&](int channel, float sum) { means[channel] = __fdividef(sum, arguments.pixels); });
  float* shares = arguments.workspace +
                  ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * hidden;
  sumColumns(
      share.slabChannels, hidden,
      [&](int channel, int unit) {
        return means[channel] * __half2float(weights[channel * hidden + unit]);
      },
      [&](int unit, float sum) { shares[unit] = sum; });
}

struct ExciteArguments : Arguments {
  Results squeeze;
};

// Its weights are [hidden][channel].
__global__ void __launch_bounds__(kThreads, 6)
    exciteMaps(const __grid_constant__ ExciteArguments arguments) {
  extern __shared__ __align__(kVectorBytes) __half weights[];
  __shared__ float units[kMostHiddenUnits];
  __shared__ __align__(kVectorBytes) float gates[kMostSlabChannels];
  releaseNextKernel();
  const Share share(arguments);
  const int hidden = arguments.squeeze.channels;
  const int width = arguments.slabVectors.value * kVectorChannels;
#pragma unroll 1
  for (int unit = share.row;
       share.row < share.step && share.channel < arguments.channels && unit < hidden;
       unit += share.step) {
    copyVector(
        sharedAddressOf(weights + unit * width + share.channel - share.firstChannel),
        arguments.layer.weights + (unit * arguments.channels + share.channel) / kVectorChannels);
  }
  // Each bias waits where its output will be, for the same thread.
#pragma unroll 1
  for (int unit = threadIdx.x; unit < hidden; unit += kThreads) {
    units[unit] = arguments.squeeze.bias != nullptr ? arguments.squeeze.bias[unit] : 0;
  }
  float bias[1];
  loadBias(arguments.layer.results, share.firstChannel + threadIdx.x, bias);
  waitForEarlierKernels();

  uint4 bits[kLoadsInFlight];
  share.load(arguments, share.first, bits);
  const float* shares =
      arguments.workspace + blockIdx.z * arguments.shares * arguments.hidden.value;
  sumColumns(
      arguments.shares, hidden,
      [&](int i, int unit) { return shares[i * arguments.hidden.value + unit]; },
      [&](int unit, float sum) {
        units[unit] = activatedOutput(arguments.squeeze, units[unit], sum);
      });
  waitForCopies();
  sumColumns(
      hidden, share.slabChannels,
      [&](int unit, int channel) {
        return units[unit] * __half2float(weights[unit * width + channel]);
      },
      [&](int channel, float sum) {
        gates[channel] = activatedOutput(arguments.layer.results, bias[0], sum);
      });
  __syncthreads();
  if (share.first >= share.end) return;

  float own[kVectorChannels];
  loadPack(gates, ElementType::Float32, share.channel - share.firstChannel, own);
#pragma unroll 1
  for (int pixel = share.first; pixel < share.end; pixel += kLoadsInFlight * share.step) {
    float values[kLoadsInFlight][kVectorChannels];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      unpackHalves(bits[i], values[i]);
#pragma unroll
      for (int j = 0; j < kVectorChannels; ++j) values[i][j] *= own[j];
    }
    share.load(arguments, pixel + kLoadsInFlight * share.step, bits);
    finishPixels(
        arguments.results, arguments.finishesQuickly, values,
        [&](int i) { return pixel + i * share.step < share.end; },
        [&](int i) {
          return Destination(arguments.results, Share::pixelAt(arguments, pixel + i * share.step),
                             share.channel);
        });
  }
}

}  // namespace

std::vector<SqueezeExciteVariant> squeezeExciteVariants(const Gpu& gpu, const Geometry& scaling,
                                                        int hidden) {
  constexpr int kMostShares = 64;
  constexpr int kStaticBytes = 8 << 10;
  const int vectors = scaling.inputChannels / kVectorChannels;
  const int padded = divideUp(hidden, kVectorChannels) * kVectorChannels;
  const int slabs = divideUp(vectors, kMostSlabVectors);
  // An even number keeps each slab on whole sectors.
  const int slabVectors = std::min(divideUp(divideUp(vectors, slabs), 2) * 2, vectors);
  const size_t sharedBytes = size_t{kVectorBytes} * slabVectors * padded;
  if (sharedBytes + kStaticBytes > static_cast<size_t>(gpu.sharedBytesPerBlock)) return {};
  const int pixels = scaling.outputPixels() / scaling.batch;
  const int rounds = divideUp(pixels, kThreads / slabVectors * kLoadsInFlight);
  std::vector<SqueezeExciteVariant> variants;
  for (const int blocksPerMultiprocessor : {6, 12, 3}) {
    const int parts = std::clamp(
        blocksPerMultiprocessor * gpu.multiprocessors / (slabs * scaling.batch), 1, rounds);
    const int sumParts = std::min(parts, divideUp(kMostShares, slabs));
    const std::string name = "squeeze_excite_" + std::to_string(parts);
    if (std::any_of(variants.begin(), variants.end(),
                    [&](const auto& each) { return each.name == name; }))
      continue;
    const auto run = [=](const SqueezeExciteOperands& operands, cudaStream_t stream) {
      const Arguments first{Divisor(slabVectors),
                            divideUp(pixels, sumParts),
                            pixels,
                            scaling.inputChannels,
                            Divisor(padded),
                            slabs * sumParts,
                            scaling.outputWalk(),
                            scaling.input,
                            static_cast<const __half*>(operands.scaling.input),
                            static_cast<float*>(operands.workspace),
                            {static_cast<const uint4*>(operands.squeeze.weights)}};
      const cudaError_t status =
          launch(gpu, stream, {dim3(slabs, sumParts, scaling.batch), dim3(kThreads), sharedBytes},
                 squeezeMaps, first);
      if (status != cudaSuccess) return status;
      ExciteArguments second{first, resultsOfDense(operands.squeeze.epilogue, hidden)};
      second.partPixels = divideUp(pixels, parts);
      second.layer = {static_cast<const uint4*>(operands.excite.weights),
                      resultsOfDense(operands.excite.epilogue, scaling.inputChannels)};
      second.results = Results::of(scaling, operands.scaling, kVectorChannels);
      second.finishesQuickly = finishesQuickly(second.results);
      return launch(gpu, stream, {dim3(slabs, parts, scaling.batch), dim3(kThreads), sharedBytes},
                    exciteMaps, second);
    };
    variants.push_back({name, transposedHalves(hidden, scaling.inputChannels),
                        transposedHalves(scaling.inputChannels, hidden),
                        sizeof(float) * scaling.batch * slabs * sumParts * padded, run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
