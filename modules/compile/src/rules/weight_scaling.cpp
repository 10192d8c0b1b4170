// Brings weights that half cannot hold into its range. A power of two changes none of their digits,
// and the epilogue takes it out again in float32.
#include <algorithm>
#include <cmath>

#include "graph/ops/linear.hpp"
#include "rules/program_builder.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// Of the largest weight. Below, most of the others would be subnormal; above, the data must be.
constexpr float kLeastHeld = 0x1p-12F;
constexpr float kMostHeld = 0x1p12F;
constexpr int kUsualExponent = -5;
constexpr size_t kSamples = 61;

bool isHeld(float largest) { return largest >= kLeastHeld && largest <= kMostHeld; }

float largestOf(std::span<const float> weights, size_t stride) {
  float largest = 0;
  for (size_t i = 0; i < weights.size(); i += stride) {
    largest = std::max(largest, std::abs(weights[i]));
  }
  return largest;
}

// The power of two to multiply by. Every plan asks, so ordinary weights are told from a sample.
int rescalingExponentOf(std::span<const float> weights) {
  constexpr int kMostExponent = 100;  // its inverse must be a normal float32 too
  if (isHeld(largestOf(weights, weights.size() / kSamples | 1))) return 0;
  const float largest = largestOf(weights, 1);
  if (isHeld(largest) || !std::isnormal(largest)) return 0;
  return std::clamp(kUsualExponent - std::ilogb(largest), -kMostExponent, kMostExponent);
}

int appendBinary(ProgramBuilder& program, Function function, int first, int second) {
  return program.append(ScalarProgram::single(function, {DType::Float32, DType::Float32}),
                        [&](int input) { return input == 0 ? first : second; });
}

}  // namespace

bool staysInHalfsRange(const HostTensor& matrix, const HostTensor& factors) {
  if (!factors) return true;
  const std::span<const float> weights = matrix.values<const float>();
  const auto columns = static_cast<size_t>(matrix.shape()[1]);
  float largest = 0;
  for (size_t row = 0; const float factor : factors.values<const float>()) {
    const float ofRow = largestOf(weights.subspan(row++ * columns, columns), columns / 4 | 1);
    largest = std::max(largest, std::abs(factor) * ofRow);
  }
  return isHeld(largest);
}

// A layer with a residual is left alone: small weights there make a small correction to it.
Values scaleWeightsIntoRange(Rewrite& at) {
  const ScalarProgram* epilogue = ops::epilogueOf(at.node.op);
  if (epilogue == nullptr || at.compilation.precisionOf(at.node) != Precision::Fp16 ||
      at.compilation.isForcedToCpu(at.node) || at.node.inputs.size() > ops::kBias + 1 ||
      !at.hasRank(at.output())) {
    return {};
  }
  const HostTensor weights = at.constantOf(at.input(ops::kWeights));
  if (!weights || weights.type() != DType::Float32) return {};
  const int exponent = rescalingExponentOf(weights.values<const float>());
  if (exponent == 0) return {};

  const ValueId factor = at.scalar(DType::Float32, std::ldexp(1.0, exponent));
  const ValueId scaled = at.apply(Function::Mul, {at.input(ops::kWeights), factor});
  const ValueId sums = at.add(ops::withEpilogue(at.node.op, {}), {at.input(ops::kData), scaled});
  ProgramBuilder program;
  int last = program.operand(sums, DType::Float32);
  last = appendBinary(program, Function::Mul, last,
                      program.literal(std::ldexp(1.0, -exponent), DType::Float32));
  if (ValueId bias = at.input(ops::kBias); bias != kNoValue) {
    if (!at.node.op.is<ops::MatMul>()) bias = at.perChannel(bias, at.rank(at.output()));
    last = appendBinary(program, Function::Add, last, program.operand(bias, DType::Float32));
  }
  if (!epilogue->empty()) last = program.append(*epilogue, [last](int /*input*/) { return last; });
  ProgramBuilder::Composed tail = program.finish(last);
  return {at.add(ops::Elementwise{std::move(tail.program)}, tail.operands)};
}

}  // namespace saker::rules
