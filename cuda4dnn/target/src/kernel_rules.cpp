// What CUDA asks of the operands of all ops that linear_rules.cpp leaves.
#include "graph/ops/cumulative.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/group_norm.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/recurrent.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/select_boxes.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/two_stage.hpp"
#include "rules.hpp"

namespace saker::cuda {
namespace {

constexpr int kMostAxes = 8;
constexpr size_t kMostResizedAxes = 3;
constexpr int kMostSampledAxes = 3;
constexpr int64_t kMostAnchors = 32;

constexpr OperandRule kChannelsLastWish{Arrangement::ChannelsLast, Storage::Any, false};
constexpr OperandRule kExactOperand{Arrangement::Any, Storage::Exact};
constexpr OperandRule kDenseOperand{};

Support refuseType(const Op& op, DType type) {
  return Support::refuse(text(op.name(), " does not take ", type, " on CUDA"));
}

Support refuseRank(const Op& op, int64_t rank) {
  return Support::refuse(
      text(op.name(), " takes at most ", kMostAxes, " axes on CUDA, found ", rank));
}

// `wanted`, unless an input has more axes or elements than kernels can count.
Support ifSizesFit(const Op& op, const Inference& inputs, Support wanted) {
  for (size_t input = 0; input < inputs.inputCount(); ++input) {
    if (!inputs.has(input) || !inputs.info(input).shape) continue;
    if (inputs.rank(input) > kMostAxes) return refuseRank(op, inputs.rank(input));
    if (elementCount(inputs.shape(input)) > INT32_MAX) {
      return Support::refuse(
          text(op.name(), " takes fewer than 2^31 elements on CUDA, found ", inputs.shape(input)));
    }
  }
  return wanted;
}

Support ifFloats(const Op& op, const Inference& inputs, Support wanted) {
  if (inputs.type(0) != DType::Float32) return refuseType(op, inputs.type(0));
  return ifSizesFit(op, inputs, std::move(wanted));
}

Support anyOperands() { return {.inputs = {kAnyOperand}, .outputs = {kAnyOperand}}; }

// A constant is small beside the data, so it need not lose precision.
OperandRule coefficientRule(const Inference& inputs, size_t input) {
  return inputs.constant(input) != nullptr ? kExactOperand : kAnyOperand;
}

// 0 where that depends on data.
size_t resizedAxisCount(const ops::Resize& op, const Inference& inputs) {
  HostTensor parameters[3];
  for (size_t input = 1; input <= 3; ++input) {
    if (!inputs.has(input)) continue;
    if (inputs.constant(input) == nullptr) return 0;
    parameters[input - 1] = *inputs.constant(input);
  }
  if (!inputs.info(0).isStatic()) return 0;
  return op.taps(inputs.shape(0), parameters[0], parameters[1], parameters[2]).size();
}

Support customRule(const Op& op, const Inference& /*inputs*/, Precision /*precision*/) {
  if (op.get<ops::Custom>().layer->gpuUse() != CustomLayer::GpuUse::None) return {};
  return Support::refuse("the custom layer has no CUDA form");
}

Support anyOperandsRule(const Op& /*op*/, const Inference& /*inputs*/, Precision /*precision*/) {
  return anyOperands();
}

// For data of any type.
Support movingRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifSizesFit(op, inputs, anyOperands());
}

Support floatRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(op, inputs, anyOperands());
}

// For Float32, Bool and the integers that fit an Int64.
Support numberRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  const DType type = inputs.type(0);
  if (type == DType::Float64 || type == DType::UInt64) return refuseType(op, type);
  return ifSizesFit(op, inputs, anyOperands());
}

Support poolRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  const bool picksBytes =
      isEightBit(inputs.type(0)) && op.get<ops::Pool>().kind == ops::Pool::Kind::Max;
  return (picksBytes ? ifSizesFit : ifFloats)(
      op, inputs, {.inputs = {kChannelsLastWish}, .outputs = {kChannelsLastWish}});
}

Support resizeRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  const auto& resize = op.get<ops::Resize>();
  const bool onlyMoves = resize.mode == ops::Resize::Mode::Nearest &&
                         resize.coordinates != ops::Resize::Coordinates::TfCropAndResize;
  if (inputs.type(0) != DType::Float32 && !onlyMoves) return refuseType(op, inputs.type(0));
  if (const size_t axes = resizedAxisCount(resize, inputs); axes > kMostResizedAxes) {
    return Support::refuse(
        text("Resize changes at most ", kMostResizedAxes, " axes on CUDA, found ", axes));
  }
  return ifSizesFit(op, inputs, anyOperands());
}

Support normRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(
      op, inputs,
      {.inputs = {kAnyOperand, coefficientRule(inputs, 1), coefficientRule(inputs, 2), kAnyOperand},
       .outputs = {kAnyOperand}});
}

