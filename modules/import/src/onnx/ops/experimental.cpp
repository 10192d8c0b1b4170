// Converters of the ops that ONNX had as experiments up to opset 9, and that old exports still
// hold.
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

Results affine(const Call& node) {
  return node.input(0) * node.number("alpha", 1) + node.number("beta", 0);
}

Results multiplied(const Call& node) { return node.input(0) * node.number("scale", 1); }

Results imageScaler(const Call& node) {
  const Value x = node.input(0);
  const Value scaled = x * node.number("scale", 1);
  const std::vector<double> bias = node.numbers("bias");
  return bias.empty() ? scaled : scaled + x.floats(bias).cast(x.type()).along(1, x);
}

// alpha * function(beta * x)
template <Function function>
Results stretchedActivation(const Call& node) {
  return compute(function, node.input(0) * node.number("beta", 1)) * node.number("alpha", 1);
}

// A `scale` is the height and the width that are kept, whatever the far borders are.
Results cropBorder(const Call& node) {
  const Value x = node.input(0);
  const Ints border = node.integers("border");
  const Ints kept = node.integers("scale");
  require(border.size() == 4, "expected a border of left, top, right and bottom, found ", border);
  require(kept.empty() || kept.size() == 2, "expected a scale of height and width, found ", kept);
  Value y = x;
  for (const int64_t axis : {2, 3}) {
    const Value first = x.ints({border[3 - axis]});
    const Value end =
        kept.empty() ? x.size(axis) - x.ints({border[5 - axis]}) : first + x.ints({kept[axis - 2]});
    y = y.slice(axis, first, end);
  }
  return y;
}

Results constantFill(const Call& node) {
  const DType type = node.type("dtype", DType::Float32);
  const Value filler = node.constant(HostTensor::scalar(type, node.number("value", 0)));
  const Value given = node.optional(0);
  const Value leading = !given                        ? filler.ints(node.integers("shape"))
                        : node.flag("input_as_shape") ? given
                                                      : given.shape();
  return filler.expand({leading, filler.ints(node.integers("extra_shape"))}).storedAs(type);
}

constexpr OpRow kExperimentalRows[] = {
    {"Affine", 1, affine},
    {"ConstantFill", 1, constantFill},
    {"Crop", 1, cropBorder},
    {"ImageScaler", 1, imageScaler},
    {"ParametricSoftplus", 1, stretchedActivation<Function::Softplus>},
    {"Scale", 1, multiplied},
    {"ScaledTanh", 1, stretchedActivation<Function::Tanh>},
};

}  // namespace

OpRows experimentalOps() { return kExperimentalRows; }

}  // namespace saker::onnx
