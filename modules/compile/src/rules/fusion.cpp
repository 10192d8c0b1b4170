// Merges elementwise nodes with each other, and into the convolution or product before them.
#include <algorithm>

#include "graph/ops/linear.hpp"
#include "rules/program_builder.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

using Composed = ProgramBuilder::Composed;

// These bound a fused kernel's registers, arguments and compile time.
constexpr size_t kMostInstructions = 64;
constexpr size_t kMostOperands = 8;
// Below this many elements a launch costs more than computing a broadcast operand again.
constexpr int64_t kFewElements = 1 << 16;

// Whether the result of these operands has the shape that the visited node's has.
bool keepsShape(const Rewrite& at, const Values& operands) {
  Shape shape;
  for (const ValueId operand : operands) {
    if (at.hasRank(operand)) shape = broadcastShapes(shape, at.shape(operand));
  }
  // A constant that is left out must have added no axis and no size.
  return std::all_of(at.node.inputs.begin(), at.node.inputs.end(), [&](ValueId input) {
    if (std::find(operands.begin(), operands.end(), input) != operands.end()) return true;
    return at.isStatic(input) && broadcastShapes(shape, at.shape(input)) == shape;
  });
}

// Whether the value has the visited node's output shape, however unknown sizes turn out.
bool fillsOutput(const Rewrite& at, ValueId value) {
  if (!at.hasRank(at.output())) return false;
  const Shape& shape = at.shape(value);
  if (shape != at.shape(at.output())) return false;
  return isKnown(shape) || std::all_of(at.node.inputs.begin(), at.node.inputs.end(),
                                       [&](ValueId in) { return in == value || at.isStatic(in); });
}

int appendNode(ProgramBuilder& builder, const Rewrite& at, const Node& node,
               ValueId inlined = kNoValue, int inlinedAt = 0) {
  return builder.append(node.op.get<ops::Elementwise>().program, [&](int input) {
    const ValueId value = node.inputs[input];
    return value == inlined ? inlinedAt : builder.operand(value, at.type(value));
  });
}

bool isSmall(const Composed& composed) {
  return composed.program.code.size() <= kMostInstructions &&
         composed.operands.size() <= kMostOperands;
}

// The visited node as the end of the epilogue of `linear`, which it reads.
std::optional<Composed> extendedEpilogue(const Rewrite& at, const Node& linear) {
  const ValueId result = linear.outputs[0];
  const DType type = at.type(result);
  if (type != DType::Float32 || at.type(at.output()) != type || !fillsOutput(at, result)) return {};
  ProgramBuilder builder;
  int last = builder.operand(result, type);
  if (const ScalarProgram& epilogue = *ops::epilogueOf(linear.op); !epilogue.empty()) {
    last = builder.append(epilogue, [&](int input) {
      const ValueId value = input == 0 ? result : linear.inputs[ops::epilogueOperand(input)];
      return builder.operand(value, at.type(value));
    });
  }
  Composed composed = builder.finish(appendNode(builder, at, at.node, result, last));
  const auto isFloat32 = [&](ValueId value) { return at.type(value) == DType::Float32; };
  const Values& operands = composed.operands;
  if (!isSmall(composed) || operands.empty() || operands[0] != result ||
      !std::all_of(operands.begin(), operands.end(), isFloat32)) {
    return {};
  }
  return composed;
}

// Of two producers the one on the longer path is chosen, so that the other can run beside that
// path.
Values fuseEpilogue(Rewrite& at, bool (*accepts)(const Node& linear, const ScalarProgram& fused)) {
  if (!at.node.op.is<ops::Elementwise>()) return {};
  Values candidates = at.node.inputs;
  std::stable_sort(candidates.begin(), candidates.end(),
                   [&](ValueId a, ValueId b) { return at.depthOf(a) > at.depthOf(b); });
  for (const ValueId candidate : candidates) {
    const Node* linear = at.soleProducer(candidate);
    if (linear == nullptr || ops::epilogueOf(linear->op) == nullptr) continue;
    std::optional<Composed> fused = extendedEpilogue(at, *linear);
    if (!fused || !accepts(*linear, fused->program)) continue;
    Values inputs{linear->inputs[ops::kData], linear->inputs[ops::kWeights],
                  linear->input(ops::kBias)};
    inputs.insert(inputs.end(), fused->operands.begin() + 1, fused->operands.end());
    at.standFor({linear, &at.node});
    return {at.add(ops::withEpilogue(linear->op, std::move(fused->program)), inputs)};
  }
  return {};
}

}  // namespace

// Uniform constants become literals, and an operand that is read twice is passed once.
Values simplifyElementwise(Rewrite& at) {
  const auto* elementwise = at.node.op.as<ops::Elementwise>();
  if (elementwise == nullptr) return {};
  ProgramBuilder builder;
  Composed simpler = builder.finish(builder.append(elementwise->program, [&](int input) {
    const ValueId value = at.input(input);
    const std::optional<double> number = uniformValue(at.constantOf(value));
    return number ? builder.literal(*number, at.type(value))
                  : builder.operand(value, at.type(value));
  }));
  if (simpler.operands.empty() || !keepsShape(at, simpler.operands)) return {};
  if (simpler.program.result().function == Function::Input) return simpler.operands;
  if (simpler.operands.size() == at.node.inputs.size()) return {};
  return {at.add(ops::Elementwise{std::move(simpler.program)}, simpler.operands)};
}

Values mergeElementwise(Rewrite& at) {
  if (!at.node.op.is<ops::Elementwise>()) return {};
  for (const ValueId input : at.node.inputs) {
    const Node* earlier = at.soleProducer<ops::Elementwise>(input);
    if (earlier == nullptr) continue;
    if (at.isStatic(at.output()) && !at.sameShape(input, at.output()) &&
        elementCount(at.shape(at.output())) > kFewElements) {
      continue;
    }
    ProgramBuilder builder;
    const int inlined = appendNode(builder, at, *earlier);
    Composed merged = builder.finish(appendNode(builder, at, at.node, input, inlined));
    if (!isSmall(merged)) continue;
    at.standFor({earlier, &at.node});
    return {at.add(ops::Elementwise{std::move(merged.program)}, merged.operands)};
  }
  return {};
}

Values fuseSimpleEpilogue(Rewrite& at) {
  return fuseEpilogue(at, [](const Node& /*linear*/, const ScalarProgram& fused) {
    return asSimpleEpilogue(fused).has_value();
  });
}

// Never at the cost of a simple epilogue, which runs inside the kernel itself.
Values fuseAnyEpilogue(Rewrite& at) {
  return fuseEpilogue(at, [](const Node& linear, const ScalarProgram& /*fused*/) {
    return ops::epilogueOf(linear.op)->empty();
  });
}

}  // namespace saker::rules
