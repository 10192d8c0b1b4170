// Boxes, and greedy suppression among them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

namespace saker::cpu {

struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;

  static Box around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
  Box clipped(float right, float bottom) const {
    const auto limit = [](float value, float top) { return std::max(std::min(value, top), 0.0F); };
    return {limit(x1, right), limit(y1, bottom), limit(x2, right), limit(y2, bottom)};
  }
  // `extra` is 1 for boxes in pixels, whose second corner is inside.
  float area(float extra) const {
    return x2 < x1 || y2 < y1 ? 0 : (x2 - x1 + extra) * (y2 - y1 + extra);
  }
  float* writeTo(float* out) const {
    return std::ranges::copy(std::initializer_list<float>{x1, y1, x2, y2}, out).out;
  }
};

inline float overlapOf(const Box& a, const Box& b, float extra) {
  const Box common{std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2),
                   std::min(a.y2, b.y2)};
  const float shared = common.area(extra);
  return shared > 0 ? shared / (a.area(extra) + b.area(extra) - shared) : 0;
}

struct Candidate {
  float score = 0;
  int64_t label = 0;
  int64_t index = 0;
  Box box;
};
using Candidates = std::vector<Candidate>;

// Sorts the best `limit` to the front and drops the rest.
inline void keepBest(Candidates& candidates, size_t limit) {
  const auto end = candidates.begin() + static_cast<ptrdiff_t>(std::min(limit, candidates.size()));
  std::partial_sort(candidates.begin(), end, candidates.end(), [](const auto& a, const auto& b) {
    return std::tie(b.score, a.label, a.index) < std::tie(a.score, b.label, b.index);
  });
  candidates.erase(end, candidates.end());
}

// The first `limit` that no earlier survivor overlaps by more than the threshold.
inline Candidates suppress(const Candidates& sorted, float threshold, float extra, size_t limit) {
  Candidates kept;
  for (const Candidate& candidate : sorted) {
    if (kept.size() == limit) break;
    const auto covers = [&](const Candidate& earlier) {
      return overlapOf(earlier.box, candidate.box, extra) > threshold;
    };
    if (std::ranges::none_of(kept, covers)) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace saker::cpu
