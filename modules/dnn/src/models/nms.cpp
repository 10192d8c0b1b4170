// Non-maximum suppression on the host.
#include "saker/dnn/nms.hpp"

#include <algorithm>
#include <numeric>
#include <opencv2/imgproc.hpp>
#if CV_VERSION_MAJOR >= 5
#include <opencv2/geometry.hpp>
#endif

#include "core/error.hpp"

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

float overlap(const cv::RotatedRect& first, const cv::RotatedRect& second) {
  std::vector<cv::Point2f> corners;
  const int kind = cv::rotatedRectangleIntersection(first, second, corners);
  if (kind == cv::INTERSECT_NONE || corners.empty()) return 0;
  if (kind == cv::INTERSECT_FULL) return 1;
  const auto shared = static_cast<float>(cv::contourArea(corners));
  return shared / (first.size.area() + second.size.area() - shared);
}

void checkSuppression(size_t boxes, size_t scores, float leastScore, float mostOverlap) {
  require(boxes == scores, "suppression was given ", boxes, " boxes and ", scores, " scores");
  require(leastScore >= 0 && mostOverlap >= 0, "suppression needs thresholds of at least 0, found ",
          leastScore, " and ", mostOverlap);
}

// Without `classes`, all boxes are of one.
template <class Box>
std::vector<int> survivorsOf(const std::vector<Box>& boxes, const std::vector<float>& scores,
                             const std::vector<int>* classes, float leastScore, float mostOverlap,
                             float eta, int candidates) {
  checkSuppression(boxes.size(), scores.size(), leastScore, mostOverlap);
  require(eta > 0, "suppression needs an eta over 0, found ", eta);
  std::vector<int> survivors;
  for (const int candidate : bestFirst(scores, leastScore, candidates)) {
    const auto isApart = [&](int kept) {
      return (classes != nullptr && (*classes)[candidate] != (*classes)[kept]) ||
             overlap(boxes[candidate], boxes[kept]) <= mostOverlap;
    };
    if (!std::ranges::all_of(survivors, isApart)) continue;
    survivors.push_back(candidate);
    if (eta < 1 && mostOverlap > 0.5F) mostOverlap *= eta;
  }
  return survivors;
}

}  // namespace

void NMSBoxes(const std::vector<cv::Rect2d>& bboxes, const std::vector<float>& scores,
              float score_threshold, float nms_threshold, std::vector<int>& indices, float eta,
              int top_k) {
  indices = survivorsOf(bboxes, scores, nullptr, score_threshold, nms_threshold, eta, top_k);
}

void NMSBoxes(const std::vector<cv::Rect>& bboxes, const std::vector<float>& scores,
              float score_threshold, float nms_threshold, std::vector<int>& indices, float eta,
              int top_k) {
  NMSBoxes(std::vector<cv::Rect2d>(bboxes.begin(), bboxes.end()), scores, score_threshold,
           nms_threshold, indices, eta, top_k);
}

void NMSBoxes(const std::vector<cv::RotatedRect>& bboxes, const std::vector<float>& scores,
              float score_threshold, float nms_threshold, std::vector<int>& indices, float eta,
              int top_k) {
  indices = survivorsOf(bboxes, scores, nullptr, score_threshold, nms_threshold, eta, top_k);
}

void NMSBoxesBatched(const std::vector<cv::Rect2d>& bboxes, const std::vector<float>& scores,
                     const std::vector<int>& class_ids, float score_threshold, float nms_threshold,
                     std::vector<int>& indices, float eta, int top_k) {
  require(bboxes.size() == class_ids.size(), "suppression was given ", bboxes.size(), " boxes and ",
          class_ids.size(), " classes");
  indices = survivorsOf(bboxes, scores, &class_ids, score_threshold, nms_threshold, eta, top_k);
}

void NMSBoxesBatched(const std::vector<cv::Rect>& bboxes, const std::vector<float>& scores,
                     const std::vector<int>& class_ids, float score_threshold, float nms_threshold,
                     std::vector<int>& indices, float eta, int top_k) {
  NMSBoxesBatched(std::vector<cv::Rect2d>(bboxes.begin(), bboxes.end()), scores, class_ids,
                  score_threshold, nms_threshold, indices, eta, top_k);
}

void softNMSBoxes(const std::vector<cv::Rect>& bboxes, const std::vector<float>& scores,
                  std::vector<float>& updated_scores, float score_threshold, float nms_threshold,
                  std::vector<int>& indices, size_t top_k, float sigma, SoftNMSMethod method) {
  checkSuppression(bboxes.size(), scores.size(), score_threshold, nms_threshold);
  const bool isLinear = method == SoftNMSMethod::SOFTNMS_LINEAR;
  require(isLinear || (method == SoftNMSMethod::SOFTNMS_GAUSSIAN && sigma > 0),
          "soft suppression is linear, or Gaussian with a sigma over 0");
  std::vector<float> current = scores;
  std::vector<int> waiting(scores.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  indices.clear();
  updated_scores.clear();
  while (top_k == 0 || indices.size() < top_k) {
    std::erase_if(waiting, [&](int box) { return !(current[box] >= score_threshold); });
    if (waiting.empty()) break;
    const int best = *std::ranges::max_element(waiting, {}, [&](int box) { return current[box]; });
    std::erase(waiting, best);
    indices.push_back(best);
    updated_scores.push_back(current[best]);
    for (const int other : waiting) {
      const float shared = overlap(cv::Rect2d(bboxes[best]), cv::Rect2d(bboxes[other]));
      if (!isLinear) {
        current[other] *= std::exp(-shared * shared / sigma);
      } else if (shared > nms_threshold) {
        current[other] *= 1 - shared;
      }
    }
  }
}

}  // namespace saker::dnn
