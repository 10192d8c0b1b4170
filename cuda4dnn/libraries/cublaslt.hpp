// Matrix products through cuBLASLt, with float32 sums and no atomics.
#pragma once

#include "jit/loop.hpp"
#include "primitive.hpp"

namespace saker::cuda {

// activation(left x right * scale + residual + bias). Every matrix is [batch, rows, columns].
// The kernel's inputs are left, right, then the bias and the residual where present.
struct LtProduct {
  Placement left;
  Placement right;
  Placement output;                   // row-major
  bool bias = false;                  // a dense value per column, of the output's type
  std::optional<Placement> residual;  // row-major, of the output's type
  enum class Activation : uint8_t { None, Relu, GeluTanh };
  Activation activation = Activation::None;
  float scale = 1;
  bool tf32 = false;
  // UInt8 stands for FP8, with a bias of float16. An output of it needs this device pointer to what
  // the results are multiplied by.
  Memory outputFactor;
};

// Whether cuBLASLt can walk a [batch, rows, columns] layout by rows; or by rows or by columns.
bool isRowMajor(const Layout& matrix);
bool isMatrix(const Layout& matrix);

inline constexpr size_t kMostLtAlgorithms = 8;

// With the algorithm that the heuristics rank as `algorithm`. Nothing past the last of them.
std::optional<Kernel> ltKernel(Context& context, const LtProduct& product, size_t algorithm);

}  // namespace saker::cuda
