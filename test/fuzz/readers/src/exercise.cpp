// Plans a graph for both targets, and runs one of the plans on the CPU if that is quick.
#include "exercise.hpp"

#include <algorithm>

#include "cpu/cpu.hpp"
#include "cuda4dnn/target.hpp"
#include "runtime/context_impl.hpp"

namespace saker::fuzz {
namespace {

PlanKey declaredKey(const Graph& graph) {
  constexpr int64_t kUsualSizes[] = {1, 3, 16, 16};
  PlanKey key;
  for (const GraphPort& input : graph.inputs) {
    Shape shape = input.declaredShape.value_or(Shape(4, kUnknown));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == kUnknown) shape[axis] = kUsualSizes[std::min<size_t>(axis, 3)];
    }
    key.inputs.emplace_back(InputSpec{input.storedType, shape});
  }
  for (const GraphPort& output : graph.outputs) key.outputs.push_back(output.name);
  return key;
}

bool isQuick(const Plan& plan) {
  constexpr size_t kQuickBytes = 1 << 17;
  constexpr double kQuickOperations = 1e6;
  double operations = 0;
  for (const Step& step : plan.steps) {
    operations += costOf(step).operations;
    for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs}) {
      for (const Operand& operand : *operands) {
        if (operand.layout.count() > static_cast<int64_t>(kQuickBytes)) return false;
      }
    }
    if (!std::ranges::all_of(step.subplans, [](const auto& inner) { return isQuick(*inner); })) {
      return false;
    }
  }
  return operations <= kQuickOperations &&
         std::ranges::all_of(plan.buffers,
                             [](const Buffer& each) { return each.bytes <= kQuickBytes; });
}

// Small numbers of both signs, which serve as sizes and indices too.
Array patternFor(const InputSpec& input) {
  const HostTensor values(DType::Float32, input.shape);
  int index = 0;
  for (float& value : values.values<float>()) value = static_cast<float>((++index * 3) % 7 - 1);
  return Array::of(values.converted(input.type));
}

void runOnce(const std::shared_ptr<EngineImpl>& engine, const PlanKey& key, const Plan& plan) {
  std::vector<Array> inputs(key.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan.inputs[i].present) inputs[i] = patternFor(*key.inputs[i]);
  }
  std::vector<Array> outputs;
  ContextImpl(engine).run(inputs, key.outputs, Device::Cpu, outputs);
}

}  // namespace

void planAndRun(Graph graph, size_t choice, std::shared_ptr<const Int8Scheme> scales) {
  const PlanKey key = declaredKey(graph);
  const auto shared = std::make_shared<const Graph>(std::move(graph));
  EngineSetup setup{
      {.fusion = choice % 5 != 0}, cpu::evaluate, &cpu::target(), cpu::createBackend()};
  const auto forCpu = std::make_shared<EngineImpl>(shared, setup);
  setup.options = {.precision = choice % 3 == 0 ? Precision::Fp32 : Precision::Fp16};
  if (scales) setup.options = {.precision = Precision::Int8, .int8 = std::move(scales)};
  setup.gpuTarget = &cuda::target();
  setup.gpu = cpu::createBackend();
  const auto forCuda = std::make_shared<EngineImpl>(shared, setup);

  const Plan plans[] = {forCpu->plan(key), forCuda->plan(key)};
  const Plan& chosen = plans[choice % 2];
  if (isQuick(chosen)) runOnce(choice % 2 == 0 ? forCpu : forCuda, key, chosen);
}

}  // namespace saker::fuzz
