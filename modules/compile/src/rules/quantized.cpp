// The local rules around 8-bit values: they tidy a model's own conversions, pad channels, and merge
// the conversions that are left into their neighbours.
#include <algorithm>

#include "graph/ops/reduction.hpp"
#include "int8/int8_passes.hpp"
#include "rules/program_builder.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The new channels meet zero weights, and integers have no NaN, so they may hold anything.
ValueId withMoreChannels(Rewrite& at, ValueId value, int64_t extra) {
  if (const Node* source = at.producer<ops::Quantize>(value)) {
    at.standFor({source});
    return at.add(ops::Quantize{source->op.get<ops::Quantize>().to, extra}, source->inputs);
  }
  const Node* source = isEightBit(at.type(value)) ? at.soleProducer(value) : nullptr;
  if (source == nullptr) return appendZeros(at, value, 1, extra);
  Values inputs = source->inputs;
  const auto* conv = source->op.as<ops::QuantizedConv>();
  if (conv != nullptr && conv->groups == 1 && source->input(ops::kResidual) == kNoValue) {
    for (ValueId& input : std::span(inputs).subspan(ops::kWeights)) {
      input = appendZeros(at, input, 0, extra);
    }
  } else if (source->op.is<ops::Pad>() && at.hasSettledParameters(*source) &&
             at.isStatic(inputs[0]) && at.shape(inputs[0])[1] == at.shape(value)[1] &&
             ops::Pad::amounts(at.rank(value), at.constantOf(inputs[1]),
                               at.constantOf(source->input(3)))
                     .begin[1] == 0) {
    inputs[0] = withMoreChannels(at, inputs[0], extra);
  } else {
    return appendZeros(at, value, 1, extra);
  }
  at.standFor({source});
  return at.add(source->op, inputs);
}

// Appends what computes `value`, through the Dequantize that writes it if there is one.
int appendOperand(ProgramBuilder& builder, const Rewrite& at, ValueId value) {
  const Node* source = at.producer<ops::Dequantize>(value);
  if (source == nullptr) return builder.operand(value, at.type(value));
  const Quantization& form = source->op.get<ops::Dequantize>().from;
  return builder.append(form.dequantizing(), [&](int /*input*/) {
    return builder.operand(source->inputs[0], form.type);
  });
}

}  // namespace

Values centreZeroPoint(Rewrite& at) {
  const auto* dequantize = at.node.op.as<ops::Dequantize>();
  const Node* source = dequantize != nullptr ? at.producer<ops::Quantize>(at.input(0)) : nullptr;
  if (source == nullptr) return {};
  const Quantization& form = dequantize->from;
  const Quantization centred = int8::centred(form);
  if (source->op.get<ops::Quantize>().to != form || centred == form) return {};
  at.standFor({source});
  const ValueId narrow = at.add(ops::Quantize{centred}, source->inputs);
  at.standFor({&at.node});
  return {at.add(ops::Dequantize{centred}, {narrow})};
}

// So that a convolution finds the Dequantize right before it.
Values sinkDequantize(Rewrite& at) {
  const Node* first = at.producer<ops::Dequantize>(at.input(0));
  const size_t picked =
      first != nullptr ? int8::pickedInputs(at.graph(), at.node, at.compilation) : 0;
  if (picked == 0 || !int8::canPick(at.node.op, first->op.get<ops::Dequantize>().from)) return {};
  Values inputs = at.node.inputs;
  for (ValueId& input : std::span(inputs).first(picked)) {
    const Node* source = at.producer<ops::Dequantize>(input);
    if (source == nullptr || source->op.key() != first->op.key()) return {};
    input = source->inputs[0];
  }
  const ValueId narrow = at.add(at.node.op, inputs);
  return {at.add(first->op, {narrow})};
}

Values dropRequantization(Rewrite& at) {
  const auto* quantize = at.node.op.as<ops::Quantize>();
  const Node* source = quantize != nullptr ? at.producer<ops::Dequantize>(at.input(0)) : nullptr;
  if (source == nullptr || quantize->extraChannels != 0) return {};
  return source->op.get<ops::Dequantize>().from == quantize->to ? source->inputs : Values{};
}

Values integerAsQuantizedConv(Rewrite& at) {
  const auto* conv = at.node.op.as<ops::IntegerConv>();
  if (conv == nullptr || !at.isStatic(at.input(ops::kData))) return {};
  const HostTensor weights = at.constantOf(at.input(ops::kWeights));
  if (!weights) return {};
  const auto perFilter = [&](double number) {
    return at.add(ops::Expand{},
                  {at.scalar(DType::Float32, number), at.ints({weights.shape()[0]})});
  };
  const ops::QuantizedConv op{.window = conv->window,
                              .groups = conv->groups,
                              .isProduct = conv->isProduct,
                              .givesSums = true};
  return {at.add(op, {at.input(ops::kData), at.input(ops::kWeights), perFilter(0), perFilter(1)})};
}

