// Moves blocks of elements between a strided tensor and contiguous memory.
#pragma once

#include "core/layout.hpp"

namespace saker::cpu {

// Numbers a layout's elements with the axes taken in `order`, the slowest first.
class Walk {
 public:
  Walk(const Layout& layout, const Ints& order);

  DType type() const { return type_; }

  // After how many elements a broadcast tensor starts over.
  int64_t period() const;
  // Where element `first` lies, in bytes, if the `count` elements from it lie side by side.
  std::optional<int64_t> contiguousAt(int64_t first, int64_t count) const;

  void read(const void* tensor, int64_t first, int64_t count, void* block) const;
  void write(void* tensor, int64_t first, int64_t count, const void* block) const;

 private:
  template <class Visit>
  void forEachRun(int64_t first, int64_t count, const Visit& visit) const;

  DType type_;
  int64_t elementBytes_;
  // From the fastest axis, with neighbours merged; never empty.
  Ints sizes_;
  Ints byteStrides_;
};

}  // namespace saker::cpu
