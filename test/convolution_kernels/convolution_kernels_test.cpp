// Every variant of our convolution kernels, at awkward sizes, against a plain loop on the host.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>

#include "graph/dtype.hpp"
#include "kernels/convolution.hpp"

namespace saker::kernels {
namespace {

constexpr Gpu kH100{90, 132, 227 << 10};
constexpr size_t kEveryVariant = SIZE_MAX;

enum class Residual : uint8_t { None, Before, After };

struct Storage {
  ElementType type = ElementType::Float16;
  bool channelsLast = true;
  int gap = 0;  // unused elements after each pixel's channels
  int imageGap = 0;
};

struct Case {
  const char* name;
  int batch;
  int inputChannels;
  int outputChannels;
  std::vector<int> sizes;
  std::vector<int> taps;
  int stride = 1;
  int dilation = 1;
  int padBefore = -1;  // half the window, if negative
  int padAfter = -1;
  int groups = 1;
  Activation activation = Activation::Relu;
  Residual residual = Residual::None;
  Storage input;
  Storage output;
  bool bias = true;
  bool transposed = false;       // with windows that tile the output
  std::optional<Storage> added;  // the residual's, if not the output's
  int zeroPoint = 0;
};

void PrintTo(const Case& c, std::ostream* out) { *out << c.name; }

constexpr Storage kSlice{.gap = 24};
constexpr Storage kSpacedImages{.gap = 8, .imageGap = 40};
constexpr Storage kSingle{ElementType::Float32};
constexpr Storage kPlanes{ElementType::Float32, false};

constexpr Storage kSigned{ElementType::Int8};
constexpr Storage kUnsigned{ElementType::UInt8};
constexpr Storage kSignedSlice{ElementType::Int8, true, 48};
constexpr Storage kUnsignedSlice{ElementType::UInt8, true, 16, 32};
constexpr Storage kOddSlice{ElementType::UInt8, true, 8};
constexpr Storage kSignedPlanes{ElementType::Int8, false};
constexpr Storage kHalf;

// What 1 stands for in an 8-bit residual and output. Some results saturate.
constexpr float kResidualStep = 0.011F;
constexpr float kOutputStep = 0.019F;

// clang-format off
const std::vector<Case>& cases() {
  using enum Activation;
  static const std::vector<Case> all = {
    {"pointwise", 1, 64, 64, {8, 8}, {1, 1}},
    {"pointwise_deep", 1, 1048, 40, {7, 7}, {1, 1}, 1, 1, 0, 0, 1, Clip, Residual::Before},
    {"pointwise_wide", 3, 136, 296, {19, 13}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::After, kSlice, kSlice},
    {"pointwise_expanding", 3, 64, 200, {23, 21}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before},
    {"pointwise_narrow", 2, 16, 24, {37, 41}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::Before},
    {"pointwise_strided", 2, 72, 136, {15, 14}, {1, 1}, 2, 1, 0, 0, 1, Gelu},
    {"pointwise_one_pixel", 5, 200, 1000, {1, 1}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::None, {}, kSingle},
    {"pointwise_odd_planes", 2, 32, 3, {5, 9, 11}, {1, 1, 1}, 1, 1, 0, 0, 1, Sigmoid, Residual::Before, {}, kPlanes},
    {"pointwise_spaced", 3, 72, 72, {9, 13}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kSpacedImages, kSpacedImages},
    {"window", 3, 64, 72, {17, 21}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::After, kSlice, kSlice},
    {"window_deep", 1, 320, 136, {7, 7}, {3, 3}, 1, 1, 1, 1, 1, Relu, Residual::Before},
    {"window_32_channels", 2, 32, 32, {33, 39}, {3, 3}, 1, 1, 1, 1, 1, LeakyRelu},
    {"window_96_channels", 1, 88, 35, {9, 12}, {3, 3}, 1, 1, 1, 1, 1, Mish, Residual::After},
    {"window_strided", 2, 64, 264, {19, 18}, {3, 3}, 2},
    {"window_paired", 2, 32, 64, {22, 26}, {3, 3}, 2},
    {"window_dilated", 2, 40, 48, {15, 17}, {3, 3}, 1, 3},
    {"window_unpadded", 2, 24, 16, {14, 19}, {5, 3}, 1, 1, 0, 0},
    {"window_uneven_pads", 2, 48, 40, {11, 13}, {2, 4}, 1, 1, 0, 3},
    {"window_large_pads", 2, 16, 8, {6, 7}, {3, 3}, 1, 1, 4, 1, 1, None, Residual::None, {}, {}, false},
    {"window_column", 2, 64, 32, {13, 9}, {7, 1}, 1, 1, -1, -1, 1, GeluTanh},
    {"line", 3, 56, 40, {301}, {5}, 1, 2},
    {"volume", 2, 32, 32, {6, 9, 10}, {3, 3, 3}},
    {"volume_wide", 1, 128, 64, {4, 5, 7}, {3, 3, 3}},
    {"volume_strided", 2, 40, 24, {7, 8, 9}, {3, 2, 3}, 2},
    {"stem_7x7", 2, 4, 64, {38, 46}, {7, 7}, 2},
    {"stem_3x3", 2, 4, 32, {50, 64}, {3, 3}, 2, 1, 1, 1, 1, Silu},
    {"stem_even_pad", 1, 4, 24, {20, 28}, {4, 4}, 4, 1, 0, 0},
    {"stem_patches", 3, 4, 72, {50, 80}, {16, 16}, 16, 1, 0, 0, 1, None, Residual::Before},
    {"stem_odd_width", 2, 4, 40, {21, 23}, {5, 5}, 2},
    {"stem_8_channels", 2, 8, 40, {5, 9, 14}, {2, 3, 3}},
    {"stem_volume", 2, 4, 32, {7, 9, 12}, {3, 3, 3}},
    {"transposed", 2, 72, 64, {9, 7}, {2, 2}, 2, 1, 0, 0, 1, Relu, Residual::Before, {}, kSlice, true, true},
    {"transposed_volume", 2, 40, 32, {3, 4, 5}, {3, 3, 3}, 3, 1, 0, 0, 1, None, Residual::None, {}, kPlanes, true, true},
    {"depthwise_3", 2, 40, 40, {13, 15}, {3, 3}, 1, 1, 1, 1, 40, Clip, Residual::None, kSlice, kSlice},
    {"depthwise_3_strided", 2, 24, 24, {14, 17}, {3, 3}, 2, 1, 0, 1, 24, Silu, Residual::Before},
    {"depthwise_3_dilated", 1, 12, 12, {11, 9}, {3, 3}, 1, 2, 2, 2, 12, Relu, Residual::After, kSingle, kSingle},
    {"depthwise_5", 2, 16, 16, {9, 10}, {5, 5}, 1, 1, 2, 2, 16, Relu, Residual::None, kSingle, kPlanes},
    {"depthwise_5_strided", 1, 8, 8, {17, 19}, {5, 5}, 2, 1, 2, 2, 8},
    {"depthwise_7", 1, 20, 20, {8, 11}, {7, 7}, 1, 1, 3, 3, 20, None},
    {"depthwise_odd_channels", 2, 7, 21, {9, 8}, {3, 2}, 1, 1, 1, 1, 7},
    {"grouped_volume", 2, 12, 9, {4, 5, 6}, {3, 3, 3}, 2, 1, 1, 1, 3, Sigmoid, Residual::After, kPlanes, kPlanes},

    {"int8_pointwise", 1, 64, 64, {8, 8}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::None, kUnsigned, kUnsigned},
    {"int8_pointwise_deep", 1, 2064, 48, {7, 7}, {1, 1}, 1, 1, 0, 0, 1, Clip, Residual::Before, kUnsigned, kSigned},
    {"int8_pointwise_wide", 3, 144, 304, {19, 13}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::After, kSignedSlice, kSignedSlice},
    {"int8_pointwise_expanding", 3, 64, 208, {23, 21}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kUnsigned, kUnsigned, true, false, kSigned},
    {"int8_pointwise_narrow", 2, 16, 24, {37, 41}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::Before, kSigned, kUnsigned, true, false, {}, 131},
    {"int8_pointwise_odd_slice", 2, 96, 72, {9, 13}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::Before, kUnsignedSlice, kOddSlice, true, false, {}, 15},
    {"int8_pointwise_strided", 2, 80, 144, {15, 14}, {1, 1}, 2, 1, 0, 0, 1, Gelu, Residual::None, kSigned, kSigned, true, false, {}, -100},
    {"int8_pointwise_to_half", 2, 128, 80, {15, 14}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kUnsigned, kHalf, true, false, kUnsigned},
    {"int8_pointwise_adding_half", 2, 32, 128, {15, 14}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::After, kSigned, kSigned, true, false, kHalf},
    {"int8_pointwise_one_pixel", 5, 208, 1000, {1, 1}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::None, kUnsigned, kSingle},
    {"int8_pointwise_odd_planes", 2, 32, 3, {5, 9, 11}, {1, 1, 1}, 1, 1, 0, 0, 1, Sigmoid, Residual::Before, kSigned, kSignedPlanes},
    {"int8_window", 3, 64, 80, {17, 21}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::After, kSignedSlice, kSignedSlice},
    {"int8_window_deep", 1, 384, 144, {7, 7}, {3, 3}, 1, 1, 1, 1, 1, Relu, Residual::Before, kUnsigned, kSigned, true, false, {}, -7},
    {"int8_window_32_channels", 2, 32, 32, {33, 39}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::After, kSignedSlice, kSigned},
    {"int8_window_16_channels", 2, 16, 64, {14, 19}, {5, 3}, 1, 1, 0, 0, 1, LeakyRelu, Residual::None, kUnsigned, kSigned, false},
    {"int8_window_mish", 1, 48, 96, {9, 12}, {3, 3}, 1, 2, -1, -1, 1, Mish, Residual::After, kSigned, kSigned},
    {"int8_window_paired", 2, 32, 64, {22, 26}, {3, 3}, 2, 1, 1, 1, 1, Silu, Residual::None, kSigned, kSigned},
    {"int8_volume", 2, 32, 32, {6, 9, 10}, {3, 3, 3}, 1, 1, 1, 1, 1, Relu, Residual::None, kUnsigned, kUnsigned},
    {"int8_stem_7x7", 2, 4, 64, {38, 44}, {7, 7}, 2, 1, 3, 3, 1, Relu, Residual::None, kSigned, kUnsigned},
    {"int8_stem_3x3", 2, 4, 32, {50, 64}, {3, 3}, 2, 1, 1, 1, 1, Silu, Residual::None, kUnsigned, kSigned},
    {"int8_stem_unstrided", 1, 4, 10, {13, 20}, {3, 3}, 1, 1, 1, 1, 1, Relu, Residual::None, kSigned, kHalf},
    {"int8_stem_patches", 1, 4, 24, {20, 28}, {4, 4}, 4, 1, 0, 0, 1, None, Residual::None, kSigned, kSigned},
    {"int8_stem_odd_width", 2, 4, 48, {21, 23}, {5, 5}, 2, 1, 2, 2, 1, Relu, Residual::None, kSigned, kUnsigned},
    {"int8_odd_channels", 1, 67, 5, {6, 5}, {3, 3}, 1, 1, 1, 1, 1, None, Residual::After, kUnsigned, kSigned},
    {"int8_depthwise", 2, 40, 40, {13, 15}, {3, 3}, 1, 1, 1, 1, 40, Clip, Residual::None, kSigned, kUnsigned},
    {"int8_depthwise_strided", 2, 24, 24, {14, 17}, {3, 3}, 2, 1, 0, 1, 24, Silu, Residual::Before, kUnsigned, kHalf},
    {"int8_grouped", 1, 8, 8, {9, 10}, {5, 5}, 1, 1, 2, 2, 4, Relu, Residual::None, kSigned, kUnsigned},
    {"half_to_int8_window", 2, 40, 72, {11, 13}, {3, 3}, 1, 1, 1, 1, 1, Silu, Residual::After, kHalf, kSignedSlice, true, false, kHalf, 3},
    {"half_to_int8_adding_int8", 2, 40, 72, {11, 13}, {1, 1}, 1, 1, 0, 0, 1, Relu, Residual::Before, kHalf, kUnsigned},
    {"half_to_int8_depthwise", 2, 40, 40, {13, 15}, {3, 3}, 1, 1, 1, 1, 40, Clip, Residual::None, kHalf, kUnsigned},
    {"half_to_int8_depthwise_5", 1, 6, 6, {9, 10}, {5, 5}, 1, 1, 2, 2, 6, None, Residual::Before, kHalf, kSigned},
  };
  return all;
}
// clang-format on

// A tensor's values in logical order, and how they lie in memory.
struct HostTensor {
  TensorView view;
  std::vector<float> values;
  std::vector<int64_t> offsets;
  size_t bytes = 0;

