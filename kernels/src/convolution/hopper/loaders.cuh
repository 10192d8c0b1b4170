// The warps of a GEMM block that fill its stages.
#pragma once

#include "convolution/hopper/block.cuh"
#include "launch.cuh"

namespace saker::kernels::convolution {

// Which taps and channels a load fetches.
struct LoadCounter {
  uint32_t across;
  uint32_t down;
  uint32_t run;
  uint32_t deep;

  __device__ __forceinline__ LoadCounter(const GemmArguments& arguments, uint32_t load) {
    across = arguments.loadsAcross.split(load);
    down = arguments.loadsDown.split(load);
    run = arguments.channelRuns.split(load);
    deep = load;
  }

  __device__ __forceinline__ void advance(const GemmArguments& arguments, const TapLines& lines) {
    if (++across < arguments.loadsAcross.value) return;
    across = 0;
    if (++down < lines.first + lines.count) return;
    down = lines.first;
    if (++run < arguments.channelRuns.value) return;
    run = 0;
    ++deep;
  }
};

// One thread's work. The first lap of the ring is under way before earlier kernels have finished.
__device__ __forceinline__ void loadWeights(const GemmArguments& arguments, const Block& block,
                                            int tileColumns) {
  const int steps = block.loads * arguments.stepsPerLoad;
  const int64_t stepBytes = arguments.paddedColumns * arguments.columnBytes;
  const uint32_t stages = block.address + arguments.weightsOffset;
  const int lineSteps = arguments.loadsAcross.value * arguments.stepsPerLoad;
  int stepsInRun = -1;  // that are left before some lines are skipped
  if (arguments.skipsPadding) {
    const LoadCounter first(arguments, block.firstLoad);
    stepsInRun = (block.lines.first + block.lines.count - first.down) * lineSteps -
                 first.across * arguments.stepsPerLoad;
  }
  RingPosition ring;
  int loaded = 0;
  for (int tile = block.firstTile; tile < block.endTile; tile += block.tileStride) {
    const int column = firstColumnOf(arguments, tile, tileColumns);
    const int bytes = min(tileColumns, arguments.paddedColumns - column) * arguments.columnBytes;
    const char* source = static_cast<const char*>(arguments.weights) +
                         block.firstLoad * arguments.stepsPerLoad * stepBytes +
                         column * arguments.columnBytes;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ++loaded, source += stepBytes) {
      if (loaded == arguments.weightStages.value) {
#pragma unroll 1
        for (int ahead = 0; tile < arguments.columnTiles.value && step + ahead < steps; ++ahead) {
          prefetchBytes(source + ahead * stepBytes, bytes);
        }
        waitForEarlierKernels();
      }
      if (loaded >= arguments.weightStages.value)
        block.weightsEmpty(ring.stage).wait(ring.parity ^ 1);
      const Barrier full = block.weightsFull(ring.stage);
      full.arriveExpecting(bytes);
      copyBytes(stages + ring.stage * tileColumns * arguments.columnBytes, source, bytes, full);
      ring.advance(arguments.weightStages);
      if (--stepsInRun == 0) {
        source += (arguments.loadsDown.value - block.lines.count) * lineSteps * stepBytes;
        stepsInRun = block.lines.count * lineSteps;
      }
    }
    if (arguments.weightsStay) return;
  }
}

// The input position of a row's first tap.
__device__ __forceinline__ Pixel windowCorner(const GemmArguments& arguments, int row) {
  Pixel pixel = arguments.walk.locate(row);
#pragma unroll
  for (int axis = 0; axis < kAxes; ++axis) {
    pixel.at[axis] = pixel.at[axis] * arguments.axes[axis].stride - arguments.axes[axis].pad;
  }
  return pixel;
}

// One thread's work.
__device__ __forceinline__ void loadPixels(const GemmArguments& arguments, const Block& block,
                                           int tileColumns, const CUtensorMap& map) {
  prefetchMap(map);
  const LoadCounter first(arguments, block.firstLoad);
  RingPosition ring;
  for (int tile = block.firstTile; tile < block.endTile; tile += block.tileStride) {
    const int row = firstRowOf(arguments, tile);
    const Pixel corner = windowCorner(arguments, row);
    const int group = arguments.groupColumns.divide(firstColumnOf(arguments, tile, tileColumns));
    LoadCounter counter = first;
#pragma unroll 1
    for (int load = 0; load < block.loads; ++load) {
      const int channel = group * arguments.groupChannels + counter.run * arguments.stepChannels;
      uint16_t shift[] = {static_cast<uint16_t>(counter.deep * arguments.axes[kDepth].dilation),
                          static_cast<uint16_t>(counter.down * arguments.axes[kHeight].dilation),
                          static_cast<uint16_t>(counter.across * arguments.axes[kWidth].dilation)};
      uint32_t stage = block.pixels() + ring.stage * arguments.pixelStageBytes;
      const Barrier full = block.pixelsFull(ring.stage);
      block.pixelsEmpty(ring.stage).wait(ring.parity ^ 1);
      full.arriveExpecting(arguments.loadBytes);
      if (load == 0 && tile == block.firstTile) waitForEarlierKernels();
      if (arguments.loader == PixelLoader::Matrix) {
        copyMatrix(stage, map, channel, row, full);
      } else {
#pragma unroll 1
        for (int copy = 0; copy < arguments.copiesPerLoad; ++copy) {
          if (arguments.loader == PixelLoader::Window2d) {
            copyWindow2d(stage, map, channel, corner, shift, full);
          } else {
            copyWindow3d(stage, map, channel, corner, shift, full);
          }
          stage += arguments.shiftDown;
          shift[kHeight] += arguments.axes[kHeight].dilation;
        }
      }
      counter.advance(arguments, block.lines);
      ring.advance(arguments.pixelStages);
    }
  }
}

