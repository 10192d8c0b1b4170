// 8-bit images that stand for an input: the network's device makes the blob when a run begins.
#pragma once

#include "blob_recipe.hpp"
#include "runtime/backend.hpp"

namespace saker {

struct Images {
  struct Image {
    BlobRecipe recipe;
    Memory onGpu;       // null for an image in the array's host memory
    size_t offset = 0;  // in that memory
  };
  std::vector<Image> batch;
  size_t hostBytes = 0;
};

}  // namespace saker
