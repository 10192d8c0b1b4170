// What makes two steps the same work, whatever their weights and addresses.
#pragma once

#include "compile/plan.hpp"

namespace saker::cuda {

std::string keyOf(const Layout& layout);
// The op, the precision, the operands' layouts and alignments, and the parameters' values.
std::string keyOf(const Step& step);

}  // namespace saker::cuda
