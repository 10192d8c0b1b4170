// Stand-ins for a step's operands.
#include "tuner/scratch.hpp"

#include "graph/ops/quantized.hpp"

namespace saker::cuda {
namespace {

constexpr size_t kGuardBytes = 4096;

}  // namespace

Extent extentOf(const Layout& layout) {
  if (layout.count() == 0) return {};
  Extent extent{0, 1};
  for (int axis = 0; axis < layout.rank(); ++axis) {
    const int64_t reach = (layout.shape[axis] - 1) * layout.strides[axis];
    (reach < 0 ? extent.before : extent.from) += std::abs(reach);
  }
  return extent;
}

ScratchMap::ScratchMap(const Step& step, size_t workspaceBytes) : bytes(kGuardBytes) {
  for (const Operand& input : step.inputs) inputs.push_back(append(input));
  for (const Operand& output : step.outputs) outputs.push_back(append(output));
  workspace = append(0, workspaceBytes, kBufferAlignment);
}

// The first element is no better aligned than it has to be.
ScratchMap::Region ScratchMap::append(size_t bytesBefore, size_t bytesFrom, size_t alignment) {
  const size_t first =
      roundUp(bytes + bytesBefore, kBufferAlignment) + alignment % kBufferAlignment;
  bytes = first + bytesFrom + kGuardBytes;
  return {first - bytesBefore, first + bytesFrom, first};
}

ScratchMap::Region ScratchMap::append(const Operand& operand) {
  // What lies inside a fused region has no buffer either, and needs room.
  if (!operand.present || (operand.buffer == kNoBuffer && operand.constant)) return {};
  const auto [before, from] = extentOf(operand.layout);
  const size_t size = sizeOf(operand.layout.type);
  return append(before * size, from * size, operand.alignment());
}

std::string ScratchMap::describe(size_t byte) const {
  const auto isNear = [&](const Region& region) {
    return region.first && byte < region.end + kGuardBytes / 2;
  };
  const auto name = [&](const std::string& what, const Region& region) {
    return text("byte ", static_cast<int64_t>(byte - *region.first), " of ", what);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (isNear(inputs[i])) return name(text("input ", i), inputs[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (isNear(outputs[i])) return name(text("output ", i), outputs[i]);
  }
  return name("the workspace", workspace);
}

HostTensor sampleValues(DType type, const Shape& shape, uint32_t seed) {
  const bool isByte = isEightBit(type);
  if (!isFloat(type) && !isByte) return HostTensor::zeros(type, shape);
  const HostTensor values(DType::Float32, shape);
  uint64_t state = seed;
  for (float& value : values.values<float>()) {
    state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's congruential generator
    value = static_cast<float>(state >> 40) * 0x1p-23F - 1;
    if (isByte) value = value * 127 + (type == DType::UInt8 ? 128.0F : 0.0F);
    if (type == DType::UInt8 && static_cast<int>(value) % 128 == 127) value -= 1;  // a NaN in FP8
  }
  return values.converted(type);
}

// Doubling on the device is much faster than drawing and uploading every value.
void SampleFiller::fill(Stream& stream, std::byte* begin, size_t bytes, DType type) {
  constexpr int64_t kSampleCount = 16381;
  HostTensor& sample = samples_[type];
  if (!sample) sample = sampleValues(type, {kSampleCount}, 1);
  stream.copy(begin, sample.data(), std::min(bytes, sample.bytes()));
  for (size_t filled = sample.bytes(); filled < bytes; filled *= 2) {
    stream.copy(begin + filled, begin, std::min(filled, bytes - filled));
  }
}

}  // namespace saker::cuda
