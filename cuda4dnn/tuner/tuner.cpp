// Chooses among each step's candidates by timing them, and remembers the choices.
#include "tuner/tuner.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "csl/check.hpp"
#include "environment.hpp"
#include "runtime/exit_gate.hpp"
#include "tuner/parallel.hpp"
#include "tuner/progress_meter.hpp"
#include "tuner/rehearsal.hpp"
#include "tuner/step_key.hpp"
#include "tuner/test_bed.hpp"
#include "tuner/untimed.hpp"

namespace saker::cuda {
namespace {

// Raised when candidates have to pass a new check, so that no earlier winner escapes it.
constexpr int kChecksRevision = 2;

constexpr size_t kMostContenders = 8;
constexpr double kContendingRatio = 1.35;
// A shorter plan stays in the caches, so its kernels run as they did alone.
constexpr size_t kFewestRehearsedSteps = 8;

// Roughly, of the time that tuning a plan takes. The rehearsal has the rest.
constexpr double kBuildingShare = 0.5;
constexpr double kTimingShare = 0.35;

// The kernels of one step that are still in the running, and why the others are not.
struct Field {
  std::vector<NamedKernel> kernels;
  std::string failures;

  void drop(const std::string& name, const std::string& reason) {
    logDebug(text("  ", name, " is dropped: ", reason));
    failures += text(failures.empty() ? ": " : "; ", name, ": ", reason);
  }

  void requireSome() const { require(!kernels.empty(), "no CUDA kernel takes it", failures); }
};

Field fieldOf(const Candidates& candidates, std::vector<Attempt> attempts) {
  Field field;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (attempts[i].kernel) {
      field.kernels.push_back({candidates[i].name, std::move(*attempts[i].kernel)});
    } else if (!attempts[i].failure.empty()) {
      field.drop(candidates[i].name, attempts[i].failure);
    }
  }
  return field;
}

void keepPreferred(Field& field, const std::string& preferred) {
  const auto isOther = [&](const NamedKernel& named) {
    return named.name.find(preferred) == std::string::npos;
  };
  if (!std::ranges::all_of(field.kernels, isOther)) std::erase_if(field.kernels, isOther);
}

// Where none is within the limit, those that exceed it least stay.
void keepWithin(Field& field, size_t limit) {
  const auto bytesOf = [](const NamedKernel& named) { return named.kernel.workspaceBytes; };
  limit = std::max(limit, bytesOf(*std::ranges::min_element(field.kernels, {}, bytesOf)));
  std::erase_if(field.kernels, [&](const NamedKernel& named) { return bytesOf(named) > limit; });
}

// A refused launch only rules its kernel out. A fault on the device ends all work in this process.
void keepLaunchable(Field& field, TestBed& bed) {
  std::erase_if(field.kernels, [&](const NamedKernel& named) {
    try {
      bed.queue(named.kernel);
    } catch (const std::exception& error) {
      field.drop(named.name, error.what());
      return true;
    }
    withContext([&] { return named.name; }, [&] { bed.stream().wait(); });
    return false;
  });
}

void keepThoseThatPassNanOn(Field& field, TestBed& bed) {
  std::erase_if(field.kernels, [&](const NamedKernel& named) {
    if (!named.kernel.mayLoseNan || bed.passesNanOn(named.kernel)) return false;
    field.drop(named.name, "its ReLU makes 0 of a NaN");
    return true;
  });
}

// The fastest kernel, then those close enough that they might win within a plan.
std::vector<NamedKernel> takeContenders(Field& field, TestBed& bed) {
  if (field.kernels.size() == 1) return std::move(field.kernels);
  const std::vector<double> times = timeKernels(bed, field.kernels);
  Ints ranking = identityPermutation(static_cast<int>(times.size()));
  std::ranges::stable_sort(ranking, {}, [&](int64_t i) { return times[i]; });
  std::vector<NamedKernel> contenders;
  for (const int64_t i : ranking) {
    logDebug(text("  ", field.kernels[i].name, ": ", std::round(times[i] * 100) / 100, " us"));
    if (contenders.size() < kMostContenders && times[i] <= times[ranking[0]] * kContendingRatio) {
      contenders.push_back(std::move(field.kernels[i]));
    }
  }
  return contenders;
}

std::vector<NamedKernel> tune(const Offer& offer, std::vector<Attempt> attempts, TestBed& bed,
                              const TuningSwitches& switches, size_t workspaceLimit) {
  logDebug(text("tuning ", offer.describe(), ": ", cuda::keyOf(*offer.step)));
  Field field = fieldOf(offer.candidates, std::move(attempts));
  field.requireSome();
  keepWithin(field, workspaceLimit);
  bed.arrange(*offer.step, field.kernels);
  bed.fillInputs();
  keepLaunchable(field, bed);
  keepThoseThatPassNanOn(field, bed);
  field.requireSome();
  if (switches.verify) verifyKernels(bed, field.kernels);
  keepPreferred(field, switches.preferred);
  if (!switches.times) field.kernels.resize(1);
  return takeContenders(field, bed);
}

Names namesOf(const std::vector<NamedKernel>& kernels) {
  Names names(kernels.size());
  std::ranges::transform(kernels, names.begin(), &NamedKernel::name);
  return names;
}

// `winners` has a name for each of the region's parts.
Candidate stepByStep(const Offer& region, std::span<const std::string> winners,
                     const PrepareOptions& options) {
  std::string name(kStepByStep);
  for (const std::string& winner : winners)
    name += text(name == kStepByStep ? ": " : ", ", winner.empty() ? "untimed" : winner);
  const auto build = [&region, &options,
                      names = Names(winners.begin(), winners.end())]() -> std::optional<Kernel> {
    std::vector<Kernel> kernels;
    for (size_t i = 0; i < names.size(); ++i) {
      const Candidates& candidates = region.parts[i].candidates;
      const auto winner = std::ranges::find(candidates, names[i], &Candidate::name);
      if (auto kernel = winner != candidates.end() ? winner->build() : std::nullopt) {
        kernels.push_back(std::move(*kernel));
      } else if (auto untimed = chooseUntimed(region.parts[i], {}, options)) {
        kernels.push_back(std::move(untimed->kernel));
      } else {
        return std::nullopt;
      }
    }
    return region.join(std::move(kernels));
  };
  return {name, build, BuildCost::Slight};
}

}  // namespace

