// Lays the steps of each run on the GPU out in time, by rough durations, and keeps the lanes if
// they promise a gain.
#include "lanes.hpp"

#include <algorithm>
#include <map>

#include "durations.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/movement.hpp"

namespace saker {
namespace {

// Times are in microseconds, on a large card. A smaller one has relatively more to do in each step,
// and loses nothing by lanes.
constexpr double kCrossing = 0.5;     // from one lane to another
constexpr double kLeastShare = 0.01;  // that lanes must save, as they take memory
constexpr double kSpentSlack = 0.7;   // not all, as the durations are rough
// Longer work fills the card, so that nothing is gained by starting other such work beside it.
constexpr double kLongestBeside = 6;

// Transfers have a queue of their own, and a custom layer may count on the order.
bool mayHaveNeighbours(const Step& step) {
  return isCapturable(step) && !step.op.is<ops::Transfer>() && !step.op.is<ops::Custom>();
}

// Of each buffer, the last step in each lane that has done something to it.
using Accesses = std::map<BufferId, Milestone>;

class Timetable {
 public:
  // The first step stays alone, so that a run has one beginning.
  Timetable(Plan& plan, size_t first, size_t end) : plan_(plan), first_(first), end_(end) {
    for (size_t index = first; index < end; ++index) {
      for (const Operand& output : plan.steps[index].outputs) lastWriters_[output.buffer] = index;
    }
    findTails();
    finishes_.push_back(0);
    last_.fill(first);
    for (size_t index = first + 1; index < end; ++index) add(index);
  }

  bool pays() const { return inTurn_ - std::ranges::max(finishes_) > kLeastShare * inTurn_; }

  void withdraw() {
    for (size_t index = first_; index < end_; ++index) {
      plan_.steps[index].lane = 0;
      plan_.steps[index].after.clear();
    }
  }

 private:
  double finishOf(size_t step) const { return finishes_[step - first_]; }

  void findTails() {
    std::map<BufferId, double> ofReaders;
    tails_.resize(end_ - first_);
    for (size_t index = end_; --index > first_;) {
      const Step& step = plan_.steps[index];
      double& tail = tails_[index - first_];
      for (const Operand& output : step.outputs) tail = std::max(tail, ofReaders[output.buffer]);
      tail += kStepLatency + workOf(step);
      for (const Operand& input : step.inputs)
        ofReaders[input.buffer] = std::max(ofReaders[input.buffer], tail);
      longest_ = std::max(longest_, tail);
    }
  }

  // Branches that have time to spare take turns, and so can share their memory.
  size_t laneFor(size_t index, const Milestone& needs) const {
    size_t soonest = 0;
    for (size_t other = 1; other < kMostLanes; ++other) {
      if (startIn(other, needs) + kCrossing / 2 < startIn(soonest, needs)) soonest = other;
    }
    const double start = startIn(soonest, needs);
    const double slack = longest_ - tails_[index - first_] - start;
    for (size_t lane = 1; lane < soonest; ++lane) {
      if (startIn(lane, needs) - start <= kSpentSlack * slack) return lane;
    }
    return soonest;
  }

  // An element is written once, unless a step works in place. So the parts of a concat need no
  // order among them, but that an output is checked as a whole behind its last writer.
  Milestone needsOf(size_t index) {
    const Step& step = plan_.steps[index];
    Milestone needs;
    for (const Operand& input : step.inputs) needs.include(writes_[input.buffer]);
    for (const Operand& output : step.outputs) {
      if (step.worksInPlaceOf(output)) needs.include(reads_[output.buffer]);
      if (lastWriters_[output.buffer] == index &&
          std::ranges::count(plan_.outputs, output.buffer, &Operand::buffer) > 0)
        needs.include(writes_[output.buffer]);
    }
    return needs;
  }

  double startIn(size_t lane, const Milestone& needs) const {
    double start = finishOf(last_[lane]);
    for (size_t other = 0; other < kMostLanes; ++other) {
      if (other != lane && needs.steps[other] > 0)
        start = std::max(start, finishOf(needs.steps[other] - 1) + kCrossing);
    }
    return start;
  }

  void add(size_t index) {
    Step& step = plan_.steps[index];
    const Milestone needs = needsOf(index);
    const double work = workOf(step);
    const size_t lane = work <= kLongestBeside ? laneFor(index, needs) : 0;
    finishes_.push_back(startIn(lane, needs) + kStepLatency + work);
    inTurn_ += kStepLatency + work;
    step.lane = lane;
    std::vector<size_t> awaited{last_[lane]};
    for (const size_t steps : needs.steps) {
      if (steps > 0) awaited.push_back(steps - 1);
    }
    follow(index, awaited);
    last_[lane] = index;
    for (const Operand& input : step.inputs) reads_[input.buffer].include(plan_, index);
    for (const Operand& output : step.outputs) writes_[output.buffer].include(plan_, index);
  }

  // Leaves out the steps that are done before others of them start.
  void follow(size_t index, std::vector<size_t> awaited) {
    std::ranges::sort(awaited, std::greater());
    Milestone& reached = reached_[index];
    std::vector<size_t>& after = plan_.steps[index].after;
    for (const size_t step : awaited) {
      const bool isImplied =
          step == first_ ? !after.empty() : reached.steps[plan_.steps[step].lane] > step;
      if (isImplied) continue;
      after.push_back(step);
      reached.include(reached_[step]);
    }
    reached.include(plan_, index);
  }

  Plan& plan_;
  size_t first_;
  size_t end_;
  std::map<BufferId, size_t> lastWriters_;
  Accesses reads_;
  Accesses writes_;
  std::map<size_t, Milestone> reached_;  // when each step ends
  std::array<size_t, kMostLanes> last_{};
  std::vector<double> finishes_;
  std::vector<double> tails_;  // the longest way from each step's start to the end
  double longest_ = 0;
  double inTurn_ = 0;
};

}  // namespace

void Milestone::include(const Milestone& other) {
  for (size_t lane = 0; lane < kMostLanes; ++lane)
    steps[lane] = std::max(steps[lane], other.steps[lane]);
}

void Milestone::include(const Plan& plan, size_t step) {
  size_t& own = steps[plan.steps[step].lane];
  own = std::max(own, step + 1);
}

bool Milestone::includes(const Milestone& other) const {
  return std::ranges::equal(steps, other.steps, std::greater_equal());
}

void chooseLanes(Plan& plan) {
  for (size_t first = 0, end = 0; first < plan.steps.size(); first = std::max(end, first + 1)) {
    end = first;
    while (end < plan.steps.size() && mayHaveNeighbours(plan.steps[end])) ++end;
    if (end == first) continue;
    Timetable timetable(plan, first, end);
    if (!timetable.pays()) timetable.withdraw();
  }
}

std::vector<Milestone> startsOfSteps(const Plan& plan) {
  std::vector<Milestone> starts(plan.steps.size());
  for (size_t index = 0; index < starts.size(); ++index) {
    const std::vector<size_t>& after = plan.steps[index].after;
    if (after.empty()) starts[index].steps.fill(index);
    for (const size_t step : after) {
      starts[index].include(starts[step]);
      starts[index].include(plan, step);
    }
  }
  return starts;
}

}  // namespace saker