  HostTensor(int batch, int channels, const std::vector<int>& sizes, const Storage& storage) {
    view.type = storage.type;
    view.rank = 2 + static_cast<int>(sizes.size());
    view.sizes[0] = batch;
    view.sizes[1] = channels;
    int64_t stride = storage.channelsLast ? channels + storage.gap : 1;
    for (int axis = view.rank - 1; axis >= 2; --axis) {
      view.sizes[axis] = sizes[axis - 2];
      view.strides[axis] = stride;
      stride *= sizes[axis - 2];
    }
    view.strides[1] = storage.channelsLast ? 1 : stride;
    view.strides[0] = (storage.channelsLast ? stride : stride * channels) + storage.imageGap;
    bytes = (batch * view.strides[0] + kGuardElements) * elementBytes();
    offsets = {0};
    for (int axis = 0; axis < view.rank; ++axis) {
      std::vector<int64_t> finer;
      for (const int64_t offset : offsets) {
        for (int i = 0; i < view.sizes[axis]; ++i) finer.push_back(offset + i * view.strides[axis]);
      }
      offsets = std::move(finer);
    }
    values.resize(offsets.size());
  }

  bool isEightBit() const {
    return view.type == ElementType::Int8 || view.type == ElementType::UInt8;
  }
  float lowest() const { return view.type == ElementType::Int8 ? -128 : 0; }
  size_t elementBytes() const {
    if (isEightBit()) return 1;
    return view.type == ElementType::Float16 ? 2 : 4;
  }

