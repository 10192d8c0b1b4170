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

// Asking a recipe about each pixel costs more than the pixel does, so a batch whose images are all
// plain, or all a decoder's frames, has a kernel that knows it.
enum class Recipes : uint8_t { Plain, Video, Any };

bool isPlain(const BlobImage& image) { return image.recipe.isPlain(); }

bool isVideo(const BlobImage& image) {
  const BlobRecipe& recipe = image.recipe;
  return recipe.isNv12 && recipe.filter == BlobFilter::Linear && recipe.channels == 3 &&
         !recipe.asBytes && !recipe.channelsLast;
}

// The same values, of which the compiler now knows some.
__device__ __forceinline__ BlobRecipe asVideo(BlobRecipe recipe) {
  recipe.isNv12 = true;
  recipe.filter = BlobFilter::Linear;
  recipe.channels = 3;
  recipe.toGrey = recipe.asBytes = recipe.channelsLast = false;
  return recipe;
}

template <Recipes kRecipes>
__global__ void __launch_bounds__(kBlobThreads)
    writeBlobPixels(const __grid_constant__ BlobProblem p) {
  extern __shared__ PixelPair rows[];
  const BlobImage& image = p.images[blockIdx.y];
  const BlobRecipe& recipe = image.recipe;
  const auto* pixels = static_cast<const uint8_t*>(image.pixels);
  void* blob = image.blob;
  const auto column = static_cast<int32_t>(blockIdx.x % p.blocksInRow * kBlobThreads + threadIdx.x);
  const auto first = static_cast<int32_t>(blockIdx.x / p.blocksInRow) * p.rowsInBlock;
  const int32_t count = min(p.rowsInBlock, recipe.y.blobSize - first);
  if (const auto own = static_cast<int32_t>(threadIdx.x); own < count)
    rows[own] = recipe.rowsAt(first + own);
  const PixelPair columns = recipe.columnsAt(column);
  __syncthreads();
  beginKernel();
  if (column >= recipe.x.blobSize) return;
  const auto convertBy = [&](const BlobRecipe& known) {
    for (int32_t i = 0; i < count; ++i)
      known.writeConvertedPixel(pixels, rows[i], columns, first + i, column, blob);
  };
  if (kRecipes == Recipes::Video) return convertBy(asVideo(recipe));
  if (kRecipes == Recipes::Any && !recipe.isPlain()) return convertBy(recipe);
  for (int32_t i = 0; i < count; ++i)
    recipe.writePixel(pixels, rows[i], columns, (first + i) * recipe.x.blobSize + column, blob);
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
  auto* kernel = writeBlobPixels<Recipes::Any>;
  if (std::all_of(images, images + count, isPlain)) kernel = writeBlobPixels<Recipes::Plain>;
  if (std::all_of(images, images + count, isVideo)) kernel = writeBlobPixels<Recipes::Video>;
  const dim3 grid(problem.blocksInRow * static_cast<uint32_t>((height + rows - 1) / rows),
                  static_cast<uint32_t>(count));
  return launch(gpu, stream, {grid, dim3(kBlobThreads), kMostRows * sizeof(PixelPair)}, kernel,
                problem);
}

}  // namespace

cudaError_t makeBlob(const Gpu& gpu, cudaStream_t stream, const BlobImage* images, size_t count) {
  cudaError_t status = cudaSuccess;
  for (size_t first = 0; first < count && status == cudaSuccess; first += kImagesInLaunch)
    status = writeImages(gpu, stream, images + first, std::min(kImagesInLaunch, count - first));
  return status;
}

}  // namespace saker::kernels
