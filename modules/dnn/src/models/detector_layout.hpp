// The forms that detectors' outputs take: telling them apart, and decoding each in the graph.
#pragma once

#include "box_choice.hpp"
#include "graph/builder.hpp"
#include "net/access.hpp"

namespace saker::dnn {

enum class DetectorLayout : uint8_t {
  DetectionOutput,
  Region,
  YoloV5,
  YoloV8,
  YoloV10,
  Yolox,
  Detr,
  RtDetr,
};

DetectorLayout detectorLayoutNamed(std::string_view name);
std::string_view detectorLayoutName(DetectorLayout layout);

struct DetectorOutput {
  std::string name;
  Shape shape;               // at some input size; empty for a DetectionOutput layer
  ValueId value = kNoValue;  // in the graph that is sized so
};

struct DetectorOutputs {
  DetectorLayout layout = DetectorLayout::DetectionOutput;
  // One, or Region's several, or scores and boxes, or those and classes.
  std::vector<DetectorOutput> tensors;
  bool boxesAreColumns = false;
  bool hasClassColumn = false;
  bool hasOwnLayers = false;  // the tensors come from DetectionOutput or Region layers
  // Of DetectionOutput layers: their places among the nodes, and the highest of their thresholds.
  std::vector<size_t> layers;
  float leastScore = 0;

  // Else boxes are in the blob's pixels.
  bool inFractions() const;
};

struct DetectorProbe {
  const Graph& graph;
  const Names& outputs;
  CellPyramid cells;             // of the input size that `sized` is for
  std::function<Graph()> sized;  // as Model::Impl::sizedGraph, which costs a pass
};

// Fails where the outputs are not of the layout named, or could be of several.
DetectorOutputs readDetectorOutputs(const DetectorProbe& probe,
                                    std::optional<DetectorLayout> named);

// Fails where the graph shows that outputs of the right shapes hold something else.
void checkHead(const DetectorOutputs& outputs, const DetectorProbe& probe, const Graph& sized);
[[noreturn]] void refuseLayout(const DetectorOutputs& outputs, std::string_view reason);

// Whether that is three boxes for each cell, as YOLOv5 has.
bool countsAnchors(const CellPyramid& cells, int64_t count);
// RT-DETR's attention does, and DETR's does not.
bool samplesAGrid(const Graph& graph);

// Two tensors of SelectBoxes' rows: few enough to fetch for each frame, and all.
inline constexpr const char* kBestBoxes = "saker/best boxes";
inline constexpr const char* kAllBoxes = "saker/all boxes";
inline constexpr int64_t kBestBoxCount = 1024;

// Appends those, and an input for the BoxChoice. Not for DetectionOutput, which needs none.
void appendBoxSelection(Graph& graph, const DetectorOutputs& outputs, const std::string& image,
                        bool channelsLast);

// Its nodes stand for the layer that computes `tensor`.
Builder builderAfter(Graph& graph, const std::string& tensor);
// Null for an input or a constant.
const Node* nodeThatWrites(const Graph& graph, ValueId value);

}  // namespace saker::dnn
