// Chooses among each step's candidates by timing them, and remembers the choices.
#include "tuner/tuner.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <unordered_set>

#include "tuner/parallel.hpp"
#include "tuner/step_key.hpp"
#include "tuner/test_bed.hpp"

namespace saker::cuda {
namespace {

struct Attempt {
  std::optional<Kernel> kernel;
  std::string failure;  // empty too if the candidate does not apply
};

Attempt attempt(const Candidate& candidate) {
  try {
    return {candidate.build(), {}};
  } catch (const std::exception& error) {
    return {std::nullopt, error.what()};
  }
}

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

NamedKernel takeFastest(Field& field, TestBed& bed) {
  if (field.kernels.size() == 1) return std::move(field.kernels[0]);
  const std::vector<double> times = timeKernels(bed, field.kernels);
  const size_t best = std::ranges::min_element(times) - times.begin();
  for (size_t i = 0; i < times.size(); ++i) {
    logDebug(text(i == best ? "* " : "  ", field.kernels[i].name, ": ",
                  std::round(times[i] * 100) / 100, " us"));
  }
  return std::move(field.kernels[best]);
}

NamedKernel tune(const Offer& offer, std::vector<Attempt> attempts, TestBed& bed,
                 const TuningSwitches& switches) {
  logDebug(text("tuning ", offer.describe(), ": ", keyOf(*offer.step)));
  Field field = fieldOf(offer.candidates, std::move(attempts));
  field.requireSome();
  bed.arrange(*offer.step, field.kernels);
  bed.fillInputs();
  keepLaunchable(field, bed);
  field.requireSome();
  if (switches.verify) verifyKernels(bed, field.kernels);
  keepPreferred(field, switches.preferred);
  return takeFastest(field, bed);
}

std::string environmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

struct Tuner::Task {
  const Offer* offer = nullptr;
  std::string key;  // empty where there is nothing to choose or to verify
  std::optional<NamedKernel> chosen;
};

TuningSwitches TuningSwitches::fromEnvironment() {
  const std::string verify = environmentVariable("SAKER_CUDA_VERIFY");
  return {environmentVariable("SAKER_CUDA_CANDIDATES"), !verify.empty() && verify != "0"};
}

Tuner::Tuner(std::shared_ptr<Context> context, TuningSwitches switches)
    : context_(std::move(context)),
      switches_(std::move(switches)),
      setting_(text("tuning on ", context_->deviceName(), ", ", context_->gpu().multiprocessors,
                    " multiprocessors, ", libraryVersions(), ", preferring '", switches_.preferred,
                    "'\n")) {}

// With the candidates' names in the key, a build that has new ones tunes again.
std::string Tuner::keyOf(const Offer& offer) const {
  if (offer.candidates.size() == 1 && !switches_.verify) return {};
  std::string key = cuda::keyOf(*offer.step);
  for (const Candidate& candidate : offer.candidates) key += text("\n", candidate.name);
  return key;
}

std::optional<std::string> Tuner::recall(const std::string& key) {
  const std::lock_guard lock(memory_);
  if (const auto found = winners_.find(key); found != winners_.end()) return found->second;
  if (switches_.verify) return std::nullopt;
  std::optional<std::string> winner = context_->disk().find(setting_ + key);
  if (winner) winners_[key] = *winner;
  return winner;
}

void Tuner::remember(const std::string& key, const std::string& winner) {
  if (!switches_.verify) context_->disk().store(setting_ + key, winner);
  const std::lock_guard lock(memory_);
  winners_[key] = winner;
}

// Builds only the candidate that is alone or has won before. If it fails, its step is left to tune.
void Tuner::buildKnown(std::vector<Task>& tasks) {
  std::vector<std::pair<Task*, const Candidate*>> known;
  for (Task& task : tasks) {
    if (task.chosen) continue;
    const Candidates& candidates = task.offer->candidates;
    const std::optional<std::string> name =
        task.key.empty() ? candidates[0].name : recall(task.key);
    const auto candidate = std::ranges::find(candidates, name, &Candidate::name);
    if (candidate != candidates.end()) known.emplace_back(&task, &*candidate);
  }
  const auto build = [&](size_t i) {
    const auto [task, candidate] = known[i];
    Attempt built = attempt(*candidate);
    if (built.kernel) task->chosen = {candidate->name, std::move(*built.kernel)};
  };
  // Those are prepared during a run, from kernels that are compiled already.
  const auto isDynamic = [](const Task& task) { return task.offer->step->dynamic; };
  if (std::ranges::all_of(tasks, isDynamic)) {
    for (size_t i = 0; i < known.size(); ++i) build(i);
  } else {
    forEachInParallel(context_->device(), known.size(), build);
  }
}

void Tuner::tuneOnePerKey(std::vector<Task>& tasks) {
  std::vector<Task*> open;
  std::unordered_set<std::string_view> keys;
  std::vector<std::vector<Attempt>> attempts;
  size_t mostCandidates = 0;
  for (Task& task : tasks) {
    if (task.chosen || !keys.insert(task.key).second) continue;
    open.push_back(&task);
    mostCandidates =
        std::max(mostCandidates, attempts.emplace_back(task.offer->candidates.size()).size());
  }
  // Steps vary fastest, since one step's candidates share plans and weights and would queue up.
  forEachInParallel(context_->device(), open.size() * mostCandidates, [&](size_t i) {
    const size_t step = i % open.size();
    const size_t candidate = i / open.size();
    if (candidate >= attempts[step].size()) return;
    attempts[step][candidate] = attempt(open[step]->offer->candidates[candidate]);
  });

  const std::lock_guard lock(timing_);
  TestBed bed(context_);
  for (size_t i = 0; i < open.size(); ++i) {
    Task& task = *open[i];
    task.chosen = withContext(task.offer->describe, [&] {
      return tune(*task.offer, std::move(attempts[i]), bed, switches_);
    });
    if (!task.key.empty()) remember(task.key, task.chosen->name);
  }
}

std::vector<NamedKernel> Tuner::choose(const std::vector<Offer>& offers) {
  std::vector<Task> tasks;
  tasks.reserve(offers.size());
  for (const Offer& offer : offers) tasks.push_back({&offer, keyOf(offer)});
  const auto isOpen = [](const Task& task) { return !task.chosen; };
  buildKnown(tasks);
  while (std::ranges::any_of(tasks, isOpen)) {
    tuneOnePerKey(tasks);
    buildKnown(tasks);
  }
  std::vector<NamedKernel> chosen;
  chosen.reserve(tasks.size());
  for (Task& task : tasks) chosen.push_back(std::move(*task.chosen));
  return chosen;
}

}  // namespace saker::cuda
