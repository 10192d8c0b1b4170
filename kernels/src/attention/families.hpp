// The families of attention kernels. Each lists its variants for a problem, if it has any.
#pragma once

#include <algorithm>
#include <optional>

#include "kernels/attention.hpp"

namespace saker::kernels::attention {

using Variants = std::vector<AttentionVariant>;

inline constexpr int kTileRows = 64;  // queries of a warpgroup, and keys that it takes at once

inline int groupsOf(int64_t count, int size) { return static_cast<int>((count + size - 1) / size); }

inline int widthOf(const AttentionOperands& operands) {
  return static_cast<int>(std::max(operands.query.sizes[3], operands.value.sizes[3]));
}

// A block of the tiled kernel has this many warpgroups in all.
struct Teams {
  int queryGroups = 1;  // that share the keys: 1, 2 or 4
  int keySplits = 1;    // that share the queries
};

Variants registerVariants(const Gpu& gpu, const AttentionOperands& operands);
Variants windowVariants(const Gpu& gpu, const AttentionOperands& operands);
// Nothing if the block does not fit.
std::optional<AttentionVariant> warpTileVariant(const Gpu& gpu, const AttentionOperands& operands,
                                                Teams teams);
std::optional<AttentionVariant> warpgroupTileVariant(const Gpu& gpu,
                                                     const AttentionOperands& operands,
                                                     Teams teams);

// For float32, from sm_80 on.
AttentionVariant warpFloatVariant(const Gpu& gpu, const AttentionOperands& operands);
// For split float32 on sm_90.
Variants warpgroupSplitVariants(const Gpu& gpu, const AttentionOperands& operands);

}  // namespace saker::kernels::attention
