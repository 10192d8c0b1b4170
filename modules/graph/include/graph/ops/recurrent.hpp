// The recurrence of an RNN, GRU or LSTM, in one direction.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// With G gates in ONNX's order and H hidden units, the inputs are
//   0 the steps, already multiplied by the input weights and biased: [T,B,G*H]
//   1 the recurrent weights [G*H,H]
// and, all optional,
//   2 their bias [G*H]   3 each sequence's length [B]   4, 5 the first hidden and cell state [B,H]
//   6 an LSTM's peepholes [3*H].
// Outputs: every hidden state [T,B,H], zero past a sequence's end; the last hidden and cell state.
struct Recurrent {
  static constexpr OpSignature kSignature{"Recurrent", 2, 7};
  enum Input : uint8_t { Steps, Weights, Bias, Lengths, Hidden, CellState, Peepholes };
  enum class Cell : uint8_t { Plain, Gru, Lstm };

  struct Activation {
    enum class Kind : uint8_t {
      Sigmoid,
      Tanh,
      Relu,
      Affine,
      LeakyRelu,
      ThresholdedRelu,
      ScaledTanh,
      HardSigmoid,
      Elu,
      Softsign,
      Softplus,
    };
    Kind kind = Kind::Tanh;
    float alpha = 0;
    float beta = 0;
    SAKER_FIELDS(kind, alpha, beta)
  };

  Cell cell = Cell::Plain;
  std::vector<Activation> activations;  // ONNX's f, g and h, as many as the cell has
  bool reverse = false;
  std::optional<float> clip;       // of the gates, before their activations
  bool linearBeforeReset = false;  // of a GRU
  bool coupleGates = false;        // an LSTM forgets as much as it takes in
  SAKER_FIELDS(cell, activations, reverse, clip, linearBeforeReset, coupleGates)
  void infer(Inference& io) const;

  int64_t gateCount() const { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }
  size_t activationCount() const { return static_cast<size_t>(cell) + 1; }
};

}  // namespace saker::ops
