// Rounds filters so that their errors cancel.
#include <bit>
#include <cmath>
#include <utility>

#include "graph/ops/weight_rounding.hpp"
#include "parallel.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

// From a rounded weight to the number on the other side of the true one.
float stepAcross(float weight, float rounded) {
  if (!std::isnormal(rounded) || rounded == weight) return 0;
  constexpr uint32_t kUnit = 1U << kBitsLostInHalf;
  const auto bits = std::bit_cast<uint32_t>(rounded);
  return std::bit_cast<float>(std::abs(weight) > std::abs(rounded) ? bits + kUnit : bits - kUnit) -
         rounded;
}

// Lessens the squared errors plus the square of their sum, by the best single move at a time.
void roundTogether(std::span<const float> weights, std::span<float> rounded,
                   std::span<float> steps) {
  float total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    rounded[i] = withoutLowBits(weights[i], kBitsLostInHalf);
    steps[i] = stepAcross(weights[i], rounded[i]);
    if (steps[i] != 0) total += weights[i] - rounded[i];
  }
  while (true) {
    size_t best = 0;
    float bestGain = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      const float gain = steps[i] * (weights[i] - rounded[i] + total - steps[i]);
      if (gain > bestGain) {
        best = i;
        bestGain = gain;
      }
    }
    if (bestGain == 0) return;
    rounded[best] += steps[best];
    total -= std::exchange(steps[best], 0);
  }
}

void roundFiltersToHalf(const ops::RoundFiltersToHalf& /*op*/, const Tensors& io) {
  constexpr int64_t kUsualPasses = 8;
  const HostTensor& filters = io.inputs[0];
  const int64_t taps = elementCount(filters.shape(), 2, filters.rank());
  const int64_t length = taps > 1 ? taps : filters.shape()[1];
  parallelFor(filters.count() / length, length * kUsualPasses, [&](int64_t begin, int64_t end) {
    std::vector<float> steps(length);
    for (int64_t first = begin * length; first < end * length; first += length) {
      roundTogether(filters.values<const float>().subspan(first, length),
                    io.output().values<float>().subspan(first, length), steps);
    }
  });
}

}  // namespace

void addHalfFiltersReference(ReferenceTable& table) { table.add(roundFiltersToHalf); }

}  // namespace saker::cpu