  // Gaps hold NaN.
  std::vector<uint8_t> stored() const {
    std::vector<uint8_t> memory(bytes, kPoison);
    for (size_t i = 0; i < values.size(); ++i) {
      auto bits = std::bit_cast<uint32_t>(values[i]);
      if (elementBytes() == 2) bits = toFloat16(values[i]);
      if (isEightBit()) bits = static_cast<int>(values[i]);
      std::memcpy(&memory[offsets[i] * elementBytes()], &bits, elementBytes());
    }
    return memory;
  }

  // Reads a value, and leaves poison in its place.
  float take(std::vector<uint8_t>& memory, size_t index) const {
    uint8_t* place = &memory[offsets[index] * elementBytes()];
    uint32_t bits = 0;
    std::memcpy(&bits, place, elementBytes());
    std::memset(place, kPoison, elementBytes());
    if (view.type == ElementType::Int8) return static_cast<int8_t>(bits);
    if (view.type == ElementType::UInt8) return static_cast<float>(bits);
    return elementBytes() == 2 ? fromFloat16(bits) : std::bit_cast<float>(bits);
  }

  static constexpr uint8_t kPoison = 0xFF;
  static constexpr int kGuardElements = 1024;
};

// Every value is exact in float16.
void randomise(std::vector<float>& values, uint32_t seed, float limit) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> uniform(-limit, limit);
  for (float& value : values) value = fromFloat16(toFloat16(uniform(engine)));
}

void randomiseIntegers(std::vector<float>& values, uint32_t seed, float lowest) {
  std::mt19937 engine(seed);
  for (float& value : values) value = lowest + static_cast<float>(engine() % 256);
}

void randomise(HostTensor& tensor, uint32_t seed) {
  if (tensor.isEightBit()) {
    randomiseIntegers(tensor.values, seed, tensor.lowest());
  } else {
    randomise(tensor.values, seed, 1);
  }
}

constexpr float kLow = 0.25F;
constexpr float kHigh = 1.5F;

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::Relu:
      return std::max(x, 0.0);
    case Activation::Clip:
      return std::clamp<double>(x, kLow, kHigh);
    case Activation::LeakyRelu:
      return x < 0 ? kLow * x : x;
    case Activation::Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::Silu:
      return x / (1 + std::exp(-x));
    case Activation::Gelu:
      return x * (1 + std::erf(x / std::sqrt(2.0))) / 2;
    case Activation::GeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::Mish:
      return x * std::tanh(std::log1p(std::exp(x)));
    default:
      return x;
  }
}

