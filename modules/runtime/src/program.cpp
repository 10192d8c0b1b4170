// Prepares a plan's steps and uploads its constants.
#include "program.hpp"

#include <utility>

#include "graph/ops/movement.hpp"

namespace saker {

Devices::Devices(const EngineSetup& setup) : evaluate(setup.evaluate) {
  parts[Device::Cpu] = {setup.cpuTarget, setup.cpu, std::make_unique<WeightCache>(nullptr)};
  parts[Device::Cuda] = {setup.gpuTarget, setup.gpu, std::make_unique<WeightCache>(setup.gpu)};
}

std::shared_ptr<const Primitive> PrimitiveCache::get(
    const std::string& key, const std::function<std::shared_ptr<const Primitive>()>& make) {
  constexpr size_t kGenerationSize = 8192;
  const std::lock_guard lock(mutex_);
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;
  const auto old = older_.find(key);
  std::shared_ptr<const Primitive> primitive = old != older_.end() ? old->second : make();
  if (recent_.size() >= kGenerationSize) older_ = std::exchange(recent_, {});
  return recent_[key] = std::move(primitive);
}

bool isStaticDownload(const Plan& plan, const Step& step) {
  return step.op.is<ops::Transfer>() && !step.dynamic &&
         plan.buffers[step.outputs[0].buffer].device == Device::Cpu;
}

Program::Program(std::shared_ptr<const Plan> givenPlan, std::shared_ptr<Devices> givenDevices)
    : devices(std::move(givenDevices)), plan(std::move(givenPlan)) {
  require(devices->parts[plan->device].backend != nullptr, "the engine has no ",
          nameOf(plan->device), " backend to run its plans");
  for (const Buffer& buffer : plan->buffers) {
    WeightStore& weights = *devices->parts[buffer.device].weights;
    constants.push_back(buffer.constant ? weights.get(buffer.constant, buffer.layout) : nullptr);
  }
  for (size_t index = 0; index < plan->steps.size(); ++index) {
    const Step& step = plan->steps[index];
    const bool recordable = isRecordable(step);
    if (!recordable || segments.empty() || !segments.back().recordable) {
      segments.push_back({index, index, recordable});
    }
    ++segments.back().end;
    segments.back().downloads |= isStaticDownload(*plan, step);
    stepNames.push_back(step.layers.empty() ? step.label : plan->layers->at(step.layers[0]).name);
    auto& inner = subprograms.emplace_back();
    for (const auto& subplan : step.subplans) {
      inner.push_back(std::make_unique<Program>(subplan, devices));
      for (const Device device : {Device::Cpu, Device::Cuda}) {
        workspaceBytes[device] =
            std::max(workspaceBytes[device], inner.back()->workspaceBytes[device]);
      }
    }
  }
  primitives.resize(plan->steps.size());
  for (const Device device : {Device::Cpu, Device::Cuda}) prepareSteps(device);
}

void Program::prepareSteps(Device device) {
  std::vector<const Step*> steps;
  for (const Step& step : plan->steps) {
    if (step.device == device && !step.dynamic && !step.op.is<ops::Transfer>())
      steps.push_back(&step);
  }
  if (steps.empty()) return;
  Devices::Parts& parts = devices->parts[device];
  const auto prepared =
      parts.backend->prepare(steps, *parts.weights, [&](size_t i) { return describe(*steps[i]); });
  for (size_t i = 0; i < steps.size(); ++i) {
    primitives[steps[i] - plan->steps.data()] = prepared[i];
    workspaceBytes[device] = std::max(workspaceBytes[device], prepared[i]->workspaceBytes());
  }
}

std::string Program::describe(const Step& step) const {
  return describeLayers(*plan->layers, step.layers, step.label);
}

}  // namespace saker
