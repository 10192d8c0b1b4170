// The shape rule of a fused region, which is that of its parts in turn.
#include "graph/ops/fused.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "graph/ops/quantized.hpp"

namespace saker::ops {

std::vector<TensorInfo> Fused::valuesFor(std::vector<TensorInfo> inputs, size_t outputs) const {
  std::vector<TensorInfo> values = std::move(inputs);
  for (const Part& part : body) {
    std::vector<const TensorInfo*> read;
    read.reserve(part.inputs.size());
    for (const int64_t value : part.inputs) read.push_back(value < 0 ? nullptr : &values.at(value));
    std::ranges::move(
        part.op.infer(read, &part == &body.back() ? outputs - (showsMiddle ? 1 : 0) : 1),
        std::back_inserter(values));
  }
  return values;
}

DType Fused::outputType(size_t /*output*/, const Inference& io) const {
  const auto* quantize = body.back().op.as<Quantize>();
  return quantize != nullptr ? quantize->to.type : io.type(0);
}

void Fused::infer(Inference& io) const {
  std::vector<TensorInfo> inputs;
  for (size_t i = 0; i < io.inputCount(); ++i) inputs.push_back(io.info(i));
  const std::vector<TensorInfo> values = valuesFor(std::move(inputs), io.outputCount());
  for (size_t i = 0; i < io.outputCount(); ++i) {
    io.setShape(i, values[values.size() - io.outputCount() + i].shape.value());
  }
}

std::string_view Fused::patternName() const {
  constexpr std::array kNames{"ConvDepthwise",
                              "ConvPool",
                              "Stem",
                              "NormDense",
                              "SqueezeExcite",
                              "Mlp",
                              "GatherNorm",
                              "GroupNormActivation",
                              "SumOfProducts",
                              "Expectation",
                              "SumOfSamples",
                              "NormAttention",
                              "TalkingHeads",
                              "NormQuantize",
                              "AttentionQuantize"};
  return kNames.at(static_cast<size_t>(pattern));
}

std::vector<Fused::Part> partsOf(const Op& op, size_t inputs) {
  if (const auto* region = op.as<Fused>()) return region->body;
  Ints all(inputs);
  std::iota(all.begin(), all.end(), 0);
  return {{op, std::move(all)}};
}

const Op& lastOpOf(const Op& op) {
  const auto* region = op.as<Fused>();
  return region != nullptr ? region->body.back().op : op;
}

}  // namespace saker::ops
