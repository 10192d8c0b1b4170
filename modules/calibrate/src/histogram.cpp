// Counting magnitudes, and the ways to choose where to clip them.
#include "calibrate/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace saker {
namespace {

constexpr size_t kBins = 4096;
constexpr size_t kMostThresholds = 256;

using Counts = std::span<const int64_t>;

double totalOf(Counts counts) {
  return static_cast<double>(std::accumulate(counts.begin(), counts.end(), int64_t{0}));
}

// Each of these gives or judges a threshold as the number of bins below it.
size_t binsHolding(Counts counts, double percentile) {
  double missing = totalOf(counts) * percentile / 100;
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    missing -= static_cast<double>(counts[bin]);
    if (missing <= 0) return bin + 1;
  }
  return counts.size();
}

// The Kullback-Leibler divergence between the clipped values and what `levels` can tell of the ones
// within the threshold.
double divergenceAt(Counts counts, size_t kept, size_t levels) {
  const double within = totalOf(counts.first(kept));
  const double clipped = totalOf(counts.subspan(kept));
  const auto found = [&](size_t bin) {
    return static_cast<double>(counts[bin]) + (bin + 1 == kept ? clipped : 0);
  };
  double divergence = 0;
  for (size_t level = 0; level < levels; ++level) {
    const size_t first = kept * level / levels;
    const size_t end = kept * (level + 1) / levels;
    double used = 0;
    for (size_t bin = first; bin < end; ++bin) used += found(bin) > 0 ? 1 : 0;
    // A last level that holds nothing but what was clipped counts as half a value.
    const double told = std::max(totalOf(counts.subspan(first, end - first)), 0.5);
    for (size_t bin = first; bin < end; ++bin) {
      const double share = found(bin) / (within + clipped);
      if (share > 0) divergence += share * std::log(share * used * within / told);
    }
  }
  return divergence;
}

double squaredErrorAt(Counts counts, size_t kept, size_t levels) {
  const double step = static_cast<double>(kept) / static_cast<double>(levels);
  double error = totalOf(counts.first(kept)) * step * step / 12;
  for (size_t bin = kept; bin < counts.size(); ++bin) {
    const double beyond = static_cast<double>(bin - kept) + 0.5;
    error += static_cast<double>(counts[bin]) * beyond * beyond;
  }
  return error;
}

// Never one below the median: the few values left there could be told apart perfectly.
size_t cheapestThreshold(Counts counts, size_t levels, double (*costAt)(Counts, size_t, size_t)) {
  const size_t stride = counts.size() / kMostThresholds + 1;
  const size_t fewest = std::max(levels, binsHolding(counts, 50));
  size_t best = counts.size();
  double least = HUGE_VAL;
  for (size_t kept = counts.size(); kept >= fewest; kept -= stride) {
    const double cost = costAt(counts, kept, levels);
    if (cost < least) {
      best = kept;
      least = cost;
    }
  }
  return best;
}

}  // namespace

void Histogram::widenTo(float magnitude) {
  if (binWidth_ == 0) {
    binWidth_ = std::ldexp(2.0, std::ilogb(magnitude)) / kBins;
    counts_.resize(kBins);
  }
  while (magnitude >= binWidth_ * kBins) {
    for (size_t bin = 0; bin < kBins; ++bin) {
      counts_[bin] = bin < kBins / 2 ? counts_[2 * bin] + counts_[2 * bin + 1] : 0;
    }
    binWidth_ *= 2;
  }
}

void Histogram::add(std::span<const float> values) {
  ValueRange seen = extremes_;
  for (const float value : values) {
    if (std::isfinite(value)) seen = {std::min(seen.low, value), std::max(seen.high, value)};
  }
  extremes_ = seen;
  const float largest = std::max(-seen.low, seen.high);
  if (largest == 0) return;
  widenTo(largest);
  const double perUnit = 1 / binWidth_;
  for (const float value : values) {
    const float magnitude = std::abs(value);
    if (magnitude <= largest)
      counts_[static_cast<int>(magnitude * perUnit)] += magnitude > 0 ? 1 : 0;
  }
}

ValueRange Histogram::range(RangeMethod method, double percentile) const {
  if (method == RangeMethod::MinMax || binWidth_ == 0) return extremes_;
  const Counts counts = Counts(counts_).first(binsHolding(counts_, 100));
  const size_t levels = extremes_.low < 0 ? 128 : 256;
  const size_t kept =
      method == RangeMethod::Percentile
          ? binsHolding(counts, percentile)
          : cheapestThreshold(counts, levels,
                              method == RangeMethod::Entropy ? divergenceAt : squaredErrorAt);
  const double threshold = static_cast<double>(kept) * binWidth_;
  return {static_cast<float>(std::max<double>(extremes_.low, -threshold)),
          static_cast<float>(std::min<double>(extremes_.high, threshold))};
}

}  // namespace saker
