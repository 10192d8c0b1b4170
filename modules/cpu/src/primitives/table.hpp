// For each op, the layouts that the CPU asks for and the primitive that runs it.
#pragma once

#include "primitives/staging.hpp"

namespace saker::cpu {

// Takes any step.
PrimitivePtr makePrimitive(const Step& step, WeightStore& weights, bool winograd);

}  // namespace saker::cpu
