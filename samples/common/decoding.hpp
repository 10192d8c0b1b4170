// Reads the boxes out of each kind of detector's outputs.
#pragma once

#include <opencv2/core.hpp>

namespace samples {

struct Detection {
  int label = 0;
  float score = 0;
  cv::Rect2d box;
  cv::Mat mask;  // probabilities that span the box, where the model gives them
};
using Detections = std::vector<Detection>;

// Gives the boxes that score over `threshold`, in the pixels of an input of `size`.
using Decoder = Detections (*)(const std::vector<cv::Mat>& outputs, cv::Size size, float threshold);

// [1, cells, 5 + classes]: centres and logarithmic sizes, in cells of strides 8, 16 and 32.
Detections decodeYolox(const std::vector<cv::Mat>& outputs, cv::Size size, float threshold);
// [1, 4 + classes, cells]: centres and sizes in pixels. YOLOv8 and YOLO11.
Detections decodeYolov8(const std::vector<cv::Mat>& outputs, cv::Size size, float threshold);
// Logits [1, queries, classes + 1] and boxes [1, queries, 4], centres and sizes as fractions.
Detections decodeDetr(const std::vector<cv::Mat>& outputs, cv::Size size, float threshold);
// Any number of [boxes, 5 + classes], centres and sizes as fractions.
Detections decodeRegion(const std::vector<cv::Mat>& outputs, cv::Size size, float threshold);
// [1, 1, boxes, 7] with corners as fractions, and maybe masks [boxes, classes, height, width].
Detections decodeDetectionOutput(const std::vector<cv::Mat>& outputs, cv::Size size,
                                 float threshold);
// The same with corners in pixels.
Detections decodePixelDetectionOutput(const std::vector<cv::Mat>& outputs, cv::Size size,
                                      float threshold);

// Within each class, drops the boxes that overlap a better one.
Detections suppress(const Detections& detections, float overlap);

}  // namespace samples
