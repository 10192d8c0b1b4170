// Large depthwise layers of floats. A thread keeps the weights of two channels and the sums of a
// patch of pixels in registers, and reads each input under the patch once, from shared memory. A
// pointwise layer of few inputs can come before, and is then computed in that memory.
#include <algorithm>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/halo_tiles.cuh"
#include "convolution/quick_finish.cuh"
#include "convolution/warp_product.cuh"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kSlabChannels = 32;
constexpr int kSlabLanes = kSlabChannels / 2;
constexpr int kMostThreads = 128;
constexpr int kPatchRows = 2;
constexpr int kWarpPixels = 32;  // that a warp expands at once

// Of the staged pixels.
__host__ __device__ constexpr int pitchOf(ElementType type) {
  return kSlabChannels * (type == ElementType::Float32 ? 4 : 2);
}

struct Arguments {
  HaloTiling tiling;
  Divisor patchesAcross;
  Divisor patchesDown;
  int patches;
  const void* input;
  const float2* weights;
  Results results;
  bool finishesQuickly;
  const uint4* pointwiseWeights;
  Results pointwise;  // for the bias and the activation
};

// The pointwise layer for a slab. A staged pixel has as much room as its results need, and each
// lane writes them over the vector that it has read.
struct Expansion {
  uint4 weights[kColumnBlocks];
  float bias[kPackSize];

  __device__ __forceinline__ void load(const Arguments& arguments, int slab) {
    const int lane = threadIdx.x % kLanes;
#pragma unroll
    for (int block = 0; block < kColumnBlocks; ++block)
      weights[block] = arguments.pointwiseWeights[(slab * kColumnBlocks + block) * kLanes + lane];
    loadBias(arguments.pointwise, slab * kSlabChannels + lane % 4 * kPackSize, bias);
  }

  __device__ __forceinline__ void halve() {
#pragma unroll
    for (float& each : bias) each *= 0.5F;
#pragma unroll
    for (uint4& vector : weights) {
#pragma unroll
      for (__half2& pair : reinterpret_cast<__half2(&)[4]>(vector))
        pair = __hmul2(pair, __float2half2_rn(0.5F));
    }
  }

  // Every thread of the block calls it. The depthwise layer's padding stays zeros.
  __device__ __forceinline__ void apply(const Arguments& arguments, const HaloTile& tile,
                                        uint32_t staged) {
    constexpr int kRows = kWarpPixels / 8;
    constexpr int kRowBytes = kLanes * kVectorBytes;
    const HaloTiling& tiling = arguments.tiling;
    const int top = tile.origin.at[kHeight] * tiling.height.stride - tiling.height.pad;
    const int left = tile.origin.at[kWidth] * tiling.width.stride - tiling.width.pad;
    const int pixels = min(tiling.images, tiling.batch - tile.origin.image) *
                       tiling.inputRows.value * tiling.inputColumns.value;
    const int lane = threadIdx.x % kLanes;
    const bool gates = arguments.pointwise.activation == Activation::Silu;
    if (gates) halve();              // as SiLU wants half of each sum
    float starts[kColumnBlocks][4];  // each in a register of its own, where an instruction reads it
#pragma unroll
    for (int i = 0; i < 4 * kColumnBlocks; ++i)
      starts[i / 4][i % 4] =
          __uint_as_float(__float_as_uint(bias[i / 4 * 2 + i % 2]) + (i % 4 / 2 + 1) * blockIdx.z);
    staged += lane * kVectorBytes;
    computeNow(staged);  // or it is worked out again for each access
#pragma unroll 1
    for (int first = threadIdx.x / kLanes * kWarpPixels; first < pixels; first += blockDim.x) {
      const uint32_t own = staged + first * pitchOf(ElementType::Float16);
      uint4 rows[kRows];
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        rows[row] = asOperand(loadShared(own + row * kRowBytes));
      uint32_t index = first + lane;
      const uint32_t x = left + tiling.inputColumns.split(index);
      const uint32_t y = top + tiling.inputRows.split(index);
      const uint32_t inside = __ballot_sync(~0U, first + lane < pixels && x < tiling.width.input &&
                                                     y < tiling.height.input) >>
                              lane / 4;
      float sums[kRows / 2][kColumnBlocks][4];
#pragma unroll
      for (int i = 0; i < kRows / 2 * kColumnBlocks; ++i) {
        const int pair = i / kColumnBlocks;
        const int block = i % kColumnBlocks;
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[pair][block][j] = starts[block][j];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          multiplyAdd(sums[pair][block], halfOf(rows[2 * pair], half),
                      halfOf(rows[2 * pair + 1], half), halfOf(weights[block], half));
        }
      }
      const auto activate = [&](auto function) {
#pragma unroll
        for (int i = 0; i < kRows * kPackSize; ++i) {
          float& sum = sums[i / 16][i / 4 % kColumnBlocks][i % 4];
          sum = function(sum);
        }
      };
      if (gates) {
        activate([](float half) { return siluOfTwice(half); });
      } else {
        withQuickActivation(arguments.pointwise, activate);
      }
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const auto word = [&](int block) {
          return packHalves(sums[row / 2][block][row % 2 * 2],
                            sums[row / 2][block][row % 2 * 2 + 1]);
        };
        storeSharedIf((inside >> 8 * row & 1) != 0, own + row * kRowBytes,
                      {word(0), word(1), word(2), word(3)});
      }
    }
    __syncthreads();
  }
};

