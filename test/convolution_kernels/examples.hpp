// Seeded convolutions with their results from a plain loop on the host, as kernels take them.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <random>

#include "core/dtype.hpp"
#include "kernels/convolution.hpp"

namespace saker::kernels {

inline constexpr Gpu kH100{90, 132, 227 << 10};
inline constexpr Gpu kRtx3090{86, 82, 99 << 10};
inline constexpr size_t kEveryVariant = SIZE_MAX;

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
  bool tf32 = false;
};

inline void PrintTo(const Case& c, std::ostream* out) { *out << c.name; }

// With BF16 in the place of float16.
inline Case inBFloat(Case c) {
  for (Storage* storage : {&c.input, &c.output}) {
    if (storage->type == ElementType::Float16) storage->type = ElementType::BFloat16;
  }
  return c;
}

inline constexpr Storage kSlice{.gap = 24};
inline constexpr Storage kSpacedImages{.gap = 8, .imageGap = 40};
inline constexpr Storage kSingle{ElementType::Float32};
inline constexpr Storage kPlanes{ElementType::Float32, false};
inline constexpr Storage kHalfPlanes{ElementType::Float16, false};

// What 1 stands for in an 8-bit residual and output. Some results saturate.
inline constexpr float kResidualStep = 0.011F;
inline constexpr float kOutputStep = 0.019F;

// The E4M3 float with these bits: a sign, four of exponent with a bias of 7, and three more.
inline float e4m3(uint8_t bits) {
  const int exponent = bits / 8 % 16;
  const auto fraction = static_cast<float>(bits % 8) / 8;
  const float size =
      exponent == 0 ? std::ldexp(fraction, -6) : std::ldexp(1 + fraction, exponent - 7);
  return bits % 128 == 127 ? NAN : std::copysign(size, bits < 128 ? 1.0F : -1.0F);
}

// Of a value that is one.
inline uint8_t bitsOfE4m3(float value) {
  uint8_t bits = 0;
  while (e4m3(bits) < std::abs(value)) ++bits;
  return value < 0 ? bits + 128 : bits;
}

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
    return view.type == ElementType::Int8 || view.type == ElementType::UInt8 || isFloat8();
  }
  bool isFloat8() const { return view.type == ElementType::Float8; }
  bool isBFloat() const { return view.type == ElementType::BFloat16; }
  float lowest() const { return view.type == ElementType::Int8 ? -128 : 0; }
  size_t elementBytes() const {
    if (isEightBit()) return 1;
    return view.type == ElementType::Float32 ? 4 : 2;
  }

  // Gaps hold NaN.
  std::vector<uint8_t> stored() const {
    std::vector<uint8_t> memory(bytes, kPoison);
    for (size_t i = 0; i < values.size(); ++i) {
      auto bits = std::bit_cast<uint32_t>(values[i]);
      if (elementBytes() == 2) bits = isBFloat() ? toBFloat16(values[i]) : toFloat16(values[i]);
      if (isEightBit()) bits = isFloat8() ? bitsOfE4m3(values[i]) : static_cast<int>(values[i]);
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
    if (isFloat8()) return e4m3(bits);
    if (isBFloat()) return fromBFloat16(bits);
    return elementBytes() == 2 ? fromFloat16(bits) : std::bit_cast<float>(bits);
  }

  static constexpr uint8_t kPoison = 0xFF;
  static constexpr int kGuardElements = 1024;
};

// Every value is exact in float16.
inline void randomise(std::vector<float>& values, uint32_t seed, float limit) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> uniform(-limit, limit);
  for (float& value : values) value = fromFloat16(toFloat16(uniform(engine)));
}

inline void randomiseIntegers(std::vector<float>& values, uint32_t seed, float lowest) {
  std::mt19937 engine(seed);
  for (float& value : values) value = lowest + static_cast<float>(engine() % 256);
}

inline void randomiseFloat8(std::vector<float>& values, uint32_t seed) {
  std::mt19937 engine(seed);
  for (float& value : values) {
    const uint32_t bits = engine();
    value = e4m3(bits % 127 + (bits >> 24 & 128));
  }
}

inline void roundToBFloat(std::vector<float>& values) {
  for (float& value : values) value = fromBFloat16(toBFloat16(value));
}

inline void randomise(HostTensor& tensor, uint32_t seed) {
  if (tensor.isFloat8()) {
    randomiseFloat8(tensor.values, seed);
  } else if (tensor.isEightBit()) {
    randomiseIntegers(tensor.values, seed, tensor.lowest());
  } else {
    randomise(tensor.values, seed, 1);
    if (tensor.isBFloat()) roundToBFloat(tensor.values);
  }
}

inline constexpr float kLow = 0.25F;
inline constexpr float kHigh = 1.5F;

