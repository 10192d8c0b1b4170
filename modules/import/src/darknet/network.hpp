// A Darknet network while its sections are added, one after another.
#pragma once

#include <array>

#include "darknet/model_files.hpp"
#include "import_builder.hpp"

namespace saker::darknet {

// What a section gives. The weights have no sizes of their own, so these follow the input size in
// the .cfg, though the graph takes any.
struct Features {
  ValueId value = kNoValue;
  int64_t channels = 0;
  std::array<int64_t, 2> nominalSize{};
  std::string name;
  bool isRead = false;
};

struct Filters {
  ValueId kernels = kNoValue;
  ValueId bias = kNoValue;
  std::optional<ImportBuilder::BatchNorm> statistics;
};

class Network {
 public:
  Network(Graph& graph, std::string_view weightsFile) : build(graph), weights(weightsFile) {}

  // Of the section being added, from 0 for the one after [net].
  int64_t index() const { return std::ssize(results) - 1; }
  // Of an earlier section that is given by its index or, if negative, by its distance.
  int64_t indexOf(int64_t reference) const;
  // That section's result, as an input of the next layer.
  Features read(int64_t reference);
  // As [N,C,H,W], which a [connected] section's result is not.
  ValueId imageOf(const Features& features);

  // A section is one or more layers, each of which replaces `now`.
  void begin(std::string name, std::string_view type);
  void beginNumbered(std::string_view prefix, std::string_view type);
  void finish(ValueId value, const Values& layerWeights = {});
  void finishSection();

  ValueId nextWeights(const Shape& shape) { return build.constant(weights.next(shape)); }

  ImportBuilder build;
  WeightReader weights;
  std::vector<Features> results;  // the input, then each section's
  Features now;
  std::map<int64_t, Filters> filters;  // by index, for the sections that share them

 private:
  std::vector<std::string> reads_;  // the tensors that the layer being added reads
};

}  // namespace saker::darknet
