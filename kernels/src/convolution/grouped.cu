// Grouped convolutions on tensor cores, in 16 bits or TF32. A block has 32 output channels of a
// tile, and its warps take 32 pixels at a time.
#include <cuda_bf16.h>

#include <algorithm>

#include "convolution/bundling.hpp"
#include "convolution/families.hpp"
#include "convolution/halo_tiles.cuh"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"
#include "float_mma.cuh"
#include "launch.cuh"
#include "mma.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kLanes = 32;
constexpr int kMostWarps = 8;
constexpr int kRowBlocks = 2;  // of 16 pixels, for each warp
constexpr int kWarpPixels = 16 * kRowBlocks;
constexpr int kColumnBlocks = kSlabColumns / kBlockColumns;

// Shared memory holds the weights, each piece's offset from a pixel's first tap, and the input.
struct Arguments {
  HaloTiling tiling;
  Bundling bundling;
  Divisor tapsAcross;
  int tableOffset;
  int inputOffset;
  const void* input;
  const uint4* weights;
  Results results;
  bool finishesQuickly;
};

template <class Element>
constexpr ElementType kHalves =
    std::is_same_v<Element, __nv_bfloat16> ? ElementType::BFloat16 : ElementType::Float16;

// `rows` are the four matrices of two pieces, and `columns` their weights.
template <class Element>
__device__ __forceinline__ void multiplyPieces(float (&sums)[4], const uint4& rows, uint2 columns) {
  if constexpr (sizeof(Element) == 2) {
    multiplyAdd<kHalves<Element>>(sums, uint2{rows.x, rows.z}, uint2{rows.y, rows.w}, columns);
  } else {
    const uint32_t upper[] = {rows.x, rows.z};
    const uint32_t lower[] = {rows.y, rows.w};
    const uint32_t column[] = {columns.x, columns.y};
    multiplyAddWords<OperandFormat::Tf32>(sums, upper, lower, column);
  }
}

template <class Element>
__device__ __forceinline__ uint4 loadPieces(uint32_t address) {
  uint4 rows = loadMatrices(address);
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Element) == 4) {
    const auto round = [](uint32_t& word) {
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    };
    round(rows.x), round(rows.y), round(rows.z), round(rows.w);
  }
#endif
  return rows;
}

// A zero weight makes a NaN of a neighbouring group's infinity or NaN, so such a sum is made again
// of its own terms alone. `pixel` is the first input of its bundle.
template <class Element>
__device__ __forceinline__ float sumAlone(const Arguments& arguments, const char* shared, int pixel,
                                          int channel) {
  const Bundling& bundling = arguments.bundling;
  const auto* table = reinterpret_cast<const int*>(shared + arguments.tableOffset);
  float sum[1];
  loadBias(arguments.results, channel, sum);
#pragma unroll 1
  for (int i = 0; i < bundling.pieces * bundling.perVector(); ++i) {
    const int piece = i / bundling.perVector();
    const int element = i % bundling.perVector();
    if (bundling.inputOf(channel, piece, element) < 0) continue;
    const auto* weight =
        reinterpret_cast<const Element*>(shared + bundling.placeOf(channel, piece, element));
    const auto* inputs = reinterpret_cast<const Element*>(shared + pixel + table[piece]);
    sum[0] += static_cast<float>(*weight) * static_cast<float>(inputs[element]);
  }
  return sum[0];
}

__device__ __forceinline__ Pixel pixelOfTile(const HaloTiling& tiling, uint32_t index) {
  Pixel within{};
  within.at[kWidth] = tiling.columns.split(index);
  within.at[kHeight] = tiling.rows.split(index);
  within.image = index;
  return within;
}

__device__ __forceinline__ void stageWeightsAndTable(const Arguments& arguments, int slab,
                                                     char* shared) {
  const HaloTiling& tiling = arguments.tiling;
  const Bundling& bundling = arguments.bundling;
  const int vectors = arguments.tableOffset / kVectorBytes;
#pragma unroll 1
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) {
    copyVector(sharedAddressOf(shared) + i * kVectorBytes, arguments.weights + slab * vectors + i);
  }
#pragma unroll 1
  for (int piece = threadIdx.x; piece < 2 * bundling.steps(); piece += blockDim.x) {
    uint32_t index = piece < bundling.pieces ? piece : 0;  // the spare one has zero weights
    const int vector = bundling.vectors.split(index);
    const int across = arguments.tapsAcross.split(index) * tiling.width.dilation;
    const int pixels = index * tiling.height.dilation * tiling.inputColumns.value + across;
    reinterpret_cast<int*>(shared + arguments.tableOffset)[piece] =
        pixels * tiling.pitch + vector * kVectorBytes;
  }
}

