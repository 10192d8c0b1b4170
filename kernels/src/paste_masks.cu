// Stretches masks over their boxes, in pictures that are otherwise zero.
#include "elements.cuh"
#include "kernels/sampling.hpp"

namespace saker::kernels {
namespace {

constexpr int kStoresPerThread = 8;

// A box's extent along one side.
struct Extent {
  int64_t low;
  int64_t high;

  __device__ __forceinline__ bool holds(int64_t pixel) const {
    return pixel >= low && pixel <= high;
  }
};

// The two elements of a mask's side that a pixel lies between.
struct Between {
  int32_t offsets[2];
  float fraction;

  __device__ __forceinline__ Between(const TensorView& masks, int axis, Extent box, int64_t pixel) {
    const auto size = static_cast<int>(masks.sizes[axis]);
    const auto stride = static_cast<int32_t>(masks.strides[axis]);
    const auto low = static_cast<float>(box.low);
    const float scale = size / (static_cast<float>(box.high) - low + 1);
    const float at = fmaxf((static_cast<float>(pixel) - low + 0.5F) * scale - 0.5F, 0);
    const int first = min(static_cast<int>(at), size - 1);
    offsets[0] = first * stride;
    offsets[1] = min(first + 1, size - 1) * stride;
    fraction = at - first;
  }

  __device__ __forceinline__ float mix(float first, float second) const {
    return first + (second - first) * fraction;
  }
};

struct PasteProblem {
  TensorView masks;
  TensorView boxes;
  float* pictures;
  uint32_t pixels;  // of one picture
  Divisor width;
  Divisor blocksPerPicture;
};

template <int kWidth>
struct alignas(kWidth * sizeof(float)) Pixels {
  float values[kWidth];
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads) paste(const __grid_constant__ PasteProblem p) {
  uint32_t picture = blockIdx.x;
  const uint32_t block = p.blocksPerPicture.split(picture);
  beginKernel();
  const int64_t* box = static_cast<const int64_t*>(p.boxes.data) + picture * p.boxes.strides[0];
  const int64_t step = p.boxes.strides[1];
  const Extent columns{box[0], box[2 * step]};
  const Extent rows{box[step], box[3 * step]};
  const auto maskAt = [&](int32_t row, int32_t column) {
    return loadFloat(p.masks.data, p.masks.type, picture * p.masks.strides[0] + row + column);
  };
  for (int k = 0; k < kStoresPerThread; ++k) {
    const uint32_t first = ((block * kStoresPerThread + k) * kBlockThreads + threadIdx.x) * kWidth;
    if (first >= p.pixels) return;
    uint32_t row = first;
    const uint32_t column = p.width.split(row);
    Pixels<kWidth> results{};
    if (rows.holds(row) && column + kWidth > columns.low && column <= columns.high) {
      const Between y(p.masks, 1, rows, row);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (!columns.holds(column + i)) continue;
        const Between x(p.masks, 2, columns, column + i);
        const auto along = [&](int32_t line) {
          return x.mix(maskAt(line, x.offsets[0]), maskAt(line, x.offsets[1]));
        };
        results.values[i] = y.mix(along(y.offsets[0]), along(y.offsets[1]));
      }
    }
    *reinterpret_cast<Pixels<kWidth>*>(p.pictures + size_t{picture} * p.pixels + first) = results;
  }
}

}  // namespace

cudaError_t pasteMasks(const Gpu& gpu, cudaStream_t stream, const TensorView& masks,
                       const TensorView& boxes, const TensorView& output) {
  constexpr int kWide = 4;
  const bool isWide = output.sizes[2] % kWide == 0 &&
                      reinterpret_cast<uintptr_t>(output.data) % sizeof(Pixels<kWide>) == 0;
  const int64_t pixels = output.sizes[1] * output.sizes[2];
  const int64_t perBlock = (isWide ? kWide : 1) * kStoresPerThread * kBlockThreads;
  const int64_t blocks = (pixels + perBlock - 1) / perBlock;
  const PasteProblem problem{masks,
                             boxes,
                             static_cast<float*>(output.data),
                             static_cast<uint32_t>(pixels),
                             Divisor(output.sizes[2]),
                             Divisor(blocks)};
  return launch(gpu, stream, {dim3(output.sizes[0] * blocks), dim3(kBlockThreads)},
                isWide ? paste<kWide> : paste<1>, problem);
}

}  // namespace saker::kernels
