// Appends the nodes that take each layout's outputs to boxes.
#include <algorithm>

#include "graph/ops/detection.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/select_boxes.hpp"
#include "models/detector_layout.hpp"

namespace saker::dnn {
namespace {

// The operands of SelectBoxes.
struct BoxParts {
  BoxCoding coding = BoxCoding::Centre;
  ValueId boxes = kNoValue;
  ValueId scores = kNoValue;
  ValueId objectness = kNoValue;
  ValueId classes = kNoValue;
};

ValueId floatsOf(Builder& build, const DetectorOutput& output) {
  return build.cast(build.graph().findTensor(output.name).value, DType::Float32);
}

// With a row for each box.
ValueId tableOf(Builder& build, const DetectorOutput& output) {
  return build.reshape(floatsOf(build, output), {-1, output.shape.back()});
}

BoxParts partsOfSeparateTensors(Builder& build, const DetectorOutputs& outputs) {
  const ValueId boxes = tableOf(build, outputs.tensors[1]);
  if (outputs.tensors.size() == 3) {
    const auto column = [&](size_t i) {
      return build.reshape(floatsOf(build, outputs.tensors[i]), {-1, 1});
    };
    return {
        .coding = BoxCoding::Corners, .boxes = boxes, .scores = column(0), .classes = column(2)};
  }
  const ValueId logits = tableOf(build, outputs.tensors[0]);
  // DETR's last class is "no object".
  return {.boxes = boxes,
          .scores = outputs.layout == DetectorLayout::Detr
                        ? build.slice(build.add(ops::Softmax{}, {logits}), 1, 0, -1)
                        : build.apply(Function::Sigmoid, {logits})};
}

BoxParts partsOfOneTable(Builder& build, const DetectorOutputs& outputs) {
  Values tables;
  for (const DetectorOutput& output : outputs.tensors) {
    tables.push_back(
        outputs.boxesAreColumns
            ? build.transpose(build.reshape(floatsOf(build, output), {output.shape[1], -1}), {1, 0})
            : tableOf(build, output));
  }
  const ValueId table = tables.size() == 1 ? tables[0] : build.concat(tables, 0);
  const auto columns = [&](int64_t first, int64_t end = INT64_MAX) {
    return build.slice(table, 1, first, end);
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
      return {BoxCoding::Centre, boxes, columns(4)};
  }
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

void appendBoxSelection(Graph& graph, const DetectorOutputs& outputs, const std::string& image,
                        bool channelsLast) {
  stopRegionsFiltering(graph);
  Builder build = builderAfter(graph, outputs.tensors.back().name);
  const bool isSeparate = outputs.layout != DetectorLayout::Region && outputs.tensors.size() > 1;
  const BoxParts parts = (isSeparate ? partsOfSeparateTensors : partsOfOneTable)(build, outputs);
  ValueId inputSize = kNoValue;
  if (parts.coding == BoxCoding::Cells) {
    const int64_t height = channelsLast ? 1 : 2;
    const ValueId blob = std::ranges::find(graph.inputs, image, &GraphPort::name)->value;
    inputSize = build.add(ops::ShapeOf{height, height + 2}, {blob});
  }
  const ValueId choice = build.addInput("saker/choice", DType::Float32, Shape{BoxChoice::kFloats});
  const Values inputs{parts.boxes,      parts.scores,  choice,
                      parts.objectness, parts.classes, inputSize};
  build.nameTensor(kBestBoxes, build.add(ops::SelectBoxes{parts.coding, kBestBoxCount}, inputs));
  build.nameTensor(kAllBoxes, build.add(ops::SelectBoxes{parts.coding}, inputs));
}

}  // namespace saker::dnn