Values padQuantizedChannels(Rewrite& at) {
  const auto* conv = at.node.op.as<ops::QuantizedConv>();
  if (conv == nullptr || conv->groups != 1) return {};
  Values inputs = at.node.inputs;
  const int64_t channels = at.shape(inputs[ops::kWeights])[1];
  const int64_t extra =
      int8::paddedChannelsFor(at.type(inputs[ops::kData]), channels, at.compilation) - channels;
  if (extra == 0) return {};
  inputs[ops::kWeights] = appendZeros(at, inputs[ops::kWeights], 1, extra);
  inputs[ops::kData] = withMoreChannels(at, inputs[ops::kData], extra);
  at.standFor({&at.node});
  return {at.add(*conv, inputs)};
}

// Every reader gets its own copy: two instructions cost less than floats in memory.
Values inlineDequantize(Rewrite& at) {
  const auto* elementwise = at.node.op.as<ops::Elementwise>();
  const auto isDequantized = [&](ValueId v) { return at.producer<ops::Dequantize>(v) != nullptr; };
  if (elementwise == nullptr || std::ranges::none_of(at.node.inputs, isDequantized)) return {};
  ProgramBuilder builder;
  ProgramBuilder::Composed merged =
      builder.finish(builder.append(elementwise->program, [&](int input) {
        return appendOperand(builder, at, at.input(input));
      }));
  return {at.add(ops::Elementwise{std::move(merged.program)}, merged.operands)};
}

Values mergeQuantize(Rewrite& at) {
  const auto* quantize = at.node.op.as<ops::Quantize>();
  if (quantize == nullptr || quantize->extraChannels != 0) return {};
  ProgramBuilder builder;
  int computed = 0;
  if (const Node* source = at.soleProducer<ops::Elementwise>(at.input(0))) {
    computed = builder.append(source->op.get<ops::Elementwise>().program, [&](int input) {
      return builder.operand(source->inputs[input], at.type(source->inputs[input]));
    });
    at.standFor({source, &at.node});
  } else if (at.producer<ops::Dequantize>(at.input(0)) != nullptr) {
    computed = appendOperand(builder, at, at.input(0));
  } else {
    return {};
  }
  ProgramBuilder::Composed merged = builder.finish(
      builder.append(quantize->to.quantizing(), [&](int /*input*/) { return computed; }));
  return {at.add(ops::Elementwise{std::move(merged.program)}, merged.operands)};
}

Values fuseQuantizeIntoWriter(Rewrite& at) {
  const auto* quantize = at.node.op.as<ops::Quantize>();
  if (quantize == nullptr || quantize->extraChannels != 0 || !mayFuseRegion(at) || !runsInHalf(at))
    return {};
  const Node* writer = at.soleProducer(at.input(0));
  if (writer == nullptr || !int8::canWriteBytes(*writer) || !hasOrdinarySize(at, at.output()) ||
      at.compilation.precisionOf(*writer) != Precision::Fp16 ||
      !std::ranges::all_of(writer->inputs,
                           [&](ValueId v) { return v == kNoValue || at.isStatic(v); })) {
    return {};
  }
  const std::vector<Node> body{*writer, at.node};
  if (!fitsWorkspace(at, body)) return {};
  at.standFor({writer, &at.node});
  using enum ops::Fused::Pattern;
  return addRegion(at, writer->op.is<ops::LayerNorm>() ? NormQuantize : AttentionQuantize, body);
}

Values fuseQuantizeIntoStem(Rewrite& at) {
  const auto* quantize = at.node.op.as<ops::Quantize>();
  const Node* writer = quantize != nullptr ? at.soleProducer<ops::Fused>(at.input(0)) : nullptr;
  if (writer == nullptr || quantize->extraChannels != 0 || quantize->to.isFloat8 ||
      !runsInHalf(at) || at.compilation.options.workspaceLimit != kNoWorkspaceLimit) {
    return {};
  }
  ops::Fused region = writer->op.get<ops::Fused>();
  using enum ops::Fused::Pattern;
  if (region.pattern != Stem && region.pattern != ConvPool) return {};
  const int64_t result = std::ssize(writer->inputs) + std::ssize(region.body) - 1;
  region.body.push_back({at.node.op, {result}});
  at.standFor({writer, &at.node});
  return {at.add(region, writer->inputs)};
}

Values dequantizeAsElementwise(Rewrite& at) {
  const auto* dequantize = at.node.op.as<ops::Dequantize>();
  if (dequantize == nullptr) return {};
  return {at.add(ops::Elementwise{dequantize->from.dequantizing()}, at.node.inputs)};
}

}  // namespace saker::rules
