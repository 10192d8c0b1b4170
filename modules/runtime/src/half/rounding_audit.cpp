// Runs the continuous part of a plan as it is, with dithering and with other weights.
#include "half/rounding_audit.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/custom.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "half/magnified_weights.hpp"
#include "half/magnitudes.hpp"
#include "half/step_kinds.hpp"

namespace saker {
namespace {

constexpr int64_t kMostSamples = 1 << 14;
// Rounding moves a value by 0.29 of a step where dithering moves it by 1, and it moves weights too.
constexpr double kRoundingPerDither = 0.41;
// Scores near 0 are held to an absolute error, unless half's own floor may be what they are near.
constexpr double kLeastResult = 1e-2;
constexpr float kNearSubnormal = 0x1p-12F;
constexpr float kMostAttenuation = 0x1p13F;

bool attenuates(const Step& step, float dataPeak, float resultPeak) {
  const ScalarProgram* epilogue = ops::epilogueOf(step.op);
  if (epilogue == nullptr || !step.constant(ops::kWeights) || !asSimpleEpilogue(*epilogue)) {
    return false;
  }
  // The result of a sigmoid says little of the sums.
  const float sums = passesOnOverflow(step) ? resultPeak : std::max(resultPeak, 0x1p-5F);
  return sums > 0 && dataPeak > sums * kMostAttenuation;
}

}  // namespace

RoundingAudit::RoundingAudit(const Executable& executable, DeviceResources& resources,
                             std::span<const Array> inputs, bool flat)
    : plan_(*executable.plan), resources_(resources), trial_(executable, resources, inputs) {
  chooseSteps();
  if (results_.empty()) return;
  samples_ = resources.allocate(Device::Cpu, sampleCount_ * sizeof(float));
  measure();
  plain_.assign(samples().begin(), samples().end());
  if (flat) return;
  std::vector<size_t> rounding;
  for (size_t step = 0; step < results_.back().step; ++step) {
    if (runs_[step] && roundsWeights(plan_.steps[step])) rounding.push_back(step);
  }
  weightBatches_ = inBatchesOfWeights(plan_, rounding);
}

void RoundingAudit::chooseSteps() {
  // By buffer.
  std::vector<bool> rounded(plan_.buffers.size());
  std::vector<bool> missing(plan_.buffers.size());
  const auto anyIn = [](const std::vector<Operand>& operands, const std::vector<bool>& set) {
    return std::ranges::any_of(operands, [&](const Operand& each) {
      return each.buffer != kNoBuffer && set[each.buffer];
    });
  };
  const auto take = [&](size_t step, const Operand& operand) {
    if (holdsComputedFloats(operand) && rounded[operand.buffer] && !missing[operand.buffer]) {
      addResult(step, operand);
    }
  };
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const Step& step = plan_.steps[index];
    const bool readsRounded = anyIn(step.inputs, rounded);
    const bool runs = isCapturable(step) && !step.op.is<ops::Transfer>() &&
                      !step.op.is<ops::Custom>() && !anyIn(step.inputs, missing) &&
                      (!readsRounded || isContinuous(step));
    runs_.push_back(runs);
    const bool isRounded = readsRounded || (multipliesInHalf(step) && roundsWeights(step));
    if (!runs) {
      for (const Operand& input : step.inputs) take(index, input);
    }
    for (const Operand& output : step.outputs) {
      if (output.buffer == kNoBuffer) continue;
      if (!runs) missing[output.buffer] = true;
      if (isRounded || holdsHalves(output)) rounded[output.buffer] = true;
    }
  }
  for (const Operand& output : plan_.outputs) take(plan_.steps.size(), output);
}

void RoundingAudit::addResult(size_t step, const Operand& operand) {
  const auto count = static_cast<size_t>(std::min(operand.layout.count(), kMostSamples));
  if (count == 0) return;
  results_.push_back({step, operand, sampleCount_, count});
  sampleCount_ += count;
}

void RoundingAudit::run(const std::function<void(size_t step)>& launch) {
  size_t step = 0;
  for (const Result& result : results_) {
    for (; step < result.step; ++step) {
      if (runs_[step]) launch(step);
    }
    const TensorView view = trial_.frame().viewOf(result.operand);
    resources_.mainStream().sample(view.data, view.layout,
                                   samples().subspan(result.first, result.count));
  }
  resources_.wait();
}

void RoundingAudit::measure() {
  const MagnitudeMeter meter(resources_);
  leastSize_ = kLeastResult;
  run([&](size_t index) {
    launchPrimitive(trial_.frame(), index);
    const Step& step = plan_.steps[index];
    const bool storesHalves = std::ranges::any_of(step.outputs, holdsHalves);
    if (!storesHalves && !multipliesInHalf(step)) return;
    const float data = meter.of(trial_.frame(), std::span(step.inputs).first(1)).peak;
    const float result = meter.of(trial_.frame(), step.outputs).peak;
    const auto isTiny = [](float peak) { return peak > 0 && peak < kNearSubnormal; };
    if (isTiny(data) || (storesHalves && isTiny(result))) leastSize_ = 0;
    if (multipliesInHalf(step) && attenuates(step, data, result)) {
      attenuators_.add(step.layers, "its weights are too small for half");
    }
  });
}

