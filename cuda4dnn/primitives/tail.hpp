// What follows the bare sums of a convolution or product: the bias, the epilogue and the output.
#pragma once

#include "primitives/sequence.hpp"

namespace saker::cuda {

// All of its places have one shape, the output's at first.
struct Tail {
  std::optional<Place> bias;  // float32
  ScalarProgram epilogue;
  std::vector<Place> operands;  // the epilogue's inputs from 1 on
  Place output;

  explicit Tail(const Step& step);

  bool empty() const { return !bias && epilogue.empty(); }

  // The same work with every layout changed alike. Nothing if `change` refuses one.
  std::optional<Tail> viewed(
      const std::function<std::optional<Layout>(const Layout&)>& change) const;

  // One elementwise kernel that takes `sums` to the output.
  void addTo(Sequence& sequence, const Place& sums) const;

  // The parts that a library can do itself, in the order
  //   activation(sums + bias + residual), or activation(sums + bias) + residual
  struct Fusable {
    std::optional<Place> bias;  // dense, as are the output's elements
    std::optional<Place> residual;
    bool residualLast = false;
    std::optional<Function> activation;
  };
  // Nothing for other epilogues, a bias that is not constant, or a residual of another type.
  std::optional<Fusable> fusable() const;
};

inline DType computeTypeOf(const Step& step) { return operandTypeOf(step.precision); }

// For a step whose data has no elements, so that every sum is 0.
Candidates emptySumCandidates(const Preparation& preparation);

}  // namespace saker::cuda
