// The names of devices and precisions.
#include "compile/target.hpp"

#include <array>

namespace saker {

std::string_view nameOf(Device device) { return device == Device::Cuda ? "cuda" : "cpu"; }

std::string_view nameOf(Precision precision) {
  constexpr std::array kNames{"fp32", "tf32", "fp16", "int8", "fp8", "bf16"};
  return kNames.at(static_cast<size_t>(precision));
}

}  // namespace saker
