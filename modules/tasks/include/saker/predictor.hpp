// From photos and video frames to classes, boxes, masks, poses and depth, in one call.
#pragma once

#include "saker/image.hpp"
#include "saker/inference.hpp"
#include "saker/prediction.hpp"

namespace saker {

enum class Task : uint8_t {
  Classify,
  Detect,
  Segment,  ///< boxes with a mask each
  Pose,     ///< boxes with points
  Obb,      ///< oriented boxes
  Semantic,
  Depth,
};

/// How an image is brought to the size of the network's input.
enum class Fit : uint8_t {
  Stretch,
  Letterbox,         ///< shrunk to fit, in the middle of a border
  LetterboxTopLeft,  ///< the same with the border right and below
  Crop,              ///< grown to cover the input, which shows its middle
  Cover,             ///< the same, but the input grows to show all; a fixed one is stretched to
};

enum class Interpolation : uint8_t {
  Linear,             ///< as cv::INTER_LINEAR, which skips pixels when it shrinks
  AntialiasedLinear,  ///< as Pillow's BILINEAR
  AntialiasedCubic,   ///< as Pillow's BICUBIC
};

/// The names are "classify", "detect", "segment", "pose", "obb", "semantic" and "depth".
SAKER_API std::string toString(Task task);
/// These throw for an unknown name, and list the known ones.
SAKER_API Task taskNamed(const std::string& name);
/// "stretch", "letterbox", "letterbox-top-left", "crop" or "cover".
SAKER_API Fit fitNamed(const std::string& name);
/// "linear", "antialiased-linear" or "antialiased-cubic".
SAKER_API Interpolation interpolationNamed(const std::string& name);

/// Each that is left alone is the family's usual one.
struct Thresholds {
  std::optional<float> score;  ///< that an object must exceed
  std::optional<float> iou;    ///< over which the better of two boxes suppresses the other
};

/// What is left alone comes from the model's metadata, from `preprocessor_config.json` and
/// `config.json` beside it, or from its family. Where none of them tells, the error names the
/// option.
struct PredictorOptions {
  std::optional<Task> task;
  /// Sets the layout of a detector's outputs and the usual preprocessing, such as "yolox" or
  /// "imagenet". The graph shows most detectors' families.
  std::string family;
  /// The same for a model whose family nothing shows. It counts last.
  std::string defaultFamily;
  /// The tensors to decode, in place of the declared outputs.
  std::vector<std::string> outputs;
  /// By class. Their number must be the model's.
  std::vector<std::string> classNames;

  std::optional<cv::Size> size;  ///< of the network's input
  std::optional<Fit> fit;
  std::optional<Interpolation> interpolation;
  /// That the network takes. RGB where only `mean` or `scale` is known.
  std::optional<ChannelOrder> channelOrder;
  /// The input is (pixel - mean) * scale, for pixels from 0 to 255 in the network's channel order.
  /// One number stands for all channels.
  std::optional<cv::Scalar> mean;
  std::optional<cv::Scalar> scale;

  Thresholds thresholds;
  /// Lets a box suppress those of other classes.
  bool suppressAcrossClasses = false;
  int maxObjects = 300;  ///< in one image
  /// The most images that go through the network together.
  int maxBatch = 16;

  /// Has the JSON files, or is a folder "onnx" in the one that has. Left empty: the model's.
  std::string configFolder;
};

/// A model with its preprocessing and decoding, which run on the engine's device. It never changes,
/// and any thread may use it. Copies are handles to one predictor.
class SAKER_API Predictor {
 public:
  /// Opens the model as Engine does, on a GPU if there is one.
  explicit Predictor(const std::string& model, const PredictorOptions& options = {},
                     const Options& engineOptions = {});
  explicit Predictor(const Engine& engine, const PredictorOptions& options = {});

  /// A prediction for each image, whatever their sizes and forms and wherever they lie. It waits,
  /// and comes after your work on the default streams. `thresholds` overrule the options'.
  std::vector<Prediction> operator()(const std::vector<Image>& images,
                                     const Thresholds& thresholds = {}) const;
  /// The same for one.
  Prediction predict(const Image& image, const Thresholds& thresholds = {}) const;

  Task task() const;
  /// With all that is known filled in.
  const PredictorOptions& options() const;
  const Engine& engine() const;
  /// The plan for so many images of that size, decoding included, as Engine::plan gives it.
  PlanInfo plan(cv::Size image, int count = 1, std::optional<Device> device = {}) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

/// A Predictor's first half, for running or calibrating any model on images. It needs no task.
class SAKER_API Preprocessor {
 public:
  explicit Preprocessor(const Engine& engine, const PredictorOptions& options = {});

  /// A tensor on the host for each of the model's inputs, from an image on the host.
  std::vector<Tensor> operator()(const Image& image) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Reads a list with one name a line, a synset file, a data set's YAML, JSON, CSV or a label map in
/// .pbtxt. A class that the file skips has an empty name. Where no such file exists, "coco",
/// "coco-91" and "voc" stand for those data sets' classes.
SAKER_API std::vector<std::string> readClassNames(const std::string& path);

}  // namespace saker
