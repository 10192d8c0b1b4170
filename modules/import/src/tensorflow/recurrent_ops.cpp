// TensorFlow's fused LSTM, for one step and for a sequence.
#include "graph/ops/control.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/recurrent.hpp"
#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

// In the order of the ops' outputs.
enum LstmOutput : uint8_t {
  kInputGate,
  kCell,
  kForgetGate,
  kOutputGate,
  kCandidate,
  kSquashed,
  kHidden,
  kLstmOutputs
};

// Its gates are in the order of ops::Recurrent: input, output, forget, candidate.
struct Lstm {
  int64_t units = 0;
  float clip = 0;                // of the cell state, if positive
  ValueId sums = kNoValue;       // the weighted and biased input [...,4H]
  ValueId recurrent = kNoValue;  // [H,4H]
  ValueId peepholes = kNoValue;  // [3H], optional
  ValueId cell = kNoValue;       // the states before, [...,H]
  ValueId hidden = kNoValue;
};

// The inputs from `first` on are x, cs_prev, h_prev, w, wci, wcf, wco and b.
Lstm lstmOf(const Call& call, size_t first, int rank) {
  Translator& build = call.build;
  const ValueId x = call.plain(first);
  require(build.rank(x) == rank, "expected an input of ", rank, " axes, found ", build.rank(x));
  const Shape shape = build.shape(call.plain(first + 3));
  require(shape.size() == 2 && isKnown(shape) && shape[1] > 0 && shape[1] % 4 == 0 &&
              shape[0] > shape[1] / 4,
          "expected weights [inputs+units,4*units], found ", shape);
  const bool isV2 = call.node.op == "BlockLSTMV2";
  Lstm lstm{.units = shape[1] / 4, .clip = call.attributes.number("cell_clip", isV2 ? 0 : 3)};
  const auto reordered = [&](ValueId gates, float addedToForget) {
    const auto gate = [&](int i) {
      return build.slice(gates, -1, i * lstm.units, (i + 1) * lstm.units);
    };
    const ValueId forget = build.withNumber(Function::Add, gate(isV2 ? 1 : 2), addedToForget);
    return build.concat({gate(0), gate(3), forget, gate(isV2 ? 2 : 1)}, -1);
  };
  const ValueId weights = reordered(call.plain(first + 3), 0);
  const ValueId bias = reordered(build.reshape(call.plain(first + 7), {shape[1]}),
                                 isV2 ? 0 : call.attributes.number("forget_bias", 1));
  lstm.sums = build.add(ops::MatMul{}, {x, build.slice(weights, 0, 0, -lstm.units), bias});
  lstm.recurrent = build.slice(weights, 0, -lstm.units, INT64_MAX);
  if (call.attributes.flag("use_peephole")) {
    const ValueId all =
        build.concat({call.plain(first + 4), call.plain(first + 6), call.plain(first + 5)}, 0);
    lstm.peepholes = build.reshape(all, {3 * lstm.units});
  }
  // This fails on states for another batch, which a sum would broadcast.
  const auto state = [&](size_t input) {
    return build.reshapeTo(call.plain(input), {build.sizes(x, -2, -1), build.ints({lstm.units})});
  };
  lstm.cell = state(first + 1);
  lstm.hidden = state(first + 2);
  return lstm;
}

// By LstmOutput.
Values stepOf(ImportBuilder& build, const Lstm& lstm) {
  const auto times = [&](ValueId a, ValueId b) { return build.apply(Function::Mul, {a, b}); };
  const auto plus = [&](ValueId a, ValueId b) { return build.apply(Function::Add, {a, b}); };
  const auto part = [&](ValueId all, int gate) {
    return build.slice(all, -1, gate * lstm.units, (gate + 1) * lstm.units);
  };
  const ValueId sums = plus(build.add(ops::MatMul{}, {lstm.hidden, lstm.recurrent}), lstm.sums);
  const auto gate = [&](int which, ValueId cell) {
    ValueId sum = part(sums, which);
    if (lstm.peepholes != kNoValue) sum = plus(sum, times(part(lstm.peepholes, which), cell));
    return build.apply(Function::Sigmoid, {sum});
  };
  Values step(kLstmOutputs);
  step[kInputGate] = gate(0, lstm.cell);
  step[kForgetGate] = gate(2, lstm.cell);
  step[kCandidate] = build.apply(Function::Tanh, {part(sums, 3)});
  step[kCell] =
      plus(times(step[kInputGate], step[kCandidate]), times(step[kForgetGate], lstm.cell));
  if (lstm.clip > 0)
    step[kCell] = build.apply(Function::Clip, {step[kCell]}, -lstm.clip, lstm.clip);
  step[kOutputGate] = gate(1, step[kCell]);
  step[kSquashed] = build.apply(Function::Tanh, {step[kCell]});
  step[kHidden] = times(step[kOutputGate], step[kSquashed]);
  return step;
}

