// References of the 8-bit ops.
#include "graph/ops/quantized.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/cpu.hpp"
#include "graph/ops/weight_rounding.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

void quantizeValues(const ops::Quantize& op, const Tensors& io) {
  const HostTensor narrow(op.to.type, io.inputs[0].shape());
  evaluate(ops::Elementwise{op.to.quantizing()}, io.inputs, {&narrow, 1});
  Layout firstChannels = io.output().layout();
  firstChannels.shape = narrow.shape();
  std::memset(io.output().data(), 0, io.output().bytes());
  copyElements(narrow.data(), narrow.layout(), io.output().data(), firstChannels);
}

void dequantizeValues(const ops::Dequantize& op, const Tensors& io) {
  evaluate(ops::Elementwise{op.from.dequantizing()}, io.inputs, io.outputs);
}

HostTensor sumsOf(const ops::Conv& op, const Tensors& io) {
  const DType sumType = isEightBit(io.inputs[ops::kData].type()) ? DType::Int32 : DType::Float32;
  HostTensor sums(sumType, io.output().shape());
  evaluate(op,
           std::array{io.inputs[ops::kData].converted(sumType),
                      io.inputs[ops::kWeights].converted(sumType)},
           {&sums, 1});
  return sums;
}

void integerConvolution(const ops::IntegerConv& op, const Tensors& io) {
  store(sumsOf({op.window, op.groups}, io), io.output());
}

void quantizedConvolution(const ops::QuantizedConv& op, const Tensors& io) {
  const HostTensor sums = sumsOf({op.window, op.groups}, io);
  Shape perFilter(sums.rank() - 1, 1);
  perFilter[0] = sums.shape()[1];
  std::vector<HostTensor> operands{sums, io.inputs[ops::kScales].reshaped(perFilter),
                                   io.inputs[ops::kBias].reshaped(perFilter)};
  std::optional<DType> residualType;
  if (io.has(ops::kResidual)) residualType = operands.emplace_back(io.input(ops::kResidual)).type();
  evaluate(ops::Elementwise{op.tail(sums.type(), residualType)}, operands, io.outputs);
}

float largestMagnitude(std::span<const float> weights) {
  float largest = 0;
  for (const float weight : weights) largest = std::max(largest, std::abs(weight));
  return largest;
}

// The step of the coarsest grid of 8 bits that all the weights lie on, but for float32's rounding.
std::optional<float> gridStepOf(std::span<const float> filter) {
  constexpr float kTolerance = 2e-4F;
  const float largest = largestMagnitude(filter);
  if (largest == 0) return 1;
  for (int steps = 1; steps <= 128; ++steps) {
    const float step = largest / static_cast<float>(steps);
    const auto isOnGrid = [&](float weight) {
      const float integer = std::nearbyint(weight / step);
      return integer <= 127 && std::abs(weight / step - integer) <= kTolerance;
    };
    if (std::ranges::all_of(filter, isOnGrid)) return step;
  }
  return {};
}

// Neighbouring pixels are alike, so what matters most is the sum of the errors of one channel's
// taps. Those nearest to halfway are rounded the other way until it is within half a step.
void roundTaps(std::span<const float> taps, float step, std::span<int8_t> integers) {
  const auto errorAt = [&](size_t tap) {
    return taps[tap] / step - static_cast<float>(integers[tap]);
  };
  float missing = 0;
  for (size_t tap = 0; tap < taps.size(); ++tap) {
    integers[tap] =
        castValue<int8_t>(std::clamp(std::nearbyint(taps[tap] / step), -128.0F, 127.0F));
    missing += errorAt(tap);
  }
  const float direction = missing > 0 ? 1 : -1;
  for (size_t turn = 0; turn < taps.size() && direction * missing > 0.5F; ++turn) {
    size_t nearest = 0;
    for (size_t tap = 1; tap < taps.size(); ++tap) {
      if (direction * errorAt(tap) > direction * errorAt(nearest)) nearest = tap;
    }
    const float other = static_cast<float>(integers[nearest]) + direction;
    integers[nearest] = castValue<int8_t>(std::clamp(other, -128.0F, 127.0F));
    missing -= direction;
  }
}

void roundWeights(const ops::RoundWeights& op, const Tensors& io) {
  using Outputs = ops::RoundWeights;
  const HostTensor filters =
      io.inputs[0].rank() == 2 ? io.inputs[0].transposed({1, 0}) : io.inputs[0];
  const std::span weights = filters.values<const float>();
  const std::span steps = io.output(Outputs::kSteps).values<float>();
  const HostTensor givenMeans =
      io.has(1) ? io.inputs[1] : HostTensor::zeros(DType::Float32, {filters.shape()[1]});
  const std::span means = givenMeans.values<const float>();
  const auto channels = static_cast<size_t>(filters.shape()[1]);
  const size_t length = weights.size() / steps.size();
  const size_t taps = length / channels;
  const size_t filtersPerGroup = steps.size() / (means.size() / channels);
  const float largestOfAll = op.perChannel ? 0 : largestMagnitude(weights);
  bool isLossless = true;
  for (size_t index = 0; index < steps.size(); ++index) {
    const std::span filter = weights.subspan(index * length, length);
    const std::span integers =
        io.output(Outputs::kIntegers).values<int8_t>().subspan(index * length, length);
    const std::optional<float> kept = op.perChannel ? gridStepOf(filter) : std::nullopt;
    isLossless = isLossless && kept;
    const float widest = kept.value_or(std::max(largestOfAll, largestMagnitude(filter)) / 127);
    const float step = steps[index] = widest > 0 ? widest : 1;
    int64_t sum = 0;
    double loss = 0;
    for (size_t channel = 0; channel < channels; ++channel) {
      roundTaps(filter.subspan(channel * taps, taps), step, integers.subspan(channel * taps, taps));
      const double mean = means[index / filtersPerGroup * channels + channel];
      for (size_t i = channel * taps; i < (channel + 1) * taps; ++i) {
        sum += integers[i];
        loss += mean * (filter[i] - static_cast<float>(integers[i]) * step);
      }
    }
    io.output(Outputs::kSums).values<float>()[index] = static_cast<float>(sum);
    io.output(Outputs::kLosses).values<float>()[index] = static_cast<float>(loss);
  }
  io.output(Outputs::kLossless).values<bool>()[0] = isLossless;
}

}  // namespace

void addQuantizedReferences(ReferenceTable& table) {
  table.add(quantizeValues);
  table.add(dequantizeValues);
  table.add(integerConvolution);
  table.add(quantizedConvolution);
  table.add(roundWeights);
}

}  // namespace saker::cpu
