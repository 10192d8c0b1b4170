// Allocates, copies and computes on views.
#include "tensor_views.hpp"

#include "graph/ops/movement.hpp"

namespace saker {
namespace {

// Primitives see an address only as its alignment.
Operand operandFor(const TensorView& view, Operand planned) {
  if (!planned.present || planned.buffer == kNoBuffer) return planned;
  const uintptr_t address = reinterpret_cast<uintptr_t>(view.data) | kBufferAlignment;
  planned.offset = static_cast<int64_t>((address & (~address + 1)) / sizeOf(view.layout.type));
  planned.layout = view.layout;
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

TensorView newTensor(const Frame& frame, Device device, const Layout& layout) {
  Memory block = frame.resources.pool(device).take(layout.packedBytes());
  void* data = block.get();
  return {std::move(block), data, layout, device, MemoryPool::capacityFor(layout.packedBytes())};
}

TensorView subviewOf(const TensorView& view, Layout layout, int64_t offset) {
  void* data =
      static_cast<std::byte*>(view.data) + offset * static_cast<int64_t>(sizeOf(layout.type));
  return {view.owner, data, std::move(layout), view.device, offset == 0 ? view.capacity : 0};
}

void runOnTensors(const Frame& frame, const Step& step, std::string name,
                  std::span<const TensorView> inputs, std::span<const TensorView> outputs) {
  Step sized{.op = step.op, .device = step.device, .precision = step.precision, .dynamic = true};
  std::vector<const void*> read;
  std::vector<void*> written;
  for (size_t i = 0; i < inputs.size(); ++i) {
    appendKey(name, sized.inputs.emplace_back(operandFor(inputs[i], step.inputs[i])));
    read.push_back(step.inputs[i].buffer != kNoBuffer ? inputs[i].data : nullptr);
  }
  for (const TensorView& output : outputs) {
    appendKey(name, sized.outputs.emplace_back(operandFor(output, {true, 0})));
    written.push_back(output.data);
  }
  const auto primitive = frame.executable.dynamicPrimitives.get(name, [&] {
    Devices::Parts& parts = frame.executable.devices->parts[step.device];
    const std::array<const Step*, 1> steps{&sized};
    return parts.backend->prepare(
        steps, *parts.weights, [&](size_t) { return step.label; }, frame.executable.options)[0];
  });
  // Recordings hold the address of the shared workspace, so it must not grow during a run.
  const size_t bytes = primitive->workspaceBytes();
  const Memory workspace = bytes > 0 ? frame.resources.pool(step.device).take(bytes) : nullptr;
  frame.resources.poison(step.device, workspace.get(), bytes);
  Launch launch{read, written, workspace.get(), &frame.resources.stream(step.device)};
  if (step.device == Device::Cuda) launch.badIndex = &frame.resources.board()->faults().badIndex;
  primitive->run(launch);
}

void copyTensors(const Frame& frame, std::span<const TensorView> from,
                 std::span<const TensorView> to) {
  std::vector<TensorView> sources;
  std::vector<TensorView> destinations;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i].layout.count() == 0) continue;
    sources.push_back(from[i]);
    destinations.push_back(to[i]);
  }
  if (sources.empty()) return;
  Step copy{ops::Copy{}, "Copy", sources[0].device};
  copy.inputs.assign(sources.size(), {true, 0});
  if (copy.device == Device::Cpu) frame.resources.awaitDownloads();
  runOnTensors(frame, copy, text("copy", nameOf(copy.device)), sources, destinations);
}

TensorView converted(const Frame& frame, const TensorView& view, const Layout& layout) {
  TensorView copy = newTensor(frame, view.device, layout);
  copyTensors(frame, {&view, 1}, {&copy, 1});
  return copy;
}

TensorView movedTo(const Frame& frame, const TensorView& view, Device device) {
  if (view.device == device) return view;
  const Layout& found = view.layout;
  const Layout sent = Layout::packed(computedAs(found.type), found.shape, found.order());
  // An upload may be read late, so its source must not be an arena's buffer, which is reused.
  const bool goesWhole = sent.type == found.type && sent.samePlaces(found) &&
                         (device == Device::Cpu || view.capacity > 0);
  const TensorView source = goesWhole ? view : converted(frame, view, sent);
  TensorView arrived = newTensor(frame, device, sent);
  if (sent.count() == 0) return arrived;
  frame.resources.mainStream().copy(arrived.data, source.data, sent.packedBytes());
  if (device == Device::Cpu) frame.resources.noteDownload();
  return arrived;
}

HostTensor readOnHost(const Frame& frame, const TensorView& view) {
  const TensorView source = movedTo(frame, view, Device::Cpu);
  frame.resources.awaitDownloads();
  HostTensor tensor(computedAs(source.layout.type), source.layout.shape);
  copyElements(source.data, source.layout, tensor.data(), tensor.layout());
  return tensor;
}

TensorView hostTensorOf(const Frame& frame, const HostTensor& tensor) {
  TensorView view = newTensor(frame, Device::Cpu, tensor.layout());
  copyElements(tensor.data(), view.layout, view.data, view.layout);
  return view;
}

}  // namespace saker
