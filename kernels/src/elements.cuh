// Reading, writing and moving elements whose type is known only at run time.
#pragma once

#include <type_traits>

#include "access.cuh"
#include "walk.cuh"

namespace saker::kernels {

// Where a view's first element is. Offsets from it fit 32 bits.
struct Place {
  void* data = nullptr;
  ElementType type = ElementType::Float32;
};

inline Place placeOf(const TensorView& view) { return {view.data, view.type}; }

__host__ __device__ constexpr bool holdsFloats(ElementType type) {
  return type == ElementType::Float32 || hasSixteenBits(type);
}

// For kernels that are compiled for each of those types: calls `pick` with it as a constant.
template <class Pick>
auto withFloatType(ElementType type, Pick pick) {
  if (type == ElementType::Float16)
    return pick(std::integral_constant<ElementType, ElementType::Float16>());
  if (type == ElementType::BFloat16)
    return pick(std::integral_constant<ElementType, ElementType::BFloat16>());
  return pick(std::integral_constant<ElementType, ElementType::Float32>());
}

__host__ __device__ constexpr bool isSignedInteger(ElementType type) {
  return type >= ElementType::Int8 && type <= ElementType::Int64;
}

// The axis along which every view that has an address moves in packs, or -1.
template <class... Others>
int packAxis(const TensorView& first, const Others&... others) {
  const int axis = fastestAxis(first);
  const auto fits = [axis](const TensorView& view) {
    return view.data == nullptr || (holdsFloats(view.type) && movesInPacks(view, axis));
  };
  return axis >= 0 && (fits(first) && ... && fits(others)) ? axis : -1;
}

// One float or a pack of them, as stored. Fetching is apart from unpacking so that a thread can
// have several loads in flight before it waits for the first.
template <int kCount>
struct Floats {
  static_assert(kCount == 1 || kCount == kPackSize);
  using Value = float;
  static constexpr int kWidth = kCount;
  uint32_t words[kWidth];

  __device__ __forceinline__ void fetch(Place from, int32_t offset) {
    const bool isHalf = hasSixteenBits(from.type);
    const char* address = static_cast<const char*>(from.data) + int64_t{offset} * (isHalf ? 2 : 4);
    if constexpr (kWidth == 1) {
      words[0] = isHalf ? *reinterpret_cast<const uint16_t*>(address)
                        : *reinterpret_cast<const uint32_t*>(address);
    } else {
      fetchQuad(address, 0);
      if (!isHalf) fetchQuad(address + sizeof(uint4), 4);
    }
  }

  __device__ __forceinline__ void unpack(ElementType type, float (&values)[kWidth]) const {
    if (!hasSixteenBits(type)) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values[i] = __uint_as_float(words[i]);
    } else if constexpr (kWidth == 1) {
      values[0] = widened(type, static_cast<uint16_t>(words[0]));
    } else {
      unpackAs(type, {words[0], words[1], words[2], words[3]}, values);
    }
  }

  __device__ __forceinline__ static void load(Place from, int32_t offset, float (&values)[kWidth]) {
    Floats stored;
    stored.fetch(from, offset);
    stored.unpack(from.type, values);
  }

  __device__ __forceinline__ static void store(Place to, int32_t offset,
                                               const float (&values)[kWidth]) {
    if constexpr (kWidth == 1) {
      storeFloat(to.data, to.type, offset, values[0]);
    } else {
      storePack(to.data, to.type, offset, values);
    }
  }

 private:
  __device__ __forceinline__ void fetchQuad(const char* address, int first) {
    const uint4 quad = *reinterpret_cast<const uint4*>(address);
    words[first] = quad.x;
    words[first + 1] = quad.y;
    words[first + 2] = quad.z;
    words[first + 3] = quad.w;
  }
};

template <class T, int kWidth>
__device__ __forceinline__ void setAll(T (&values)[kWidth], T value) {
#pragma unroll
  for (int i = 0; i < kWidth; ++i) values[i] = value;
}

template <int kWidth>
__device__ __forceinline__ void addWeighted(float (&sums)[kWidth], const Floats<kWidth>& stored,
                                            ElementType type, float weight) {
  float values[kWidth];
  stored.unpack(type, values);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) sums[i] += weight * values[i];
}

// NaN if either is.
template <class T>
__device__ __forceinline__ T larger(T a, T b) {
  return b > a || b != b ? b : a;
}
template <class T>
__device__ __forceinline__ T smaller(T a, T b) {
  return b < a || b != b ? b : a;
}

__host__ __device__ __forceinline__ int bytesOf(ElementType type) {
  // A digit for each type, the first type's last.
  constexpr uint64_t kSizes = 0x1'2'2'1'8'4'2'1'8'4'2'1'8'4;
  return static_cast<int>(kSizes >> (4 * static_cast<int>(type)) & 0xF);
}

__device__ __forceinline__ uint64_t loadBits(Place from, int32_t offset) {
  const int bytes = bytesOf(from.type);
  if (bytes == 8) return static_cast<const uint64_t*>(from.data)[offset];
  if (bytes == 4) return static_cast<const uint32_t*>(from.data)[offset];
  if (bytes == 2) return static_cast<const uint16_t*>(from.data)[offset];
  return static_cast<const uint8_t*>(from.data)[offset];
}

__device__ __forceinline__ void storeBits(Place to, int32_t offset, uint64_t bits) {
  const int bytes = bytesOf(to.type);
  if (bytes == 8) static_cast<uint64_t*>(to.data)[offset] = bits;
  if (bytes == 4) static_cast<uint32_t*>(to.data)[offset] = static_cast<uint32_t>(bits);
  if (bytes == 2) static_cast<uint16_t*>(to.data)[offset] = static_cast<uint16_t>(bits);
  if (bytes == 1) static_cast<uint8_t*>(to.data)[offset] = static_cast<uint8_t>(bits);
}

// A Bool, or an integer of any type but UInt64.
__device__ __forceinline__ int64_t loadInteger(Place from, int32_t offset) {
  const int spare = isSignedInteger(from.type) ? 64 - 8 * bytesOf(from.type) : 0;
  return static_cast<int64_t>(loadBits(from, offset) << spare) >> spare;
}

// The counterpart of Floats, for kernels that compute on either.
struct Integer {
  using Value = int64_t;
  static constexpr int kWidth = 1;
  int64_t value;

  __device__ __forceinline__ void fetch(Place from, int32_t offset) {
    value = loadInteger(from, offset);
  }
  __device__ __forceinline__ void unpack(ElementType /*type*/, int64_t (&values)[1]) const {
    values[0] = value;
  }
  __device__ __forceinline__ static void load(Place from, int32_t offset, int64_t (&values)[1]) {
    values[0] = loadInteger(from, offset);
  }
  __device__ __forceinline__ static void store(Place to, int32_t offset,
                                               const int64_t (&values)[1]) {
    storeBits(to, offset, to.type == ElementType::Bool ? values[0] != 0 : values[0]);
  }
};

// Copies one element of any type, or a pack of floats. Only floats may differ in how they are
// stored.
template <int kWidth>
__device__ __forceinline__ void moveElements(Place from, int32_t fromOffset, Place to,
                                             int32_t toOffset) {
  if (kWidth == 1 && from.type == to.type) {
    storeBits(to, toOffset, loadBits(from, fromOffset));
    return;
  }
  float values[kWidth];
  Floats<kWidth>::load(from, fromOffset, values);
  Floats<kWidth>::store(to, toOffset, values);
}

}  // namespace saker::kernels
