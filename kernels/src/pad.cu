// Padding: a kernel for every mode, and one that widens a network's input to whole channel groups.
#include "bytes.cuh"
#include "elements.cuh"
#include "kernels/pad.hpp"

namespace saker::kernels {
namespace {

struct PaddedAxis {
  Divisor outputSize;
  int inputSize;
  int begin;
  int32_t inputStride;
  int32_t outputStride;
};

struct PadProblem {
  Place input;
  Place output;
  uint32_t count;
  int rank;
  PaddedAxis axes[kMaxRank];  // the fastest first
  PadMode mode;
  uint64_t valueBits;
};

// Where a position outside [0, size) reads, in every mode but Constant.
__device__ int sourceOf(int position, int size, PadMode mode) {
  if (mode == PadMode::Edge || size == 1) return position < 0 ? 0 : size - 1;
  if (mode == PadMode::Wrap)
    return position < 0 ? size - 1 - (-position - 1) % size : position % size;
  const uint32_t period = 2U * (size - 1);
  const uint32_t phase = static_cast<uint32_t>(abs(position)) % period;
  return static_cast<int>(min(phase, period - phase));
}

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads) padAnyAxes(const __grid_constant__ PadProblem p) {
  beginKernel();
  uint32_t rest = threadInGrid();
  if (rest >= p.count) return;
  int32_t source = 0;
  int32_t destination = 0;
  bool isConstant = false;
  for (int i = 0; i < p.rank; ++i) {
    const PaddedAxis& axis = p.axes[i];
    const auto position = static_cast<int>(axis.outputSize.split(rest));
    int from = position - axis.begin;
    if (from < 0 || from >= axis.inputSize) {
      isConstant = p.mode == PadMode::Constant;
      from = isConstant ? 0 : sourceOf(from, axis.inputSize, p.mode);
    }
    source += from * axis.inputStride;
    destination += position * axis.outputStride;
  }
  if (!isConstant) {
    moveElements<kWidth>(p.input, source, p.output, destination);
    return;
  }
  for (int i = 0; i < kWidth; ++i) storeBits(p.output, destination + i, p.valueBits);
}

constexpr int kGroupChannels = 4;
constexpr int kGroupsPerThread = 4;
enum Role { kOutput, kInput, kChannel, kRoles };

struct ChannelProblem {
  Place input;
  Place output;
  Walk<kRoles> groups;
  int inputChannels;
  int32_t channelStride;
};

template <ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads)
    appendZeroChannels(const __grid_constant__ ChannelProblem p) {
  const auto indexOf = [](int k) { return itemOfThread<kGroupsPerThread>(k); };
  Offsets<kRoles> at[kGroupsPerThread];
#pragma unroll
  for (int k = 0; k < kGroupsPerThread; ++k) at[k] = p.groups.atOrFirst(indexOf(k));
  beginKernel();

  Floats<1> stored[kGroupsPerThread][kGroupChannels] = {};
#pragma unroll
  for (int k = 0; k < kGroupsPerThread; ++k) {
#pragma unroll
    for (int c = 0; c < kGroupChannels; ++c) {
      if (at[k][kChannel] + c < p.inputChannels) {
        stored[k][c].fetch({p.input.data, kInputType}, at[k][kInput] + c * p.channelStride);
      }
    }
  }
#pragma unroll
  for (int k = 0; k < kGroupsPerThread; ++k) {
    if (indexOf(k) >= p.groups.count) break;
    float v[kGroupChannels][1];
#pragma unroll
    for (int c = 0; c < kGroupChannels; ++c) stored[k][c].unpack(kInputType, v[c]);
    if (hasSixteenBits(p.output.type)) {
      *reinterpret_cast<uint2*>(static_cast<__half*>(p.output.data) + at[k][kOutput]) = {
          packAs(p.output.type, *v[0], *v[1]), packAs(p.output.type, *v[2], *v[3])};
    } else {
      *reinterpret_cast<float4*>(static_cast<float*>(p.output.data) + at[k][kOutput]) = {
          *v[0], *v[1], *v[2], *v[3]};
    }
  }
}

