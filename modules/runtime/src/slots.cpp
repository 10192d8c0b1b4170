// Allocates, copies and computes on slots.
#include "slots.hpp"

#include "graph/ops/movement.hpp"

namespace saker {
namespace {

// Primitives see an address only as its alignment.
Operand operandFor(const Slot& slot, Operand planned) {
  if (!planned.present || planned.buffer == kNoBuffer) return planned;
  const uintptr_t address = reinterpret_cast<uintptr_t>(slot.data) | kBufferAlignment;
  planned.offset = static_cast<int64_t>((address & (~address + 1)) / sizeOf(slot.layout.type));
  planned.layout = slot.layout;
  return planned;
}

void appendKey(std::string& key, const Operand& operand) {
  const auto append = [&](const Ints& list) {
    key.append(reinterpret_cast<const char*>(list.data()), list.size() * sizeof(int64_t));
  };
  append({static_cast<int64_t>(operand.layout.type), operand.offset, operand.layout.rank()});
  append(operand.layout.shape);
  append(operand.layout.strides);
}

}  // namespace

Slot newSlot(const Frame& frame, Device device, const Layout& layout) {
  Memory block = frame.workplace.pool(device).take(layout.packedBytes());
  void* data = block.get();
  return {std::move(block), data, layout, device, MemoryPool::capacityFor(layout.packedBytes())};
}

Slot viewOf(const Slot& slot, Layout layout, int64_t offset) {
  void* data =
      static_cast<std::byte*>(slot.data) + offset * static_cast<int64_t>(sizeOf(layout.type));
  return {slot.owner, data, std::move(layout), slot.device, offset == 0 ? slot.capacity : 0};
}

void runOnSlots(const Frame& frame, const Step& step, std::string name,
                std::span<const Slot> inputs, std::span<const Slot> outputs) {
  Step sized{.op = step.op, .device = step.device, .precision = step.precision, .dynamic = true};
  std::vector<const void*> read;
  std::vector<void*> written;
  for (size_t i = 0; i < inputs.size(); ++i) {
    appendKey(name, sized.inputs.emplace_back(operandFor(inputs[i], step.inputs[i])));
    read.push_back(step.inputs[i].buffer != kNoBuffer ? inputs[i].data : nullptr);
  }
  for (const Slot& output : outputs) {
    appendKey(name, sized.outputs.emplace_back(operandFor(output, {true, 0})));
    written.push_back(output.data);
  }
  const auto primitive = frame.program.dynamicPrimitives->get(name, [&] {
    Devices::Parts& parts = frame.program.devices->parts[step.device];
    const std::array<const Step*, 1> steps{&sized};
    return parts.backend->prepare(
        steps, *parts.weights, [&](size_t) { return step.label; }, frame.program.options)[0];
  });
  // Recordings hold the address of the shared workspace, so it must not grow during a run.
  const size_t bytes = primitive->workspaceBytes();
  const Memory workspace = bytes > 0 ? frame.workplace.pool(step.device).take(bytes) : nullptr;
  frame.workplace.poison(step.device, workspace.get(), bytes);
  Launch launch{read, written, workspace.get(), &frame.workplace.stream(step.device)};
  if (step.device == Device::Cuda) launch.badIndex = &frame.workplace.board()->faults().badIndex;
  primitive->run(launch);
}

void copySlots(const Frame& frame, std::span<const Slot> from, std::span<const Slot> to) {
  std::vector<Slot> sources;
  std::vector<Slot> destinations;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i].layout.count() == 0) continue;
    sources.push_back(from[i]);
    destinations.push_back(to[i]);
  }
  if (sources.empty()) return;
  Step copy{ops::Copy{}, "Copy", sources[0].device};
  copy.inputs.assign(sources.size(), {true, 0});
  if (copy.device == Device::Cpu) frame.workplace.awaitDownloads();
  runOnSlots(frame, copy, text("copy", nameOf(copy.device)), sources, destinations);
}

Slot converted(const Frame& frame, const Slot& slot, const Layout& layout) {
  Slot copy = newSlot(frame, slot.device, layout);
  copySlots(frame, {&slot, 1}, {&copy, 1});
  return copy;
}

Slot movedTo(const Frame& frame, const Slot& slot, Device device) {
  if (slot.device == device) return slot;
  const Layout& found = slot.layout;
  const Layout sent = Layout::packed(computedAs(found.type), found.shape, found.order());
  // An upload may be read late, so its source must not be an arena's buffer, which is reused.
  const bool goesWhole = sent.type == found.type && sent.samePlaces(found) &&
                         (device == Device::Cpu || slot.capacity > 0);
  const Slot source = goesWhole ? slot : converted(frame, slot, sent);
  Slot arrived = newSlot(frame, device, sent);
  if (sent.count() == 0) return arrived;
  frame.workplace.mainStream().copy(arrived.data, source.data, sent.packedBytes());
  if (device == Device::Cpu) frame.workplace.noteDownload();
  return arrived;
}

Tensor readOnHost(const Frame& frame, const Slot& slot) {
  const Slot source = movedTo(frame, slot, Device::Cpu);
  frame.workplace.awaitDownloads();
  Tensor tensor(computedAs(source.layout.type), source.layout.shape);
  copyElements(source.data, source.layout, tensor.data(), tensor.layout());
  return tensor;
}

Slot hostSlotOf(const Frame& frame, const Tensor& tensor) {
  Slot slot = newSlot(frame, Device::Cpu, tensor.layout());
  copyElements(tensor.data(), slot.layout, slot.data, slot.layout);
  return slot;
}

}  // namespace saker