void RoundingAudit::addChanges(std::vector<double>& changes, double factor) const {
  changes.resize(sampleCount_);
  for (size_t i = 0; i < sampleCount_; ++i)
    changes[i] += (double{samples()[i]} - plain_[i]) * factor;
}

double RoundingAudit::errorOf(const std::vector<double>& changes) const {
  double largest = 0;
  for (const Result& result : results_) {
    double change = 0;
    double size = 0;
    for (size_t i = result.first; i < result.first + result.count; ++i) {
      if (!std::isfinite(changes[i])) continue;
      change += changes[i] * changes[i];
      size += double{plain_[i]} * plain_[i];
    }
    size = std::max(size, leastSize_ * leastSize_ * static_cast<double>(result.count));
    // A result of only zeros is wrong by its whole size, if it changes at all.
    if (change > 0) largest = std::max(largest, std::sqrt(change / (size > 0 ? size : change)));
  }
  return largest;
}

double RoundingAudit::errorOfDithering(const std::function<bool(size_t step)>& isDithered) {
  run([&](size_t index) {
    launchPrimitive(trial_.frame(), index);
    if (!isDithered(index)) return;
    for (const Operand& output : plan_.steps[index].outputs) {
      if (!holdsHalves(output)) continue;
      const TensorView view = trial_.frame().viewOf(output);
      resources_.mainStream().dither(view.data, view.layout, static_cast<uint32_t>(index));
    }
  });
  std::vector<double> changes;
  addChanges(changes, 1);
  return errorOf(changes) * kRoundingPerDither;
}

double RoundingAudit::errorOfWeights() {
  std::vector<double> changes(sampleCount_);
  for (const std::vector<size_t>& batch : weightBatches_) {
    const MagnifiedWeights magnified(trial_.frame(), batch);
    run([&](size_t step) { launchPrimitive(magnified.frame(), step); });
    addChanges(changes, 1 / MagnifiedWeights::kFactor);
  }
  return errorOf(changes);
}

// Dithering allows for weights that matter no more than the stored values do.
double RoundingAudit::error() {
  if (results_.empty()) return 0;
  const auto isInHalf = [&](size_t step) { return hasSixteenBits(plan_.steps[step].precision); };
  return std::max(errorOfDithering(isInHalf), errorOfWeights());
}

std::vector<double> RoundingAudit::errorsOfEachStep() {
  std::vector<double> errors(plan_.steps.size());
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const Step& step = plan_.steps[index];
    if (runs_[index] && hasSixteenBits(step.precision) &&
        std::ranges::any_of(step.outputs, holdsHalves)) {
      errors[index] = errorOfDithering([&](size_t each) { return each == index; });
    }
  }
  for (const std::vector<size_t>& batch : weightBatches_) {
    const MagnifiedWeights magnified(trial_.frame(), batch);
    for (const size_t index : batch) {
      run([&](size_t each) {
        launchPrimitive(each == index ? magnified.frame() : trial_.frame(), each);
      });
      std::vector<double> changes;
      addChanges(changes, 1 / MagnifiedWeights::kFactor);
      errors[index] = std::max(errors[index], errorOf(changes));
    }
  }
  return errors;
}

WideLayers RoundingAudit::culprits(double target, const std::string& reason) {
  std::vector<std::pair<double, size_t>> shares;
  for (const double error : errorsOfEachStep()) shares.emplace_back(error, shares.size());
  std::ranges::sort(shares);
  WideLayers wide;
  std::vector<bool> isCulprit(plan_.steps.size());
  double left = 0;
  for (const auto& [share, index] : shares) {
    left = std::hypot(left, share);
    if (left <= target) continue;
    wide.add(plan_.steps[index].layers, reason);
    isCulprit[index] = true;
  }
  // A reader in half would round the value again.
  std::vector<bool> widened(plan_.buffers.size());
  for (size_t index = 0; index < plan_.steps.size(); ++index) {
    const Step& step = plan_.steps[index];
    const auto isWidened = [&](const Operand& in) { return holdsHalves(in) && widened[in.buffer]; };
    if (std::ranges::any_of(step.inputs, isWidened)) wide.add(step.layers, reason);
    for (const Operand& output : step.outputs) {
      if (!holdsHalves(output)) continue;
      widened[output.buffer] =
          isCulprit[index] || (widened[output.buffer] && !step.worksInPlaceOf(output));
    }
  }
  return wide;
}

}  // namespace saker
