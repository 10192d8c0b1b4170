// Describes a convolution's input to Hopper's copy engine.
#include <cudaTypedefs.h>

#include "convolution/hopper/formulation.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kMostMapRank = 5;
constexpr cuuint64_t kHalfBytes = 2;

// Null if the driver lacks it. Linking the driver would keep the library from loading without one.
template <class Function>
Function driverFunction(const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &address, cudaEnableDefault);
#endif
  return status == cudaSuccess ? reinterpret_cast<Function>(address) : nullptr;
}

// From the fastest axis, the channels, to the slowest.
struct MapAxes {
  cuuint32_t rank = 1;
  cuuint64_t sizes[kMostMapRank] = {};
  cuuint64_t byteStrides[kMostMapRank] = {kHalfBytes};
  cuuint32_t steps[kMostMapRank] = {1};

  explicit MapAxes(int channels) { sizes[0] = channels; }

  void add(int64_t size, int stride, int step) {
    sizes[rank] = size;
    byteStrides[rank] = size == 1 ? byteStrides[rank - 1] * sizes[rank - 1] : stride * kHalfBytes;
    steps[rank++] = step;
  }
};

int pixelPitch(const Geometry& geometry) {
  for (int axis = kWidth; axis >= 0; --axis) {
    if (geometry.axes[axis].input > 1) return geometry.input.axes[axis];
  }
  return geometry.input.image;
}

}  // namespace

cudaError_t describePixels(const Formulation& formulation, const void* address, int rows,
                           CUtensorMap& map) {
  static const auto encodeTiled =
      driverFunction<PFN_cuTensorMapEncodeTiled_v12000>("cuTensorMapEncodeTiled");
  static const auto encodeIm2col =
      driverFunction<PFN_cuTensorMapEncodeIm2col_v12000>("cuTensorMapEncodeIm2col");
  if (encodeTiled == nullptr || encodeIm2col == nullptr) return cudaErrorNotSupported;

  const Geometry& geometry = formulation.geometry;
  const bool wide = formulation.rowBytes() == 128;
  const auto swizzle = wide ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
  const auto fetch = wide ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B : CU_TENSOR_MAP_L2_PROMOTION_L2_64B;
  const cuuint32_t box[] = {static_cast<cuuint32_t>(formulation.stepSize),
                            static_cast<cuuint32_t>(rows)};
  void* data = const_cast<void*>(address);
  MapAxes axes(geometry.inputChannels);
  CUresult result = CUDA_SUCCESS;
  if (formulation.loader == PixelLoader::Matrix) {
    axes.add(formulation.rows(), pixelPitch(geometry), 1);
    result = encodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, axes.rank, data, axes.sizes,
                         axes.byteStrides + 1, box, axes.steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                         swizzle, fetch, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    int lower[kAxes] = {};
    int upper[kAxes] = {};
    const int slowest = formulation.loader == PixelLoader::Window3d ? kDepth : kHeight;
    for (int axis = kWidth; axis >= slowest; --axis) {
      lower[kWidth - axis] = -geometry.axes[axis].pad;
      upper[kWidth - axis] = formulation.upperCorner(axis);
      axes.add(geometry.axes[axis].input, geometry.input.axes[axis], geometry.axes[axis].stride);
    }
    axes.add(geometry.batch, geometry.input.image, 1);
    result = encodeIm2col(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, axes.rank, data, axes.sizes,
                          axes.byteStrides + 1, lower, upper, box[0], box[1], axes.steps,
                          CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, fetch,
                          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace saker::kernels::convolution
