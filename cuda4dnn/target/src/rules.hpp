// The rule that says whether, and with what operands, CUDA takes each op. target.cpp gives each
// its op.
#pragma once

#include "compile/target.hpp"

namespace saker::cuda {

using Rule = Support (*)(const Op& op, const Inference& inputs, Precision precision);

// Any layout and any stored type, for every operand.
Support anyOperandsRule(const Op& op, const Inference& inputs, Precision precision);

Support attentionRule(const Op& op, const Inference& inputs, Precision precision);
Support convolutionRule(const Op& op, const Inference& inputs, Precision precision);
Support productRule(const Op& op, const Inference& inputs, Precision precision);
Support quantizedConvolutionRule(const Op& op, const Inference& inputs, Precision precision);

// Any layout, for data of any type; of Float32; or of that, Bool or an integer that fits an Int64.
Support movingRule(const Op& op, const Inference& inputs, Precision precision);
Support floatRule(const Op& op, const Inference& inputs, Precision precision);
Support numberRule(const Op& op, const Inference& inputs, Precision precision);

Support cropRule(const Op& op, const Inference& inputs, Precision precision);
Support detectionOutputRule(const Op& op, const Inference& inputs, Precision precision);
Support gatherRule(const Op& op, const Inference& inputs, Precision precision);
Support gridSampleRule(const Op& op, const Inference& inputs, Precision precision);
Support nonZeroRule(const Op& op, const Inference& inputs, Precision precision);
Support normRule(const Op& op, const Inference& inputs, Precision precision);
Support pasteRule(const Op& op, const Inference& inputs, Precision precision);
Support poolRule(const Op& op, const Inference& inputs, Precision precision);
Support pyramidRule(const Op& op, const Inference& inputs, Precision precision);
Support rangeRule(const Op& op, const Inference& inputs, Precision precision);
Support recurrentRule(const Op& op, const Inference& inputs, Precision precision);
Support regionRule(const Op& op, const Inference& inputs, Precision precision);
Support resizeRule(const Op& op, const Inference& inputs, Precision precision);
Support scatterRule(const Op& op, const Inference& inputs, Precision precision);
Support selectBoxesRule(const Op& op, const Inference& inputs, Precision precision);
Support suppressionRule(const Op& op, const Inference& inputs, Precision precision);
Support topKRule(const Op& op, const Inference& inputs, Precision precision);

}  // namespace saker::cuda
