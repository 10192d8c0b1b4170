// Times kernels as they will run: inside a CUDA graph, each right after another.
#include <algorithm>
#include <limits>

#include "tuner/test_bed.hpp"

namespace saker::cuda {
namespace {

constexpr int kRounds = 5;
// A kernel that is this much slower than the best so far gets no more rounds.
constexpr double kHopelessRatio = 1.25;
constexpr double kNever = std::numeric_limits<double>::infinity();

// Enough launches that the events' own microsecond or two hardly count, even on a fast card.
int launchesFor(const Step& step) {
  const StepCost cost = costOf(step);
  const double leastMicroseconds = std::max(cost.bytes / 3e6, cost.operations / 5e8);
  return static_cast<int>(std::clamp(60 / (leastMicroseconds + 1), 2.0, 12.0));
}

struct Trial {
  std::unique_ptr<Event> start;
  std::unique_ptr<Event> end;
  std::unique_ptr<Recording> recording;  // null once the kernel is out of the race
};

Trial recordTrial(TestBed& bed, const NamedKernel& named, int launches) {
  CudaStream& stream = bed.stream();
  Trial trial{stream.newEvent(), stream.newEvent()};
  try {
    trial.recording = stream.record([&] {
      bed.queue(named.kernel);  // fills the caches, and hides the start of the graph
      stream.mark(*trial.start);
      for (int i = 0; i < launches; ++i) bed.queue(named.kernel);
      stream.mark(*trial.end);
    });
  } catch (const std::exception& error) {
    logDebug(text("  ", named.name, " cannot be captured: ", error.what()));
  }
  return trial;
}

}  // namespace

std::vector<double> timeKernels(TestBed& bed, const std::vector<NamedKernel>& kernels) {
  const int launches = launchesFor(bed.step());
  std::vector<Trial> trials;
  trials.reserve(kernels.size());
  for (const NamedKernel& named : kernels) trials.push_back(recordTrial(bed, named, launches));

  std::vector<double> times(kernels.size(), kNever);
  for (int round = 0; round < kRounds; ++round) {
    for (const Trial& trial : trials) {
      if (trial.recording) bed.stream().replay(*trial.recording);
    }
    bed.stream().wait();
    for (size_t i = 0; i < trials.size(); ++i) {
      if (!trials[i].recording) continue;
      times[i] =
          std::min(times[i], 1e3 * trials[i].end->millisecondsSince(*trials[i].start) / launches);
    }
    // A graph's first run is the least steady, so more are spared after it.
    const double limit = std::ranges::min(times) * kHopelessRatio * (round == 0 ? 1.5 : 1);
    for (size_t i = 0; i < trials.size(); ++i) {
      if (times[i] > limit) trials[i].recording.reset();
    }
  }
  return times;
}

}  // namespace saker::cuda
