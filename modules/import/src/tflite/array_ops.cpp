// TFLite's ops that make, convert, reshape, cut and join tensors.
#include <algorithm>

#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "tflite/lowering.hpp"

namespace saker::tflite {
namespace {

Operands cast(const Call& call) {
  const Operand input = call.inputs[0];
  return {{call.build.cast(input.value, call.outputTensor().type()), input.moved}};
}

// Old files have the shape among the options, and write [0] for a scalar's.
Operands reshape(const Call& call) {
  Translator& build = call.build;
  const bool isGiven = call.inputs.size() > 1 && isInteger(build.type(call.inputs[1].value)) &&
                       build.rank(call.inputs[1].value) == 1;
  const Ints listed = call.options.integers("new_shape");
  const ValueId shape =
      isGiven ? build.asIndices(call.plain(1)) : build.ints(listed == Ints{0} ? Ints() : listed);
  return {{build.add(ops::Reshape{.allowZero = true}, {call.plain(0), shape})}};
}

// With no axes listed, the file's sizes tell which go, and so the result's rank is known.
Operands squeeze(const Call& call) {
  Ints axes = call.options.integers("squeeze_dims");
  if (axes.empty()) {
    const Shape& shape = call.inputTensor(0).openShape;
    if (!isKnown(shape)) return call.as("Squeeze");
    for (int axis = 0; axis < rankOf(shape); ++axis) {
      if (shape[axis] == 1) axes.push_back(axis);
    }
  }
  return {call.build.squeezed(call.inputs[0], axes)};
}

Operands concatenation(const Call& call) {
  Operands operands = call.inputs;
  operands.push_back({call.build.scalar(DType::Int32, call.options.number("axis", 0))});
  return call.as("ConcatV2", operands, {});
}

Operands stridedSlice(const Call& call) {
  require(!call.options.flag("offset"), "ends that count from the beginnings are unsupported");
  return call.as("StridedSlice");
}

Operands mirrorPad(const Call& call) {
  const int64_t symmetric = call.options.integer("symmetric", 0);
  require(symmetric <= 1, "expected the mode 0 or 1, found ", symmetric);
  Settings attributes;
  attributes.add("mode", symmetric != 0 ? "SYMMETRIC" : "REFLECT");
  return call.as("MirrorPad", call.inputs, attributes);
}

// Of two shapes, the one that both broadcast to.
Operands broadcastArgs(const Call& call) {
  Translator& build = call.build;
  ValueId spread = build.scalar(DType::Bool, 0);
  for (const size_t input : {0, 1}) {
    spread = build.add(ops::Expand{}, {spread, build.asIndices(call.plain(input))});
  }
  return {{build.sizes(spread)}};
}

Operands oneHot(const Call& call) {
  Translator& build = call.build;
  const int rank = build.rank(call.inputs[0].value) + 1;
  const int axis = normalizeAxis(call.options.integer("axis", -1), rank);
  const ValueId indices = build.unsqueeze(build.cast(call.plain(0), DType::Int64), {axis});
  const ValueId depth = build.cast(build.reshape(call.plain(1), {}), DType::Int64);
  const ValueId classes = build.add(
      ops::Range{}, {build.scalar(DType::Int64, 0), depth, build.scalar(DType::Int64, 1)});
  const ValueId isHot =
      build.apply(Function::Equal, {indices, build.unsqueeze(classes, axisRange(1, rank - axis))});
  return {{build.apply(Function::Where, {isHot, build.reshape(call.plain(2), {}),
                                         build.reshape(call.plain(3), {})})}};
}

constexpr OpRow kArrayRows[] = {
    {"BATCH_TO_SPACE_ND", "Reshape", 3, 3, "BatchToSpaceND"},
    {"BROADCAST_ARGS", "Shape", 2, 2, broadcastArgs},
    {"BROADCAST_TO", "Expand", 2, 2, "BroadcastTo"},
    {"CAST", "Cast", 1, 1, cast, Numbers::Ignores},
    {"CONCATENATION", "Concat", 1, kAnyInputs, concatenation},
    {"DENSIFY", "Identity", 1, 1, "Identity", Numbers::Converts},
    {"DEQUANTIZE", "Dequantize", 1, 1, "Identity", Numbers::Converts},
    {"EXPAND_DIMS", "Reshape", 2, 2, "ExpandDims", Numbers::Picks},
    {"FILL", "Expand", 2, 2, "Fill"},
    {"MIRROR_PAD", "Padding", 2, 2, mirrorPad},
    {"ONE_HOT", "OneHot", 4, 4, oneHot},
    {"PACK", "Concat", 1, kAnyInputs, "Pack"},
    {"PAD", "Padding", 2, 2, "Pad", Numbers::Picks},
    {"PADV2", "Padding", 2, 3, "PadV2"},
    {"QUANTIZE", "Quantize", 1, 1, "Identity"},
    {"RANGE", "Range", 3, 3, "Range"},
    {"RANK", "Shape", 1, 1, "Rank"},
    {"RESHAPE", "Reshape", 1, 2, reshape, Numbers::Picks},
    {"REVERSE_V2", "Slice", 2, 2, "ReverseV2", Numbers::Picks},
    {"SHAPE", "Shape", 1, 1, "Shape"},
    {"SLICE", "Slice", 3, 3, "Slice", Numbers::Picks},
    {"SPACE_TO_BATCH_ND", "Padding", 3, 3, "SpaceToBatchND"},
    {"SPLIT", "Slice", 2, 2, "Split"},
    {"SPLIT_V", "Slice", 3, 3, "SplitV", Numbers::Picks},
    {"SQUEEZE", "Flatten", 1, 1, squeeze, Numbers::Picks},
    {"STRIDED_SLICE", "Slice", 4, 4, stridedSlice, Numbers::Picks},
    {"TILE", "Tile", 2, 2, "Tile"},
    {"TRANSPOSE", "Permute", 2, 2, "Transpose", Numbers::Picks},
    {"UNPACK", "Slice", 1, 1, "Unpack", Numbers::Picks},
    {"ZEROS_LIKE", "Expand", 1, 1, "ZerosLike"},
};

}  // namespace

std::span<const OpRow> arrayRows() { return kArrayRows; }

}  // namespace saker::tflite
