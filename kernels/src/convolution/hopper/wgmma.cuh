// Hopper's warpgroup matrix instructions, on operands in shared memory or in registers.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels::convolution {

// A matrix descriptor counts bytes in units of 16. Its low word is the address of the first row;
// the swizzle goes by absolute addresses, so that may be any row of a stage, at any multiple of 32
// bytes.
inline constexpr int kDescriptorShift = 4;

// Without a swizzle, the second 16 bytes of a row's products lie `apart` from the first.
__device__ __forceinline__ uint32_t descriptorAddress(uint32_t address, uint32_t apart = 16) {
  return (address & 0x3FFFF) >> kDescriptorShift | apart >> kDescriptorShift << 16;
}

__device__ __forceinline__ uint32_t addressOfDescriptor(uint32_t lowWord) {
  return (lowWord & 0x3FFF) << kDescriptorShift;
}

// The high word. Rows that are 32, 64 or 128 bytes apart are swizzled over that length. Rows that
// are 16 apart are not. Groups of eight rows are `groupPitch` apart.
__device__ __forceinline__ uint32_t descriptorLayout(int pitch, int groupPitch) {
  const uint32_t swizzle = pitch == 128 ? 1 : pitch == 64 ? 2 : pitch == 32 ? 3 : 0;
  return groupPitch >> kDescriptorShift | swizzle << 30;
}

__device__ __forceinline__ uint32_t descriptorLayout(int pitch) {
  return descriptorLayout(pitch, 8 * pitch);
}

__device__ __forceinline__ uint64_t descriptor(uint32_t address, uint32_t layout) {
  return uint64_t{layout} << 32 | address;
}

__device__ __forceinline__ void beginProducts() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commitProducts() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kStillRunning>
__device__ __forceinline__ void waitForProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillRunning) : "memory");
}

// clang-format off
#define SAKER_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define SAKER_NAMES_20 SAKER_NAMES_16 ", %16, %17, %18, %19"
#define SAKER_NAMES_32 SAKER_NAMES_16 ", " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define SAKER_NAMES_36 SAKER_NAMES_32 ", %32, %33, %34, %35"
#define SAKER_NAMES_48 SAKER_NAMES_32 ", " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define SAKER_NAMES_56 SAKER_NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define SAKER_NAMES_64 SAKER_NAMES_48 ", " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SAKER_NAMES_80 SAKER_NAMES_64 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define SAKER_NAMES_96 SAKER_NAMES_80 ", " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define SAKER_NAMES_128 SAKER_NAMES_96 ", " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
// clang-format on
#define SAKER_SUMS_4(as, i) as(sums[i]), as(sums[i + 1]), as(sums[i + 2]), as(sums[i + 3])
#define SAKER_SUMS_16(as, i) \
  SAKER_SUMS_4(as, i), SAKER_SUMS_4(as, i + 4), SAKER_SUMS_4(as, i + 8), SAKER_SUMS_4(as, i + 12)
#define SAKER_SUMS_20(as, i) SAKER_SUMS_16(as, i), SAKER_SUMS_4(as, i + 16)
#define SAKER_SUMS_32(as, i) SAKER_SUMS_16(as, i), SAKER_SUMS_16(as, i + 16)
#define SAKER_SUMS_36(as, i) SAKER_SUMS_32(as, i), SAKER_SUMS_4(as, i + 32)
#define SAKER_SUMS_48(as, i) SAKER_SUMS_32(as, i), SAKER_SUMS_16(as, i + 32)
#define SAKER_SUMS_56(as, i) \
  SAKER_SUMS_48(as, i), SAKER_SUMS_4(as, i + 48), SAKER_SUMS_4(as, i + 52)
#define SAKER_SUMS_64(as, i) SAKER_SUMS_32(as, i), SAKER_SUMS_32(as, i + 32)
#define SAKER_SUMS_80(as, i) SAKER_SUMS_64(as, i), SAKER_SUMS_16(as, i + 64)
#define SAKER_SUMS_96(as, i) SAKER_SUMS_64(as, i), SAKER_SUMS_32(as, i + 64)
#define SAKER_SUMS_128(as, i) SAKER_SUMS_64(as, i), SAKER_SUMS_64(as, i + 64)

#define SAKER_WGMMA(width, count, types, operands, as)                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width types " {" SAKER_NAMES_##count \
               "}, " operands ";"                                                        \
               : SAKER_SUMS_##count(as, 0)                                               \
               : "l"(rows), "l"(columns))

