// Walks from an element to those that it is made of, and bounds it by interval arithmetic.
#include "vision/element_tracer.hpp"

#include <algorithm>
#include <numeric>

#include "graph/ops/control.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"

namespace saker {
namespace {

struct Bounds {
  double low = -INFINITY;
  double high = INFINITY;
};

Bounds productBounds(Bounds x, Bounds y) {
  const auto times = [](double a, double b) { return a == 0 || b == 0 ? 0 : a * b; };
  const auto [low, high] = std::minmax(
      {times(x.low, y.low), times(x.low, y.high), times(x.high, y.low), times(x.high, y.high)});
  return {low, high};
}

Bounds reciprocalBounds(Bounds x) {
  return x.low > 0 || x.high < 0 ? Bounds{1 / x.high, 1 / x.low} : Bounds();
}

Bounds boundsAfter(const Instruction& step, Bounds x, Bounds y) {
  const auto clipped = [&](double low, double high) {
    return Bounds{std::min(std::max(x.low, low), high), std::min(std::max(x.high, low), high)};
  };
  switch (step.function) {
    case Function::Sigmoid:
    case Function::HardSigmoid:
      return {0, 1};
    case Function::Tanh:
      return {std::tanh(x.low), std::tanh(x.high)};
    case Function::Exp:
      return {std::exp(x.low), std::exp(x.high)};
    case Function::Log:
      return x.low >= 0 ? Bounds{std::log(x.low), std::log(x.high)} : Bounds();
    case Function::Sqrt:
      return x.low >= 0 ? Bounds{std::sqrt(x.low), std::sqrt(x.high)} : Bounds();
    case Function::Round:
      return {std::nearbyint(x.low), std::nearbyint(x.high)};
    case Function::Pow:
      return x.low >= 0 && x.high <= 1 && y.low >= 0 ? Bounds{0, 1} : Bounds();
    case Function::Relu:
      return clipped(0, INFINITY);
    case Function::Clip:
      return clipped(step.a, step.b);
    case Function::Neg:
      return {-x.high, -x.low};
    case Function::Reciprocal:
      return reciprocalBounds(x);
    case Function::Add:
      return {x.low + y.low, x.high + y.high};
    case Function::Sub:
      return {x.low - y.high, x.high - y.low};
    case Function::Mul:
      return productBounds(x, y);
    case Function::Div:
      return productBounds(x, reciprocalBounds(y));
    case Function::Min:
      return {std::min(x.low, y.low), std::min(x.high, y.high)};
    case Function::Max:
      return {std::max(x.low, y.low), std::max(x.high, y.high)};
    default:
      return {};
  }
}

ElementFacts factsAfter(const Instruction& step, std::span<const ElementFacts> earlier) {
  if (step.function == Function::Literal) return {step.a, step.a};
  if (step.type == DType::Bool) return {.low = 0, .high = 1, .isWhole = true};
  if (isInteger(step.type)) return {.isWhole = true};
  if (step.function == Function::Cast) return earlier[step.args[0]];
  const int arity = arityOf(step.function);
  const bool chooses = step.function == Function::Where;
  const ElementFacts& x = earlier[step.args[chooses ? 1 : 0]];
  const ElementFacts& y = earlier[step.args[arity - 1]];
  const auto [low, high] = chooses ? Bounds{std::min(x.low, y.low), std::max(x.high, y.high)}
                                   : boundsAfter(step, {x.low, x.high}, {y.low, y.high});
  if (low == high) return {low, high};
  const Node* layer = x.layer != nullptr ? x.layer : y.layer;
  const bool isSum = step.function == Function::Add;
  return {.low = low,
          .high = high,
          .layer = layer,
          .isDecoded = x.isDecoded || y.isDecoded || (layer != nullptr && !isSum),
          .isWhole = step.function == Function::Round,
          .isHidden = x.isHidden || y.isHidden};
}

bool isConvolution(const Op& op) { return op.is<ops::Conv>() || op.is<ops::ConvTranspose>(); }

// Each element is one of the first input's, or close to some of them, and the axes stay.
bool keepsValuesAndAxes(const Op& op) {
  return op.is<ops::Resize>() || op.is<ops::Pool>() || op.is<ops::Pad>() ||
         op.is<ops::Quantize>() || op.is<ops::Dequantize>();
}

int64_t offsetAt(const Ints& index, const Ints& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

Ints indexAt(int64_t offset, const Shape& shape) {
  Ints index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; offset /= shape[axis]) {
    index[axis] = offset % shape[axis];
  }
  return index;
}

double elementOf(const HostTensor& constant, const Ints& index) {
  const int64_t offset = offsetAt(index, constant.layout().strides);
  void* element = static_cast<std::byte*>(constant.data()) + offset * sizeOf(constant.type());
  return HostTensor(constant.type(), {}, {constant.storage(), element}).toScalar();
}

}  // namespace

class ElementTracer::Walk {
 public:
  explicit Walk(const ElementTracer& tracer) : graph_(tracer.graph_), writers_(tracer.writers_) {}