template <ElementType kType, int kTaps, int kStride, int kColumns>
__device__ __forceinline__ void sumPatch(const char* corner, int rowBytes,
                                         const float2 (&weights)[kTaps * kTaps],
                                         float (&sums)[kPatchRows * kColumns][2]) {
  constexpr int kSpan = (kColumns - 1) * kStride + kTaps;
#pragma unroll
  for (int y = 0; y < (kPatchRows - 1) * kStride + kTaps; ++y) {
#pragma unroll
    for (int x = 0; x < kSpan; ++x) {
      const float2 input =
          StoredPack<kType, 2>::at(corner + y * rowBytes + x * pitchOf(kType)).pair(0);
#pragma unroll
      for (int pixel = 0; pixel < kPatchRows * kColumns; ++pixel) {
        const int down = y - pixel / kColumns * kStride;
        const int across = x - pixel % kColumns * kStride;
        if (down < 0 || down >= kTaps || across < 0 || across >= kTaps) continue;
        sums[pixel][0] += weights[down * kTaps + across].x * input.x;
        sums[pixel][1] += weights[down * kTaps + across].y * input.y;
      }
    }
  }
}

template <int kTaps, int kStride, int kColumns, bool kExpands,
          ElementType kType = ElementType::Float16>
__global__ void __launch_bounds__(kMostThreads, kTaps == 7   ? 3
                                                : kTaps == 5 ? (kExpands ? 3 : 4)
                                                             : 5)
    depthwiseTiles(const __grid_constant__ Arguments arguments) {
  constexpr int kPitch = pitchOf(kType);
  extern __shared__ __align__(kVectorBytes) char staged[];
  releaseNextKernel();
  const HaloTiling& tiling = arguments.tiling;
  const Results& results = arguments.results;
  const HaloTile tile(tiling);
  const int lane = threadIdx.x % kSlabLanes;
  const int channel = tile.slab * kSlabChannels + 2 * lane;
  const int pairs = results.channels / 2;
  Expansion expansion;
  if constexpr (kExpands) expansion.load(arguments, tile.slab);
  float2 weights[kTaps * kTaps];
  const auto loadWeights = [&] {
#pragma unroll
    for (int tap = 0; tap < kTaps * kTaps; ++tap) {
      weights[tap] = arguments.weights[tap * pairs + min(channel / 2, pairs - 1)];
    }
  };
  // Loaded after the expansion, they leave the registers for one more block.
  constexpr bool kLoadsLate = kExpands && kTaps == 3;
  if constexpr (!kLoadsLate) loadWeights();
  float bias[2];
  loadBias(results, channel, bias);
  waitAfterComputing(bias);
  tile.stage(tiling, arguments.input, kExpands ? 0 : tile.slab * kPitch / kVectorBytes,
             sharedAddressOf(staged));
  if constexpr (kExpands) expansion.apply(arguments, tile, sharedAddressOf(staged));
  if (channel >= results.channels) return;
  if constexpr (kLoadsLate) loadWeights();

#pragma unroll 1
  for (int patch = threadIdx.x / kSlabLanes; patch < arguments.patches;
       patch += blockDim.x / kSlabLanes) {
    uint32_t index = patch;
    Pixel within{};
    within.at[kWidth] = arguments.patchesAcross.split(index) * kColumns;
    within.at[kHeight] = arguments.patchesDown.split(index) * kPatchRows;
    within.image = index;
    const Pixel first = tile.inOutput(within);
    const int rows = tiling.height.output - first.at[kHeight];
    const int columns = tiling.width.output - first.at[kWidth];
    if (first.image >= tiling.batch || rows <= 0 || columns <= 0) continue;

    float sums[kPatchRows * kColumns][2];
#pragma unroll
    for (int i = 0; i < kPatchRows * kColumns * 2; ++i) sums[i / 2][i % 2] = bias[i % 2];
    sumPatch<kType, kTaps, kStride, kColumns>(
        staged + HaloTile::stagedOffsetOf(tiling, within) + lane * (kPitch / kSlabLanes),
        tiling.inputColumns.value * kPitch, weights, sums);
    const Destination corner(results, first, channel);
    finishPixels<kType>(
        results, arguments.finishesQuickly, sums,
        [&](int i) { return i / kColumns < rows && i % kColumns < columns; },
        [&](int i) {
          const Pixel step{0, {0, i / kColumns, i % kColumns}};
          Destination moved = corner;
          moved.output += results.output.strides.offsetOf(step);
          moved.residual += results.residual.strides.offsetOf(step);
          return moved;
        });
  }
}

