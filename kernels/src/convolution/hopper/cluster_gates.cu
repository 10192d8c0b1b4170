// Squeeze and excite in one kernel. A cluster has an image, and each of its blocks a slab of
// channels for a part of the pixels. The first layer is linear, so each block applies it to its own
// sums and sends the others that share.
#include <cooperative_groups.h>

#include <algorithm>
#include <cmath>

#include "convolution/families.hpp"
#include "convolution/gates.cuh"
#include "convolution/hopper/async.cuh"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"
#include "launch.cuh"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kMostThreads = 512;
constexpr int kRound = 4;  // vectors that a thread scales at a time

// The threads of a block as rows of vectors, for adding up the rows of a matrix.
struct Table {
  Divisor vectors;
  int rows;
  int wayShift;  // 2^wayShift neighbouring lanes finish each column

  Table() = default;
  Table(int threads, int width, int height)
      : vectors(width), rows(std::min(threads / width, height)), wayShift(0) {
    while (wayShift < 5 && (2 << wayShift) <= std::min(rows, threads / (width * kPackSize)))
      ++wayShift;
  }
};

struct Seat {
  int vector;
  int row;

  __device__ __forceinline__ explicit Seat(const Table& table) {
    uint32_t thread = threadIdx.x;
    vector = table.vectors.split(thread);
    row = thread;
  }
};

// Shared memory holds both layers' weights for the slab, and then floats.
struct Arguments {
  Table maps;     // pixels by the slab's channels
  Table squeeze;  // those channels by hidden units
  Table excite;   // the reverse
  Divisor slabs;
  int partPixels;
  int pixels;
  int pitch;  // of the input's pixels
  int imagePitch;
  int outputPitch;
  int residualPitch;
  const __half* input;
  const uint4* weights[2];
  Results layers[2];
  Results results;
  bool finishesQuickly;
};

struct Floats {
  float* means;  // and later the gates
  float* gateBias;
  float* units;  // at first their biases
  float* shares;
  float* partials;

  __device__ __forceinline__ Floats(float* first, int width, int hidden)
      : means(first),
        gateBias(means + width),
        units(gateBias + width),
        shares(units + hidden),
        partials(shares + gridDim.x * hidden) {}
};

// Gives `take` the sum of each column over the threads' rows. Every thread calls this.
template <class Take>
__device__ __forceinline__ void addRows(const Table& table, const float (&own)[kPackSize],
                                        float* partials, Take take) {
  const int vectors = table.vectors.value;
  const int pitch = table.rows | 1;
  const Seat seat(table);
  if (seat.row < table.rows) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i)
      partials[(i * vectors + seat.vector) * pitch + seat.row] = own[i];
  }
  __syncthreads();
  const int ways = 1 << table.wayShift;
  const int way = threadIdx.x & (ways - 1);
#pragma unroll 1
  for (int first = 0; first < vectors * kPackSize; first += blockDim.x >> table.wayShift) {
    uint32_t column = first + (threadIdx.x >> table.wayShift);
    const bool exists = column < vectors * kPackSize;
    float sum = 0;
#pragma unroll 4
    for (int row = way; exists && row < table.rows; row += ways)
      sum += partials[column * pitch + row];
#pragma unroll 1
    for (int distance = ways / 2; distance > 0; distance /= 2)
      sum += __shfl_xor_sync(~0U, sum, distance);
    const int vector = table.vectors.split(column);
    if (exists && way == 0) take(vector * kPackSize + column, sum);
  }
}

// `factors` times a matrix of `height` rows.
template <class Take>
__device__ __forceinline__ void multiply(const Table& table, const float* factors,
                                         const uint4* matrix, int height, float* partials,
                                         Take take) {
  const Seat seat(table);
  float own[kPackSize] = {};
#pragma unroll 4
  for (int row = seat.row; seat.row < table.rows && row < height; row += table.rows) {
    float weights[kPackSize];
    unpackHalves(matrix[row * table.vectors.value + seat.vector], weights);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) own[i] += factors[row] * weights[i];
  }
  addRows(table, own, partials, take);
}

