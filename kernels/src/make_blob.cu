// From an 8-bit image to a blob, with a thread for each of the blob's pixels.
#include "kernels/frames.hpp"
#include "launch.cuh"

namespace saker::kernels {
namespace {

constexpr uint32_t kBlobThreads = 256;

__global__ void __launch_bounds__(kBlobThreads)
    writeBlobPixels(const __grid_constant__ BlobRecipe recipe, const uint8_t* image, void* blob) {
  const uint32_t pixel = blockIdx.x * kBlobThreads + threadIdx.x;
  const uint32_t width = recipe.x.blobSize;
  const auto row = static_cast<int32_t>(pixel / width);
  const PixelPair rows = recipe.rowsAt(row);
  const PixelPair columns = recipe.columnsAt(static_cast<int32_t>(pixel % width));
  beginKernel();
  if (row < recipe.y.blobSize) recipe.writePixel(image, rows, columns, pixel, blob);
}

__global__ void __launch_bounds__(kBlobThreads)
    writeConvertedBlobPixels(const __grid_constant__ BlobRecipe recipe, const uint8_t* image,
                             void* blob) {
  const uint32_t pixel = blockIdx.x * kBlobThreads + threadIdx.x;
  const uint32_t width = recipe.x.blobSize;
  const auto row = static_cast<int32_t>(pixel / width);
  beginKernel();
  if (row >= recipe.y.blobSize) return;
  recipe.writeConvertedPixel(image, row, static_cast<int32_t>(pixel % width), blob);
}

}  // namespace

cudaError_t makeBlob(const Gpu& gpu, cudaStream_t stream, const BlobRecipe& recipe,
                     const void* image, void* blob) {
  const int64_t pixels = int64_t{recipe.x.blobSize} * recipe.y.blobSize;
  if (pixels > INT32_MAX) return cudaErrorInvalidValue;
  const dim3 grid(static_cast<uint32_t>((pixels + kBlobThreads - 1) / kBlobThreads));
  return launch(gpu, stream, {grid, dim3(kBlobThreads)},
                recipe.isPlain() ? writeBlobPixels : writeConvertedBlobPixels, recipe,
                static_cast<const uint8_t*>(image), blob);
}

}  // namespace saker::kernels
