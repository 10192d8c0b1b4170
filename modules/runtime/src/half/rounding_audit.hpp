// Estimates what half's rounding does to one frame, with no float32 plan to compare with: it moves
// every stored half to a neighbour, or magnifies the rounding of the weights, and sees how far the
// results follow.
//
// The results are the outputs, and the inputs of the first steps that decide something, run on the
// host or have sizes that depend on data. What comes after those is not run.
#pragma once

#include "half/trial_run.hpp"

namespace saker {

class RoundingAudit {
 public:
  // On a `flat` frame all pixels round alike, so dithering stands for the weights' rounding too.
  RoundingAudit(const Executable& executable, DeviceResources& resources,
                std::span<const Array> inputs, bool flat);

  // The largest of the results' relative errors.
  double error();
  // The layers to widen so that about `target` is left of it.
  WideLayers culprits(double target, const std::string& reason);
  // Layers with constant weights whose results are so much smaller than their data that the weights
  // lose digits as subnormal halves. Dithering does not show that.
  const WideLayers& attenuators() const { return attenuators_; }

 private:
  struct Result {
    size_t step = 0;  // that it is taken before
    Operand operand;
    size_t first = 0;  // among the samples
    size_t count = 0;
  };

  void chooseSteps();
  void addResult(size_t step, const Operand& operand);
  void run(const std::function<void(size_t step)>& launch);
  void measure();
  // Adds how far the last run's samples are from the plain run's, times `factor`.
  void addChanges(std::vector<double>& changes, double factor) const;
  double errorOf(const std::vector<double>& changes) const;
  double errorOfDithering(const std::function<bool(size_t step)>& isDithered);
  double errorOfWeights();
  std::vector<double> errorsOfEachStep();
  std::span<float> samples() const { return {static_cast<float*>(samples_.get()), sampleCount_}; }

  const Plan& plan_;
  DeviceResources& resources_;
  std::vector<bool> runs_;                          // by step
  std::vector<std::vector<size_t>> weightBatches_;  // the steps whose weights are audited
  std::vector<Result> results_;
  size_t sampleCount_ = 0;
  Memory samples_;
  std::vector<float> plain_;
  double leastSize_ = 0;  // that a result is taken to have
  WideLayers attenuators_;
  TrialRun trial_;
};

}  // namespace saker
