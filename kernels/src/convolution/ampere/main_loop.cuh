// The main loop of a tile. It moves bytes, and knows nothing of what they stand for. Copies run a
// ring of stages ahead of the products, and loads into registers one slice ahead.
#pragma once

#include "convolution/ampere/stages.cuh"
#include "launch.cuh"

namespace saker::kernels::convolution::ampere {

// A Tiling as a type, and this warp's share of it.
template <int kTileRows, int kTileColumns, int kRowsOfWarp, int kColumnsOfWarp, int kBytesOfStep,
          int kSharedTaps, int kRingStages, int kWeightBytes = kBytesOfStep>
struct Tile {
  static constexpr Tiling kTiling{kTileRows,    kTileColumns, kRowsOfWarp, kColumnsOfWarp,
                                  kBytesOfStep, kSharedTaps,  kRingStages, kWeightBytes};
  static constexpr int kRows = kTileRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kWarpRows = kRowsOfWarp;
  static constexpr int kWarpColumns = kColumnsOfWarp;
  static constexpr int kStepBytes = kBytesOfStep;
  static constexpr int kTaps = kSharedTaps;
  static constexpr int kStages = kRingStages;
  static constexpr int kThreads = kTiling.warps() * kLanes;
  static constexpr int kBlocksPerMultiprocessor = kTiling.blocksPerMultiprocessor();
  static constexpr int kUsefulRows = kTiling.usefulRows();
  static constexpr int kWeightsOffset = kTiling.weightsOffset();
  static constexpr int kStageBytes = kTiling.stageBytes();
  static constexpr int kVectors = kStepBytes / kVectorBytes;
  static constexpr int kWeightVectors = kWeightBytes / kVectorBytes;
  static constexpr int kRowBlocks = kWarpRows / kBlockRows;
  static constexpr int kColumnBlocks = kWarpColumns / kBlockColumns;

  int firstRow;
  int firstColumn;

  // Neighbouring blocks share their pixels.
  __device__ __forceinline__ explicit Tile(const GemmArguments& arguments) {
    uint32_t index = arguments.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    firstColumn = arguments.columnTiles.split(index) * kColumns;
    firstRow = index * kUsefulRows;
  }

  // Within the tile.
  __device__ __forceinline__ static int warpRow() {
    return threadIdx.x / kLanes / (kColumns / kWarpColumns) * kWarpRows;
  }
  __device__ __forceinline__ static int warpColumn() {
    return threadIdx.x / kLanes % (kColumns / kWarpColumns) * kWarpColumns;
  }
};

// Where a row's first tap lies, and the bits of the taps that lie outside the input.
struct RowSource {
  uint32_t offset;
  uint32_t missing;

  __device__ __forceinline__ static RowSource of(const GemmArguments& arguments, uint32_t row) {
    const Window& window = arguments.window;
    if (arguments.inputPitch >= 0)
      return {row * arguments.inputPitch, row < arguments.rows ? 1U << kMostTapBits : ~0U};
    Pixel pixel = arguments.walk.locate(row);
    uint32_t inside = 0;
#pragma unroll
    for (int i = 0; i < kAxes; ++i) {
      const ConvolutionAxis& axis = window.axes[i];
      pixel.at[i] = pixel.at[i] * axis.stride - axis.pad;
      const auto tapsBefore = [&](int position) {
        const int distance = max(position - pixel.at[i], 0);
        return (1U << min(window.dilations[i].divide(distance + axis.dilation - 1), axis.taps)) - 1;
      };
      inside |= (tapsBefore(axis.input) & ~tapsBefore(0)) << window.firstBits[i];
    }
    return {static_cast<uint32_t>(window.strides.offsetOf(pixel)),
            row < arguments.rows ? ~inside : ~0U};
  }
};

// A warp copies neighbouring rows, and a thread the same vector of several of them.
template <class Tile>
class PixelLoader {
 public:
  __device__ __forceinline__ PixelLoader(const GemmArguments& arguments, const Tile& tile)
      : arguments_(arguments), piece_(threadIdx.x % Tile::kVectors) {
    const int lane = threadIdx.x % kLanes;
    const int first = threadIdx.x / kLanes * kWarpRows;
#pragma unroll
    for (int i = 0; i < kPlaces; ++i) {
      places_[i] =
          placeOf<Tile::kStepBytes>(first + i * kRowsPerCopy + lane / Tile::kVectors, piece_);
    }
    RowSource own;
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int row = i * kRowsPerCopy;
      if (row % kLanes == 0)
        own = RowSource::of(arguments, tile.firstRow - Tile::kTaps / 2 + first + row + lane);
      const int owner = row % kLanes + lane / Tile::kVectors;
      rows_[i] = {__shfl_sync(~0U, own.offset, owner), __shfl_sync(~0U, own.missing, owner)};
    }
  }

