// Hands images to the runtime, whose device makes the blob.
#pragma once

#include "images/image_port.hpp"
#include "images/placement.hpp"
#include "runtime/context_impl.hpp"

namespace saker::tasks {

struct PlacedImage {
  const Image* image = nullptr;
  Placement placement;
};

// The input for these images, which have blobs of one size. Those on the host are copied to memory
// from `stage`. `gpu` is null for a model on the CPU.
Array stageImages(std::span<const PlacedImage> batch, const ImagePort& port,
                  const Settings& settings, const Backend* gpu,
                  const std::function<Memory(size_t bytes)>& stage);

}  // namespace saker::tasks
