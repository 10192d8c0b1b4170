// Estimates what half's rounding does to one frame, with no float32 plan to compare with: it moves
// every stored half to a neighbour, and sees how far the results follow.
//
// The results are the outputs, and the inputs of the first steps that decide something, run on the
// host or have sizes that depend on data. What comes after those is not run.
#pragma once

#include "half/trial_run.hpp"

namespace saker {

class RoundingAudit {
 public:
  RoundingAudit(const Executable& executable, DeviceResources& resources,
                std::span<const Array> inputs);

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
  void run(const std::function<void(size_t step)>& afterStep);
  void measure();
  double errorOfDithering(const std::function<bool(size_t step)>& isDithered);
  std::span<float> samples() const { return {static_cast<float*>(samples_.get()), sampleCount_}; }

  const Plan& plan_;
  DeviceResources& resources_;
  std::vector<bool> runs_;  // by step
  std::vector<Result> results_;
  size_t sampleCount_ = 0;
  Memory samples_;
  std::vector<float> undithered_;
  double leastSize_ = 0;  // that a result is taken to have
  WideLayers attenuators_;
  TrialRun trial_;
};

}  // namespace saker
