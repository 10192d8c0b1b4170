// 8-bit images that stand for an input: the network's device makes the blob when a run begins.
#pragma once

#include <algorithm>

#include "blob_recipe.hpp"
#include "runtime/backend.hpp"

namespace saker {

class TensorUse;

struct Images {
  struct Image {
    BlobRecipe recipe;
    Memory onGpu;       // null for an image in the array's host memory
    size_t offset = 0;  // in that memory

    size_t spannedBytes() const {
      return (recipe.y.imageSize - 1) * recipe.rowStride +
             (recipe.x.imageSize - 1) * recipe.pixelStride +
             (recipe.channels - 1) * recipe.channelStride + 1;
    }
  };
  std::vector<Image> batch;
  size_t hostBytes = 0;
  std::shared_ptr<TensorUse> use;  // of the tensor that they lie in; may be null

  bool anyOnGpu() const {
    return std::ranges::any_of(batch, [](const Image& image) { return image.onGpu != nullptr; });
  }
};

}  // namespace saker