// From the start of shared memory to the inputs of a block of columns, at the tile's first pixel.
__device__ __forceinline__ int bundleOffsetOf(const Arguments& arguments, int slab, int block) {
  const Divisor& outputs = arguments.bundling.outputs;
  const int channel =
      min(slab * kSlabColumns + block * kBlockColumns, arguments.results.channels - 1);
  const int bundles = outputs.divide(channel) - outputs.divide(slab * kSlabColumns);
  return arguments.inputOffset + bundles * arguments.bundling.vectors.value * kVectorBytes;
}

__device__ __forceinline__ bool isInOutput(const HaloTiling& tiling, const Pixel& within,
                                           const Pixel& pixel) {
  return within.image < tiling.images && pixel.image < tiling.batch &&
         pixel.at[kHeight] < tiling.height.output && pixel.at[kWidth] < tiling.width.output;
}

// Lane 4g + t has pixels g, g + 8 and so on, and columns 2t and 2t + 1 of each block.
constexpr int kLanePixels = 2 * kRowBlocks;
struct Sums {
  float values[kRowBlocks][kColumnBlocks][4];

  __device__ __forceinline__ float& at(int pixel, int block, int column) {
    return values[pixel / 2][block][pixel % 2 * 2 + column];
  }

  template <class Visit>
  __device__ __forceinline__ void forEach(Visit visit) {
#pragma unroll
    for (int i = 0; i < kLanePixels * kColumnBlocks; ++i) {
      const int pixel = i / kColumnBlocks;
      const int block = i % kColumnBlocks;
      visit(pixel, block, at(pixel, block, 0), at(pixel, block, 1));
    }
  }
};

// For any epilogue and any sums, of the warp's pixels from `first` on.
template <class Element>
__device__ __noinline__ void finishSlowly(const Arguments& arguments, const char* shared, int first,
                                          Sums sums) {
  const HaloTiling& tiling = arguments.tiling;
  const HaloTile tile(tiling);
#pragma unroll 1
  for (int i = 0; i < 2 * kLanePixels * kColumnBlocks; ++i) {
    const int row = i / (2 * kColumnBlocks);
    const int block = i / 2 % kColumnBlocks;
    const int channel =
        tile.slab * kSlabColumns + block * kBlockColumns + threadIdx.x % 4 * 2 + i % 2;
    const Pixel within = pixelOfTile(tiling, first + 8 * row + threadIdx.x % kLanes / 4);
    const Pixel pixel = tile.inOutput(within);
    if (channel >= arguments.results.channels || !isInOutput(tiling, within, pixel)) continue;
    float value[] = {sums.at(row, block, i % 2)};
    if (!isfinite(value[0])) {
      const int offset =
          HaloTile::stagedOffsetOf(tiling, within) + bundleOffsetOf(arguments, tile.slab, block);
      value[0] = sumAlone<Element>(arguments, shared, offset, channel);
    }
    finish(arguments.results, Destination(arguments.results, pixel, channel), value);
  }
}

// Where the results lie as the inputs do. `own` is that of the warp's pixel with this lane's
// number, and `present` has a bit for each of those.
template <class Element>
__device__ __forceinline__ void finishInVectors(const Results& results, const Destination& own,
                                                uint32_t present, Sums& sums) {
  using Pair = Vector<Element, 2>;
  const int quad = threadIdx.x % kLanes / 4;
  const int inQuad = threadIdx.x % 4;
  const auto has = [&](int pixel, int block) {
    return (present >> (8 * pixel + quad) & 1) != 0 &&
           own.channel + block * kBlockColumns < results.channels;
  };
  const auto addResidual = [&] {
    const Element* rows[kLanePixels];
#pragma unroll
    for (int i = 0; i < kLanePixels; ++i) {
      rows[i] = static_cast<const Element*>(results.residual.data) +
                __shfl_sync(~0U, own.residual, 8 * i + quad) + 2 * inQuad;
    }
    sums.forEach([&](int pixel, int block, float& even, float& odd) {
      Pair pair{};
      if (has(pixel, block))
        pair = *reinterpret_cast<const Pair*>(rows[pixel] + block * kBlockColumns);
      even += static_cast<float>(pair.words[0]);
      odd += static_cast<float>(pair.words[1]);
    });
  };
  if (results.addsBefore) addResidual();
  withQuickActivation<kHalves<Element>>(results, [&](auto function) {
    sums.forEach([&](int /*pixel*/, int /*block*/, float& even, float& odd) {
      even = function(even);
      odd = function(odd);
    });
  });
  if (results.addsAfter) addResidual();
#pragma unroll
  for (int pixel = 0; pixel < kLanePixels; ++pixel) {
    Element* row =
        static_cast<Element*>(results.output.data) + __shfl_sync(~0U, own.output, 8 * pixel + quad);
    if constexpr (sizeof(Element) == 2) {
      uint32_t words[kColumnBlocks];
#pragma unroll
      for (int j = 0; j < kColumnBlocks; ++j)
        words[j] = packAs(kHalves<Element>, sums.at(pixel, j, 0), sums.at(pixel, j, 1));
      transposeInQuad(words);
      if (has(pixel, inQuad))
        reinterpret_cast<uint4*>(row)[inQuad] = {words[0], words[1], words[2], words[3]};
    } else {
#pragma unroll
      for (int j = 0; j < kColumnBlocks; ++j) {
        if (has(pixel, j))
          reinterpret_cast<float2*>(row)[4 * j + inQuad] = {sums.at(pixel, j, 0),
                                                            sums.at(pixel, j, 1)};
      }
    }
  }
}

