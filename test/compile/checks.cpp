// The reference and the comparisons.
#include "checks.hpp"

#include "cases/case_folder.hpp"
#include "compile/passes.hpp"
#include "cpu/cpu.hpp"
#include "cuda4dnn/target.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/linear.hpp"

namespace saker::test {
namespace {

std::vector<HostTensor> referenceOutputs(const Graph& graph,
                                         const std::vector<HostTensor>& inputs) {
  return evaluateNodeByNode(graph, inputs, cpu::evaluate).value();
}

void expectOutputs(const std::vector<HostTensor>& found, const Sketch& sketch, double tolerance) {
  const std::vector<HostTensor> expected = referenceOutputs(sketch.graph(), sketch.inputs());
  ASSERT_EQ(found.size(), expected.size());
  for (size_t i = 0; i < found.size(); ++i) {
    EXPECT_LE(relativeError(found[i], expected[i]), tolerance) << "output " << i;
  }
}

bool shareMemory(const Plan& plan, const Operand& one, const Operand& other) {
  if (one.buffer == kNoBuffer || other.buffer == kNoBuffer) return false;
  const Buffer& first = plan.buffers[one.buffer];
  const Buffer& second = plan.buffers[other.buffer];
  return one.buffer != other.buffer && first.kind == Buffer::Kind::Arena &&
         second.kind == Buffer::Kind::Arena && first.device == second.device &&
         first.place < second.place + second.bytes && second.place < first.place + first.bytes;
}

// Whether the later step reads what the earlier one writes, or writes where that has a tensor.
bool mustFollow(const Plan& plan, const Step& later, const Step& earlier) {
  const auto any = [](const auto& ones, const auto& others, const auto& meet) {
    return std::ranges::find_first_of(ones, others, meet) != ones.end();
  };
  const auto areOne = [](const Operand& one, const Operand& other) {
    return one.buffer == other.buffer;
  };
  const auto share = [&](const Operand& one, const Operand& other) {
    return shareMemory(plan, one, other);
  };
  return any(later.inputs, earlier.outputs, areOne) || any(later.outputs, earlier.inputs, share) ||
         any(later.outputs, earlier.outputs, share);
}

// The CPU runs the steps in turn, so the results do not show this.
void expectNoRaces(const Plan& plan) {
  std::vector<std::set<size_t>> followed(plan.steps.size());
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    for (size_t earlier = 0; earlier < index; ++earlier) {
      if (!step.after.empty() && std::ranges::count(step.after, earlier) == 0) continue;
      followed[index].insert(earlier);
      if (!step.after.empty())
        followed[index].insert(followed[earlier].begin(), followed[earlier].end());
    }
    for (size_t earlier = 0; earlier < index; ++earlier) {
      if (followed[index].contains(earlier)) continue;
      EXPECT_FALSE(mustFollow(plan, step, plan.steps[earlier])) << index << " beside " << earlier;
      EXPECT_NE(step.lane, plan.steps[earlier].lane) << index << " beside " << earlier;
    }
  }
}

std::string describeNode(const Node& node) {
  if (const auto* elementwise = node.op.as<ops::Elementwise>())
    return elementwise->program.summary();
  if (const auto* region = node.op.as<ops::Fused>()) return std::string(region->patternName());
  const ScalarProgram* epilogue = ops::epilogueOf(node.op);
  if (epilogue == nullptr || epilogue->empty()) return std::string(node.op.name());
  return text(node.op.name(), ":", epilogue->summary());
}

}  // namespace

Labels nodesAfterPass(std::string_view pass, const Sketch& sketch) {
  const PlanKey key = keyFor(sketch.graph(), sketch.inputs());
  Graph graph = specialize(sketch.graph(), key.inputs, key.outputs);
  const CompileOptions options{.precision = Precision::Fp16};
  ConstantFolder folder(cpu::evaluate);
  Compilation compilation{options, cpu::target(), &cuda::target(), folder,
                          std::make_shared<const std::vector<SourceLayer>>(sketch.graph().layers)};
  bool found = false;
  for (const Pass& each : passes()) {
    const bool isFirst = each.name == "simplify";
    if (isFirst || each.name == pass) runPass(each, graph, compilation, !isFirst);
    found = found || each.name == pass;
  }
  EXPECT_TRUE(found) << "no pass is named " << pass;
  expectOutputs(referenceOutputs(graph, sketch.inputs()), sketch,
                toleranceOf(configuration("cpu")));
  Labels nodes;
  for (const Node& node : graph.nodes) nodes.push_back(describeNode(node));
  return nodes;
}

Plan checkedPlan(const Sketch& sketch, const Configuration& configuration, double slack) {
  SCOPED_TRACE(configuration.name);
  RunResult result = run(sketch.graph(), sketch.inputs(), configuration);
  expectOutputs(result.outputs, sketch, slack * toleranceOf(configuration));
  expectNoRaces(result.plan);
  return std::move(result.plan);
}

Plan checkedPlan(const Sketch& sketch) {
  Plan halfPlan;
  for (const Configuration& each : configurations()) {
    if (!whyUnavailable(each).empty()) continue;
    Plan plan = checkedPlan(sketch, each);
    if (each.name == "planned_fp16") halfPlan = std::move(plan);
  }
  return halfPlan;
}

}  // namespace saker::test
