// Rounding floats to 8 bits, with a thread for each word or vector of the output.
#include <algorithm>
#include <cmath>

#include "bytes.cuh"
#include "elements.cuh"
#include "kernels/quantize.hpp"

namespace saker::kernels {
namespace {

enum Role { kOutput, kInput, kChannel, kRoles };

// Divides with correct rounding, by one correction of the product with the reciprocal (Brisebarre,
// Muller and Raina, 2004). A plain division takes a slow way for each zero.
struct Step {
  float normalizer;  // a power of two, which keeps the correction from underflowing
  float size;        // times that
  float reciprocal;

  static Step of(float scale) {
    const float normalizer = std::ldexp(1.0F, -std::clamp(std::ilogb(scale), -126, 126));
    return {normalizer, scale * normalizer, 1 / (scale * normalizer)};
  }

  // What is far beyond 8 bits may come out smaller, and still saturates.
  __device__ __forceinline__ float quotientOf(float x) const {
    constexpr float kFarBeyond = 4096;
    x = __fmul_rn(x, normalizer);
    x = fabsf(x) > kFarBeyond ? copysignf(kFarBeyond, x) : x;
    const float rough = __fmul_rn(x, reciprocal);
    return __fmaf_rn(-__fmaf_rn(rough, size, -x), reciprocal, rough);
  }
};

struct QuantizeProblem {
  Place input;
  Place output;
  Walk<kRoles> walk;
  Quantizing quantizing;
  Step step;
  int channels;  // of the input; there are zeros from here on
  int32_t channelStride;
  int32_t runStride;  // in the input, between the neighbours that a thread writes
  bool runsAlongChannels;
  bool inPacks;

  // Adding 1.5 * 2^23 rounds to an integer.
  __device__ __forceinline__ float steps(float x, int channel) const {
    constexpr float kRounder = 12582912;
    if (!isfinite(x) && quantizing.notFinite != nullptr) *quantizing.notFinite = 1;
    if (output.type == ElementType::Float8) return step.quotientOf(x);
    const float rounded = __fadd_rn(step.quotientOf(x), kRounder);
    return channel < channels ? __fadd_rn(rounded, quantizing.zeroPoint - kRounder) : 0;
  }
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    quantizeRuns(const __grid_constant__ QuantizeProblem p) {
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  const auto channelOf = [&](int i) { return at[kChannel] + (p.runsAlongChannels ? i : 0); };
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  float values[kWidth] = {};
  if (kWidth == kVectorBytes && p.inPacks) {
#pragma unroll
    for (int i = 0; i + kPackSize <= kWidth; i += kPackSize) {
      if (channelOf(i) >= p.channels) continue;
      loadPack(p.input.data, p.input.type, at[kInput] + i,
               reinterpret_cast<float(&)[kPackSize]>(values[i]));
    }
  } else {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (channelOf(i) >= p.channels) continue;
      values[i] = loadFloat(p.input.data, p.input.type, at[kInput] + i * p.runStride);
    }
  }
  const auto word = [&](int first) {
    const auto steps = [&](int i) { return p.steps(values[i % kWidth], channelOf(i % kWidth)); };
    return roundToEightBits(p.output.type, steps(first), steps(first + 1), steps(first + 2),
                            steps(first + 3));
  };
  void* to = static_cast<char*>(p.output.data) + at[kOutput];
  if constexpr (kWidth == kVectorBytes) {
    *static_cast<uint4*>(to) = {word(0), word(4), word(8), word(12)};
  } else if constexpr (kWidth == kWordBytes) {
    *static_cast<uint32_t*>(to) = word(0);
  } else {
    *static_cast<uint8_t*>(to) = static_cast<uint8_t>(word(0));
  }
}

// From up to four float32 planes to four pixels of four channels.
__global__ void __launch_bounds__(kBlockThreads)
    quantizePlanes(const __grid_constant__ QuantizeProblem p) {
  const Offsets<kRoles> at = p.walk.atOrFirst(threadInGrid());
  beginKernel();
  if (threadInGrid() >= p.walk.count) return;

  float4 planes[kWordBytes] = {};
#pragma unroll
  for (int i = 0; i < kWordBytes; ++i) {
    if (i >= p.channels) continue;
    planes[i] = *reinterpret_cast<const float4*>(static_cast<const float*>(p.input.data) +
                                                 at[kInput] + i * p.channelStride);
  }
  const auto word = [&](float float4::*pixel) {
    const auto steps = [&](int i) { return i < p.channels ? p.steps(planes[i].*pixel, i) : 0; };
    return roundToEightBits(p.output.type, steps(0), steps(1), steps(2), steps(3));
  };
  *reinterpret_cast<uint4*>(static_cast<char*>(p.output.data) + at[kOutput]) = {
      word(&float4::x), word(&float4::y), word(&float4::z), word(&float4::w)};
}

bool interleavesPlanes(const TensorView& input, const TensorView& output) {
  const int width = output.rank - 1;
  return width > 1 && input.type == ElementType::Float32 && output.sizes[1] == kWordBytes &&
         output.strides[1] == 1 && output.strides[width] == kWordBytes &&
         output.sizes[width] % 4 == 0 && input.strides[width] == 1 &&
         isAligned(input, axisBit(width), kVectorBytes) &&
         isAligned(output, axisBit(1) | axisBit(width), kVectorBytes);
}

}  // namespace

cudaError_t quantize(const Gpu& gpu, cudaStream_t stream, const Quantizing& quantizing,
                     const TensorView& input, const TensorView& output) {
  QuantizeProblem problem{
      placeOf(input), placeOf(output), {}, quantizing, Step::of(quantizing.scale)};
  problem.channels = input.rank > 1 ? static_cast<int>(input.sizes[1]) : 1;
  problem.channelStride = static_cast<int32_t>(input.strides[1]);
  Views<kRoles> views{output, input, positionAlong(1)};
  auto kernel = quantizeRuns<1>;
  if (interleavesPlanes(input, output)) {
    kernel = quantizePlanes;
    groupAlong(views, 1, kWordBytes);
    groupAlong(views, output.rank - 1, 4);
  } else {
    const int axis = fastestAxis(output);
    for (const int width : {kVectorBytes, kWordBytes}) {
      if (!movesBytesBy(output, axis, width)) continue;
      kernel = width == kVectorBytes ? quantizeRuns<kVectorBytes> : quantizeRuns<kWordBytes>;
      problem.runStride = static_cast<int32_t>(input.strides[axis]);
      problem.runsAlongChannels = axis == 1;
      problem.inPacks = movesInPacks(input, axis);
      groupAlong(views, axis, width);
      break;
    }
  }
  problem.walk = walkOver(views);
  return launch(gpu, stream, threadForEach(problem.walk.count), kernel, problem);
}

}  // namespace saker::kernels