struct Instance {
  int taps;
  int stride;
  int columns;  // odd, so that the two patches of a warp lie in different banks
  void (*half)(Arguments);
  void (*bfloat)(Arguments);
  void (*single)(Arguments);
  void (*expanding)(Arguments) = nullptr;
};

template <int kTaps, int kStride, int kColumns>
constexpr Instance instance() {
  Instance made{kTaps,
                kStride,
                kColumns,
                depthwiseTiles<kTaps, kStride, kColumns, false>,
                depthwiseTiles<kTaps, kStride, kColumns, false, ElementType::BFloat16>,
                depthwiseTiles<kTaps, kStride, kColumns, false, ElementType::Float32>};
  if constexpr (kTaps < 7) made.expanding = depthwiseTiles<kTaps, kStride, kColumns, true>;
  return made;
}

const Instance kInstances[] = {instance<3, 1, 7>(), instance<3, 2, 7>(), instance<5, 1, 7>(),
                               instance<5, 2, 7>(), instance<7, 1, 7>(), instance<7, 2, 7>()};

// Null if there is none.
const Instance* instanceFor(const Geometry& geometry) {
  for (const Instance& instance : kInstances) {
    const auto suits = [&](const ConvolutionAxis& axis) {
      return axis.taps == instance.taps && axis.stride == instance.stride && axis.dilation == 1;
    };
    if (geometry.isDepthwise() && suits(geometry.axes[kHeight]) && suits(geometry.axes[kWidth]))
      return &instance;
  }
  return nullptr;
}

bool readsFloatVectors(const Geometry& geometry) {
  return !geometry.isQuantized() && geometry.readsVectors() && geometry.input.areForward();
}