// The choices for one list of offers. A step is open while its contest has no kernel.
class Tuner::Job {
 public:
  Job(Tuner& tuner, const std::vector<Offer>& offers, const PrepareOptions& options,
      ProgressMeter& meter, double share)
      : tuner_(tuner),
        offers_(offers),
        options_(options),
        record_(tuner.switches_.verify ? nullptr : options.record.get()),
        meter_(meter),
        share_(share),
        timing_(tuner.timing_, std::defer_lock) {
    for (const Offer& offer : offers) contests_.push_back({offer.step, keyOf(offer)});
  }

  std::vector<NamedKernel> run() {
    const bool tunes = options_.effort == Effort::Tune;
    const std::string planKey = keyOfPlan();
    if (!tunes) chooseWithoutTiming(planKey);
    const bool rehearses = tunes && !planKey.empty() && !buildPlansWinners(planKey);
    const size_t wanted = rehearses ? kMostContenders : 1;
    buildKnown(wanted);
    while (std::ranges::any_of(contests_, isOpen)) {
      // With the lock, look again: another thread may have tuned these steps meanwhile.
      if (timing_) {
        tuneOnePerKey([&](size_t step) { return isOpen(contests_[step]); });
      } else {
        timing_.lock();
      }
      buildKnown(wanted);
    }
    if (rehearses) rehearseIfPossible();
    meter_.finish();
    if (tunes) notePrecedents();
    warnOfExcess();
    std::vector<NamedKernel> chosen;
    chosen.reserve(contests_.size());
    for (Contest& contest : contests_) chosen.push_back(std::move(contest.kernels.front()));
    if (rehearses) remember(planKey, chosen);
    return chosen;
  }