__global__ void __launch_bounds__(kMostThreads, 2)
    gateInCluster(const __grid_constant__ Arguments arguments) {
  extern __shared__ uint4 weights[];
  releaseNextKernel();
  const cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
  arriveInCluster();
  const int channels = arguments.results.channels;
  const int hidden = arguments.layers[0].channels;
  const int slabVectors = arguments.maps.vectors.value;
  const int width = slabVectors * kPackSize;
  const int padded = arguments.squeeze.vectors.value * kPackSize;
  uint32_t part = blockIdx.x;
  const int firstChannel = arguments.slabs.split(part) * width;
  const int slabChannels = min(width, channels - firstChannel);
  uint4* const exciteWeights = weights + slabVectors * padded;
  const Floats floats(reinterpret_cast<float*>(exciteWeights + slabVectors * padded), width,
                      padded);

#pragma unroll 1
  for (int i = threadIdx.x; i < slabVectors * padded; i += blockDim.x) {
    copyVector(sharedAddressOf(weights + i),
               arguments.weights[0] + firstChannel / kPackSize * padded + i,
               i < slabChannels / kPackSize * padded);
    uint32_t unit = i;
    const int channel = firstChannel + arguments.maps.vectors.split(unit) * kPackSize;
    copyVector(sharedAddressOf(exciteWeights + i),
               arguments.weights[1] + (unit * channels + channel) / kPackSize,
               unit < hidden && channel < channels);
  }
#pragma unroll 1
  for (int i = threadIdx.x; i < max(width, hidden); i += blockDim.x) {
    float bias[2][1];
    loadBias(arguments.layers[0], i, bias[0]);
    loadBias(arguments.layers[1], firstChannel + i, bias[1]);
    if (i < hidden) floats.units[i] = bias[0][0];
    if (i < width) floats.gateBias[i] = bias[1][0];
  }
  const Seat seat(arguments.maps);
  const int step = arguments.maps.rows;
  const int channel = firstChannel + seat.vector * kPackSize;
  const int first = part * arguments.partPixels + seat.row;
  const int end = seat.row < step && channel < channels
                      ? min(arguments.pixels, (part + 1) * arguments.partPixels)
                      : 0;
  const __half* input = arguments.input + blockIdx.y * arguments.imagePitch + channel;
  const auto load = [&](int pixel, uint4(&bits)[kRound]) {
#pragma unroll
    for (int i = 0; i < kRound; ++i) {
      const int at = pixel + i * step;
      bits[i] = at < end ? *reinterpret_cast<const uint4*>(input + at * arguments.pitch) : uint4{};
    }
  };
  waitForCluster();  // all blocks have started, so their memory is there
  waitForEarlierKernels();

  float own[kPackSize] = {};
  const auto add = [&](const uint4(&bits)[kRound]) {
#pragma unroll
    for (const uint4& each : bits) {
      float values[kPackSize];
      unpackHalves(each, values);
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) own[i] += values[i];
    }
  };
  uint4 held[kRound];
  load(first, held);
#pragma unroll 1
  for (int pixel = first + kRound * step; pixel < end; pixel += kRound * step) {
    uint4 bits[kRound];
    load(pixel, bits);
    add(bits);
  }
  add(held);
  addRows(arguments.maps, own, floats.partials,
          [&](int column, float sum) { floats.means[column] = __fdividef(sum, arguments.pixels); });
  waitForCopies();
  __syncthreads();

  multiply(arguments.squeeze, floats.means, weights, width, floats.partials,
           [&](int unit, float sum) {
#pragma unroll 1
             for (int rank = 0; rank < gridDim.x; ++rank)
               cluster.map_shared_rank(floats.shares, rank)[blockIdx.x * padded + unit] = sum;
           });
  cluster.sync();
#pragma unroll 1
  for (int unit = threadIdx.x; unit < hidden; unit += blockDim.x) {
    float sum = 0;
#pragma unroll 4
    for (int rank = 0; rank < gridDim.x; ++rank) sum += floats.shares[rank * padded + unit];
    floats.units[unit] = activatedOutput(arguments.layers[0], floats.units[unit], sum);
  }
  __syncthreads();
  multiply(arguments.excite, floats.units, exciteWeights, hidden, floats.partials,
           [&](int column, float sum) {
             if (column < slabChannels)
               floats.means[column] =
                   activatedOutput(arguments.layers[1], floats.gateBias[column], sum);
           });
  __syncthreads();

  loadPack(floats.means, ElementType::Float32, seat.vector * kPackSize, own);
  const Destination origin(arguments.results, {static_cast<int>(blockIdx.y)}, channel);
#pragma unroll 1
  for (int pixel = first; pixel < end; pixel += kRound * step) {
    if (pixel != first) load(pixel, held);
#pragma unroll
    for (int i = 0; i < kRound; i += 2) {
      float values[2][kPackSize];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        unpackHalves(held[i + j], values[j]);
#pragma unroll
        for (int k = 0; k < kPackSize; ++k) values[j][k] *= own[k];
      }
      finishPixels(
          arguments.results, arguments.finishesQuickly, values,
          [&](int j) { return pixel + (i + j) * step < end; },
          [&](int j) {
            Destination moved = origin;
            moved.output += (pixel + (i + j) * step) * arguments.outputPitch;
            moved.residual += (pixel + (i + j) * step) * arguments.residualPitch;
            return moved;
          });
    }
  }
}

