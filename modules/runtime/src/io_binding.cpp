// Binds a caller's arrays, and moves those that lie on the other device.
#include "io_binding.hpp"

#include <algorithm>
#include <bit>

#include "runtime/images.hpp"
#include "tensor_views.hpp"

namespace saker {
namespace {

// Plans are made for aligned addresses. A copy of what lies elsewhere costs less than a plan for
// each misalignment would.
bool servesAsBuffer(const Array& array, Device device) {
  constexpr size_t kCacheLine = 64;  // all that the CPU's kernels gain from
  const size_t alignment = device == Device::Cpu ? kCacheLine : kBufferAlignment;
  return array.device == device && reinterpret_cast<uintptr_t>(array.memory.get()) % alignment == 0;
}

}  // namespace

size_t Array::spannedBytes() const {
  if (strides.empty() || elementCount(shape) == 0) return bytes();
  int64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return static_cast<size_t>(last + 1) * sizeOf(type);
}

IoBinding::IoBinding(const Executable& executable, DeviceResources& resources, Staging& staging,
                     Addresses& addresses, std::span<const Array> inputs,
                     std::vector<Array>& outputs, Device where)
    : plan_(*executable.plan),
      reserved_(executable.reservation),
      resources_(resources),
      staging_(staging),
      addresses_(addresses),
      inputs_(inputs),
      outputs_(outputs),
      where_(where),
      frame_(executable, addresses, resources) {
  for (const Device device : {Device::Cpu, Device::Cuda}) {
    addresses.arenas[device] = resources.arena(device, reserved_.arenas[device]);
    addresses.workspaces[device] = resources.workspace(device, reserved_.workspaces[device]);
  }
  addresses.inputs.assign(inputs.size(), nullptr);
  staging.inputs.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!plan_.inputs[i].present) continue;
    const Device device = deviceOf(plan_.inputs[i]);
    require(inputs[i].device == device || device == Device::Cuda,
            "an input is on the GPU, but the model runs on the CPU");
    addresses.inputs[i] =
        !inputs[i].images && servesAsBuffer(inputs[i], device)
            ? inputs[i].memory.get()
            : resources.reserve(staging.inputs[i], device,
                                std::max(inputs[i].spannedBytes(), reserved_.inputs[i]));
  }
  outputs.resize(plan_.outputs.size());
  addresses.outputs.assign(outputs.size(), nullptr);
  staging.outputs.resize(std::max(staging.outputs.size(), outputs.size()));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (frame_.isDynamic(plan_.outputs[i])) continue;
    bindOutput(i, staging.outputs[i][deviceOf(plan_.outputs[i])]);
  }
  frame_.placeOutput = [this](size_t i, const Layout& dense) { return placeOutput(i, dense); };
}

// An array that is also an input, or an earlier output, is never written in place.
bool IoBinding::fits(size_t output, const Layout& layout) const {
  const Array& array = outputs_[output];
  const auto isSame = [&](const Array& other) { return other.memory.get() == array.memory.get(); };
  return array.memory && array.device == where_ && array.type == layout.type &&
         array.shape == layout.shape && std::none_of(inputs_.begin(), inputs_.end(), isSame) &&
         std::none_of(outputs_.begin(), outputs_.begin() + static_cast<std::ptrdiff_t>(output),
                      isSame);
}

void IoBinding::makeFit(size_t output, const Layout& dense) {
  if (fits(output, dense)) return;
  outputs_[output] = {dense.type, dense.shape, where_,
                      resources_.resultPool(where_).takeSnugly(dense.packedBytes())};
}

TensorView IoBinding::placeOutput(size_t index, const Layout& dense) {
  if (deviceOf(plan_.outputs[index]) != where_) return {};
  makeFit(index, dense);
  const Array& array = outputs_[index];
  if (!servesAsBuffer(array, where_) || !array.strides.empty()) return {};
  return {array.memory, array.memory.get(), dense, where_};
}

void IoBinding::bindOutput(size_t index, GrowingMemory& standIn) {
  const Layout& layout = plan_.outputs[index].layout;
  const size_t bytes = reserved_.outputs[index];
  if (!fits(index, layout)) {
    outputs_[index] = {layout.type, layout.shape, where_,
                       resources_.resultPool(where_).takeSnugly(bytes)};
  }
  const Device device = deviceOf(plan_.outputs[index]);
  addresses_.outputs[index] =
      servesAsBuffer(outputs_[index], device) && outputs_[index].strides.empty()
          ? outputs_[index].memory.get()
          : resources_.reserve(standIn, device, bytes);
  resources_.poison(device, addresses_.outputs[index], layout.packedBytes());
}

size_t IoBinding::makeBlob(size_t input) {
  const Array& array = inputs_[input];
  const Images& images = *array.images;
  Stream& stream = resources_.mainStream();
  const size_t sent = resources_.mainDevice() == Device::Cuda ? images.hostBytes : 0;
  void* pixels = array.memory.get();
  if (sent > 0) {
    pixels = resources_.reserve(staging_.pixels, Device::Cuda, std::bit_ceil(sent));
    stream.copy(pixels, array.memory.get(), sent);
  }
  auto* blob = static_cast<std::byte*>(addresses_.inputs[input]);
  std::vector<BlobImage> placed;
  placed.reserve(images.batch.size());
  for (const auto& [recipe, onGpu, offset] : images.batch) {
    placed.push_back(
        {recipe, onGpu ? onGpu.get() : static_cast<std::byte*>(pixels) + offset, blob});
    blob += array.bytes() / images.batch.size();
  }
  stream.makeBlob(placed);
  return sent;
}

size_t IoBinding::sendInputs() {
  size_t sent = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (addresses_.inputs[i] == nullptr || addresses_.inputs[i] == inputs_[i].memory.get())
      continue;
    if (inputs_[i].images) {
      sent += makeBlob(i);
      continue;
    }
    const size_t bytes = inputs_[i].spannedBytes();
    if (inputs_[i].device == deviceOf(plan_.inputs[i])) {
      resources_.mainStream().copy(addresses_.inputs[i], inputs_[i].memory.get(), bytes);
    } else {
      resources_.upload(addresses_.inputs[i], inputs_[i].memory.get(), bytes);
      sent += bytes;
    }
  }
  return sent;
}

void IoBinding::scatter(const TensorView& result, const Array& strided) {
  const TensorView source = movedTo(frame_, result, where_);
  const TensorView destination{nullptr, strided.memory.get(), strided.layout(), where_};
  copyTensors(frame_, {&source, 1}, {&destination, 1});
}

size_t IoBinding::fetchOutputs() {
  size_t fetched = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Operand& planned = plan_.outputs[i];
    TensorView result;
    if (frame_.isDynamic(planned)) {
      result = frame_.viewOf(planned);
      const Layout dense = Layout::dense(planned.layout.type, result.layout.shape);
      if (result.layout.type != dense.type || !result.layout.isDense()) {
        result = converted(frame_, result, dense);
      }
      makeFit(i, dense);
    }
    const void* source = result.data != nullptr ? result.data : addresses_.outputs[i];
    if (source == outputs_[i].memory.get() || outputs_[i].bytes() == 0) continue;
    if (outputs_[i].strides.empty()) {
      resources_.mainStream().copy(outputs_[i].memory.get(), source, outputs_[i].bytes());
    } else {
      scatter(result.data != nullptr ? result : frame_.viewOf(planned), outputs_[i]);
    }
    if (deviceOf(planned) != where_) fetched += outputs_[i].bytes();
  }
  return fetched;
}

}  // namespace saker
