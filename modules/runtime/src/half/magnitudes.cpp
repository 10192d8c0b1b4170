// Measures each step's operands.
#include "half/magnitudes.hpp"

#include <algorithm>

#include "graph/ops/linear.hpp"
#include "half/step_kinds.hpp"
#include "half/trial_run.hpp"

namespace saker {
namespace {

// A quarter of half's range, so that a slightly brighter frame needs no other plan.
constexpr float kMostKeptInHalf = 0x1p14F;
// Layers with less of the arithmetic than this cost little in float32.
constexpr double kLeastShareForBf16 = 0.02;

class RangeObserver final : public StepObserver {
 public:
  explicit RangeObserver(DeviceResources& resources) : resources_(resources), meter_(resources) {
    resources.observer = this;
  }
  ~RangeObserver() override { resources_.observer = nullptr; }
  RangeObserver(const RangeObserver&) = delete;
  RangeObserver& operator=(const RangeObserver&) = delete;

  void before(const Frame& frame, const Step& step) override {
    isAudited_ = isAudited_ && isCapturable(step) && isContinuous(step);
    if (!computes(step)) return;
    read_ = meter_.of(frame, step.inputs);
    resources_.wait();
    resources_.takeFaults();
  }

  void after(const Frame& frame, const Step& step) override {
    if (!computes(step)) return;
    const Magnitude written = meter_.of(frame, step.outputs);
    resources_.wait();
    const Faults faults = resources_.takeFaults();
    const auto [found, lowest, end] = faults.badIndex;
    require(end == 0, "expected an index in [", lowest, ", ", end, "), found ", found);

    const double operations = costOf(step).operations;
    operations_ += operations;
    if (const float peak = std::max(read_.peak, written.peak); peak > kMostKeptInHalf) {
      // BF16 rounds eight times as much as half, which only the audit can answer for.
      WideLayers large;
      large.add(step.layers, "its values outgrow half");
      if (isAudited_) large.inBf16.insert(step.layers.begin(), step.layers.end());
      survey.tooLarge.add(large);
      largeOperations_ += operations;
    }
    const bool inHalf = step.precision == Precision::Fp16;
    const bool isFinite = read_.isFinite && written.isFinite && faults.notFinite == 0;
    if (!isFinite && (!inHalf || !spoilt_ || read_.isFinite)) {
      survey.notFinite.add(step.layers, inHalf ? "it overflows half" : "it holds infinities");
    }
    spoilt_ |= inHalf && !isFinite;
    if (inHalf || read_.isFinite || ops::epilogueOf(step.op) == nullptr) return;
    // What is added to a product of two computed values may be a mask.
    survey.isFramesOwn |= step.constant(ops::kWeights) ||
                          !meter_.of(frame, std::span(step.inputs).first(ops::kBias)).isFinite;
  }

  bool isSpoilt() const { return spoilt_; }
  bool isWorthBf16() const { return largeOperations_ > kLeastShareForBf16 * operations_; }

  RangeSurvey survey;

 private:
  static bool computes(const Step& step) {
    return step.device == Device::Cuda && step.subplans.empty();
  }

  DeviceResources& resources_;
  MagnitudeMeter meter_;
  Magnitude read_;
  double operations_ = 0;
  double largeOperations_ = 0;  // of the steps with values that are too large
  bool spoilt_ = false;         // by half, so that later faults may be mere consequences
  bool isAudited_ = true;       // whether the audit of rounding reaches this far
};

}  // namespace

MagnitudeMeter::MagnitudeMeter(DeviceResources& resources)
    : resources_(resources), reading_(resources.allocate(Device::Cpu, sizeof(Reading))) {}

Magnitude MagnitudeMeter::of(const Frame& frame, std::span<const Operand> operands) const {
  Magnitude magnitude;
  Reading& reading = *static_cast<Reading*>(reading_.get());
  for (const Operand& operand : operands) {
    if (!holdsComputedFloats(operand)) continue;
    const TensorView view = frame.viewOf(operand);
    if (view.device != Device::Cuda || view.layout.count() == 0) continue;
    reading = {};
    resources_.mainStream().survey(view.data, view.layout, &reading.peaks, &reading.notFinite);
    resources_.wait();
    magnitude.peak = std::max(magnitude.peak, std::ranges::max(reading.peaks.parts));
    magnitude.isFinite &= reading.notFinite == 0;
  }
  return magnitude;
}

RangeSurvey surveyRanges(const Executable& executable, DeviceResources& resources,
                         std::span<const Array> inputs) {
  TrialRun trial(executable, resources, inputs);
  RangeObserver observer(resources);
  try {
    execute(trial.frame());
  } catch (const std::exception&) {
    if (!observer.isSpoilt()) throw;
  }
  if (!observer.isWorthBf16()) observer.survey.tooLarge.inBf16.clear();
  return std::move(observer.survey);
}

}  // namespace saker
