// Times steps with events on the device's own clock.
//
// An event between two kernels takes time itself and keeps them from overlapping. So each captured
// segment is timed twice, with events between its steps and with events only at its ends, and the
// difference is taken off its steps in equal parts. Its branches run in turn for both. What they
// save by running side by side is timed too, and taken off their own steps first.
#include "profiler.hpp"

#include <algorithm>

#include "graph/ops/movement.hpp"
#include "io_binding.hpp"

namespace saker {
namespace {

constexpr int kMostRuns = 15;
constexpr double kEnoughMilliseconds = 300;
// What is left at least of a step's measured time.
constexpr double kLeastShare = 0.1;

struct Interval {
  double start = 0;
  double length = 0;
};

// Takes `excess` off the lengths, equally as far as each can give. Returns what is left.
double shorten(std::vector<double*> lengths, double excess) {
  std::sort(lengths.begin(), lengths.end(), [](double* a, double* b) { return *a < *b; });
  for (size_t i = 0; i < lengths.size() && excess > 0; ++i) {
    const double part =
        std::min(excess / static_cast<double>(lengths.size() - i), *lengths[i] * (1 - kLeastShare));
    *lengths[i] -= part;
    excess -= part;
  }
  return excess;
}

class Profiler {
 public:
  Profiler(const Executable& executable, DeviceResources& resources, std::span<const Array> inputs,
           Device where)
      : executable_(executable),
        plan_(*executable.plan),
        resources_(resources),
        inputs_(inputs),
        where_(where) {}

  std::vector<StepTime> run() {
    Moments fine = measure(Timing::EveryStep);
    std::vector<Interval> steps = stepIntervals(fine);
    const auto isRecorded = [](const Executable::Segment& segment) { return segment.capturable; };
    if (std::any_of(executable_.segments.begin(), executable_.segments.end(), isRecorded)) {
      shortenTo(measure(Timing::SegmentsInTurn), steps, false);
    }
    if (std::ranges::any_of(plan_.steps, [](const Step& step) { return step.lane > 0; }))
      shortenTo(measure(Timing::Segments), steps, true);
    std::vector<StepTime> rows;
    if (sent_ > 0) rows.push_back(transferRow("Upload", sent_, {0, fine.inputsSent}));
    for (size_t i = 0; i < steps.size(); ++i) rows.push_back(stepRow(i, steps[i]));
    if (fetched_ > 0) {
      const double end = rows.empty() ? 0 : rows.back().startMs + rows.back().milliseconds;
      rows.push_back(transferRow("Download", fetched_, {end, fine.fetching}));
    }
    return rows;
  }

 private:
  enum class Timing : uint8_t { EveryStep, SegmentsInTurn, Segments };

  // In milliseconds from the start of a run.
  struct Moments {
    double inputsSent = 0;
    double fetching = 0;  // a length
    std::vector<double> before;
    std::vector<double> after;
    double total = 0;
  };

  bool overlaps(size_t step) const { return isStaticDownload(plan_, plan_.steps[step]); }

  std::vector<size_t> stepsInLine(const Executable::Segment& segment) const {
    std::vector<size_t> steps;
    for (size_t i = segment.begin; i < segment.end; ++i) {
      if (!overlaps(i)) steps.push_back(i);
    }
    return steps;
  }

  Event* newEvent() { return events_.emplace_back(resources_.mainStream().newEvent()).get(); }

  // Within a segment a step starts where the one before it ends.
  StepMarks newMarks(Timing timing) {
    const bool everyStep = timing == Timing::EveryStep;
    StepMarks marks{std::vector<Event*>(plan_.steps.size()),
                    std::vector<Event*>(plan_.steps.size()), timing != Timing::Segments};
    for (const Executable::Segment& segment : executable_.segments) {
      const std::vector<size_t> inLine = stepsInLine(segment);
      for (size_t i = segment.begin; i < segment.end; ++i) {
        if (overlaps(i) ? everyStep : i == inLine.front()) marks.before[i] = newEvent();
        if (everyStep || (!overlaps(i) && i == inLine.back())) marks.after[i] = newEvent();
      }
    }
    return marks;
  }

