// The contract between the planner of Hopper's implicit GEMM and its kernel.
//
// Rows of the product are pixels and columns are output channels. The sum runs in steps of 32 to
// 128 bytes of a row. Each step needs a stage of weights; a load of pixels serves one step, or
// several where neighbouring taps read the same pixels shifted by a few rows.
#pragma once

#include <cuda.h>

#include "convolution/geometry.hpp"

namespace saker::kernels::convolution {

inline constexpr int kWarpgroupThreads = 128;
inline constexpr int kBlockRows = 64;  // of one tensor-core instruction
inline constexpr int kMostPixelStages = 16;
inline constexpr int kMostWeightStages = 40;
inline constexpr int kBarrierBytes = 1024;
inline constexpr int kStageAlignment = 1024;  // the swizzle's period

// Only quick tiles of 8-bit pixels have steps this short.
inline constexpr int kShortRowBytes = 32;

// Staged results move in boxes of a warp's rows by a 128-byte line, or by half of one.
inline constexpr int kWarpRows = 16;
inline constexpr int kLeastStagedColumns = 64;

__host__ __device__ constexpr int boxLineBytes(int tileRowBytes) {
  return tileRowBytes < 128 ? 64 : 128;
}

// One warpgroup's accumulators.
struct WarpgroupTile {
  int rows;
  int columns;

  // Partial sums of larger tiles would take too long to pass between blocks.
  __host__ __device__ constexpr bool splits() const { return rows == kBlockRows && columns <= 128; }
  __host__ __device__ constexpr bool stages(int resultBytes) const {
    if (resultBytes == sizeof(float)) return rows * columns <= 64 * 128;
    const int bytes = columns * resultBytes;
    return columns % kLeastStagedColumns == 0 && bytes <= 256 && bytes % boxLineBytes(bytes) == 0;
  }
  // Whether its instructions are so short that the barriers between steps show.
  __host__ __device__ constexpr bool isQuick() const { return columns <= 64; }
  // Whether two blocks of two multiplying warpgroups each fit a multiprocessor's registers.
  __host__ __device__ constexpr bool isLight() const { return rows * columns <= 64 * 64; }
};

#define SAKER_WARPGROUP_TILES(X) \
  X(64, 32)                      \
  X(64, 64)                      \
  X(64, 96)                      \
  X(64, 128)                     \
  X(64, 160) X(64, 192) X(64, 256) X(128, 32) X(128, 64) X(128, 96) X(128, 128) X(256, 32)

// A split tile needs registers for two sets of sums, and for its rows. A tile that normalises its
// rows must have enough columns to pay for that.
__host__ __device__ constexpr bool hasKernel(OperandFormat format, WarpgroupTile tile,
                                             bool normalizes) {
  if (format == OperandFormat::Split) return tile.rows == kBlockRows && tile.columns <= 128;
  if (normalizes)
    return tile.rows == kBlockRows ? tile.columns != 160 && tile.columns != 256
                                   : tile.columns == 128;
  if (format == OperandFormat::Float8) {
    return tile.rows == kBlockRows ? tile.columns % 64 == 0 : tile.columns == 128;
  }
  const bool isPowerOfTwo = (tile.columns & (tile.columns - 1)) == 0;
  return dataBytesOf(format) == 2 ||
         (isPowerOfTwo && (format != OperandFormat::Tf32 || tile.rows <= 128));
}

inline constexpr int kMostWarpgroups = 3;  // that multiply

// What a kernel's registers allow.
struct BlockLimits {
  int warpgroups;  // that multiply
  int blocks;      // of that size, on a multiprocessor
  // Of a thread, where the loading warpgroup gives some of its own to the others.
  int multiplyingRegisters = 0;
  int loadingRegisters = 0;