// multiplyAdd(sums, rows, columns) starts the products of 32 bytes, for each of 64 rows and `width`
// columns. The columns of integer rows are Int8, and Float32 stands for TF32.
#define SAKER_MULTIPLY_ADD(width, count, descriptors)                                      \
  template <ElementType kRowType, class Sum>                                               \
  __device__ __forceinline__ void multiplyAdd(Sum(&sums)[count], uint64_t rows,            \
                                              uint64_t columns) {                          \
    if constexpr (kRowType == ElementType::Float16) {                                      \
      SAKER_WGMMA(width, count, "k16.f32.f16.f16", descriptors ", 1, 1, 1, 0, 0", "+f");   \
    } else if constexpr (kRowType == ElementType::BFloat16) {                              \
      SAKER_WGMMA(width, count, "k16.f32.bf16.bf16", descriptors ", 1, 1, 1, 0, 0", "+f"); \
    } else if constexpr (kRowType == ElementType::Float8) {                                \
      SAKER_WGMMA(width, count, "k32.f32.e4m3.e4m3", descriptors ", 1, 1, 1", "+f");       \
    } else if constexpr (kRowType == ElementType::Float32) {                               \
      SAKER_WGMMA(width, count, "k8.f32.tf32.tf32", descriptors ", 1, 1, 1", "+f");        \
    } else if constexpr (kRowType == ElementType::Int8) {                                  \
      SAKER_WGMMA(width, count, "k32.s32.s8.s8", descriptors ", 1", "+r");                 \
    } else {                                                                               \
      SAKER_WGMMA(width, count, "k32.s32.u8.s8", descriptors ", 1", "+r");                 \
    }                                                                                      \
  }
SAKER_MULTIPLY_ADD(32, 16, "%16, %17")
SAKER_MULTIPLY_ADD(64, 32, "%32, %33")
SAKER_MULTIPLY_ADD(96, 48, "%48, %49")
SAKER_MULTIPLY_ADD(128, 64, "%64, %65")
SAKER_MULTIPLY_ADD(160, 80, "%80, %81")
SAKER_MULTIPLY_ADD(192, 96, "%96, %97")
SAKER_MULTIPLY_ADD(256, 128, "%128, %129")

#define SAKER_WGMMA_HELD(width, count, types, operands, as)                            \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." types             \
               " {" SAKER_NAMES_##count "}, " operands ";"                             \
               : SAKER_SUMS_##count(as, 0)                                             \
               : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "l"(columns), \
                 "n"(kByRows ? 1 : 0))

// multiplyAddHeld(sums, rows, columns) starts 16 products of 16 bits, with rows that the threads
// hold as they would for mma.sync. multiplyHeldParts is the same for bfloat16, but without kAdds
// there are no sums before. With kByRows, shared memory has a line of all columns for each product.
#define SAKER_MULTIPLY_HELD(width, count, operands, byRows)                                        \
  template <ElementType kType, bool kByRows = false>                                               \
  __device__ __forceinline__ void multiplyAddHeld(float(&sums)[count], const uint32_t(&rows)[4],   \
                                                  uint64_t columns) {                              \
    if constexpr (kType == ElementType::Float16) {                                                 \
      SAKER_WGMMA_HELD(width, count, "f16.f16", operands ", 1, 1, 1, " byRows, "+f");              \
    } else {                                                                                       \
      SAKER_WGMMA_HELD(width, count, "bf16.bf16", operands ", 1, 1, 1, " byRows, "+f");            \
    }                                                                                              \
  }                                                                                                \
  template <bool kAdds, bool kByRows = false>                                                      \
  __device__ __forceinline__ void multiplyHeldParts(float(&sums)[count], const uint32_t(&rows)[4], \
                                                    uint64_t columns) {                            \
    if constexpr (kAdds) {                                                                         \
      multiplyAddHeld<ElementType::BFloat16, kByRows>(sums, rows, columns);                        \
    } else {                                                                                       \
      SAKER_WGMMA_HELD(width, count, "bf16.bf16", operands ", 0, 1, 1, " byRows, "=f");            \
    }                                                                                              \
  }
SAKER_MULTIPLY_HELD(32, 16, "{%16, %17, %18, %19}, %20", "%21")
SAKER_MULTIPLY_HELD(40, 20, "{%20, %21, %22, %23}, %24", "%25")
SAKER_MULTIPLY_HELD(64, 32, "{%32, %33, %34, %35}, %36", "%37")
SAKER_MULTIPLY_HELD(72, 36, "{%36, %37, %38, %39}, %40", "%41")
SAKER_MULTIPLY_HELD(96, 48, "{%48, %49, %50, %51}, %52", "%53")
SAKER_MULTIPLY_HELD(112, 56, "{%56, %57, %58, %59}, %60", "%61")
SAKER_MULTIPLY_HELD(128, 64, "{%64, %65, %66, %67}, %68", "%69")

// For 64 columns of float16, with no sums before.
__device__ __forceinline__ void multiplyAnew(float (&sums)[32], uint64_t rows, uint64_t columns) {
  SAKER_WGMMA(64, 32, "k16.f32.f16.f16", "%32, %33, 0, 1, 1, 0, 0", "=f");
}

}  // namespace saker::kernels::convolution