std::vector<ConvolutionAxis> axesOf(const Case& c) {
  std::vector<ConvolutionAxis> axes(3 - c.sizes.size());
  for (size_t i = 0; i < c.sizes.size(); ++i) {
    const int span = (c.taps[i] - 1) * c.dilation;
    const int before = c.padBefore < 0 ? span / 2 : c.padBefore;
    const int after = c.padAfter < 0 ? span / 2 : c.padAfter;
    const int output = c.transposed ? c.sizes[i] * c.stride
                                    : (c.sizes[i] + before + after - span - 1) / c.stride + 1;
    axes.push_back({c.sizes[i], output, c.taps[i], c.stride, c.dilation, before});
  }
  return axes;
}

std::vector<int> outputSizesOf(const Case& c) {
  const std::vector<ConvolutionAxis> axes = axesOf(c);
  std::vector<int> sizes;
  for (size_t i = 3 - c.sizes.size(); i < 3; ++i) sizes.push_back(axes[i].output);
  return sizes;
}

// For each output pixel and tap, the input pixel that it reads, or -1 in the padding.
std::vector<std::vector<int>> windowsOf(const Case& c) {
  std::vector<std::vector<int>> windows = {{0}};
  for (const ConvolutionAxis& axis : axesOf(c)) {
    std::vector<std::vector<int>> finer;
    for (const std::vector<int>& window : windows) {
      for (int at = 0; at < axis.output; ++at) {
        std::vector<int>& sources = finer.emplace_back();
        for (const int outer : window) {
          for (int tap = 0; tap < axis.taps; ++tap) {
            int x = at * axis.stride + tap * axis.dilation - axis.pad;
            if (c.transposed) x = at % axis.stride == tap ? at / axis.stride : -1;
            sources.push_back(outer < 0 || x < 0 || x >= axis.input ? -1 : outer * axis.input + x);
          }
        }
      }
    }
    windows = std::move(finer);
  }
  return windows;
}

