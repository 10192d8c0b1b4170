// 3x3 convolutions by Winograd's algorithm, which oneDNN lacks for channels-last data.
#pragma once

#include "primitives/onednn.hpp"

namespace saker::cpu::winograd {

// As onednn::makePrimitive. Null unless the problem is a 3x3 convolution of constant weights, with
// no groups, strides or dilations, that is large enough to gain.
std::shared_ptr<const Primitive> makePrimitive(const onednn::Problem& problem,
                                               WeightStore& weights);

}  // namespace saker::cpu::winograd
