// The Layer objects that a Net has handed out.
#pragma once

#include <set>

#include "net/graph_editor.hpp"
#include "saker/dnn/layer.hpp"

namespace saker::dnn {

// A built-in layer's object holds a copy of its weights, since the graph's never change.
class LayerHandles {
 public:
  cv::Ptr<Layer> get(GraphEditor& editor, int id);
  void setBlob(GraphEditor& editor, int id, int index, const cv::Mat& blob);

  // Takes over what callers have changed in the blobs that they were lent.
  void adoptChanges(GraphEditor& editor) const;
  // Comparing weights is too slow for every forward.
  void endLoans() { lent_.clear(); }

 private:
  void adoptChangesOf(GraphEditor& editor, int id) const;

  std::map<int, cv::Ptr<Layer>> layers_;
  std::set<int> lent_;
};

// Fails unless the layer has such a blob.
void checkBlobIndex(const std::string& layer, int index, size_t count);

}  // namespace saker::dnn
