// The epilogue of a GEMM on float32 pixels, to float32's precision. The order of the packed weights
// gives a thread quads of neighbouring channels, which it stores as vectors.
#pragma once

#include <cstring>

#include "convolution/ahead.cuh"
#include "convolution/float_finish.cuh"
#include "convolution/hopper/staging.cuh"

namespace saker::kernels::convolution {

template <int kBlocks, int kColumns>
class FloatEpilogue : FragmentRows<kBlocks> {
  static constexpr int kRows = 2 * kBlocks;
  static constexpr int kQuadStride = 4 * kFloatChannels;  // in channels
  static constexpr int kQuads = kColumns / kQuadStride;
  static constexpr bool kStages = WarpgroupTile{kBlocks * kBlockRows, kColumns}.stages(4);
  using Sums = float[kBlocks][kColumns / 2];

 public:
  // `owns` is whether this warp gets whole sums.
  __device__ __forceinline__ FloatEpilogue(const GemmArguments& arguments, const Block& block,
                                           const TensorMaps& maps, int warp, bool owns)
      : arguments_(arguments),
        results_(arguments.results),
        owns_(owns),
        staged_(kStages && arguments.stagesResults),
        staging_(arguments, block, maps, warp) {}

  // multiply(sums) adds the tile's products. The bias and the residual come after them: were one
  // large, every later addition would round at its size.
  template <class Multiply>
  __device__ __forceinline__ void run(const TilePlace& place, Multiply multiply) {
    const bool unrolled = owns_ && arguments_.storesDirectly;
    this->placeRows(arguments_, place.row, place.column, kFloatChannels);
    if (place.done < 0) this->presentRows = 0;
    if (unrolled && results_.bias != nullptr) prefetchBias();
    computeNow(this->outputOffsets);
    if (place.done == 0) waitForEarlierKernels();
    if (unrolled && results_.residual.data != nullptr && place.done >= 0) requestResidual(place);

    Sums sums = {};
    if (place.done >= 0) multiply(sums);
    if (__builtin_expect(!unrolled, false)) {
      if (owns_) finishInLoop(sums);
      return;
    }
    if (results_.bias != nullptr) addBias(sums);
    if (results_.addsBefore) addResidual(sums, place.done);
    if (results_.notFinite != nullptr) report(sums);
    activate(sums);
    if (results_.addsAfter) {
      addResidual(sums, place.done);
      if (results_.notFinite != nullptr) report(sums);
    }
    store(sums, place);
  }

  // After the last tile.
  __device__ __forceinline__ void drain() const {
    if (staged_) staging_.drain();
  }

 private:
  __device__ __forceinline__ static float& at(Sums& sums, int row, int quad, int element) {
    return sums[row / 2][8 * quad + 4 * (element / 2) + 2 * (row % 2) + element % 2];
  }

  __device__ __forceinline__ static uint4 bitsOf(Sums& sums, int row, int quad) {
    const auto word = [&](int i) { return __float_as_uint(at(sums, row, quad, i)); };
    return {word(0), word(1), word(2), word(3)};
  }

  __device__ __forceinline__ static void add(Sums& sums, int row, int quad, const uint4& bits) {
    at(sums, row, quad, 0) += __uint_as_float(bits.x);
    at(sums, row, quad, 1) += __uint_as_float(bits.y);
    at(sums, row, quad, 2) += __uint_as_float(bits.z);
    at(sums, row, quad, 3) += __uint_as_float(bits.w);
  }

  template <class Visit>
  __device__ __forceinline__ static void forEachQuad(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRows * kQuads; ++i) visit(i / kQuads, i % kQuads);
  }

  template <class Function>
  __device__ __forceinline__ static void transform(Sums& sums, Function function) {
#pragma unroll
    for (int i = 0; i < kBlocks * kColumns / 2; ++i) {
      float& sum = sums[2 * i / kColumns][i % (kColumns / 2)];
      sum = function(sum);
    }
  }

  __device__ __forceinline__ bool hasQuad(int quad) const {
    return this->firstChannel + quad * kQuadStride < results_.channels;
  }

  __device__ __forceinline__ bool has(int row, int quad) const {
    return this->hasRow(row) && hasQuad(quad);
  }

