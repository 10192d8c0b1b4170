// Recognises squeeze and excite: a map times gates that two small layers make of its means.
#include <algorithm>

#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "rules/program_builder.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// The kernels hold 64 channels' weights in shared memory, and read them all for each image.
constexpr int64_t kMostHidden = 512;
constexpr int64_t kMostWeightReads = 1 << 23;
constexpr int64_t kChannelsInVector = 8;

// Null unless `value` comes, through reshapes, from a node that nothing else reads.
const Node* soleSourceOf(const Rewrite& at, ValueId value) {
  const Node* node = at.soleProducer(value);
  while (node != nullptr && isReshapeOp(node->op)) node = at.soleProducer(node->inputs[0]);
  return node != nullptr && at.compilation.precisionOf(*node) == Precision::Fp16 ? node : nullptr;
}

// The outputs of a fully connected layer of `images` rows with at most an activation; else 0.
int64_t widthOfDenseLayer(const Rewrite& at, const Node* node, int64_t images) {
  if (node == nullptr || (!node->op.is<ops::Conv>() && !node->op.is<ops::MatMul>())) return 0;
  const HostTensor weights = at.constantOf(node->inputs[ops::kWeights]);
  const ValueId data = node->inputs[ops::kData];
  if (!weights || weights.rank() < 2 || node->inputs.size() > ops::kBias + 1 ||
      !at.isSettled(node->input(ops::kBias)) || !at.isStatic(data) ||
      !asSimpleEpilogue(*ops::epilogueOf(node->op))) {
    return 0;
  }
  const int64_t inputs = elementCount(at.shape(data)) / images;
  const int64_t outputs = elementCount(at.shape(node->outputs[0])) / images;
  const Shape matrix = node->op.is<ops::Conv>() ? Shape{outputs, inputs} : Shape{inputs, outputs};
  const bool isDense = weights.count() == inputs * outputs &&
                       std::equal(matrix.begin(), matrix.end(), weights.shape().begin());
  return isDense ? outputs : 0;
}

bool averagesEachMap(const Rewrite& at, const Node* node, ValueId maps) {
  if (node == nullptr || node->input(0) != maps) return false;
  if (const auto* pool = node->op.as<ops::Pool>()) {
    const WindowGeometry window = pool->geometry(at.shape(maps));
    const Ints none{0, 0};
    return pool->kind == ops::Pool::Kind::Average && window.kernel == window.input &&
           window.padsBegin == none && window.padsEnd == none && window.dilations == Ints{1, 1};
  }
  if (!node->op.is<ops::Reduce>() || node->op.get<ops::Reduce>().kind != ops::Reduce::Kind::Mean ||
      !at.hasSettledParameters(*node)) {
    return false;
  }
  return ops::Reduce::reducedAxes(4, at.constantOf(node->input(1))) ==
         std::vector{false, false, true, true};
}

ValueId asConvolution(Rewrite& at, Builder& body, const Node& dense, ValueId data) {
  ValueId weights = dense.inputs[ops::kWeights];
  if (dense.op.is<ops::MatMul>()) weights = at.transpose(weights, {1, 0});
  weights = at.reshape(weights, {0, -1, 1, 1});
  return body.add(ops::Conv{.epilogue = *ops::epilogueOf(dense.op)},
                  {data, weights, dense.input(ops::kBias)});
}

