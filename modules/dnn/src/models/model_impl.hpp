// What stands behind each of the Model classes.
#pragma once

#include <variant>

#include "net/net_impl.hpp"
#include "saker/dnn/model.hpp"
#include "vision/detector_layout.hpp"
#include "vision/image_input.hpp"
#include "vision/maps.hpp"

namespace saker::dnn {

struct DbSettings {
  float binaryThreshold = 0.3F;
  float polygonThreshold = 0.5F;
  double unclipRatio = 2;
  int maxCandidates = 0;
};

struct EastSettings {
  float confThreshold = 0.5F;
  float nmsThreshold = 0;
};

struct RecognizerSettings {
  std::string decodeType = "CTC-greedy";
  int beamSize = 10;
  int vocPruneSize = 0;
  std::vector<std::string> vocabulary;
};

struct Model::Impl {
  explicit Impl(const Net& network);

  detail::Access::NetImpl& network() const { return detail::Access::loaded(net); }
  // The image goes to the first input that is not one of those that hold its size.
  const GraphPort& imageInput();
  bool hasInput(std::string_view name);

  void setSize(cv::Size size);
  // Gives the frame's size.
  cv::Size setFrame(cv::InputArray frame);
  cv::Mat onlyOutput(cv::InputArray frame);
  // What `outputs` need for a blob of that size, with its shapes known and its constants folded.
  Graph sizedGraph(const Names& outputs, cv::Size size);
  void forgetOutputs();

  // From coordinates in which the blob measures `extent` to the pixels of a frame.
  BoxChoice mappingTo(cv::Size frame, cv::Size extent) const;

  Net net;
  Image2BlobParams params;
  cv::Size declaredSize;
  Names outputNames;
  bool outputsAreChosen = false;

  bool softmax = false;
  bool acrossClasses = false;
  std::optional<DetectorLayout> namedLayout;
  std::optional<bool> hasBackgroundMap;
  bool expectsManyBoxes = false;
  std::variant<DbSettings, EastSettings> textDetector;
  RecognizerSettings recognizer;

  // Worked out on first use.
  std::optional<DetectorOutputs> detectorOutputs;
  std::optional<SegmentCoding> segmentCoding;
  std::optional<int> heatMapAxis;
  std::optional<bool> givesProbabilities;
};

// The network, with that backend and target.
Net preferring(Net net, int backend, int target);

// Fails if it is empty or holds a NaN.
void checkOutput(const cv::Mat& output, const std::string& name);

}  // namespace saker::dnn
