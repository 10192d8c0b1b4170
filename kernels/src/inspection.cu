// Surveying, dithering and sampling a tensor of any size and strides.
#include <algorithm>

#include "access.cuh"
#include "kernels/inspection.hpp"
#include "launch.cuh"

namespace saker::kernels {
namespace {

constexpr int kThreads = 512;
constexpr int kLanes = 32;

int64_t countOf(const TensorView& view) {
  int64_t count = 1;
  for (int axis = 0; axis < view.rank; ++axis) count *= view.sizes[axis];
  return count;
}

LaunchShape shapeFor(int64_t items) {
  const int64_t blocks = std::min<int64_t>((items + kThreads - 1) / kThreads, Peaks::kParts);
  return {dim3(static_cast<uint32_t>(blocks)), dim3(kThreads)};
}

__device__ __forceinline__ int64_t offsetOf(const TensorView& view, int64_t index) {
  int64_t offset = 0;
  for (int axis = view.rank - 1; axis > 0; --axis) {
    offset += index % view.sizes[axis] * view.strides[axis];
    index /= view.sizes[axis];
  }
  return offset + index * view.strides[0];
}

template <class Visit>
__device__ __forceinline__ void forEachInGrid(int64_t count, Visit visit) {
#pragma unroll 2
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += gridDim.x * kThreads) {
    visit(i);
  }
}

// With a width of kPackSize, the view counts packs along its last axis.
template <int kWidth>
__global__ void __launch_bounds__(kThreads)
    surveyFloats(const __grid_constant__ TensorView view, int64_t count, Peaks* peaks,
                 uint32_t* notFinite) {
  beginKernel();
  float peak = 0;
  bool finite = true;
  forEachInGrid(count, [&](int64_t index) {
    float values[kWidth];
    if constexpr (kWidth == 1) {
      values[0] = loadFloat(view.data, view.type, offsetOf(view, index));
    } else {
      loadPack(view.data, view.type, offsetOf(view, index), values);
    }
#pragma unroll
    for (const float value : values) {
      finite &= isfinite(value);
      peak = isfinite(value) ? fmaxf(peak, fabsf(value)) : peak;
    }
  });
  if (!finite) *notFinite = 1;
  if (peaks == nullptr) return;
  __shared__ float ofWarps[kThreads / kLanes];
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, distance));
  }
  if (threadIdx.x % kLanes == 0) ofWarps[threadIdx.x / kLanes] = peak;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (const float each : ofWarps) peak = fmaxf(peak, each);
  peaks->parts[blockIdx.x] = peak;
}

__global__ void __launch_bounds__(kThreads)
    ditherHalves(const __grid_constant__ TensorView view, int64_t count, uint32_t seed) {
  beginKernel();
  forEachInGrid(count, [&](int64_t index) {
    uint16_t& half = static_cast<uint16_t*>(view.data)[offsetOf(view, index)];
    half = dithered(half, seed);
  });
}

__global__ void __launch_bounds__(kThreads)
    sampleNumbers(const __grid_constant__ TensorView view, int64_t elements, float* samples,
                  int count) {
  beginKernel();
  forEachInGrid(count, [&](int64_t index) {
    const int64_t offset = offsetOf(view, sampledIndex(index, count, elements));
    samples[index] = view.type == ElementType::UInt8
                         ? static_cast<const uint8_t*>(view.data)[offset]
                         : loadFloat(view.data, view.type, offset);
  });
}

}  // namespace

cudaError_t survey(const Gpu& gpu, cudaStream_t stream, const TensorView& floats, Peaks* peaks,
                   uint32_t* notFinite) {
  TensorView view = floats;
  const int last = view.rank - 1;
  const bool inPacks = movesInPacks(view, last);
  if (inPacks) {
    view.sizes[last] /= kPackSize;
    view.strides[last] = kPackSize;
  }
  const int64_t count = countOf(view);
  return launch(gpu, stream, shapeFor(count), inPacks ? surveyFloats<kPackSize> : surveyFloats<1>,
                view, count, peaks, notFinite);
}

cudaError_t dither(const Gpu& gpu, cudaStream_t stream, const TensorView& halves, uint32_t seed) {
  const int64_t count = countOf(halves);
  return launch(gpu, stream, shapeFor(count), ditherHalves, halves, count, seed);
}

cudaError_t sample(const Gpu& gpu, cudaStream_t stream, const TensorView& numbers, float* samples,
                   int count) {
  return launch(gpu, stream, shapeFor(count), sampleNumbers, numbers, countOf(numbers), samples,
                count);
}

}  // namespace saker::kernels
