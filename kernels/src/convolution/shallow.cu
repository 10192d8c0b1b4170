// Float32 layers with so few weights that memory bounds them, such as first layers. Splitting their
// data for tensor cores takes longer than plain multiplications do.
#include "convolution/families.hpp"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"
#include "launch.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kThreads = 128;
// A thread has four channels from each half of the outputs, so that a warp stores whole sectors.
constexpr int kHalves = 2;
constexpr int kPixels = 4;
constexpr int kPixelsApart = 32;

using Quad = Vector<float, kFloatChannels>;

struct Arguments {
  ConvolutionAxis height;
  ConvolutionAxis width;
  uint32_t pixels;
  int inputQuads;
  Divisor pixelThreads;
  PixelWalk walk;
  Strides strides;
  const float* input;
  const Quad* weights;
  Results results;
  bool quickly;
};

__global__ void __launch_bounds__(kThreads, 4)
    shallowConvolution(const __grid_constant__ Arguments arguments) {
  releaseNextKernel();
  const ConvolutionAxis& height = arguments.height;
  const ConvolutionAxis& width = arguments.width;
  const Results& results = arguments.results;
  const int halfQuads = arguments.pixelThreads.value;
  uint32_t slot = blockIdx.x * kThreads + threadIdx.x;
  const int quad = arguments.pixelThreads.split(slot);
  const uint32_t first = slot / kPixelsApart * kPixelsApart * kPixels + slot % kPixelsApart;
  const auto has = [&](int i) { return first + i * kPixelsApart < arguments.pixels; };
  const auto channelOf = [&](int half) { return (quad + half * halfQuads) * kFloatChannels; };
  Pixel pixels[kPixels];
#pragma unroll
  for (int i = 0; i < kPixels; ++i)
    pixels[i] = arguments.walk.locate(has(i) ? first + i * kPixelsApart : 0);
  waitForEarlierKernels();

  float sums[kHalves][kPixels][kFloatChannels] = {};
  const Quad* weights = arguments.weights + quad;
#pragma unroll 1
  for (int down = 0; down < height.taps; ++down) {
#pragma unroll 1
    for (int across = 0; across < width.taps; ++across) {
      int offsets[kPixels];  // negative in the padding
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        const int y = pixels[i].at[kHeight] * height.stride + down * height.dilation - height.pad;
        const int x = pixels[i].at[kWidth] * width.stride + across * width.dilation - width.pad;
        const bool inside = y >= 0 && y < height.input && x >= 0 && x < width.input;
        offsets[i] = inside ? arguments.strides.offsetOf({pixels[i].image, {0, y, x}}) : -1;
      }
#pragma unroll 2
      for (int piece = 0; piece < arguments.inputQuads; ++piece) {
        Quad data[kPixels] = {};
#pragma unroll
        for (int i = 0; i < kPixels; ++i) {
          if (offsets[i] >= 0)
            data[i] = reinterpret_cast<const Quad*>(arguments.input + offsets[i])[piece];
        }
#pragma unroll
        for (int row = 0; row < kFloatChannels * kHalves; ++row, weights += halfQuads) {
          const Quad factors = *weights;
#pragma unroll
          for (int i = 0; i < kPixels * kFloatChannels; ++i) {
            sums[row % kHalves][i / kFloatChannels][i % kFloatChannels] +=
                data[i / kFloatChannels].words[row / kHalves] * factors.words[i % kFloatChannels];
          }
        }
      }
    }
  }
#pragma unroll
  for (int half = 0; half < kHalves; ++half) {
    float bias[kFloatChannels];
    loadBias(results, channelOf(half), bias);
#pragma unroll
    for (int i = 0; i < kPixels * kFloatChannels; ++i)
      sums[half][i / kFloatChannels][i % kFloatChannels] += bias[i % kFloatChannels];
    finishPixels<ElementType::Float32>(results, arguments.quickly, sums[half], has, [&](int i) {
      return Destination(results, pixels[i], channelOf(half));
    });
  }
}

}  // namespace

Variants shallowVariants(const Gpu& gpu, const Geometry& geometry) {
  constexpr int kMostWeights = 4096;
  constexpr int kFewestPixels = 4096;
  constexpr int kThreadChannels = kHalves * kFloatChannels;
  if (geometry.inputType != ElementType::Float32 || !geometry.isFlat() ||
      !geometry.readsVectors() || !geometry.input.areForward() ||
      geometry.outputChannels % kThreadChannels != 0 || geometry.outputPixels() < kFewestPixels ||
      int64_t{geometry.outputChannels} * geometry.inputChannels * geometry.taps() > kMostWeights) {
    return {};
  }
  const int pixelThreads = geometry.outputChannels / kThreadChannels;
  const int64_t slots = divideUp(geometry.outputPixels(), kPixelsApart * kPixels) * kPixelsApart;
  const LaunchShape shape{dim3(divideUp(slots * pixelThreads, kThreads)), dim3(kThreads)};
  const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
    const Results results = Results::of(geometry, operands, kFloatChannels);
    const Arguments arguments{geometry.axes[kHeight],
                              geometry.axes[kWidth],
                              static_cast<uint32_t>(geometry.outputPixels()),
                              geometry.inputChannels / kFloatChannels,
                              Divisor(pixelThreads),
                              geometry.outputWalk(),
                              geometry.input,
                              static_cast<const float*>(operands.input),
                              static_cast<const Quad*>(operands.weights),
                              results,
                              finishesQuickly(results, ElementType::Float32)};
    return launch(gpu, stream, shape, shallowConvolution, arguments);
  };
  return {{"shallow", tapMajorWeights(geometry), run}};
}

}  // namespace saker::kernels::convolution
