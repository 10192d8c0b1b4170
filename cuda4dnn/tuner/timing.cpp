// Times each of a step's kernels alone.
#include <algorithm>
#include <limits>

#include "tuner/stopwatch.hpp"
#include "tuner/test_bed.hpp"

namespace saker::cuda {
namespace {

constexpr int kRounds = 5;
// A kernel that is this much slower than the best so far gets no more rounds.
constexpr double kHopelessRatio = 1.4;

// Null for a kernel that cannot be captured.
std::unique_ptr<Stopwatch> stopwatchFor(TestBed& bed, const NamedKernel& named, int launches) {
  const auto once = [&] { bed.queue(named.kernel); };
  try {
    return std::make_unique<Stopwatch>(bed.stream(), once, [&] {
      for (int i = 0; i < launches; ++i) once();
    });
  } catch (const std::exception& error) {
    logDebug(text("  ", named.name, " cannot be captured: ", error.what()));
    return nullptr;
  }
}

}  // namespace

std::vector<double> timeKernels(TestBed& bed, const std::vector<NamedKernel>& kernels) {
  // Enough that the events' own microsecond or two hardly count.
  const auto launches = static_cast<int>(std::clamp(60 / leastMicroseconds(bed.step()), 2.0, 12.0));
  std::vector<std::unique_ptr<Stopwatch>> racing;
  racing.reserve(kernels.size());
  for (const NamedKernel& named : kernels) racing.push_back(stopwatchFor(bed, named, launches));

  std::vector<double> times(kernels.size(), std::numeric_limits<double>::infinity());
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& stopwatch : racing) {
      if (stopwatch) stopwatch->queue();
    }
    bed.stream().wait();
    for (size_t i = 0; i < racing.size(); ++i) {
      if (racing[i]) times[i] = std::min(times[i], racing[i]->microseconds() / launches);
    }
    // A graph's first run is the least steady, so more are spared after it.
    const double limit = std::ranges::min(times) * kHopelessRatio * (round == 0 ? 1.3 : 1);
    for (size_t i = 0; i < racing.size(); ++i) {
      if (times[i] > limit) racing[i].reset();
    }
  }
  return times;
}

}  // namespace saker::cuda
