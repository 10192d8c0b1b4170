// Converters of the ops that make constants and shapes, or rearrange elements.
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

// An op with the same inputs and no attributes.
template <class T>
Results same(const Call& node) {
  return emit(T{}, node.inputs());
}

HostTensor listedNumbers(const Call& node) {
  if (node.has("value_float"))
    return HostTensor::scalar(DType::Float32, node.number("value_float", 0));
  if (node.has("value_int")) return HostTensor::ofInts({node.integer("value_int")}).reshaped({});
  if (node.has("value_ints")) return HostTensor::ofInts(node.integers("value_ints"));
  const Attribute* floats = node.find("value_floats");
  require(floats != nullptr,
          "expected a dense numeric value; strings and sparse tensors are not "
          "supported");
  return HostTensor::of({std::ssize(floats->numbers)}, floats->numbers).converted(DType::Float32);
}

Value constantOf(const Call& node) {
  const Attribute* value = node.find("value");
  return node.constant(value != nullptr && value->tensor ? value->tensor
                                                         : FileTensor{listedNumbers(node)});
}

Results constant(const Call& node) { return constantOf(node); }

Results constantOfShape(const Call& node) {
  const Value filler =
      node.has("value") ? constantOf(node) : node.constant(HostTensor::scalar(DType::Float32, 0));
  return filler.make(filler.constant().reshaped({})).expand({node.input(0)}).storedLike(filler);
}

Results shape(const Call& node) {
  return node.input(0).shape(node.integer("start", 0), node.integer("end", kToEnd));
}

Results size(const Call& node) {
  return node.input(0).shape().reduce(ops::Reduce::Kind::Product, {}, false);
}

Results reshape(const Call& node) {
  return emit(ops::Reshape{node.flag("allowzero")},
              {node.input(0), node.attributeOrInput("shape", 1)});
}

Results flatten(const Call& node) {
  return emit(ops::Flatten{node.integer("axis", 1)}, node.inputs());
}

template <class T>
Results withAxes(const Call& node) {
  return emit(T{}, {node.input(0), node.attributeOrInput("axes", 1)});
}

Results transpose(const Call& node) {
  return emit(ops::Transpose{node.integers("perm")}, node.inputs());
}

Results slice(const Call& node) {
  return emit(ops::Slice{},
              {node.input(0), node.attributeOrInput("starts", 1), node.attributeOrInput("ends", 2),
               node.attributeOrInput("axes", 3), node.optional(4)});
}

Results split(const Call& node) {
  const auto parts = static_cast<int64_t>(node.outputCount());
  require(parts > 0 && node.integer("num_outputs", parts) == parts, "expected ",
          node.integer("num_outputs", 1), " outputs, found ", parts);
  return emitMany(ops::Split{node.integer("axis", 0)},
                  {node.input(0), node.attributeOrInput("split", 1)}, node.outputCount());
}

Results join(const Call& node) {
  const int64_t axis = node.opset() < 4 ? node.integer("axis", 1) : node.integer("axis");
  return emit(ops::Concat{axis}, node.inputs());
}

Results pad(const Call& node) {
  using Mode = ops::Pad::Mode;
  const ops::Pad op{node.choice<Mode>("mode", {{"constant", Mode::Constant},
                                               {"reflect", Mode::Reflect},
                                               {"edge", Mode::Edge},
                                               {"wrap", Mode::Wrap}})};
  const Value x = node.input(0);
  Value filler = node.has("value") ? x.scalar(node.number("value", 0)) : node.optional(2);
  if (filler && filler.knownCount() == 0) filler = {};
  const Value pads = node.attributeOrInput(node.has("paddings") ? "paddings" : "pads", 1);
  return emit(op, {x, pads, filler, node.optional(3)});
}

Results centerCropPad(const Call& node) {
  const Value x = node.input(0);
  const Value axes = node.has("axes") ? x.ints(node.integers("axes")) : Value();
  const Value growth = x.list({node.input(1)}) - (axes ? x.shape().gather(0, axes) : x.shape());
  const Value before = growth / 2;
  return emit(ops::Pad{}, {x, x.list({before, growth - before}), {}, axes});
}

Results tile(const Call& node) {
  require(node.inputCount() <= 2, "the form of opset 1, with an axis, is not supported");
  const Value x = node.input(0);
  return Value(x.builder(), x.builder().tile(x.id(), x.list({node.input(1)}).id()));
}

Results depthToSpace(const Call& node) {
  const Value x = node.input(0);
  const bool depthLast = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
  return Value(x.builder(),
               x.builder().depthToSpace(x.id(), node.positive("blocksize"), depthLast));
}

Results spaceToDepth(const Call& node) {
  const Value x = node.input(0);
  return Value(x.builder(), x.builder().spaceToDepth(x.id(), node.positive("blocksize")));
}

// Column minus row, for the last two axes.
Value diagonalNumbers(const Value& x) {
  return countTo(x.size(-1)) - countTo(x.size(-2)).unsqueeze({1});
}

Results eyeLike(const Call& node) {
  const DType type = node.type("dtype", node.input(0).storedType());
  return equal(diagonalNumbers(node.input(0)), node.integer("k", 0)).cast(type).storedAs(type);
}

Results triangle(const Call& node) {
  const Value x = node.input(0);
  const Operand k = node.optional(1) ? Operand(node.input(1)) : 0;
  const Value diagonals = diagonalNumbers(x);
  return where(node.flag("upper", true) ? atMost(k, diagonals) : atMost(diagonals, k), x, 0);
}

constexpr OpRow kShapesRows[] = {
    {"CenterCropPad", 18, centerCropPad},
    {"Concat", 1, join},
    {"Constant", 1, constant, "No strings or sparse tensors."},
    {"ConstantOfShape", 9, constantOfShape},
    {"DepthToSpace", 1, depthToSpace},
    {"DynamicSlice", 1, slice},
    {"Expand", 8, same<ops::Expand>},
    {"EyeLike", 9, eyeLike},
    {"Flatten", 1, flatten},
    {"Pad", 1, pad},
    {"Range", 11, same<ops::Range>},
    {"Reshape", 1, reshape},
    {"Shape", 1, shape},
    {"Size", 1, size},
    {"Slice", 1, slice},
    {"SpaceToDepth", 1, spaceToDepth},
    {"Split", 1, split},
    {"Squeeze", 1, withAxes<ops::Squeeze>},
    {"Tile", 1, tile},
    {"Transpose", 1, transpose},
    {"Trilu", 14, triangle},
    {"Unsqueeze", 1, withAxes<ops::Unsqueeze>},
    {"com.microsoft.Trilu", 1, triangle},
};

}  // namespace

OpRows shapeOps() { return kShapesRows; }

}  // namespace saker::onnx
