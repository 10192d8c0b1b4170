// Overflow is looked for in every frame. Rounding is audited in the first ordinary frame, in the
// first flat one and in black ones that are made up.
#include "half/half_guard.hpp"

#include <algorithm>

#include "graph/ops/fused.hpp"
#include "half/magnitudes.hpp"
#include "half/rounding_audit.hpp"

namespace saker {
namespace {

constexpr double kMostError = 0.008;
// Later frames differ, and the estimate is rough, so a widened plan aims well under the limit.
constexpr double kAimedError = 0.0025;
constexpr double kAcceptedError = 0.005;
// After this many plans that did not help, all layers are widened.
constexpr int kMostRounds = 6;

PlanKey keyWith(const Executable& executable, std::shared_ptr<const WideLayers> wide) {
  PlanKey key = executable.key;
  key.wide = std::move(wide);
  return key;
}

WideLayers allLayers(std::string reason) { return {{}, std::move(reason)}; }

// Returns whether anything was new. Plans are told apart by the address of their layers.
bool join(std::shared_ptr<const WideLayers>& known, const WideLayers& more) {
  WideLayers both = known ? *known : WideLayers();
  if (!both.add(more)) return false;
  known = std::make_shared<const WideLayers>(std::move(both));
  return true;
}

std::string describe(const WideLayers& wide, const Plan& plan) {
  if (!wide.reasonForAll.empty()) return text("all layers, as ", wide.reasonForAll);
  const auto& [first, reason] = *wide.reasons.begin();
  const size_t others = wide.reasons.size() - 1;
  return text("layer '", plan.layers->at(first).name, "', as ", reason,
              others > 0 ? text(", and ", others, " more") : "");
}

}  // namespace

std::shared_ptr<const WideLayers> HalfGuard::begin(const std::vector<std::string>& outputs,
                                                   bool queued) {
  verdict_ = engine_.halfVerdicts().get(outputs);
  queued_ = queued;
  overflows_ = 0;
  // Only flat frames were audited so far, and one that was not waited for has turned out ordinary.
  if (!verdict_.auditedUsual && sampled_ && sampled_->isReached() && !detector_.isFlat()) {
    distrusts_ = true;
  }
  return layersFor(queued);
}

const std::shared_ptr<const WideLayers>& HalfGuard::layersFor(bool flat) const {
  return flat && verdict_.flat ? verdict_.flat : verdict_.usual;
}

bool HalfGuard::needsReview() const {
  return distrusts_ || !verdict_.probed || (verdict_.flatIsRisky && !verdict_.flat);
}

void HalfGuard::watch(const Frame& frame) {
  const bool isReviewed = !queued_ || needsReview();
  if (isReviewed) sampled_.reset();
  samples_ = !verdict_.auditedUsual || (verdict_.flatIsRisky && isReviewed);
  // The host may be about to read the samples of an earlier frame.
  if (!samples_ || (sampled_ && !sampled_->isReached())) return;
  detector_.sample(frame);
  if (isReviewed) return;
  sampled_ = resources_.mainStream().newFence();
  resources_.mainStream().mark(*sampled_);
}

std::shared_ptr<const Executable> HalfGuard::review(const Executable& executable,
                                                    std::span<const Array> inputs,
                                                    bool overflowed) {
  if (!isAllWide(executable)) {
    if (overflowed) return afterOverflow(executable, inputs);
    if (samples_) audit(executable, inputs);
    const auto& wanted = layersFor(queued_ || (samples_ && detector_.isFlat()));
    if (wanted != executable.key.wide) return engine_.executable(keyWith(executable, wanted));
  } else if (executable.key.wide == verdict_.usual && !verdict_.auditedUsual) {
    note(executable, [](HalfVerdict& verdict) { verdict.probed = verdict.auditedUsual = true; });
  }
  distrusts_ = false;
  return nullptr;
}

// Float32 shows all the layers with large values at once. What it cannot show, such as sums that
// overflow before a fused epilogue shrinks them, is then found where the infinities begin.
std::shared_ptr<const Executable> HalfGuard::afterOverflow(const Executable& executable,
                                                           std::span<const Array> inputs) {
  const bool wasForFlat = verdict_.flat && executable.key.wide == verdict_.flat;
  const auto next = [&] {
    return engine_.executable(keyWith(executable, layersFor(wasForFlat || queued_)));
  };
  if (overflows_++ == 0) {
    std::shared_ptr<const Executable> wide = allWide_;
    if (!wide || keyWith(*wide, executable.key.wide) != executable.key) {
      const auto all = std::make_shared<const WideLayers>(allLayers("the frame is not finite"));
      wide = engine_.trial(keyWith(executable, all));
    }
    RangeSurvey survey = surveyRanges(*wide, resources_, inputs);
    // Such a frame says nothing about those to come.
    if (survey.isFramesOwn) return allWide_ = wide;
    survey.tooLarge.add(survey.notFinite);
    keep(executable, survey.tooLarge, false);
    if (layersFor(wasForFlat) != executable.key.wide) return next();
  }
  RangeSurvey survey = surveyRanges(executable, resources_, inputs);
  survey.notFinite.add(survey.tooLarge);
  keep(executable, survey.notFinite, false);
  if (overflows_ > kMostRounds || layersFor(wasForFlat) == executable.key.wide) {
    keep(executable, allLayers("half overflows in too many of them"), false);
  }
  return next();
}

void HalfGuard::audit(const Executable& running, std::span<const Array> inputs) {
  const bool isFlat = detector_.isFlat();
  const bool auditsUsual = !isFlat && !verdict_.auditedUsual;
  const auto auditsFlat = [&] {
    return !verdict_.probed || (isFlat && !verdict_.auditedFlat && !verdict_.flatIsRisky);
  };
  const auto widensFlat = [&] {
    return verdict_.flatIsRisky && !verdict_.flat && (isFlat || queued_);
  };
  if (!auditsUsual && !auditsFlat() && !widensFlat()) return;

  // Only stored values can be dithered, and a region keeps those between its layers to itself.
  const bool hasRegions = std::ranges::any_of(running.plan->steps, &Op::is<ops::Fused>, &Step::op);
  const auto unjoined = hasRegions ? engine_.trial(running.key) : nullptr;
  const Executable& executable = unjoined ? *unjoined : running;
  const Frames present{{inputs.begin(), inputs.end()}};
  if (auditsUsual) {
    keep(executable, layersToWiden(executable, present, false), false);
    note(executable, [](HalfVerdict& verdict) { verdict.auditedUsual = true; });
  }
  if (auditsFlat()) {
    const bool risky = (!verdict_.probed && spoils(executable, detector_.blackFrames(inputs))) ||
                       (isFlat && spoils(executable, present));
    note(executable, [&](HalfVerdict& verdict) {
      verdict.probed = true;
      verdict.auditedFlat |= isFlat;
      verdict.flatIsRisky |= risky;
    });
  }
  if (widensFlat()) {
    Frames frames = detector_.blackFrames(inputs);
    if (isFlat) frames.push_back(present.front());
    keep(executable, layersToWiden(executable, frames, true), true);
    note(executable, [](HalfVerdict& verdict) { verdict.flatIsRisky = verdict.flat != nullptr; });
  }
}

bool HalfGuard::spoils(const Executable& executable, const Frames& frames) const {
  return std::ranges::any_of(frames, [&](const std::vector<Array>& inputs) {
    RoundingAudit audit(executable, resources_, inputs, true);
    const double error = audit.error();
    logDebug(text("half's error on a flat frame is about ", error));
    return error > kMostError || !audit.attenuators().empty();
  });
}

WideLayers HalfGuard::layersToWiden(const Executable& executable, const Frames& frames,
                                    bool flat) const {
  const std::string reason = text(flat ? "a flat frame" : "the result", " magnifies its rounding");
  WideLayers found;
  std::shared_ptr<const Executable> trial;
  const bool hasBf16 = executable.key.wide && !executable.key.wide->inBf16.empty();
  for (int round = 0; round < kMostRounds; ++round) {
    bool isSpoilt = false;
    bool grew = false;
    for (const std::vector<Array>& inputs : frames) {
      RoundingAudit audit(trial ? *trial : executable, resources_, inputs, flat);
      const double error = audit.error();
      logDebug(text("half's error is about ", error, " with ", found.reasons.size(),
                    " more layers in float32"));
      grew |= found.add(audit.attenuators());
      if (error <= (trial || hasBf16 ? kAcceptedError : kMostError)) continue;
      isSpoilt = true;
      grew |= found.add(audit.culprits(kAimedError, reason));
    }
    if (!isSpoilt && !grew) return found;
    if (!grew) break;
    std::shared_ptr<const WideLayers> wide = executable.key.wide;
    join(wide, found);
    trial = engine_.trial(keyWith(executable, wide));
  }
  return allLayers("half's rounding spoils the result in too many of them");
}

void HalfGuard::keep(const Executable& executable, const WideLayers& wide, bool onlyForFlat) {
  if (wide.empty()) return;
  bool grew = false;
  note(executable, [&](HalfVerdict& verdict) {
    if (onlyForFlat && !verdict.flat) verdict.flat = verdict.usual;
    if (onlyForFlat || verdict.flat) grew |= join(verdict.flat, wide);
    if (!onlyForFlat) grew |= join(verdict.usual, wide);
    if (grew && !wide.inBf16.empty()) verdict.auditedUsual = verdict.auditedFlat = false;
  });
  if (grew && onlyForFlat) {
    logInfo(text("FP16 runs flat frames with float32 for ", describe(wide, *executable.plan)));
  } else if (grew) {
    const bool inBf16 = wide.inBf16.size() == wide.reasons.size() && wide.reasonForAll.empty();
    logWarning(text("FP16 now uses ", inBf16 ? "a wider range" : "float32", " for ",
                    describe(wide, *executable.plan)));
  }
}

void HalfGuard::note(const Executable& executable, const std::function<void(HalfVerdict&)>& edit) {
  verdict_ = engine_.halfVerdicts().change(executable.key.outputs, edit);
}

}  // namespace saker
