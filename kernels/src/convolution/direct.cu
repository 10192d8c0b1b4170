// Any convolution, grouped or not, with a thread for each output.
#include "convolution/families.hpp"
#include "convolution/results.cuh"
#include "convolution/weights.hpp"
#include "launch.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kThreads = 256;

struct Arguments {
  Geometry geometry;
  uint32_t outputs;
  Divisor channels;
  Divisor groupOutputs;
  int groupInputs;
  PixelWalk walk;
  const void* input;
  const float* weights;
  Results results;
};

__device__ __forceinline__ bool findSource(const Geometry& geometry, int axis, const Pixel& pixel,
                                           int tap, Pixel& source) {
  const ConvolutionAxis& along = geometry.axes[axis];
  source.at[axis] = pixel.at[axis] * along.stride + tap * along.dilation - along.pad;
  return source.at[axis] >= 0 && source.at[axis] < along.input;
}

__global__ void __launch_bounds__(kThreads) directConvolution(const Arguments arguments) {
  beginKernel();
  const Geometry& geometry = arguments.geometry;
  uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= arguments.outputs) return;
  const int channel = arguments.channels.split(index);
  const Pixel pixel = arguments.walk.locate(index);
  const int firstInput = arguments.groupOutputs.divide(channel) * arguments.groupInputs;

  float sum[1];
  loadBias(arguments.results, channel, sum);
  Pixel source = pixel;
  for (int z = 0; z < geometry.axes[kDepth].taps; ++z) {
    if (!findSource(geometry, kDepth, pixel, z, source)) continue;
    for (int y = 0; y < geometry.axes[kHeight].taps; ++y) {
      if (!findSource(geometry, kHeight, pixel, y, source)) continue;
      for (int x = 0; x < geometry.axes[kWidth].taps; ++x) {
        if (!findSource(geometry, kWidth, pixel, x, source)) continue;
        const int64_t tap = (z * geometry.axes[kHeight].taps + y) * geometry.axes[kWidth].taps + x;
        const float* weight =
            arguments.weights + tap * arguments.groupInputs * geometry.outputChannels + channel;
        int offset = geometry.input.offsetOf(source) + firstInput * geometry.input.channel;
        for (int i = 0; i < arguments.groupInputs; ++i) {
          sum[0] += __ldg(weight) * loadFloat(arguments.input, geometry.inputType, offset);
          weight += geometry.outputChannels;
          offset += geometry.input.channel;
        }
      }
    }
  }
  finish(arguments.results, Destination(arguments.results, pixel, channel), sum);
}

}  // namespace

Variants directVariants(const Gpu& gpu, const Geometry& geometry) {
  Arguments fixed{
      geometry, static_cast<uint32_t>(geometry.outputPixels() * geometry.outputChannels),
      Divisor(geometry.outputChannels), Divisor(geometry.outputChannels / geometry.groups),
      geometry.inputChannels / geometry.groups};
  for (int axis = 0; axis < kAxes; ++axis) {
    fixed.walk.sizes[axis] = Divisor(geometry.axes[axis].output);
  }
  const auto run = [gpu, fixed](const ConvolutionOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.input = operands.input;
    arguments.weights = static_cast<const float*>(operands.weights);
    arguments.results = Results::of(fixed.geometry, operands, 1);
    const LaunchShape shape{dim3(divideUp(fixed.outputs, kThreads)), dim3(kThreads)};
    return launch(gpu, stream, shape, directConvolution, arguments);
  };
  return {{"direct", tapMajorWeights(geometry), run}};
}

}  // namespace saker::kernels::convolution
