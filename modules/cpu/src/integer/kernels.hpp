// Exact products of 8-bit matrices, for processors on which oneDNN's own would saturate.
#pragma once

#include <cstdint>
#include <vector>

namespace saker::cpu::integer {

inline constexpr int64_t kRowsAtOnce = 6;  // whose sums fit in the registers

struct PanelProduct {
  const int16_t* data;    // [rows, depth], widened from 8 bits
  const int8_t* weights;  // [depth / 2, panel, 2]
  float* sums;            // [rows, columns], exact and then rounded
  int64_t rows;
  int64_t depth;    // even
  int64_t columns;  // at most a panel
  int64_t pitch;    // from one row of sums to the next
};

// The loop for one instruction set.
struct Kernel {
  const char* name;
  int64_t panel;  // the filters that are computed together
  void (*multiply)(const PanelProduct& product);
};

// The fastest comes first. There are none but on x86-64 and aarch64.
const std::vector<Kernel>& kernelsForThisProcessor();

}  // namespace saker::cpu::integer
