// The tiled attention kernel with mma.sync.
#include "attention/tiled.cuh"

namespace saker::kernels::attention {

std::optional<AttentionVariant> warpTileVariant(const Gpu& gpu, const AttentionOperands& operands,
                                                Teams teams) {
  const int width = widthOf(operands);
  if (width <= 32) return tiledVariant<WarpProducts, 32>(gpu, operands, teams, "mma");
  if (width <= 64) return tiledVariant<WarpProducts, 64>(gpu, operands, teams, "mma");
  return tiledVariant<WarpProducts, 128>(gpu, operands, teams, "mma");
}

}  // namespace saker::kernels::attention
