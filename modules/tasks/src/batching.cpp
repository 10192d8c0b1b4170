// A value that depends on the image and has the shape [d, ...] gets the shape [images * d, ...]. An
// op that leaves the first axis alone is then right as it is, and so is every reshape.
#include "batching.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/group_norm.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/select_boxes.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/views.hpp"

namespace saker::tasks {
namespace {

class Batcher {
 public:
  Batcher(const Graph& graph, const Graph& sized, size_t imageInputs)
      : sized_(sized),
        result_{.values = sized.values, .layers = graph.layers, .tensors = graph.tensors},
        build_(result_) {
    for (const GraphPort& input : sized.inputs) {
      const bool isPerImage = result_.inputs.size() < imageInputs;
      std::optional<Shape> shape = sized.info(input.value).shape;
      if (isPerImage && shape) shape->at(0) = kUnknown;
      const ValueId value = build_.addInput(input.name, input.storedType, shape);
      (isPerImage ? batched_ : shared_)[input.value] = value;
      if (isPerImage && shape && shape->size() == 4) image_ = value;
    }
    require(image_ != kNoValue, "its input has no axis for a batch");
  }

  Graph finish() && {
    for (const Node& node : sized_.nodes) {
      build_.setLayers(node.layers);
      withContext([&] { return describeLayers(result_.layers, node.layers, node.op.name()); },
                  [&] { visit(node); });
    }
    for (GraphPort output : sized_.outputs) {
      require(varies(output.value), "the output '", output.name, "' does not depend on the image");
      output.value = batched_.at(output.value);
      result_.outputs.push_back(result_.tensors[output.name] = output);
    }
    return std::move(result_);
  }

 private:
  bool varies(ValueId value) const { return batched_.contains(value); }
  const Shape& shapeOf(ValueId value) const { return *sized_.info(value).shape; }
  int rankAt(ValueId value) const { return rankOf(shapeOf(value)); }
  Ints intsIn(ValueId value) const { return sized_.info(value).constant.toInts(); }

  ValueId now(ValueId value) const {
    if (varies(value)) return batched_.at(value);
    return shared_.contains(value) ? shared_.at(value) : value;
  }

  ValueId foldedTo(ValueId value, Shape shape) {
    shape[0] = -1;
    return build_.reshape(value, shape);
  }

  // With an axis of its own for the images.
  ValueId unfolded(ValueId value) {
    Shape shape = shapeOf(value);
    shape.insert(shape.begin(), -1);
    return build_.reshape(now(value), shape);
  }

  // A constant is repeated for each image.
  ValueId forEachImage(ValueId value) {
    if (varies(value)) return now(value);
    require(shapeOf(value).at(0) == 1, "it joins the images with a constant of several rows");
    const ValueId ones = build_.ints(Ints(rankAt(value) - 1, 1));
    return build_.add(
        ops::Expand{},
        {now(value), build_.concat({build_.add(ops::ShapeOf{0, 1}, {image_}), ones}, 0)});
  }

  // Whether each operand from `first` on has the result's first axis, or is one for all of it.
  bool broadcasts(const Node& node, size_t first = 0) const {
    const Shape& result = shapeOf(node.outputs[0]);
    return std::all_of(node.inputs.begin() + static_cast<ptrdiff_t>(first), node.inputs.end(),
                       [&](ValueId input) {
                         if (input == kNoValue) return true;
                         const Shape& shape = shapeOf(input);
                         if (shape.size() < result.size()) return !varies(input);
                         return shape[0] == (varies(input) ? result[0] : 1);
                       });
  }

  bool leavesFirstAxis(const Node& node) const {
    const Op& op = node.op;
    const ValueId data = node.inputs[0];
    const auto isLater = [&](int64_t axis) { return normalizeAxis(axis, rankAt(data)) != 0; };
    const auto constantAt = [&](size_t i) {
      return node.input(i) == kNoValue ? HostTensor() : sized_.info(node.input(i)).constant;
    };
    const bool onlyDataVaries = std::none_of(node.inputs.begin() + 1, node.inputs.end(),
                                             [&](ValueId input) { return varies(input); });
    if (op.is<ops::Elementwise>()) return broadcasts(node);
    if (op.is<ops::MatMul>()) {
      const bool hasOneMatrix = onlyDataVaries && rankAt(data) >= 2 && rankAt(node.inputs[1]) == 2;
      return hasOneMatrix || (rankAt(node.outputs[0]) >= 3 && rankAt(data) >= 2 &&
                              rankAt(node.inputs[1]) >= 2 && broadcasts(node));
    }
    if (!varies(data)) return false;
    if (op.is<ops::SelectBoxes>()) return varies(node.inputs[1]);
    if (op.is<ops::GridSample>()) return varies(node.inputs[1]);
    if (const auto* gather = op.as<ops::GatherND>())
      return gather->batchAxes > 0 && varies(node.inputs[1]);
    if (!onlyDataVaries) return false;
    if (const auto* softmax = op.as<ops::Softmax>()) return isLater(softmax->axis);
    if (const auto* norm = op.as<ops::LayerNorm>()) return isLater(norm->axis) && broadcasts(node);
    if (const auto* top = op.as<ops::TopK>()) return isLater(top->axis);
    if (const auto* best = op.as<ops::ArgReduce>()) return isLater(best->axis);
    if (const auto* gather = op.as<ops::Gather>()) return isLater(gather->axis);
    if (const auto* turn = op.as<ops::Transpose>())
      return turn->permutationFor(rankAt(data))[0] == 0;
    if (op.is<ops::Reduce>()) return !ops::Reduce::reducedAxes(rankAt(data), constantAt(1))[0];
    if (op.is<ops::Pad>()) {
      const auto [begin, end] = ops::Pad::amounts(rankAt(data), constantAt(1), constantAt(3));
      return begin[0] == 0 && end[0] == 0;
    }
    return op.is<ops::Conv>() || op.is<ops::ConvTranspose>() || op.is<ops::Pool>() ||
           op.is<ops::GroupNorm>() || op.is<ops::Lrn>() || op.is<ops::Quantize>() ||
           op.is<ops::Dequantize>();
  }