inline constexpr int kGatherRowBytes = 128;

// Every thread calls this. Pieces beyond the last tap lie outside any image.
template <int kElementBytes>
__device__ __forceinline__ void fillGatherTable(const GemmArguments& arguments,
                                                const Block& block) {
  auto* table = reinterpret_cast<GatherPiece*>(block.memory + arguments.tableOffset);
  const int pieces = arguments.loads * kGatherRowBytes >> (__ffs(arguments.pieceBytes) - 1);
  for (int index = threadIdx.x; index < pieces; index += blockDim.x) {
    uint32_t tap = index;
    const int channel = arguments.piecesPerTap.split(tap) * arguments.pieceBytes / kElementBytes;
    Pixel shift{};
    shift.at[kWidth] = arguments.loadsAcross.split(tap) * arguments.axes[kWidth].dilation;
    shift.at[kHeight] = arguments.loadsDown.split(tap) * arguments.axes[kHeight].dilation;
    shift.at[kDepth] = tap * arguments.axes[kDepth].dilation;
    const int depth = tap < arguments.axes[kDepth].taps ? shift.at[kDepth] : -(1 << 30);
    table[index] = {arguments.inputStrides.offsetOf(shift) + channel,
                    {depth, shift.at[kHeight], shift.at[kWidth]}};
  }
}

template <int kElementBytes, int kBytes>
__device__ __forceinline__ void gatherRow(const GemmArguments& arguments, const GatherPiece* table,
                                          int load, int row, uint32_t to) {
  constexpr int kPieces = kGatherRowBytes / kBytes;
  table += load * kPieces;
  const Pixel corner = windowCorner(arguments, row);
  const int offset = arguments.inputStrides.offsetOf(corner);
  const uint32_t swizzled = to | (to >> 3 & 0x70);
  constexpr int kBatch = 8;
#pragma unroll 1
  for (int first = 0; first < kPieces; first += kBatch) {
    GatherPiece pieces[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) pieces[i] = table[first + i];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      bool inside = corner.image < arguments.batch;
#pragma unroll
      for (int axis = 0; axis < kAxes; ++axis) {
        const uint32_t at = corner.at[axis] + pieces[i].at[axis];
        inside &= at < arguments.axes[axis].input;
      }
      const char* from = static_cast<const char*>(arguments.input) +
                         int64_t{inside ? offset + pieces[i].offset : 0} * kElementBytes;
      copyPiece<kBytes>(swizzled ^ (first + i) * kBytes, from, inside);
    }
  }
}

// A warpgroup's work, with a row for each thread: neighbouring threads read neighbouring pixels.
template <int kElementBytes>
__device__ __forceinline__ void gatherPixels(const GemmArguments& arguments, const Block& block) {
  const auto* table = reinterpret_cast<const GatherPiece*>(block.memory + arguments.tableOffset);
  RingPosition ring;
  waitForEarlierKernels();
  for (int tile = block.firstTile; tile < block.endTile; tile += block.tileStride) {
    const int firstRow = firstRowOf(arguments, tile);
#pragma unroll 1
    for (int load = block.firstLoad; load < block.firstLoad + block.loads; ++load) {
      block.pixelsEmpty(ring.stage).wait(ring.parity ^ 1);
      const uint32_t stage = block.pixels() + ring.stage * arguments.pixelStageBytes;
#pragma unroll 1
      for (int row = threadIdx.x % kWarpgroupThreads; row < arguments.tileRows;
           row += kWarpgroupThreads) {
        const uint32_t to = stage + row * kGatherRowBytes;
        if (kElementBytes == 4 || arguments.pieceBytes == 16) {
          gatherRow<kElementBytes, 16>(arguments, table, load, firstRow + row, to);
        } else if (kElementBytes == 2 || arguments.pieceBytes == 8) {
          gatherRow<kElementBytes, 8>(arguments, table, load, firstRow + row, to);
        } else {
          gatherRow<kElementBytes, 4>(arguments, table, load, firstRow + row, to);
        }
      }
      block.pixelsFull(ring.stage).arriveAfterCopies();
      ring.advance(arguments.pixelStages);
    }
  }
  waitForPieces();
}

}  // namespace saker::kernels::convolution
