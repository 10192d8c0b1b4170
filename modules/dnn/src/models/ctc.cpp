// Decoding of CTC. The search is that of Hannun et al. (2014), with no language model.
#include "models/ctc.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace saker::dnn {
namespace {

constexpr int kBlank = 0;
constexpr double kImpossible = -INFINITY;

double logSum(double first, double second) {
  const auto [low, high] = std::minmax(first, second);
  return low == kImpossible ? high : high + std::log1p(std::exp(low - high));
}

// The log-probability of the paths that spell a prefix, by how they end.
struct PathSums {
  double inBlank = kImpossible;
  double inClass = kImpossible;

  double total() const { return logSum(inBlank, inClass); }
};

struct Prefix {
  std::vector<int> classes;
  PathSums sums;
};

// A prefix of the beam, with one class more unless that is the blank. Few are kept, so the classes
// are copied only afterwards.
struct Continuation {
  size_t prefix = 0;
  int added = kBlank;
  PathSums sums;
};

// The places in the beam of the prefixes that are `parent` with one class more.
std::vector<size_t> childrenOf(const Prefix& parent, const std::vector<Prefix>& beam) {
  std::vector<size_t> children;
  for (size_t i = 0; i < beam.size(); ++i) {
    const std::vector<int>& classes = beam[i].classes;
    if (classes.size() == parent.classes.size() + 1 &&
        std::equal(parent.classes.begin(), parent.classes.end(), classes.begin())) {
      children.push_back(i);
    }
  }
  return children;
}

// Entry i is prefix i unchanged. Each sequence of classes has one entry.
std::vector<Continuation> continuationsOf(const std::vector<Prefix>& beam, const float* scores,
                                          const std::vector<int>& tried) {
  std::vector<Continuation> next;
  for (size_t i = 0; i < beam.size(); ++i) next.push_back({.prefix = i});
  const auto add = [](double& sum, double paths) { sum = logSum(sum, paths); };
  for (size_t i = 0; i < beam.size(); ++i) {
    const Prefix& prefix = beam[i];
    const double total = prefix.sums.total();
    const std::vector<size_t> children = childrenOf(prefix, beam);
    for (const int added : tried) {
      if (added == kBlank) {
        next[i].sums.inBlank = total + scores[kBlank];
        continue;
      }
      // A class counts twice only with a blank between.
      const bool repeats = !prefix.classes.empty() && prefix.classes.back() == added;
      if (repeats) add(next[i].sums.inClass, prefix.sums.inClass + scores[added]);
      const double longer = (repeats ? prefix.sums.inBlank : total) + scores[added];
      const auto known = std::ranges::find(
          children, added, [&](size_t child) { return beam[child].classes.back(); });
      if (known != children.end()) {
        add(next[*known].sums.inClass, longer);
      } else {
        next.push_back({i, added, {.inClass = longer}});
      }
    }
  }
  return next;
}

// The places of the `count` highest of `size` scores, from the highest down.
template <class ScoreOf>
std::vector<int> highestOf(int size, int count, const ScoreOf& scoreOf) {
  std::vector<int> places(size);
  std::iota(places.begin(), places.end(), 0);
  count = std::min(count, size);
  std::partial_sort(places.begin(), places.begin() + count, places.end(), [&](int a, int b) {
    return std::pair(scoreOf(a), b) > std::pair(scoreOf(b), a);
  });
  places.resize(count);
  return places;
}

}  // namespace

std::vector<int> bestPath(const cv::Mat1f& scores) {
  std::vector<int> path(scores.rows);
  for (int step = 0; step < scores.rows; ++step) {
    const float* row = scores[step];
    path[step] = static_cast<int>(std::max_element(row, row + scores.cols) - row);
  }
  return path;
}

std::vector<int> collapsePath(const std::vector<int>& path) {
  std::vector<int> classes;
  std::unique_copy(path.begin(), path.end(), std::back_inserter(classes));
  std::erase(classes, kBlank);
  return classes;
}

std::vector<int> searchPrefixes(const cv::Mat1f& logProbabilities, int beamSize, int classesTried) {
  std::vector<Prefix> beam{{.sums = {.inBlank = 0}}};
  for (int step = 0; step < logProbabilities.rows; ++step) {
    const float* scores = logProbabilities[step];
    const std::vector<Continuation> next = continuationsOf(
        beam, scores,
        highestOf(logProbabilities.cols, classesTried, [&](int i) { return scores[i]; }));
    std::vector<Prefix> kept;
    for (const int place : highestOf(static_cast<int>(next.size()), beamSize,
                                     [&](int i) { return next[i].sums.total(); })) {
      kept.push_back({beam[next[place].prefix].classes, next[place].sums});
      if (next[place].added != kBlank) kept.back().classes.push_back(next[place].added);
    }
    beam = std::move(kept);
  }
  return beam.front().classes;
}

}  // namespace saker::dnn
