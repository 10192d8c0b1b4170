// A convolution as its kernels see it: always three axes, and offsets of 32 bits.
#pragma once

#include <optional>

#include "byte_types.hpp"
#include "fast_divide.cuh"
#include "formats.hpp"
#include "kernels/convolution.hpp"

namespace saker::kernels::convolution {

inline constexpr int kDepth = 0;
inline constexpr int kHeight = 1;
inline constexpr int kWidth = 2;
inline constexpr int kAxes = 3;

inline constexpr int kVectorChannels = 8;  // float16 channels in a vector

inline int divideUp(int64_t value, int64_t divisor) {
  return static_cast<int>((value + divisor - 1) / divisor);
}

inline bool isClamp(Activation activation) {
  return activation == Activation::None || activation == Activation::Relu ||
         activation == Activation::Clip;
}

inline bool hasQuickForm(Activation activation) {
  return isClamp(activation) || activation == Activation::Silu ||
         activation == Activation::LeakyRelu || activation == Activation::HardSwish ||
         activation == Activation::Gelu || activation == Activation::GeluTanh;
}

// Whether withFloatActivation has it.
inline bool hasFloatForm(Activation activation) {
  return hasQuickForm(activation) && activation != Activation::GeluTanh;
}

struct Pixel {
  int image;
  int at[kAxes];
};

// Numbers the pixels of a batch, width first.
struct PixelWalk {
  Divisor sizes[kAxes];

  __host__ __device__ __forceinline__ Pixel locate(uint32_t index) const {
    Pixel pixel{};
    pixel.at[kWidth] = static_cast<int>(sizes[kWidth].split(index));
    pixel.at[kHeight] = static_cast<int>(sizes[kHeight].split(index));
    pixel.at[kDepth] = static_cast<int>(sizes[kDepth].split(index));
    pixel.image = static_cast<int>(index);
    return pixel;
  }
};

// In elements, and 0 along an axis of size 1.
struct Strides {
  int image = 0;
  int channel = 0;
  int axes[kAxes] = {};

  static Strides of(const TensorView& view);

  // Whether every pixel has its channels side by side, and starts on a multiple of `unit`.
  bool keepsPacksOf(int unit) const;
  // Whether no offset is negative.
  bool areForward() const;
  // The distance from each pixel of a batch to the next, if that is positive and always the same.
  std::optional<int> pitch(int batch, const int (&sizes)[kAxes], int channels) const;

  // Wraps around for a pixel that is far outside the tensor.
  __host__ __device__ __forceinline__ int offsetOf(const Pixel& pixel) const {
    uint32_t offset = static_cast<uint32_t>(pixel.image) * image;
    for (int i = 0; i < kAxes; ++i) offset += static_cast<uint32_t>(pixel.at[i]) * axes[i];
    return static_cast<int>(offset);
  }
};

struct Geometry {
  int batch = 1;
  int inputChannels = 1;
  int outputChannels = 1;
  int groups = 1;
  ConvolutionAxis axes[kAxes];
  ElementType inputType = ElementType::Float32;
  ElementType outputType = ElementType::Float32;
  Strides input;
  Strides output;
  size_t inputAlignment = 0;
  std::optional<ElementType> residualType;
  bool tf32 = false;
  PixelNorm norm;
  Activation activation = Activation::None;
  int groupedOutputs = 1;  // see Rewriting::outputPixels
  // A grouped layer as an ungrouped one: each of so many shares of the outputs reads the next
  // `inputChannels` of a pixel.
  int inputShares = 1;
  // A transposed convolution whose windows tile its output is a pointwise one, whose output
  // channels are those of a block of this many pixels.
  int spread[kAxes] = {1, 1, 1};

  bool isQuantized() const { return holdsBytes(inputType); }
  OperandFormat format() const {
    if (inputType == ElementType::Float32) return tf32 ? OperandFormat::Tf32 : OperandFormat::Split;
    if (inputType == ElementType::Float8) return OperandFormat::Float8;
    if (inputType == ElementType::BFloat16) return OperandFormat::BFloat;
    return isQuantized() ? OperandFormat::Bytes : OperandFormat::Half;
  }
  bool suitsTensorCores() const { return groups == 1 && inputType != ElementType::Float32; }
  int inputBytes() const { return elementBytesOf(inputType); }  // of an element
  int pixelBytes() const { return inputChannels * inputBytes(); }
  int taps() const { return axes[kDepth].taps * axes[kHeight].taps * axes[kWidth].taps; }
  int spreadPixels() const { return spread[kDepth] * spread[kHeight] * spread[kWidth]; }
  int outputPixels() const {
    return batch * axes[kDepth].output * axes[kHeight].output * axes[kWidth].output;
  }
  PixelWalk outputWalk() const {
    return {{Divisor(axes[kDepth].output), Divisor(axes[kHeight].output),
             Divisor(axes[kWidth].output)}};
  }
  bool isFlat() const {
    const ConvolutionAxis& depth = axes[kDepth];
    return depth.input == 1 && depth.output == 1 && depth.taps == 1 && depth.pad == 0;
  }
  // Whether each output pixel reads the input pixel in its own place, and no other.
  bool isPointwise() const;
  bool isDepthwise() const {
    return isFlat() && groups == inputChannels && groups == outputChannels;
  }
  // Whether the input's channels can be read `count` at a time, in one access.
  bool readsPacksOf(int count) const;
  bool readsPiecesOf(int bytes) const { return readsPacksOf(bytes / inputBytes()); }
  bool readsVectors() const { return readsPiecesOf(kVectorBytes); }
};

// The output or the residual.
struct Placed {
  void* data = nullptr;
  ElementType type = ElementType::Float32;
  Strides strides;
  bool inPacks = false;  // whether a thread's channels move in aligned vectors

  __host__ __device__ bool inPacksOf(ElementType each) const { return inPacks && type == each; }
  __host__ __device__ bool inHalfPacks() const { return inPacksOf(ElementType::Float16); }
  __host__ __device__ bool inBytePacks() const { return inPacks && holdsBytes(type); }
};

// What a kernel does with its sums.
struct Results {
  Placed output;
  Placed residual;
  const float* bias = nullptr;
  const float* scales = nullptr;
  int channels = 0;
  Divisor filters;  // the biases and scales, which repeat if there are more channels
  float residualScale = 1;
  float inverseStep = 1;  // of an 8-bit output
  float zeroPoint = 0;
  Activation activation = Activation::None;
  float a = 0;
  float b = 0;
  bool addsBefore = false;  // the residual, before the activation
  bool addsAfter = false;
  // The usual cases, for which the finish has no branches: SiLU or a clamp to [a, b], no float32
  // input, and packs that are all float16 or all 8-bit.
  bool isUsual = false;
  bool isUsualInBytes = false;
  uint32_t* notFinite = nullptr;

  bool clamps() const { return isClamp(activation); }

  // For a kernel whose threads hold `pack` neighbouring channels.
  static Results of(const Geometry& geometry, const ConvolutionOperands& operands, int pack);
};

}  // namespace saker::kernels::convolution
