// How primitives are made: a factory offers candidates for a step, and the tuner keeps one.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/tensor_view.hpp"
#include "runtime/backend.hpp"

namespace saker::cuda {

class Context;  // the device, its libraries and its caches

// One way to run a step, in one launch or several.
struct Kernel {
  std::function<void(const Launch& launch, cudaStream_t stream)> run;
  size_t workspaceBytes = 0;
  OverflowHandling overflowHandling = OverflowHandling::AsItsOp;
  // The ReLU of some libraries' kernels makes 0 of a NaN, and only running one tells.
  bool mayLoseNan = false;
  std::span<const std::byte> weights;  // the largest that it reads, which `run` keeps alive
};

// What a candidate's `build` does anew for each shape.
enum class BuildCost : uint8_t {
  Slight,     // fills in the arguments of a kernel that takes any sizes
  Planning,   // asks a library for one of its kernels
  Compiling,  // has a library compile one
};

struct Candidate {
  // Tells it from the step's other candidates, in the tuning cache and in profiles.
  std::string name;
  // Does the costly part: compiling, planning, packing weights. It may run on another thread, but
  // while the step and the weights are alive. Nothing if the candidate does not apply after all.
  std::function<std::optional<Kernel>()> build;
  BuildCost cost = BuildCost::Planning;
};

struct Preparation {
  const Step& step;
  WeightStore& weights;
  Context& context;
  const kernels::Gpu& gpu;
};

// With several candidates the step is timed on random floats and on integers that are 0.
using Candidates = std::vector<Candidate>;

// For a step that has one way to run.
inline Candidates only(std::string name, Kernel kernel) {
  return {{std::move(name), [kernel = std::move(kernel)] { return std::optional(kernel); },
           BuildCost::Slight}};
}

inline void setCostFrom(Candidates& candidates, size_t first, BuildCost cost) {
  for (size_t i = first; i < candidates.size(); ++i) candidates[i].cost = cost;
}

// An operand's layout as kernels take it. Fails past kernels::kMaxRank axes.
kernels::TensorView viewOf(const Layout& layout);

}  // namespace saker::cuda
