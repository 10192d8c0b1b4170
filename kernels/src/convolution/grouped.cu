// Grouped convolutions on tensor cores, in float16 or TF32. A block has 32 output channels of a
// tile, and its warps take 32 pixels at a time.
#include <algorithm>

#include "convolution/bundling.hpp"
#include "convolution/families.hpp"
#include "convolution/halo_tiles.cuh"
#include "convolution/quick_finish.cuh"
#include "convolution/weights.hpp"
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

// `rows` are the four matrices of two pieces, and `columns` their weights.
template <class Element>
__device__ __forceinline__ void multiplyPieces(float (&sums)[4], const uint4& rows, uint2 columns) {
  if constexpr (sizeof(Element) == 2) {
    multiplyAdd(sums, uint2{rows.x, rows.z}, uint2{rows.y, rows.w}, columns);
  } else {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "r"(columns.x), "r"(columns.y));
#else
    __trap();
#endif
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
__device__ __noinline__ float sumAlone(const Arguments& arguments, const char* shared, int pixel,
                                       int channel) {
  const Bundling& bundling = arguments.bundling;
  const auto* table = reinterpret_cast<const int*>(shared + arguments.tableOffset);
  float sum = 0;
  for (int piece = 0; piece < bundling.pieces; ++piece) {
    const auto* inputs = reinterpret_cast<const Element*>(shared + pixel + table[piece]);
    for (int i = 0; i < bundling.perVector(); ++i) {
      if (bundling.inputOf(channel, piece, i) < 0) continue;
      const Element weight =
          *reinterpret_cast<const Element*>(shared + bundling.placeOf(channel, piece, i));
      sum += static_cast<float>(weight) * static_cast<float>(inputs[i]);
    }
  }
  return sum;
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
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) {
    copyVector(sharedAddressOf(shared) + i * kVectorBytes, arguments.weights + slab * vectors + i);
  }
  for (int piece = threadIdx.x; piece < 2 * bundling.steps(); piece += blockDim.x) {
    uint32_t index = piece < bundling.pieces ? piece : 0;  // the spare one has zero weights
    const int vector = bundling.vectors.split(index);
    const int across = arguments.tapsAcross.split(index) * tiling.width.dilation;
    const int pixels = index * tiling.height.dilation * tiling.inputColumns.value + across;
    reinterpret_cast<int*>(shared + arguments.tableOffset)[piece] =
        pixels * tiling.pitch + vector * kVectorBytes;
  }
}

