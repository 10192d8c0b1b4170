// Ops that give another view of their first input's elements. A plan holds none of them as a step,
// except where sizes depend on data.
#pragma once

#include "graph/op.hpp"

namespace saker {
namespace ops {

// Inputs: data, shape. -1 takes the remaining elements; 0 copies a size unless `allowZero`.
struct Reshape {
  static constexpr OpSignature kSignature{"Reshape", 2, 2, inputSet({1})};
  bool allowZero = false;
  SAKER_FIELDS(allowZero)
  void infer(Inference& io) const;
};

// To two axes: those before `axis`, and the rest.
struct Flatten {
  static constexpr OpSignature kSignature{"Flatten"};
  int64_t axis = 1;
  SAKER_FIELDS(axis)
  void infer(Inference& io) const;
};

// Inputs: data, axes (optional: every axis of size 1).
struct Squeeze {
  static constexpr OpSignature kSignature{"Squeeze", 1, 2, inputSet({1})};
  SAKER_FIELDS()
  void infer(Inference& io) const;
};

// Inputs: data, axes.
struct Unsqueeze {
  static constexpr OpSignature kSignature{"Unsqueeze", 2, 2, inputSet({1})};
  SAKER_FIELDS()
  void infer(Inference& io) const;
};

struct Transpose {
  static constexpr OpSignature kSignature{"Transpose"};
  Ints permutation;  // empty reverses the axes
  SAKER_FIELDS(permutation)
  void infer(Inference& io) const;
  Ints permutationFor(int rank) const;
};

// Inputs: data, starts, ends, axes (optional), steps (optional).
struct Slice {
  static constexpr OpSignature kSignature{"Slice", 3, 5, inputSet({1, 2, 3, 4})};
  SAKER_FIELDS()
  void infer(Inference& io) const;

  struct Range {
    int64_t start = 0;
    int64_t step = 1;
    int64_t size = 0;  // kUnknown where the input's is
  };
  // A range per axis. The parameters must be constant.
  static std::vector<Range> ranges(const Inference& io);
};

// Inputs: data, shape, which broadcast against each other.
struct Expand {
  static constexpr OpSignature kSignature{"Expand", 2, 2, inputSet({1})};
  SAKER_FIELDS()
  void infer(Inference& io) const;
};

// Inputs: data, sizes (optional: equal parts, the last one smaller). An output per part.
struct Split {
  static constexpr OpSignature kSignature{"Split", 1, 2, inputSet({1})};
  int64_t axis = 0;
  SAKER_FIELDS(axis)
  void infer(Inference& io) const;
};

}  // namespace ops

bool isViewOp(const Op& op);
// Reshape, Flatten, Squeeze and Unsqueeze: the order of the elements stays.
bool isReshapeOp(const Op& op);

struct SubView {
  Layout layout;
  int64_t offset = 0;  // in elements, from the input's first
};

// The views that a view op's outputs are of its first input, which lies as `data`. `io` holds the
// op's inputs and `outputs` their inferred shapes. Nothing where a reshape needs a copy.
std::optional<std::vector<SubView>> viewsOf(const Op& op, const Layout& data, const Inference& io,
                                            const std::vector<Shape>& outputs);

}  // namespace saker
