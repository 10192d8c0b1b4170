// Converters of RNN, GRU and LSTM: a product for all the steps, then a recurrence, per direction.
#include "graph/ops/recurrent.hpp"

#include <algorithm>

#include "core/letters.hpp"
#include "onnx/ops/expansions.hpp"

namespace saker::onnx {
namespace {

using ops::Recurrent;
using Activation = Recurrent::Activation;
using ActivationKind = Activation::Kind;

struct NamedActivation {
  std::string_view name;
  Activation defaults;
  int attributes = 0;  // none, alpha, or alpha and beta
};

constexpr NamedActivation kActivations[] = {
    {"Sigmoid", {ActivationKind::Sigmoid}},
    {"Tanh", {ActivationKind::Tanh}},
    {"Relu", {ActivationKind::Relu}},
    {"Affine", {ActivationKind::Affine, 1, 0}, 2},
    {"LeakyRelu", {ActivationKind::LeakyRelu, 0.01F}, 1},
    {"ThresholdedRelu", {ActivationKind::ThresholdedRelu, 1}, 1},
    {"ScaledTanh", {ActivationKind::ScaledTanh, 1, 1}, 2},
    {"HardSigmoid", {ActivationKind::HardSigmoid, 0.2F, 0.5F}, 2},
    {"Elu", {ActivationKind::Elu, 1}, 1},
    {"Softsign", {ActivationKind::Softsign}},
    {"Softplus", {ActivationKind::Softplus}},
};

// Of all directions. Each activation that has an alpha or a beta takes the next from those lists.
std::vector<Activation> listedActivations(const Call& node) {
  std::vector<Activation> result;
  if (!node.has("activations")) return result;
  const auto take = [&](std::string_view list, size_t& next, float& value) {
    const Attribute* found = node.find(list);
    if (found == nullptr || next >= found->numbers.size()) return;
    value = static_cast<float>(found->numbers[next++]);
  };
  size_t alphas = 0;
  size_t betas = 0;
  for (const std::string& name : node.find("activations")->texts) {
    const auto* known = std::ranges::find_if(kActivations, [&](const NamedActivation& each) {
      return inLowerCase(std::string(each.name)) == inLowerCase(name);
    });
    require(known != std::end(kActivations), "unknown activation '", name, "'");
    Activation& activation = result.emplace_back(known->defaults);
    if (known->attributes >= 1) take("activation_alpha", alphas, activation.alpha);
    if (known->attributes >= 2) take("activation_beta", betas, activation.beta);
  }
  return result;
}

Recurrent recurrenceOf(const Call& node, Recurrent::Cell cell, size_t direction, bool reverse) {
  Recurrent op{.cell = cell,
               .reverse = reverse,
               .linearBeforeReset = node.flag("linear_before_reset"),
               .coupleGates = node.flag("input_forget")};
  if (node.has("clip")) op.clip = node.number("clip", 0);
  const size_t count = op.activationCount();
  const std::vector<Activation> listed = listedActivations(node);
  require(listed.empty() || listed.size() >= (direction + 1) * count, "expected ", count,
          " activations for each direction, found ", listed.size());
  for (size_t i = 0; i < count; ++i) {
    const Activation usual{i == 0 && count > 1 ? ActivationKind::Sigmoid : ActivationKind::Tanh};
    op.activations.push_back(listed.empty() ? usual : listed[direction * count + i]);
  }
  return op;
}

Results recurrentOver(const Call& node, Recurrent::Cell cell, const std::vector<Value>& inputs) {
  enum class Direction : uint8_t { Forward, Reverse, Both };
  const auto way = node.choice<Direction>("direction", {{"forward", Direction::Forward},
                                                        {"reverse", Direction::Reverse},
                                                        {"bidirectional", Direction::Both}});
  const bool batchFirst = node.flag("layout");
  const int64_t stateAxis = batchFirst ? 1 : 0;
  const Value x = batchFirst ? node.input(0).transpose({1, 0, 2}) : node.input(0);

  std::vector<Value> states;
  std::vector<Value> hidden;
  std::vector<Value> cells;
  for (size_t direction = 0; direction < (way == Direction::Both ? 2 : 1); ++direction) {
    const auto own = [&](size_t input, int64_t axis = 0) {
      const Value all = input < inputs.size() ? inputs[input] : Value();
      return all ? all.slice(axis, direction, direction + 1).squeeze({axis}) : all;
    };
    const Value weights = own(1);
    const Value biases = own(3);
    require(static_cast<bool>(weights), "the weights are missing");
    const Value gates = weights.size(0);
    const Value steps = emit(
        ops::MatMul{}, {x, weights.transpose({1, 0}), biases ? biases.slice(0, 0, gates) : biases});
    const std::vector<Value> results =
        emitMany(recurrenceOf(node, cell, direction, way == Direction::Reverse || direction == 1),
                 {steps, own(2), biases ? biases.slice(0, gates, kToEnd) : biases, node.optional(4),
                  own(5, stateAxis), own(6, stateAxis), own(7)},
                 3);
    states.push_back(results[0].unsqueeze({1}));
    hidden.push_back(results[1].unsqueeze({stateAxis}));
    cells.push_back(results[2].unsqueeze({stateAxis}));
  }
  const Value y = concat(states, 1);
  return {batchFirst ? y.transpose({2, 0, 1, 3}) : y, concat(hidden, stateAxis),
          concat(cells, stateAxis)};
}

template <Recurrent::Cell cell>
Results recurrent(const Call& node) {
  return recurrentOver(node, cell, node.inputs());
}

// Its matrices are transposed, with a scale for each direction or for each of its gates' rows.
Results lstmWithQuantizedWeights(const Call& node) {
  std::vector<Value> inputs = node.inputs();
  for (const size_t matrix : {1, 2}) {
    const Value integers = node.input(matrix).transpose({0, 2, 1});
    const auto parameter = [&](size_t index) {
      return node.input(index).reshape({integers.size(0), -1, 1});
    };
    inputs[matrix] = withoutZeroPoint(integers, parameter(7 + 2 * matrix), DType::Float32) *
                     parameter(6 + 2 * matrix);
  }
  return recurrentOver(node, Recurrent::Cell::Lstm, inputs);
}

constexpr OpRow kRecurrentRows[] = {
    {"GRU", 1, recurrent<Recurrent::Cell::Gru>},
    {"LSTM", 1, recurrent<Recurrent::Cell::Lstm>},
    {"RNN", 1, recurrent<Recurrent::Cell::Plain>},
    {"com.microsoft.DynamicQuantizeLSTM", 1, lstmWithQuantizedWeights,
     "Only the weights are quantised: the states stay float32."},
};

}  // namespace

OpRows recurrentOps() { return kRecurrentRows; }

}  // namespace saker::onnx
