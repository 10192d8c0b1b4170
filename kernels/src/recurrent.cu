// Recurrent layers, with a launch for each step and a warp for each unit of each sequence.
#include "bad_index.cuh"
#include "kernels/recurrent.hpp"
#include "teams.cuh"

namespace saker::kernels {
namespace {

using Cell = Recurrence::Cell;

// The gates, in ONNX's order.
enum GruGate { kUpdate, kReset, kGruCandidate };
enum LstmGate { kInput, kOutput, kForget, kLstmCandidate };

__device__ float activate(const GateActivation& activation, float x) {
  using Kind = GateActivation::Kind;
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    case Kind::Sigmoid:
      return 1 / (1 + expf(-x));
    case Kind::Tanh:
      return tanhf(x);
    case Kind::Relu:
      return larger(x, 0.0F);
    case Kind::Affine:
      return alpha * x + beta;
    case Kind::LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::ThresholdedRelu:
      return x > alpha ? x : 0;
    case Kind::ScaledTanh:
      return alpha * tanhf(beta * x);
    case Kind::HardSigmoid:
      return smaller(larger(alpha * x + beta, 0.0F), 1.0F);
    case Kind::Elu:
      return x < 0 ? alpha * expm1f(x) : x;
    case Kind::Softsign:
      return x / (1 + fabsf(x));
    case Kind::Softplus:
      break;
  }
  return larger(x, 0.0F) + log1pf(expf(-fabsf(x)));
}

// States are [sequences, units]. Null stands for zeros, or for one that nothing needs.
struct StepProblem {
  Recurrence settings;
  RecurrentOperands operands;
  Teams teams;
  int done;  // how many steps are
  const float* hidden;
  const float* cell;
  float* nextHidden;
  float* nextCell;
  float* resetHidden;  // of a GRU that resets before it weighs
};

__device__ __forceinline__ float valueOrZero(const float* values, uint32_t index) {
  return values != nullptr ? values[index] : 0;
}

// One unit of one sequence, in this step. Past the end, a warp computes unit 0 and stores nothing.
template <int kGates>
struct Unit {
  const StepProblem& p;
  uint32_t index;  // in a state
  uint32_t number;
  uint32_t row;  // in [steps, sequences]
  bool stores;
  bool hasEnded;

  __device__ explicit Unit(const StepProblem& problem) : p(problem) {
    const Recurrence& s = p.settings;
    const bool exists = p.teams.row() < static_cast<uint32_t>(s.sequences * s.units);
    index = exists ? p.teams.row() : 0;
    number = index % s.units;
    stores = exists && p.teams.member() == 0;
    const uint32_t sequence = index / s.units;
    const Place lengths{p.operands.lengths.data, p.operands.lengths.type};
    const int64_t length = lengths.data == nullptr ? s.steps
                                                   : checkedIndex(loadInteger(lengths, sequence), 0,
                                                                  s.steps + 1, p.operands.badIndex);
    hasEnded = p.done >= length;
    row = (s.reverse && !hasEnded ? length - 1 - p.done : p.done) * s.sequences + sequence;
  }

  __device__ uint32_t rowOf(int gate) const { return gate * p.settings.units + number; }

  __device__ float input(int gate) const {
    return p.operands.steps[row * kGates * p.settings.units + rowOf(gate)];
  }

  // The products of `kCount` gates' weights with a state, plus their bias.
  template <int kCount>
  __device__ void weigh(int firstGate, const float* state, float (&sums)[kCount]) const {
    const uint32_t units = p.settings.units;
    setAll(sums, 0.0F);
#pragma unroll 4
    for (uint32_t i = p.teams.member(); i < units; i += kWarpThreads) {
      const float value = valueOrZero(state, index - number + i);
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        sums[k] += p.operands.weights[rowOf(firstGate + k) * units + i] * value;
      }
    }
    p.teams.combineEach<true>(sums, Add{});
#pragma unroll
    for (int k = 0; k < kCount; ++k) sums[k] += valueOrZero(p.operands.bias, rowOf(firstGate + k));
  }

  __device__ float gate(int activation, float x) const {
    const Recurrence& s = p.settings;
    return activate(s.activations[activation], smaller(larger(x, -s.clip), s.clip));
  }

  __device__ void finish(float hidden, float cell) const {
    if (!stores) return;
    p.operands.states[row * p.settings.units + number] = hasEnded ? 0 : hidden;
    if (p.nextHidden != nullptr)
      p.nextHidden[index] = hasEnded ? valueOrZero(p.hidden, index) : hidden;
    if (p.nextCell != nullptr) p.nextCell[index] = hasEnded ? valueOrZero(p.cell, index) : cell;
  }
};

