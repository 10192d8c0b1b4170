// From 8-bit images to a blob, with a thread for a few rows of each of its columns.
#include <algorithm>

#include "kernels/frames.hpp"
#include "launch.cuh"

namespace saker::kernels {
namespace {

constexpr int kBlobThreads = 128;
constexpr int kMostRows = 8;
// As many as a kernel's arguments have room for.
constexpr size_t kImagesInLaunch = 16;

struct BlobProblem {
  BlobImage images[kImagesInLaunch];
  int32_t rowsInBlock;
  uint32_t blocksInRow;
};

// The conversions take registers, so a batch that needs none has a kernel without them.
template <bool kAllPlain>
__global__ void __launch_bounds__(kBlobThreads)
    writeBlobPixels(const __grid_constant__ BlobProblem p) {
  extern __shared__ PixelPair rows[];
  const BlobImage& image = p.images[blockIdx.y];
  const BlobRecipe& recipe = image.recipe;
  const auto* pixels = static_cast<const uint8_t*>(image.pixels);
  const auto column = static_cast<int32_t>(blockIdx.x % p.blocksInRow * kBlobThreads + threadIdx.x);
  const auto first = static_cast<int32_t>(blockIdx.x / p.blocksInRow) * p.rowsInBlock;
  const int32_t count = min(p.rowsInBlock, recipe.y.blobSize - first);
  if (const auto own = static_cast<int32_t>(threadIdx.x); own < count)
    rows[own] = recipe.rowsAt(first + own);
  const PixelPair columns = recipe.columnsAt(column);
  __syncthreads();
  beginKernel();
  if (column >= recipe.x.blobSize) return;
  if (kAllPlain || recipe.isPlain()) {
    for (int32_t i = 0; i < count; ++i) {
      recipe.writePixel(pixels, rows[i], columns, (first + i) * recipe.x.blobSize + column,
                        image.blob);
    }
  } else {
    for (int32_t i = 0; i < count; ++i)
      recipe.writeConvertedPixel(pixels, rows[i], columns, first + i, column, image.blob);
  }
}

cudaError_t writeImages(const Gpu& gpu, cudaStream_t stream, const BlobImage* images,
                        size_t count) {
  const int64_t width = images->recipe.x.blobSize;
  const int64_t height = images->recipe.y.blobSize;
  if (width * height > INT32_MAX) return cudaErrorInvalidValue;
  // A thread takes more rows only where enough threads remain to fill the card.
  constexpr int64_t kThreadsInMultiprocessor = 4096;
  const int64_t rows = std::clamp<int64_t>(static_cast<int64_t>(count) * width * height /
                                               (kThreadsInMultiprocessor * gpu.multiprocessors),
                                           1, kMostRows);
  BlobProblem problem{{},
                      static_cast<int32_t>(rows),
                      static_cast<uint32_t>((width + kBlobThreads - 1) / kBlobThreads)};
  std::copy_n(images, count, problem.images);
  const bool allPlain = std::all_of(images, images + count,
                                    [](const BlobImage& image) { return image.recipe.isPlain(); });
  const dim3 grid(problem.blocksInRow * static_cast<uint32_t>((height + rows - 1) / rows),
                  static_cast<uint32_t>(count));
  return launch(gpu, stream, {grid, dim3(kBlobThreads), kMostRows * sizeof(PixelPair)},
                allPlain ? writeBlobPixels<true> : writeBlobPixels<false>, problem);
}

}  // namespace

cudaError_t makeBlob(const Gpu& gpu, cudaStream_t stream, const BlobImage* images, size_t count) {
  cudaError_t status = cudaSuccess;
  for (size_t first = 0; first < count && status == cudaSuccess; first += kImagesInLaunch)
    status = writeImages(gpu, stream, images + first, std::min(kImagesInLaunch, count - first));
  return status;
}

}  // namespace saker::kernels
