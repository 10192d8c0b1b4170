// Shows results, on a photo and on the terminal.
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

// Blends the label's colour into the pixels where `where` is not 0.
void tint(cv::Mat image, const cv::Mat& where, int label);

// Labelled boxes, over the masks of those that have one.
void drawDetections(cv::Mat& image, const Detections& detections,
                    const std::vector<std::string>& classNames);
void printDetections(const Detections& detections, const std::vector<std::string>& classNames);

}  // namespace samples
