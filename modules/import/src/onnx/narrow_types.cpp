// Decodes the narrow types.
#include "onnx/narrow_types.hpp"

#include <algorithm>
#include <cmath>

namespace saker::onnx {
namespace {

constexpr NarrowType kNarrowTypes[] = {
    {17, 8, DType::Float32, -448, 448, 3, -6},       // float8e4m3fn
    {19, 8, DType::Float32, -57344, 57344, 2, -14},  // float8e5m2
    {21, 4, DType::UInt8, 0, 15},
    {22, 4, DType::Int8, -8, 7},
    {23, 4, DType::Float32, -6, 6, 1, 0},  // float4e2m1
    {25, 2, DType::UInt8, 0, 3},
    {26, 2, DType::Int8, -2, 1},
};

double decoded(const NarrowType& type, int bits) {
  const int sign = 1 << (type.bits - 1);
  if (type.heldAs == DType::UInt8) return bits;
  if (type.heldAs == DType::Int8) return (bits ^ sign) - sign;
  const int one = 1 << type.mantissaBits;
  const int fraction = bits % one;
  const int exponent = bits % sign / one;
  double magnitude = std::ldexp(exponent > 0 ? one + fraction : fraction,
                                type.leastExponent + std::max(exponent - 1, 0) - type.mantissaBits);
  if (magnitude > type.highest) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >= sign ? -magnitude : magnitude;
}

template <class T>
HostTensor unpackedAs(const NarrowType& type, const Shape& shape, const uint8_t* bytes) {
  std::vector<T> table(size_t{1} << type.bits);
  for (int bits = 0; bits < std::ssize(table); ++bits) {
    table[bits] = static_cast<T>(decoded(type, bits));
  }
  HostTensor result(type.heldAs, shape);
  int64_t index = 0;
  for (T& element : result.values<T>()) element = table[packedElement(bytes, index++, type.bits)];
  return result;
}

}  // namespace

const NarrowType* findNarrowType(int64_t code) {
  const NarrowType* found = std::ranges::find(kNarrowTypes, code, &NarrowType::code);
  return found == std::end(kNarrowTypes) ? nullptr : found;
}

HostTensor unpacked(const NarrowType& type, const Shape& shape, const HostTensor& bytes) {
  const uint8_t* first = bytes.values<const uint8_t>().data();
  if (type.heldAs == DType::UInt8) return unpackedAs<uint8_t>(type, shape, first);
  if (type.heldAs == DType::Int8) return unpackedAs<int8_t>(type, shape, first);
  return unpackedAs<float>(type, shape, first);
}

}  // namespace saker::onnx
