// Settles close races by timing a whole plan.
#include "tuner/rehearsal.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>

#include "compile/packing.hpp"
#include "stream.hpp"
#include "tuner/scratch.hpp"
#include "tuner/stopwatch.hpp"

namespace saker::cuda {
namespace {

constexpr std::chrono::milliseconds kBudget(1500);
constexpr size_t kMostPasses = 3;
constexpr int kRehearsalRounds = 7;
// Smaller gains are noise.
constexpr double kLeastGain = 3e-4;
// Memory counts a little: a workspace as large as the arena must save this share of the time.
constexpr double kPriceOfMemory = 0.05;

// One of the plan's buffers, as far as the steps tell.
struct Use {
  size_t bytes = 0;
  size_t firstStep = 0;
  size_t lastStep = 0;
  std::optional<DType> given;  // its type, if no step here writes it
  size_t offset = 0;
};

std::map<BufferId, Use> usesOf(const std::vector<Contest>& contests) {
  std::map<BufferId, Use> uses;
  for (size_t index = 0; index < contests.size(); ++index) {
    const auto note = [&](const Operand& operand, std::optional<DType> given) {
      if (operand.buffer == kNoBuffer) return;
      Use& use = uses.try_emplace(operand.buffer, Use{0, index, index, given}).first->second;
      const int64_t end = operand.offset + extentOf(operand.layout).from;
      use.bytes = std::max<size_t>(use.bytes, end * sizeOf(operand.layout.type));
      use.lastStep = index;
    };
    for (const Operand& input : contests[index].step->inputs) note(input, input.layout.type);
    for (const Operand& output : contests[index].step->outputs) note(output, std::nullopt);
  }
  return uses;
}

// Buffers share memory as they do in a real arena, since that decides what the cache still holds.
size_t placeByLifetime(std::map<BufferId, Use>& uses) {
  std::vector<Use*> all;
  std::vector<size_t> sizes;
  for (auto& [id, use] : uses) {
    all.push_back(&use);
    sizes.push_back(roundUp(static_cast<int64_t>(use.bytes), kBufferAlignment));
  }
  const Packing packing = packLargestFirst(sizes, [&](size_t a, size_t b) {
    const bool apart = all[a]->lastStep < all[b]->firstStep || all[b]->lastStep < all[a]->firstStep;
    return apart && !all[a]->given && !all[b]->given;
  });
  for (size_t i = 0; i < all.size(); ++i) all[i]->offset = packing.offsets[i];
  return packing.bytes;
}

class Stage {
 public:
  Stage(const std::shared_ptr<Context>& context, const std::vector<Contest>& contests)
      : contests_(contests), stream_(context), uses_(usesOf(contests)) {
    size_t workspaceBytes = 0;
    for (const Contest& contest : contests) {
      workspaceBytes = std::max(workspaceBytes, largestWorkspace(contest.kernels));
    }
    workspaceOffset_ = placeByLifetime(uses_);
    memory_ = context->allocator().allocate(workspaceOffset_ + workspaceBytes);
    SampleFiller filler;
    for (const auto& [id, use] : uses_) {
      if (use.given) filler.fill(stream_, at(use.offset), use.bytes, *use.given);
    }
    // Libraries want each kernel to have run before it is captured.
    for (const Contest& contest : contests) {
      for (const NamedKernel& named : contest.kernels) queue(*contest.step, named.kernel);
    }
    stream_.wait();
  }

  // The run's microseconds with each kernel of the contest in turn, in all steps of its key.
  std::vector<double> time(const Contest& varied) {
    std::vector<Stopwatch> stopwatches;
    stopwatches.reserve(varied.kernels.size());
    for (const NamedKernel& named : varied.kernels) {
      stopwatches.emplace_back(
          stream_, [] {}, [&] { queueAll(varied.key, named.name); });
    }
    std::vector<std::vector<double>> samples(stopwatches.size());
    for (int round = 0; round < kRehearsalRounds; ++round) {
      // The first to run after a pause is at a disadvantage, so they take turns.
      for (size_t i = 0; i < stopwatches.size(); ++i) {
        stopwatches[(i + round) % stopwatches.size()].queue();
      }
      stream_.wait();
      for (size_t i = 0; i < samples.size(); ++i)
        samples[i].push_back(stopwatches[i].microseconds());
    }
    std::vector<double> times;
    for (std::vector<double>& each : samples) {
      std::ranges::sort(each);
      times.push_back((each[1] + each[2] + each[3]) / 3);  // noise mostly adds time
    }
    return times;
  }

