// Lists the tilings of Hopper's implicit GEMM for a problem, and keeps those that promise most.
#include <algorithm>
#include <cmath>
#include <memory>

#include "convolution/families.hpp"
#include "convolution/hopper/plan.hpp"

namespace saker::kernels::convolution {
namespace {

struct Choice {
  std::shared_ptr<const Formulation> formulation;
  GemmPlan plan;
  double cycles = 0;
};

// Cycles, fitted to what perf/convolution_variants.cpp measures for over a hundred layers.
constexpr double kStepCycles = 36;        // between two steps of a quick tile
constexpr double kSplitStepCycles = 150;  // for splitting rows, and waiting for their products
constexpr double kMomentCycles = 32;  // for the rows of one instruction, where they are normalised
constexpr double kNewRowsInRuns = 0.3;  // as a share of the tiles
constexpr double kBytesPerCycle = 69;
constexpr double kCyclesPerShortPixel = 2.8;  // for the copy engine to find one in a window
constexpr double kGatherSlowdown = 2.2;
constexpr double kLoadLatency = 940;
constexpr double kStoreLatency = 890;
constexpr double kCyclesPerResult = 0.02;
constexpr double kCyclesPerResidual = 0.14;
constexpr double kStagedLatency = 890;
constexpr double kCyclesPerStaged = 0.02;
constexpr double kCyclesPerPartialColumn = 2.6;
constexpr double kClusterCycles = 1030;    // for clusters on every multiprocessor
constexpr double kFullMemoryCycles = 940;  // for leaving the next kernel no room to start early

// Of work that overlaps: the longest part, and more where others come close.
double overlapped(std::initializer_list<double> parts) {
  double sum = 0;
  for (const double part : parts) sum += part * part * part * part;
  return std::sqrt(std::sqrt(sum));
}

// Of one warpgroup.
struct StepCycles {
  double products;  // for which it keeps the tensor cores busy
  double issuing;   // that it takes on its own
};

StepCycles cyclesOfSteps(const GemmPlan& plan, double steps) {
  const double columns = plan.tile.columns;
  if (plan.format == OperandFormat::Split) {
    constexpr int kInstructions = 12;
    const double products = steps * kInstructions * std::max(columns / 2, 26 + columns * 3 / 16);
    return {products, products + steps * (kSplitStepCycles + columns * 5 / 4)};
  }
  // An instruction is bound by its products, or by reading its operands at 128 bytes a cycle.
  const double instructions = steps * plan.tile.rows / kBlockRows * plan.arguments.rowBytes / 32;
  const double products = instructions * std::max(columns / 2, 16 + columns / 4);
  const double newRows = plan.arguments.takesRuns ? kNewRowsInRuns : 1;
  const double moments = plan.arguments.norm.applies ? instructions * kMomentCycles * newRows : 0;
  return {products + moments, products + moments + (plan.tile.isQuick() ? steps * kStepCycles : 0)};
}

// Rough cycles of the busiest multiprocessor. It only ranks the choices; the caller times them.
double estimateCycles(const Gpu& gpu, const GemmPlan& plan, bool hasResidual) {
  const GemmArguments& arguments = plan.arguments;
  const int splits = static_cast<int>(arguments.splits.value);
  const double columns = plan.tile.columns;
  const double results = plan.tile.rows * columns * (readsFloat32(plan.format) ? 2 : 1);
  // Clusters of more than two leave some multiprocessors of each group unused.
  const int usable = splits > 2 ? gpu.multiprocessors * 15 / 16 : gpu.multiprocessors;
  const int tiles = divideUp(int64_t{arguments.tiles} * splits, std::max(usable, 1));
  const TileLoads all = loadsOfTiles(arguments);
  const double loads = std::ceil((all.most + (tiles - 1) * all.mean) / tiles / splits);
  const double steps = loads * arguments.stepsPerLoad;
  const int blocks = std::min(divideUp(plan.blocks, gpu.multiprocessors), plan.residentBlocks);
  const int sharers = arguments.tileRows / plan.tile.rows;
  const int takers = arguments.teamwork == Teamwork::Alternating ? 2 : 1;

  const auto [products, issuing] = cyclesOfSteps(plan, steps);
  const double pixelBytes =
      loads * arguments.loadBytes * (arguments.loader == PixelLoader::Gather ? kGatherSlowdown : 1);
  const double weightBytes = arguments.weightsStay ? 0 : steps * columns * arguments.columnBytes;
  const bool findsShortPixels =
      arguments.loader != PixelLoader::Matrix && arguments.pixelBytes < 128;
  const double finding =
      findsShortPixels ? pixelBytes / arguments.pixelBytes * kCyclesPerShortPixel : 0;
  const double moving = std::max(finding, (pixelBytes + weightBytes) / kBytesPerCycle);
  const double weightLoads = arguments.weightsStay
                                 ? kMostPixelStages
                                 : 1.0 * arguments.weightStages.value / arguments.stepsPerLoad;
  const double waiting =
      loads * kLoadLatency / std::min<double>(arguments.pixelStages.value, weightLoads);
  const double storing =
      arguments.stagesResults
          ? kStagedLatency + results * kCyclesPerStaged
          : kStoreLatency + results * (kCyclesPerResult + (hasResidual ? kCyclesPerResidual : 0));

  const double first = overlapped({sharers * products, moving, waiting, issuing}) + storing;
  // Warpgroups that share a tile store at the same time, and the tensor cores wait for them.
  const double turn = std::max(sharers * products, issuing) + storing;
  const double later = overlapped(
      {sharers * products, moving, waiting / blocks, issuing / blocks, turn / (blocks * takers)});
  const double spread = std::min(1.0, 1.0 * plan.blocks / gpu.multiprocessors);
  const double exchanging =
      splits > 1 ? sharers * columns * splits * kCyclesPerPartialColumn + spread * kClusterCycles
                 : 0;
  const double crowding = kFullMemoryCycles * blocks * plan.sharedBytes / gpu.sharedBytesPerBlock;
  return first + (tiles - 1) * later + exchanging + crowding;
}

std::vector<Tiling> tilingsFor(const Formulation& formulation) {
#define SAKER_TILE(rows, columns) WarpgroupTile{rows, columns},
  constexpr WarpgroupTile kTiles[] = {SAKER_WARPGROUP_TILES(SAKER_TILE)};
#undef SAKER_TILE
  constexpr std::pair<Teamwork, int> kTeams[] = {{Teamwork::Alone, 1},
                                                 {Teamwork::Together, 2},
                                                 {Teamwork::Together, 3},
                                                 {Teamwork::Alternating, 2}};
  const Geometry& geometry = formulation.geometry;
  const OperandFormat format = geometry.format();
  std::vector<Tiling> tilings;
  for (const WarpgroupTile& tile : kTiles) {
    if (!hasKernel(format, tile, geometry.norm.applies) ||
        (tile.columns > 32 && tile.columns >= 2 * geometry.outputChannels))
      continue;
    for (const auto& [teamwork, warpgroups] : kTeams) {
      // One warpgroup that also splits its rows cannot keep the tensor cores busy.
      if (teamwork == Teamwork::Alternating && format == OperandFormat::Split) continue;
      for (const int splits : {1, 2, 3, 4, 6, 8}) {
        for (const int blocks : {1, 2, 3}) {
          for (const bool stages : {false, true}) {
            tilings.push_back({tile, teamwork, warpgroups, splits, blocks, stages});
            if (geometry.norm.applies)
              tilings.push_back({tile, teamwork, warpgroups, splits, blocks, stages, true});
            if (formulation.maySkipPadding() && !stages)
              tilings.push_back({tile, teamwork, warpgroups, splits, blocks, false, false, true});
          }
        }
      }
    }
  }
  return tilings;
}

// As "wgmma_128x64_together_line_k2_b224_s3+5":
//   split, tf32  would come first, and name the format of float32 operands
//   128x64       a tile's rows (pixels) and columns (output channels)
//   together     two or three warpgroups share the rows of a tile
//   alternating  two take a tile each, and one multiplies while the other stores
//   line         how pixels are loaded; formulation.cpp lists the ways
//   short        a step takes 32 bytes of a row, where others take 64 or 128
//   staged       the residual and the output go through shared memory and TMA
//   runs         a block's tiles follow each other, and share the moments of their rows
//   inside       a tile leaves out the lines of taps that find only padding
//   k2           a cluster of two blocks splits the sum
//   b224         blocks in the grid
//   s3+5         stages in the rings of pixels and of weights
std::string nameOf(const Choice& choice) {
  using std::to_string;
  const GemmArguments& arguments = choice.plan.arguments;
  std::string name = "wgmma_";
  if (choice.plan.format == OperandFormat::Split) name += "split_";
  if (choice.plan.format == OperandFormat::Tf32) name += "tf32_";
  name += to_string(arguments.tileRows) + "x" + to_string(choice.plan.tile.columns);
  if (arguments.teamwork == Teamwork::Together) name += "_together";
  if (arguments.teamwork == Teamwork::Alternating) name += "_alternating";
  name += choice.formulation->name;
  if (arguments.rowBytes == kShortRowBytes) name += "_short";
  if (arguments.stagesResults) name += "_staged";
  if (arguments.takesRuns) name += "_runs";
  if (arguments.skipsPadding) name += "_inside";
  if (arguments.splits.value > 1) name += "_k" + to_string(arguments.splits.value);
  return name + "_b" + to_string(choice.plan.blocks) + "_s" +
         to_string(arguments.pixelStages.value) + "+" + to_string(arguments.weightStages.value);
}

GemmLauncher* launcherOf(const GemmPlan& plan) {
  using enum OperandFormat;
  const OperandFormat format = plan.format;
  if (plan.arguments.norm.applies) return launchGemm<Half, true>;
  if (readsFloat32(format)) return format == Split ? launchGemm<Split> : launchGemm<Tf32>;
  if (format == Float8) return launchGemm<Float8>;
  if (format == BFloat) return launchGemm<BFloat>;
  return format == Bytes ? launchGemm<Bytes> : launchGemm<Half>;
}

ConvolutionVariant variantOf(const Gpu& gpu, const Choice& choice) {
  const auto run = [gpu, choice](const ConvolutionOperands& operands, cudaStream_t stream) {
    const GemmPlan plan = placed(choice.plan, *choice.formulation, operands);
    TensorMaps maps{};
    const cudaError_t status = describeTensors(*choice.formulation, plan, maps);
    return status == cudaSuccess ? launcherOf(plan)(gpu, plan, maps, stream) : status;
  };
  return {nameOf(choice), choice.formulation->weights(choice.plan.arguments.threadChannels), run};
}

}  // namespace

Variants hopperGemmVariants(const Gpu& gpu, const Geometry& geometry, size_t most) {
  if (gpu.architecture != 90) return {};

  std::vector<Choice> choices;
  for (Formulation& formulation : formulationsOf(geometry)) {
    const auto shared = std::make_shared<const Formulation>(std::move(formulation));
    for (const Tiling& tiling : tilingsFor(*shared)) {
      if (const std::optional<GemmPlan> plan = planGemm(gpu, *shared, tiling)) {
        choices.push_back(
            {shared, *plan, estimateCycles(gpu, *plan, geometry.residualType.has_value())});
      }
    }
  }
  std::ranges::stable_sort(choices, {}, &Choice::cycles);
  Variants variants;
  for (const Choice& choice : choices) {
    if (variants.size() == most) break;
    if (std::ranges::count(variants, nameOf(choice), &ConvolutionVariant::name) == 0) {
      variants.push_back(variantOf(gpu, choice));
    }
  }
  return variants;
}

}  // namespace saker::kernels::convolution