  // Each step's best candidate, with no kernel built unless it has to be timed. A name is empty
  // where that is not known.
  Names winners() {
    const auto isUnknown = [&](size_t step) { return knownWinnerOf(step).empty(); };
    const Ints steps = identityPermutation(static_cast<int>(contests_.size()));
    if (options_.effort == Effort::Tune && std::ranges::any_of(steps, isUnknown)) {
      timing_.lock();
      tuneOnePerKey(isUnknown);
    }
    Names names;
    for (const int64_t step : steps) names.push_back(knownWinnerOf(step));
    return names;
  }

 private:
  std::string knownWinnerOf(size_t step) const {
    const std::string& key = contests_[step].key;
    if (key.empty()) return offers_[step].candidates.front().name;
    const Names names = tuner_.results_.find(key, record_);
    return names.empty() ? "" : names.front();
  }

  static bool isOpen(const Contest& contest) { return contest.kernels.empty(); }
  static bool isDynamic(const Contest& contest) { return contest.step->dynamic; }
  static int64_t outputCountOf(const Contest& contest) {
    return contest.step->outputs[0].layout.count();
  }

  // Empty where there is nothing to choose or to verify. With the candidates' names in the key, a
  // build that has new ones tunes again.
  std::string keyOf(const Offer& offer) const {
    if (offer.candidates.size() == 1 && !tuner_.switches_.verify) return {};
    std::string key = cuda::keyOf(*offer.step);
    if (options_.workspaceLimit != kNoWorkspaceLimit)
      key += text(" within ", options_.workspaceLimit);
    for (const Candidate& candidate : offer.candidates) key += text("\n", candidate.name);
    return key;
  }

  // Empty for steps that are not worth a rehearsal.
  std::string keyOfPlan() const {
    if (contests_.size() < kFewestRehearsedSteps || std::ranges::any_of(contests_, isDynamic)) {
      return {};
    }
    std::string key = "plan";
    for (const Contest& contest : contests_)
      key += text(" ", contest.step->op.name(), stableHash(contest.key));
    return key;
  }

  // A choice among the kernels that a passing failure happened to spare must not outlast it.
  void remember(const std::string& key, const std::vector<NamedKernel>& kernels) const {
    if (passingFailures() == earlierFailures_)
      tuner_.results_.store(key, namesOf(kernels), record_);
  }

  // Takes the lock if the plan is new.
  bool buildPlansWinners(const std::string& planKey) {
    Names winners = tuner_.results_.find(planKey, record_);
    if (winners.empty()) {
      timing_.lock();
      winners = tuner_.results_.find(planKey, record_);
    }
    if (winners.size() != contests_.size()) return false;
    build([&](size_t step) { return Names{winners[step]}; });
    return true;
  }

  void buildKnown(size_t wanted) {
    build([&](size_t step) {
      const std::string& key = contests_[step].key;
      if (key.empty()) return Names{offers_[step].candidates.front().name};
      Names names = tuner_.results_.find(key, record_);
      names.resize(std::min(names.size(), wanted));
      return names;
    });
  }

  // Builds the named candidates of each open step. If they all fail, it stays open.
  void build(const std::function<Names(size_t)>& namesFor) {
    std::vector<std::pair<size_t, Names>> work;
    for (size_t step = 0; step < contests_.size(); ++step) {
      Names names = isOpen(contests_[step]) ? namesFor(step) : Names();
      if (!names.empty()) work.emplace_back(step, std::move(names));
    }
    const auto buildStep = [&](size_t item) {
      const auto& [step, names] = work[item];
      const Candidates& candidates = offers_[step].candidates;
      for (const std::string& name : names) {
        const auto candidate = std::ranges::find(candidates, name, &Candidate::name);
        Attempt built = candidate == candidates.end() ? Attempt() : attempt(*candidate);
        if (built.kernel) contests_[step].kernels.push_back({name, std::move(*built.kernel)});
      }
    };
    forEachBuild(work.size(), buildStep);
  }