inline double activate(Activation activation, double x) {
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
    case Activation::HardSwish:
      return x * std::clamp(x + 3, 0.0, 6.0) / 6;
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

inline std::vector<ConvolutionAxis> axesOf(const Case& c) {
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

inline std::vector<int> outputSizesOf(const Case& c) {
  const std::vector<ConvolutionAxis> axes = axesOf(c);
  std::vector<int> sizes;
  for (size_t i = 3 - c.sizes.size(); i < 3; ++i) sizes.push_back(axes[i].output);
  return sizes;
}

// For each output pixel and tap, the input pixel that it reads, or -1 in the padding.
inline std::vector<std::vector<int>> windowsOf(const Case& c) {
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

template <class T>
std::shared_ptr<void> upload(const std::vector<T>& values) {
  void* address = nullptr;
  EXPECT_EQ(cudaMalloc(&address, values.size() * sizeof(T)), cudaSuccess);
  EXPECT_EQ(cudaMemcpy(address, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice),
            cudaSuccess);
  return {address, cudaFree};
}

struct Example {
  const Case& c;
  HostTensor input{c.batch, c.inputChannels, c.sizes, c.input};
  HostTensor output{c.batch, c.outputChannels, outputSizesOf(c), c.output};
  HostTensor residual{c.batch, c.outputChannels, outputSizesOf(c), c.added.value_or(c.output)};
  std::vector<float> weights;
  std::vector<float> bias;
  std::vector<float> scales;
  float slack = 1;  // times the error that one layer may have

  ConvolutionProblem problem() const {
    ConvolutionProblem problem{
        .input = input.view, .output = output.view, .groups = c.groups, .transposed = c.transposed};
    problem.tf32 = c.tf32;
    problem.activation = c.activation;
    if (c.residual != Residual::None) problem.residual = residual.view;
    std::ranges::copy(axesOf(c), problem.axes);
    return problem;
  }

  void invent() {
    const size_t taps = windowsOf(c)[0].size();
    const size_t channels = c.inputChannels / c.groups;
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
    if (input.isFloat8()) randomiseFloat8(weights, 3);
    if (input.isBFloat()) roundToBFloat(weights);
    if (c.bias) randomise(bias, 4, 1);
  }

  std::vector<float> weightsToPack() const {
    std::vector<float> given = weights;
    if (input.isFloat8()) std::ranges::transform(weights, given.begin(), bitsOfE4m3);
    return given;
  }

  void solve() {
    const std::vector<std::vector<int>> windows = windowsOf(c);
    const size_t taps = windows[0].size();
    const size_t channels = c.inputChannels / c.groups;
    const size_t plane = input.values.size() / c.batch / c.inputChannels;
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
    if (!std::isfinite(expected))
      return std::isnan(expected) ? std::isnan(found) : found == expected;
    if (input.isFloat8()) {
      const float allowed = 1e-2F * (1 + std::abs(expected));  // a Hopper's sums have 14 bits
      if (!output.isFloat8()) return std::abs(found - expected) <= allowed;
      const float held = std::clamp(expected, -448 * kOutputStep, 448 * kOutputStep);
      return std::abs(found * kOutputStep - held) <= allowed + std::abs(held) / 16;
    }
    if (output.isBFloat())
      return std::abs(found - expected) <= slack * 1e-3F + std::abs(expected) / 250;
    if (output.isEightBit()) {
      const float steps = expected / kOutputStep + static_cast<float>(c.zeroPoint);
      return std::abs(found - std::clamp(steps, output.lowest(), output.lowest() + 255)) <=
             0.5F + 0.05F * slack;
    }
    const bool exact = input.elementBytes() != 2 && output.elementBytes() == 4;
    // Tensor cores truncate their sums, and only split operands make up for that.
    const float exactly = c.tf32 ? 5e-5F : 1e-5F;
    return std::abs(found - expected) <=
           slack * (exact ? exactly : 2e-3F) * (1 + std::abs(expected));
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

  // The same for what `launch` writes on the GPU.
  std::string faultOf(const std::function<cudaError_t(void* output)>& launch) const {
    std::vector<uint8_t> found(output.bytes, HostTensor::kPoison);
    const auto memory = upload(found);
    cudaError_t status = launch(memory.get());
    if (status == cudaSuccess) {
      status = cudaMemcpy(found.data(), memory.get(), found.size(), cudaMemcpyDeviceToHost);
    }
    return status == cudaSuccess ? faultIn(found) : cudaGetErrorString(status);
  }
};

inline std::vector<uint8_t> packed(const WeightPacking& packing,
                                   const std::vector<float>& weights) {
  std::vector<uint8_t> bytes(packing.bytes, HostTensor::kPoison);
  packing.pack(weights.data(), bytes.data());
  return bytes;
}

// The card, as it is and with two multiprocessors, so that a block has many tiles even in a small
// problem; and as a card with no wgmma and little shared memory.
template <class Case>
class OnGpu : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    static cudaDeviceProp device{};
    static const cudaError_t status = cudaGetDeviceProperties(&device, 0);
    if (status != cudaSuccess) {
      ASSERT_EQ(std::getenv("SAKER_TEST_REQUIRE_GPU"), nullptr) << cudaGetErrorString(status);
      GTEST_SKIP() << "no GPU: " << cudaGetErrorString(status);
    }
    whole = narrow = {10 * device.major + device.minor, device.multiProcessorCount,
                      static_cast<int>(device.sharedMemPerBlockOptin)};
    narrow.multiprocessors = 2;
    older = {std::min(whole.architecture, kRtx3090.architecture), whole.multiprocessors,
             std::min(whole.sharedBytesPerBlock, kRtx3090.sharedBytesPerBlock)};
  }

  Gpu whole;
  Gpu narrow;
  Gpu older;
};

}  // namespace saker::kernels
