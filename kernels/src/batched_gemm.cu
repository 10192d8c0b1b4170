// Batched products on tensor cores. Tiles reach shared memory as they lie, and are turned on their
// way into the registers. An output that lies by columns is computed as the transposed product.
#include <algorithm>

#include "convolution/ahead.cuh"
#include "convolution/quick_finish.cuh"
#include "copy_groups.cuh"
#include "kernels/batched_gemm.hpp"
#include "matrix_blocks.cuh"
#include "walk.cuh"

namespace saker::kernels {
namespace {

using convolution::divideUp;

constexpr int kLanes = 32;
constexpr int kThreads = 4 * kLanes;  // two warps down and two across
constexpr int kTileRows = 64;
constexpr int kStep = 32;  // products
constexpr int kStages = 3;
constexpr int kSide = 16;

enum Role { kOutput, kLeft, kRight, kResidual, kRoles };

// An operand as lines along which it is contiguous.
struct Factor {
  const __half* data;
  int pitch;       // from one line to the next
  int count;       // of its rows or columns: all but the inner axis
  bool innerRuns;  // whether lines run along the inner axis
  int pieceBytes;  // that move at once: 4, 8 or 16
};

struct Arguments {
  Factor left;
  Factor right;
  int inner;
  Walk<kRoles> batch;
  Divisor tilesAcross;
  Divisor tilesDown;
  __half* output;
  const __half* residual;
  int outputPitch;
  int residualPitch;
  bool storesVectors;
  bool biasIsByRow;
  convolution::Results results;  // for the bias and the activation
};

// One step of kCount rows or columns in shared memory. Eight lines lie in different banks.
template <int kCount>
struct Tile {
  static constexpr int kInnerPitch = 2 * kStep + kVectorBytes;
  static constexpr int kOuterPitch = 2 * kCount + kVectorBytes;
  static constexpr int kBytes = kCount * kInnerPitch;
  static_assert(kBytes >= kStep * kOuterPitch);

  // `data` is the tile's first element, from which there are `lines` of `length` in the matrix.
  template <bool kInnerRuns, int kPiece>
  __device__ __forceinline__ static void fetchLines(const __half* data, int pitch, int lines,
                                                    int length, uint32_t to) {
    constexpr int kPitch = kInnerRuns ? kInnerPitch : kOuterPitch;
    constexpr int kLines = kInnerRuns ? kCount : kStep;
    constexpr int kPieces = 2 * (kInnerRuns ? kStep : kCount) / kPiece;
    constexpr int kLinesAtOnce = kThreads / kPieces;
    uint32_t thread = threadIdx.x;
    // Or the addresses of every form would be worked out ahead, and fill the registers.
    convolution::computeNow(thread);
    const int first = thread / kPieces;
    const int byte = thread % kPieces * kPiece;
    const int present = min(max(2 * length - byte, 0), kPiece);
    const char* from = reinterpret_cast<const char*>(data + first * pitch) + byte;
    to += first * kPitch + byte;
    lines -= first;
#pragma unroll
    for (int line = 0; line < kLines; line += kLinesAtOnce) {
      copyPiece(to + line * kPitch, from, kPiece, line < lines ? present : 0);
      from += int64_t{2 * kLinesAtOnce} * pitch;
    }
  }

  template <int kPiece>
  __device__ __forceinline__ static void fetchPieces(const Factor& factor, const __half* data,
                                                     int count, int inner, uint32_t to) {
    if (factor.innerRuns) return fetchLines<true, kPiece>(data, factor.pitch, count, inner, to);
    fetchLines<false, kPiece>(data, factor.pitch, inner, count, to);
  }

  __device__ __forceinline__ static void fetch(const Factor& factor, const __half* data, int count,
                                               int inner, uint32_t to) {
    if (factor.pieceBytes == 16) return fetchPieces<16>(factor, data, count, inner, to);
    if (factor.pieceBytes == 8) return fetchPieces<8>(factor, data, count, inner, to);
    fetchPieces<4>(factor, data, count, inner, to);
  }

