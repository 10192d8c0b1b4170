// The weights that a warp of the kernel for strips of grouped convolutions keeps in its registers.
#pragma once

#include "convolution/bundling.hpp"

namespace saker::kernels::convolution {

// A slab is a warp's blocks of columns. Each lane has a word for every block, tap and vector of a
// bundle's inputs, and loads four words at once.
struct StripSlabs {
  Bundling bundling;
  int blocks = 0;
  // Of the kernel's window. A smaller one is filled with zeros.
  int tapRows = 0;
  int tapColumns = 0;

  __host__ __device__ int channels() const { return blocks * kBlockColumns; }
  __host__ __device__ int quads() const {
    return (blocks * tapRows * tapColumns * static_cast<int>(bundling.vectors.value) + 3) / 4;
  }

  // Of the weight for one of the inputs of a channel's own group, in elements.
  __host__ __device__ int64_t placeOf(int channel, int tapRow, int tapColumn, int input) const {
    const int outputs = static_cast<int>(bundling.outputs.value);
    const int vectors = static_cast<int>(bundling.vectors.value);
    const int bundled = channel % outputs / bundling.groupOutputs * bundling.groupInputs + input;
    const int row = channel / kBlockColumns % blocks * tapRows + tapRow;
    const int word = (row * tapColumns + tapColumn) * vectors + bundled / kVectorChannels;
    const int lane = channel % kBlockColumns * 4 + bundled % kVectorChannels / 2;
    const int64_t quad = int64_t{channel / channels()} * quads() + word / 4;
    return (quad * 32 + lane) * kVectorChannels + word % 4 * 2 + bundled % 2;
  }
};

}  // namespace saker::kernels::convolution
