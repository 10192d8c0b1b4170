// A warp's sums, from the bias to the store. The order of the packed weights gives a thread packs
// of neighbouring channels, so results go from registers straight to memory.
#pragma once

#include "convolution/ahead.cuh"
#include "convolution/ampere/gemm.hpp"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution::ampere {

// An epilogue has quick code for the results that it suits. Others take the general finish.
// This one is for float16 and 8-bit results.
struct NarrowEpilogue {
  static constexpr int kPack = kPackSize;  // neighbouring channels of a thread
  static constexpr bool kReports = false;  // see Epilogue::notFinite
  static constexpr bool kScales = false;   // float sums too

  static bool suits(const Results& results) {
    const auto isNarrow = [](const Placed& placed) {
      return placed.inHalfPacks() || placed.inBytePacks();
    };
    return hasQuickForm(results.activation) && isNarrow(results.output) &&
           (results.residual.data == nullptr || isNarrow(results.residual));
  }

  template <class Apply>
  __device__ __forceinline__ static void withLoad(const Results& results, Apply apply) {
    const auto* bytes = static_cast<const char*>(results.residual.data);
    if (holdsBytes(results.residual.type)) {
      apply([&](int offset, uint4& bits) {
        reinterpret_cast<uint2&>(bits) = *reinterpret_cast<const uint2*>(bytes + offset);
      });
    } else {
      apply([&](int offset, uint4& bits) {
        bits = *reinterpret_cast<const uint4*>(reinterpret_cast<const __half*>(bytes) + offset);
      });
    }
  }

  template <int kPacks>
  __device__ __forceinline__ static void add(const Results& results, const uint4 (&added)[kPacks],
                                             float (&values)[kPacks][kPackSize]) {
    const auto addAs = [&](auto inBytes) {
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        float terms[kPackSize];
        Residual<kPack>{added[pack]}.unpack<decltype(inBytes)::value>(results, terms);
#pragma unroll
        for (int i = 0; i < kPackSize; ++i) values[pack][i] += terms[i] * results.residualScale;
      }
    };
    holdsBytes(results.residual.type) ? addAs(std::true_type()) : addAs(std::false_type());
  }

  template <class Apply>
  __device__ __forceinline__ static void withActivation(const Results& results, Apply apply) {
    withQuickActivation(results, apply);
  }

  template <class Apply>
  __device__ __forceinline__ static void withStore(const Results& results, Apply apply) {
    if (holdsBytes(results.output.type)) {
      apply([&](int offset, const auto& values) { storeBytes(results, offset, values); });
    } else {
      apply([&](int offset, const auto& values) {
        storeFloats(results.output.data, offset, values);
      });
    }
  }
};

// Where a warp's rows lie in the output or the residual. Each lane works out one row in 32.
template <class Tile>
class RowOffsets {
 public:
  static constexpr int kAbsent = INT32_MIN;

  __device__ __forceinline__ RowOffsets(const GemmArguments& arguments, const Tile& tile,
                                        const Strides& strides, int pitch) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int row = Tile::warpRow() + i * kLanes + threadIdx.x % kLanes;
      const bool exists = row < Tile::kUsefulRows && tile.firstRow + row < arguments.rows;
      const uint32_t pixel = tile.firstRow + row;
      own_[i] = pitch >= 0 ? pixel * pitch : strides.offsetOf(arguments.walk.locate(pixel));
      if (!exists) own_[i] = kAbsent;
    }
  }

  // Of this lane's upper or lower row in a block. All lanes must call it.
  __device__ __forceinline__ int of(int block, int lower) const {
    static_assert(kOwn <= 2);
    return __shfl_sync(~0U, block < 2 ? own_[0] : own_[kOwn - 1],
                       block % 2 * kBlockRows + lower * 8 + threadIdx.x % kLanes / 4);
  }

  template <class Visit>
  __device__ __forceinline__ void forEachOwn(Visit visit) const {
#pragma unroll
    for (const int offset : own_) {
      if (offset != kAbsent) visit(offset);
    }
  }

 private:
  static constexpr int kOwn = (Tile::kWarpRows + kLanes - 1) / kLanes;
  int own_[kOwn];
};

template <int kPack, class Tile>
__device__ __forceinline__ void prefetchResidual(const GemmArguments& arguments, const Tile& tile) {
  const Results& results = arguments.results;
  const Placed& residual = results.residual;
  if (!residual.inPacks) return;
  const int bytes = holdsBytes(residual.type) ? 1 : residual.type == ElementType::Float16 ? 2 : 4;
  const int first = tile.firstColumn + Tile::warpColumn();
  RowOffsets<Tile>(arguments, tile, residual.strides, arguments.residualPitch)
      .forEachOwn([&](int offset) {
#pragma unroll
        for (int i = 0; i < Tile::kWarpColumns; i += 4 * kPack) {
          const char* address =
              static_cast<const char*>(residual.data) + int64_t{offset + first + i} * bytes;
          if (first + i < results.channels) asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
        }
      });
}

// A thread's bias, and for 8-bit operands its scales.
template <class Sum, bool kScales, int kGroups, int kPack>
struct Coefficients {
  float bias[kGroups][kPack] = {};
  float scales[kGroups][kPack] = {};

