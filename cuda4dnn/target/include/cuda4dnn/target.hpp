// What the CUDA backend takes. This part needs no CUDA toolkit, so every build can plan for a GPU.
#pragma once

#include "compile/target.hpp"

namespace saker::cuda {

const Target& target();

}  // namespace saker::cuda
