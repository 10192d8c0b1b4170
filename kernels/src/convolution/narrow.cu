// Pointwise layers of a few output channels, such as heads and the mixing of attention's heads. A
// thread has a pixel, and tensor cores would multiply mostly padding.
#include "convolution/families.hpp"
#include "convolution/results.cuh"
#include "convolution/weights.hpp"
#include "launch.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kThreads = 256;
constexpr int kMostInputs = 64;
constexpr int kPiece = 4;  // channels of one access

struct Arguments {
  uint32_t pixels;
  int inputs;
  PixelWalk walk;
  Strides strides;
  const __half* input;
  const float* weights;
  Results results;
};

template <int kOutputs>
__global__ void __launch_bounds__(kThreads)
    narrowConvolution(const __grid_constant__ Arguments arguments) {
  __shared__ Vector<float, kOutputs> weights[kMostInputs];
  releaseNextKernel();
  const Results& results = arguments.results;
#pragma unroll 1
  for (int i = threadIdx.x; i < arguments.inputs * kOutputs; i += kThreads) {
    const bool exists = i % kOutputs < results.channels;
    weights[i / kOutputs].words[i % kOutputs] =
        exists ? arguments.weights[i / kOutputs * results.channels + i % kOutputs] : 0;
  }
  float sums[kOutputs];
  loadBias(results, 0, sums);
  __syncthreads();
  waitForEarlierKernels();
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= arguments.pixels) return;

  const Pixel pixel = arguments.walk.locate(index);
  const auto* pieces = reinterpret_cast<const Vector<__half, kPiece>*>(
      arguments.input + arguments.strides.offsetOf(pixel));
#pragma unroll 4
  for (int first = 0; first < arguments.inputs; first += kPiece) {
    const Vector<__half, kPiece> piece = pieces[first / kPiece];
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
      const Vector<float, kOutputs> column = weights[first + i];
#pragma unroll
      for (int j = 0; j < kOutputs; ++j) sums[j] += __half2float(piece.words[i]) * column.words[j];
    }
  }
  finish(results, Destination(results, pixel, 0), sums);
}

}  // namespace

Variants narrowVariants(const Gpu& gpu, const Geometry& geometry) {
  constexpr int kFewestPixels = 4096;
  if (geometry.inputType != ElementType::Float16 || !geometry.isPointwise() ||
      !geometry.readsPacksOf(kPiece) || geometry.inputChannels > kMostInputs ||
      geometry.outputChannels > kPackSize || geometry.outputPixels() < kFewestPixels) {
    return {};
  }
  const int outputs = geometry.outputChannels <= kPackSize / 2 ? kPackSize / 2 : kPackSize;
  const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
    const Arguments arguments{static_cast<uint32_t>(geometry.outputPixels()),
                              geometry.inputChannels,
                              geometry.outputWalk(),
                              geometry.input,
                              static_cast<const __half*>(operands.input),
                              static_cast<const float*>(operands.weights),
                              Results::of(geometry, operands, outputs)};
    return launch(
        gpu, stream, {dim3(divideUp(arguments.pixels, kThreads)), dim3(kThreads)},
        outputs == kPackSize ? narrowConvolution<kPackSize> : narrowConvolution<kPackSize / 2>,
        arguments);
  };
  return {{"narrow", tapMajorWeights(geometry), run}};
}

}  // namespace saker::kernels::convolution
