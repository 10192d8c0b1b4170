// Tells a detector's layout from its outputs' shapes and names, and from the ops that make them.
#include "vision/detector_layout.hpp"

#include <algorithm>

#include "graph/ops/detection.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/views.hpp"
#include "vision/element_tracer.hpp"

namespace saker {
namespace {

struct LayoutName {
  std::string_view name;
  DetectorLayout layout;
  std::string_view form;
};

constexpr LayoutName kLayoutNames[] = {
    {"detection-output", DetectorLayout::DetectionOutput, "[1,1,boxes,7]"},
    {"region", DetectorLayout::Region, "[boxes,5+classes]"},
    {"yolov5", DetectorLayout::YoloV5, "one [1,boxes,5+classes]"},
    {"yolov8", DetectorLayout::YoloV8, "one [1,4+classes,boxes]"},
    {"yolov10", DetectorLayout::YoloV10, "one [1,boxes,6]"},
    {"yolo11", DetectorLayout::YoloV8, ""},
    {"yolox", DetectorLayout::Yolox, "one [1,cells,5+classes]"},
    {"detr", DetectorLayout::Detr, "logits [1,boxes,classes+1] and boxes [1,boxes,4]"},
    {"rt-detr", DetectorLayout::RtDetr,
     "one [1,boxes,4+classes] or [1,boxes,6]; logits and boxes; or scores, boxes and labels"},
};

const LayoutName& rowOfLayout(DetectorLayout layout) {
  return *std::ranges::find(kLayoutNames, layout, &LayoutName::layout);
}

std::string allLayoutNames() {
  std::string names;
  for (const LayoutName& row : kLayoutNames) names += text(names.empty() ? "" : ", ", row.name);
  return names;
}

// "yolov8 or yolo11".
std::string namesOfLayout(DetectorLayout layout) {
  std::string names;
  for (const LayoutName& row : kLayoutNames) {
    if (row.layout == layout) names += text(names.empty() ? "" : " or ", row.name);
  }
  return names;
}

using OutputList = std::vector<DetectorOutput>;

std::string describeOutputs(const OutputList& outputs) {
  std::string list;
  for (const DetectorOutput& output : outputs)
    list += text(list.empty() ? "'" : ", '", output.name, "' ", output.shape);
  return list;
}

// The node that computes a tensor's first or last part, behind any views and concats.
const Node* originOfPart(const Graph& graph, ValueId tensor, bool last) {
  const Node* node = nodeThatWrites(graph, tensor);
  while (node != nullptr && (isViewOp(node->op) || node->op.is<ops::Concat>())) {
    const bool takesLast = last && node->op.is<ops::Concat>();
    node = nodeThatWrites(graph, takesLast ? node->inputs.back() : node->inputs.front());
  }
  return node;
}

template <class T>
bool comesFrom(const Graph& graph, const std::string& tensor) {
  const Node* origin = originOfPart(graph, graph.findTensor(tensor).value, false);
  return origin != nullptr && origin->op.is<T>();
}

// Rows of a box, a score and a class have the shape of those with scores for two classes.
bool endsInAClass(const Graph& graph, const DetectorOutput& output) {
  if (output.shape.empty() || output.shape.back() != 6) return false;
  const Node* origin = originOfPart(graph, graph.findTensor(output.name).value, true);
  return origin != nullptr && origin->op.is<ops::Elementwise>() &&
         graph.info(origin->inputs[0]).type == DType::Int64;
}

// Where no axis counts the cells, the class scores show which way the table lies.
bool hasBoxesInColumns(const CellPyramid& cells, const Graph& sized, const DetectorOutput& table) {
  if (cells.hasCells(table.shape[2])) return true;
  if (cells.hasCells(table.shape[1])) return false;
  const ElementTracer tracer(sized);
  return table.shape[2] <= 4 || !tracer.factsOf(table.value, {0, 0, 4}).isProbability() ||
         tracer.factsOf(table.value, {0, 4, 0}).isProbability();
}

bool isDetections(const DetectorOutput& output) {
  const Shape& shape = output.shape;
  return shape.size() == 4 && shape[1] == 1 && shape[3] == ops::kDetectionColumns;
}

// Those with one of the words in their names, in the words' order; none unless each word has one.
OutputList byNames(const OutputList& outputs, std::initializer_list<std::string_view> words) {
  OutputList found;
  for (const std::string_view word : words) {
    const auto has = [&](const DetectorOutput& each) { return each.name.ends_with(word); };
    if (std::ranges::count_if(outputs, has) != 1) return {};
    found.push_back(*std::ranges::find_if(outputs, has));
  }
  return found;
}

bool isTable(const DetectorOutput& output) {
  return output.shape.size() == 3 && output.shape[0] == 1;
}

// Scores, boxes and maybe classes, where they are tensors of their own.
OutputList separateParts(const OutputList& outputs) {
  OutputList parts = byNames(outputs, {"scores", "boxes", "labels"});
  if (parts.empty()) parts = byNames(outputs, {"logits", "boxes"});
  if (parts.empty() && outputs.size() == 2 && std::ranges::all_of(outputs, isTable)) {
    parts = outputs;
    if (parts[1].shape[2] != 4) std::swap(parts[0], parts[1]);
    if (parts[0].shape[2] == 4) return {};
  }
  const bool fit = !parts.empty() && isTable(parts[1]) && parts[1].shape[2] == 4 &&
                   (parts.size() == 3 || (isTable(parts[0]) && parts[0].shape[2] > 0));
  return fit ? parts : OutputList();
}

std::optional<DetectorLayout> guessLayout(const DetectorProbe& probe, const OutputList& outputs) {
  if (std::ranges::all_of(outputs, isDetections)) return DetectorLayout::DetectionOutput;
  if (!separateParts(outputs).empty()) {
    if (samplesAGrid(probe.graph)) return DetectorLayout::RtDetr;
    if (!byNames(outputs, {"logits", "pred_boxes"}).empty()) return DetectorLayout::Detr;
  }
  if (outputs.size() != 1 || !isTable(outputs[0])) return {};
  const auto& [name, shape, value] = outputs[0];
  const bool hasCells = probe.cells.hasCells(shape[1]) || probe.cells.hasCells(shape[2]);
  if (!hasCells && samplesAGrid(probe.graph)) return DetectorLayout::RtDetr;
  if (endsInAClass(probe.graph, outputs[0])) return DetectorLayout::YoloV10;
  if (probe.cells.hasCells(shape[1])) {
    // Boxes that are decoded already may have an objectness after them, or not.
    const bool isRaw = comesFrom<ops::Conv>(probe.graph, name) && !probe.cells.hasCells(shape[2]);
    return isRaw ? std::optional(DetectorLayout::Yolox) : std::nullopt;
  }
  if (probe.cells.hasCells(shape[2])) return DetectorLayout::YoloV8;
  if (countsAnchors(probe.cells, shape[1])) return DetectorLayout::YoloV5;
  return {};
}

bool areOfLayout(const DetectorOutputs& outputs) {
  const auto allEndIn = [&](int64_t least, int64_t most) {
    return std::ranges::all_of(outputs.tensors, [&](const DetectorOutput& each) {
      const Shape& first = outputs.tensors[0].shape;
      return !each.shape.empty() && each.shape.back() == first.back() &&
             first.back() - outputs.extraValues >= least &&
             first.back() - outputs.extraValues <= most;
    });
  };
  const bool isOneTable = outputs.tensors.size() == 1 && isTable(outputs.tensors[0]);
  switch (outputs.layout) {
    case DetectorLayout::DetectionOutput:
      return std::ranges::all_of(outputs.tensors, isDetections);
    case DetectorLayout::Region:
      return (outputs.hasOwnLayers || outputs.tensors[0].shape.size() == 2) &&
             allEndIn(6, INT64_MAX);
    case DetectorLayout::YoloV5:
    case DetectorLayout::Yolox:
      return isOneTable && allEndIn(6, INT64_MAX);
    case DetectorLayout::YoloV8:
      return isOneTable &&
             outputs.tensors[0].shape[outputs.boxesAreColumns ? 1 : 2] > 4 + outputs.extraValues;
    case DetectorLayout::YoloV10:
      return isOneTable && allEndIn(6, 6);
    case DetectorLayout::Detr:
      return separateParts(outputs.tensors).size() == 2 && outputs.tensors[0].shape[2] > 1;
    case DetectorLayout::RtDetr:
      return (isOneTable && allEndIn(5, INT64_MAX)) || !separateParts(outputs.tensors).empty();
  }
  return false;
}

}  // namespace

DetectorLayout detectorLayoutNamed(std::string_view name) {
  const auto* row = std::ranges::find(kLayoutNames, name, &LayoutName::name);
  require(row != std::end(kLayoutNames), "no layout is named '", name, "'; the layouts are ",
          allLayoutNames());
  return row->layout;
}

std::string_view detectorLayoutName(DetectorLayout layout) { return rowOfLayout(layout).name; }

bool countsAnchors(const CellPyramid& cells, int64_t count) {
  constexpr int64_t kAnchorsPerCell = 3;
  return count % kAnchorsPerCell == 0 && cells.hasCells(count / kAnchorsPerCell);
}

bool samplesAGrid(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return node.op.is<ops::GridSample>(); });
}