  // The workspace that the kernel needs beyond what other steps do, as a share of the arena.
  double addedMemory(const Contest& varied, const Kernel& kernel) const {
    size_t others = 0;
    for (const Contest& contest : contests_) {
      if (contest.key != varied.key)
        others = std::max(others, contest.kernels.front().kernel.workspaceBytes);
    }
    return static_cast<double>(std::max(kernel.workspaceBytes, others) - others) /
           static_cast<double>(std::max<size_t>(workspaceOffset_, 1));
  }

 private:
  std::byte* at(size_t offset) const { return static_cast<std::byte*>(memory_.get()) + offset; }

  void queue(const Step& step, const Kernel& kernel, std::span<const std::byte> upcoming = {}) {
    const auto addressOf = [&](const Operand& operand) {
      if (operand.buffer == kNoBuffer) return static_cast<std::byte*>(nullptr);
      return at(uses_.at(operand.buffer).offset + operand.offset * sizeOf(operand.layout.type));
    };
    std::vector<const void*> inputs(step.inputs.size());
    std::vector<void*> outputs(step.outputs.size());
    std::ranges::transform(step.inputs, inputs.begin(), addressOf);
    std::ranges::transform(step.outputs, outputs.begin(), addressOf);
    kernel.run({inputs, outputs, at(workspaceOffset_), &stream_, nullptr, nullptr, upcoming},
               stream_.get());
  }

  void queueAll(const std::string& key, const std::string& name) {
    std::vector<const Kernel*> kernels;
    std::vector<std::span<const std::byte>> weights;
    for (const Contest& contest : contests_) {
      const auto named = std::ranges::find(contest.kernels, name, &NamedKernel::name);
      const bool varied = contest.key == key && named != contest.kernels.end();
      kernels.push_back(varied ? &named->kernel : &contest.kernels.front().kernel);
      weights.push_back(kernels.back()->weights);
    }
    const auto upcoming = upcomingWeightsOf(weights);
    for (size_t i = 0; i < kernels.size(); ++i) queue(*contests_[i].step, *kernels[i], upcoming[i]);
  }

  const std::vector<Contest>& contests_;
  CudaStream stream_;
  std::map<BufferId, Use> uses_;
  size_t workspaceOffset_ = 0;
  Memory memory_;
};

// One contest for each key that has a choice.
std::vector<const Contest*> heaviestFirst(const std::vector<Contest>& contests) {
  std::map<std::string_view, double> weights;
  std::vector<const Contest*> open;
  for (const Contest& contest : contests) {
    if (contest.kernels.size() < 2) continue;
    if (!weights.contains(contest.key)) open.push_back(&contest);
    weights[contest.key] += leastMicroseconds(*contest.step);
  }
  std::ranges::stable_sort(open, std::greater(),
                           [&](const Contest* contest) { return weights[contest->key]; });
  return open;
}

void promote(std::vector<Contest>& contests, const std::string& key, const std::string& name) {
  for (Contest& contest : contests) {
    const auto named = std::ranges::find(contest.kernels, name, &NamedKernel::name);
    if (contest.key == key && named != contest.kernels.end()) std::swap(*named, contest.kernels[0]);
  }
}

// The name of the kernel with which the plan is fastest, unless that is the first.
std::optional<std::string> betterKernelOf(Stage& stage, const Contest& contest) {
  std::vector<double> times = stage.time(contest);
  std::string report = text("the whole plan by its ", contest.step->label, " to ",
                            contest.step->outputs[0].layout.shape, ":");
  for (size_t i = 0; i < times.size(); ++i) {
    report += text("  ", contest.kernels[i].name, " ", std::round(times[i] * 10) / 10, " us");
    times[i] *= 1 + kPriceOfMemory * stage.addedMemory(contest, contest.kernels[i].kernel);
  }
  logDebug(report);
  const size_t best = std::ranges::min_element(times) - times.begin();
  if (times[best] >= times[0] * (1 - kLeastGain)) return std::nullopt;
  return contest.kernels[best].name;
}

}  // namespace

void rehearse(const std::shared_ptr<Context>& context, std::vector<Contest>& contests) {
  const std::vector<const Contest*> open = heaviestFirst(contests);
  if (open.empty()) return;
  Stage stage(context, contests);
  const auto deadline = std::chrono::steady_clock::now() + kBudget;
  // What suits a step depends on its neighbours' kernels, so a change reopens the other races.
  size_t settled = 0;
  for (size_t turn = 0; turn < kMostPasses * open.size() && settled < open.size(); ++turn) {
    if (std::chrono::steady_clock::now() > deadline) break;
    const Contest& contest = *open[turn % open.size()];
    const std::optional<std::string> winner = betterKernelOf(stage, contest);
    if (winner) promote(contests, contest.key, *winner);
    settled = winner ? 1 : settled + 1;
  }
}

}  // namespace saker::cuda
