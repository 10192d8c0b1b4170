// Chooses the attention kernels that suit a problem.
#include "attention/families.hpp"
#include "byte_types.hpp"

namespace saker::kernels {
namespace {

using attention::groupsOf;
using attention::kTileRows;
using attention::Teams;

bool fitsAttentionKernels(const AttentionOperands& operands) {
  constexpr int64_t kMostGridRows = 65535;
  constexpr int64_t kMostRows = 1 << 30;
  const int64_t* sizes = operands.query.sizes;
  const auto fits = [](int64_t width) { return width <= 128 && width % 8 == 0; };
  return fits(sizes[3]) && fits(operands.value.sizes[3]) && operands.scale > 0 &&
         std::max(sizes[0], sizes[1]) <= kMostGridRows &&
         std::max(sizes[2], operands.key.sizes[2]) <= kMostRows;
}

// Sharing keys spares reading them, and splitting them fills a GPU that has few tiles of queries.
std::vector<Teams> teamsFor(const Gpu& gpu, const AttentionOperands& operands) {
  const int64_t* sizes = operands.query.sizes;
  const int queryTiles = groupsOf(sizes[2], kTileRows);
  const int keyTiles = groupsOf(operands.key.sizes[2], kTileRows);
  const bool fills = sizes[0] * sizes[1] * queryTiles > int64_t{2} * gpu.multiprocessors;
  std::vector<Teams> teams = fills ? std::vector<Teams>{{2, 1}, {1, 1}, {4, 1}, {2, 2}}
                                   : std::vector<Teams>{{1, 4}, {1, 2}, {2, 2}, {1, 1}};
  std::erase_if(teams, [&](Teams each) {
    return each.queryGroups > queryTiles || each.keySplits > keyTiles;
  });
  return teams;
}

// Only the cards for data centres do six products on tensor cores faster than one without.
bool splittingPays(const Gpu& gpu) {
  return gpu.architecture == 80 || gpu.architecture / 10 == 9 || gpu.architecture / 10 == 10;
}

attention::Variants floatVariants(const Gpu& gpu, const AttentionOperands& operands) {
  if (gpu.architecture < 80 || !(operands.tf32 || splittingPays(gpu))) return {};
  attention::Variants variants;
  if (gpu.architecture == 90 && !operands.tf32) {
    variants = attention::warpgroupSplitVariants(gpu, operands);
  }
  variants.push_back(attention::warpFloatVariant(gpu, operands));
  return variants;
}

attention::Variants quantizingVariants(const Gpu& gpu, const AttentionOperands& operands) {
  if (gpu.architecture != 90 || operands.query.type != ElementType::Float16) return {};
  attention::Variants variants;
  for (const Teams teams : teamsFor(gpu, operands)) {
    if (auto variant = attention::warpgroupTileVariant(gpu, operands, teams))
      variants.push_back(*variant);
  }
  return variants;
}

}  // namespace

std::vector<AttentionVariant> attentionVariants(const Gpu& gpu, const AttentionOperands& operands) {
  if (!fitsAttentionKernels(operands) || operands.query.type == ElementType::BFloat16) return {};
  if (holdsBytes(operands.output.type)) return quantizingVariants(gpu, operands);
  if (operands.query.type == ElementType::Float32) return floatVariants(gpu, operands);
  attention::Variants variants = attention::windowVariants(gpu, operands);
  for (const Teams teams : teamsFor(gpu, operands)) {
    if (gpu.architecture == 90) {
      if (auto variant = attention::warpgroupTileVariant(gpu, operands, teams))
        variants.push_back(*variant);
    }
    // Hopper's instructions pad a narrow head to 64.
    if (gpu.architecture != 90 || attention::widthOf(operands) <= 32) {
      if (auto variant = attention::warpTileVariant(gpu, operands, teams))
        variants.push_back(*variant);
    }
  }
  std::ranges::move(attention::registerVariants(gpu, operands), std::back_inserter(variants));
  return variants;
}

}  // namespace saker::kernels