// kShare neighbouring blocks of columns belong to one bundle, and multiply the same inputs.
template <class Element, int kShare>
__global__ void __launch_bounds__(kMostWarps* kLanes, 3)
    groupedConvolution(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  releaseNextKernel();
  const HaloTiling& tiling = arguments.tiling;
  const Results& results = arguments.results;
  const HaloTile tile(tiling);
  const int lane = threadIdx.x % kLanes;
  const int firstChannel = tile.slab * kSlabColumns;
  int bundles[kColumnBlocks / kShare];
  float bias[kColumnBlocks][2];
#pragma unroll
  for (int block = 0; block < kColumnBlocks; ++block) {
    if (block % kShare == 0)
      bundles[block / kShare] =
          sharedAddressOf(shared) + bundleOffsetOf(arguments, tile.slab, block);
    loadBias(results, firstChannel + block * kBlockColumns + lane % 4 * 2, bias[block]);
  }
  stageWeightsAndTable(arguments, tile.slab, shared);
  waitForEarlierKernels();
  tile.stage(tiling, arguments.input,
             arguments.bundling.outputs.divide(firstChannel) * arguments.bundling.vectors.value,
             sharedAddressOf(shared) + arguments.inputOffset);

  const int* table = reinterpret_cast<const int*>(shared + arguments.tableOffset) + lane / 16;
  const uint4* weights = reinterpret_cast<const uint4*>(shared) + lane;
  // The shuffle tells the compiler that whole warps branch together.
  const int warp = __shfl_sync(~0U, threadIdx.x / kLanes, 0);
#pragma unroll 1
  for (int first = warp * kWarpPixels; first < tiling.pixels();
       first += blockDim.x / kLanes * kWarpPixels) {
    const Pixel within = pixelOfTile(tiling, first + lane);
    const Pixel pixel = tile.inOutput(within);
    const bool isPresent = isInOutput(tiling, within, pixel);
    const uint32_t present = __ballot_sync(~0U, isPresent);
    if (present == 0) continue;
    const int staged = isPresent ? HaloTile::stagedOffsetOf(tiling, within) : 0;
    int rows[kRowBlocks];
#pragma unroll
    for (int i = 0; i < kRowBlocks; ++i) rows[i] = __shfl_sync(~0U, staged, 16 * i + lane % 16);
    Sums sums;
    sums.forEach([&](int /*pixel*/, int block, float& even, float& odd) {
      even = bias[block][0];
      odd = bias[block][1];
    });
#pragma unroll 1
    for (int step = 0; step < arguments.bundling.steps(); ++step) {
      const int piece = table[2 * step];
      const uint4 columns[] = {weights[2 * step * kLanes], weights[(2 * step + 1) * kLanes]};
#pragma unroll
      for (int i = 0; i < kRowBlocks * kColumnBlocks; i += kShare) {
        const int block = i % kColumnBlocks;
        const uint4 inputs =
            loadPieces<Element>(rows[i / kColumnBlocks] + piece + bundles[block / kShare]);
#pragma unroll
        for (int j = block; j < block + kShare; ++j) {
          multiplyPieces<Element>(sums.values[i / kColumnBlocks][j], inputs,
                                  halfOf(columns[j / 2], j % 2));
        }
      }
    }
    float totals[2] = {};
    sums.forEach([&](int /*pixel*/, int /*block*/, float& even, float& odd) {
      totals[0] += even;
      totals[1] += odd;
    });
    if (__builtin_expect(
            arguments.finishesQuickly && __all_sync(~0U, isfinite(totals[0] + totals[1])), true)) {
      finishInVectors<Element>(results, Destination(results, pixel, firstChannel), present, sums);
    } else {
      finishSlowly<Element>(arguments, shared, first, sums);
    }
  }
}

