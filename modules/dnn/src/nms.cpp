// Non-maximum suppression on the host.
#include "saker/dnn/nms.hpp"

#include <algorithm>

#include "graph/error.hpp"

namespace saker::dnn {
namespace {

std::vector<int> bestFirst(const std::vector<float>& scores, float threshold, int limit) {
  std::vector<int> order;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (scores[i] > threshold) order.push_back(static_cast<int>(i));
  }
  std::ranges::stable_sort(order, [&](int a, int b) { return scores[a] > scores[b]; });
  if (limit > 0 && limit < std::ssize(order)) order.resize(limit);
  return order;
}

// Rounded as in cv::dnn, so that an overlap at the threshold falls on the same side.
float overlap(const cv::Rect2d& first, const cv::Rect2d& second) {
  return 1 - static_cast<float>(cv::jaccardDistance(first, second));
}

}  // namespace

void NMSBoxes(const std::vector<cv::Rect2d>& bboxes, const std::vector<float>& scores,
              float score_threshold, float nms_threshold, std::vector<int>& indices, float eta,
              int top_k) {
  require(bboxes.size() == scores.size(), "NMSBoxes was given ", bboxes.size(), " boxes and ",
          scores.size(), " scores");
  require(score_threshold >= 0 && nms_threshold >= 0 && eta > 0,
          "NMSBoxes needs thresholds of at least 0 and an eta over 0, found ", score_threshold,
          ", ", nms_threshold, " and ", eta);
  indices.clear();
  for (const int candidate : bestFirst(scores, score_threshold, top_k)) {
    const auto isApart = [&](int kept) {
      return overlap(bboxes[candidate], bboxes[kept]) <= nms_threshold;
    };
    if (!std::ranges::all_of(indices, isApart)) continue;
    indices.push_back(candidate);
    if (eta < 1 && nms_threshold > 0.5F) nms_threshold *= eta;
  }
}

void NMSBoxes(const std::vector<cv::Rect>& bboxes, const std::vector<float>& scores,
              float score_threshold, float nms_threshold, std::vector<int>& indices, float eta,
              int top_k) {
  NMSBoxes(std::vector<cv::Rect2d>(bboxes.begin(), bboxes.end()), scores, score_threshold,
           nms_threshold, indices, eta, top_k);
}

}  // namespace saker::dnn
