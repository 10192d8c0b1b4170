// The epilogue of a GEMM on pixels of 16 or 8 bits, whose threads hold packs of eight channels.
#pragma once

#include "convolution/ahead.cuh"
#include "convolution/hopper/integer_tile.cuh"
#include "convolution/hopper/staging.cuh"

namespace saker::kernels::convolution {

// With kBiasComesLast the sums start as zeros, and there is no residual.
template <OperandFormat kFormat, int kBlocks, int kColumns, bool kBiasComesLast>
class PackEpilogue {
  static constexpr bool kInBytes = hasEightBits(kFormat);
  static constexpr int kElementBytes = dataBytesOf(kFormat);
  static constexpr bool kStages =
      WarpgroupTile{kBlocks * kBlockRows, kColumns}.stages(kElementBytes);
  static constexpr bool kHasSpareRegisters = kBlocks * kColumns <= 128;
  using Tile = Fragment<kFormat, kBlocks, kColumns>;
  using BareSums =
      std::conditional_t<kFormat == OperandFormat::Bytes, int32_t, float>[kBlocks][kColumns / 2];

 public:
  // `owns` is whether this warp gets whole sums.
  __device__ __forceinline__ PackEpilogue(const GemmArguments& arguments, const Block& block,
                                          const TensorMaps& maps, int warp, bool owns)
      : arguments_(arguments),
        results_(arguments.results),
        owns_(owns),
        unrolled_(owns && arguments.storesDirectly),
        staged_(kStages && arguments.stagesResults),
        staging_(arguments, block, maps, warp),
        scales_(arguments, block, warp / kWarpgroupWarps) {}

  // multiply(sums) adds the tile's products.
  template <class Multiply>
  __device__ __forceinline__ void run(const TilePlace& place, Multiply multiply) {
    const int done = place.done;
    const bool addsBias = unrolled_ && results_.bias != nullptr;
    Tile fragment;
    fragment.place(arguments_, place.row, place.column, kInBytes);
    if constexpr (kInBytes) {
      scales_.moveTo(arguments_, place.column);
    } else {
      fragment.start(results_, addsBias && !kBiasComesLast);
      if (addsBias && kBiasComesLast) fragment.prefetchBias(results_);
    }
    if (done < 0) fragment.presentRows = 0;
    computeNow(fragment.outputOffsets);
    if (done == 0) waitForEarlierKernels();

    DirectResidual<kFormat, kBlocks, kColumns> residual;
    if (!kBiasComesLast && staged_ && results_.residual.data != nullptr) {
      if (done >= 0) staging_.bringResidual(place);
    } else if (unrolled_ && kInBytes) {
      residual.request(arguments_, fragment);
    } else if (!kBiasComesLast && unrolled_) {
      // As the sums' first value, the residual arrives while the first pixels do.
      if (results_.addsBefore) fragment.addResidual(results_);
      if (results_.addsAfter) fragment.prefetchResidual(results_);
    }

    if constexpr (kInBytes) {
      BareSums sums = {};
      if (done >= 0) multiply(sums);
      convert(sums, fragment);
    } else if (done >= 0) {
      multiply(fragment.sums);
    }
    if (__builtin_expect(!unrolled_, false)) {
      if (owns_) fragment.finishInLoop(arguments_, !kInBytes);
      return;
    }
    if constexpr (kBiasComesLast) {
      if (addsBias) fragment.addBias(results_);
    } else if (results_.addsBefore && (kInBytes || staged_)) {
      addResidual(fragment, residual, done);
    }
    fragment.activate(results_);
    if (arguments_.rescaling.scalesLate) fragment.transform([&](float x) { return inSteps(x); });
    if (!kBiasComesLast && results_.addsAfter) addResidual(fragment, residual, done);
    store(fragment, place.row, place.column, done);
  }

  // After the last tile.
  __device__ __forceinline__ void drain() const {
    if (staged_) staging_.drain();
  }

 private:
  __device__ __forceinline__ float inSteps(float x) const {
    return x * results_.inverseStep + arguments_.rescaling.lateOffset;
  }

  // SiLU waits for the special-function unit. The conversion is done meanwhile, where there are
  // registers for both.
  __device__ __forceinline__ void convert(const BareSums& sums, Tile& fragment) const {
    const auto gate = [&](float half) { return inSteps(siluOfTwice(half)); };
    const bool gates = arguments_.rescaling.gatesEarly;
    if (kHasSpareRegisters && gates) return scales_.apply(sums, fragment, gate);
    scales_.apply(sums, fragment, [](float x) { return x; });
    if (!kHasSpareRegisters && gates) fragment.transform(gate);
  }

  __device__ __forceinline__ void addResidual(
      Tile& fragment, const DirectResidual<kFormat, kBlocks, kColumns>& direct, int done) const {
    if (kFormat != OperandFormat::Float8 && staged_) {
      staging_.readResidual(done, [&](int row, int index, const uint4& bits) {
        if constexpr (kInBytes) {
          fragment.addBytes(arguments_, row, index, bits);
        } else {
          fragment.add(row, index, bits);
        }
      });
    } else if constexpr (kInBytes) {
      direct.addTo(arguments_, fragment);
    } else {
      fragment.addResidual(results_, arguments_.rescaling.residualStep);
    }
  }

  __device__ __forceinline__ void store(Tile& fragment, int row, int column, int done) const {
    if (!staged_) {
      fragment.store(results_);
    } else if constexpr (kInBytes) {
      const typename Tile::Bytes bytes = fragment.rounded(results_);
      staging_.store(row, column, done, [&](int line, int pair) { return bytes.pair(line, pair); });
    } else {
      staging_.store(row, column, done,
                     [&](int line, int pack) { return fragment.halves(line, pack); });
    }
  }

  const GemmArguments& arguments_;
  const Results& results_;
  bool owns_;
  bool unrolled_;
  bool staged_;
  Staging<kBlocks, kColumns, kElementBytes> staging_;
  ScaleTable<kColumns> scales_;
};

}  // namespace saker::kernels::convolution
