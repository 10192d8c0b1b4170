// Prepares a copy of a plan with other weights.
#include "half/magnified_weights.hpp"

#include <algorithm>

#include "compile/operand_rules.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/linear.hpp"

namespace saker {
namespace {

// Subnormal halves lose more, which RoundingAudit::attenuators looks for.
auto roundingOf(const Step& step) {
  const int lostBits = step.precision == Precision::Bf16 ? kBitsLostInBFloat16 : kBitsLostInHalf;
  return [lostBits](float value) { return withoutLowBits(value, lostBits); };
}

// The inputs that are constant factors of a convolution or a product in 16 bits.
std::vector<size_t> weightInputsOf(const Step& step) {
  std::vector<size_t> found;
  for (const auto& [op, inputs] : ops::partsOf(step.op, step.inputs.size())) {
    if (ops::epilogueOf(op) == nullptr || !hasSixteenBits(step.precision)) continue;
    for (const int64_t input : {inputs[ops::kData], inputs[ops::kWeights]}) {
      const HostTensor constant = step.constant(input);
      if (constant && constant.type() == DType::Float32 && std::ranges::count(found, input) == 0)
        found.push_back(input);
    }
  }
  return found;
}

const HostTensor& trueValuesOf(const Operand& weights) {
  return weights.unrounded ? weights.unrounded : weights.constant;
}

HostTensor magnified(const Step& step, const HostTensor& weights, const HostTensor& trueValues) {
  HostTensor moved(DType::Float32, weights.shape());
  std::ranges::transform(weights.values<const float>(), trueValues.values<const float>(),
                         moved.values<float>().begin(),
                         [rounded = roundingOf(step)](float weight, float trueValue) {
                           const float near = rounded(weight);
                           return near + MagnifiedWeights::kFactor * (trueValue - near);
                         });
  return moved;
}

std::shared_ptr<const Plan> planWith(const Plan& original, std::span<const size_t> steps) {
  const auto plan = std::make_shared<Plan>(original);
  for (const size_t index : steps) {
    Step& step = plan->steps[index];
    for (const size_t input : weightInputsOf(step)) {
      Operand& weights = step.inputs[input];
      weights.constant = magnified(step, weights.constant, trueValuesOf(weights));
      if (weights.buffer == kNoBuffer) continue;
      // Other steps may read the same buffer.
      Buffer own = plan->buffers[weights.buffer];
      own.constant = magnified(step, own.constant, own.constant);
      weights.buffer = static_cast<BufferId>(plan->buffers.size());
      plan->buffers.push_back(std::move(own));
    }
  }
  return plan;
}

PrepareOptions untuned(PrepareOptions options) {
  options.effort = Effort::Reuse;
  return options;
}

}  // namespace

bool roundsWeights(const Step& step) {
  const auto isRounded = [rounded = roundingOf(step)](float each) { return rounded(each) != each; };
  return std::ranges::any_of(weightInputsOf(step), [&](size_t input) {
    return std::ranges::any_of(trueValuesOf(step.inputs[input]).values<const float>(), isRounded);
  });
}

std::vector<std::vector<size_t>> inBatchesOfWeights(const Plan& plan,
                                                    const std::vector<size_t>& steps) {
  constexpr int64_t kMostWeights = int64_t{1} << 25;
  std::vector<std::vector<size_t>> batches;
  int64_t taken = 0;
  for (const size_t index : steps) {
    const Step& step = plan.steps[index];
    int64_t count = 0;
    for (const size_t input : weightInputsOf(step)) count += step.inputs[input].constant.count();
    if (count > kMostWeights) continue;
    if (batches.empty() || taken + count > kMostWeights) {
      batches.emplace_back();
      taken = 0;
    }
    batches.back().push_back(index);
    taken += count;
  }
  return batches;
}

MagnifiedWeights::MagnifiedWeights(const Frame& original, std::span<const size_t> steps)
    : executable_(planWith(*original.executable.plan, steps), original.executable.devices,
                  untuned(original.executable.options)),
      addresses_(original.addresses()),
      frame_(executable_, addresses_, original.resources) {
  // Its steps may have got other kernels.
  const size_t bytes = executable_.workspaceBytes[Device::Cuda];
  if (bytes <= original.executable.workspaceBytes[Device::Cuda]) return;
  workspace_ = original.resources.allocate(Device::Cuda, bytes);
  addresses_.workspaces[Device::Cuda] = workspace_.get();
}

}  // namespace saker
