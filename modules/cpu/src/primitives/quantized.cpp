// Quantising, and 8-bit convolutions with exact sums. oneDNN's own saturate on processors without
// VNNI, so there Saker's kernels make them, or for groups a float convolution.
#include "graph/ops/quantized.hpp"

#include <algorithm>

#include "core/float8.hpp"
#include "integer/convolution.hpp"
#include "primitives/epilogue.hpp"
#include "primitives/factories.hpp"
#include "primitives/onednn.hpp"

namespace saker::cpu {
namespace {

// Float32 holds any sum of so many products exactly.
constexpr int64_t kExactDepth = 512;
static_assert(kExactDepth * 255 * 128 <= 1 << 24);

class QuantizePrimitive final : public Primitive {
 public:
  QuantizePrimitive(const ops::Quantize& op, const Layout& input, const Layout& output)
      : values_(op.to.quantizing(), {&input, 1}, {output.type, input.shape, output.strides}) {
    if (op.extraChannels == 0) return;
    Layout extra = output;
    extra.shape[1] = op.extraChannels;
    zeros_.emplace(ScalarProgram{{{Function::Literal, output.type}}}, std::span<Layout>(), extra);
    zerosOffset_ = input.shape[1] * output.strides[1];
  }

  void run(const Launch& launch) const override {
    values_.run(launch.inputs, launch.outputs[0]);
    if (zeros_)
      zeros_->run(launch.inputs, static_cast<std::byte*>(launch.outputs[0]) + zerosOffset_);
  }
  std::string kernelName() const override { return "quantize"; }

 private:
  ElementLoop values_;
  std::optional<ElementLoop> zeros_;
  int64_t zerosOffset_ = 0;
};

// In the types of `data` and `sums`, which are channels-last.
PrimitivePtr sumsByOneDnn(const ops::QuantizedConv& op, const Layout& data,
                          const HostTensor& filters, const Layout& sums, WeightStore& weights) {
  onednn::Problem problem{.kind = onednn::Problem::Kind::Convolution,
                          .window = op.geometry(data.shape, filters.shape()),
                          .data = data,
                          .weights = onednn::groupedWeights(filters.layout(), op.groups, false),
                          .constantWeights = filters,
                          .result = sums};
  const int64_t rows = data.shape[0];
  if (op.groups == 1 && data.count() == rows * data.shape[1] &&
      filters.count() == sums.shape[1] * data.shape[1] && sums.count() == rows * sums.shape[1]) {
    problem.kind = onednn::Problem::Kind::Product;
    problem.data = Layout::dense(data.type, {rows, data.shape[1]});
    problem.weights =
        Layout::dense(filters.type(), {sums.shape[1], data.shape[1]}).transposed({1, 0});
    problem.result = Layout::dense(sums.type, {rows, sums.shape[1]});
  }
  return onednn::makePrimitive(problem, weights);
}

// Gives packed FP8 data as floats to the primitive that sums.
class Float8Convolution final : public Primitive {
 public:
  Float8Convolution(PrimitivePtr sums, int64_t count) : sums_(std::move(sums)), count_(count) {}

  void run(const Launch& launch) const override {
    const auto* bits = static_cast<const uint8_t*>(launch.inputs[ops::kData]);
    std::vector<float> floats(count_);
    std::transform(bits, bits + count_, floats.begin(), fromFloat8);
    std::vector<const void*> inputs(launch.inputs.begin(), launch.inputs.end());
    inputs[ops::kData] = floats.data();
    Launch decoded = launch;
    decoded.inputs = inputs;
    sums_->run(decoded);
  }
  size_t workspaceBytes() const override { return sums_->workspaceBytes(); }
  std::string kernelName() const override { return "fp8 " + sums_->kernelName(); }

 private:
  PrimitivePtr sums_;
  int64_t count_;
};

struct Sums {
  PrimitivePtr primitive;  // null if only the reference will do
  Layout data;
  Layout result;
};

Sums fastestSums(const ops::QuantizedConv& op, const Step& step, WeightStore& weights) {
  const Layout& given = step.inputs[ops::kData].layout;
  const HostTensor filters = step.constant(ops::kWeights);
  const Layout bytes = Layout::channelsLast(given.type, given.shape);
  const Layout floats = Layout::channelsLast(DType::Float32, given.shape);
  const Layout asFloats = Layout::channelsLast(DType::Float32, step.outputs[0].layout.shape);
  if (op.inFloat8) {
    const HostTensor decoded(DType::Float32, filters.shape());
    std::ranges::transform(filters.values<const uint8_t>(), decoded.values<float>().begin(),
                           fromFloat8);
    const PrimitivePtr sums = sumsByOneDnn(op, floats, decoded, asFloats, weights);
    return {sums ? std::make_shared<Float8Convolution>(sums, bytes.count()) : nullptr, bytes,
            asFloats};
  }
  if (PrimitivePtr found = sumsByOneDnn(op, bytes, filters, asFloats, weights)) {
    return {found, bytes, asFloats};
  }
  const std::vector<integer::Kernel>& kernels = integer::kernelsForThisProcessor();
  if (op.groups == 1 && !kernels.empty()) {
    const WindowGeometry geometry = op.geometry(given.shape, filters.shape());
    return {integer::makeConvolution(geometry, bytes, filters, weights, kernels.front()), bytes,
            asFloats};
  }
  if (filters.count() / filters.shape()[0] > kExactDepth) return {};
  return {sumsByOneDnn(op, floats, filters.converted(DType::Float32), asFloats, weights), floats,
          asFloats};
}

}  // namespace

PrimitivePtr makeQuantize(const Step& step, WeightStore& /*weights*/) {
  Staging staging(step);
  auto primitive = std::make_shared<QuantizePrimitive>(step.op.get<ops::Quantize>(),
                                                       staging.inputs()[0], staging.outputs()[0]);
  return std::move(staging).wrap(std::move(primitive));
}

PrimitivePtr makeQuantizedConvolution(const Step& step, WeightStore& weights) {
  const auto& op = step.op.get<ops::QuantizedConv>();
  const Layout& data = step.inputs[ops::kData].layout;
  if (!isEightBit(data.type) || data.count() == 0 || !step.constant(ops::kWeights)) return nullptr;
  const Sums sums = fastestSums(op, step, weights);
  if (!sums.primitive) return nullptr;
  Staging staging(step);
  staging.wantInput(ops::kData, sums.data);
  if (op.givesSums) {
    staging.wantOutput(0, sums.result);
    return std::move(staging).wrap(sums.primitive);
  }

  const Layout& output = staging.outputs()[0];
  Shape perFilter(output.rank() - 1, 1);
  perFilter[0] = output.shape[1];
  std::vector<size_t> inputs{ops::kScales, ops::kBias};
  std::vector<Layout> operands{sums.result,
                               staging.inputs()[ops::kScales].reshaped(perFilter).value(),
                               staging.inputs()[ops::kBias].reshaped(perFilter).value()};
  std::optional<DType> residualType;
  if (step.has(ops::kResidual)) {
    inputs.push_back(ops::kResidual);
    residualType = computedAs(operands.emplace_back(staging.inputs()[ops::kResidual]).type);
  }
  ElementLoop tail(op.tail(sums.result.type, residualType), operands, output);
  return std::move(staging).wrap(
      withInterpretedEpilogue(sums.primitive, sums.result, std::move(tail), std::move(inputs)));
}

}  // namespace saker::cpu
