// Moves blocks of elements between a strided tensor and contiguous memory.
#include "elementwise/walk.hpp"

#include <algorithm>
#include <cstring>

namespace saker::cpu {
namespace {

constexpr int64_t kShortAxis = 8;

template <int64_t kBytes>
void moveRun(const std::byte* from, int64_t fromStride, std::byte* to, int64_t toStride,
             int64_t count) {
  if (fromStride == kBytes && toStride == kBytes) {
    std::memmove(to, from, count * kBytes);
  } else if (fromStride == 0 && toStride == kBytes) {
    std::byte value[kBytes];
    std::memcpy(value, from, kBytes);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kBytes, value, kBytes);
  } else {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + i * toStride, from + i * fromStride, kBytes);
  }
}

auto runMover(int64_t elementBytes) {
  if (elementBytes == 4) return &moveRun<4>;
  if (elementBytes == 8) return &moveRun<8>;
  return elementBytes == 2 ? &moveRun<2> : &moveRun<1>;
}

}  // namespace

Walk::Walk(const Layout& layout, const Ints& order)
    : type_(layout.type), elementBytes_(static_cast<int64_t>(sizeOf(layout.type))) {
  for (int place = layout.rank() - 1; place >= 0; --place) {
    const int64_t size = layout.shape[order[place]];
    if (size == 1) continue;
    const int64_t stride = layout.strides[order[place]] * elementBytes_;
    if (!sizes_.empty() && stride == sizes_.back() * byteStrides_.back()) {
      sizes_.back() *= size;
    } else {
      sizes_.push_back(size);
      byteStrides_.push_back(stride);
    }
  }
  if (sizes_.empty()) {
    sizes_ = {1};
    byteStrides_ = {elementBytes_};
  }
}

int64_t Walk::period() const {
  int64_t period = 1;
  int64_t walked = 1;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    walked *= sizes_[axis];
    if (byteStrides_[axis] != 0) period = walked;
  }
  return period;
}

std::optional<int64_t> Walk::contiguousAt(int64_t first, int64_t count) const {
  if (byteStrides_[0] != elementBytes_) return {};
  if (sizes_.size() == 1) return first * elementBytes_;  // divisions would cost as much as the work
  if (first % sizes_[0] + count > sizes_[0]) return {};
  int64_t offset = 0;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    offset += first % sizes_[axis] * byteStrides_[axis];
    first /= sizes_[axis];
  }
  return offset;
}

// Calls `visit(offset and stride in the tensor, offset and stride in the block, length)`, in bytes.
// Runs go along the fastest axis or, where that is very short, across it.
template <class Visit>
void Walk::forEachRun(int64_t first, int64_t count, const Visit& visit) const {
  Ints index(sizes_.size());
  int64_t offset = 0;
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    index[axis] = first % sizes_[axis];
    first /= sizes_[axis];
    offset += index[axis] * byteStrides_[axis];
  }
  const int64_t width = sizes_[0];
  for (int64_t done = 0; done < count;) {
    int64_t rows = 1;
    if (width <= kShortAxis && index[0] == 0 && count - done > width) {
      rows = std::min((count - done) / width, sizes_[1] - index[1]);
      for (int64_t column = 0; column < width; ++column) {
        visit(offset + column * byteStrides_[0], byteStrides_[1], (done + column) * elementBytes_,
              width * elementBytes_, rows);
      }
      done += rows * width;
    } else {
      const int64_t length = std::min(count - done, width - index[0]);
      visit(offset, byteStrides_[0], done * elementBytes_, elementBytes_, length);
      done += length;
    }
    offset -= index[0] * byteStrides_[0];
    index[0] = 0;
    for (size_t axis = 1; axis < sizes_.size(); ++axis, rows = 1) {
      offset += rows * byteStrides_[axis];
      index[axis] += rows;
      if (index[axis] < sizes_[axis]) break;
      offset -= sizes_[axis] * byteStrides_[axis];
      index[axis] = 0;
    }
  }
}

void Walk::read(const void* tensor, int64_t first, int64_t count, void* block) const {
  const auto move = runMover(elementBytes_);
  forEachRun(first, count,
             [&](int64_t from, int64_t fromStride, int64_t to, int64_t toStride, int64_t length) {
               move(static_cast<const std::byte*>(tensor) + from, fromStride,
                    static_cast<std::byte*>(block) + to, toStride, length);
             });
}

void Walk::write(void* tensor, int64_t first, int64_t count, const void* block) const {
  const auto move = runMover(elementBytes_);
  forEachRun(first, count,
             [&](int64_t to, int64_t toStride, int64_t from, int64_t fromStride, int64_t length) {
               move(static_cast<const std::byte*>(block) + from, fromStride,
                    static_cast<std::byte*>(tensor) + to, toStride, length);
             });
}

}  // namespace saker::cpu
