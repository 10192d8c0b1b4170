// Any convolution, grouped or transposed or neither, with a thread for each output.
#include <algorithm>

#include "convolution/families.hpp"
#include "convolution/results.cuh"
#include "convolution/weights.hpp"
#include "launch.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kThreads = 256;

struct Arguments {
  ConvolutionAxis axes[kAxes];
  ElementType inputType;
  Strides strides;
  uint32_t outputs;
  Divisor channels;
  Divisor groupOutputs;
  int groupInputs;
  PixelWalk walk;
  const void* input;
  const float* weights;
  Results results;
  Divisor steps[kAxes];  // the strides of a transposed one
};

template <bool kTransposed>
__device__ __forceinline__ bool findSource(const Arguments& arguments, int axis, const Pixel& pixel,
                                           int tap, Pixel& source) {
  const ConvolutionAxis& along = arguments.axes[axis];
  if constexpr (kTransposed) {
    const int spread = pixel.at[axis] + along.pad - tap * along.dilation;
    uint32_t at = max(spread, 0);
    const bool meets = arguments.steps[axis].split(at) == 0;
    source.at[axis] = at;
    return meets && spread >= 0 && at < along.input;
  }
  source.at[axis] = pixel.at[axis] * along.stride + tap * along.dilation - along.pad;
  return source.at[axis] >= 0 && source.at[axis] < along.input;
}

__device__ __forceinline__ float float8Value(uint32_t bits) {
  const float size = __uint_as_float((bits & 0x7F) << 20) * 0x1p120F;
  return (bits & 0x7F) == 0x7F ? NAN : (bits & 0x80) != 0 ? -size : size;
}

// Sum is int32_t for integer input.
template <class Sum, bool kInFloat8 = false, bool kTransposed = false>
__global__ void __launch_bounds__(kThreads) directConvolution(const Arguments arguments) {
  beginKernel();
  const auto& [depth, height, width] = arguments.axes;
  uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= arguments.outputs) return;
  const int channel = arguments.channels.split(index);
  const Pixel pixel = arguments.walk.locate(index);
  const int firstInput = arguments.groupOutputs.divide(channel) * arguments.groupInputs;

  Sum sum = 0;
  Pixel source = pixel;
  for (int z = 0; z < depth.taps; ++z) {
    if (!findSource<kTransposed>(arguments, kDepth, pixel, z, source)) continue;
    for (int y = 0; y < height.taps; ++y) {
      if (!findSource<kTransposed>(arguments, kHeight, pixel, y, source)) continue;
      for (int x = 0; x < width.taps; ++x) {
        if (!findSource<kTransposed>(arguments, kWidth, pixel, x, source)) continue;
        const int64_t tap = (z * height.taps + y) * width.taps + x;
        const float* weight =
            arguments.weights + tap * arguments.groupInputs * arguments.channels.value + channel;
        int offset = arguments.strides.offsetOf(source) + firstInput * arguments.strides.channel;
        for (int i = 0; i < arguments.groupInputs; ++i) {
          if constexpr (kInFloat8) {
            sum += float8Value(static_cast<uint32_t>(__ldg(weight))) *
                   float8Value(static_cast<const uint8_t*>(arguments.input)[offset]);
          } else {
            sum += static_cast<Sum>(__ldg(weight) *
                                    loadElement(arguments.input, arguments.inputType, offset));
          }
          weight += arguments.channels.value;
          offset += arguments.strides.channel;
        }
      }
    }
  }
  const Results& results = arguments.results;
  float value[1];
  loadBias(results, channel, value);
  value[0] += static_cast<float>(sum) *
              (std::is_integral_v<Sum> || kInFloat8 ? results.scales[channel] : 1);
  finish(results, Destination(results, pixel, channel), value);
}

// The filters of a transposed convolution are listed by input channel.
WeightPacking asTransposed(const Geometry& geometry, const WeightPacking& packing) {
  const auto pack = [=](const float* weights, void* packed) {
    const int64_t inputs = geometry.inputChannels / geometry.groups;
    const int64_t outputs = geometry.outputChannels / geometry.groups;
    const int64_t taps = geometry.taps();
    std::vector<float> filters(geometry.outputChannels * inputs * taps);
    for (int64_t pair = 0; pair < geometry.inputChannels * outputs; ++pair) {
      const int64_t input = pair / outputs;
      const int64_t filter = input / inputs * outputs + pair % outputs;
      std::copy_n(weights + pair * taps, taps, &filters[(filter * inputs + input % inputs) * taps]);
    }
    packing.pack(filters.data(), packed);
  };
  return {packing.form + " transposed " + std::to_string(geometry.groups), packing.bytes, pack};
}

Variants variantsOf(const Gpu& gpu, const Geometry& geometry, bool transposed) {
  Arguments fixed{{},
                  geometry.inputType,
                  geometry.input,
                  static_cast<uint32_t>(geometry.outputPixels() * geometry.outputChannels),
                  Divisor(geometry.outputChannels),
                  Divisor(geometry.outputChannels / geometry.groups),
                  geometry.inputChannels / geometry.groups};
  for (int axis = 0; axis < kAxes; ++axis) {
    fixed.axes[axis] = geometry.axes[axis];
    fixed.walk.sizes[axis] = Divisor(geometry.axes[axis].output);
    fixed.steps[axis] = Divisor(geometry.axes[axis].stride);
  }
  auto kernel = geometry.isQuantized() ? directConvolution<int32_t> : directConvolution<float>;
  if (geometry.format() == OperandFormat::Float8) kernel = directConvolution<float, true>;
  if (transposed) kernel = directConvolution<float, false, true>;
  const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.input = operands.input;
    arguments.weights = static_cast<const float*>(operands.weights);
    arguments.results = Results::of(geometry, operands, 1);
    const LaunchShape shape{dim3(divideUp(fixed.outputs, kThreads)), dim3(kThreads)};
    return launch(gpu, stream, shape, kernel, arguments);
  };
  const WeightPacking weights = tapMajorWeights(geometry);
  return {{"direct", transposed ? asTransposed(geometry, weights) : weights, run}};
}

}  // namespace

Variants directVariants(const Gpu& gpu, const Geometry& geometry) {
  return variantsOf(gpu, geometry, false);
}

Variants directTransposedVariants(const Gpu& gpu, const Geometry& geometry) {
  return variantsOf(gpu, geometry, true);
}

}  // namespace saker::kernels::convolution