struct Example {
  const Case& c;
  HostTensor input{c.batch, c.inputChannels, c.sizes, c.input};
  HostTensor output{c.batch, c.outputChannels, outputSizesOf(c), c.output};
  HostTensor residual{c.batch, c.outputChannels, outputSizesOf(c), c.added.value_or(c.output)};
  std::vector<float> weights;
  std::vector<float> bias;
  std::vector<float> scales;

  ConvolutionProblem problem() const {
    ConvolutionProblem problem{
        .input = input.view, .output = output.view, .groups = c.groups, .transposed = c.transposed};
    if (c.residual != Residual::None) problem.residual = residual.view;
    std::ranges::copy(axesOf(c), problem.axes);
    return problem;
  }

  void solve() {
    const std::vector<std::vector<int>> windows = windowsOf(c);
    const size_t taps = windows[0].size();
    const size_t channels = c.inputChannels / c.groups;
    const size_t plane = input.values.size() / c.batch / c.inputChannels;
    weights.resize(c.outputChannels * channels * taps);
    bias.resize(c.outputChannels);
    randomise(input, 1);
    randomise(residual, 2);
    const float spread = 3 / std::sqrt(static_cast<float>(channels * taps));
    randomise(weights, 3, spread);
    scales.assign(c.outputChannels, 1);
    if (input.isEightBit()) {
      randomiseIntegers(weights, 3, -128);
      randomise(scales, 5, spread / (128 * 128));
    }
    if (c.bias) randomise(bias, 4, 1);
    for (size_t i = 0; i < output.values.size(); ++i) {
      const std::vector<int>& window = windows[i % windows.size()];
      const size_t filter = i / windows.size() % c.outputChannels;
      const size_t image = i / windows.size() / c.outputChannels;
      const size_t first =
          image * c.inputChannels + filter / (c.outputChannels / c.groups) * channels;
      double sum = 0;
      for (size_t tap = 0; tap < taps; ++tap) {
        for (size_t k = 0; window[tap] >= 0 && k < channels; ++k) {
          const size_t pair = c.transposed ? k * c.outputChannels + filter : filter * channels + k;
          sum += input.values[(first + k) * plane + window[tap]] * weights[pair * taps + tap];
        }
      }
      const double added = residual.values[i] * (residual.isEightBit() ? kResidualStep : 1);
      sum = sum * scales[filter] + bias[filter] + (c.residual == Residual::Before ? added : 0);
      output.values[i] = static_cast<float>(activate(c.activation, sum) +
                                            (c.residual == Residual::After ? added : 0));
    }
  }