// Whether zeros are appended along `channels` alone, and the output is in aligned groups there.
bool appendsZeroChannels(const Padding& padding, const TensorView& input, const TensorView& output,
                         int channels) {
  bool fits =
      channels >= 0 && padding.mode == PadMode::Constant && padding.valueBits == 0 &&
      holdsFloats(output.type) &&
      reinterpret_cast<uintptr_t>(output.data) % (kGroupChannels * bytesOf(output.type)) == 0;
  for (int axis = 0; axis < output.rank && fits; ++axis) {
    const int64_t size = output.sizes[axis];
    const int64_t stride = output.strides[axis];
    fits = padding.begin[axis] == 0 &&
           (axis == channels
                ? stride == 1 && size % kGroupChannels == 0
                : size == input.sizes[axis] && (size == 1 || stride % kGroupChannels == 0));
  }
  return fits;
}

cudaError_t launchAppending(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                            const TensorView& output, int channels) {
  Views<kRoles> views{output, input, positionAlong(channels)};
  groupAlong(views, channels, kGroupChannels);
  const ChannelProblem problem{placeOf(input), placeOf(output), walkOver(views),
                               static_cast<int>(input.sizes[channels]),
                               static_cast<int32_t>(input.strides[channels])};
  const auto kernel = withFloatType(
      input.type, [](auto type) { return &appendZeroChannels<decltype(type)::value>; });
  return launch(gpu, stream, threadForEach(problem.groups.count, kGroupsPerThread), kernel,
                problem);
}

// Takes the negative amounts out of `padding` and off `input`.
void crop(Padding& padding, TensorView& input, const TensorView& output) {
  for (int axis = 0; axis < input.rank; ++axis) {
    const int64_t skipped = std::clamp<int64_t>(-padding.begin[axis], 0, input.sizes[axis]);
    input.data =
        static_cast<char*>(input.data) + skipped * input.strides[axis] * bytesOf(input.type);
    padding.begin[axis] = std::clamp<int64_t>(padding.begin[axis], 0, output.sizes[axis]);
    input.sizes[axis] =
        std::min(input.sizes[axis] - skipped, output.sizes[axis] - padding.begin[axis]);
    if (input.sizes[axis] == 0) padding.mode = PadMode::Constant;
  }
}

cudaError_t padCropped(const Gpu& gpu, cudaStream_t stream, const Padding& padding,
                       const TensorView& input, const TensorView& output) {
  if (const int channels = fastestAxis(output);
      appendsZeroChannels(padding, input, output, channels)) {
    return launchAppending(gpu, stream, input, output, channels);
  }
  const int packed = packAxis(output, input);
  const bool inPacks = packed >= 0 && input.sizes[packed] == output.sizes[packed];
  PadProblem problem{placeOf(input), placeOf(output), 1, 0, {}, padding.mode, padding.valueBits};
  const auto addAxis = [&](int axis) {
    const int width = inPacks && axis == packed ? kPackSize : 1;
    problem.axes[problem.rank++] = {
        Divisor(output.sizes[axis] / width), static_cast<int>(input.sizes[axis] / width),
        static_cast<int>(padding.begin[axis]), static_cast<int32_t>(input.strides[axis] * width),
        static_cast<int32_t>(output.strides[axis] * width)};
    problem.count *= static_cast<uint32_t>(output.sizes[axis] / width);
  };
  const AxisOrder order(output);
  std::for_each(order.axes, order.axes + order.count, addAxis);
  for (int axis = 0; axis < output.rank; ++axis) {
    if (output.sizes[axis] == 1 && input.sizes[axis] == 0) addAxis(axis);
  }
  return launch(gpu, stream, threadForEach(problem.count),
                inPacks ? padAnyAxes<kPackSize> : padAnyAxes<1>, problem);
}

}  // namespace

cudaError_t pad(const Gpu& gpu, cudaStream_t stream, const Padding& padding,
                const TensorView& input, const TensorView& output) {
  Padding added = padding;
  TensorView cropped = input;
  crop(added, cropped, output);
  if (const int axis = fastestAxis(output); movesBytesBy(output, axis, kWordBytes) &&
                                            movesBytesBy(cropped, axis, kWordBytes) &&
                                            cropped.sizes[axis] == output.sizes[axis]) {
    added.valueBits = (added.valueBits & 0xFF) * 0x01010101;
    return padCropped(gpu, stream, added, inWords(cropped, axis), inWords(output, axis));
  }
  return padCropped(gpu, stream, added, cropped, output);
}

}  // namespace saker::kernels