void refuseLayout(const DetectorOutputs& outputs, std::string_view reason) {
  fail("the layout ", namesOfLayout(outputs.layout), " does not fit ",
       describeOutputs(outputs.tensors), ": ", reason);
}

bool DetectorOutputs::inFractions() const {
  return layout == DetectorLayout::DetectionOutput || layout == DetectorLayout::Region ||
         layout == DetectorLayout::Detr || (layout == DetectorLayout::RtDetr && tensors.size() < 3);
}

std::optional<int64_t> DetectorOutputs::classCount() const {
  const bool namesClasses =
      layout == DetectorLayout::DetectionOutput || layout == DetectorLayout::YoloV10 ||
      (layout == DetectorLayout::RtDetr && (hasClassColumn || tensors.size() == 3));
  if (namesClasses) return {};
  const int64_t width =
      (boxesAreColumns ? tensors[0].shape[1] : tensors[0].shape.back()) - extraValues;
  if (layout == DetectorLayout::Detr) return width - 1;
  if (layout == DetectorLayout::RtDetr && tensors.size() == 2) return width;
  return width - (layout == DetectorLayout::YoloV8 || layout == DetectorLayout::RtDetr ? 4 : 5);
}

float usualOverlapOf(DetectorLayout layout) {
  const bool givesMany = layout == DetectorLayout::Region || layout == DetectorLayout::YoloV5 ||
                         layout == DetectorLayout::YoloV8 || layout == DetectorLayout::Yolox;
  return givesMany ? 0.45F : 0;
}