  // The run with the median total, of several after one to warm up.
  Moments measure(Timing timing) {
    const StepMarks marks = newMarks(timing);
    const std::array<Event*, 4> stages{newEvent(), newEvent(), newEvent(), newEvent()};
    const auto since = [&](const Event* event) {
      return event ? event->millisecondsSince(*stages[0]) : 0;
    };
    Stream& stream = resources_.mainStream();
    CapturedGraphs graphs;
    std::vector<Moments> runs;
    for (double spent = 0;
         runs.size() < 2 || (runs.size() <= kMostRuns && spent < kEnoughMilliseconds);) {
      IoBinding run(executable_, resources_, staging_, addresses_, inputs_, outputs_, where_);
      stream.mark(*stages[0]);
      sent_ = run.sendInputs();
      stream.mark(*stages[1]);
      execute(run.frame(), &graphs, &marks);
      stream.mark(*stages[2]);
      fetched_ = run.fetchOutputs();
      stream.mark(*stages[3]);
      resources_.wait();
      Moments& moments = runs.emplace_back(
          Moments{since(stages[1]), since(stages[3]) - since(stages[2]), {}, {}, since(stages[3])});
      for (const Event* event : marks.before) moments.before.push_back(since(event));
      for (const Event* event : marks.after) moments.after.push_back(since(event));
      spent += moments.total;
    }
    runs.erase(runs.begin());
    std::sort(runs.begin(), runs.end(),
              [](const auto& a, const auto& b) { return a.total < b.total; });
    return runs[runs.size() / 2];
  }

  std::vector<Interval> stepIntervals(const Moments& fine) const {
    std::vector<Interval> steps;
    for (const Executable::Segment& segment : executable_.segments) {
      std::optional<double> reached;
      for (size_t i = segment.begin; i < segment.end; ++i) {
        const double start = overlaps(i) || !reached ? fine.before[i] : *reached;
        steps.push_back({start, fine.after[i] - start});
        if (!overlaps(i)) reached = fine.after[i];
      }
    }
    return steps;
  }

  // Later steps move up by what earlier ones lose, so the rows still form one timeline.
  void shortenTo(const Moments& coarse, std::vector<Interval>& steps, bool branchesFirst) const {
    const std::vector<Interval> measured = steps;
    for (const Executable::Segment& segment : executable_.segments) {
      const std::vector<size_t> inLine = stepsInLine(segment);
      if (!segment.capturable || inLine.empty()) continue;
      std::vector<double*> lengths;
      std::vector<double*> ofBranches;
      double excess = coarse.before[inLine.front()] - coarse.after[inLine.back()];
      for (const size_t i : inLine) {
        lengths.push_back(&steps[i].length);
        if (branchesFirst && plan_.steps[i].lane > 0) ofBranches.push_back(&steps[i].length);
        excess += steps[i].length;
      }
      shorten(std::move(lengths), shorten(std::move(ofBranches), excess));
    }
    double saved = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      steps[i].start -= saved;
      saved += measured[i].length - steps[i].length;
    }
  }

  StepTime stepRow(size_t index, const Interval& interval) const {
    const Step& step = plan_.steps[index];
    const auto& primitive = executable_.primitives[index];
    const bool isTransfer = step.op.is<ops::Transfer>();
    const std::string kernel = isTransfer ? "copy" : "sized during the run";
    return {step.label,      primitive ? primitive->kernelName() : kernel,
            step.device,     isTransfer,
            overlaps(index), step.layers,
            interval.start,  interval.length,
            costOf(step),    step.wideReason};
  }

  static StepTime transferRow(std::string label, size_t bytes, const Interval& interval) {
    return {std::move(label),
            "copy",
            Device::Cuda,
            true,
            false,
            {},
            interval.start,
            interval.length,
            {0, static_cast<double>(bytes)}};
  }

  const Executable& executable_;
  const Plan& plan_;
  DeviceResources& resources_;
  std::span<const Array> inputs_;
  Device where_;
  std::vector<std::unique_ptr<Event>> events_;
  std::vector<Array> outputs_;
  Staging staging_;
  Addresses addresses_;
  size_t sent_ = 0;
  size_t fetched_ = 0;
};

}  // namespace

std::vector<StepTime> profileExecutable(const Executable& executable, DeviceResources& resources,
                                        std::span<const Array> inputs, Device where) {
  return Profiler(executable, resources, inputs, where).run();
}

}  // namespace saker
