// Networks with their preprocessing and decoding: a frame goes in, and an answer comes out.
#pragma once

#include <utility>

#include "saker/dnn/net.hpp"

namespace saker::dnn {

/// A frame is a Mat, a UMat or an 8-bit cv::cuda::GpuMat, and reaches the network as by
/// Net::setInputImage. Copying a model gives a second handle to it. One thread at a time may use a
/// model, and calls that overlap throw; make one from Net::share() for each other thread.
class SAKER_API Model {
 public:
  Model();
  /// As readNet.
  Model(const cv::String& model, const cv::String& config = "");
  /// Keeps a handle to the network, whose settings go on to apply.
  Model(const Net& network);

  /// By default the size that the model declares. An input that is declared channels-last is fed
  /// so.
  Model& setInputSize(const cv::Size& size);
  Model& setInputSize(int width, int height) { return setInputSize(cv::Size(width, height)); }
  /// In the network's channel order.
  Model& setInputMean(const cv::Scalar& mean);
  /// One number stands for all channels.
  Model& setInputScale(const cv::Scalar& scale);
  Model& setInputCrop(bool crop);
  Model& setInputSwapRB(bool swapRB);
  /// Sets these five. An empty `size` stands for the declared one.
  void setInputParams(double scale = 1.0, const cv::Size& size = cv::Size(),
                      const cv::Scalar& mean = cv::Scalar(), bool swapRB = false,
                      bool crop = false);
  /// Sets all of the preprocessing, a letterbox too. An empty size stands for the declared one.
  void setInputParams(const Image2BlobParams& params);
  const Image2BlobParams& getInputParams() const;

  /// The tensors to compute. By default, Net::getUnconnectedOutLayersNames().
  Model& setOutputNames(const std::vector<cv::String>& outNames);
  /// Gives those tensors as they are.
  void predict(cv::InputArray frame, cv::OutputArrayOfArrays outs) const;

  Model& setPreferableBackend(Backend backendId);
  Model& setPreferableTarget(Target targetId);
  Model& enableWinograd(bool useWinograd);

  Net& getNetwork_() const;
  operator Net&() const { return getNetwork_(); }

  struct Impl;

 protected:
  std::shared_ptr<Impl> impl;
};

/// For a network with one output, a score for each class.
class SAKER_API ClassificationModel : public Model {
 public:
  ClassificationModel();
  ClassificationModel(const cv::String& model, const cv::String& config = "");
  ClassificationModel(const Net& network);

  /// Off by default. On, logits become probabilities; those from a softmax or a sigmoid stay.
  ClassificationModel& setEnableSoftmaxPostProcessing(bool enable);
  bool getEnableSoftmaxPostProcessing() const;

  /// The best class and its score.
  std::pair<int, float> classify(cv::InputArray frame);
  void classify(cv::InputArray frame, int& classId, float& conf);
};

/// For a network with one output: heat maps, channels-first or channels-last, or coordinates
/// [1, points, 2 to 5].
class SAKER_API KeypointsModel : public Model {
 public:
  KeypointsModel(const cv::String& model, const cv::String& config = "");
  KeypointsModel(const Net& network);

  /// Whether the last map is the background's, which gives no point. By default it is in OpenPose's
  /// models and not in COCO's 17; of other numbers of maps, it is if a quarter of it is high.
  KeypointsModel& setBackgroundMap(bool isLast);

  /// Each map's peak in the frame's pixels, or (-1, -1) unless it is over `thresh`. Coordinates are
  /// returned as the network gives them.
  std::vector<cv::Point2f> estimate(cv::InputArray frame, float thresh = 0.5F);
};

/// For a network whose first declared output, or the first of setOutputNames, scores each class at
/// each pixel, channels-first or channels-last.
class SAKER_API SegmentationModel : public Model {
 public:
  SegmentationModel(const cv::String& model, const cv::String& config = "");
  SegmentationModel(const Net& network);

  /// The best class of each of the output's pixels, as CV_8U. The network's device chooses it.
  /// One channel gives 1 where its probability is over 0.5 or its logit over 0, as the graph shows
  /// it to be, and else 0. An output that holds classes already is given as it is.
  void segment(cv::InputArray frame, cv::OutputArray mask);
};

/// For a detector. Its device decodes and suppresses, and only the boxes come back.
class SAKER_API DetectionModel : public Model {
 public:
  DetectionModel();
  DetectionModel(const cv::String& model, const cv::String& config = "");
  DetectionModel(const Net& network);

  /// How to read the outputs: "detection-output", "region", "yolov5", "yolov8", "yolov10",
  /// "yolo11", "yolox", "detr" or "rt-detr". With "", the default, the network tells.
  DetectionModel& setOutputLayout(const cv::String& layout);
  /// The layout that is set or that the network tells. Throws where it does not, as detect would.
  cv::String getOutputLayout() const;

  /// Off by default, when a box suppresses only those of its own class.
  DetectionModel& setNmsAcrossClasses(bool value);
  bool getNmsAcrossClasses() const;

  /// The boxes that score at least `confThreshold`, in the frame's pixels and inside it.
  ///
  /// A box is dropped if its IoU with a better one is over `nmsThreshold`, and 0 drops none.
  /// "detection-output" has suppressed by itself. It and "region" keep cv::dnn's order; the others
  /// give the best first. Thresholds and frame sizes may change from call to call at no cost.
  void detect(cv::InputArray frame, std::vector<int>& classIds, std::vector<float>& confidences,
              std::vector<cv::Rect>& boxes, float confThreshold, float nmsThreshold);
  /// The same with one box for an object: an `nmsThreshold` of 0.45 for "region", "yolov5",
  /// "yolov8", "yolo11" and "yolox", and of 0 for the layouts that need no suppression.
  void detect(cv::InputArray frame, std::vector<int>& classIds, std::vector<float>& confidences,
              std::vector<cv::Rect>& boxes, float confThreshold = 0.5F);
};

}  // namespace saker::dnn
