// Models that find text in a frame, and that read it.
#pragma once

#include "saker/dnn/model.hpp"

namespace saker::dnn {

/// What the text detectors share. Results are in the frame's pixels, and may reach outside it.
class SAKER_API TextDetectionModel : public Model {
 public:
  /// Four corners for each piece of text: bottom left, top left, top right and bottom right.
  void detect(cv::InputArray frame, std::vector<std::vector<cv::Point>>& detections,
              std::vector<float>& confidences) const;
  void detect(cv::InputArray frame, std::vector<std::vector<cv::Point>>& detections) const;
  /// A rectangle around those corners, whose width runs along the text.
  void detectTextRectangles(cv::InputArray frame, std::vector<cv::RotatedRect>& detections,
                            std::vector<float>& confidences) const;
  void detectTextRectangles(cv::InputArray frame, std::vector<cv::RotatedRect>& detections) const;

 protected:
  TextDetectionModel() = default;
  explicit TextDetectionModel(const Net& network) : Model(network) {}
};

/// For EAST, whose outputs are scores [1,1,H,W] and geometry [1,5,H,W]: the distances from a cell
/// to its box's top, right, bottom and left, and the box's angle. The best box comes first.
class SAKER_API TextDetectionModel_EAST : public TextDetectionModel {
 public:
  TextDetectionModel_EAST();
  TextDetectionModel_EAST(const std::string& model, const std::string& config = "");
  TextDetectionModel_EAST(const Net& network);

  /// A box must score over this. The default is 0.5.
  TextDetectionModel_EAST& setConfidenceThreshold(float confThreshold);
  float getConfidenceThreshold() const;
  /// A box is dropped if its IoU with a better one is over this. The default is 0.
  TextDetectionModel_EAST& setNMSThreshold(float nmsThreshold);
  float getNMSThreshold() const;
};

/// For DB (differentiable binarization) and PaddleOCR's detectors, whose one output is the
/// probability of text at each pixel. A confidence is its mean over a region.
class SAKER_API TextDetectionModel_DB : public TextDetectionModel {
 public:
  TextDetectionModel_DB();
  TextDetectionModel_DB(const std::string& model, const std::string& config = "");
  TextDetectionModel_DB(const Net& network);

  /// Pixels over this make up the regions. The default is 0.3.
  TextDetectionModel_DB& setBinaryThreshold(float binaryThreshold);
  float getBinaryThreshold() const;
  /// The least confidence of a region. The default is 0.5.
  TextDetectionModel_DB& setPolygonThreshold(float polygonThreshold);
  float getPolygonThreshold() const;
  /// Each side of a box moves out by this times its area over its perimeter. The default is 2.
  TextDetectionModel_DB& setUnclipRatio(double unclipRatio);
  double getUnclipRatio() const;
  /// How many regions are looked at, from the bottom up. The default, 0, is all.
  TextDetectionModel_DB& setMaxCandidates(int maxCandidates);
  int getMaxCandidates() const;
};

/// For a network that is trained with CTC, such as CRNN. Its one output is [steps,1,classes] or
/// [1,steps,classes], of logits, log-probabilities or probabilities. Class 0 is the blank.
class SAKER_API TextRecognitionModel : public Model {
 public:
  TextRecognitionModel();
  TextRecognitionModel(const std::string& model, const std::string& config = "");
  TextRecognitionModel(const Net& network);

  /// "CTC-greedy", the default, or "CTC-prefix-beam-search".
  TextRecognitionModel& setDecodeType(const std::string& decodeType);
  const std::string& getDecodeType() const;
  /// The search keeps `beamSize` prefixes, by default 10, and tries each step's `vocPruneSize` best
  /// classes, or all for 0.
  TextRecognitionModel& setDecodeOptsCTCPrefixBeamSearch(int beamSize, int vocPruneSize = 0);

  /// The text of each class from 1 on. It may end early, but reading throws where a step's best
  /// class has no entry.
  TextRecognitionModel& setVocabulary(const std::vector<std::string>& vocabulary);
  const std::vector<std::string>& getVocabulary() const;

  /// The frame is one line of text.
  std::string recognize(cv::InputArray frame) const;
  /// A text for each cv::Rect, or for the whole frame if there is none.
  void recognize(cv::InputArray frame, cv::InputArrayOfArrays roiRects,
                 std::vector<std::string>& results) const;
};

}  // namespace saker::dnn
