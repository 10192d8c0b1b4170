// Depthwise convolutions with square windows. A thread computes four channels of a run of pixels
// in a row, and reuses each input for every pixel whose window holds it.
#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/results.cuh"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kThreads = 128;
constexpr int kChannels = 4;

struct Arguments {
  ConvolutionAxis height;
  ConvolutionAxis width;
  Strides strides;
  uint32_t threads;
  Divisor packs;
  Divisor runs;
  Divisor rows;
  const void* input;
  const float4* weights;
  Results results;
};

__device__ __forceinline__ float4 widen(const float4& pack) { return pack; }

__device__ __forceinline__ float4 widen(const uint2& pack) {
  const float2 low = __half22float2(*reinterpret_cast<const __half2*>(&pack.x));
  const float2 high = __half22float2(*reinterpret_cast<const __half2*>(&pack.y));
  return {low.x, low.y, high.x, high.y};
}

// Zeros if not. Widening stays outside the condition, where it would wait for each load in turn.
template <class Pack>
__device__ __forceinline__ Pack loadIf(bool condition, const Pack* from) {
  Pack pack{};
  if (condition) pack = *from;
  computeNow(pack.x);
  computeNow(pack.y);
  return pack;
}

// `Pack` is four stored channels. Runs of one pixel take any stride and dilation.
template <class Pack, int kTaps, int kStride, int kRun>
__global__ void __launch_bounds__(kThreads) depthwiseConvolution(const Arguments arguments) {
  constexpr int kSpan = (kRun - 1) * kStride + kTaps;
  // Small windows keep their weights in registers, loaded while the earlier kernel still runs.
  constexpr bool kHoldsWeights = kTaps * kTaps * kRun <= 36;
  constexpr int kRowsAtOnce = kHoldsWeights ? kTaps : 1;
  releaseNextKernel();
  const ConvolutionAxis& height = arguments.height;
  const ConvolutionAxis& width = arguments.width;
  uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= arguments.threads) return waitForEarlierKernels();
  const int pack = arguments.packs.split(index);
  Pixel pixel{};
  pixel.at[kWidth] = arguments.runs.split(index) * kRun;
  pixel.at[kHeight] = arguments.rows.split(index);
  pixel.image = index;

  const auto weightAt = [&](int tap) {
    return arguments.weights[tap * arguments.packs.value + pack];
  };
  float4 held[kHoldsWeights ? kTaps * kTaps : 1];
  if constexpr (kHoldsWeights) {
#pragma unroll
    for (int tap = 0; tap < kTaps * kTaps; ++tap) held[tap] = weightAt(tap);
    computeNow(held);
  }
  float sums[kRun][kChannels];
#pragma unroll
  for (auto& sum : sums) loadBias(arguments.results, pack * kChannels, sum);
  const uint32_t top = pixel.at[kHeight] * height.stride - height.pad;
  const uint32_t left = pixel.at[kWidth] * width.stride - width.pad;
  int columnOffsets[kSpan];  // negative in the padding
#pragma unroll
  for (int i = 0; i < kSpan; ++i) {
    const uint32_t x = left + i * (kRun == 1 ? width.dilation : 1);
    const int offset =
        pixel.image * arguments.strides.image + x * arguments.strides.axes[kWidth] + pack;
    columnOffsets[i] = x < width.input ? offset : -1;
  }
  Destination destination(arguments.results, pixel, pack * kChannels);
  waitAfterComputing(sums, columnOffsets, destination.output, destination.residual);

#pragma unroll 1
  for (int firstRow = 0; firstRow < kTaps; firstRow += kRowsAtOnce) {
    Pack stored[kRowsAtOnce][kSpan];
#pragma unroll
    for (int row = 0; row < kRowsAtOnce; ++row) {
      const uint32_t y = top + (firstRow + row) * height.dilation;
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        const uint32_t offset = y * arguments.strides.axes[kHeight] + columnOffsets[i];
        const bool inside = y < height.input && columnOffsets[i] >= 0;
        stored[row][i] = loadIf(inside, static_cast<const Pack*>(arguments.input) + offset);
      }
    }
