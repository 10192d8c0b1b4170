// ONNX's floats of 8 bits and fewer, and its integers of fewer. Saker holds their values in a
// wider type: Float32, Int8 or UInt8.
#pragma once

#include "core/host_tensor.hpp"

namespace saker::onnx {

struct NarrowType {
  int64_t code;  // ONNX's
  int bits;
  DType heldAs;
  double lowest;
  double highest;
  int mantissaBits = 0;  // these two of a float
  int leastExponent = 0;
};

// Null for other types.
const NarrowType* findNarrowType(int64_t code);

// Element `index` of a list that fills each byte from its low bits.
inline int packedElement(const uint8_t* bytes, int64_t index, int bits) {
  return (bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
}

HostTensor unpacked(const NarrowType& type, const Shape& shape, const HostTensor& bytes);

}  // namespace saker::onnx
