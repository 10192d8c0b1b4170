// Softmax and the normalisations. Operands are floats of 16 or 32 bits, with any strides.
#pragma once

#include "kernels/epilogue.hpp"
#include "kernels/quantize.hpp"

namespace saker::kernels {

cudaError_t softmax(const Gpu& gpu, cudaStream_t stream, const TensorView& input,
                    const TensorView& output, int axis, bool logarithm);

// The sum of `values` along a short axis, weighted by the softmax of `scores` of the same shape.
// The output has size 1 along that axis.
cudaError_t expectation(const Gpu& gpu, cudaStream_t stream, const TensorView& scores,
                        const TensorView& values, const TensorView& output, int axis);

// All views have the input's shape. Those whose data is null are left out.
struct LayerNormOperands {
  TensorView input;
  TensorView residual;  // added to the input first
  TensorView scale;
  TensorView bias;
  TensorView output;
  TensorView sum;  // of the input and the residual
  // Unless null, the views are matrices, and row i reads this row of the input. Like weights, these
  // are read before earlier kernels have finished.
  const int32_t* inputRows = nullptr;
  Quantizing quantizing;  // for an output of 8 bits
};

// Normalises over the axes from `firstAxis` on.
cudaError_t layerNorm(const Gpu& gpu, cudaStream_t stream, const LayerNormOperands& operands,
                      int firstAxis, float epsilon, bool subtractMean);

struct GroupNormOperands {
  TensorView input;  // [N,C,...]
  TensorView scale;  // [C]
  TensorView bias;   // [C]
  TensorView output;
  Activation activation = Activation::None;  // of the result, as in an Epilogue
  float a = 0;
  float b = 0;
};

// Normalises each image's groups of adjacent channels.
cudaError_t groupNorm(const Gpu& gpu, cudaStream_t stream, const GroupNormOperands& operands,
                      int groups, float epsilon, void* workspace);
size_t groupNormWorkspaceBytes(const TensorView& input);

// x / (bias + alpha / size * sum)^beta, with the sum of squares over `size` neighbouring channels.
struct LocalResponse {
  int size = 1;
  float alpha = 0;
  float beta = 0;
  float bias = 1;
};

cudaError_t localResponseNorm(const Gpu& gpu, cudaStream_t stream, const LocalResponse& settings,
                              const TensorView& input, const TensorView& output);

}  // namespace saker::kernels
