// The makers of primitives. Each gives null for a step that it does not take, which the reference
// then runs.
#pragma once

#include "primitives/staging.hpp"

namespace saker::cpu {

// Takes every step.
PrimitivePtr makeReference(const Step& step);
// The reference with the axes renumbered as the data lies, so that channels-last needs no copy.
// Takes Softmax, Reduce, Resize and Pad.
PrimitivePtr makeInStorageOrder(const Step& step, WeightStore& weights);

PrimitivePtr makeElementwise(const Step& step, WeightStore& weights);
PrimitivePtr makeCopy(const Step& step, WeightStore& weights);
PrimitivePtr makeConcat(const Step& step, WeightStore& weights);
PrimitivePtr makePool(const Step& step, WeightStore& weights);
PrimitivePtr makeRoiAlign(const Step& step, WeightStore& weights);
// Takes some steps of Conv.
PrimitivePtr makeWinogradConvolution(const Step& step, WeightStore& weights);
// Conv and ConvTranspose.
PrimitivePtr makeConvolution(const Step& step, WeightStore& weights);
PrimitivePtr makeQuantize(const Step& step, WeightStore& weights);
PrimitivePtr makeQuantizedConvolution(const Step& step, WeightStore& weights);
PrimitivePtr makeAttention(const Step& step, WeightStore& weights);
PrimitivePtr makeMatMul(const Step& step, WeightStore& weights);

}  // namespace saker::cpu
