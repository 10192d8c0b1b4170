// References of the 8-bit ops.
#include "graph/ops/quantized.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/float8.hpp"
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

HostTensor float8SumsOf(const ops::Conv& op, const Tensors& io) {
  std::array<HostTensor, 2> factors;
  for (const size_t i : {ops::kData, ops::kWeights}) {
    factors[i] = HostTensor(DType::Float32, io.inputs[i].shape());
    evaluate(ops::Dequantize{Quantization::float8(1)}, {&io.inputs[i], 1}, {&factors[i], 1});
  }
  HostTensor sums(DType::Float32, io.output().shape());
  evaluate(op, factors, {&sums, 1});
  return sums;
}

void quantizedConvolution(const ops::QuantizedConv& op, const Tensors& io) {
  const HostTensor sums = (op.inFloat8 ? float8SumsOf : sumsOf)({op.window, op.groups}, io);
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

// As gridStepOf. Doubling a grid of FP8 loses none of it, so the largest weight is one of the eight
// largest numbers.
std::optional<float> float8StepOf(std::span<const float> weights) {
  constexpr float kTolerance = 1e-5F;
  const float largest = largestMagnitude(weights);
  if (largest == 0) return 1;
  for (uint8_t top = toFloat8(kMostFloat8); 2 * fromFloat8(top) > kMostFloat8; --top) {
    const float step = largest / fromFloat8(top);
    const auto isOnGrid = [&](float weight) {
      return std::abs(fromFloat8(toFloat8(weight / step)) * step - weight) <=
             kTolerance * std::abs(weight);
    };
    if (std::ranges::all_of(weights, isOnGrid)) return step;
  }
  return {};
}

// Floats are as fine for small filters as for large ones, within limits. So filters share a step
// where they can, which cuBLASLt needs. Returns whether they keep their grids.
bool chooseFloat8Steps(std::span<const float> weights, bool perChannel, std::span<float> steps) {
  constexpr float kMostSpread = 32;
  if (const std::optional<float> shared = float8StepOf(weights)) {
    std::ranges::fill(steps, *shared);
    return true;
  }
  const size_t length = weights.size() / steps.size();
  const float largestOfAll = largestMagnitude(weights);
  bool keepsGrids = true;
  for (size_t index = 0; index < steps.size() && keepsGrids; ++index) {
    const std::optional<float> kept = float8StepOf(weights.subspan(index * length, length));
    keepsGrids = perChannel && kept;
    steps[index] = kept.value_or(0);
  }
  for (size_t index = 0; index < steps.size() && !keepsGrids; ++index) {
    const float largest = largestMagnitude(weights.subspan(index * length, length));
    const bool isApart = perChannel && largest > 0 && largest * kMostSpread < largestOfAll;
    const float step = (isApart ? largest : largestOfAll) / kMostFloat8;
    steps[index] = step > 0 ? step : 1;
  }
  return keepsGrids;
}

// For ungrouped filters.
void roundToFloat8(const ops::RoundWeights& op, const HostTensor& filters,
                   std::span<const float> means, const Tensors& io) {
  using Outputs = ops::RoundWeights;
  const std::span weights = filters.values<const float>();
  const std::span steps = io.output(Outputs::kSteps).values<float>();
  const std::span bits = io.output(Outputs::kIntegers).values<uint8_t>();
  const size_t length = weights.size() / steps.size();
  const size_t taps = length / means.size();
  io.output(Outputs::kLossless).values<bool>()[0] =
      chooseFloat8Steps(weights, op.perChannel, steps);
  for (size_t index = 0; index < steps.size(); ++index) {
    double sum = 0;
    double loss = 0;
    for (size_t i = 0, at = index * length; i < length; ++i, ++at) {
      bits[at] = toFloat8(weights[at] / steps[index]);
      sum += fromFloat8(bits[at]);
      loss += means[i / taps] * (weights[at] - fromFloat8(bits[at]) * steps[index]);
    }
    io.output(Outputs::kSums).values<float>()[index] = static_cast<float>(sum);
    io.output(Outputs::kLosses).values<float>()[index] = static_cast<float>(loss);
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
  if (op.toFloat8) return roundToFloat8(op, filters, means, io);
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
