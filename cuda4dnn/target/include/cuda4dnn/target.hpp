// What the CUDA backend takes. This part needs no CUDA toolkit, so every build can plan for a GPU.
#pragma once

#include "compile/target.hpp"

namespace saker::cuda {

const Target& target();

// The ops that it takes, in some cases at least.
std::vector<std::string_view> supportedOps();

}  // namespace saker::cuda
