// Non-maximum suppression on the host.
#pragma once

#include <opencv2/core.hpp>
#include <vector>

#include "saker/dnn/export.hpp"

namespace saker::dnn {

/// Gives the indices of the boxes kept, by falling score and in input order on ties.
///
/// The candidates are the `top_k` best (0 for all) of the boxes that score over `score_threshold`.
/// One is dropped if its IoU with a kept box is over `nms_threshold`. With `eta` under 1, each kept
/// box multiplies that threshold by `eta` while it is over 0.5.
SAKER_API void NMSBoxes(const std::vector<cv::Rect>& bboxes, const std::vector<float>& scores,
                        float score_threshold, float nms_threshold, std::vector<int>& indices,
                        float eta = 1.F, int top_k = 0);
SAKER_API void NMSBoxes(const std::vector<cv::Rect2d>& bboxes, const std::vector<float>& scores,
                        float score_threshold, float nms_threshold, std::vector<int>& indices,
                        float eta = 1.F, int top_k = 0);

}  // namespace saker::dnn
