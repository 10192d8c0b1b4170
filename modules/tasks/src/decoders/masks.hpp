// Draws masks on the device, at the size of their images, once their boxes are known.
#pragma once

#include "images/placement.hpp"
#include "runtime/context_impl.hpp"

namespace saker::tasks {

// From an image's pixels to the cells of a map, along x and y.
struct MaskGrid {
  cv::Vec2d start;  // of pixel 0
  cv::Vec2d step;
  cv::Vec2d least;  // the limits to the places that are sampled
  cv::Vec2d most;
  double bevel = 0;  // as MaskPatch's

  // For maps [...,H,W] that span the network's input, or a box in the image.
  static MaskGrid overBlob(const Placement& placement, const Shape& maps);
  static MaskGrid overBox(const cv::Rect2d& box, const Shape& maps);
};

// A mask is where the weighted sum of some maps is over a threshold.
struct MaskSource {
  int64_t firstMap = 0;
  std::span<const float> coefficients;  // as many for each mask, and there until it is drawn
  MaskGrid grid;
  float threshold = 0;
};

// The graph that MaskQueue runs. A run's size is fixed, and the boxes decide how many it takes.
std::shared_ptr<const Graph> makeMaskGraph();

// For one thread at a time.
class MaskQueue {
 public:
  // For the prediction's last object, within that part of the image.
  void add(Prediction& prediction, const cv::Rect2f& box, const MaskSource& source);
  // Gives those objects their masks. The context is one for makeMaskGraph.
  void draw(ContextImpl& context, Array maps);
  void clear() { waiting_.clear(); }

 private:
  struct Waiting {
    Prediction* prediction;
    size_t object;
    MaskSource source;
  };

  std::vector<Waiting> waiting_;
  Array patches_;
  std::map<size_t, std::vector<Array>> words_;  // by the size of the run
};

}  // namespace saker::tasks
