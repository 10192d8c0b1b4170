// The plain types that all of Saker's interfaces share.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// Marks what libsaker.so exports.
#define SAKER_API __attribute__((visibility("default")))

namespace saker {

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
  Bool,  ///< one byte, 0 or 1
  Float16,
  BFloat16,
};

enum class Device : uint8_t { Cpu, Cuda };

/// A promise about the results on a GPU. The CPU computes in float32, but for the 8-bit layers.
enum class Precision : uint8_t { Fp32, Tf32, Fp16, Int8, Fp8, Bf16 };

/// A declared input or output.
struct Port {
  std::string name;
  ElementType type = ElementType::Float32;
  /// -1 for a size that is not declared; empty for a scalar, and where no shape is declared.
  std::vector<int64_t> shape;
};

/// A layer that runs on the CPU although the rest runs on the GPU.
struct Fallback {
  std::string layer;
  std::string type;
  std::string reason;
};

}  // namespace saker