  // Blocks of 16 rows or columns from `first` on, by 16 products: four matrices of each, with its
  // own axis first.
  template <int kBlocks>
  __device__ __forceinline__ static void read(const Factor& factor, uint32_t tile, int first,
                                              int product, uint4 (&blocks)[kBlocks]) {
    const int lane = threadIdx.x % kLanes;
    if (factor.innerRuns) {
      tile += (first + lane % kSide) * kInnerPitch + 2 * (product + lane / kSide * 8);
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) blocks[i] = loadMatrices(tile + i * kSide * kInnerPitch);
    } else {
      tile +=
          (product + lane / kSide * 8 + lane % 8) * kOuterPitch + 2 * (first + lane / 8 % 2 * 8);
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) blocks[i] = loadTransposedMatrices(tile + i * 2 * kSide);
    }
  }
};

__device__ __forceinline__ const __half* elementOf(const Factor& factor, int32_t matrix, int outer,
                                                   int inner) {
  return factor.data + matrix +
         (factor.innerRuns ? outer * factor.pitch + inner : inner * factor.pitch + outer);
}

// A warp's sums: lane 4g + t has rows g, g + 8 and so on, and columns 2t and 2t + 1 of each eight.
template <int kColumns>
struct Sums {
  static constexpr int kRows = kTileRows / 2 / 8;
  static constexpr int kPairs = kColumns / 8;
  float values[kRows / 2][kPairs][4];
  int firstRow;
  int firstColumn;

  __device__ __forceinline__ float& at(int row, int pair, int which) {
    return values[row / 2][pair][row % 2 * 2 + which];
  }

  template <class Visit>
  __device__ __forceinline__ void forEach(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRows * kPairs; ++i) {
      const int row = i / kPairs;
      const int pair = i % kPairs;
      visit(firstRow + 8 * row, firstColumn + 8 * pair, at(row, pair, 0), at(row, pair, 1));
    }
  }

  __device__ __forceinline__ void finish(const Arguments& arguments,
                                         const Offsets<kRoles>& matrix) {
    const convolution::Results& results = arguments.results;
    const auto has = [&](int row, int column) {
      return row < arguments.left.count && column < arguments.right.count;
    };
    const auto addResidual = [&] {
      const __half* residual = arguments.residual + matrix[kResidual];
      forEach([&](int row, int column, float& even, float& odd) {
        __half2 pair{};
        if (has(row, column)) {
          pair =
              *reinterpret_cast<const __half2*>(residual + row * arguments.residualPitch + column);
        }
        even += __low2float(pair);
        odd += __high2float(pair);
      });
    };
    if (results.addsBefore) addResidual();
    convolution::withQuickActivation(results, [&](auto function) {
      forEach([&](int /*row*/, int /*column*/, float& even, float& odd) {
        even = function(even);
        odd = function(odd);
      });
    });
    if (results.addsAfter) addResidual();
    const auto placeOf = [&](int row, int column) {
      return arguments.output + matrix[kOutput] + row * arguments.outputPitch + column;
    };
    if (!arguments.storesVectors) {
      return forEach([&](int row, int column, float& even, float& odd) {
        if (has(row, column))
          *reinterpret_cast<uint32_t*>(placeOf(row, column)) = packHalves(even, odd);
      });
    }
#pragma unroll
    for (int i = 0; i < kRows * kPairs; i += 4) {
      uint32_t words[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        words[j] = packHalves(at(i / kPairs, i % kPairs + j, 0), at(i / kPairs, i % kPairs + j, 1));
      }
      transposeInQuad(words);
      const int row = firstRow + 8 * (i / kPairs);
      const int column = firstColumn + 8 * (i % kPairs) + (8 - 2) * (threadIdx.x % 4);
      if (has(row, column))
        *reinterpret_cast<uint4*>(placeOf(row, column)) = {words[0], words[1], words[2], words[3]};
    }
  }
};

