// The two dense layers of squeeze and excite, of which each thread finishes single outputs.
#pragma once

#include "convolution/results.cuh"

namespace saker::kernels::convolution {

// For the bias and the activation.
inline Results resultsOfDense(const Epilogue& epilogue, int outputs) {
  Results results;
  results.bias = epilogue.bias;
  results.channels = outputs;
  results.activation = epilogue.activation;
  results.a = epilogue.a;
  results.b = epilogue.b;
  results.notFinite = epilogue.notFinite;
  return results;
}

__device__ __forceinline__ float activatedOutput(const Results& layer, float bias, float sum) {
  float value[] = {sum + bias};
  reportUnlessFinite(layer, value[0]);
  if (layer.activation == Activation::Sigmoid) return __fdividef(1, 1 + __expf(-value[0]));
  if (layer.activation == Activation::Silu) return __fdividef(value[0], 1 + __expf(-value[0]));
  activate(layer, value);
  return value[0];
}

}  // namespace saker::kernels::convolution
