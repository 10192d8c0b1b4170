// The shape rule of recurrent layers.
#include "graph/ops/recurrent.hpp"

#include <algorithm>

namespace saker::ops {

void Recurrent::infer(Inference& io) const {
  require(activations.size() == activationCount(), "expected ", activationCount(),
          " activations, found ", activations.size());
  require(isFloat(io.type(Steps)) && io.rank(Steps) == 3 && io.rank(Weights) == 2,
          "expected floating-point steps [T,B,G*H] and weights [G*H,H], found ", io.shape(Steps),
          " of ", io.type(Steps), " and ", io.shape(Weights));
  const int64_t length = io.shape(Steps)[0];
  const int64_t batch = io.shape(Steps)[1];
  const int64_t hidden = io.shape(Weights)[1];
  const int64_t gates = elementCount({gateCount(), hidden});

  const auto expect = [&](Input input, std::string_view role, const Shape& shape) {
    if (!io.has(input)) return;
    require(std::ranges::equal(io.shape(input), shape, mayEqual), "expected ", role, " of shape ",
            shape, ", found ", io.shape(input));
    require(input == Lengths ? isInteger(io.type(input)) : io.type(input) == io.type(Steps),
            "found ", role, " of ", io.type(input), " with steps of ", io.type(Steps));
  };
  expect(Steps, "weighted steps", {length, batch, gates});
  expect(Weights, "recurrent weights", {gates, hidden});
  expect(Bias, "a bias", {gates});
  expect(Lengths, "sequence lengths", {batch});
  expect(Hidden, "a hidden state", {batch, hidden});
  expect(CellState, "a cell state", {batch, hidden});
  expect(Peepholes, "peepholes", {elementCount({3, hidden})});

  io.setShape(0, {length, batch, hidden});
  io.setShape(1, {batch, hidden});
  io.setShape(2, {batch, hidden});
}

}  // namespace saker::ops