  __device__ __forceinline__ Coefficients(const GemmArguments& arguments, int firstChannel) {
    const Results& results = arguments.results;
    const auto loadWhole = [&](const float* all, int channel, float(&values)[kPack]) {
      if (all == nullptr || channel >= results.channels) return;
      const auto pack = *reinterpret_cast<const Vector<float, kPack>*>(all + channel);
#pragma unroll
      for (int i = 0; i < kPack; ++i) values[i] = pack.words[i];
    };
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int channel = firstChannel + group * 4 * kPack;
      if (arguments.coefficientsInPacks) {
        loadWhole(results.bias, channel, bias[group]);
        if constexpr (kScales) loadWhole(results.scales, channel, scales[group]);
      } else if constexpr (kScales) {
        loadBiasAndScales(results, channel, bias[group], scales[group]);
      } else {
        loadBias(results, channel, bias[group]);
      }
    }
  }

  // Of a block of rows, as packs of the upper and the lower row in turn.
  template <int kBlock = 0, int kBlocks>
  __device__ __forceinline__ void apply(const Sum (&blocks)[kBlocks][kGroups * kPack / 2][4],
                                        int block, float (&values)[2 * kGroups][kPack]) {
    if constexpr (kBlock + 1 < kBlocks) {
      if (block != kBlock) return apply<kBlock + 1>(blocks, block, values);
    }
    const auto& sums = blocks[kBlock];
    computeNow(bias);  // or all blocks are done ahead of their loop, and then copied
#pragma unroll
    for (int i = 0; i < 2 * kGroups * kPack; ++i) {
      const int pack = i / kPack;
      const int element = i % kPack;
      auto value =
          static_cast<float>(sums[(pack / 2 * kPack + element) / 2][pack % 2 * 2 + element % 2]);
      if constexpr (kScales) value *= scales[pack / 2][element];
      values[pack][element] = value + bias[pack / 2][element];
    }
    computeNow(values);
    // Branches that end alike would be merged, with the sums in local memory.
    asm volatile("// block %0" ::"n"(kBlock));
  }
};

// One block of rows at a time, in a real loop: unrolled, it would be most of the kernel's code.
template <class Epilogue, class Tile, class Sum>
__device__ __forceinline__ void finishTile(
    const GemmArguments& arguments, const Tile& tile,
    const Sum (&sums)[Tile::kRowBlocks][Tile::kColumnBlocks][4]) {
  using Offsets = RowOffsets<Tile>;
  constexpr int kPack = Epilogue::kPack;
  constexpr int kGroup = 4 * kPack;  // the columns of four lanes' packs
  constexpr int kPacks = 2 * Tile::kWarpColumns / kGroup;
  const Results& results = arguments.results;
  const int firstChannel = tile.firstColumn + Tile::warpColumn() + threadIdx.x % 4 * kPack;
  const auto channelOf = [&](int pack) { return firstChannel + pack / 2 * kGroup; };
  const auto has = [&](const int(&rows)[2], int pack) {
    return rows[pack % 2] != Offsets::kAbsent && channelOf(pack) < results.channels;
  };
  Coefficients<Sum, std::is_integral_v<Sum> || Epilogue::kScales, kPacks / 2, kPack> coefficients(
      arguments, firstChannel);
  const Offsets outputs(arguments, tile, results.output.strides, arguments.outputPitch);
  const Offsets residuals(arguments, tile, results.residual.strides, arguments.residualPitch);

  uint4 added[kPacks] = {};
  const auto requestResidual = [&](int block) {
    if (!results.residual.inPacks) return;
    const int rows[] = {residuals.of(block, 0), residuals.of(block, 1)};
    Epilogue::withLoad(results, [&](auto load) {
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        if (has(rows, pack)) load(rows[pack % 2] + channelOf(pack), added[pack]);
      }
    });
  };
  if (arguments.finishesQuickly) requestResidual(0);

#pragma unroll 1
  for (int block = 0; block < Tile::kRowBlocks; ++block) {
    float values[kPacks][kPack];
    coefficients.apply(sums, block, values);
    const int rows[] = {outputs.of(block, 0), outputs.of(block, 1)};
    if (__builtin_expect(!arguments.finishesQuickly, false)) {
      const int addedRows[] = {residuals.of(block, 0), residuals.of(block, 1)};
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        Destination destination(results, Pixel{}, channelOf(pack));
        destination.output += rows[pack % 2];
        destination.residual += addedRows[pack % 2];
        Vector<float, kPack> words;
#pragma unroll
        for (int i = 0; i < kPack; ++i) words.words[i] = values[pack][i];
        if (has(rows, pack)) finishByCall(results, destination, words);
      }
      continue;
    }
    const auto report = [&] {
      if (!Epilogue::kReports || results.notFinite == nullptr) return;
      float total = 0;
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack)
        total += has(rows, pack) ? zeroIfFinite(values[pack]) : 0;
      reportUnlessFinite(results, total);
    };
    if (results.addsBefore) Epilogue::add(results, added, values);
    report();
    Epilogue::withActivation(results, [&](auto function) {
#pragma unroll
      for (int i = 0; i < kPacks * kPack; ++i)
        values[i / kPack][i % kPack] = function(values[i / kPack][i % kPack]);
    });
    if (results.addsAfter) {
      Epilogue::add(results, added, values);
      report();
    }
    if (block + 1 < Tile::kRowBlocks) requestResidual(block + 1);
    Epilogue::withStore(results, [&](auto store) {
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        if (has(rows, pack)) store(rows[pack % 2] + channelOf(pack), values[pack]);
      }
    });
  }
}

}  // namespace saker::kernels::convolution::ampere
