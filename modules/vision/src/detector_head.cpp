// Appends the nodes that take each layout's outputs to boxes.
#include <algorithm>

#include "graph/ops/detection.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/views.hpp"
#include "vision/detector_layout.hpp"

namespace saker {
namespace {

// The operands of SelectBoxes.
struct BoxParts {
  BoxCoding coding = BoxCoding::Centre;
  ValueId boxes = kNoValue;
  ValueId scores = kNoValue;
  ValueId objectness = kNoValue;
  ValueId classes = kNoValue;
  ValueId extraValues = kNoValue;
};

bool hasBatchAxis(const Builder& build, ValueId image) {
  return !build.info(image).shape || build.rank(image) != 3;
}

ValueId floatsOf(Builder& build, const DetectorOutput& output) {
  return build.cast(build.graph().findTensor(output.name).value, DType::Float32);
}

// [images, boxes, values].
ValueId tableOf(Builder& build, const DetectorOutput& output, ValueId image) {
  return reshapePerImage(build, floatsOf(build, output), image, {-1, output.shape.back()});
}

BoxParts partsOfSeparateTensors(Builder& build, const DetectorOutputs& outputs, ValueId image) {
  const ValueId boxes = tableOf(build, outputs.tensors[1], image);
  if (outputs.tensors.size() == 3) {
    const auto column = [&](size_t i) {
      return reshapePerImage(build, floatsOf(build, outputs.tensors[i]), image, {-1, 1});
    };
    return {
        .coding = BoxCoding::Corners, .boxes = boxes, .scores = column(0), .classes = column(2)};
  }
  const ValueId logits = tableOf(build, outputs.tensors[0], image);
  // DETR's last class is "no object".
  return {.boxes = boxes,
          .scores = outputs.layout == DetectorLayout::Detr
                        ? build.slice(build.add(ops::Softmax{}, {logits}), 2, 0, -1)
                        : build.apply(Function::Sigmoid, {logits})};
}

BoxParts partsOfColumns(Builder& build, const DetectorOutputs& outputs, ValueId table) {
  const int64_t last = outputs.extraValues > 0 ? -outputs.extraValues : INT64_MAX;
  const auto columns = [&](int64_t first, std::optional<int64_t> end = {}) {
    return build.slice(table, 2, first, end.value_or(last));
  };
  const ValueId boxes = columns(0, 4);
  switch (outputs.layout) {
    case DetectorLayout::Region:  // whose scores include the objectness
      return {BoxCoding::Region, boxes, columns(5)};
    case DetectorLayout::YoloV5:
      return {BoxCoding::Centre, boxes, columns(5), columns(4, 5)};
    case DetectorLayout::Yolox:
      return {BoxCoding::Cells, boxes, columns(5), columns(4, 5)};
    case DetectorLayout::YoloV10:
      return {BoxCoding::Corners, boxes, columns(4, 5), kNoValue, columns(5)};
    case DetectorLayout::RtDetr:
      if (!outputs.hasClassColumn) return {BoxCoding::Centre, boxes, columns(4)};
      return {BoxCoding::Centre, boxes, columns(4, 5), kNoValue, columns(5)};
    default:
      return {outputs.hasCorners ? BoxCoding::Corners : BoxCoding::Centre, boxes, columns(4)};
  }
}

BoxParts partsOfOneTable(Builder& build, const DetectorOutputs& outputs, ValueId image) {
  Values tables;
  for (const DetectorOutput& output : outputs.tensors) {
    tables.push_back(outputs.boxesAreColumns ? build.transpose(floatsOf(build, output), {0, 2, 1})
                                             : tableOf(build, output, image));
  }
  const ValueId table = tables.size() == 1 ? tables[0] : build.concat(tables, 1);
  BoxParts parts = partsOfColumns(build, outputs, table);
  if (outputs.extraValues > 0)
    parts.extraValues = build.slice(table, 2, -outputs.extraValues, INT64_MAX);
  return parts;
}

// The caller's thresholds replace theirs.
void stopRegionsFiltering(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!node.op.is<ops::Region>()) continue;
    ops::Region region = node.op.get<ops::Region>();
    region.scoreThreshold = 0;
    region.overlapThreshold = 0;
    node.op = region;
  }
}

}  // namespace

const Node* nodeThatWrites(const Graph& graph, ValueId value) {
  const auto node = std::ranges::find_if(
      graph.nodes, [&](const Node& each) { return std::ranges::count(each.outputs, value) > 0; });
  return node != graph.nodes.end() ? &*node : nullptr;
}

Builder builderAfter(Graph& graph, const std::string& tensor) {
  Builder build(graph);
  if (const Node* node = nodeThatWrites(graph, graph.findTensor(tensor).value)) {
    build.setLayers(node->layers);
  }
  return build;
}

ValueId reshapePerImage(Builder& build, ValueId value, ValueId image, const Shape& sizes) {
  const ValueId images =
      hasBatchAxis(build, image) ? build.add(ops::ShapeOf{0, 1}, {image}) : build.ints({1});
  return build.add(ops::Reshape{}, {value, build.concat({images, build.ints(sizes)}, 0)});
}

BoxOperands appendBoxOperands(Builder& build, const DetectorOutputs& outputs, ValueId image,
                              bool channelsLast) {
  stopRegionsFiltering(build.graph());
  const bool isSeparate = outputs.layout != DetectorLayout::Region && outputs.tensors.size() > 1;
  const BoxParts parts =
      (isSeparate ? partsOfSeparateTensors : partsOfOneTable)(build, outputs, image);
  ValueId inputSize = kNoValue;
  if (parts.coding == BoxCoding::Cells) {
    const int64_t height = (hasBatchAxis(build, image) ? 1 : 0) + (channelsLast ? 0 : 1);
    inputSize = build.add(ops::ShapeOf{height, height + 2}, {image});
  }
  const ValueId choice = build.addInput("saker/choice", DType::Float32, Shape{BoxChoice::kFloats});
  return {parts.coding,
          {parts.boxes, parts.scores, choice, parts.objectness, parts.classes, inputSize},
          parts.extraValues};
}

void stopLayersFiltering(Graph& graph, const DetectorOutputs& outputs) {
  for (const size_t layer : outputs.layers) {
    ops::DetectionOutput op = graph.nodes[layer].op.get<ops::DetectionOutput>();
    op.scoreThreshold = 0;
    graph.nodes[layer].op = op;
  }
}

}  // namespace saker
