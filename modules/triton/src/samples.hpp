// Made-up inputs, to warm a model up and to find out how it behaves.
#pragma once

#include <saker/inference.hpp>

#include "errors.hpp"

namespace saker::triton {

bool isFixed(const Shape& shape);
// Whether any size in it depends on data.
bool isDynamic(const PlanInfo& plan);
// Darknet's detectors drop the axis of a batch of one, and so do models that squeeze their results.
Shape withBatchAxis(Shape ofOneRow, size_t rank);

// Zeros, which FP16 does not take for the first real frame. Integers other than bytes are masks,
// counts or indices, and get ones.
Tensor blankSample(const Port& input);

// What a model is seen to do with noise of these inputs' shapes, in which open sizes are guessed.
// These throw what the engine does.
class Probe {
 public:
  // No `outputs` stand for the declared ones.
  Probe(const Engine& model, const std::vector<Port>& inputs, std::vector<std::string> outputs);

  // With -1 for each size that may be another for other data. `forPair` runs a batch of two.
  std::vector<Port> outputs(bool forPair) const;
  // Throws unless the first axis of every input and output is a batch's, whose rows have no effect
  // on each other. If they had, a client's results would depend on another's request.
  void checkBatchAxis() const;

 private:
  // A row for each seed, or else the inputs' own shapes.
  std::vector<Tensor> run(const std::vector<int>& seeds) const;

  Engine engine_;
  std::vector<Port> inputs_;
  RunOptions options_;
  PlanInfo plan_;
};

}  // namespace saker::triton
