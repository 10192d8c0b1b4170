// Convolutions over one to three axes. A problem has several variants, of which the caller keeps
// the fastest.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/epilogue.hpp"

namespace saker::kernels {

// Output position i reads input positions i * stride + tap * dilation - pad.
struct ConvolutionAxis {
  int input = 1;
  int output = 1;
  int taps = 1;
  int stride = 1;
  int dilation = 1;
  int pad = 0;
};

// Each pixel of the input is normalised over its channels, as by a LayerNorm with no coefficients.
struct PixelNorm {
  bool applies = false;
  bool subtractsMean = true;
  float epsilon = 0;
};

// The views are [N,C,...], of floats or of 8-bit integers, and need no addresses. Weights are
// [M,C/groups,...]. With integer input they are integers that fit an Int8, and the sum is exact.
// With Float8 input they are the bits of such floats, from 0 to 255. Only that has Float8 output,
// and no residual is Float8.
struct ConvolutionProblem {
  TensorView input;
  TensorView output;
  TensorView residual;      // of rank 0 if there is none
  ConvolutionAxis axes[3];  // depth, height, width; a lower rank leaves the first ones as they are
  int groups = 1;
  // With the roles of input and output positions exchanged, and weights of [C,M/groups,...].
  bool transposed = false;
  size_t inputAlignment = 16;                // of the input's address, in bytes
  bool tf32 = false;                         // float32 operands may be rounded for tensor cores
  Activation activation = Activation::None;  // that the epilogue will have
  PixelNorm norm;                            // for pointwise float16 layers with no residual
};

struct ConvolutionOperands {
  const void* input = nullptr;
  const void* weights = nullptr;  // packed, and aligned to 16 bytes
  void* output = nullptr;
  // Like the weights, the bias and the scales are read before earlier kernels have finished.
  Epilogue epilogue;
  // A hint to start at the last pixel, which changes no result. Where the layer before ended there,
  // its last outputs are still in the L2 cache.
  bool backwards = false;
  // Another hint: memory that a later kernel will read, aligned to 16 bytes.
  struct Upcoming {
    const void* data = nullptr;
    size_t bytes = 0;
  } upcoming;
};

struct WeightPacking {
  std::string form;  // packings of the same weights that have the same form are the same
  size_t bytes = 0;
  // From dense weights, on the host.
  std::function<void(const float* weights, void* packed)> pack;
};

struct ConvolutionVariant {
  std::string name;
  WeightPacking weights;
  std::function<cudaError_t(const ConvolutionOperands& operands, cudaStream_t stream)> launch;
};

inline constexpr size_t kUsualVariantCount = 14;

// At most `most` variants, those that promise most. None if no kernel suits the problem.
std::vector<ConvolutionVariant> convolutionVariants(const Gpu& gpu,
                                                    const ConvolutionProblem& problem,
                                                    size_t most = kUsualVariantCount);

struct StemFilters {
  int channels = 0;                         // those that the image lacks are left out
  ElementType type = ElementType::Float16;  // of 16 bits, to which the image is rounded too
};

// For an image of up to 4 channels, as floats with any strides.
std::vector<ConvolutionVariant> stemVariants(const Gpu& gpu, const ConvolutionProblem& problem,
                                             const StemFilters& filters);

}  // namespace saker::kernels
