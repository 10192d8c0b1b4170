// Builds the tests' graphs.
#include "support/sketch.hpp"

#include <cmath>

#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"

namespace saker::test {

ValueId Sketch::input(const Shape& shape, float low, float high) {
  const ValueId value = builder_.addInput(text("input", inputs_.size()), DType::Float32, shape);
  graph_.values[value].shape = shape;
  inputs_.push_back(randomTensor(shape, ++seed_, low, high));
  return value;
}

ValueId Sketch::random(const Shape& shape, float low, float high) {
  return constant(randomTensor(shape, ++seed_, low, high));
}

void Sketch::output(ValueId value) {
  const std::string name = text("output", graph_.outputs.size());
  builder_.nameTensor(name, value);
  builder_.addOutput(name);
}

Values Sketch::addMany(const Op& op, Values inputs, size_t outputs) {
  const auto* elementwise = op.as<ops::Elementwise>();
  const std::string type = elementwise ? elementwise->program.summary() : std::string(op.name());
  const std::string name = text(type, graph_.layers.size() + 1);
  builder_.beginLayer(name, type);
  Values results = builder_.addMany(op, std::move(inputs), outputs);
  builder_.nameTensor(name, results[0]);
  return results;
}

ValueId Sketch::apply(Function function, Values operands, double a, double b) {
  std::vector<DType> types;
  for (const ValueId operand : operands) types.push_back(builder_.type(operand));
  return add(ops::Elementwise{ScalarProgram::single(function, types, a, b)}, std::move(operands));
}

ValueId Sketch::conv(ValueId data, int64_t channels, const ConvOptions& options) {
  const size_t axes = shape(data).size() - 2;
  Shape weights{channels, shape(data)[1] / options.groups};
  weights.resize(axes + 2, options.kernel);
  const auto limit = static_cast<float>(std::sqrt(3.0 * channels / elementCount(weights)));
  const Ints pads(axes, options.padded ? options.kernel / 2 : 0);
  return add(ops::Conv{{Ints(axes, options.stride), {}, pads, pads}, options.groups},
             {data, random(weights, -limit, limit), options.bias ? random({channels}) : kNoValue});
}

ValueId Sketch::dense(ValueId data, int64_t columns) {
  const int64_t depth = shape(data).back();
  const auto limit = static_cast<float>(std::sqrt(3.0 / depth));
  const ValueId product = add(ops::MatMul{}, {data, random({depth, columns}, -limit, limit)});
  return apply(Function::Add, {random({columns}), product});
}

ValueId Sketch::batchNorm(ValueId data, float lowScale) {
  Shape perChannel(shape(data).size() - 1, 1);
  perChannel[0] = shape(data)[1];
  const ValueId scaled = apply(Function::Mul, {data, random(perChannel, lowScale, 1.5F)});
  return apply(Function::Add, {scaled, random(perChannel)});
}

ValueId Sketch::reshape(ValueId value, const Shape& shape) {
  return add(ops::Reshape{}, {value, ints(shape)});
}

ValueId Sketch::transpose(ValueId value, const Ints& permutation) {
  return add(ops::Transpose{permutation}, {value});
}

ValueId Sketch::slice(ValueId value, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return add(ops::Slice{}, {value, ints({start}), ints({end}), ints({axis}), ints({step})});
}

ValueId Sketch::concat(Values parts, int64_t axis) {
  return add(ops::Concat{axis}, std::move(parts));
}

ValueId Sketch::pad(ValueId value, const Ints& pads) {
  return add(ops::Pad{}, {value, ints(pads)});
}

std::vector<std::string> labelsOf(const Plan& plan) {
  std::vector<std::string> labels;
  labels.reserve(plan.steps.size());
  for (const Step& step : plan.steps) labels.push_back(step.label);
  return labels;
}

}  // namespace saker::test