// `staged` has the depthwise layer's windows, on the tensor that the kernel reads.
std::vector<HaloTiling> tilingsOf(const Gpu& gpu, const Geometry& staged,
                                  const Instance& instance) {
  const int pitch = pitchOf(staged.inputType);
  return haloTilings(gpu, staged,
                     {.slabs = divideUp(staged.outputChannels, kSlabChannels),
                      .slabVectors = pitch / kVectorBytes,
                      .pitch = pitch,
                      .rowUnit = kPatchRows,
                      .columnUnit = instance.columns,
                      .pixelUnit = 2 * kPatchRows * instance.columns,
                      .otherSharedBytes = kWarpPixels * pitch});
}

Arguments argumentsOf(const Geometry& geometry, const Instance& instance, const HaloTiling& tiling,
                      const ConvolutionOperands& operands) {
  const Results results = Results::of(geometry, operands, 2);
  return {tiling,
          Divisor(tiling.columns.value / instance.columns),
          Divisor(tiling.rows.value / kPatchRows),
          tiling.pixels() / (kPatchRows * instance.columns),
          operands.input,
          static_cast<const float2*>(operands.weights),
          results,
          finishesQuickly(results, geometry.inputType)};
}

// With room for an expanding warp to read beyond the last pixel.
LaunchShape shapeOf(const Arguments& arguments, int threads) {
  const int pixels = divideUp(arguments.tiling.inputPixels(), kWarpPixels) * kWarpPixels;
  return {dim3(arguments.tiling.blocks), dim3(threads),
          static_cast<size_t>(pixels * arguments.tiling.pitch)};
}

}  // namespace

Variants depthwiseTileVariants(const Gpu& gpu, const Geometry& geometry) {
  const Instance* instance = instanceFor(geometry);
  if (instance == nullptr || !readsFloatVectors(geometry)) return {};
  auto kernel = geometry.inputType == ElementType::Float16 ? instance->half : instance->bfloat;
  if (geometry.inputType == ElementType::Float32) kernel = instance->single;
  Variants variants;
  for (const HaloTiling& tiling : tilingsOf(gpu, geometry, *instance)) {
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      const Arguments arguments = argumentsOf(geometry, *instance, tiling, operands);
      const int turns = divideUp(arguments.patches, kMostThreads / kSlabLanes);
      const int threads = divideUp(divideUp(arguments.patches, turns), 2) * 2 * kSlabLanes;
      return launch(gpu, stream, shapeOf(arguments, threads), kernel, arguments);
    };
    variants.push_back({"depthwise_tile_" + tiling.name(), tapMajorWeights(geometry), run});
  }
  return variants;
}

std::vector<DepthwisePairVariant> expandingTileVariants(const Gpu& gpu, const Geometry& first,
                                                        const Geometry& depthwise) {
  const Instance* instance = instanceFor(depthwise);
  if (instance == nullptr || instance->expanding == nullptr || !first.isPointwise() ||
      first.groups != 1 || first.inputType != ElementType::Float16 || !readsFloatVectors(first) ||
      first.inputChannels > kSlabChannels || first.outputChannels % 2 != 0 || first.residualType ||
      !hasQuickForm(first.activation)) {
    return {};
  }
  Geometry staged = depthwise;
  staged.inputChannels = first.inputChannels;
  staged.inputType = first.inputType;
  staged.input = first.input;
  std::vector<DepthwisePairVariant> variants;
  for (const HaloTiling& tiling : tilingsOf(gpu, staged, *instance)) {
    const auto run = [=](const ConvolutionOperands& firstOperands,
                         const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments = argumentsOf(depthwise, *instance, tiling, operands);
      arguments.input = firstOperands.input;
      arguments.pointwiseWeights = static_cast<const uint4*>(firstOperands.weights);
      arguments.pointwise = Results::of(first, firstOperands, kPackSize);
      return launch(gpu, stream, shapeOf(arguments, kMostThreads), instance->expanding, arguments);
    };
    variants.push_back({"mma_depthwise_tile_" + tiling.name(), warpProductWeights({first}),
                        tapMajorWeights(depthwise), run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
