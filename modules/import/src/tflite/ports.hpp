// How callers see the tensors of a model's main graph.
#pragma once

#include "tflite/model_file.hpp"

namespace saker::tflite {

class Ports {
 public:
  explicit Ports(const Subgraph& graph);

  // The file's, unless that is empty or taken.
  const std::string& name(int64_t tensor) const { return names_[tensor]; }
  // Whether callers have the file's last axis at position 1.
  bool isMoved(int64_t tensor, int rank) const;

 private:
  std::vector<std::string> names_;
  std::vector<bool> isChannelsFirst_;  // already, in the file
  bool hasVolumes_;
};

}  // namespace saker::tflite
