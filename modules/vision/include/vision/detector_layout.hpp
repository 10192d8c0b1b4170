// The forms that detectors' outputs take: telling them apart, and decoding each in the graph.
#pragma once

#include <functional>

#include "box_choice.hpp"
#include "graph/builder.hpp"

namespace saker {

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
  bool hasCorners = false;    // in a layout that has centres otherwise
  int64_t extraValues = 0;    // at the end of each box's: points, an angle or a mask's coefficients
  bool hasOwnLayers = false;  // the tensors come from DetectionOutput or Region layers
  // Of DetectionOutput layers: their places among the nodes, and the highest of their thresholds.
  std::vector<size_t> layers;
  float leastScore = 0;

  // Else boxes are in the blob's pixels.
  bool inFractions() const;
  // Absent where the outputs do not show it.
  std::optional<int64_t> classCount() const;
};

struct DetectorProbe {
  const Graph& graph;
  const std::vector<std::string>& outputs;
  CellPyramid cells;             // of the input size that `sized` is for
  std::function<Graph()> sized;  // by sizedGraph, which costs a pass
  int64_t images = 1;            // that `sized` is for
  int64_t extraValues = 0;
  // For errors: what names the layout, and what to do about values that are no scores.
  std::string_view layoutSetting = "setOutputLayout";
  std::string_view forOtherValues = "DetectionModel does not decode those: use predict";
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

// The IoU to suppress at; 0 for the heads that give one box for an object.
float usualOverlapOf(DetectorLayout layout);
// For what the graph did not show: fails where a box that was read has no probability as its score.
void checkScore(const DetectorOutputs& outputs, float score);

struct BoxOperands {
  BoxCoding coding = BoxCoding::Centre;
  Values inputs;                   // of SelectBoxes
  ValueId extraValues = kNoValue;  // [images, boxes, values]
};

// Appends those, and an input for the BoxChoice. Not for DetectionOutput, which needs none.
BoxOperands appendBoxOperands(Builder& build, const DetectorOutputs& outputs, ValueId image,
                              bool channelsLast);
// Takes the least score off DetectionOutput layers.
void stopLayersFiltering(Graph& graph, const DetectorOutputs& outputs);

// Reshapes to an axis for the images of that input, and then these sizes.
ValueId reshapePerImage(Builder& build, ValueId value, ValueId image, const Shape& sizes);
// Its nodes stand for the layer that computes `tensor`.
Builder builderAfter(Graph& graph, const std::string& tensor);
// Null for an input or a constant.
const Node* nodeThatWrites(const Graph& graph, ValueId value);

}  // namespace saker
