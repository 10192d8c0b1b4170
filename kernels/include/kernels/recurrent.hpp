// The recurrence of an RNN, GRU or LSTM, as the graph's op defines it.
#pragma once

#include "faults.hpp"
#include "kernels/tensor_view.hpp"

namespace saker::kernels {

struct GateActivation {
  // In the order of the graph's.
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
};

struct Recurrence {
  enum class Cell : uint8_t { Plain, Gru, Lstm };
  Cell cell = Cell::Plain;
  int steps = 0;
  int sequences = 0;
  int units = 0;
  GateActivation activations[3];
  float clip = 0;  // infinity for none
  bool reverse = false;
  bool linearBeforeReset = false;
  bool coupleGates = false;
};

// All are dense. All but `steps`, `weights` and `states` may be null.
struct RecurrentOperands {
  const float* steps = nullptr;
  const float* weights = nullptr;
  const float* bias = nullptr;
  TensorView lengths;  // integers; one outside [0, steps] is reported
  const float* firstHidden = nullptr;
  const float* firstCell = nullptr;
  const float* peepholes = nullptr;
  float* states = nullptr;
  float* lastHidden = nullptr;
  float* lastCell = nullptr;
  BadIndex* badIndex = nullptr;
};

cudaError_t recur(const Gpu& gpu, cudaStream_t stream, const Recurrence& settings,
                  const RecurrentOperands& operands, void* workspace);
size_t recurrenceWorkspaceBytes(const Recurrence& settings);

}  // namespace saker::kernels
