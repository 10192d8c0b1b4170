// Stream's looks at a tensor, for the plans that were laid out for CUDA and run here.
#pragma once

#include "runtime/backend.hpp"

namespace saker::cpu {

void surveyFloats(const void* floats, const Layout& layout, Peaks* peaks, uint32_t* notFinite);
void sampleNumbers(const void* numbers, const Layout& layout, std::span<float> samples);
void ditherHalves(void* halves, const Layout& layout, uint32_t seed);

}  // namespace saker::cpu