// kShare neighbouring blocks of columns belong to one bundle, and multiply the same inputs.
template <class Element, int kShare>
__global__ void __launch_bounds__(kMostWarps* kLanes, 3)
    groupedConvolution(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  releaseNextKernel();
  const HaloTiling& tiling = arguments.tiling;
  const Bundling& bundling = arguments.bundling;
  const Results& results = arguments.results;
  const HaloTile tile(tiling);
  const int lane = threadIdx.x % kLanes;
  const int firstChannel = tile.slab * kSlabColumns;
  const int firstBundle = bundling.outputs.divide(firstChannel);
  const auto bundleOffsetOf = [&](int block) {
    const int bundle =
        bundling.outputs.divide(min(firstChannel + block * kBlockColumns, results.channels - 1));
    return arguments.inputOffset +
           (bundle - firstBundle) * static_cast<int>(bundling.vectors.value) * kVectorBytes;
  };
  stageWeightsAndTable(arguments, tile.slab, shared);
  waitForEarlierKernels();
  tile.stage(tiling, arguments.input, firstBundle * bundling.vectors.value,
             sharedAddressOf(shared) + arguments.inputOffset);

  const int* table = reinterpret_cast<const int*>(shared + arguments.tableOffset) + lane / 16;
  const uint4* weights = reinterpret_cast<const uint4*>(shared) + lane;
#pragma unroll 1
  for (int first = threadIdx.x / kLanes * kWarpPixels; first < tiling.pixels();
       first += blockDim.x / kLanes * kWarpPixels) {
    uint32_t rows[kRowBlocks];
#pragma unroll
    for (int i = 0; i < kRowBlocks; ++i) {
      const Pixel within =
          pixelOfTile(tiling, min(first + 16 * i + lane % 16, tiling.pixels() - 1));
      rows[i] = sharedAddressOf(shared) + HaloTile::stagedOffsetOf(tiling, within);
    }
    float sums[kRowBlocks][kColumnBlocks][4] = {};
#pragma unroll 2
    for (int step = 0; step < bundling.steps(); ++step) {
      const int piece = table[2 * step];
      const uint4 columns[] = {weights[2 * step * kLanes], weights[(2 * step + 1) * kLanes]};
#pragma unroll
      for (int i = 0; i < kRowBlocks * kColumnBlocks; i += kShare) {
        const int block = i % kColumnBlocks;
        const uint4 inputs =
            loadPieces<Element>(rows[i / kColumnBlocks] + piece + bundleOffsetOf(block));
#pragma unroll
        for (int j = block; j < block + kShare; ++j) {
          multiplyPieces<Element>(sums[i / kColumnBlocks][j], inputs,
                                  halfOf(columns[j / 2], j % 2));
        }
      }
    }

    // Lane 4g + t gets block t of pixels g, g + 8 and so on.
    constexpr int kPixels = 2 * kRowBlocks;
    const int channel = firstChannel + lane % 4 * kBlockColumns;
    float values[kPixels][kBlockColumns];
#pragma unroll
    for (int i = 0; i < 2 * kPixels; ++i) {
      float shares[kColumnBlocks];
#pragma unroll
      for (int j = 0; j < kColumnBlocks; ++j) shares[j] = sums[i / 4][j][i % 4];
      transposeInQuad(shares);
#pragma unroll
      for (int j = 0; j < kColumnBlocks; ++j) values[i / 2][2 * j + i % 2] = shares[j];
    }
    float bias[kBlockColumns];
    loadBias(results, channel, bias);
    Pixel pixels[kPixels];
    bool present[kPixels];
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const Pixel within = pixelOfTile(tiling, first + 8 * i + lane / 4);
      pixels[i] = tile.inOutput(within);
      present[i] = within.image < tiling.images && pixels[i].image < tiling.batch &&
                   channel < results.channels && pixels[i].at[kHeight] < tiling.height.output &&
                   pixels[i].at[kWidth] < tiling.width.output;
      if (__builtin_expect(present[i] && !isfinite(totalOf(values[i])), false)) {
        const int pixel = HaloTile::stagedOffsetOf(tiling, within) + bundleOffsetOf(lane % 4);
#pragma unroll
        for (int j = 0; j < kBlockColumns; ++j) {
          values[i][j] = sumAlone<Element>(arguments, shared, pixel, channel + j);
        }
      }
#pragma unroll
      for (int j = 0; j < kBlockColumns; ++j) values[i][j] += bias[j];
    }
    finishPixels(
        results, arguments.finishesQuickly, values, [&](int i) { return present[i]; },
        [&](int i) { return Destination(results, pixels[i], channel); });
  }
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
  const bool inTf32 = geometry.inputType == ElementType::Float32 && geometry.tf32 &&
                      gpu.architecture >= 80 && geometry.inputChannels > geometry.groups;
  if (!(inHalf || inTf32) || !geometry.isFlat() || !geometry.readsVectors() ||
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
  const GroupedKernel kernel = inHalf ? kernelFor<__half>(bundling) : kernelFor<float>(bundling);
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
      arguments.finishesQuickly = finishesQuickly(arguments.results);
      const LaunchShape shape{dim3(tiling.blocks), dim3(warps * kLanes),
                              static_cast<size_t>(inputOffset + tiling.stagedBytes())};
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back({"mma_grouped_" + tiling.name(), bundledWeights(geometry), run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
