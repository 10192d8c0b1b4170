// Saker's tensor, under the names of this namespace.
#pragma once

#include "saker/dnn/export.hpp"
#include "saker/tensor.hpp"

namespace saker::dnn {

using saker::Device;
using saker::ElementType;
using saker::Tensor;

}  // namespace saker::dnn
