// Each works on a dense copy.
#include "inspection.hpp"

#include <algorithm>
#include <cmath>

namespace saker::cpu {
namespace {

HostTensor denseCopyOf(const void* data, const Layout& layout, DType type) {
  HostTensor copy(type, layout.shape);
  copyElements(data, layout, copy.data(), copy.layout());
  return copy;
}

}  // namespace

void surveyFloats(const void* floats, const Layout& layout, Peaks* peaks, uint32_t* notFinite) {
  const HostTensor copy = denseCopyOf(floats, layout, DType::Float32);
  float peak = 0;
  for (const float value : copy.values<const float>()) {
    if (std::isfinite(value)) {
      peak = std::max(peak, std::abs(value));
    } else {
      *notFinite = 1;
    }
  }
  if (peaks != nullptr) *peaks = {{peak}};
}

void sampleNumbers(const void* numbers, const Layout& layout, std::span<float> samples) {
  const HostTensor copy = denseCopyOf(numbers, layout, DType::Float32);
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    samples[i] = copy.values<const float>()[sampledIndex(i, std::ssize(samples), copy.count())];
  }
}

void ditherHalves(void* halves, const Layout& layout, uint32_t seed) {
  const Layout asBits{DType::UInt16, layout.shape, layout.strides};
  const HostTensor copy = denseCopyOf(halves, asBits, DType::UInt16);
  for (uint16_t& half : copy.values<uint16_t>()) half = dithered(half, seed);
  copyElements(copy.data(), copy.layout(), halves, asBits);
}

}  // namespace saker::cpu
