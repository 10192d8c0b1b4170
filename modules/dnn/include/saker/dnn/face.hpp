// The face models of OpenCV's objdetect. saker/dnn.hpp leaves them out, as the namespace cv has
// classes of these names. One thread at a time may use each.
#pragma once

#include <opencv2/core.hpp>
#include <vector>

#include "saker/dnn/export.hpp"

namespace saker::dnn {

/// For YuNet: the models with outputs `cls_8` to `kps_32`, and the older ones with `loc`, `conf`
/// and `iou`.
class SAKER_API FaceDetectorYN {
 public:
  /// The files are as for readNet, and the last two arguments are a Backend and a Target.
  static cv::Ptr<FaceDetectorYN> create(const cv::String& model, const cv::String& config,
                                        const cv::Size& input_size, float score_threshold = 0.9F,
                                        float nms_threshold = 0.3F, int top_k = 5000,
                                        int backend_id = 0, int target_id = 0);
  static cv::Ptr<FaceDetectorYN> create(const cv::String& framework,
                                        const std::vector<uchar>& bufferModel,
                                        const std::vector<uchar>& bufferConfig,
                                        const cv::Size& input_size, float score_threshold = 0.9F,
                                        float nms_threshold = 0.3F, int top_k = 5000,
                                        int backend_id = 0, int target_id = 0);
  virtual ~FaceDetectorYN();

  /// The size that images must have. They are not resized.
  virtual void setInputSize(const cv::Size& input_size) = 0;
  virtual cv::Size getInputSize() = 0;
  /// These three are as in NMSBoxes.
  virtual void setScoreThreshold(float score_threshold) = 0;
  virtual float getScoreThreshold() = 0;
  virtual void setNMSThreshold(float nms_threshold) = 0;
  virtual float getNMSThreshold() = 0;
  virtual void setTopK(int top_k) = 0;
  virtual int getTopK() = 0;

  /// Gives a row of 15 floats for each face in a BGR image, the best first: x, y, width and height;
  /// x and y of the right eye, the left eye, the nose, and the mouth's right and left corners; and
  /// the score. Returns 1, or 0 for an empty image.
  virtual int detect(cv::InputArray image, cv::OutputArray faces) = 0;
};

/// For SFace, and other networks that take an aligned face of 112x112 RGB pixels.
class SAKER_API FaceRecognizerSF {
 public:
  enum DisType { FR_COSINE = 0, FR_NORM_L2 = 1 };

  /// The files are as for readNet, and the last two arguments are a Backend and a Target.
  static cv::Ptr<FaceRecognizerSF> create(const cv::String& model, const cv::String& config,
                                          int backend_id = 0, int target_id = 0);
  static cv::Ptr<FaceRecognizerSF> create(const cv::String& framework,
                                          const std::vector<uchar>& bufferModel,
                                          const std::vector<uchar>& bufferConfig,
                                          int backend_id = 0, int target_id = 0);
  virtual ~FaceRecognizerSF();

  /// Turns, scales and crops the image, to bring the landmarks in a row of FaceDetectorYN::detect
  /// nearest to their standard places.
  virtual void alignCrop(cv::InputArray src_img, cv::InputArray face_box,
                         cv::OutputArray aligned_img) const = 0;
  /// The network's output for such a BGR crop.
  virtual void feature(cv::InputArray aligned_img, cv::OutputArray face_feature) = 0;
  /// The cosine of two features, or their distance at unit length. They are left as they are.
  virtual double match(cv::InputArray face_feature1, cv::InputArray face_feature2,
                       int dis_type = FR_COSINE) const = 0;
};

}  // namespace saker::dnn
