// Turns a choice of tiles into a launch of Hopper's implicit GEMM.
#pragma once

#include <optional>

#include "convolution/hopper/formulation.hpp"

namespace saker::kernels::convolution {

struct Tiling {
  WarpgroupTile tile{};
  Teamwork teamwork = Teamwork::Alone;
  int warpgroups = 1;  // that multiply
  int splits = 1;
  // A block leaves room for this many in all, be they its own kernel's or the next one's.
  int blocksPerMultiprocessor = 1;
  bool stagesResults = false;
  bool takesRuns = false;  // see GemmArguments
  bool skipsPadding = false;
};

// Nothing if the tiling does not fit the hardware, or makes no sense for the problem.
std::optional<GemmPlan> planGemm(const Gpu& gpu, const Formulation& formulation,
                                 const Tiling& tiling);

// The loads of the plan's tiles.
struct TileLoads {
  int fewest = 0;
  int most = 0;
  double mean = 0;
};

TileLoads loadsOfTiles(const GemmArguments& arguments);

// The plan with the addresses of one launch.
GemmPlan placed(GemmPlan plan, const Formulation& formulation, const ConvolutionOperands& operands);

}  // namespace saker::kernels::convolution