  __host__ __device__ constexpr int threads() const { return (warpgroups + 1) * kWarpgroupThreads; }
  __host__ __device__ constexpr bool movesRegisters() const { return multiplyingRegisters > 0; }
};

__host__ __device__ constexpr BlockLimits limitsOf(OperandFormat format, WarpgroupTile tile) {
  constexpr BlockLimits kTwoLarge{2, 1, 216, 72};
  if (format == OperandFormat::Split) {
    if (tile.columns == 128) return kTwoLarge;
    return tile.columns == 96 ? BlockLimits{3, 1, 152, 56} : BlockLimits{3, 1};
  }
  if (tile.isLight()) return {2, 2};
  if (format == OperandFormat::Tf32)
    return tile.rows * tile.columns <= 64 * 128 ? BlockLimits{3, 1} : BlockLimits{2, 1, 232, 40};
  if (tile.columns == 256 && dataBytesOf(format) == 2) return kTwoLarge;
  return {tile.rows == kBlockRows && tile.columns <= 128 ? 3 : 2, 1};
}

enum class PixelLoader : uint8_t {
  Matrix,    // the copy engine, from pixels that are evenly spaced
  Window2d,  // the copy engine's im2col mode
  Window3d,
  Gather,  // a warpgroup's own copies, for short pixels
};

enum class Teamwork : uint8_t {
  Alone,        // one multiplying warpgroup
  Together,     // two or three, each on its own rows of a tile
  Alternating,  // two, on a tile each: one multiplies while the other stores
};

// An entry of the gather's table: where one piece of a row comes from.
struct alignas(16) GatherPiece {
  int offset;
  int at[kAxes];
};

// How the unrolled epilogue gets from sums to steps of an 8-bit output. What it can is folded into
// each channel's scale and bias.
struct Rescaling {
  float earlyFactor = 1;  // multiplies both
  float earlyOffset = 0;  // is added to the bias
  float residualStep = 1;
  // After the activation, results are multiplied by Results::inverseStep, and this is added.
  float lateOffset = 0;
  bool scalesLate = false;
  bool gatesEarly = false;  // SiLU and that late scaling are done as each sum is converted
};

// Leaves in `results` what remains of the activation.
Rescaling foldRescaling(Results& results, bool integerSums);

struct GemmArguments {
  ConvolutionAxis axes[kAxes];
  int batch = 0;
  // The pixels that rows stand for. Along an axis whose taps share a load it includes the padding,
  // and rows beyond the output are dropped.
  PixelWalk walk;
  // Where all rows are pixels, and those are evenly spaced in the output and the residual: their
  // number, else 0, and their distances.
  int evenRows = 0;
  int outputPitch = 0;
  int residualPitch = 0;
  // See Geometry::spread. A tile's columns then belong to one pixel of the block.
  bool spreads = false;
  Divisor pixelChannels;
  PixelWalk spread;
  int tiles = 0;
  int tileRows = 0;
  // Tiles are numbered columns first. Their rows start here and move on by this much, up or down.
  int firstRow = 0;
  int rowStep = 0;
  Divisor columnTiles;
  int paddedColumns = 0;
  int threadChannels = kVectorChannels;  // see kColumnGroup
  Teamwork teamwork = Teamwork::Alone;
  int multiplyingWarps = 0;
  Divisor splits;  // blocks of a cluster that share one tile's loads

  PixelLoader loader = PixelLoader::Matrix;
  ElementType inputType = ElementType::Float16;
  int rowBytes = 0;     // of a step
  int columnBytes = 0;  // of a step's weights
  int stepChannels = 0;
  // From one row of pixels to the next in a stage. Where it is 16, rows overlap, and a step's
  // products are those of neighbouring pixels; each step then has a copy of its own within the
  // load.
  int pixelBytes = 0;
  int copiesPerLoad = 1;
  int loads = 0;
  // Each group has so many columns, and reads so many channels.
  Divisor groupColumns;
  int groupChannels = 0;
  // Loads count depth taps, runs of channels, height taps and width taps, the last fastest.
  Divisor channelRuns;
  Divisor loadsDown;
  Divisor loadsAcross;
  int loadBytes = 0;
  // A block has one tile, and leaves out the lines of taps that find only padding for it.
  bool skipsPadding = false;
  Divisor lineDilation;
  // The steps of one load, and how many bytes further on each finds its rows.
  int stepsPerLoad = 1;
  int stepsAcross = 1;
  int shiftAcross = 0;
  int shiftDown = 0;

