// Ops that make a tensor from others' elements or shapes, with no arithmetic on them.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

struct Concat {
  static constexpr OpSignature kSignature{"Concat", 1, kAnyCount};
  int64_t axis = 0;
  SAKER_FIELDS(axis)
  void infer(Inference& io) const;
};

// Inputs: data, pads (all beginnings, then all ends; negative ones crop), value (optional, one
// element), axes (optional).
struct Pad {
  static constexpr OpSignature kSignature{"Pad", 2, 4, inputSet({1, 2, 3})};
  enum class Mode : uint8_t { Constant, Reflect, Edge, Wrap };
  Mode mode = Mode::Constant;
  SAKER_FIELDS(mode)
  void infer(Inference& io) const;

  struct Amounts {
    Ints begin;
    Ints end;
  };
  // For every axis. `axes` is an undefined tensor where it is left out.
  static Amounts amounts(int rank, const HostTensor& pads, const HostTensor& axes);
};

// Inputs: data, indices. Negative indices count from the end.
struct Gather {
  static constexpr OpSignature kSignature{"Gather", 2, 2};
  int64_t axis = 0;
  SAKER_FIELDS(axis)
  void infer(Inference& io) const;
};

// The sizes of the axes [start, end), as Int64.
struct ShapeOf {
  static constexpr OpSignature kSignature{"Shape"};
  int64_t start = 0;
  int64_t end = INT64_MAX;
  SAKER_FIELDS(start, end)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Int64; }
  void infer(Inference& io) const;
  Ints select(const Shape& shape) const;
};

// Inputs: start, limit, step, all scalars.
struct Range {
  static constexpr OpSignature kSignature{"Range", 3, 3, inputSet({0, 1, 2})};
  SAKER_FIELDS()
  void infer(Inference& io) const;
};

// Copies input i to output i, whatever their layouts and stored types. Only plans hold it.
struct Copy {
  static constexpr OpSignature kSignature{"Copy", 1, kAnyCount};
  SAKER_FIELDS()
  DType outputType(size_t output, const Inference& io) const { return io.type(output); }
  void infer(Inference& io) const;
};

// Moves a packed tensor between the host and the GPU, as a step of the GPU. The compiler puts it
// in.
struct Transfer {
  static constexpr OpSignature kSignature{"Transfer"};
  SAKER_FIELDS()
  void infer(Inference& io) const;
};

}  // namespace saker::ops
