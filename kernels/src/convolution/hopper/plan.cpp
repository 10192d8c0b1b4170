// Turns a choice of tiles into a launch of Hopper's implicit GEMM.
#include "convolution/hopper/plan.hpp"

#include <algorithm>

#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kReservedBytesPerBlock = 1024;
constexpr int kMostWarmedTiles = 2;
constexpr int kMostMatrixRows = 256;
constexpr int kMostWindowRows = 1024;

void describeSteps(const Formulation& formulation, GemmArguments& arguments) {
  const Geometry& geometry = formulation.geometry;
  std::ranges::copy(geometry.axes, arguments.axes);
  arguments.batch = geometry.batch;
  for (int axis = 0; axis < kAxes; ++axis) {
    arguments.walk.sizes[axis] = Divisor(formulation.walk[axis]);
    arguments.spread.sizes[axis] = Divisor(geometry.spread[axis]);
  }
  arguments.spreads = geometry.spreadPixels() > 1;
  arguments.pixelChannels = Divisor(geometry.outputChannels / geometry.spreadPixels());
  arguments.loader = formulation.loader;
  arguments.inputType = geometry.inputType;
  arguments.norm = geometry.norm;
  arguments.channelShare = 1 / static_cast<float>(geometry.inputChannels);
  arguments.rowBytes = formulation.rowBytes;
  arguments.columnBytes = formulation.stepSize() * weightBytesOf(geometry.format());
  arguments.stepChannels = formulation.stepSize();
  arguments.pixelBytes = formulation.pixelBytes();
  arguments.stepsPerLoad = formulation.stepsPerLoad();
  arguments.loads = formulation.steps / arguments.stepsPerLoad;
  arguments.groupColumns = Divisor(geometry.outputChannels / geometry.inputShares);
  arguments.groupChannels = geometry.inputChannels;
  arguments.channelRuns = Divisor(divideUp(geometry.inputChannels, formulation.stepSize()));
  arguments.loadsDown = Divisor(formulation.loadsAlong(kHeight));
  arguments.loadsAcross = Divisor(formulation.loadsAlong(kWidth));
  arguments.lineDilation = Divisor(geometry.axes[kHeight].dilation);
  arguments.stepsAcross = formulation.stepsAlong(kWidth);
  if (formulation.shares(kWidth)) {
    arguments.shiftAcross = geometry.axes[kWidth].dilation * arguments.rowBytes;
  }
  const auto copyBytes =
      static_cast<int>(arguments.tileRows + formulation.haloRows()) * arguments.pixelBytes;
  if (formulation.overlapsRows) {
    arguments.copiesPerLoad = arguments.stepsPerLoad;
    arguments.shiftDown = copyBytes;
  } else if (formulation.stepsAlong(kHeight) > 1) {
    arguments.shiftDown =
        geometry.axes[kHeight].dilation * formulation.walk[kWidth] * arguments.rowBytes -
        (arguments.stepsAcross - 1) * arguments.shiftAcross;
  }
  arguments.loadBytes = arguments.copiesPerLoad * copyBytes;
  if (formulation.loader == PixelLoader::Gather) {
    arguments.pieceBytes = kVectorBytes;
    while (!geometry.readsPiecesOf(arguments.pieceBytes)) arguments.pieceBytes /= 2;
    arguments.piecesPerTap = Divisor(geometry.pixelBytes() / arguments.pieceBytes);
    arguments.inputStrides = geometry.input;
  }
}

bool registersSuffice(const BlockLimits& limits, const Tiling& tiling, int threads) {
  return tiling.warpgroups <= limits.warpgroups &&
         threads * tiling.blocksPerMultiprocessor <= limits.threads() * limits.blocks;
}

// A tile lies within one group, and its loads do too.
bool keepsGroupsApart(const Formulation& formulation, const WarpgroupTile& tile) {
  const Geometry& geometry = formulation.geometry;
  return geometry.inputShares == 1 ||
         (geometry.outputChannels / geometry.inputShares % tile.columns == 0 &&
          geometry.pixelBytes() % formulation.rowBytes == 0 &&
          formulation.loader != PixelLoader::Gather);
}

int partialBytes(const Tiling& tiling, int multiplyingWarps) {
  return divideUp(multiplyingWarps, tiling.splits) * (tiling.splits - 1) * kWarpRows *
         tiling.tile.columns * static_cast<int>(sizeof(float));
}