  // Shared memory holds barriers, pixel stages, weight stages, staged results, the partial
  // sums of other blocks, the scales of 8-bit sums and the gather's table.
  Divisor pixelStages;
  int pixelStageBytes = 0;
  Divisor weightStages;
  bool weightsStay = false;       // all of a block's weights fit, and are loaded once
  bool weightsComeEarly = false;  // the block fits beside the earlier kernel's, and loads them then
  int weightsOffset = 0;
  bool stagesResults = false;  // the residual and the output go through the copy engine
  int stagingOffset = 0;
  int partialsOffset = 0;
  int scalesOffset = 0;
  int tableOffset = 0;

  int pieceBytes = 0;
  Divisor piecesPerTap;
  Strides inputStrides;
  const void* input = nullptr;
  const void* weights = nullptr;
  PixelNorm norm;
  float channelShare = 0;
  // A block's tiles follow each other, and do not lie a grid apart. So most have the rows of the
  // one before, whose moments are known.
  bool takesRuns = false;
  Results results;
  // Whether the unrolled epilogue applies. The rest goes pack by pack through a loop.
  bool storesDirectly = false;
  Rescaling rescaling;
  bool warmsUp = false;  // see Multiplier::run
  // Two warpgroups that split their rows take turns at each step, or they could fall into splitting
  // at the same time.
  bool takesTurns = false;
};

// Some of a window's lines of taps.
struct TapLines {
  int first;
  int count;
};

// Those that reach the input for the tile that starts at `row`, and never none.
__host__ __device__ __forceinline__ TapLines linesInside(const GemmArguments& arguments, int row) {
  const ConvolutionAxis& height = arguments.axes[kHeight];
  const Pixel top = arguments.walk.locate(row);
  const Pixel bottom = arguments.walk.locate(row + arguments.tileRows - 1);
  const bool crosses = bottom.image != top.image;
  if (crosses && top.image + 1 < arguments.batch) return {0, height.taps};
  const int lowest = crosses ? height.output - 1 : bottom.at[kHeight];
  // How many lines lie above the input's line `y`, for the output's line `line`.
  const auto above = [&](int y, int line) {
    const int distance = y + height.pad - line * height.stride;
    const int lines =
        distance > 0 ? static_cast<int>(arguments.lineDilation.divide(distance - 1)) + 1 : 0;
    return lines < height.taps ? lines : height.taps;
  };
  const int first = above(0, lowest);
  const int end = above(height.input, top.at[kHeight]);
  return end > first ? TapLines{first, end - first} : TapLines{0, 1};
}

struct GemmPlan {
  OperandFormat format = OperandFormat::Half;
  WarpgroupTile tile{};
  int blocks = 0;
  int residentBlocks = 0;  // at most, on a multiprocessor
  int threads = 0;
  int sharedBytes = 0;
  GemmArguments arguments;
};

// The tensors that the copy engine moves. Those that it does not are left empty.
struct TensorMaps {
  CUtensorMap pixels;
  CUtensorMap output;
  CUtensorMap residual;
};

// The plan's arguments must have their addresses.
template <OperandFormat kFormat, bool kNormalizes = false>
cudaError_t launchGemm(const Gpu& gpu, const GemmPlan& plan, const TensorMaps& maps,
                       cudaStream_t stream);

using GemmLauncher = cudaError_t(const Gpu&, const GemmPlan&, const TensorMaps&, cudaStream_t);

}  // namespace saker::kernels::convolution
