// Finds the head behind the suppression that Ultralytics exports with `nms=True`.
#pragma once

#include "graph/graph.hpp"

namespace saker::tasks {

// That suppression is dozens of small steps, for one image, with sizes that depend on data.
// SelectBoxes gives the same boxes from the head's own table in two.
struct ExportedSuppression {
  std::string
      table;  // [images, 4 + classes + other values, boxes], with boxes as the output has them
  float leastScore = 0;
  float mostOverlap = 0;
  bool acrossClasses = false;
};

// Nothing unless the graph has that form.
std::optional<ExportedSuppression> findExportedSuppression(const Graph& graph,
                                                           const std::string& output);

}  // namespace saker::tasks
