// Convolutions and products on oneDNN. Its header, and all that differs between its
// versions 2 and 3, stay behind this one.
#pragma once

#include "graph/ops/elementwise.hpp"
#include "graph/ops/window.hpp"
#include "runtime/backend.hpp"

namespace saker::cpu::onednn {

// Layouts are packed, and their axes are in oneDNN's order.
struct Problem {
  enum class Kind : uint8_t { Convolution, TransposedConvolution, Product };
  Kind kind = Kind::Product;
  WindowGeometry window;  // of a convolution
  Layout data;
  Layout weights;
  HostTensor constantWeights;  // that `weights` is a view of; undefined if they come with each run
  std::optional<Layout> bias;
  Layout result;
  // What it adds are inputs of the step that lie as the result does.
  SimpleEpilogue epilogue;
};

// Dense weights as [groups, filters, channels, ...], without the first axis for one group.
Layout groupedWeights(const Layout& weights, int64_t groups, bool transposed);

bool hasActivation(Function function);

// Takes its operands as the ops of graph/ops/linear.hpp number them. Null if oneDNN has no
// implementation, with an epilogue only a slow one, or for 8-bit data only one that saturates.
std::shared_ptr<const Primitive> makePrimitive(const Problem& problem, WeightStore& weights);

// What that runs. It always uses `threads`, and its activation may turn a NaN into a number.
std::shared_ptr<const Primitive> makeKernel(const Problem& problem, WeightStore& weights,
                                            int threads);

// Row-major; `pitch` is the distance between rows.
struct Matrix {
  float* values;
  int64_t rows;
  int64_t columns;
  int64_t pitch;
};

// result = scale * left * right, or times the transpose of `right`, on the calling thread alone.
void multiply(const Matrix& left, const Matrix& right, bool transposeRight, float scale,
              const Matrix& result);

}  // namespace saker::cpu::onednn
