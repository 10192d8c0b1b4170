// Brings the patch of an image that a pooled stem's tile reads into shared memory, as interleaved
// float16.
#pragma once

#include <cuda_fp16.h>

#include "convolution/ahead.cuh"
#include "convolution/hopper/pooled_stem.hpp"

namespace saker::kernels::convolution::stem {

struct Strip {
  int column;
  int begin;
  int end;  // no greater than `begin` for a worker that is left over

  __device__ __forceinline__ Strip(const Strips& strips, uint32_t worker) {
    column = strips.width.split(worker);
    begin = worker * strips.rows;
    end = min(begin + strips.rows, strips.height);
  }
};

// A thread's strip of the patch that a tile reads.
template <class Element>
class PatchStrip {
 public:
  __device__ __forceinline__ PatchStrip(const Arguments& arguments, int tile)
      : arguments_(arguments), strip_(arguments.loading, threadIdx.x) {
    const PairTiling& tiling = arguments.tiling;
    Pixel top = cornerOf(arguments.axes, cornerOf(tiling.axes, tiling.firstPixelOf(tile)));
    top.at[kWidth] += strip_.column;
    offset_ = arguments.strides.offsetOf(top);
    const bool inside = static_cast<uint32_t>(top.at[kWidth]) < arguments.axes[kWidth].input;
    begin_ = min(max(strip_.begin, -top.at[kHeight]), strip_.end);
    end_ = inside ? min(strip_.end, arguments.axes[kHeight].input - top.at[kHeight]) : begin_;
  }

  __device__ __forceinline__ void copyTo(uint32_t* patch) const {
    __half* column = reinterpret_cast<__half*>(patch) + strip_.column * arguments_.pixelHalves;
    const int pitch = 2 * arguments_.patchPitch;
    switch (arguments_.channels) {
      case 1:
        copyImage<1>(column, pitch);
        break;
      case 2:
        copyImage<2>(column, pitch);
        break;
      case 3:
        copyImage<3>(column, pitch);
        break;
      default:
        copyImage<kMostChannels>(column, pitch);
    }
    const auto clear = [&](int begin, int end) {
#pragma unroll 1
      for (int row = begin; row < end; ++row) {
#pragma unroll
        for (int channel = 0; channel < kMostChannels; ++channel) {
          if (channel < arguments_.channels) column[row * pitch + channel] = 0.0F;
        }
      }
    };
    clear(strip_.begin, begin_);
    clear(max(begin_, end_), strip_.end);
  }

  // Eight neighbouring columns share their cache lines, so each takes every eighth of its rows.
  __device__ __forceinline__ void prefetch() const {
#pragma unroll 1
    for (int row = begin_ + strip_.column % 8; row < end_; row += 8) {
#pragma unroll
      for (int channel = 0; channel < kMostChannels; ++channel) {
        const Element* source = planeOf(min(channel, arguments_.channels - 1)) + offsetOf(row);
        asm volatile("prefetch.global.L2 [%0];" ::"l"(source));
      }
    }
  }

 private:
  // A batch that overshoots copies the last row again, so that no load has a condition.
  template <int kChannels>
  __device__ __forceinline__ void copyImage(__half* column, int pitch) const {
    const Element* planes[kChannels];
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel) {
      planes[channel] = planeOf(channel);
      computeNow(planes[channel]);  // or it is worked out again for each load
    }
#pragma unroll 1
    for (int first = begin_; first < end_; first += kLoadsInFlight) {
      Element values[kLoadsInFlight][kChannels];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight * kChannels; ++i) {
        const int row = min(first + i / kChannels, end_ - 1);
        values[i / kChannels][i % kChannels] = __ldca(planes[i % kChannels] + offsetOf(row));
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight * kChannels; ++i) {
        const int row = min(first + i / kChannels, end_ - 1);
        column[row * pitch + i % kChannels] = values[i / kChannels][i % kChannels];
      }
    }
  }

  __device__ __forceinline__ const Element* planeOf(int channel) const {
    return static_cast<const Element*>(arguments_.input) + channel * arguments_.strides.channel;
  }
  __device__ __forceinline__ int offsetOf(uint32_t row) const {
    return static_cast<int>(offset_ + row * arguments_.strides.axes[kHeight]);
  }

  const Arguments& arguments_;
  Strip strip_;
  uint32_t offset_;  // of the patch's first row, which may lie in the padding
  int begin_;        // the rows of the strip that lie in the image
  int end_;
};

}  // namespace saker::kernels::convolution::stem