// Whether a thread's 8-bit results can fill a vector.
bool storesByteVectors(const Geometry& geometry, const WarpgroupTile& tile) {
  return geometry.isQuantized() && holdsBytes(geometry.outputType) && tile.columns > kColumnGroup &&
         holdsBytes(geometry.residualType.value_or(geometry.outputType)) &&
         geometry.outputChannels % kVectorBytes == 0 && geometry.output.keepsPacksOf(kVectorBytes);
}

// The copy engine moves boxes of a matrix, so rows must be the output's pixels and no others.
bool canStage(const Formulation& formulation, const Tiling& tiling) {
  const Geometry& geometry = formulation.geometry;
  const bool inVectors =
      geometry.isQuantized()
          ? storesByteVectors(geometry, tiling.tile)
          : geometry.outputType == geometry.inputType &&
                geometry.output.keepsPacksOf(kVectorBytes / geometry.inputBytes());
  return inVectors && tiling.tile.stages(geometry.inputBytes()) && tiling.splits == 1 &&
         formulation.rowsArePixels() && resultPitch(geometry, geometry.output);
}

int threadChannelsFor(const Geometry& geometry, const WarpgroupTile& tile) {
  if (readsFloat32(geometry.format())) return kFloatChannels;
  return storesByteVectors(geometry, tile) ? kVectorBytes : kVectorChannels;
}

bool hasAlignedBias(const Results& results) {
  return reinterpret_cast<uintptr_t>(results.bias) % kVectorBytes == 0;
}

bool canStoreFloats(const Results& results) {
  return results.output.inPacksOf(ElementType::Float32) &&
         (results.residual.data == nullptr || results.residual.inPacksOf(ElementType::Float32)) &&
         hasAlignedBias(results) && hasFloatForm(results.activation);
}

bool canStorePacks(const GemmArguments& arguments) {
  const Results& results = arguments.results;
  const Placed& residual = results.residual;
  const bool integerSums = holdsBytes(arguments.inputType);
  const bool inBFloat = arguments.inputType == ElementType::BFloat16;
  const ElementType halves = inBFloat ? ElementType::BFloat16 : ElementType::Float16;
  const bool takesResidual =
      residual.data == nullptr || (integerSums && residual.inBytePacks()) ||
      (residual.inPacksOf(halves) && arguments.threadChannels == kVectorChannels);
  return (results.output.inPacksOf(halves) || (!inBFloat && results.output.inBytePacks())) &&
         takesResidual && hasAlignedBias(results) && hasQuickForm(results.activation);
}

struct Stages {
  int pixels = 0;
  int weights = 0;
  bool weightsStay = false;
};

// `loads` are those of one tile in one block.
std::optional<Stages> divideMemory(const GemmArguments& arguments, int bytes, int weightStageBytes,
                                   int loads, int tilesPerBlock, bool keepsColumns) {
  const int steps = loads * arguments.stepsPerLoad;
  const int pixelBytes = arguments.pixelStageBytes;
  const int mostPixels =
      static_cast<int>(std::min<int64_t>(int64_t{loads} * tilesPerBlock, kMostPixelStages));
  const auto pixelsBeside = [&](int weightStages) {
    return std::min(mostPixels, (bytes - weightStages * weightStageBytes) / pixelBytes);
  };
  // A load that serves many steps has long to arrive, so two stages hide it.
  const int enoughPixels = std::min(mostPixels, arguments.stepsPerLoad > 3 ? 2 : 3);
  if (keepsColumns && steps <= kMostWeightStages && pixelsBeside(steps) >= enoughPixels) {
    return Stages{pixelsBeside(steps), steps, true};
  }
  const int balanced = bytes / (pixelBytes + arguments.stepsPerLoad * weightStageBytes);
  const int pixels = std::clamp(balanced, enoughPixels, mostPixels);
  const int weights = std::min(kMostWeightStages, (bytes - pixels * pixelBytes) / weightStageBytes);
  if (weights < 3 || arguments.loader == PixelLoader::Gather) return std::nullopt;
  return Stages{pixels, weights, false};
}