  void forEachBuild(size_t count, const std::function<void(size_t)>& work) const {
    // Those are prepared during a run, nearly always from kernels that are compiled already.
    if (std::ranges::all_of(contests_, isDynamic)) {
      for (size_t item = 0; item < count; ++item) work(item);
    } else {
      forEachInParallel(*tuner_.context_, count, work);
    }
  }

  // Empty for a step that cannot be found again at other shapes, or has no choice.
  std::string precedentKeyOf(const Contest& contest) const {
    const Step& step = *contest.step;
    if (record_ == nullptr || contest.key.empty() || step.layers.empty()) return {};
    return text("winner of ", step.op.name(), nameOf(step.precision),
                Ints(step.layers.begin(), step.layers.end()));
  }

  Precedent precedentOf(const Contest& contest) const {
    const std::string key = precedentKeyOf(contest);
    return nearestPrecedent(key.empty() ? Names() : record_->find(key), outputCountOf(contest));
  }

  void notePrecedents() const {
    if (passingFailures() != earlierFailures_) return;
    for (const Contest& contest : contests_) {
      const std::string key = precedentKeyOf(contest);
      if (key.empty()) continue;
      const Precedent precedent{contest.kernels.front().name, outputCountOf(contest)};
      record_->store(key, withPrecedent(record_->find(key), precedent));
    }
  }

  // A step for which nothing builds stays open, and tuning then says why.
  void chooseWithoutTiming(const std::string& planKey) {
    // These very sizes may have been tuned before, by another process too.
    const bool mayBeKnown = options_.effort == Effort::Reuse && !planKey.empty();
    const Names winners = mayBeKnown ? tuner_.results_.find(planKey, record_) : Names();
    if (winners.size() == contests_.size())
      build([&](size_t step) { return Names{winners[step]}; });
    // A step that was tuned at this size gets its winner again, and so its bits.
    build([&](size_t step) {
      const Contest& contest = contests_[step];
      const bool wasTuned = precedentOf(contest).outputCount == outputCountOf(contest);
      return wasTuned ? Names{knownWinnerOf(step)} : Names();
    });
    forEachBuild(contests_.size(), [&](size_t step) {
      if (!isOpen(contests_[step])) return;
      if (auto chosen = chooseUntimed(offers_[step], precedentOf(contests_[step]), options_)) {
        contests_[step].kernels.push_back(std::move(*chosen));
      }
    });
  }

  void warnOfExcess() const {
    if (options_.effort == Effort::Reuse) return;  // the tuned shape has had its warning
    for (size_t step = 0; step < contests_.size(); ++step) {
      const size_t bytes = contests_[step].kernels.front().kernel.workspaceBytes;
      if (bytes <= options_.workspaceLimit) continue;
      logWarning(text(offers_[step].describe(), " has no kernel within the workspace limit of ",
                      options_.workspaceLimit, " bytes, and takes ", bytes));
    }
  }

  std::vector<std::vector<Attempt>> attemptAll(const std::vector<size_t>& steps) {
    std::vector<std::vector<Attempt>> attempts;
    size_t most = 0;
    for (const size_t step : steps) {
      most = std::max(most, attempts.emplace_back(offers_[step].candidates.size()).size());
    }
    // Steps vary fastest, since one step's candidates share plans and weights and would queue up.
    forEachInParallel(*tuner_.context_, steps.size() * most, [&](size_t item) {
      if (meter_.isStopped()) return;
      const size_t i = item % steps.size();
      const size_t candidate = item / steps.size();
      if (candidate < attempts[i].size()) {
        attempts[i][candidate] = attempt(offers_[steps[i]].candidates[candidate]);
      }
      meter_.advance(share_ * kBuildingShare / static_cast<double>(steps.size() * most));
    });
    return attempts;
  }