  // `index` is broadcast: it may have more axes, and beyond an axis's end it stands for 0.
  ElementFacts from(ValueId value, Ints index) {
    const TensorInfo& info = graph_.info(value);
    if (!info.shape || std::ranges::count(*info.shape, 0) > 0 || --stepsLeft_ < 0) return {};
    const Shape& shape = *info.shape;
    if (index.size() < shape.size()) return {};
    index.erase(index.begin(), index.end() - std::ssize(shape));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != kUnknown && index[axis] >= shape[axis]) index[axis] = 0;
    }
    if (info.constant) {
      const double element = elementOf(info.constant, index);
      return {element, element};
    }
    return writers_[value] != nullptr ? through(*writers_[value], value, index) : ElementFacts();
  }

 private:
  ElementFacts through(const Node& node, ValueId value, const Ints& index) {
    const Op& op = node.op;
    if (isConvolution(op) || op.is<ops::MatMul>()) return {.layer = &node, .isRaw = true};
    if (op.is<ops::Custom>() || op.is<ops::If>() || op.is<ops::Loop>()) return {.isHidden = true};
    if (op.is<ops::Elementwise>()) return throughProgram(node, index);
    if (op.is<ops::Concat>()) return throughConcat(node, index);
    if (op.is<ops::Gather>()) return throughGather(node, index);
    if (op.is<ops::ScatterND>()) return throughScatter(node, index);
    if (op.is<ops::Reduce>()) return throughReduction(node, index);
    if (isViewOp(op)) return throughView(node, value, index);
    if (op.is<ops::ArgReduce>() || (op.is<ops::TopK>() && value != node.outputs[0])) {
      return {.isWhole = true};
    }
    if (const auto* softmax = op.as<ops::Softmax>()) {
      const Node* layer = from(node.inputs[0], index).layer;
      return softmax->logarithm ? ElementFacts{-INFINITY, 0, layer} : ElementFacts{0, 1, layer};
    }
    if (!keepsValuesAndAxes(op) && !op.is<ops::TopK>() && !op.is<ops::GatherElements>()) return {};
    ElementFacts facts = from(node.inputs[0], index);
    if (op.is<ops::Dequantize>()) facts.isWhole = false;
    return facts;
  }

  ElementFacts throughProgram(const Node& node, const Ints& index) {
    std::vector<ElementFacts> results;
    for (const Instruction& step : node.op.get<ops::Elementwise>().program.code) {
      results.push_back(step.function == Function::Input ? from(node.inputs[step.args[0]], index)
                                                         : factsAfter(step, results));
    }
    return results.back();
  }

  ElementFacts throughConcat(const Node& node, Ints index) {
    const int axis = normalizeAxis(node.op.get<ops::Concat>().axis, rankOf(index));
    for (const ValueId part : node.inputs) {
      const std::optional<Shape>& shape = graph_.info(part).shape;
      if (!shape) break;
      const int64_t size = (*shape)[axis];
      if (size == kUnknown || index[axis] < size) return from(part, index);
      index[axis] -= size;
    }
    return {};
  }

  ElementFacts throughView(const Node& node, ValueId value, const Ints& index) {
    const std::vector<const TensorInfo*> inputs = graph_.infos(node.inputs);
    const auto isFixed = [](const TensorInfo* each) { return each == nullptr || each->constant; };
    if (!inputs[0]->isStatic() || !std::all_of(inputs.begin() + 1, inputs.end(), isFixed))
      return {};
    std::vector<Shape> shapes;
    shapes.reserve(node.outputs.size());
    for (const ValueId output : node.outputs) shapes.push_back(*graph_.info(output).shape);
    const Layout data = Layout::dense(inputs[0]->type, *inputs[0]->shape);
    const auto which = std::ranges::find(node.outputs, value) - node.outputs.begin();
    const SubView view = viewsOf(node.op, data, {inputs, {}}, shapes).value()[which];
    return from(node.inputs[0],
                indexAt(view.offset + offsetAt(index, view.layout.strides), data.shape));
  }

  ElementFacts throughGather(const Node& node, Ints index) {
    const TensorInfo& data = graph_.info(node.inputs[0]);
    const TensorInfo& picks = graph_.info(node.inputs[1]);
    const int axis = normalizeAxis(node.op.get<ops::Gather>().axis, rankOf(*data.shape));
    const auto first = index.begin() + axis;
    const auto end = first + rankOf(*picks.shape);
    auto pick = picks.constant ? castValue<int64_t>(elementOf(picks.constant, {first, end})) : 0;
    if (pick < 0) pick += (*data.shape)[axis];
    if (pick < 0) return {};
    index.insert(index.erase(first, end), pick);
    return from(node.inputs[0], index);
  }

  // How PyTorch exports an assignment to a part of a tensor.
  ElementFacts throughScatter(const Node& node, const Ints& index) {
    const HostTensor& places = graph_.info(node.inputs[1]).constant;
    if (!places || node.op.get<ops::ScatterND>().mode != ops::ScatterMode::Replace) return {};
    const HostTensor wide = places.converted(DType::Int64);
    const Shape rows(places.shape().begin(), places.shape().end() - 1);
    const int64_t width = places.shape().back();
    const int64_t* place = wide.values<const int64_t>().data();
    for (int64_t row = 0, count = elementCount(rows); row < count; ++row, place += width) {
      if (!std::equal(place, place + width, index.begin())) continue;
      Ints inUpdates = indexAt(row, rows);
      inUpdates.insert(inUpdates.end(), index.begin() + width, index.end());
      return from(node.inputs[2], inUpdates);
    }
    return from(node.inputs[0], index);
  }

  ElementFacts throughReduction(const Node& node, Ints index) {
    using Kind = ops::Reduce::Kind;
    const auto& op = node.op.get<ops::Reduce>();
    const bool hasAxes = node.input(1) != kNoValue;
    const HostTensor axes = hasAxes ? graph_.info(node.inputs[1]).constant : HostTensor();
    if (op.kind == Kind::Sum || op.kind == Kind::Product || (hasAxes && !axes)) return {};
    const int rank = rankOf(*graph_.info(node.inputs[0]).shape);
    const std::vector<bool> reduced = ops::Reduce::reducedAxes(rank, axes);
    for (int axis = 0; axis < rank; ++axis) {
      if (reduced[axis] && !op.keepDims) index.insert(index.begin() + axis, 0);
    }
    return from(node.inputs[0], index);
  }

  const Graph& graph_;
  const std::vector<const Node*>& writers_;
  int stepsLeft_ = 500;  // the paths through shortcuts double with each
};

