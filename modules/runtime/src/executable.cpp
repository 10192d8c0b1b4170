// Prepares a plan's steps and uploads its constants.
#include "executable.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/ops/movement.hpp"

namespace saker {

Devices::Devices(const EngineSetup& setup) : evaluate(setup.evaluate), folder(setup.evaluate) {
  parts[Device::Cpu] = {setup.cpuTarget, setup.cpu,
                        std::make_unique<WeightCache>(nullptr, weightMemory)};
  parts[Device::Cuda] = {setup.gpuTarget, setup.gpu,
                         std::make_unique<WeightCache>(setup.gpu, weightMemory)};
}

bool isStaticDownload(const Plan& plan, const Step& step) {
  return step.op.is<ops::Transfer>() && !step.dynamic &&
         plan.buffers[step.outputs[0].buffer].device == Device::Cpu;
}

void Reservation::cover(const Reservation& other) {
  const auto raise = [](std::span<size_t> sizes, std::span<const size_t> others) {
    for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = std::max(sizes[i], others[i]);
  };
  raise({arenas.data(), arenas.size()}, {other.arenas.data(), arenas.size()});
  raise({workspaces.data(), workspaces.size()}, {other.workspaces.data(), workspaces.size()});
  raise(inputs, other.inputs);
  raise(outputs, other.outputs);
}

Executable::Executable(std::shared_ptr<const Plan> givenPlan, std::shared_ptr<Devices> givenDevices,
                       PrepareOptions givenOptions)
    : devices(std::move(givenDevices)),
      plan(std::move(givenPlan)),
      options(std::move(givenOptions)) {
  require(devices->parts[plan->device].backend != nullptr, "the engine has no ",
          nameOf(plan->device), " backend to run its plans");
  for (const Buffer& buffer : plan->buffers) {
    WeightStore& weights = *devices->parts[buffer.device].weights;
    constants.push_back(buffer.constant ? weights.get(buffer.constant, buffer.layout) : nullptr);
  }
  cutIntoSegments();
  for (const Step& step : plan->steps) {
    stepNames.push_back(step.layers.empty() ? step.label : plan->layers->at(step.layers[0]).name);
    auto& inner = nested.emplace_back();
    for (const auto& subplan : step.subplans) {
      inner.push_back(std::make_unique<Executable>(subplan, devices, options));
      for (const Device device : {Device::Cpu, Device::Cuda}) {
        workspaceBytes[device] =
            std::max(workspaceBytes[device], inner.back()->workspaceBytes[device]);
      }
    }
  }
  primitives.resize(plan->steps.size());
  for (const Device device : {Device::Cpu, Device::Cuda}) prepareSteps(device);
  divideWorkspace();
  std::vector<std::span<const std::byte>> weights;
  for (const auto& primitive : primitives)
    weights.push_back(primitive ? primitive->weights() : std::span<const std::byte>());
  upcomingWeights = upcomingWeightsOf(weights);
  watches = planOverflowWatches(*plan, primitives);
  reserveForItself();
}

Executable::~Executable() {
  for (const std::weak_ptr<CapturedGraphs>& each : graphs_) {
    if (const auto graphs = each.lock()) graphs->clear();
  }
}

void Executable::cutIntoSegments() {
  for (size_t index = 0; index < plan->steps.size(); ++index) {
    const Step& step = plan->steps[index];
    const bool capturable = isCapturable(step);
    if (!capturable || segments.empty() || !segments.back().capturable) {
      segments.push_back({index, index, capturable});
    }
    ++segments.back().end;
    segments.back().downloads |= isStaticDownload(*plan, step);
  }
}

// The first lane's part starts the workspace, so steps that run alone can have it all.
void Executable::divideWorkspace() {
  std::array<size_t, kMostLanes> bytes{};
  for (size_t index = 0; index < primitives.size(); ++index) {
    const Step& step = plan->steps[index];
    if (step.after.empty()) continue;
    const auto needed = static_cast<int64_t>(primitives[index]->workspaceBytes());
    bytes[step.lane] = std::max<size_t>(bytes[step.lane], roundUp(needed, kBufferAlignment));
  }
  std::exclusive_scan(bytes.begin(), bytes.end(), laneWorkspaces.begin(), size_t{0});
  size_t& total = workspaceBytes[Device::Cuda];
  total = std::max(total, laneWorkspaces.back() + bytes.back());
}

void Executable::reserveForItself() {
  reservation.arenas[Device::Cpu] = plan->hostArenaBytes;
  reservation.arenas[Device::Cuda] = plan->gpuArenaBytes;
  reservation.workspaces = workspaceBytes;
  const auto bytesOf = [&](const Operand& port) {
    return port.buffer == kNoBuffer ? 0 : plan->buffers[port.buffer].bytes;
  };
  for (const Operand& input : plan->inputs) reservation.inputs.push_back(bytesOf(input));
  for (const Operand& output : plan->outputs) reservation.outputs.push_back(bytesOf(output));
}

void Executable::keep(std::shared_ptr<const Executable> other) {
  reservation.cover(other->reservation);
  kept_.push_back(std::move(other));
}

std::shared_ptr<CapturedGraphs> Executable::newCapturedGraphs() const {
  auto graphs = std::make_shared<CapturedGraphs>();
  const std::lock_guard lock(graphsMutex_);
  std::erase_if(graphs_, [](const auto& each) { return each.expired(); });
  graphs_.push_back(graphs);
  return graphs;
}

void Executable::prepareSteps(Device device) {
  std::vector<const Step*> steps;
  for (const Step& step : plan->steps) {
    if (step.device == device && !step.dynamic && !step.op.is<ops::Transfer>())
      steps.push_back(&step);
  }
  if (steps.empty()) return;
  Devices::Parts& parts = devices->parts[device];
  const auto prepared = parts.backend->prepare(
      steps, *parts.weights, [&](size_t i) { return describe(*steps[i]); }, options);
  for (size_t i = 0; i < steps.size(); ++i) {
    primitives[steps[i] - plan->steps.data()] = prepared[i];
    workspaceBytes[device] = std::max(workspaceBytes[device], prepared[i]->workspaceBytes());
  }
}

std::string Executable::describe(const Step& step) const {
  return describeLayers(*plan->layers, step.layers, step.label);
}

}  // namespace saker
