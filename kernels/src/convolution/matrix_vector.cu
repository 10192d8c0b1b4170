// A product with very few rows, such as a classifier's at batch 1. Its time goes into fetching the
// weights, so a warp takes one output channel: that spreads them over the whole card, and they are
// all in registers before the earlier kernel ends.
#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/results.cuh"
#include "convolution/warp_product.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kWarps = 8;
constexpr int kMostRows = 4;

struct Arguments {
  PixelWalk walk;
  int rows;
  Strides strides;
  int vectors;  // of a row
  const __half* input;
  const uint4* weights;
  Results results;
};

// A block is lanes by warps. Each lane holds kVectors of its channel's weights.
template <int kVectors>
__global__ void __launch_bounds__(kWarps* kLanes)
    matrixVector(const __grid_constant__ Arguments arguments) {
  releaseNextKernel();
  const Results& results = arguments.results;
  const int channel = blockIdx.x * kWarps + threadIdx.y;
  if (channel >= results.channels) return waitForEarlierKernels();
  const auto loadShare = [&](const uint4* row, uint4(&share)[kVectors]) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      const int vector = i * kLanes + threadIdx.x;
      share[i] = vector < arguments.vectors ? row[vector] : uint4{};
    }
  };
  uint4 weights[kVectors];
  loadShare(arguments.weights + int64_t{channel} * arguments.vectors, weights);
  float result[1];
  loadBias(results, channel, result);
  // Lane r finishes row r.
  Destination destination(results, arguments.walk.locate(threadIdx.x), channel);
  waitAfterComputing(weights, result, destination.output, destination.residual);

#pragma unroll 1
  for (int row = 0, offset = 0;;) {
    uint4 pixel[kVectors];
    loadShare(reinterpret_cast<const uint4*>(arguments.input + offset), pixel);
    float sums[kPackSize] = {};
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      float left[kPackSize];
      float right[kPackSize];
      unpackHalves(pixel[i], left);
      unpackHalves(weights[i], right);
#pragma unroll
      for (int j = 0; j < kPackSize; ++j) sums[j] += left[j] * right[j];
    }
    float sum =
        ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
#pragma unroll
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      sum += __shfl_xor_sync(~0U, sum, distance);
    }
    if (threadIdx.x == row) *result += sum;
    if (++row == arguments.rows) break;
    offset = arguments.strides.offsetOf(arguments.walk.locate(row));
  }
  if (threadIdx.x < arguments.rows) finish(results, destination, result);
}

struct Instance {
  int vectors;
  void (*kernel)(Arguments);
};

const Instance kInstances[] = {{2, matrixVector<2>}, {5, matrixVector<5>}, {8, matrixVector<8>}};

}  // namespace

Variants matrixVectorVariants(const Gpu& gpu, const Geometry& geometry) {
  if (geometry.inputType != ElementType::Float16 || geometry.outputPixels() > kMostRows ||
      !geometry.readsVectors() || !geometry.isPointwise()) {
    return {};
  }
  const Arguments fixed{geometry.outputWalk(), geometry.outputPixels(), geometry.input,
                        geometry.inputChannels / kVectorChannels};
  const Instance* instance =
      std::find_if(std::begin(kInstances), std::end(kInstances),
                   [&](const Instance& each) { return each.vectors * kLanes >= fixed.vectors; });
  if (instance == std::end(kInstances)) return {};
  const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.input = static_cast<const __half*>(operands.input);
    arguments.weights = static_cast<const uint4*>(operands.weights);
    arguments.results = Results::of(geometry, operands, 1);
    const LaunchShape shape{dim3(divideUp(geometry.outputChannels, kWarps)), dim3(kLanes, kWarps)};
    return launch(gpu, stream, shape, instance->kernel, arguments);
  };
  return {{"matrix_vector", filterWeights(ProductOrder::tapsInTurn(geometry, kVectorBytes)), run}};
}

}  // namespace saker::kernels::convolution
