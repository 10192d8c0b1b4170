// What takes a network's outputs to a Prediction: nodes that follow its own, and a little host
// code.
#pragma once

#include "decoders/masks.hpp"
#include "images/image_port.hpp"

namespace saker::tasks {

inline constexpr float kUsualScore = 0.25F;

// A model, to be looked at for an input of some size.
struct ModelProbe {
  const Graph& graph;
  const std::map<std::string, std::string>& metadata;
  const ImagePort& port;
  cv::Size size;

  Graph sized(const std::vector<std::string>& outputs) const;
  ValueId image() const { return graph.inputs[port.index].value; }
};

// The fetched tensors of a batch, and what is known of one of its images.
struct Fetched {
  std::span<const Array> tensors;
  int64_t images = 1;
  int64_t index = 0;
  const Placement& placement;
  const Thresholds& thresholds;  // with both known
  MaskQueue& masks;

  // The image's part of a tensor that has equal parts.
  template <class T>
  std::span<const T> part(size_t tensor) const {
    const size_t count = elementCount(tensors[tensor].shape) / images;
    return {static_cast<const T*>(tensors[tensor].memory.get()) + index * count, count};
  }
};

// It never changes, so threads share it.
class Decoder {
 public:
  virtual ~Decoder() = default;

  // Gives the values to fetch, and may add one float32 input.
  virtual Values appendHead(Builder& build) const = 0;
  // Of that input.
  virtual std::vector<float> parameters(cv::Size /*blob*/, const Thresholds& /*thresholds*/) const {
    return {};
  }
  virtual void read(const Fetched& fetched, Prediction& prediction) const = 0;

  // Whether the last value holds the maps that masks are drawn from, and so stays on the device.
  virtual bool hasMaskMaps() const { return false; }
  virtual int64_t mostImages() const { return INT64_MAX; }
  // Under this score, the model's own layers have to be told to keep more.
  virtual float leastScore() const { return 0; }
  virtual void keepAnyScore(Graph& /*graph*/) const {}
};

// The task and the family, as far as the graph shows them and the settings lack them.
void recognize(const ModelProbe& model, Settings& settings);

// Each completes the settings for its tasks, and checks the class names.
std::unique_ptr<Decoder> makeDecoder(const ModelProbe& model, Settings& settings);
std::unique_ptr<Decoder> makeClassDecoder(const ModelProbe& model, Settings& settings);
std::unique_ptr<Decoder> makeSemanticDecoder(const ModelProbe& model, Settings& settings);
std::unique_ptr<Decoder> makeDepthDecoder(const ModelProbe& model, Settings& settings);
std::unique_ptr<Decoder> makeDetectorDecoder(const ModelProbe& model, Settings& settings);
// For DetectionOutput layers. `masks` names those of TensorFlow's Mask R-CNN, or is empty.
std::unique_ptr<Decoder> makeLayerDecoder(const ModelProbe& model, Settings& settings,
                                          DetectorOutputs outputs, const std::string& masks);

// The outputs of torchvision's detectors, with a row for each object.
struct ObjectLists {
  std::string boxes;
  std::string labels;
  std::string scores;
  std::string masks;   // may be empty
  std::string points;  // likewise
};
std::optional<ObjectLists> objectListsIn(const Graph& sized);
std::unique_ptr<Decoder> makeListDecoder(Settings& settings, const ObjectLists& lists);

// A sized graph's output, with the declared shape where its rank depends on data.
Shape shapeOfOutput(const Graph& sized, size_t output);
ValueId floatsNamed(Builder& build, const std::string& tensor);
// From x, y and maybe a score for each, in the blob.
std::vector<Keypoint> pointsIn(std::span<const float> values, int64_t valuesEach,
                               const Placement& placement);
// Fails unless they are all finite.
void checkFinite(std::span<const float> values);

}  // namespace saker::tasks
