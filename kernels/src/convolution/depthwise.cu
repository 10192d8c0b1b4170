// Depthwise convolutions with small windows. A thread keeps the weights of a few channels in
// registers, loaded while the earlier kernel still runs. It computes a run of pixels in each of a
// few rows, and reuses each input for every pixel of the run whose window holds it.
#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kThreads = 128;

struct Arguments {
  ConvolutionAxis height;
  ConvolutionAxis width;
  Strides strides;  // in packs
  uint32_t threads;
  Divisor packs;
  Divisor runs;
  Divisor bands;
  int bandRows;
  ElementType inputType;
  const void* input;
  const void* weights;
  Results results;
  bool finishesQuickly;  // in BF16
};

// Neighbouring channels as they are stored.
template <ElementType kType, int kChannels>
struct Pack {
  static constexpr int kWords = kChannels * elementBytesOf(kType) / sizeof(uint32_t);
  Vector<uint32_t, kWords> bits;

  // Zeros unless `present`. Widening stays outside the condition, where it would wait for each
  // load in turn.
  __device__ __forceinline__ void load(const void* packs, uint32_t index, bool present = true) {
    bits = {};
    if (present) bits = static_cast<const decltype(bits)*>(packs)[index];
    computeNow(bits.words);
  }

  __device__ __forceinline__ float at(int channel, ElementType type = ElementType::Float32) const {
    if constexpr (holdsBytes(kType)) {
      return byteAsFloat(type, bits.words[channel / 4], channel % 4);
    } else if constexpr (kWords == kChannels) {
      return __uint_as_float(bits.words[channel]);
    } else {
      return widened(kType, bits.words[channel / 2] >> channel % 2 * 16);
    }
  }
};

template <ElementType kType, int kRun, int kChannels>
__device__ __forceinline__ void finishRun(const Arguments& arguments, Destination destination,
                                          int pixels, float (&sums)[kRun][kChannels]) {
  const Results& results = arguments.results;
  const int step = results.output.strides.axes[kWidth];
  const auto finishAll = [&](auto inBytes) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (i > 0 && i >= pixels) continue;
      finishUsual<decltype(inBytes)::value>(results, destination.output + i * step, {}, sums[i]);
    }
  };
  if constexpr (kType != ElementType::BFloat16) {
    if (__builtin_expect(results.isUsual, true)) return finishAll(std::false_type());
    if (results.isUsualInBytes) return finishAll(std::true_type());
  } else if (__builtin_expect(arguments.finishesQuickly, true)) {
    return finishQuickly<kType>(
        results, sums, [&](int i) { return i == 0 || i < pixels; },
        [&](int i) {
          Destination moved = destination;
          moved.output += i * step;
          moved.residual += i * results.residual.strides.axes[kWidth];
          return moved;
        });
  }
  // The sums move up, so that one copy of the general finish serves the whole run.
#pragma unroll 1
  for (int done = 0; done < min(kRun, pixels); ++done) {
    finish(results, destination, sums[0]);
    destination.output += step;
    destination.residual += results.residual.strides.axes[kWidth];
#pragma unroll
    for (int i = 0; i < (kRun - 1) * kChannels; ++i) {
      sums[i / kChannels][i % kChannels] = sums[i / kChannels + 1][i % kChannels];
    }
  }
}

// Runs of one pixel take any stride and dilation, and have one row.
template <ElementType kType, int kChannels, int kDown, int kAcross, int kStride, int kRun>
__global__ void __launch_bounds__(kThreads) depthwiseConvolution(const Arguments arguments) {
  constexpr bool kInBytes = holdsBytes(kType);
  constexpr int kTaps = kDown * kAcross;
  constexpr int kSpan = (kRun - 1) * kStride + kAcross;
  releaseNextKernel();
  const ConvolutionAxis& height = arguments.height;
  const ConvolutionAxis& width = arguments.width;
  const Results& results = arguments.results;
  uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= arguments.threads) return waitForEarlierKernels();
  const int pack = arguments.packs.split(index);
  Pixel pixel{};
  pixel.at[kWidth] = arguments.runs.split(index) * kRun;
  pixel.at[kHeight] = arguments.bands.split(index) * arguments.bandRows;
  pixel.image = index;

  Pack<ElementType::Float32, kChannels> weights[kTaps];
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) {
    weights[tap].load(arguments.weights, tap * arguments.packs.value + pack);
  }
  float bias[kChannels];
  float scales[kChannels];
  if constexpr (kInBytes) {
    loadBiasAndScales(results, pack * kChannels, bias, scales);
    computeNow(scales);
  } else {
    loadBias(results, pack * kChannels, bias);
  }
  int columnOffsets[kSpan];  // negative in the padding
#pragma unroll
  for (int i = 0; i < kSpan; ++i) {
    const uint32_t x =
        pixel.at[kWidth] * width.stride - width.pad + i * (kRun == 1 ? width.dilation : 1);
    const int offset =
        pixel.image * arguments.strides.image + x * arguments.strides.axes[kWidth] + pack;
    columnOffsets[i] = x < width.input ? offset : -1;
  }
  Destination destination(results, pixel, pack * kChannels);
  uint32_t top = pixel.at[kHeight] * height.stride - height.pad;
  int rowsLeft = min(arguments.bandRows, height.output - pixel.at[kHeight]);
  waitAfterComputing(bias, columnOffsets, destination.output, destination.residual, top);