  __device__ __forceinline__ void copyNext(bool wanted, uint32_t stage) {
    const Window& window = arguments_.window;
    uint32_t index = piece_;
    piece_ += Tile::kVectors;
    const uint32_t vector = window.vectorsPerTap.split(index);
    const Pixel tap = window.taps.locate(index);
    const uint32_t offset = window.tapStrides.offsetOf(tap) + vector;
    uint32_t bits = tap.image > 0 ? 1U << kMostTapBits : 0;
#pragma unroll
    for (int i = 0; i < kAxes; ++i) bits |= 1U << (window.firstBits[i] + tap.at[i]);
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      copyVectorIf(wanted, stage + places_[i % kPlaces] + i / kPlaces * 8 * Tile::kStepBytes,
                   arguments_.input + (rows_[i].offset + offset), (rows_[i].missing & bits) == 0);
    }
  }

 private:
  static constexpr int kWarpRows = Tile::kRows * kLanes / Tile::kThreads;
  static constexpr int kRowsPerCopy = kLanes / Tile::kVectors;
  static constexpr int kCopies = kWarpRows / kRowsPerCopy;
  static constexpr int kPlaces = 8 / kRowsPerCopy;  // the swizzle repeats after 8 rows
  static_assert(kWarpRows % kRowsPerCopy == 0);

  const GemmArguments& arguments_;
  uint32_t piece_;  // among the vectors of a row
  uint32_t places_[kPlaces];
  RowSource rows_[kCopies];
};

// The weights of a step are packed as they lie in a stage. Columns beyond them are left as they
// are, since their sums are never stored.
template <class Tile>
class WeightLoader {
 public:
  __device__ __forceinline__ WeightLoader(const GemmArguments& arguments, const Tile& tile)
      : from_(arguments.weights + tile.firstColumn * Tile::kWeightVectors + threadIdx.x),
        stepVectors_(arguments.columns * Tile::kWeightVectors),
        remaining_(stepVectors_ - tile.firstColumn * Tile::kWeightVectors - threadIdx.x) {}

  __device__ __forceinline__ void copyNext(bool wanted, uint32_t stage) {
    constexpr int kVectors = Tile::kColumns * Tile::kWeightVectors;
    static_assert(kVectors % Tile::kThreads == 0);
    const uint32_t to = stage + Tile::kWeightsOffset + threadIdx.x * kVectorBytes;
#pragma unroll
    for (int tap = 0; tap < Tile::kTaps; ++tap, from_ += stepVectors_) {
#pragma unroll
      for (int i = 0; i < kVectors; i += Tile::kThreads)
        copyVectorIf(wanted && i < remaining_, to + (tap * kVectors + i) * kVectorBytes, from_ + i);
    }
  }

 private:
  const uint4* from_;
  int stepVectors_;
  int remaining_;
};

// `meanwhile` is called while the first copies are on their way.
template <class Format, class Tile, class Sums, class Meanwhile>
__device__ __forceinline__ void sumTile(const GemmArguments& arguments, const Tile& tile,
                                        char* shared, Sums& sums, Meanwhile meanwhile) {
  using Reader = typename Format::template Reader<Tile>;
  constexpr int kStages = Tile::kStages;
  const uint32_t ring = sharedAddressOf(shared);
  const int loads = arguments.loads;
  WeightLoader<Tile> weights(arguments, tile);
#pragma unroll 1
  for (int i = 0; i < min(kStages - 1, loads); ++i)
    weights.copyNext(true, ring + i * Tile::kStageBytes);
  PixelLoader<Tile> pixels(arguments, tile);
  waitForEarlierKernels();
#pragma unroll 1
  for (int i = 0; i < kStages; ++i) {
    if (i < loads) pixels.copyNext(true, ring + i * Tile::kStageBytes);
    if (i < kStages - 1) commitCopies();
  }
  if (const int stage = threadIdx.x / kLanes; Tile::kTaps > 1 && stage < min(kStages, loads)) {
    static_assert(Tile::kTaps == 1 || kStages * kLanes <= Tile::kThreads);
    char* zeros = shared + stage * Tile::kStageBytes + Tile::kRows * Tile::kStepBytes;
    reinterpret_cast<uint32_t*>(zeros)[threadIdx.x % kLanes] = 0;
  }
  const Reader reader(arguments, tile);
  meanwhile();
  waitForGroups<kStages - 2>();

  typename Reader::Operands operands[2];
  reader.read(ring, 0, operands[0]);
  Format::run(arguments, [&](auto multiply) {
    uint32_t stage = ring;
    uint32_t emptied = ring + (kStages - 1) * Tile::kStageBytes;
#pragma unroll 1
    for (int left = loads; left > 0; --left) {
#pragma unroll
      for (int slice = 0; slice < Reader::kSlices; ++slice) {
        const bool isLast = slice == Reader::kSlices - 1;
        if (isLast) {  // after this barrier, every warp has the rest of the stage in registers
          waitForGroups<kStages - 2>();
          emptied = stage;
          stage += Tile::kStageBytes;
          if (stage == ring + arguments.ringBytes) stage = ring;
        }
        reader.read(stage, (slice + 1) % Reader::kSlices, operands[(slice + 1) % 2]);
        if (isLast) pixels.copyNext(left > kStages, emptied);
        if (slice == 0) {
          weights.copyNext(left >= kStages, emptied);
          commitCopies();
        }
        multiply(sums, operands[slice % 2], slice);
      }
    }
  });
}

}  // namespace saker::kernels::convolution::ampere
