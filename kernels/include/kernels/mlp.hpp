// Two dense layers on each row in one kernel, with the hidden values in registers, and perhaps a
// LayerNorm before them. Everything but the coefficients has 16 bits.
#pragma once

#include "kernels/convolution.hpp"

namespace saker::kernels {

// Rows are contiguous and start on multiples of 16 bytes. Pitches count elements.
struct MlpProblem {
  int rows = 0;
  int inputs = 0;
  int hidden = 0;
  int outputs = 0;
  int inputPitch = 0;
  int outputPitch = 0;
  int residualPitch = 0;
  // Of both layers. A residual is added before the second.
  Activation activations[2] = {Activation::None, Activation::None};
  // The weights are [inputs, outputs] of their layer, and not the reverse.
  bool weightsByInput = false;
  // The hidden values are stored too, and the first layer may then have a residual in place of the
  // second.
  bool showsHidden = false;
  int hiddenPitch = 0;
  ElementType type = ElementType::Float16;  // or on sm_90 BFloat16
};

struct RowNorm {
  bool applies = false;
  bool subtractsMean = true;
  float epsilon = 0;
  const float* scale = nullptr;  // either may be null; both are read as early as weights
  const float* bias = nullptr;
};

struct MlpOperands {
  const void* input = nullptr;
  void* output = nullptr;
  RowNorm norm;
  const void* weights[2] = {};  // packed
  Epilogue epilogues[2];
  void* hidden = nullptr;
};

struct MlpVariant {
  std::string name;
  WeightPacking weights[2];
  std::function<cudaError_t(const MlpOperands& operands, cudaStream_t stream)> launch;
};

// None before sm_80, or unless the inputs and outputs are multiples of 8 up to 192. Where the
// hidden values are shown, they are a multiple of 8 too, and the outputs at most 128.
std::vector<MlpVariant> mlpVariants(const Gpu& gpu, const MlpProblem& problem);

}  // namespace saker::kernels
