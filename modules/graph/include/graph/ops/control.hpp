// Ops that run graphs of their own. Whatever those read from outside is passed as an input, and
// their nodes' layers are those of the outermost graph.
#pragma once

#include "graph/graph.hpp"

namespace saker::ops {

// Inputs: the condition, then the inputs that both branches take.
struct If {
  static constexpr OpSignature kSignature{"If", 1, kAnyCount, inputSet({0})};
  std::shared_ptr<const Graph> thenBranch;
  std::shared_ptr<const Graph> elseBranch;
  SAKER_FIELDS(thenBranch, elseBranch)
  DType outputType(size_t output, const Inference& io) const;
  void infer(Inference& io) const;
};

// Inputs: the trip count and the condition (both optional), `carried` values, then values that
// stay. The body takes the iteration (an Int64 scalar), the condition, the carried values and those
// that stay; it gives the condition, the carried values and any scanned values. Outputs: the last
// carried values, then the scanned ones, stacked on a new first axis, but for the last `joined`,
// which are concatenated along their first axis and may differ in its size.
struct Loop {
  static constexpr OpSignature kSignature{"Loop", 0, kAnyCount, inputSet({0, 1})};
  std::shared_ptr<const Graph> body;
  int64_t carried = 0;
  int64_t joined = 0;
  SAKER_FIELDS(body, carried, joined)
  DType outputType(size_t output, const Inference& io) const;
  void infer(Inference& io) const;

  bool joins(size_t output) const {
    return static_cast<int64_t>(output) + 1 + joined >= std::ssize(body->outputs);
  }
};

}  // namespace saker::ops