// From each pixel of an image to the next, if that is always the same.
std::optional<int> pitchOf(const Geometry& geometry, const Strides& strides) {
  const int across = geometry.axes[kWidth].output;
  if (across == 1) return strides.axes[kHeight];
  const bool isEven = geometry.axes[kHeight].output == 1 ||
                      strides.axes[kHeight] == int64_t{strides.axes[kWidth]} * across;
  return isEven ? std::optional(strides.axes[kWidth]) : std::nullopt;
}

std::optional<SqueezeExciteVariant> variantOf(const Gpu& gpu, const Geometry& scaling,
                                              const Strides& residual, int hidden, int ranks,
                                              int threads) {
  constexpr int kLineVectors = 8;
  const int vectors = scaling.inputChannels / kVectorChannels;
  int slabs = ranks;
  while (slabs > 1 && vectors < slabs * kLineVectors * 3 / 4) slabs /= 2;
  // An even number keeps each slab on whole sectors.
  const int slabVectors = std::min(divideUp(divideUp(vectors, slabs), 2) * 2, vectors);
  const int hiddenVectors = divideUp(hidden, kVectorChannels);
  const int pixels = scaling.outputPixels() / scaling.batch;
  const int partPixels = divideUp(pixels, ranks / slabs);
  const auto inputPitch = pitchOf(scaling, scaling.input);
  const auto outputPitch = pitchOf(scaling, scaling.output);
  const auto residualPitch = pitchOf(scaling, residual);
  const int width = slabVectors * kPackSize;
  const int padded = hiddenVectors * kPackSize;
  const int partials = kPackSize * (threads + std::max(slabVectors, hiddenVectors));
  const size_t sharedBytes = size_t{2} * kVectorBytes * slabVectors * padded +
                             sizeof(float) * (2 * width + (1 + ranks) * padded + partials);
  if (!inputPitch || !outputPitch || !residualPitch || slabVectors > threads ||
      sharedBytes > static_cast<size_t>(gpu.sharedBytesPerBlock)) {
    return std::nullopt;
  }
  const Arguments fixed{Table(threads, slabVectors, partPixels),
                        Table(threads, hiddenVectors, divideUp(width, 4)),
                        Table(threads, slabVectors, divideUp(hidden, 4)),
                        Divisor(slabs),
                        partPixels,
                        pixels,
                        *inputPitch,
                        scaling.input.image,
                        *outputPitch,
                        *residualPitch};
  const LaunchShape shape{dim3(ranks, scaling.batch), dim3(threads), sharedBytes, dim3(ranks)};
  const auto run = [=](const SqueezeExciteOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.input = static_cast<const __half*>(operands.scaling.input);
    arguments.weights[0] = static_cast<const uint4*>(operands.squeeze.weights);
    arguments.weights[1] = static_cast<const uint4*>(operands.excite.weights);
    arguments.layers[0] = resultsOfDense(operands.squeeze.epilogue, hidden);
    arguments.layers[1] = resultsOfDense(operands.excite.epilogue, scaling.inputChannels);
    arguments.results = Results::of(scaling, operands.scaling, kVectorChannels);
    arguments.finishesQuickly = finishesQuickly(arguments.results);
    return launch(gpu, stream, shape, gateInCluster, arguments);
  };
  return SqueezeExciteVariant{
      "squeeze_excite_cluster_" + std::to_string(ranks) + "x" + std::to_string(threads),
      transposedHalves(hidden, scaling.inputChannels),
      transposedHalves(scaling.inputChannels, hidden), 0, run};
}

}  // namespace

std::vector<SqueezeExciteVariant> clusterGateVariants(const Gpu& gpu, const Geometry& scaling,
                                                      const Strides& residual, int hidden) {
  std::vector<SqueezeExciteVariant> variants;
  for (const int ranks : {8, 4, 2}) {
    // Smaller clusters would leave most of the GPU idle.
    const int64_t blocks = int64_t{ranks} * scaling.batch;
    if (gpu.architecture != 90 || (ranks < 8 && blocks < gpu.multiprocessors / 2)) break;
    for (const int threads : {kMostThreads, kMostThreads / 2}) {
      if (auto variant = variantOf(gpu, scaling, residual, hidden, ranks, threads))
        variants.push_back(std::move(*variant));
    }
  }
  return variants;
}

}  // namespace saker::kernels::convolution
