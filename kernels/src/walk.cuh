// Numbering the elements of several views of one shape, so that a thread can find its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

#include "fast_divide.cuh"
#include "launch.cuh"

namespace saker::kernels {

template <size_t kViews>
using Views = std::array<TensorView, kViews>;

template <size_t kViews>
struct Offsets {
  int32_t values[kViews];
  __device__ __forceinline__ int32_t operator[](int view) const { return values[view]; }
};

// A kernel takes it as a __grid_constant__, or its loop would copy it to local memory.
template <size_t kViews>
struct Walk {
  uint32_t count = 1;
  int innerAxes = 0;  // all but the slowest, the fastest first
  Divisor sizes[kMaxRank - 1];
  int32_t strides[kMaxRank - 1][kViews] = {};
  int32_t slowestStrides[kViews] = {};

  __device__ __forceinline__ Offsets<kViews> at(uint32_t index) const {
    Offsets<kViews> offsets{};
#pragma unroll 1
    for (int axis = 0; axis < innerAxes; ++axis) {
      advance(offsets, sizes[axis].split(index), strides[axis]);
    }
    advance(offsets, index, slowestStrides);
    return offsets;
  }

  // For threads past the end, which compute with the others but touch no memory.
  __device__ __forceinline__ Offsets<kViews> atOrFirst(uint32_t index) const {
    return at(index < count ? index : 0);
  }

 private:
  __device__ __forceinline__ static void advance(Offsets<kViews>& offsets, uint32_t steps,
                                                 const int32_t (&step)[kViews]) {
#pragma unroll
    for (int i = 0; i < static_cast<int>(kViews); ++i) {
      offsets.values[i] += static_cast<int32_t>(steps) * step[i];
    }
  }
};

// The axes of a size other than 1, from the fastest to the slowest.
struct AxisOrder {
  int count = 0;
  int axes[kMaxRank] = {};

  explicit AxisOrder(const TensorView& view) {
    for (int axis = view.rank - 1; axis >= 0; --axis) {
      if (view.sizes[axis] == 1) continue;
      int place = count++;
      while (place > 0 && std::abs(view.strides[axes[place - 1]]) > std::abs(view.strides[axis])) {
        axes[place] = axes[place - 1];
        --place;
      }
      axes[place] = axis;
    }
  }
};

// -1 for a view of one element.
inline int fastestAxis(const TensorView& view) {
  const AxisOrder order(view);
  return order.count > 0 ? order.axes[0] : -1;
}

// The first view gives the sizes, and the order: that of its memory.
template <size_t kViews>
Walk<kViews> walkOver(const Views<kViews>& views) {
  const AxisOrder order(views[0]);
  Walk<kViews> walk;
  int64_t run = 1;  // the size of the axes merged into the slowest so far
  for (int i = 0; i < order.count; ++i) {
    const int axis = order.axes[i];
    bool continues = i > 0;
    for (size_t v = 0; v < kViews; ++v) {
      continues = continues && views[v].strides[axis] == run * walk.slowestStrides[v];
    }
    if (!continues) {
      if (i > 0) {
        std::copy_n(walk.slowestStrides, kViews, walk.strides[walk.innerAxes]);
        walk.sizes[walk.innerAxes++] = Divisor(run);
      }
      for (size_t v = 0; v < kViews; ++v) {
        walk.slowestStrides[v] = static_cast<int32_t>(views[v].strides[axis]);
      }
      run = 1;
    }
    run *= views[0].sizes[axis];
    walk.count *= static_cast<uint32_t>(views[0].sizes[axis]);
  }
  return walk;
}

// Not a tensor: its offset in a walk is the position along `axis`.
inline TensorView positionAlong(int axis) {
  TensorView view;
  view.strides[axis] = 1;
  return view;
}

// Makes a walk stop only at the first of every `group` positions along `axis`.
template <size_t kViews>
void groupAlong(Views<kViews>& views, int axis, int64_t group) {
  views[0].sizes[axis] = (views[0].sizes[axis] + group - 1) / group;
  for (TensorView& view : views) view.strides[axis] *= group;
}

// Sets of axes hold a bit for each.
constexpr uint32_t axisBit(int axis) { return 1U << axis; }

// Makes a walk stay at position 0 along every axis but those of the set.
template <size_t kViews>
Views<kViews> onlyAlong(Views<kViews> views, uint32_t axes) {
  for (int axis = 0; axis < views[0].rank; ++axis) {
    if ((axes & axisBit(axis)) == 0) views[0].sizes[axis] = 1;
  }
  return views;
}

inline int64_t countAlong(const TensorView& view, uint32_t axes = ~0U) {
  int64_t count = 1;
  for (int axis = 0; axis < view.rank; ++axis) {
    if ((axes & axisBit(axis)) != 0) count *= view.sizes[axis];
  }
  return count;
}

// Not a tensor: its offset in a walk counts the positions along the set's axes, in row-major order.
inline TensorView numbering(const TensorView& shape, uint32_t axes = ~0U) {
  TensorView view = onlyAlong<1>({shape}, axes)[0];
  int64_t count = 1;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    view.strides[axis] = view.sizes[axis] == 1 ? 0 : count;
    count *= view.sizes[axis];
  }
  return view;
}

// Small, so that even a small tensor spreads over many multiprocessors.
inline constexpr int kBlockThreads = 128;

inline LaunchShape threadForEach(int64_t items, int64_t itemsPerThread = 1) {
  const int64_t itemsPerBlock = itemsPerThread * kBlockThreads;
  return {dim3(static_cast<uint32_t>((items + itemsPerBlock - 1) / itemsPerBlock)),
          dim3(kBlockThreads)};
}

// Neighbouring threads get neighbouring items.
template <int kItemsPerThread>
__device__ __forceinline__ uint32_t itemOfThread(int which) {
  return (blockIdx.x * kItemsPerThread + which) * kBlockThreads + threadIdx.x;
}

__device__ __forceinline__ uint32_t threadInGrid() { return blockIdx.x * blockDim.x + threadIdx.x; }

}  // namespace saker::kernels
