// Stages a Net's inputs in host memory, or shares the caller's.
#include "net/net_inputs.hpp"

#include <bit>
#include <utility>

#include "runtime/images.hpp"

namespace saker {
namespace {

size_t denseBytes(DType type, const Shape& shape) {
  return static_cast<size_t>(elementCount(shape)) * sizeOf(type);
}

}  // namespace

std::optional<Shape> NetInputs::shapeOf(size_t index) const {
  const bool isSet = index < arrays_.size() && arrays_[index].memory;
  return isSet ? std::optional(arrays_[index].shape) : std::nullopt;
}

void NetInputs::resize(size_t count) {
  arrays_.resize(count);
  staged_.resize(count);
}

void* NetInputs::stage(size_t index, DType type, const Shape& shape, const Shape* largest) {
  const size_t bytesToReserve = largest != nullptr ? denseBytes(type, *largest) : 0;
  const auto allocate = [&](size_t bytes) {
    const Shape size{static_cast<int64_t>(bytes)};
    return context_ != nullptr ? context_->allocate(DType::UInt8, size, Device::Cpu).memory
                               : HostTensor(DType::UInt8, size).storage();
  };
  arrays_[index] = {type, shape, Device::Cpu,
                    staged_[index].take(denseBytes(type, shape), bytesToReserve, allocate)};
  return arrays_[index].memory.get();
}

void* NetInputs::stageImages(size_t index, DType type, const Shape& shape, Images images,
                             const Shape* largest) {
  // Rounded up, so that frames of growing sizes seldom allocate.
  const auto room = static_cast<int64_t>(std::bit_ceil(images.hostBytes));
  void* pixels = stage(index, DType::UInt8, {room}, largest);
  Array& input = arrays_[index];
  input.type = type;
  input.shape = shape;
  input.device = images.hostBytes > 0 ? Device::Cpu : Device::Cuda;
  input.use = images.use;
  input.images = std::make_shared<const Images>(std::move(images));
  return pixels;
}

void NetInputs::attach(ContextImpl& context, const std::function<const Shape*(size_t)>& largest) {
  context_ = &context;
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const Array earlier = arrays_[i];
    if (!std::exchange(staged_[i], {}).holds(earlier.memory) || earlier.images) continue;
    stage(i, earlier.type, earlier.shape, largest(i));
    context.copy(earlier, arrays_[i]);
  }
}

std::vector<Array> NetInputs::snapshot(std::vector<std::shared_ptr<void>>& loans) const {
  std::vector<Array> inputs = arrays_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool isStaged = staged_[i].holds(inputs[i].memory);
    if (isStaged) loans.push_back(staged_[i].lend());
    // The caller may write the next frame there as soon as this returns.
    const bool isCallers = inputs[i].images ? inputs[i].images->anyOnGpu() : !isStaged;
    if (inputs[i].memory && isCallers) inputs[i] = context_->snapshot(inputs[i]);
  }
  return inputs;
}

}  // namespace saker