  // An 8-bit result must be the nearest step, unless the next is almost as near.
  bool isRight(float found, float expected) const {
    if (output.isEightBit()) {
      const float steps = expected / kOutputStep + static_cast<float>(c.zeroPoint);
      return std::abs(found - std::clamp(steps, output.lowest(), output.lowest() + 255)) <= 0.55F;
    }
    const bool exact = input.elementBytes() != 2 && output.elementBytes() == 4;
    return std::abs(found - expected) <= (exact ? 1e-5F : 2e-3F) * (1 + std::abs(expected));
  }

  // Empty if `memory` holds the output and nothing else.
  std::string faultIn(std::vector<uint8_t> memory) const {
    for (size_t i = 0; i < output.values.size(); ++i) {
      const float found = output.take(memory, i);
      if (!isRight(found, output.values[i])) {
        return "element " + std::to_string(i) + " is " + std::to_string(found) + ", for " +
               std::to_string(output.values[i]);
      }
    }
    const bool intact = std::ranges::count(memory, HostTensor::kPoison) == std::ssize(memory);
    return intact ? "" : "it wrote outside the output";
  }
};

std::vector<uint8_t> packed(const WeightPacking& packing, const std::vector<float>& weights) {
  std::vector<uint8_t> bytes(packing.bytes, HostTensor::kPoison);
  packing.pack(weights.data(), bytes.data());
  return bytes;
}

template <class T>
std::shared_ptr<void> upload(const std::vector<T>& values) {
  void* address = nullptr;
  EXPECT_EQ(cudaMalloc(&address, values.size() * sizeof(T)), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(address, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice),
            cudaSuccess);
  return {address, cudaFree};
}

