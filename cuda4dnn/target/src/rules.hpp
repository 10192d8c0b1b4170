// The rule that says whether, and with what operands, CUDA takes each op. target.cpp gives each
// its op.
#pragma once

#include "compile/target.hpp"

namespace saker::cuda {

using Rule = Support (*)(const Op& op, const Inference& inputs, Precision precision);

// Any layout and any stored type, for every operand.
Support anyOperandsRule(const Op& op, const Inference& inputs, Precision precision);

Support convolutionRule(const Op& op, const Inference& inputs, Precision precision);
Support productRule(const Op& op, const Inference& inputs, Precision precision);

}  // namespace saker::cuda