// Sets the number of blocks and the layout of their shared memory.
bool placeStages(const Gpu& gpu, const Tiling& tiling, GemmPlan& plan) {
  GemmArguments& arguments = plan.arguments;
  const int tableBytes = arguments.pieceBytes == 0
                             ? 0
                             : arguments.loads * arguments.rowBytes / arguments.pieceBytes *
                                   static_cast<int>(sizeof(GatherPiece));
  const int partials = partialBytes(tiling, arguments.multiplyingWarps);
  const int warpgroups = tiling.warpgroups;
  const int staging = tiling.stagesResults ? warpgroups * tiling.tile.rows * tiling.tile.columns *
                                                 elementBytesOf(arguments.inputType)
                                           : 0;
  const int scales = holdsBytes(arguments.inputType)
                         ? warpgroups * 2 * tiling.tile.columns * static_cast<int>(sizeof(float))
                         : 0;
  const int share =
      (gpu.sharedBytesPerBlock + kReservedBytesPerBlock) / tiling.blocksPerMultiprocessor;
  const int bytes =
      share - kReservedBytesPerBlock - kBarrierBytes - staging - partials - scales - tableBytes;
  const int weightStageBytes = tiling.tile.columns * arguments.columnBytes;

  const int slots = gpu.multiprocessors * tiling.blocksPerMultiprocessor / tiling.splits;
  const int columnTiles = static_cast<int>(arguments.columnTiles.value);
  // Tiles of unequal work are left to the card to deal out.
  const int clusters = tiling.skipsPadding ? arguments.tiles : std::min(arguments.tiles, slots);
  const int tilesPerBlock = divideUp(arguments.tiles, std::max(clusters, 1));
  if (clusters == 0 || (tiling.splits > 1 && tilesPerBlock > 1)) return false;
  if (tiling.teamwork == Teamwork::Alternating && tilesPerBlock == 1) return false;
  // Weights can stay only in a block whose tiles all have the same columns.
  const int aligned = clusters / columnTiles * columnTiles;
  if (tiling.takesRuns && (tilesPerBlock <= 2 || columnTiles == 1)) return false;
  const bool keepsColumns =
      !tiling.takesRuns && !tiling.skipsPadding && aligned > 0 &&
      divideUp(arguments.tiles, aligned) <= tilesPerBlock + tilesPerBlock / 16;
  const std::optional<Stages> stages =
      divideMemory(arguments, bytes, weightStageBytes, divideUp(arguments.loads, tiling.splits),
                   tilesPerBlock, keepsColumns);
  if (!stages) return false;

  plan.blocks = (stages->weightsStay ? aligned : clusters) * tiling.splits;
  plan.residentBlocks = tiling.blocksPerMultiprocessor;
  arguments.pixelStages = Divisor(stages->pixels);
  arguments.weightStages = Divisor(stages->weights);
  arguments.weightsStay = stages->weightsStay;
  arguments.weightsOffset = kBarrierBytes + stages->pixels * arguments.pixelStageBytes;
  arguments.stagesResults = tiling.stagesResults;
  arguments.stagingOffset = arguments.weightsOffset + stages->weights * weightStageBytes;
  arguments.partialsOffset = arguments.stagingOffset + staging;
  arguments.scalesOffset = arguments.partialsOffset + partials;
  arguments.tableOffset = arguments.scalesOffset + scales;
  plan.sharedBytes = arguments.tableOffset + tableBytes;
  const bool startsEarly =
      2 * plan.sharedBytes * divideUp(plan.blocks, gpu.multiprocessors) <= gpu.sharedBytesPerBlock;
  arguments.warmsUp = startsEarly && tilesPerBlock <= kMostWarmedTiles;
  arguments.weightsComeEarly = startsEarly && arguments.weightsStay && tiling.tile.isQuick() &&
                               plan.format != OperandFormat::Split;
  return true;
}

bool gainsBySkipping(const GemmArguments& arguments, int splits) {
  constexpr double kMostKept = 0.9;
  const TileLoads loads = loadsOfTiles(arguments);
  return loads.fewest >= splits && loads.mean <= kMostKept * arguments.loads;
}

}  // namespace

TileLoads loadsOfTiles(const GemmArguments& arguments) {
  if (!arguments.skipsPadding) return {arguments.loads, arguments.loads, 1.0 * arguments.loads};
  const int lineLoads = arguments.loads / static_cast<int>(arguments.loadsDown.value);
  const int rowTiles = arguments.tiles / static_cast<int>(arguments.columnTiles.value);
  TileLoads found{arguments.loads};
  for (int tile = 0; tile < rowTiles; ++tile) {
    const int loads = linesInside(arguments, tile * arguments.tileRows).count * lineLoads;
    found = {std::min(found.fewest, loads), std::max(found.most, loads),
             found.mean + 1.0 * loads / rowTiles};
  }
  return found;
}