#pragma unroll 1
  do {
    Pack<kType, kChannels> inputs[kDown][kSpan];
#pragma unroll
    for (int i = 0; i < kDown * kSpan; ++i) {
      const uint32_t y = top + i / kSpan * height.dilation;
      const int column = columnOffsets[i % kSpan];
      inputs[i / kSpan][i % kSpan].load(arguments.input,
                                        y * arguments.strides.axes[kHeight] + column,
                                        y < height.input && column >= 0);
    }
    float sums[kRun][kChannels];
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
#pragma unroll
      for (int i = 0; i < kRun * kChannels; ++i) {
        const int channel = i % kChannels;
        const float input = inputs[tap / kAcross][i / kChannels * kStride + tap % kAcross].at(
            channel, arguments.inputType);
        float& sum = sums[i / kChannels][channel];
        if (tap == 0) sum = kInBytes ? 0 : bias[channel];
        sum += weights[tap].at(channel) * input;
        // Sums of so few 8-bit products are exact in float32.
        if (kInBytes && tap == kTaps - 1) sum = sum * scales[channel] + bias[channel];
      }
    }
    finishRun<kType>(arguments, destination, width.output - pixel.at[kWidth], sums);
    top += height.stride;
    destination.output += results.output.strides.axes[kHeight];
    destination.residual += results.residual.strides.axes[kHeight];
  } while (kRun > 1 && --rowsLeft > 0);
}

struct Instance {
  int channels;
  int down;
  int across;
  int stride;
  int run;
  void (*half)(Arguments);
  void (*bfloat)(Arguments);
  void (*single)(Arguments);
  void (*bytes)(Arguments) = nullptr;
};

template <int kChannels, int kDown, int kAcross, int kStride, int kRun>
constexpr Instance instance() {
  Instance made{
      kChannels,
      kDown,
      kAcross,
      kStride,
      kRun,
      depthwiseConvolution<ElementType::Float16, kChannels, kDown, kAcross, kStride, kRun>,
      depthwiseConvolution<ElementType::BFloat16, kChannels, kDown, kAcross, kStride, kRun>,
      depthwiseConvolution<ElementType::Float32, kChannels, kDown, kAcross, kStride, kRun>};
  if constexpr (kChannels == kWordBytes && kDown == kAcross)
    made.bytes = depthwiseConvolution<ElementType::UInt8, kChannels, kDown, kAcross, kStride, kRun>;
  return made;
}

const Instance kInstances[] = {
    instance<4, 3, 3, 1, 1>(), instance<4, 3, 3, 1, 4>(), instance<4, 3, 3, 2, 2>(),
    instance<2, 5, 5, 1, 1>(), instance<2, 5, 5, 1, 4>(), instance<2, 5, 5, 2, 2>(),
    instance<2, 7, 7, 1, 1>(), instance<2, 7, 7, 1, 4>(), instance<4, 1, 3, 1, 4>(),
    instance<4, 3, 1, 1, 4>(), instance<4, 1, 5, 1, 4>(), instance<4, 5, 1, 1, 4>(),
    instance<4, 1, 7, 1, 4>(), instance<4, 7, 1, 1, 4>()};

bool suits(const Instance& instance, const Geometry& geometry) {
  const ConvolutionAxis& width = geometry.axes[kWidth];
  return geometry.axes[kHeight].taps == instance.down && width.taps == instance.across &&
         geometry.readsPacksOf(instance.channels) &&
         (!geometry.isQuantized() || instance.bytes != nullptr) &&
         (instance.run == 1 || (width.stride == instance.stride && width.dilation == 1));
}

Arguments argumentsOf(const Geometry& geometry, const Instance& instance, int bandRows) {
  Arguments arguments{geometry.axes[kHeight], geometry.axes[kWidth], geometry.input};
  arguments.strides.image /= instance.channels;
  for (int& stride : arguments.strides.axes) stride /= instance.channels;
  arguments.packs = Divisor(geometry.inputChannels / instance.channels);
  arguments.runs = Divisor(divideUp(arguments.width.output, instance.run));
  arguments.bands = Divisor(divideUp(arguments.height.output, bandRows));
  arguments.bandRows = bandRows;
  arguments.inputType = geometry.inputType;
  arguments.threads =
      geometry.batch * arguments.bands.value * arguments.runs.value * arguments.packs.value;
  return arguments;
}

ConvolutionVariant variantOf(const Gpu& gpu, const Geometry& geometry, const Instance& instance,
                             const Arguments& fixed) {
  auto kernel = geometry.inputType == ElementType::Float16 ? instance.half : instance.single;
  if (geometry.inputType == ElementType::BFloat16) kernel = instance.bfloat;
  if (geometry.isQuantized()) kernel = instance.bytes;
  const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.input = operands.input;
    arguments.weights = operands.weights;
    arguments.results = Results::of(geometry, operands, instance.channels);
    arguments.finishesQuickly = finishesQuickly(arguments.results, ElementType::BFloat16);
    const LaunchShape shape{dim3(divideUp(fixed.threads, kThreads)), dim3(kThreads)};
    return launch(gpu, stream, shape, kernel, arguments);
  };
  return {"depthwise_" + std::to_string(fixed.bandRows) + "x" + std::to_string(instance.run),
          tapMajorWeights(geometry), run};
}

}  // namespace

Variants depthwiseVariants(const Gpu& gpu, const Geometry& geometry) {
  if (!geometry.isDepthwise() || !geometry.input.areForward()) return {};
  Variants variants;
  for (const Instance& instance : kInstances) {
    if (!suits(instance, geometry)) continue;
    for (const int bandRows : {1, 2, 7}) {
      const Arguments arguments = argumentsOf(geometry, instance, bandRows);
      const bool fillsGpu = divideUp(arguments.threads, kThreads) >= gpu.multiprocessors;
      if (bandRows > 1 && (instance.run == 1 || !fillsGpu)) break;
      variants.push_back(variantOf(gpu, geometry, instance, arguments));
    }
  }
  return variants;
}

}  // namespace saker::kernels::convolution
