// The names of devices and precisions.
#include "compile/target.hpp"

namespace saker {

std::string_view nameOf(Device device) { return device == Device::Cuda ? "cuda" : "cpu"; }

std::string_view nameOf(Precision precision) {
  if (precision == Precision::Int8) return "int8";
  if (precision == Precision::Fp16) return "fp16";
  return precision == Precision::Tf32 ? "tf32" : "fp32";
}

}  // namespace saker
