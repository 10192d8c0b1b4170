// The forms that detectors' outputs take: telling them apart, and decoding each in the graph.
#pragma once

#include "box_choice.hpp"
#include "dnn/access.hpp"
#include "graph/builder.hpp"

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
  Shape shape;  // at some input size; empty for a DetectionOutput layer
};

struct DetectorOutputs {
  DetectorLayout layout = DetectorLayout::DetectionOutput;
  // One, or Region's several, or scores and boxes, or those and classes.
  std::vector<DetectorOutput> tensors;
  bool boxesAreColumns = false;
  bool hasClassColumn = false;

  // Else boxes are in the blob's pixels.
  bool inFractions() const;
};

struct DetectorProbe {
  const Graph& graph;
  const Names& outputs;
  CellPyramid cells;                           // of the input size that `shapes` are for
  std::function<std::vector<Shape>()> shapes;  // costs a compilation
};

// Fails where the outputs are not of the layout named, or could be of several.
DetectorOutputs readDetectorOutputs(const DetectorProbe& probe,
                                    std::optional<DetectorLayout> named);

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