  __device__ __forceinline__ const uint4* biasAt(int quad) const {
    return reinterpret_cast<const uint4*>(results_.bias + this->firstChannel + quad * kQuadStride);
  }

  __device__ __forceinline__ static uint4* quadAt(const Placed& tensor, int offset, int quad) {
    return reinterpret_cast<uint4*>(static_cast<float*>(tensor.data) + offset + quad * kQuadStride);
  }

  // The eight rows of a warp's lanes share the work.
  __device__ __forceinline__ void prefetchBias() const {
#pragma unroll
    for (int quad = threadIdx.x % kWarpSize / 4, i = 0; i < kQuads; i += 8, quad += 8) {
      if (quad < kQuads && hasQuad(quad)) {
        asm volatile("prefetch.global.L1 [%0];" ::"l"(biasAt(quad)));
      }
    }
  }

  __device__ __forceinline__ void addBias(Sums& sums) const {
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      const uint4 bias = hasQuad(quad) ? *biasAt(quad) : uint4{};
#pragma unroll
      for (int row = 0; row < kRows; ++row) add(sums, row, quad, bias);
    }
  }

  __device__ __forceinline__ void requestResidual(const TilePlace& place) const {
    if (staged_) return staging_.bringResidual(place);
    forEachQuad([&](int row, int quad) {
      const uint4* from = quadAt(results_.residual, this->residualOffsets[row], quad);
      if (has(row, quad)) asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
    });
  }

  __device__ __forceinline__ void addResidual(Sums& sums, int done) const {
    if (staged_) {
      return staging_.readResidual(
          done, [&](int row, int quad, const uint4& bits) { add(sums, row, quad, bits); });
    }
    forEachQuad([&](int row, int quad) {
      const uint4* from = quadAt(results_.residual, this->residualOffsets[row], quad);
      add(sums, row, quad, has(row, quad) ? loadWithLine(from) : uint4{});
    });
  }

  __device__ __forceinline__ void report(Sums& sums) const {
    float total = 0;
    forEachQuad([&](int row, int quad) {
#pragma unroll
      for (int i = 0; i < kFloatChannels; ++i)
        total =
            __fmaf_rn(has(row, quad) ? at(sums, row, quad, i) : 0, 0, total);  // see zeroIfFinite
    });
    reportUnlessFinite(results_, total);
  }

  __device__ __forceinline__ void activate(Sums& sums) const {
    withFloatActivation(results_, [&](auto function) { transform(sums, function); });
  }

  __device__ __forceinline__ void store(Sums& sums, const TilePlace& place) const {
    if (staged_) {
      return staging_.store(place.row, place.column, place.done,
                            [&](int row, int quad) { return bitsOf(sums, row, quad); });
    }
    forEachQuad([&](int row, int quad) {
      uint4* to = quadAt(results_.output, this->outputOffsets[row], quad);
      if (has(row, quad)) *to = bitsOf(sums, row, quad);
    });
  }

  // The whole epilogue, for any activation, types and strides.
  __device__ __forceinline__ void finishInLoop(Sums& sums) const {
    uint4 quads[kRows * kQuads];  // in local memory
    forEachQuad([&](int row, int quad) { quads[row * kQuads + quad] = bitsOf(sums, row, quad); });
#pragma unroll 1
    for (int i = 0; i < kRows * kQuads; ++i) {
      Pixel pixel;
      if (!this->locate(arguments_, i / kQuads, pixel) || !hasQuad(i % kQuads)) continue;
      const int channel = this->firstChannel + i % kQuads * kQuadStride;
      float values[kFloatChannels];
      float bias[kFloatChannels];
      memcpy(values, &quads[i], sizeof(values));
      loadBias(results_, channel, bias);
#pragma unroll
      for (int element = 0; element < kFloatChannels; ++element) values[element] += bias[element];
      finish(results_, Destination(results_, pixel, channel), values);
    }
  }

  const GemmArguments& arguments_;
  const Results& results_;
  bool owns_;
  bool staged_;
  Staging<kBlocks, kColumns, sizeof(float)> staging_;
};

}  // namespace saker::kernels::convolution
