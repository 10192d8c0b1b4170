// An image is flat if a sample of it has few different values. That holds in any layout, and
// whatever mean and scale each channel was given.
#include "half/flat_frames.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace saker {
namespace {

constexpr size_t kSamplesPerImage = 128;
constexpr size_t kMostFlatValues = 16;
constexpr int64_t kMostImages = 64;  // a larger batch is looked at in this many parts
constexpr int64_t kFewestImageElements = 1024;

size_t sampleCountOf(const Operand& input) {
  const auto& [type, shape, strides] = input.layout;
  const bool isImage = input.present && rankOf(shape) >= 3 && shape[0] > 0 &&
                       input.layout.count() / shape[0] >= kFewestImageElements &&
                       (type == DType::Float32 || type == DType::Float16 || type == DType::UInt8);
  return isImage ? std::min(shape[0], kMostImages) * kSamplesPerImage : 0;
}

bool hasFewValues(std::span<const float> samples) {
  std::array<uint32_t, kMostFlatValues> seen{};
  size_t count = 0;
  for (const float sample : samples) {
    const auto bits = std::bit_cast<uint32_t>(sample);
    if (std::ranges::count(std::span(seen).first(count), bits) > 0) continue;
    if (count == seen.size()) return false;
    seen[count++] = bits;
  }
  return true;
}

Array filledLike(const Array& image, float level) {
  Array filled{image.type, image.shape, Device::Cpu, nullptr, image.strides};
  const HostTensor elements(image.type,
                            {static_cast<int64_t>(filled.spannedBytes() / sizeOf(image.type))});
  const Layout repeated{DType::Float32, elements.shape(), {0}};
  copyElements(&level, repeated, elements.data(), elements.layout());
  filled.memory = elements.storage();
  return filled;
}

}  // namespace

void FlatFrameDetector::sample(const Frame& frame) {
  const std::vector<Operand>& inputs = frame.executable.plan->inputs;
  ends_.clear();
  size_t total = 0;
  for (const Operand& input : inputs) ends_.push_back(total += sampleCountOf(input));
  auto* samples =
      static_cast<float*>(frame.resources.reserve(memory_, Device::Cpu, total * sizeof(float)));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t count = samplesOf(i).size();
    if (count == 0) continue;
    const TensorView view = frame.viewOf(inputs[i]);
    frame.resources.mainStream().sample(view.data, view.layout,
                                        {samples + ends_[i] - count, count});
  }
}

std::span<const float> FlatFrameDetector::samplesOf(size_t input) const {
  const size_t first = input == 0 ? 0 : ends_[input - 1];
  return {static_cast<const float*>(memory_.memory.get()) + first, ends_[input] - first};
}

bool FlatFrameDetector::isFlat() const {
  for (size_t input = 0; input < ends_.size(); ++input) {
    for (auto rest = samplesOf(input); !rest.empty(); rest = rest.subspan(kSamplesPerImage)) {
      if (hasFewValues(rest.first(kSamplesPerImage))) return true;
    }
  }
  return false;
}

std::vector<std::vector<Array>> FlatFrameDetector::blackFrames(
    std::span<const Array> inputs) const {
  std::vector<Array> zeros(inputs.begin(), inputs.end());
  std::vector<Array> lowest = zeros;
  bool differ = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (samplesOf(i).empty()) continue;
    lowest[i] = zeros[i] = filledLike(inputs[i], 0);
    const float level = std::ranges::min(samplesOf(i));
    if (!std::isnormal(level)) continue;
    lowest[i] = filledLike(inputs[i], level);
    differ = true;
  }
  if (ends_.empty() || ends_.back() == 0) return {};
  return differ ? std::vector{zeros, lowest} : std::vector<std::vector<Array>>{zeros};
}

}  // namespace saker
