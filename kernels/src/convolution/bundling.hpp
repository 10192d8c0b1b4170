// How the kernel for grouped convolutions sees its groups.
//
// A bundle is the fewest groups whose inputs fill whole vectors and whose outputs fill whole blocks
// of 8 columns. It is multiplied as one, with zero weights between its groups. A piece is one
// vector of its inputs at one tap, and a step is two pieces.
#pragma once

#include <numeric>

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

inline constexpr int kSlabColumns = 32;
inline constexpr int kBlockColumns = 8;
inline constexpr int kStepWeightBytes = 2 * kSlabColumns * kVectorBytes;

struct Bundling {
  int groupInputs = 0;
  int groupOutputs = 0;
  int groups = 0;
  int elementBytes = 0;
  Divisor vectors;  // of its inputs
  Divisor outputs;
  int pieces = 0;

  explicit Bundling(const Geometry& geometry)
      : groupInputs(geometry.inputChannels / geometry.groups),
        groupOutputs(geometry.outputChannels / geometry.groups),
        elementBytes(geometry.inputBytes()) {
    groups = std::lcm(perVector() / std::gcd(perVector(), groupInputs),
                      kBlockColumns / std::gcd(kBlockColumns, groupOutputs));
    vectors = Divisor(groups * groupInputs / perVector());
    outputs = Divisor(int64_t{groups} * groupOutputs);
    pieces = geometry.taps() * static_cast<int>(vectors.value);
  }

  __host__ __device__ int steps() const { return (pieces + 1) / 2; }
  __host__ __device__ int perVector() const { return kVectorBytes / elementBytes; }

  // Of an output channel's weights for a piece, in the bytes of its slab. A step has two runs of
  // 16 bytes for each lane, with the two registers of two blocks of columns in each.
  __host__ __device__ int placeOf(int channel, int piece, int element) const {
    const int block = channel % kSlabColumns / kBlockColumns;
    const int byte = element * elementBytes;
    const int lane = channel % kBlockColumns * 4 + byte / kWordBytes;
    return piece / 2 * kStepWeightBytes + (block / 2 * 32 + lane) * kVectorBytes +
           (block % 2 * 2 + piece % 2) * kWordBytes + byte % kWordBytes;
  }

  // Which of its own group's inputs an element of a piece is to an output channel, or negative.
  __host__ __device__ int inputOf(int channel, int piece, int element) const {
    const int input = piece % vectors.value * perVector() + element -
                      channel % outputs.value / groupOutputs * groupInputs;
    return input < groupInputs ? input : -1;
  }
};

}  // namespace saker::kernels::convolution