__global__ void __launch_bounds__(kBlockThreads) stepPlain(const __grid_constant__ StepProblem p) {
  beginKernel();
  const Unit<1> unit(p);
  float sum[1];
  unit.weigh(0, p.hidden, sum);
  unit.finish(unit.gate(0, unit.input(0) + sum[0]), valueOrZero(p.cell, unit.index));
}

__global__ void __launch_bounds__(kBlockThreads) resetGru(const __grid_constant__ StepProblem p) {
  beginKernel();
  const Unit<3> unit(p);
  float sum[1];
  unit.weigh(kReset, p.hidden, sum);
  const float reset = unit.gate(0, unit.input(kReset) + sum[0]);
  if (unit.stores) p.resetHidden[unit.index] = reset * valueOrZero(p.hidden, unit.index);
}

__global__ void __launch_bounds__(kBlockThreads) stepGru(const __grid_constant__ StepProblem p) {
  beginKernel();
  const Unit<3> unit(p);
  const bool resetsAfter = p.settings.linearBeforeReset;
  float sums[2];
  float recalled[1];
  unit.weigh(kUpdate, p.hidden, sums);
  unit.weigh(kGruCandidate, resetsAfter ? p.hidden : p.resetHidden, recalled);
  if (resetsAfter) recalled[0] *= unit.gate(0, unit.input(kReset) + sums[kReset]);
  const float update = unit.gate(0, unit.input(kUpdate) + sums[kUpdate]);
  const float candidate = unit.gate(1, unit.input(kGruCandidate) + recalled[0]);
  unit.finish((1 - update) * candidate + update * valueOrZero(p.hidden, unit.index),
              valueOrZero(p.cell, unit.index));
}

__global__ void __launch_bounds__(kBlockThreads) stepLstm(const __grid_constant__ StepProblem p) {
  beginKernel();
  const Unit<4> unit(p);
  float sums[4];
  unit.weigh(kInput, p.hidden, sums);
  const auto peeping = [&](LstmGate gate, float cell) {
    const float peephole = valueOrZero(p.operands.peepholes, unit.rowOf(gate));
    return unit.gate(0, unit.input(gate) + sums[gate] + peephole * cell);
  };
  const float before = valueOrZero(p.cell, unit.index);
  const float taken = peeping(kInput, before);
  const float kept = p.settings.coupleGates ? 1 - taken : peeping(kForget, before);
  const float cell =
      kept * before + taken * unit.gate(1, unit.input(kLstmCandidate) + sums[kLstmCandidate]);
  unit.finish(peeping(kOutput, cell) * activate(p.settings.activations[2], cell), cell);
}

// The hidden and the cell state of even and of odd steps, and a GRU's reset one.
constexpr int kStatesInWorkspace = 5;

size_t stateSize(const Recurrence& s) { return static_cast<size_t>(s.sequences) * s.units; }

}  // namespace

cudaError_t recur(const Gpu& gpu, cudaStream_t stream, const Recurrence& settings,
                  const RecurrentOperands& operands, void* workspace) {
  const auto state = [&](int which) {
    return static_cast<float*>(workspace) + which * stateSize(settings);
  };
  const Cell cell = settings.cell;
  const auto step = cell == Cell::Lstm ? stepLstm : (cell == Cell::Gru ? stepGru : stepPlain);
  StepProblem p{settings,
                operands,
                Teams(stateSize(settings), kWarpThreads, 1),
                0,
                operands.firstHidden,
                operands.firstCell};
  p.resetHidden = state(kStatesInWorkspace - 1);
  cudaError_t status = cudaSuccess;
  for (; p.done < settings.steps && status == cudaSuccess; ++p.done) {
    const bool isLast = p.done == settings.steps - 1;
    p.nextHidden = isLast ? operands.lastHidden : state(p.done % 2);
    p.nextCell = isLast ? operands.lastCell : state(2 + p.done % 2);
    if (cell == Cell::Gru && !settings.linearBeforeReset) {
      status = launch(gpu, stream, p.teams.launchShape(), resetGru, p);
    }
    if (status == cudaSuccess) status = launch(gpu, stream, p.teams.launchShape(), step, p);
    p.hidden = p.nextHidden;
    p.cell = p.nextCell;
  }
  return status;
}

size_t recurrenceWorkspaceBytes(const Recurrence& settings) {
  return kStatesInWorkspace * stateSize(settings) * sizeof(float);
}

}  // namespace saker::kernels
