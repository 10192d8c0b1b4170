// The lines of an image under a pooled stem's strip, in shared memory, where tensor cores read
// them.
//
// A line has a vector for each pixel of the strip: the first two taps of its window, as four
// channels each. Further taps are the vectors of the pixels after it. A window's last tap has no
// partner, so it reads a copy of the line with zeros for those. A zero weight would spread a NaN.
#pragma once

#include "access.cuh"
#include "convolution/ahead.cuh"
#include "convolution/hopper/pooled_stem.hpp"
#include "convolution/hopper/wgmma.cuh"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution::stem {

// A thread's two pixels of a line, as they were loaded.
struct PixelPair {
  uint32_t bits[2][kMostChannels];
};

template <class Bits>
__device__ __forceinline__ uint32_t loadOrZero(bool condition, const Bits* from) {
  uint32_t bits = 0;
  asm volatile("{ .reg .pred chosen; setp.ne.b32 chosen, %1, 0; @chosen ld.global.u%3 %0, [%2]; }"
               : "+r"(bits)
               : "r"(int{condition}), "l"(from), "n"(8 * sizeof(Bits))
               : "memory");
  return bits;
}

// A thread's two columns of the image.
class ImageColumns {
 public:
  // `column` is that of the convolution's results.
  __device__ __forceinline__ ImageColumns(const Arguments& arguments, int image, int column,
                                          bool isRead)
      : arguments_(arguments) {
    const int x = column * arguments.width.stride - arguments.width.pad;
    offset_ = arguments.strides.offsetOf({image, {0, 0, x}});
#pragma unroll
    for (int i = 0; i < 2; ++i)
      inside_[i] = isRead && static_cast<uint32_t>(x + i) < arguments.width.input;
  }

  // Starts to load `count` lines from `top` on. The others are zeros, as is the padding.
  template <int kLines>
  __device__ __forceinline__ void load(int top, int count, PixelPair (&pairs)[kLines]) const {
    if (arguments_.inputType == ElementType::Float32) return loadAs<uint32_t>(top, count, pairs);
    loadAs<uint16_t>(top, count, pairs);
  }

 private:
  template <class Bits, int kLines>
  __device__ __forceinline__ void loadAs(int top, int count, PixelPair (&pairs)[kLines]) const {
    const Strides& strides = arguments_.strides;
#pragma unroll
    for (int i = 0; i < 2 * kLines; ++i) {
      const uint32_t y = top + i / 2;
      const bool inside = i / 2 < count && y < arguments_.height.input && inside_[i % 2];
      const uint32_t offset = offset_ + y * strides.axes[kHeight] + i % 2 * strides.axes[kWidth];
      const Bits* pixel = static_cast<const Bits*>(arguments_.input) + static_cast<int>(offset);
      computeNow(pixel);  // or each load works it out again, under its condition
#pragma unroll
      for (int channel = 0; channel < kMostChannels; ++channel) {
        pairs[i / 2].bits[i % 2][channel] =
            loadOrZero(inside && channel < arguments_.channels, pixel + channel * strides.channel);
      }
    }
  }

  const Arguments& arguments_;
  uint32_t offset_;
  bool inside_[2];
};

// The lines of one window, and those that the next adds. A line of zeros comes after them.
template <ElementType kType, int kTaps, int kPixels>
class LineRing {
  static constexpr int kSlots = kTaps + kMostStride;
  static constexpr int kCopyBytes = (kPixels + 8) * kVectorBytes;
  static constexpr int kSlotBytes = 2 * kCopyBytes;

 public:
  static constexpr int kVectors = kPixels + kTaps - 1;  // of a line
  static constexpr int kBytes = kSlots * kSlotBytes + kCopyBytes;

  __device__ __forceinline__ LineRing(const Arguments& arguments, uint32_t address)
      : arguments_(arguments), address_(address) {
    if (kTaps % kStepTaps == 1)
      storeSharedIf(hasVector(), zeros() + threadIdx.x * kVectorBytes, {});
  }

  __device__ __forceinline__ static bool hasVector() { return threadIdx.x < kVectors; }

  // Lines count from the window's first.
  template <int kLines>
  __device__ __forceinline__ void store(int first, const PixelPair (&pairs)[kLines]) const {
    const ElementType type = arguments_.inputType;
    if (type == ElementType::Float32) {
      storeAs(first, pairs, [](uint32_t bits) { return __uint_as_float(bits); });
    } else {
      storeAs(first, pairs, [&](uint32_t bits) { return widened(type, bits); });
    }
  }

  // The columns of a product. Two vectors make a step, and the low word has their distance.
  __device__ __forceinline__ uint64_t descriptorOf(int line, int step) const {
    const int pairBytes = (3 - arguments_.width.stride) * kVectorBytes;
    const auto addressOf = [&](int pair) {
      if (pair > kTaps / 2) return zeros();
      return slotOf(line) + pair * pairBytes + (pair == kTaps / 2 ? kCopyBytes : 0);
    };
    const uint32_t first = addressOf(2 * step);
    return descriptor(descriptorAddress(first, addressOf(2 * step + 1) - first),
                      descriptorLayout(kVectorBytes));
  }

  __device__ __forceinline__ void advance() {
    first_ += arguments_.height.stride;
    if (first_ >= kSlots) first_ -= kSlots;
  }

 private:
  __device__ __forceinline__ uint32_t zeros() const { return address_ + kSlots * kSlotBytes; }

  __device__ __forceinline__ uint32_t slotOf(int line) const {
    return address_ + (first_ + line - (first_ + line < kSlots ? 0 : kSlots)) * kSlotBytes;
  }

  template <int kLines, class Widen>
  __device__ __forceinline__ void storeAs(int first, const PixelPair (&pairs)[kLines],
                                          Widen widen) const {
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      const auto word = [&](int i) {
        const uint32_t* bits = &pairs[line].bits[i / 2][i % 2 * 2];
        return packAs(kType, widen(bits[0]), widen(bits[1]));
      };
      const uint32_t to = slotOf(first + line) + threadIdx.x * kVectorBytes;
      storeSharedIf(hasVector(), to, {word(0), word(1), word(2), word(3)});
      storeSharedIf(hasVector(), to + kCopyBytes, {word(0), word(1), 0, 0});
    }
  }

  const Arguments& arguments_;
  uint32_t address_;
  int first_ = 0;  // the slot of the window's first line
};

}  // namespace saker::kernels::convolution::stem
