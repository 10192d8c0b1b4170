// A convolution's or product's bias and epilogue, in the form that precompiled kernels take.
#pragma once

#include "graph/ops/elementwise.hpp"
#include "kernels/epilogue.hpp"
#include "primitive.hpp"

namespace saker::cuda {

kernels::Activation activationFor(Function function);

class LoweredEpilogue {
 public:
  // Whether the step's epilogue is empty, or an activation and at most one addition. That of a
  // QuantizedConv always is.
  static bool fits(const Step& step);
  // Of a float step that fits.
  static kernels::Activation activationOf(const Step& step);
  // Of the kernels that take one.
  static OverflowHandling overflowHandlingOf(const Step& step);

  // The step must fit. A constant bias is uploaded, and copies of this keep it alive.
  LoweredEpilogue(const Step& step, WeightStore& weights);

  // With the addresses of one launch.
  kernels::Epilogue at(const Launch& launch) const;

 private:
  void setActivation(const std::optional<Instruction>& activation);
  void lowerProgram(const Step& step);
  void lowerQuantized(const Step& step, WeightStore& weights);

  kernels::Epilogue epilogue_;
  Memory constantBias_;
  Memory scales_;
  bool biasIsInput_ = false;
  std::optional<size_t> residualInput_;
};

}  // namespace saker::cuda
