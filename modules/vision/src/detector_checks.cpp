// Holds a layout against what the graph shows of a head. Many heads have each other's shapes.
#include <algorithm>

#include "vision/detector_layout.hpp"
#include "vision/element_tracer.hpp"

namespace saker {
namespace {

constexpr size_t kBoxValues = 4;

// Empty where there is none.
using Objection = std::string_view;

constexpr Objection kEndToEnd =
    "its rows look like those of an end-to-end export, with corners, a score and a class, whose "
    "layout is yolov10";
constexpr Objection kOtherValues =
    "it has other values beside its class scores, as that of a model for landmarks, poses, "
    "oriented boxes or masks has; ";
constexpr Objection kTransposed = "it has a column for each box, where the layout has a row";

// One table of boxes.
struct HeadFacts {
  const CellPyramid& cells;
  int64_t boxCount = 0;
  std::vector<ElementFacts> values;  // of the first box

  std::span<const ElementFacts> box() const { return std::span(values).first(kBoxValues); }
  std::span<const ElementFacts> rest() const { return std::span(values).subspan(kBoxValues); }
  bool hasABoxPerCell() const { return cells.hasCells(boxCount); }
  bool hasAnchors() const { return countsAnchors(cells, boxCount); }
  bool isDense() const { return hasABoxPerCell() || hasAnchors(); }
  bool isInFractions() const { return std::ranges::all_of(box(), &ElementFacts::isProbability); }
};

Objection objectionToScores(std::span<const ElementFacts> scores) {
  const auto isOther = [](const ElementFacts& each) {
    return !each.isProbability() && !each.isConstant();
  };
  if (scores.size() == 2 && scores[1].isWhole) return kEndToEnd;
  if (std::ranges::none_of(scores, isOther)) return {};
  if (std::ranges::any_of(scores, &ElementFacts::isProbability)) return kOtherValues;
  const bool areLogits = std::ranges::any_of(scores, &ElementFacts::isRaw);
  return areLogits ? "its scores are logits, with no sigmoid after their layer" : "";
}

// Of YOLOv5, YOLOX and YOLOv8, which score every class at every place.
Objection objectionToDenseHead(const HeadFacts& head, DetectorLayout layout) {
  const std::span rest = head.rest();
  if (const Objection objection = objectionToScores(rest); !objection.empty()) return objection;
  if (layout == DetectorLayout::Yolox) {
    const bool isDecoded = std::ranges::any_of(head.box(), &ElementFacts::isDecoded);
    return isDecoded ? "its boxes are decoded already, as in the layouts yolov5 and yolov8" : "";
  }
  if (head.isInFractions()) return "its boxes are fractions, as in the layout rt-detr";
  if (head.hasABoxPerCell() && std::ranges::all_of(head.box(), &ElementFacts::isRaw)) {
    return "its boxes come straight from a layer and are not decoded, as in the layout yolox";
  }
  // Without anchors, an objectness has a layer of its own or is a constant.
  const bool showsLayers = rest.size() > 1 && rest[1].layer != nullptr;
  const bool firstIsApart = showsLayers && rest[0].layer != rest[1].layer;
  if (layout == DetectorLayout::YoloV8) {
    const bool hasObjectness = firstIsApart || (head.hasAnchors() && !head.hasABoxPerCell());
    return hasObjectness ? "it has an objectness before its classes, as in the layout yolov5" : "";
  }
  if (head.hasABoxPerCell() && showsLayers && !firstIsApart &&
      head.box()[0].layer != rest[0].layer) {
    return "it has no objectness before its classes, as in the layout yolov8";
  }
  return rest.size() == 2 && !head.isDense() && !rest[1].isProbability() ? kEndToEnd : "";
}

Objection objectionToEndToEnd(const HeadFacts& head) {
  if (head.isInFractions()) return "its boxes are fractions, as in the layout rt-detr";
  const ElementFacts& label = head.values.back();
  const bool isScore = !label.isWhole && (label.isProbability() || head.isDense());
  return isScore ? "its last column is a score and no class, as in the layouts yolov5 and yolov8"
                 : objectionToScores(head.rest().first(1));
}

Objection objectionToDetr(const HeadFacts& head, bool samples) {
  const auto isPixel = [](const ElementFacts& each) {
    return each.isDecoded && !each.isProbability();
  };
  if (samples || head.isInFractions()) return {};
  if (head.rest().size() == 2) return kEndToEnd;
  const bool isYolos = head.isDense() || std::ranges::all_of(head.box(), isPixel);
  return isYolos ? "its boxes are in pixels, as in YOLO's layouts" : "";
}

Objection objectionTo(const DetectorOutputs& outputs, const DetectorProbe& probe,
                      const Graph& sized) {
  const ElementTracer tracer(sized);
  const bool isSeparate = outputs.tensors.size() == 2;
  const DetectorOutput& table = outputs.tensors.back();
  const int64_t boxCount = table.shape[outputs.boxesAreColumns ? 2 : 1];
  const int64_t width = table.shape[outputs.boxesAreColumns ? 1 : 2];
  HeadFacts head{probe.cells, boxCount};
  if (!head.isDense() && (probe.cells.hasCells(width) || countsAnchors(probe.cells, width)) &&
      width > boxCount) {
    return outputs.boxesAreColumns ? "it has an objectness before its classes, as in the layout "
                                     "yolov5"
                                   : kTransposed;
  }
  for (int64_t i = 0; i < width - outputs.extraValues; ++i) {
    head.values.push_back(
        tracer.factsOf(table.value, outputs.boxesAreColumns ? Ints{0, i, 0} : Ints{0, 0, i}));
  }
  if (outputs.layout == DetectorLayout::YoloV10) return objectionToEndToEnd(head);
  if (!outputs.inFractions()) {
    if (!outputs.boxesAreColumns && !head.values[kBoxValues].isProbability() && boxCount > 4 &&
        tracer.factsOf(table.value, {0, 4, 0}).isProbability()) {
      return kTransposed;
    }
    const Objection objection = objectionToDenseHead(head, outputs.layout);
    if (!objection.empty() || !outputs.boxesAreColumns || head.isDense()) return objection;
    // A head has more places than classes, so these are rows unless the graph shows the scores.
    if (width <= boxCount || head.values[kBoxValues].isProbability()) return {};
    return boxCount == 6 ? kEndToEnd : "it seems to have a row for each box, but no class scores";
  }
  if (isSeparate && tracer.factsOf(outputs.tensors[0].value, {0, 0, 0}).isProbability()) {
    return "it gives probabilities, where the layout has logits";
  }
  const Objection objection = objectionToDetr(head, samplesAGrid(probe.graph));
  if (!objection.empty() || isSeparate) return objection;
  return objectionToScores(outputs.hasClassColumn ? head.rest().first(1) : head.rest());
}

}  // namespace

void checkHead(const DetectorOutputs& outputs, const DetectorProbe& probe, const Graph& sized) {
  const bool hasTable = outputs.layout != DetectorLayout::DetectionOutput &&
                        outputs.layout != DetectorLayout::Region && outputs.tensors.size() < 3;
  if (!hasTable) return;
  const Objection objection = objectionTo(outputs, probe, sized);
  if (objection.empty()) return;
  refuseLayout(outputs, text(objection, objection == kOtherValues ? probe.forOtherValues : ""));
}

}  // namespace saker
