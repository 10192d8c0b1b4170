// Finds the addresses of operands.
#include "frame.hpp"

namespace saker {

void* Frame::addressOf(const Operand& operand) const {
  if (operand.buffer == kNoBuffer) return nullptr;
  const Buffer& buffer = executable.plan->buffers[operand.buffer];
  void* base = nullptr;
  switch (buffer.kind) {
    case Buffer::Kind::Arena:
      base = static_cast<std::byte*>(addresses_.arenas[buffer.device]) + buffer.place;
      break;
    case Buffer::Kind::Input:
      base = addresses_.inputs[buffer.place];
      break;
    case Buffer::Kind::Output:
      base = addresses_.outputs[buffer.place];
      break;
    case Buffer::Kind::Constant:
      base = executable.constants[operand.buffer].get();
      break;
    case Buffer::Kind::Dynamic:
      return views_[operand.buffer].data;
  }
  return static_cast<std::byte*>(base) + operand.offset * sizeOf(operand.layout.type);
}

bool Frame::isDynamic(const Operand& operand) const {
  return operand.buffer != kNoBuffer &&
         executable.plan->buffers[operand.buffer].kind == Buffer::Kind::Dynamic;
}

TensorView Frame::viewOf(const Operand& operand) const {
  if (isDynamic(operand)) return views_[operand.buffer];
  if (operand.buffer == kNoBuffer) {
    return {operand.constant.storage(), operand.constant.data(), operand.layout, Device::Cpu};
  }
  const Buffer& buffer = executable.plan->buffers[operand.buffer];
  Memory owner = buffer.kind == Buffer::Kind::Arena ? arenaOwners_[buffer.device]
                                                    : executable.constants[operand.buffer];
  return {std::move(owner), addressOf(operand), operand.layout, buffer.device};
}

void Frame::assign(const Operand& dynamic, TensorView view) {
  views_.resize(executable.plan->buffers.size());
  views_[dynamic.buffer] = std::move(view);
}

void Frame::release(BufferId id) {
  const Buffer& buffer = executable.plan->buffers[id];
  if (buffer.kind == Buffer::Kind::Dynamic) {
    views_[id] = {};
  } else {
    resources.poison(buffer.device, addressOf({true, id}), buffer.bytes);
  }
}

}  // namespace saker
