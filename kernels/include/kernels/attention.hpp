// softmax(query x transposed key * scale + terms) x value in one kernel, in float16 or float32.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/quantize.hpp"

namespace saker::kernels {

// The first four and the output are [images, heads, rows, width]. All but the mask have one type,
// and rows that are contiguous and start on a multiple of 16 bytes. Terms of rank 0 are left out.
struct AttentionOperands {
  TensorView query;
  TensorView key;
  TensorView value;
  TensorView mask;  // float32 with any strides; its images repeat
  // Of that type, for keys on a grid: [queries of all heads..., rows or columns].
  TensorView rowTerm;
  TensorView columnTerm;
  TensorView output;
  float scale = 1;
  bool tf32 = false;            // float32 operands may be rounded for tensor cores
  bool maskIsConstant = false;  // so it may be read while earlier kernels still run
  // On sm_90, float16 operands may have an output of 8 bits, whose rows start on multiples of 8.
  Quantizing quantizing;
};

struct AttentionVariant {
  std::string name;
  std::function<cudaError_t(const AttentionOperands& operands, cudaStream_t stream)> launch;
};

// Those worth timing, the most promising first. None if a width is over 128 or no multiple of 8.
std::vector<AttentionVariant> attentionVariants(const Gpu& gpu, const AttentionOperands& operands);

}  // namespace saker::kernels
