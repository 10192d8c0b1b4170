// The forms in which tensor cores get a product's operands. formats.cuh has the device's side.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>

namespace saker::kernels {

enum class OperandFormat : uint8_t {
  Half,
  Bytes,   // Int8 weights, with Int8 or UInt8 data
  Tf32,    // float32 in memory, rounded to 11 bits
  Split,   // float32 in memory, and exactly the sum of three bfloat16 parts
  Float8,  // E4M3
  BFloat,
};

inline constexpr int kSplitParts = 3;

// Their sums are multiplied by a scale for each channel.
__host__ __device__ constexpr bool hasEightBits(OperandFormat format) {
  return format == OperandFormat::Bytes || format == OperandFormat::Float8;
}

// Of an element of the data, in memory.
__host__ __device__ constexpr int dataBytesOf(OperandFormat format) {
  if (hasEightBits(format)) return 1;
  return format == OperandFormat::Half || format == OperandFormat::BFloat ? 2 : 4;
}

// Of a packed weight.
__host__ __device__ constexpr int weightBytesOf(OperandFormat format) {
  return format == OperandFormat::Split ? 2 * kSplitParts : dataBytesOf(format);
}

__host__ __device__ constexpr bool readsFloat32(OperandFormat format) {
  return format == OperandFormat::Tf32 || format == OperandFormat::Split;
}

uint32_t tf32Bits(float value);
uint16_t bfloatBits(float value);

// The bits of the parts, largest first. An infinity is in the last; see splitPair.
std::array<uint16_t, kSplitParts> splitBits(float value);

}  // namespace saker::kernels
