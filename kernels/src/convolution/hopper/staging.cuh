// A warp's results on their way through shared memory. The copy engine brings the residual while
// the warp multiplies, and takes the output away while it starts its next tile.
#pragma once

#include "convolution/hopper/fragment.cuh"

namespace saker::kernels::convolution {

// Every lane of the warp calls each function. Places are the first of the warpgroup's tile.
template <int kBlocks, int kColumns, int kElementBytes>
class Staging {
 public:
  __device__ __forceinline__ Staging(const GemmArguments& arguments, const Block& block,
                                     const TensorMaps& maps, int warp)
      : block_(block),
        maps_(maps),
        warp_(warp),
        offset_(arguments.stagingOffset + warp * kBoxes * kBoxBytes) {}

  // Starts to load the tile's residual.
  __device__ __forceinline__ void bringResidual(const TilePlace& place) const {
    if (electOne()) {
      waitForStoreSources();
      const Barrier full = block_.warpFull(warp_);
      full.arriveExpecting(kBoxes * kBoxBytes);
      forEachBox(place.row, place.column, [&](int boxRow, int boxColumn, uint32_t address) {
        copyMatrix(address, maps_.residual, boxColumn, boxRow, full);
      });
    }
    __syncwarp();
  }

  // Calls add(row, index, bits) for each of the thread's vectors. `done` counts the tiles that this
  // warp has had before, and is negative in a dry run.
  template <class Add>
  __device__ __forceinline__ void readResidual(int done, Add add) const {
    if (done >= 0) block_.warpFull(warp_).wait(done % 2);
    forEachLine([&](int row, int index, uint4* first, uint4* second, bool exchanged) {
      const uint4 one = *first;
      if constexpr (kLineVectors == 1) {
        add(row, index, one);
      } else {
        const uint4 other = *second;
        add(row, index, choose(exchanged, other, one));
        add(row, index + 1, choose(exchanged, one, other));
      }
    });
  }

  // vectorAt(row, index) gives the thread's results.
  template <class VectorAt>
  __device__ __forceinline__ void store(int row, int column, int done, VectorAt vectorAt) const {
    drain();
    forEachLine([&](int line, int index, uint4* first, uint4* second, bool exchanged) {
      const uint4 one = vectorAt(line, index);
      if constexpr (kLineVectors == 1) {
        *first = one;
      } else {
        const uint4 other = vectorAt(line, index + 1);
        *first = choose(exchanged, other, one);
        *second = choose(exchanged, one, other);
      }
    });
    fenceAsyncProxy();
    __syncwarp();
    if (done >= 0 && electOne()) {
      forEachBox(row, column, [&](int boxRow, int boxColumn, uint32_t address) {
        storeMatrix(maps_.output, boxColumn, boxRow, address);
      });
      commitStores();
    }
    __syncwarp();
  }

  // Until the memory may be written again, or given up.
  __device__ __forceinline__ void drain() const {
    waitForStoreSources();
    __syncwarp();
  }

 private:
  static constexpr int kLineBytes = boxLineBytes(kColumns * kElementBytes);
  static constexpr int kLineVectors = kLineBytes / (4 * kVectorBytes);  // of a thread
  static constexpr int kBoxColumns = kLineBytes / kElementBytes;
  static constexpr int kBoxesAcross = (kColumns + kBoxColumns - 1) / kBoxColumns;
  static constexpr int kBoxes = kBlocks * kBoxesAcross;

  static constexpr int kBoxBytes = kWarpRows * kLineBytes;

  // Word by word: a choice between two references would put both vectors in local memory.
  __device__ __forceinline__ static uint4 choose(bool condition, uint4 yes, uint4 no) {
    return {condition ? yes.x : no.x, condition ? yes.y : no.y, condition ? yes.z : no.z,
            condition ? yes.w : no.w};
  }

  template <class Visit>
  __device__ __forceinline__ void forEachBox(int row, int column, Visit visit) const {
#pragma unroll
    for (int i = 0; i < kBoxes; ++i) {
      visit(row + warp_ % kWarpgroupWarps * kWarpRows + i / kBoxesAcross * kBlockRows,
            column + i % kBoxesAcross * kBoxColumns, block_.address + offset_ + i * kBoxBytes);
    }
  }

  // Where a thread has two vectors in each line, odd rows take them in the other order, to avoid
  // the banks of the even row beside them.
  template <class Visit>
  __device__ __forceinline__ void forEachLine(Visit visit) const {
    const int lane = threadIdx.x % kWarpSize;
    const bool exchanged = lane / 4 % 2 == 1;
    const int piece =
        kLineVectors == 1 ? lane % 4 ^ lane / 8 : (lane % 4 + (exchanged ? 4 : 0)) ^ lane / 4;
    auto* lines = reinterpret_cast<uint4*>(block_.memory + offset_ + lane / 4 * kLineBytes);
#pragma unroll
    for (int i = 0; i < 2 * kBoxes; ++i) {
      uint4* line = lines + i * (kBoxBytes / 2 / sizeof(uint4));
      visit(i / 2 / kBoxesAcross * 2 + i % 2, i / 2 % kBoxesAcross * kLineVectors, line + piece,
            line + (piece ^ 4), exchanged);
    }
  }

  const Block& block_;
  const TensorMaps& maps_;
  int warp_;
  int offset_;
};

}  // namespace saker::kernels::convolution