// Every step's cell state and hidden state. ops::Recurrent neither clips nor gives the former.
Values statesByLoop(ImportBuilder& outer, const Lstm& lstm) {
  const auto body = std::make_shared<Graph>();
  ImportBuilder build(*body);
  build.setLayers({static_cast<LayerId>(outer.graph().layers.size() - 1)});
  const ValueId step = build.addInput("step", DType::Int64, Shape());
  const ValueId goesOn = build.addInput("condition", DType::Bool, Shape());
  Values inputs{outer.reshape(outer.sizes(lstm.sums, 0, 1), {}), kNoValue};
  Lstm inner = lstm;
  for (ValueId* value :
       {&inner.cell, &inner.hidden, &inner.sums, &inner.recurrent, &inner.peepholes}) {
    if (*value == kNoValue) continue;
    inputs.push_back(*value);
    *value = build.addInput(text("input", inputs.size()), outer.type(*value), outer.shape(*value));
  }
  inner.sums = build.add(ops::Gather{}, {inner.sums, step});
  const Values next = stepOf(build, inner);
  for (const ValueId result : {goesOn, next[kCell], next[kHidden], next[kCell], next[kHidden]}) {
    const std::string name = text("output", body->outputs.size());
    build.nameTensor(name, result);
    build.addOutput(name);
  }
  const Values results = outer.addMany(ops::Loop{body, 2}, inputs, 4);
  // A loop's results have no sizes until it has run.
  const Values sizes{outer.sizes(lstm.sums, 0, 2), outer.ints({lstm.units})};
  return {outer.reshapeTo(results[2], sizes), outer.reshapeTo(results[3], sizes)};
}

ValueId hiddenStates(ImportBuilder& build, const Lstm& lstm) {
  using Kind = ops::Recurrent::Activation::Kind;
  const ops::Recurrent op{.cell = ops::Recurrent::Cell::Lstm,
                          .activations = {{Kind::Sigmoid}, {Kind::Tanh}, {Kind::Tanh}}};
  return build.addMany(op,
                       {lstm.sums, build.transpose(lstm.recurrent, {1, 0}), kNoValue, kNoValue,
                        lstm.hidden, lstm.cell, lstm.peepholes},
                       3)[0];
}

Operands lstmResults(const Call& call, Values values) {
  if (call.attributes.flag(kHiddenFirst)) values[0] = values[kHidden];
  Operands results;
  for (const ValueId value : values) results.push_back({value});
  return results;
}

Operands lstmCell(const Call& call) {
  return lstmResults(call, stepOf(call.build, lstmOf(call, 0, 2)));
}

// A plan holds only what its outputs need, which is mostly the hidden states alone.
Operands lstmSequence(const Call& call) {
  Translator& build = call.build;
  const Lstm lstm = lstmOf(call, 1, 3);
  const Values states = statesByLoop(build, lstm);
  // Given the states before them, the gates of all steps are computed at once.
  const auto before = [&](ValueId first, ValueId all) {
    return build.slice(build.concat({build.unsqueeze(first, {0}), all}, 0), 0, 0, -1);
  };
  Lstm atOnce = lstm;
  atOnce.cell = before(lstm.cell, states[0]);
  atOnce.hidden = before(lstm.hidden, states[1]);
  Values outputs = stepOf(build, atOnce);
  outputs[kCell] = states[0];
  outputs[kHidden] = lstm.clip > 0 ? states[1] : hiddenStates(build, lstm);

  // From the step seq_len_max on, all is 0.
  const ValueId steps = build.add(
      ops::Range{}, {build.scalar(DType::Int64, 0), build.reshape(build.sizes(lstm.sums, 0, 1), {}),
                     build.scalar(DType::Int64, 1)});
  const ValueId isTaken =
      build.apply(Function::Less, {build.unsqueeze(steps, {1, 2}), call.indices(0)});
  for (ValueId& output : outputs) {
    output = build.apply(Function::Where, {isTaken, output, build.scalar(build.type(output), 0)});
  }
  return lstmResults(call, outputs);
}

constexpr OpKind kRecurrentOps[] = {
    {"BlockLSTM", "LSTM", lstmSequence},
    {"BlockLSTMV2", "LSTM", lstmSequence},
    {"LSTMBlockCell", "LSTM", lstmCell},
};

}  // namespace

std::span<const OpKind> recurrentOps() { return kRecurrentOps; }

}  // namespace saker::tensorflow