  ValueId sliced(const Node& node) {
    const ValueId data = node.inputs[0];
    const std::vector<const TensorInfo*> inputs = sized_.infos(node.inputs);
    const std::vector<ops::Slice::Range> ranges = ops::Slice::ranges(Inference(inputs, {}));
    const auto isWhole = [&](size_t axis) {
      return ranges[axis].size == shapeOf(data)[axis] && ranges[axis].step == 1;
    };
    const int shift = isWhole(0) ? 0 : 1;
    ValueId value = shift == 0 ? now(data) : unfolded(data);
    for (size_t axis = 0; axis < ranges.size(); ++axis) {
      const auto [start, step, size] = ranges[axis];
      const int64_t end = start + (size - 1) * step + (step > 0 ? 1 : -1);
      if (!isWhole(axis))
        value = build_.slice(value, static_cast<int64_t>(axis) + shift, start,
                             end < 0 ? INT64_MIN : end, step);
    }
    return shift == 0 ? value : foldedTo(value, shapeOf(node.outputs[0]));
  }

  // Sizes, unlike scales, would name the batch's.
  ValueId resized(const Node& node, Values inputs) {
    ops::Resize op = node.op.get<ops::Resize>();
    const Shape& result = shapeOf(node.outputs[0]);
    require(result[0] == shapeOf(node.inputs[0])[0] &&
                op.coordinates != ops::Resize::Coordinates::TfCropAndResize &&
                op.aspect == ops::Resize::Aspect::Stretch,
            "it resizes the batch's axis, or by a region");
    if (node.input(3) == kNoValue || intsIn(node.input(3)).empty())
      return build_.add(op, std::move(inputs));
    op.axes.clear();
    Ints sizes;
    for (int axis = 1; axis < rankOf(result); ++axis) {
      op.axes.push_back(axis);
      sizes.push_back(result[axis]);
    }
    return build_.add(op, {inputs[0], kNoValue, kNoValue, build_.ints(sizes)});
  }

  ValueId rewritten(const Node& node, Values inputs) {
    const Op& op = node.op;
    const ValueId data = node.inputs[0];
    Shape result = shapeOf(node.outputs[0]);
    const auto joins = [&](int64_t axis) {
      require(normalizeAxis(axis, rankOf(result)) != 0, "it works along the batch's axis");
      std::ranges::transform(node.inputs, inputs.begin(),
                             [&](ValueId input) { return forEachImage(input); });
      return build_.add(op, inputs);
    };
    if (const auto* concat = op.as<ops::Concat>()) return joins(concat->axis);
    if (const auto* gather = op.as<ops::GatherElements>();
        gather != nullptr && shapeOf(data)[0] == result[0])
      return joins(gather->axis);
    if (isReshapeOp(op)) return foldedTo(inputs[0], result);
    if (op.is<ops::Region>()) return foldedTo(build_.add(op, inputs), result);
    if (op.is<ops::Slice>()) return sliced(node);
    if (op.is<ops::Resize>()) return resized(node, inputs);
    if (const auto* turn = op.as<ops::Transpose>()) {
      Ints order{0};
      for (const int64_t axis : turn->permutationFor(rankAt(data))) order.push_back(axis + 1);
      return foldedTo(build_.transpose(unfolded(data), order), result);
    }
    require(op.is<ops::Expand>() && rankAt(data) == rankOf(result) && shapeOf(data)[0] == result[0],
            "it may mix the images");
    result[0] = 1;
    return build_.add(op, {inputs[0], build_.ints(result)});
  }

  void visit(const Node& node) {
    Values inputs;
    bool anyVaries = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      inputs.push_back(now(input));
      anyVaries |= varies(input);
      require(input == kNoValue || (node.op.signature().isParameter(i)
                                        ? static_cast<bool>(sized_.info(input).constant)
                                        : sized_.info(input).isStatic()),
              "its sizes depend on data");
    }
    for (const ValueId output : node.outputs) {
      require(!anyVaries || (sized_.info(output).isStatic() && rankAt(output) > 0 &&
                             elementCount(shapeOf(output)) > 0),
              "its result has no axis for a batch");
    }
    const bool staysAsItIs = !anyVaries || leavesFirstAxis(node);
    require(staysAsItIs || node.outputs.size() == 1, "it may mix the images");
    const Values outputs = staysAsItIs ? build_.addMany(node.op, inputs, node.outputs.size())
                                       : Values{rewritten(node, inputs)};
    for (size_t i = 0; i < outputs.size(); ++i)
      (anyVaries ? batched_ : shared_)[node.outputs[i]] = outputs[i];
  }

  const Graph& sized_;
  Graph result_;
  Builder build_;
  ValueId image_ = kNoValue;
  // From the values of the graph for one image. Constants keep their numbers.
  std::map<ValueId, ValueId> batched_;
  std::map<ValueId, ValueId> shared_;
};

}  // namespace

Graph forAnyBatch(const Graph& graph, const Graph& sized, size_t imageInputs) {
  return Batcher(graph, sized, imageInputs).finish();
}

}  // namespace saker::tasks