template <int kTileColumns>
__global__ void __launch_bounds__(kThreads, 4)
    multiplyBatches(const __grid_constant__ Arguments arguments) {
  using Rows = Tile<kTileRows>;
  using Columns = Tile<kTileColumns>;
  constexpr int kStageBytes = Rows::kBytes + Columns::kBytes;
  constexpr int kRowBlocks = kTileRows / 2 / kSide;
  constexpr int kColumnBlocks = kTileColumns / 2 / kSide;
  __shared__ __align__(kVectorBytes) char shared[kStages * kStageBytes];
  releaseNextKernel();
  const Factor& left = arguments.left;
  const Factor& right = arguments.right;
  uint32_t index = blockIdx.x;
  const int firstColumn = arguments.tilesAcross.split(index) * kTileColumns;
  const int firstRow = arguments.tilesDown.split(index) * kTileRows;
  const Offsets<kRoles> matrix = arguments.batch.at(index);
  const int warpRow = threadIdx.x / kLanes / 2 * (kTileRows / 2);
  const int warpColumn = threadIdx.x / kLanes % 2 * (kTileColumns / 2);
  Sums<kTileColumns / 2> sums;
  sums.firstRow = firstRow + warpRow + threadIdx.x % kLanes / 4;
  sums.firstColumn = firstColumn + warpColumn + threadIdx.x % 4 * 2;
  const auto stageOf = [&](int step) {
    return sharedAddressOf(shared) + step % kStages * kStageBytes;
  };
  const auto fetch = [&](int step) {
    if (const int first = step * kStep; first < arguments.inner) {
      Rows::fetch(left, elementOf(left, matrix[kLeft], firstRow, first), left.count - firstRow,
                  arguments.inner - first, stageOf(step));
      Columns::fetch(right, elementOf(right, matrix[kRight], firstColumn, first),
                     right.count - firstColumn, arguments.inner - first,
                     stageOf(step) + Rows::kBytes);
    }
    commitCopies();
  };
  waitForEarlierKernels();
#pragma unroll 1
  for (int step = 0; step < kStages - 1; ++step) fetch(step);

  const float* bias = arguments.results.bias;
  const auto biasOf = [&](int at, int count) {
    return bias != nullptr && at < count ? bias[at] : 0;
  };
  if (arguments.biasIsByRow) {
    sums.forEach([&](int row, int /*column*/, float& even, float& odd) {
      even = odd = biasOf(row, left.count);
    });
  } else {
    sums.forEach([&](int /*row*/, int column, float& even, float& odd) {
      even = biasOf(column, right.count);
      odd = biasOf(column + 1, right.count);
    });
  }
  const bool isNeeded = firstRow + warpRow < left.count && firstColumn + warpColumn < right.count;
#pragma unroll 1
  for (int step = 0; step * kStep < arguments.inner; ++step) {
    waitForCopyGroups<kStages - 2>();
    __syncthreads();
    fetch(step + kStages - 1);
    if (!isNeeded) continue;
#pragma unroll
    for (int product = 0; product < kStep; product += kSide) {
      uint4 rows[kRowBlocks];
      uint4 columns[kColumnBlocks];
      Rows::read(left, stageOf(step), warpRow, product, rows);
      Columns::read(right, stageOf(step) + Rows::kBytes, warpColumn, product, columns);
#pragma unroll
      for (int i = 0; i < kRowBlocks * kColumnBlocks; ++i) {
        auto& blocks = sums.values[i % kRowBlocks];
        const int column = i / kRowBlocks;
        multiplyBlocks(blocks[2 * column], blocks[2 * column + 1], rows[i % kRowBlocks],
                       columns[column]);
      }
    }
  }
  if (isNeeded) sums.finish(arguments, matrix);
}

TensorView transposed(TensorView view) {
  if (view.rank == 0) return view;
  std::swap(view.sizes[view.rank - 2], view.sizes[view.rank - 1]);
  std::swap(view.strides[view.rank - 2], view.strides[view.rank - 1]);
  return view;
}

bool liesByRows(const TensorView& view) { return view.strides[view.rank - 1] == 1; }

// With an output that lies by rows.
BatchedGemmOperands turned(BatchedGemmOperands operands) {
  if (liesByRows(operands.output)) return operands;
  operands.epilogue.residual = transposed(operands.epilogue.residual);
  return {transposed(operands.right), transposed(operands.left), transposed(operands.output),
          operands.epilogue};
}