#pragma unroll
    for (int tap = 0; tap < kRowsAtOnce * kTaps; ++tap) {
      const float4 weight =
          kHoldsWeights ? held[kHoldsWeights ? tap : 0] : weightAt(firstRow * kTaps + tap);
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const float4 input = widen(stored[tap / kTaps][i * kStride + tap % kTaps]);
        sums[i][0] += weight.x * input.x;
        sums[i][1] += weight.y * input.y;
        sums[i][2] += weight.z * input.z;
        sums[i][3] += weight.w * input.w;
      }
    }
  }

  // The sums move up, so that one copy of the epilogue's code serves the whole run.
#pragma unroll 1
  for (int done = 0; done < kRun && pixel.at[kWidth] < width.output; ++done, ++pixel.at[kWidth]) {
    finish(arguments.results, destination, sums[0]);
    destination.output += arguments.results.output.strides.axes[kWidth];
    destination.residual += arguments.results.residual.strides.axes[kWidth];
#pragma unroll
    for (int i = 0; i < (kRun - 1) * kChannels; ++i) {
      sums[i / kChannels][i % kChannels] = sums[i / kChannels + 1][i % kChannels];
    }
  }
}

struct Instance {
  int taps;
  int stride;
  int run;
  void (*half)(Arguments);
  void (*single)(Arguments);
};

template <int kTaps, int kStride, int kRun>
constexpr Instance instance() {
  return {kTaps, kStride, kRun, depthwiseConvolution<uint2, kTaps, kStride, kRun>,
          depthwiseConvolution<float4, kTaps, kStride, kRun>};
}

const Instance kInstances[] = {instance<3, 1, 1>(), instance<3, 1, 4>(), instance<3, 2, 2>(),
                               instance<5, 1, 1>(), instance<5, 1, 4>(), instance<5, 2, 4>(),
                               instance<7, 1, 1>(), instance<7, 1, 4>()};

bool suits(const Instance& instance, const Geometry& geometry) {
  const ConvolutionAxis& width = geometry.axes[kWidth];
  return geometry.axes[kHeight].taps == instance.taps && width.taps == instance.taps &&
         (instance.run == 1 || (width.stride == instance.stride && width.dilation == 1));
}

ConvolutionVariant variantOf(const Gpu& gpu, const Geometry& geometry, const Instance& instance) {
  Arguments fixed{geometry.axes[kHeight], geometry.axes[kWidth], geometry.input};
  fixed.strides.image /= kChannels;
  for (int& stride : fixed.strides.axes) stride /= kChannels;
  fixed.packs = Divisor(geometry.inputChannels / kChannels);
  fixed.runs = Divisor(divideUp(fixed.width.output, instance.run));
  fixed.rows = Divisor(fixed.height.output);
  fixed.threads = geometry.batch * fixed.rows.value * fixed.runs.value * fixed.packs.value;
  const auto kernel = geometry.inputType == ElementType::Float16 ? instance.half : instance.single;
  const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.input = operands.input;
    arguments.weights = static_cast<const float4*>(operands.weights);
    arguments.results = Results::of(geometry, operands, kChannels);
    const LaunchShape shape{dim3(divideUp(fixed.threads, kThreads)), dim3(kThreads)};
    return launch(gpu, stream, shape, kernel, arguments);
  };
  return {"depthwise_run" + std::to_string(instance.run), tapMajorWeights(geometry), run};
}

}  // namespace

Variants depthwiseVariants(const Gpu& gpu, const Geometry& geometry) {
  Variants variants;
  if (geometry.isFlat() && geometry.groups == geometry.inputChannels &&
      geometry.groups == geometry.outputChannels && geometry.readsPacksOf(kChannels) &&
      geometry.input.areForward()) {
    for (const Instance& instance : kInstances) {
      if (suits(instance, geometry)) variants.push_back(variantOf(gpu, geometry, instance));
    }
  }
  return variants;
}

}  // namespace saker::kernels::convolution