void checkVariants(const Gpu& gpu, const Example& example, bool backwards) {
  const Case& c = example.c;
  const auto input = upload(example.input.stored());
  const auto residual = upload(example.residual.stored());
  const auto bias = upload(example.bias);
  const auto scales = upload(example.scales);
  std::vector<uint8_t> found(example.output.bytes);
  const auto output = upload(found);
  // Going backwards, it also overwrites the residual where that lies as the output does.
  const bool inPlace = backwards && c.residual != Residual::None && !c.added;
  const void* added = inPlace ? output.get() : residual.get();
  const Epilogue epilogue{
      c.bias ? static_cast<const float*>(bias.get()) : nullptr,
      c.activation,
      kLow,
      kHigh,
      example.residual.view.at(c.residual == Residual::None ? nullptr : added),
      c.residual == Residual::After,
      example.input.isEightBit() ? static_cast<const float*>(scales.get()) : nullptr,
      kResidualStep,
      kOutputStep,
      c.zeroPoint};
  std::map<std::string, std::shared_ptr<void>> packings;
  for (const ConvolutionVariant& variant :
       convolutionVariants(gpu, example.problem(), kEveryVariant)) {
    SCOPED_TRACE(variant.name);
    std::shared_ptr<void>& weights = packings[variant.weights.form];
    if (!weights) weights = upload(packed(variant.weights, example.weights));
    ASSERT_EQ(inPlace
                  ? cudaMemcpy(output.get(), residual.get(), found.size(), cudaMemcpyDeviceToDevice)
                  : cudaMemset(output.get(), HostTensor::kPoison, found.size()),
              cudaSuccess);
    ASSERT_EQ(
        variant.launch({input.get(), weights.get(), output.get(), epilogue, backwards}, nullptr),
        cudaSuccess);
    ASSERT_EQ(cudaMemcpy(found.data(), output.get(), found.size(), cudaMemcpyDeviceToHost),
              cudaSuccess);
    EXPECT_EQ(example.faultIn(found), "");
  }
}

class ConvolutionKernels : public testing::TestWithParam<Case> {};

TEST_P(ConvolutionKernels, OfferAFewVariantsWithDistinctNames) {
  const Example example{GetParam()};
  const std::vector<ConvolutionVariant> variants = convolutionVariants(kH100, example.problem());
  std::set<std::string> names;
  for (const ConvolutionVariant& variant : variants) names.insert(variant.name);
  EXPECT_GE(variants.size(), 1U);
  EXPECT_LE(variants.size(), kUsualVariantCount);
  EXPECT_EQ(names.size(), variants.size());
}

TEST_P(ConvolutionKernels, MatchAPlainLoop) {
  static cudaDeviceProp device{};
  static const cudaError_t status = cudaGetDeviceProperties(&device, 0);
  if (status != cudaSuccess) {
    ASSERT_EQ(std::getenv("SAKER_TEST_REQUIRE_GPU"), nullptr) << cudaGetErrorString(status);
    GTEST_SKIP() << "no GPU: " << cudaGetErrorString(status);
  }
  Example example{GetParam()};
  example.solve();
  // With few multiprocessors, a block has many tiles even in a small problem.
  for (const int multiprocessors : {device.multiProcessorCount, 2}) {
    checkVariants({10 * device.major + device.minor, multiprocessors,
                   static_cast<int>(device.sharedMemPerBlockOptin)},
                  example, multiprocessors == 2);
  }
}

INSTANTIATE_TEST_SUITE_P(, ConvolutionKernels, testing::ValuesIn(cases()),
                         [](const auto& info) { return info.param.name; });

TEST(ConvolutionWeights, RoundToTheNearestHalf) {
  const Case pointwise{"", 1, 64, 512, {1, 1}, {1, 1}};
  const WeightPacking packing = convolutionVariants(kH100, Example{pointwise}.problem())[0].weights;
  std::vector<float> weights = {0.0F, -0.0F, 65504, 65519.9F, 65520, 1e9F, -INFINITY, 2049, 2051};
  std::mt19937 engine(5);
  std::uniform_real_distribution<float> uniform(-1, 1);
  while (weights.size() < size_t{64} * 512) {
    weights.push_back(std::ldexp(uniform(engine), static_cast<int>(engine() % 46) - 27));
  }
  std::multiset<uint16_t> expected;
  for (const float weight : weights) expected.insert(toFloat16(weight));
  std::vector<uint16_t> found(packing.bytes / 2);
  packing.pack(weights.data(), found.data());
  EXPECT_TRUE(std::multiset<uint16_t>(found.begin(), found.end()) == expected);
}

TEST(ConvolutionVariants, RefuseTensorsBeyond32BitOffsets) {
  const Case pointwise{"", 2, 64, 64, {4, 4}, {1, 1}};
  ConvolutionProblem problem = Example{pointwise}.problem();
  problem.input.strides[0] = int64_t{1} << 31;
  EXPECT_TRUE(convolutionVariants(kH100, problem).empty());
}

}  // namespace
}  // namespace saker::kernels
