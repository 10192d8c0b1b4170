// Binds a caller's arrays, and moves those that lie on the other device.
#include "run.hpp"

#include <algorithm>

#include "slots.hpp"

namespace saker {

Run::Run(const Program& program, Workplace& workplace, Staging& staging, Binding& binding,
         std::span<const Array> inputs, std::vector<Array>& outputs, Device where)
    : plan_(*program.plan),
      workplace_(workplace),
      binding_(binding),
      inputs_(inputs),
      outputs_(outputs),
      where_(where),
      frame_(program, binding, workplace) {
  binding.arenas[Device::Cpu] = workplace.arena(Device::Cpu, plan_.hostArenaBytes);
  binding.arenas[Device::Cuda] = workplace.arena(Device::Cuda, plan_.gpuArenaBytes);
  for (const Device device : {Device::Cpu, Device::Cuda}) {
    binding.workspaces[device] = workplace.workspace(device, program.workspaceBytes[device]);
  }
  binding.inputs.assign(inputs.size(), nullptr);
  staging.inputs.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!plan_.inputs[i].present) continue;
    const Device device = deviceOf(plan_.inputs[i]);
    require(inputs[i].device == device || device == Device::Cuda,
            "an input is on the GPU, but the model runs on the CPU");
    binding.inputs[i] = inputs[i].device == device
                            ? inputs[i].memory.get()
                            : workplace.reserve(staging.inputs[i], device, inputs[i].bytes());
  }
  outputs.resize(plan_.outputs.size());
  binding.outputs.assign(outputs.size(), nullptr);
  staging.outputs.resize(std::max(staging.outputs.size(), outputs.size()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (frame_.isDynamic(plan_.outputs[i])) continue;
    bindOutput(i, staging.outputs[i][deviceOf(plan_.outputs[i])]);
  }
}

// An array that is also an input, or an earlier output, is never written in place.
bool Run::fits(size_t output, const Layout& layout) const {
  const Array& array = outputs_[output];
  const auto isSame = [&](const Array& other) { return other.memory.get() == array.memory.get(); };
  return array.memory && array.device == where_ && array.type == layout.type &&
         array.shape == layout.shape && std::none_of(inputs_.begin(), inputs_.end(), isSame) &&
         std::none_of(outputs_.begin(), outputs_.begin() + static_cast<std::ptrdiff_t>(output),
                      isSame);
}

void Run::bindOutput(size_t index, GrowingMemory& standIn) {
  const Layout& layout = plan_.outputs[index].layout;
  if (!fits(index, layout)) {
    outputs_[index] = {layout.type, layout.shape, where_,
                       workplace_.allocate(where_, layout.packedBytes())};
  }
  const Device device = deviceOf(plan_.outputs[index]);
  binding_.outputs[index] = device == where_
                                ? outputs_[index].memory.get()
                                : workplace_.reserve(standIn, device, layout.packedBytes());
  workplace_.poison(device, binding_.outputs[index], layout.packedBytes());
}

size_t Run::sendInputs() {
  size_t sent = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (binding_.inputs[i] == nullptr || binding_.inputs[i] == inputs_[i].memory.get()) continue;
    workplace_.mainStream().copy(binding_.inputs[i], inputs_[i].memory.get(), inputs_[i].bytes());
    sent += inputs_[i].bytes();
  }
  return sent;
}

size_t Run::fetchOutputs() {
  size_t fetched = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Operand& planned = plan_.outputs[i];
    Slot result;
    if (frame_.isDynamic(planned)) {
      result = frame_.slotOf(planned);
      const Layout dense = Layout::dense(planned.layout.type, result.layout.shape);
      if (result.layout.type != dense.type || !result.layout.isDense()) {
        result = converted(frame_, result, dense);
      }
      if (!fits(i, dense)) {
        outputs_[i] = {dense.type, dense.shape, where_,
                       workplace_.pool(where_).take(dense.packedBytes())};
      }
    }
    const void* source = result.data != nullptr ? result.data : binding_.outputs[i];
    if (source == outputs_[i].memory.get() || outputs_[i].bytes() == 0) continue;
    workplace_.mainStream().copy(outputs_[i].memory.get(), source, outputs_[i].bytes());
    if (deviceOf(planned) != where_) fetched += outputs_[i].bytes();
  }
  return fetched;
}

}  // namespace saker
