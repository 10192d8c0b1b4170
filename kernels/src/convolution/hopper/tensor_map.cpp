// Describes a convolution's tensors to Hopper's copy engine.
#include "convolution/hopper/formulation.hpp"
#include "driver_function.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kMostMapRank = 5;

// From the fastest axis, the channels, to the slowest.
struct MapAxes {
  cuuint32_t rank = 1;
  cuuint64_t sizes[kMostMapRank] = {};
  cuuint64_t byteStrides[kMostMapRank] = {};
  cuuint32_t steps[kMostMapRank] = {1};

  MapAxes(ElementType type, int channels) {
    sizes[0] = channels;
    byteStrides[0] = elementBytesOf(type);
  }

  void add(int64_t size, int stride, int step) {
    sizes[rank] = size;
    byteStrides[rank] =
        size == 1 ? byteStrides[rank - 1] * sizes[rank - 1] : stride * byteStrides[0];
    steps[rank++] = step;
  }
};

// What one copy moves.
struct Box {
  ElementType type;
  int lineBytes;
  cuuint32_t sizes[2];
  bool roundsToTf32 = false;  // tensor cores would only drop the low bits

  Box(ElementType type, int lineBytes, int rows)
      : type(type),
        lineBytes(lineBytes),
        sizes{static_cast<cuuint32_t>(lineBytes / elementBytesOf(type)),
              static_cast<cuuint32_t>(rows)} {}

  CUtensorMapDataType dataType() const {
    if (type == ElementType::Float32) {
      return roundsToTf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    }
    return holdsBytes(type) ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  }
  CUtensorMapSwizzle swizzle() const {
    if (lineBytes == 128) return CU_TENSOR_MAP_SWIZZLE_128B;
    if (lineBytes == 64) return CU_TENSOR_MAP_SWIZZLE_64B;
    return lineBytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B : CU_TENSOR_MAP_SWIZZLE_NONE;
  }
  // Part of a line may be all that belongs to a slice of a wider tensor.
  CUtensorMapL2promotion fetch() const {
    return lineBytes == 32 || lineBytes == 64 ? CU_TENSOR_MAP_L2_PROMOTION_L2_64B
                                              : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  }
};

bool describeMatrix(const void* data, int channels, int rows, int pitch, const Box& box,
                    CUtensorMap& map) {
  static const auto encode =
      driverFunction<PFN_cuTensorMapEncodeTiled_v12000>("cuTensorMapEncodeTiled");
  MapAxes axes(box.type, channels);
  axes.add(rows, pitch, 1);
  return encode != nullptr &&
         encode(&map, box.dataType(), axes.rank, const_cast<void*>(data), axes.sizes,
                axes.byteStrides + 1, box.sizes, axes.steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                box.swizzle(), box.fetch(), CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

bool describeWindows(const Formulation& formulation, const void* data, const Box& box,
                     CUtensorMap& map) {
  static const auto encode =
      driverFunction<PFN_cuTensorMapEncodeIm2col_v12000>("cuTensorMapEncodeIm2col");
  const Geometry& geometry = formulation.geometry;
  MapAxes axes(box.type, geometry.inputChannels * geometry.inputShares);
  int lower[kAxes] = {};
  int upper[kAxes] = {};
  const int slowest = formulation.loader == PixelLoader::Window3d ? kDepth : kHeight;
  for (int axis = kWidth; axis >= slowest; --axis) {
    lower[kWidth - axis] = -geometry.axes[axis].pad;
    upper[kWidth - axis] = formulation.upperCorner(axis);
    axes.add(geometry.axes[axis].input, geometry.input.axes[axis], geometry.axes[axis].stride);
  }
  axes.add(geometry.batch, geometry.input.image, 1);
  return encode != nullptr &&
         encode(&map, box.dataType(), axes.rank, const_cast<void*>(data), axes.sizes,
                axes.byteStrides + 1, lower, upper, box.sizes[0], box.sizes[1], axes.steps,
                CU_TENSOR_MAP_INTERLEAVE_NONE, box.swizzle(), box.fetch(),
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

bool describePixels(const Formulation& formulation, const GemmArguments& arguments,
                    CUtensorMap& map) {
  if (formulation.loader == PixelLoader::Gather) return true;
  const Geometry& geometry = formulation.geometry;
  Box box(geometry.inputType, arguments.pixelBytes,
          arguments.loadBytes / arguments.copiesPerLoad / arguments.pixelBytes);
  box.roundsToTf32 = geometry.format() == OperandFormat::Tf32;
  if (formulation.loader != PixelLoader::Matrix)
    return describeWindows(formulation, arguments.input, box, map);
  return describeMatrix(arguments.input, geometry.inputChannels * geometry.inputShares,
                        geometry.outputPixels(), matrixPitch(geometry).value(), box, map);
}

bool describeStaged(const Geometry& geometry, const Placed& placed, int tileColumns,
                    CUtensorMap& map) {
  const Box box(placed.type, boxLineBytes(tileColumns * elementBytesOf(placed.type)), kWarpRows);
  return placed.data == nullptr ||
         describeMatrix(placed.data, geometry.outputChannels, geometry.outputPixels(),
                        resultPitch(geometry, placed.strides).value(), box, map);
}

}  // namespace

cudaError_t describeTensors(const Formulation& formulation, const GemmPlan& plan,
                            TensorMaps& maps) {
  const GemmArguments& arguments = plan.arguments;
  const bool described =
      describePixels(formulation, arguments, maps.pixels) &&
      (!arguments.stagesResults || (describeStaged(formulation.geometry, arguments.results.output,
                                                   plan.tile.columns, maps.output) &&
                                    describeStaged(formulation.geometry, arguments.results.residual,
                                                   plan.tile.columns, maps.residual)));
  return described ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace saker::kernels::convolution
