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
/// As in cv::dnn, a box that lies wholly inside another counts as an IoU of 1.
SAKER_API void NMSBoxes(const std::vector<cv::RotatedRect>& bboxes,
                        const std::vector<float>& scores, float score_threshold,
                        float nms_threshold, std::vector<int>& indices, float eta = 1.F,
                        int top_k = 0);

/// As NMSBoxes, but a box drops only boxes of its own class.
SAKER_API void NMSBoxesBatched(const std::vector<cv::Rect>& bboxes,
                               const std::vector<float>& scores, const std::vector<int>& class_ids,
                               float score_threshold, float nms_threshold,
                               std::vector<int>& indices, float eta = 1.F, int top_k = 0);
SAKER_API void NMSBoxesBatched(const std::vector<cv::Rect2d>& bboxes,
                               const std::vector<float>& scores, const std::vector<int>& class_ids,
                               float score_threshold, float nms_threshold,
                               std::vector<int>& indices, float eta = 1.F, int top_k = 0);

enum class SoftNMSMethod {
  SOFTNMS_LINEAR = 1,    ///< by 1 - IoU, where the IoU is over `nms_threshold`
  SOFTNMS_GAUSSIAN = 2,  ///< by exp(-IoU^2 / sigma)
};

/// Takes the best box and multiplies the others' scores as `method` says, until it has `top_k` (0
/// for no limit) or none scores at least `score_threshold`. `updated_scores` goes with `indices`.
SAKER_API void softNMSBoxes(const std::vector<cv::Rect>& bboxes, const std::vector<float>& scores,
                            std::vector<float>& updated_scores, float score_threshold,
                            float nms_threshold, std::vector<int>& indices, size_t top_k = 0,
                            float sigma = 0.5F,
                            SoftNMSMethod method = SoftNMSMethod::SOFTNMS_GAUSSIAN);

}  // namespace saker::dnn