std::optional<GemmPlan> planGemm(const Gpu& gpu, const Formulation& formulation,
                                 const Tiling& tiling) {
  GemmPlan plan{formulation.geometry.format(), tiling.tile};
  GemmArguments& arguments = plan.arguments;
  const BlockLimits limits = limitsOf(plan.format, tiling.tile);
  const int warpgroups = tiling.warpgroups;
  const bool loadsAsWarpgroup =
      formulation.loader == PixelLoader::Gather || limits.movesRegisters();
  plan.threads = warpgroups * kWarpgroupThreads + kWarpgroupThreads / (loadsAsWarpgroup ? 1 : 2);
  arguments.tileRows = tiling.tile.rows * (tiling.teamwork == Teamwork::Together ? warpgroups : 1);
  arguments.takesTurns = plan.format == OperandFormat::Split && warpgroups == 2;
  const int64_t loadRows = arguments.tileRows + formulation.haloRows();
  if (!registersSuffice(limits, tiling, plan.threads) ||
      (tiling.splits > 1 && !tiling.tile.splits()) ||
      loadRows > (formulation.loader == PixelLoader::Matrix ? kMostMatrixRows : kMostWindowRows)) {
    return std::nullopt;
  }
  if (formulation.rowBytes == kShortRowBytes && !tiling.tile.isQuick()) return std::nullopt;
  if (formulation.geometry.norm.applies && (formulation.loader != PixelLoader::Matrix ||
                                            formulation.rowBytes != 128 || tiling.splits > 1)) {
    return std::nullopt;
  }
  if (!keepsGroupsApart(formulation, tiling.tile)) return std::nullopt;
  if (tiling.stagesResults && !canStage(formulation, tiling)) return std::nullopt;
  describeSteps(formulation, arguments);
  arguments.teamwork = tiling.teamwork;
  arguments.takesRuns = tiling.takesRuns;
  arguments.skipsPadding = tiling.skipsPadding;
  arguments.multiplyingWarps = warpgroups * kBlockRows / kWarpRows;
  arguments.splits = Divisor(tiling.splits);
  arguments.threadChannels = threadChannelsFor(formulation.geometry, tiling.tile);
  arguments.paddedColumns =
      paddedColumns(formulation.geometry.outputChannels, arguments.threadChannels);
  arguments.columnTiles = Divisor(divideUp(arguments.paddedColumns, tiling.tile.columns));
  arguments.tiles = divideUp(formulation.rows(), arguments.tileRows) *
                    static_cast<int>(arguments.columnTiles.value);

  arguments.pixelStageBytes = divideUp(arguments.loadBytes, kStageAlignment) * kStageAlignment;
  if (arguments.spreads && arguments.pixelChannels.value % tiling.tile.columns != 0) {
    return std::nullopt;
  }
  if (tiling.splits > arguments.loads || !placeStages(gpu, tiling, plan)) return std::nullopt;
  if (tiling.skipsPadding && !gainsBySkipping(arguments, tiling.splits)) return std::nullopt;
  return plan;
}

GemmPlan placed(GemmPlan plan, const Formulation& formulation,
                const ConvolutionOperands& operands) {
  const Geometry& geometry = formulation.geometry;
  GemmArguments& arguments = plan.arguments;
  const int rowTiles = arguments.tiles / static_cast<int>(arguments.columnTiles.value);
  arguments.firstRow = operands.backwards ? (rowTiles - 1) * arguments.tileRows : 0;
  arguments.rowStep = operands.backwards ? -arguments.tileRows : arguments.tileRows;
  arguments.input = operands.input;
  arguments.weights = operands.weights;
  arguments.results = Results::of(geometry, operands, arguments.threadChannels);
  if (readsFloat32(plan.format)) {
    arguments.storesDirectly = canStoreFloats(arguments.results);
  } else if (canStorePacks(arguments)) {
    arguments.storesDirectly = true;
    arguments.rescaling = foldRescaling(arguments.results, geometry.isQuantized());
  }
  const Placed& residual = arguments.results.residual;
  const std::optional<int> outputPitch = resultPitch(geometry, geometry.output);
  const std::optional<int> residualPitch =
      residual.data == nullptr ? 0 : resultPitch(geometry, residual.strides);
  if (formulation.rowsArePixels() && outputPitch && residualPitch) {
    arguments.evenRows = geometry.outputPixels();
    arguments.outputPitch = *outputPitch;
    arguments.residualPitch = *residualPitch;
  }
  arguments.stagesResults = arguments.stagesResults && arguments.storesDirectly && residualPitch;
  return plan;
}

}  // namespace saker::kernels::convolution