// A network's own detection layers are what they say.
void checkScore(const DetectorOutputs& outputs, float score) {
  constexpr float kMostScore = 1.01F;  // 8 bits may round 1 up
  if (outputs.hasOwnLayers || score <= kMostScore) return;
  refuseLayout(outputs, text("read so, a box has the score ", score, ", expected at most 1"));
}

DetectorOutputs readDetectorOutputs(const DetectorProbe& probe,
                                    std::optional<DetectorLayout> named) {
  require(!probe.outputs.empty(), "the model declares no output: name one with setOutputNames");
  OutputList outputs;
  for (const std::string& name : probe.outputs) outputs.push_back({name});
  const auto allComeFrom = [&]<class T>(DetectorLayout layout, const T& /*op*/) {
    const auto isOne = [&](const std::string& name) { return comesFrom<T>(probe.graph, name); };
    return named.value_or(layout) == layout && std::ranges::all_of(probe.outputs, isOne);
  };
  if (allComeFrom(DetectorLayout::DetectionOutput, ops::DetectionOutput())) {
    DetectorOutputs result{.tensors = outputs, .hasOwnLayers = true};
    for (const std::string& name : probe.outputs) {
      const Node* layer = originOfPart(probe.graph, probe.graph.findTensor(name).value, false);
      result.layers.push_back(layer - probe.graph.nodes.data());
      result.leastScore =
          std::max(result.leastScore, layer->op.get<ops::DetectionOutput>().scoreThreshold);
    }
    return result;
  }
  const Graph sized = probe.sized();
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].value = sized.outputs[i].value;
    outputs[i].shape = sized.info(outputs[i].value).shape.value_or(Shape());
    // Each image's part has the layout.
    Shape& shape = outputs[i].shape;
    if (shape.size() > 1 && shape[0] == probe.images) shape[0] = 1;
  }
  const bool hasRegions = allComeFrom(DetectorLayout::Region, ops::Region());
  if (hasRegions) named = DetectorLayout::Region;

  // Older exports of YOLOv5 give each head's map too.
  const auto isHeadsMap = [](const DetectorOutput& output) { return output.shape.size() == 5; };
  if (!std::ranges::all_of(outputs, isHeadsMap)) std::erase_if(outputs, isHeadsMap);
  if (!named) named = guessLayout(probe, outputs);
  require(named.has_value(), "cannot tell how to read the detector's outputs, ",
          describeOutputs(outputs), ": name their layout with ", probe.layoutSetting, ", one of ",
          allLayoutNames());

  DetectorOutputs result{.layout = *named,
                         .tensors = outputs,
                         .extraValues = probe.extraValues,
                         .hasOwnLayers = hasRegions};
  result.hasClassColumn = endsInAClass(probe.graph, outputs[0]);
  if (named == DetectorLayout::Detr || named == DetectorLayout::RtDetr) {
    if (OutputList parts = separateParts(outputs); !parts.empty())
      result.tensors = std::move(parts);
  }
  if (named == DetectorLayout::YoloV8 && isTable(outputs[0])) {
    result.boxesAreColumns = hasBoxesInColumns(probe.cells, sized, outputs[0]);
  }
  require(areOfLayout(result), "the layout ", namesOfLayout(*named), " has the outputs ",
          rowOfLayout(*named).form, "; found ", describeOutputs(outputs));
  checkHead(result, probe, sized);
  return result;
}

}  // namespace saker
