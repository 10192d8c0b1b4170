// Plans, profiles and names for those who see only the public headers.
#include "inference/descriptions.hpp"

#include <algorithm>

#include "core/letters.hpp"
#include "inference/graphviz.hpp"

namespace saker {
namespace {

std::vector<std::string> layerNames(const std::vector<LayerId>& ids,
                                    const std::vector<SourceLayer>& layers) {
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const LayerId id : ids) names.push_back(layers.at(id).name);
  return names;
}

double floorMs(const StepCost& cost, const DeviceFacts& device) {
  const auto timeFor = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
  return 1000 * std::max(timeFor(cost.operations, device.operationsPerSecond),
                         timeFor(cost.bytes, device.bytesPerSecond));
}

}  // namespace

PlanInfo describePlan(const Plan& plan, const Graph& graph) {
  PlanInfo info{.device = plan.device,
                .precision = plan.precision,
                .fallbacks = plan.fallbacks,
                .hostArenaBytes = plan.hostArenaBytes,
                .gpuArenaBytes = plan.gpuArenaBytes,
                .graphviz = toGraphviz(plan, graph)};
  for (const Step& step : plan.steps) {
    PlanStep described{.op = step.label,
                       .device = step.device,
                       .precision = shownPrecisionOf(step),
                       .layers = layerNames(step.layers, *plan.layers),
                       .fallbackReason = step.fallbackReason,
                       .wideReason = step.wideReason};
    for (const Operand& output : step.outputs) {
      described.outputs.push_back({output.layout.type, output.layout.shape, output.layout.strides});
    }
    info.steps.push_back(std::move(described));
  }
  return info;
}

std::vector<ProfileRow> describeProfile(const std::vector<StepTime>& times,
                                        const EngineImpl& engine) {
  const DeviceFacts cpu = factsOf(engine.setup(), Device::Cpu);
  const DeviceFacts gpu = engine.setup().gpu ? factsOf(engine.setup(), Device::Cuda) : cpu;
  std::vector<ProfileRow> rows;
  rows.reserve(times.size());
  for (const StepTime& time : times) {
    const DeviceFacts& device = time.device == Device::Cpu ? cpu : gpu;
    rows.push_back({.op = time.label,
                    .kernel = time.kernel,
                    .device = time.device,
                    .isTransfer = time.isTransfer,
                    .overlapped = time.overlapped,
                    .layers = layerNames(time.layers, engine.graph().layers),
                    .startMs = time.startMs,
                    .milliseconds = time.milliseconds,
                    .operations = time.cost.operations,
                    .bytes = time.cost.bytes,
                    .floorMs = time.isTransfer ? 0 : floorMs(time.cost, device),
                    .wideReason = time.wideReason});
  }
  return rows;
}

DeviceFacts factsOf(const EngineSetup& setup, Device device) {
  return device == Device::Cuda ? setup.gpu->facts(setup.options.precision)
                                : setup.cpu->facts(Precision::Fp32);
}

std::string toString(ElementType type) { return std::string(nameOf(type)); }
std::string toString(Device device) { return std::string(nameOf(device)); }
std::string toString(Precision precision) { return std::string(nameOf(precision)); }
std::string toPrintable(std::string_view name) { return printable(name); }

}  // namespace saker
