// What every launcher is told about the device and its operands.
//
// Launchers queue their work on the stream given, allocate nothing and return the launch's status.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace saker::kernels {

struct Gpu {
  int architecture = 0;  // 90 for sm_90
  int multiprocessors = 0;
  int sharedBytesPerBlock = 0;  // the most that a kernel can opt in to
};

// Whether a kernel may be launched while the one before it drains. One that the driver compiled
// from an older card's PTX has no instruction that waits.
inline bool mayStartEarly(const Gpu& gpu, const cudaFuncAttributes& kernel) {
  return gpu.architecture >= 90 && kernel.ptxVersion >= 90;
}

// In the order of the graph's types.
enum class ElementType : uint8_t {
  Float32,
  Float64,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Bool,
  Float16,
  BFloat16,
  Float8,  // E4M3, whose bits the graph holds in a UInt8
};

inline constexpr int kMaxRank = 8;

struct TensorView {
  void* data = nullptr;
  ElementType type = ElementType::Float32;
  int rank = 0;
  int64_t sizes[kMaxRank] = {};
  int64_t strides[kMaxRank] = {};  // in elements

  // Views are made once and given an address for each launch.
  TensorView at(const void* address) const {
    TensorView placed = *this;
    placed.data = const_cast<void*>(address);
    return placed;
  }
};

}  // namespace saker::kernels
