// Shows results, on a photo and on the terminal.
#pragma once

#include "common/decoding.hpp"

namespace samples {

// Blends the label's colour into the pixels where `where` is not 0.
void tint(cv::Mat image, const cv::Mat& where, int label);

// Labelled boxes, over the masks of those that have one.
void drawDetections(cv::Mat& image, const Detections& detections,
                    const std::vector<std::string>& classNames);
void printDetections(const Detections& detections, const std::vector<std::string>& classNames);

}  // namespace samples