// Of the starts of its rows, in bytes up to 16. 0 unless it is float16 that lies by rows.
int rowAlignmentOf(const TensorView& view, size_t alignment) {
  if (view.type != ElementType::Float16 || !liesByRows(view)) return 0;
  int64_t bits = static_cast<int64_t>(alignment) | kVectorBytes;
  for (int axis = 0; axis < view.rank - 1; ++axis) bits |= 2 * view.strides[axis];
  return static_cast<int>(bits & -bits);
}

// `view` has the inner axis last. Its pieces are under 4 bytes if it cannot be read.
Factor factorOf(const TensorView& view, size_t alignment) {
  const TensorView lines = liesByRows(view) ? view : transposed(view);
  return {nullptr, static_cast<int>(lines.strides[view.rank - 2]),
          static_cast<int>(view.sizes[view.rank - 2]), liesByRows(view),
          rowAlignmentOf(lines, alignment)};
}

}  // namespace

std::vector<BatchedGemmVariant> batchedGemmVariants(const Gpu& gpu,
                                                    const BatchedGemmOperands& operands,
                                                    const BatchedGemmAlignments& alignments) {
  constexpr int kPairBytes = 4;
  const bool turns = !liesByRows(operands.output);
  const BatchedGemmOperands views = turned(operands);
  const TensorView& output = views.output;
  const TensorView& residual = views.epilogue.residual;
  const int last = output.rank - 1;
  Arguments fixed{factorOf(views.left, turns ? alignments.right : alignments.left),
                  factorOf(transposed(views.right), turns ? alignments.left : alignments.right),
                  static_cast<int>(views.left.sizes[last])};
  const int outputAlignment = rowAlignmentOf(output, alignments.results);
  if (std::min(fixed.left.pieceBytes, fixed.right.pieceBytes) < kPairBytes ||
      outputAlignment < kPairBytes || output.sizes[last] % 2 != 0 ||
      (residual.rank > 0 && rowAlignmentOf(residual, alignments.results) < kPairBytes) ||
      !convolution::hasQuickForm(views.epilogue.activation)) {
    return {};
  }
  fixed.batch = walkOver(
      onlyAlong<kRoles>({output, views.left, views.right, residual}, axisBit(last - 1) - 1));
  fixed.tilesDown = Divisor(divideUp(fixed.left.count, kTileRows));
  fixed.outputPitch = static_cast<int>(output.strides[last - 1]);
  fixed.residualPitch = static_cast<int>(residual.strides[last - 1]);
  fixed.storesVectors = outputAlignment == kVectorBytes && output.sizes[last] % kPackSize == 0;
  fixed.biasIsByRow = turns;
  std::vector<BatchedGemmVariant> variants;
  for (const int columns : {2 * kTileRows, kTileRows}) {
    if (columns > kTileRows && fixed.right.count <= kTileRows) continue;
    fixed.tilesAcross = Divisor(divideUp(fixed.right.count, columns));
    const auto kernel =
        columns == kTileRows ? multiplyBatches<kTileRows> : multiplyBatches<2 * kTileRows>;
    const auto run = [=](const BatchedGemmOperands& placed, cudaStream_t stream) {
      const Epilogue& epilogue = placed.epilogue;
      Arguments arguments = fixed;
      arguments.left.data = static_cast<const __half*>((turns ? placed.right : placed.left).data);
      arguments.right.data = static_cast<const __half*>((turns ? placed.left : placed.right).data);
      arguments.output = static_cast<__half*>(placed.output.data);
      arguments.residual = static_cast<const __half*>(epilogue.residual.data);
      convolution::Results& results = arguments.results;
      results.bias = epilogue.bias;
      results.activation = epilogue.activation;
      results.a = epilogue.a;
      results.b = epilogue.b;
      results.addsAfter = arguments.residual != nullptr && epilogue.residualAfterActivation;
      results.addsBefore = arguments.residual != nullptr && !results.addsAfter;
      const uint32_t blocks = fixed.batch.count * fixed.tilesDown.value * fixed.tilesAcross.value;
      return launch(gpu, stream, {dim3(blocks), dim3(kThreads)}, kernel, arguments);
    };
    variants.push_back({"mma_batched_64x" + std::to_string(columns), run});
  }
  return variants;
}

}  // namespace saker::kernels
