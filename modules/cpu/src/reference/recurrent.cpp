// The reference of recurrent layers.
#include "graph/ops/recurrent.hpp"

#include <algorithm>
#include <cmath>

#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

using ops::Recurrent;
using StateRow = std::span<double>;

double activate(const Recurrent::Activation& activation, double x) {
  using Kind = Recurrent::Activation::Kind;
  const double alpha = activation.alpha;
  switch (activation.kind) {
    case Kind::Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::Tanh:
      return std::tanh(x);
    case Kind::Relu:
      return std::max(x, 0.0);
    case Kind::Affine:
      return alpha * x + activation.beta;
    case Kind::LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::ThresholdedRelu:
      return x > alpha ? x : 0;
    case Kind::ScaledTanh:
      return alpha * std::tanh(activation.beta * x);
    case Kind::HardSigmoid:
      return std::clamp(alpha * x + activation.beta, 0.0, 1.0);
    case Kind::Elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::Softsign:
      return x / (1 + std::abs(x));
    case Kind::Softplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  return x;
}

std::vector<double> valuesOrZeros(const HostTensor& tensor, int64_t count) {
  return tensor ? tensor.toDoubles() : std::vector<double>(count);
}

// Advances one sequence's state by a step.
class Stepper {
 public:
  Stepper(const Recurrent& op, const Tensors& io)
      : op_(op),
        units_(io.inputs[Recurrent::Weights].shape()[1]),
        weights_(io.inputs[Recurrent::Weights].toDoubles()),
        bias_(valuesOrZeros(io.input(Recurrent::Bias), op.gateCount() * units_)),
        peepholes_(valuesOrZeros(io.input(Recurrent::Peepholes), 3 * units_)) {}

  void step(const double* input, StateRow hidden, StateRow cell) const {
    const std::vector<double> previous(hidden.begin(), hidden.end());
    if (op_.cell == Recurrent::Cell::Lstm) {
      stepLstm(input, previous, hidden, cell);
    } else if (op_.cell == Recurrent::Cell::Gru) {
      stepGru(input, previous, hidden);
    } else {
      for (int64_t i = 0; i < units_; ++i) hidden[i] = gate(0, input[i] + weighted(i, previous));
    }
  }

 private:
  double weighted(int64_t row, const std::vector<double>& state) const {
    const double* weights = &weights_[row * units_];
    double sum = bias_[row];
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < units_; ++i) sum += weights[i] * state[i];
    return sum;
  }

  double gate(size_t activation, double x) const {
    if (op_.clip) x = std::min<double>(std::max<double>(x, -*op_.clip), *op_.clip);
    return activate(op_.activations[activation], x);
  }

  // The gates are update, reset, candidate.
  void stepGru(const double* input, const std::vector<double>& previous, StateRow hidden) const {
    std::vector<double> reset(units_);
    for (int64_t i = 0; i < units_; ++i) {
      reset[i] = gate(0, input[units_ + i] + weighted(units_ + i, previous));
      if (!op_.linearBeforeReset) reset[i] *= previous[i];
    }
    for (int64_t i = 0; i < units_; ++i) {
      const int64_t row = 2 * units_ + i;
      const double recalled =
          op_.linearBeforeReset ? reset[i] * weighted(row, previous) : weighted(row, reset);
      const double update = gate(0, input[i] + weighted(i, previous));
      hidden[i] = (1 - update) * gate(1, input[row] + recalled) + update * previous[i];
    }
  }

  // The gates are input, output, forget, candidate.
  void stepLstm(const double* input, const std::vector<double>& previous, StateRow hidden,
                StateRow cell) const {
    for (int64_t i = 0; i < units_; ++i) {
      const auto sum = [&](int64_t which) {
        const int64_t row = which * units_ + i;
        return input[row] + weighted(row, previous) + (which < 3 ? peepholes_[row] * cell[i] : 0);
      };
      const double taken = gate(0, sum(0));
      const double kept = op_.coupleGates ? 1 - taken : gate(0, sum(2));
      cell[i] = kept * cell[i] + taken * gate(1, sum(3));
      hidden[i] = gate(0, sum(1)) * activate(op_.activations[2], cell[i]);
    }
  }

  const Recurrent& op_;
  int64_t units_;
  std::vector<double> weights_;
  std::vector<double> bias_;
  std::vector<double> peepholes_;
};

void recurrent(const Recurrent& op, const Tensors& io) {
  const Shape& shape = io.inputs[Recurrent::Steps].shape();
  const int64_t batch = shape[1];
  const int64_t units = shape[2] / op.gateCount();
  const std::vector<double> steps = io.inputs[Recurrent::Steps].toDoubles();
  const Ints lengths =
      io.has(Recurrent::Lengths) ? io.inputs[Recurrent::Lengths].toInts() : Ints(batch, shape[0]);
  std::vector<double> states(shape[0] * batch * units);
  std::vector<double> hidden = valuesOrZeros(io.input(Recurrent::Hidden), batch * units);
  std::vector<double> cell = valuesOrZeros(io.input(Recurrent::CellState), batch * units);

  const Stepper stepper(op, io);
  parallelFor(batch, shape[0] * shape[2] * units, [&](int64_t begin, int64_t end) {
    for (int64_t sequence = begin; sequence < end; ++sequence) {
      const int64_t length = lengths[sequence];
      require(length >= 0 && length <= shape[0], "expected a sequence length from 0 to ", shape[0],
              ", found ", length);
      const StateRow state = StateRow(hidden).subspan(sequence * units, units);
      for (int64_t done = 0; done < length; ++done) {
        const int64_t row = (op.reverse ? length - 1 - done : done) * batch + sequence;
        stepper.step(&steps[row * shape[2]], state,
                     StateRow(cell).subspan(sequence * units, units));
        std::ranges::copy(state, &states[row * units]);
      }
    }
  });
  store(HostTensor::of(io.output(0).shape(), states), io.output(0));
  store(HostTensor::of(io.output(1).shape(), hidden), io.output(1));
  store(HostTensor::of(io.output(2).shape(), cell), io.output(2));
}

}  // namespace

void addRecurrentReferences(ReferenceTable& table) { table.add(recurrent); }

}  // namespace saker::cpu