// Its numbers are coordinates, which float16 can't count.
Support rangeRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  if (inputs.type(0) == DType::Float64) return refuseType(op, inputs.type(0));
  return {.outputs = {kExactOperand}};
}

Support gatherRule(const Op& op, const Inference& inputs, Precision precision) {
  if (inputs.info(0).shape && inputs.info(1).shape && op.name() != "GatherElements") {
    const int mostResultAxes = inputs.rank(0) + inputs.rank(1) - 1;
    if (mostResultAxes > kMostAxes) return refuseRank(op, mostResultAxes);
  }
  return movingRule(op, inputs, precision);
}

Support scatterRule(const Op& op, const Inference& inputs, Precision precision) {
  const auto* elements = op.as<ops::ScatterElements>();
  const auto mode = elements != nullptr ? elements->mode : op.get<ops::ScatterND>().mode;
  return (mode == ops::ScatterMode::Replace ? movingRule : numberRule)(op, inputs, precision);
}

Support topKRule(const Op& op, const Inference& inputs, Precision precision) {
  if (sizeOf(inputs.type(0)) > sizeof(float)) return refuseType(op, inputs.type(0));
  return movingRule(op, inputs, precision);
}

Support nonZeroRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifSizesFit(op, inputs, {.inputs = {kAnyOperand}});
}

Support cropRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(op, inputs,
                  {.inputs = {kChannelsLastWish, kDenseOperand}, .outputs = {kChannelsLastWish}});
}

// One kernel reads all maps, so they must be stored alike.
Support pyramidRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  constexpr OperandRule kMap{Arrangement::ChannelsLast, Storage::Compute};
  return ifFloats(op, inputs,
                  {.inputs = {kDenseOperand, kDenseOperand, kMap},
                   .outputs = {{Arrangement::ChannelsLast, Storage::Any}}});
}

Support pasteRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(op, inputs, {.inputs = {kAnyOperand}});
}

Support gridSampleRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  if (inputs.info(0).shape && inputs.rank(0) > 2 + kMostSampledAxes) {
    return Support::refuse(text("GridSample takes at most ", kMostSampledAxes,
                                " spatial axes on CUDA, found ", inputs.shape(0)));
  }
  return ifFloats(op, inputs,
                  {.inputs = {kChannelsLastWish, kExactOperand}, .outputs = {kChannelsLastWish}});
}

Support detectionOutputRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(op, inputs, {.inputs = {kAnyOperand, kAnyOperand, kDenseOperand}});
}

Support regionRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  if (const int64_t anchors = op.get<ops::Region>().anchorCount(); anchors > kMostAnchors) {
    return Support::refuse(
        text("Region takes at most ", kMostAnchors, " anchors on CUDA, found ", anchors));
  }
  return ifFloats(op, inputs, {.inputs = {kAnyOperand}});
}

Support selectBoxesRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(op, inputs,
                  {.inputs = {kExactOperand, kAnyOperand, kDenseOperand, kAnyOperand, kExactOperand,
                              kDenseOperand, kExactOperand}});
}

Support drawMasksRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(op, inputs, {});
}

Support suppressionRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(op, inputs, {.inputs = {kExactOperand, kAnyOperand}});
}

Support recurrentRule(const Op& op, const Inference& inputs, Precision /*precision*/) {
  return ifFloats(op, inputs, {});
}

}  // namespace

void addKernelRules(RuleTable& table) {
  table.add<ops::Custom>(customRule);
  table.add<ops::Elementwise>(anyOperandsRule);
  table.add<ops::Pad>(movingRule);
  table.add<ops::Lrn, ops::PoolIndices, ops::Quantize, ops::Softmax>(floatRule);
  table.add<ops::ArgReduce, ops::Cumulative, ops::Reduce>(numberRule);
  table.add<ops::Pool>(poolRule);
  table.add<ops::Resize>(resizeRule);
  table.add<ops::GroupNorm, ops::LayerNorm>(normRule);
  table.add<ops::Range>(rangeRule);
  table.add<ops::Gather, ops::GatherElements, ops::GatherND>(gatherRule);
  table.add<ops::ScatterElements, ops::ScatterND>(scatterRule);
  table.add<ops::TopK>(topKRule);
  table.add<ops::NonZero>(nonZeroRule);
  table.add<ops::CropAndResize, ops::RoiAlign, ops::RoiPooling>(cropRule);
  table.add<ops::PyramidRoiAlign>(pyramidRule);
  table.add<ops::PasteMasks>(pasteRule);
  table.add<ops::GridSample>(gridSampleRule);
  table.add<ops::DetectionOutput>(detectionOutputRule);
  table.add<ops::Region>(regionRule);
  table.add<ops::SelectBoxes>(selectBoxesRule);
  table.add<ops::DrawMasks>(drawMasksRule);
  table.add<ops::NonMaxSuppression>(suppressionRule);
  table.add<ops::Recurrent>(recurrentRule);
}

}  // namespace saker::cuda