  void tuneOnePerKey(const std::function<bool(size_t)>& isWanted) {
    std::vector<size_t> steps;
    std::unordered_set<std::string_view> keys;
    for (size_t step = 0; step < contests_.size(); ++step) {
      if (isWanted(step) && keys.insert(contests_[step].key).second) steps.push_back(step);
    }
    std::vector<std::vector<Attempt>> attempts = attemptAll(steps);
    TestBed bed(tuner_.context_);
    for (size_t i = 0; i < steps.size(); ++i) {
      const Offer& offer = offers_[steps[i]];
      Contest& contest = contests_[steps[i]];
      if (ExitGate* gate = tuner_.context_->exitGate()) gate->requireOpen();
      contest.kernels = withContext(offer.describe, [&] {
        return tune(offer, std::move(attempts[i]), bed, tuner_.switches_, options_.workspaceLimit);
      });
      if (!contest.key.empty()) remember(contest.key, contest.kernels);
      meter_.advance(share_ * kTimingShare / static_cast<double>(steps.size()));
    }
  }

  // The kernels are sound without it, so a lack of memory for it is no error.
  void rehearseIfPossible() {
    try {
      rehearse(tuner_.context_, contests_);
    } catch (const std::exception& error) {
      logInfo(text("the plan was not tuned as a whole: ", error.what()));
    }
  }

  Tuner& tuner_;
  const std::vector<Offer>& offers_;
  const PrepareOptions& options_;
  TuningRecord* record_;
  ProgressMeter& meter_;
  double share_;  // of all the work
  std::unique_lock<std::mutex> timing_;
  std::vector<Contest> contests_;
  int64_t earlierFailures_ = passingFailures();
};

Attempt attempt(const Candidate& candidate) {
  try {
    return {candidate.build(), {}};
  } catch (const std::exception& error) {
    return {std::nullopt, error.what()};
  }
}

size_t largestWorkspace(const std::vector<NamedKernel>& kernels) {
  size_t bytes = 0;
  for (const NamedKernel& named : kernels) bytes = std::max(bytes, named.kernel.workspaceBytes);
  return bytes;
}

TuningSwitches TuningSwitches::fromEnvironment() {
  const std::string verify = environmentVariable("SAKER_CUDA_VERIFY");
  return {environmentVariable("SAKER_CUDA_CANDIDATES"), !verify.empty() && verify != "0",
          verify != "untimed"};
}

Tuner::Tuner(std::shared_ptr<Context> context, TuningSwitches switches)
    : context_(std::move(context)),
      switches_(std::move(switches)),
      results_(switches_.verify ? nullptr : &context_->disk(),
               text("tuning ", kChecksRevision, " on ", context_->deviceName(), ", sm_",
                    context_->gpu().architecture, ", ", context_->gpu().multiprocessors,
                    " multiprocessors, ", libraryVersions(), ", preferring '", switches_.preferred,
                    "'\n")) {}

std::vector<NamedKernel> Tuner::choose(std::vector<Offer> offers, const PrepareOptions& options) {
  ProgressMeter meter(options.progress);
  std::vector<Offer> parts;
  for (const Offer& offer : offers)
    parts.insert(parts.end(), offer.parts.begin(), offer.parts.end());
  const double partsShare =
      static_cast<double>(parts.size()) / static_cast<double>(parts.size() + offers.size() + 1);
  const Names winners = Job(*this, parts, options, meter, partsShare).winners();
  std::span<const std::string> left(winners);
  for (Offer& offer : offers) {
    if (offer.parts.empty()) continue;
    offer.candidates.push_back(stepByStep(offer, left.first(offer.parts.size()), options));
    left = left.subspan(offer.parts.size());
  }
  return Job(*this, offers, options, meter, 1 - partsShare).run();
}

}  // namespace saker::cuda
