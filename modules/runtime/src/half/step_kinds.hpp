// How a step treats the errors of half: its rounding, and the infinities that it overflows to.
#pragma once

#include "compile/plan.hpp"

namespace saker {

// Whether it is a float tensor that a step computed, or an input.
bool holdsComputedFloats(const Operand& operand);
bool holdsHalves(const Operand& operand);

bool multipliesInHalf(const Step& step);

// Whether a small change of its inputs is a small change of its outputs. Choosing the best boxes,
// comparing and converting to integers are not.
bool isContinuous(const Step& step);

// Whether an infinity or a NaN that matters to its outputs shows in them. A sigmoid or a quotient
// hides one.
bool passesOnOverflow(const Step& step);

}  // namespace saker
