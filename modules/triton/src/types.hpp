// Saker's element types by Triton's names.
#pragma once

#include <saker/types.hpp>

#include "triton_api.hpp"

namespace saker::triton {

// As config.pbtxt has them, such as "TYPE_FP32".
std::string configNameOf(ElementType type);
ElementType typeOfConfigName(const std::string& name);

DataType dataTypeOf(ElementType type);
size_t bytesOf(ElementType type);
// Float32, Float16 and BFloat16, which stand for each other in an input.
bool isStoredFloat(ElementType type);

}  // namespace saker::triton