// What the visited node does after it has multiplied its inputs `maps` and `gates`, as a program
// whose first input is that product. Nothing unless that is all it reads of them, and is simple.
std::optional<ProgramBuilder::Composed> tailOf(const Rewrite& at, ValueId maps, ValueId gates) {
  ScalarProgram program = at.node.op.get<ops::Elementwise>().program;
  const auto reads = [&](int instruction, ValueId value) {
    const Instruction& found = program.code[instruction];
    return found.function == Function::Input && at.input(found.args[0]) == value;
  };
  const auto product = std::ranges::find_if(program.code, [&](const Instruction& each) {
    const auto [left, right, unused] = each.args;
    return each.function == Function::Mul && ((reads(left, maps) && reads(right, gates)) ||
                                              (reads(left, gates) && reads(right, maps)));
  });
  if (product == program.code.end()) return {};
  const int standIn = static_cast<int>(at.node.inputs.size());
  *product = {.args = {standIn}};
  ProgramBuilder builder;
  builder.operand(at.output(), DType::Float32);
  ProgramBuilder::Composed tail = builder.finish(builder.append(program, [&](int input) {
    const ValueId value = input == standIn ? at.output() : at.input(input);
    return builder.operand(value, at.type(value));
  }));
  const auto isAddend = [&](ValueId value) {
    return at.sameShape(value, maps) && at.type(value) == DType::Float32;
  };
  const bool isSimple = asSimpleEpilogue(tail.program) && tail.operands[0] == at.output() &&
                        std::ranges::all_of(tail.operands, isAddend);
  return isSimple ? std::optional(std::move(tail)) : std::nullopt;
}

Values fuseGates(Rewrite& at, ValueId maps, ValueId gates) {
  const Shape shape = at.shape(maps);
  if (at.info(gates).shape != Shape{shape[0], shape[1], 1, 1}) return {};
  const Node* excite = soleSourceOf(at, gates);
  if (widthOfDenseLayer(at, excite, shape[0]) != shape[1]) return {};
  const Node* squeeze = soleSourceOf(at, excite->inputs[ops::kData]);
  const int64_t hidden = widthOfDenseLayer(at, squeeze, shape[0]);
  if (hidden == 0 || hidden > kMostHidden || shape[0] * shape[1] * hidden > kMostWeightReads)
    return {};
  const Node* mean = soleSourceOf(at, squeeze->inputs[ops::kData]);
  std::optional<ProgramBuilder::Composed> tail = tailOf(at, maps, gates);
  if (!averagesEachMap(at, mean, maps) || !tail) return {};

  at.standFor({&at.node, mean, squeeze, excite});
  std::vector<Node> nodes;
  Builder body(at.graph(), nodes);
  ValueId value = body.add(ops::Reduce{ops::Reduce::Kind::Mean}, {maps, at.ints({2, 3})});
  value = asConvolution(at, body, *excite, asConvolution(at, body, *squeeze, value));
  Values inputs{maps, value};
  inputs.insert(inputs.end(), tail->operands.begin() + 1, tail->operands.end());
  ProgramBuilder whole;
  const auto operand = [&](int i) { return whole.operand(inputs[i], DType::Float32); };
  const int product =
      whole.append(ScalarProgram::single(Function::Mul, {DType::Float32, DType::Float32}), operand);
  const ProgramBuilder::Composed last = whole.finish(whole.append(
      tail->program, [&](int input) { return input == 0 ? product : operand(input + 1); }));
  if (last.operands != inputs) return {};
  body.add(ops::Elementwise{last.program}, inputs);
  return fitsWorkspace(at, nodes) ? addRegion(at, ops::Fused::Pattern::SqueezeExcite, nodes)
                                  : Values{};
}

}  // namespace

Values fuseSqueezeExcite(Rewrite& at) {
  if (!at.node.op.is<ops::Elementwise>() || !mayFuseRegion(at) ||
      at.compilation.precisionOf(at.node) != Precision::Fp16 ||
      at.type(at.output()) != DType::Float32 || !hasOrdinarySize(at, at.output()) ||
      at.rank(at.output()) != 4 || at.shape(at.output())[1] % kChannelsInVector != 0) {
    return {};
  }
  for (const ValueId maps : at.node.inputs) {
    if (!at.sameShape(maps, at.output())) continue;
    for (const ValueId gates : at.node.inputs) {
      if (Values results = fuseGates(at, maps, gates); !results.empty()) return results;
    }
  }
  return {};
}

}  // namespace saker::rules
