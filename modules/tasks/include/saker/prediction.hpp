// What a Predictor finds in an image, and its forms as JSON and as a picture.
#pragma once

#include <opencv2/core.hpp>
#include <string>
#include <vector>

#include "saker/types.hpp"

namespace saker {

/// Some pixels of an image, at a bit each.
struct SAKER_API Mask {
  /// The part of the image that holds them all.
  cv::Rect area;
  /// CV_8UC1, a row for each of the area's. Its column x is bit x % 8 of byte x / 8.
  cv::Mat bits;

  bool empty() const { return bits.empty(); }
  /// CV_8UC1 of the area's size: 255 in the mask, else 0.
  cv::Mat toMat() const;
  /// The same for the whole image, which has this size.
  cv::Mat toMat(cv::Size image) const;
  /// One polygon through the pixels at its edge, in the image's coordinates. Parts and holes are
  /// joined by lines that it runs along in both directions.
  std::vector<cv::Point> outline() const;
};

struct Keypoint {
  float x = 0;
  float y = 0;
  float score = 1;  ///< that it is visible; 1 from a model that does not say
};

/// Coordinates are in the image's pixels, and (0, 0) is the outer corner of the first.
struct Object {
  int classId = 0;
  std::string name;  ///< empty where the class has none
  float score = 0;
  /// Within the image. It is around an oriented box, and the whole image for Task::Classify.
  cv::Rect2f box;
  std::vector<Keypoint> points;      ///< of Task::Pose, within the image
  std::vector<cv::Point2f> corners;  ///< of Task::Obb: four, in order around the box
  Mask mask;                         ///< of Task::Segment and Task::Semantic
};

struct Prediction {
  cv::Size imageSize;
  /// The best first. Task::Classify has its five best classes. Task::Semantic has each class that
  /// occurs, with its share of the pixels as the score.
  std::vector<Object> objects;
  std::vector<float> scores;  ///< of Task::Classify: each class's probability
  cv::Mat classMap;           ///< of Task::Semantic: CV_32SC1 of the image's size
  cv::Mat depth;              ///< of Task::Depth: CV_32FC1 of that size, in the model's own unit
};

struct JsonOptions {
  /// Also gives each mask exactly, as `mask` in COCO's run-length form.
  bool runLengths = false;
};

/// One JSON object with `image`, `width`, `height` and `objects`, and `depth` with a depth map's
/// `min` and `max`. Each object has `class`, `score`, `box` as x1, y1, x2, y2 and, as the model has
/// them, `name`, `points` as x, y, score, `corners` and `outline`.
SAKER_API std::string toJson(const Prediction& prediction, const std::string& image,
                             const JsonOptions& options = {});

/// Draws it on its image, which is CV_8UC3 in BGR. A semantic class "background" is left bare.
SAKER_API void draw(const Prediction& prediction, cv::Mat& image);

}  // namespace saker