ElementTracer::ElementTracer(const Graph& graph) : graph_(graph), writers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) writers_[output] = &node;
  }
}

ElementFacts ElementTracer::factsOf(ValueId value, const Ints& index) const {
  return Walk(*this).from(value, index);
}

std::optional<int> ElementTracer::channelAxisOf(ValueId value, int ofInput) const {
  const int rank = rankOf(graph_.info(value).shape.value_or(Shape()));
  Ints sources = identityPermutation(rank);  // the axis of `value` behind each of the first's
  const auto axisFrom = [&](int axis) {
    return static_cast<int>(std::ranges::find(sources, axis) - sources.begin());
  };
  const auto isMap = [&](ValueId each) {
    const TensorInfo& info = graph_.info(each);
    return !info.constant && info.shape && rankOf(*info.shape) == rank;
  };
  while (const Node* node = writers_[value]) {
    const Op& op = node->op;
    if (isConvolution(op)) return axisFrom(1);
    auto data = node->inputs.begin();
    if (const auto* transpose = op.as<ops::Transpose>()) {
      sources = permuted(transpose->permutationFor(rank), sources);
    } else if (op.is<ops::Elementwise>()) {
      data = std::ranges::find_if(node->inputs, [&](ValueId each) {
        return isMap(each) && graph_.info(each).shape == graph_.info(value).shape;
      });
    } else if (!keepsValuesAndAxes(op) && !op.is<ops::Softmax>() && !op.is<ops::Slice>() &&
               !op.is<ops::Concat>() && !op.is<ops::ArgReduce>()) {
      return {};
    }
    if (data == node->inputs.end() || !isMap(*data)) return {};
    value = *data;
  }
  return isMap(value) ? std::optional(axisFrom(ofInput)) : std::nullopt;
}

}  // namespace saker