// TF32 takes no activation that is approximate.
bool finishesInVectors(const Results& results, ElementType type) {
  return finishesQuickly(results, type) &&
         (hasSixteenBits(type) || results.clamps() || results.activation == Activation::LeakyRelu);
}

using GroupedKernel = void (*)(Arguments);

template <class Element>
GroupedKernel kernelFor(const Bundling& bundling) {
  if (bundling.outputs.value % kSlabColumns == 0) return groupedConvolution<Element, 4>;
  return bundling.outputs.value % (kSlabColumns / 2) == 0 ? groupedConvolution<Element, 2>
                                                          : groupedConvolution<Element, 1>;
}

// Those that the widest slab reads.
int slabVectorsOf(const Geometry& geometry, const Bundling& bundling) {
  int most = 0;
  for (int first = 0; first < geometry.outputChannels; first += kSlabColumns) {
    const int last = std::min(first + kSlabColumns, geometry.outputChannels) - 1;
    most = std::max<int>(most, bundling.outputs.divide(last) - bundling.outputs.divide(first) + 1);
  }
  return most * bundling.vectors.value;
}

}  // namespace

Variants groupedVariants(const Gpu& gpu, const Geometry& geometry) {
  constexpr int kMostBundledInputs = 48;  // beyond which the zeros cost too much
  constexpr int kMostPieces = 256;
  const bool inHalf = geometry.inputType == ElementType::Float16;
  const bool inBFloat = geometry.inputType == ElementType::BFloat16 && gpu.architecture >= 80;
  const bool inTf32 = geometry.inputType == ElementType::Float32 && geometry.tf32 &&
                      gpu.architecture >= 80 && geometry.inputChannels > geometry.groups;
  if (!(inHalf || inBFloat || inTf32) || !geometry.isFlat() || !geometry.readsVectors() ||
      !geometry.input.areForward() ||
      int64_t{geometry.taps()} * (geometry.inputChannels / geometry.groups) >
          kMostPieces * kVectorChannels) {
    return {};
  }
  const Bundling bundling(geometry);
  if (geometry.groups % bundling.groups != 0 || bundling.pieces > kMostPieces ||
      (bundling.groups > 1 && bundling.groups * bundling.groupInputs > kMostBundledInputs)) {
    return {};
  }
  const int tableOffset = bundling.steps() * kStepWeightBytes;
  const int inputOffset = tableOffset + divideUp(bundling.steps(), 2) * kVectorBytes;
  const int slabVectors = slabVectorsOf(geometry, bundling);
  // With an odd pitch, eight neighbouring pixels lie in different banks.
  const HaloWishes wishes{.slabs = divideUp(geometry.outputChannels, kSlabColumns),
                          .slabVectors = slabVectors,
                          .pitch = (slabVectors | 1) * kVectorBytes,
                          .pixelUnit = kWarpPixels,
                          .otherSharedBytes = inputOffset};
  GroupedKernel kernel = inHalf ? kernelFor<__half>(bundling) : kernelFor<float>(bundling);
  if (inBFloat) kernel = kernelFor<__nv_bfloat16>(bundling);
  Variants variants;
  for (const HaloTiling& tiling : haloTilings(gpu, geometry, wishes)) {
    const Arguments fixed{tiling, bundling, Divisor(tiling.width.taps), tableOffset, inputOffset};
    const int shares = divideUp(tiling.pixels(), kWarpPixels);
    // Spare warps still help to load.
    const int warps = std::max(divideUp(shares, divideUp(shares, kMostWarps)), kMostWarps / 2);
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments = fixed;
      arguments.input = operands.input;
      arguments.weights = static_cast<const uint4*>(operands.weights);
      arguments.results = Results::of(geometry, operands, kBlockColumns);
      arguments.finishesQuickly = finishesInVectors(arguments.results, geometry.inputType);
      const LaunchShape shape{dim3(tiling.blocks), dim3(warps * kLanes),
                              static_cast<size_t>(inputOffset + tiling.stagedBytes())};
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back({"mma_grouped_" + tiling.name(), bundledWeights(geometry), run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
