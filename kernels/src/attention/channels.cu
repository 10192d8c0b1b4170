// Attention among channels. A block takes a head: it sums the scores over chunks of tokens, makes
// weights of them, and mixes the channels of the values, chunk by chunk again.
#include <algorithm>

#include "attention/families.hpp"
#include "copy_groups.cuh"
#include "kernels/channel_attention.hpp"
#include "matrix_blocks.cuh"
#include "teams.cuh"

namespace saker::kernels {
namespace {

using attention::groupsOf;

constexpr int kWarps = 12;  // a multiple of every number of blocks
constexpr int kThreads = kWarps * kWarpThreads;
constexpr int kSide = 16;  // of a tile of tokens, and of a block of channels
constexpr int kMostBlocks = 4;
constexpr int kStages = 3;
constexpr int kVectorSize = 16;

// Shared memory holds the stages, the weights, and the sums of each share of the tokens. A stage
// has a chunk of the queries and one of the keys, or two of the values.
struct Sizes {
  int blocks;

  __host__ __device__ constexpr int channels() const { return blocks * kSide; }
  __host__ __device__ constexpr int shares() const { return kWarps / blocks; }
  // In bytes, so that eight tokens lie in different banks.
  __host__ __device__ constexpr int pitch() const { return channels() * 2 + kVectorSize; }
  // A row of scores, then the sums of the squares of that query and of that key.
  __host__ __device__ constexpr int sumPitch() const { return channels() + 2; }
  constexpr int bytesFor(int chunk) const {
    return (2 * kStages * chunk + channels()) * pitch() + shares() * channels() * sumPitch() * 4;
  }
};

struct Arguments {
  ChannelAttentionOperands operands;
  int chunk;       // tokens
  int pieceBytes;  // that move at once: 4, 8 or 16
  Divisor pieces;  // of a token's padded channels
};

// One head's tokens.
struct Tokens {
  char* data;
  int64_t pitch;  // in bytes
  int count;
  int bytes;

  __device__ __forceinline__ explicit Tokens(const TensorView& view)
      : data(static_cast<char*>(view.data) +
             2 * (blockIdx.y * view.strides[0] + blockIdx.x * view.strides[1])),
        pitch(2 * view.strides[3]),
        count(static_cast<int>(view.sizes[3])),
        bytes(2 * static_cast<int>(view.sizes[2])) {}
};

__device__ __forceinline__ void movePiece(char* to, const char* from, int bytes) {
  if (bytes == kVectorSize) {
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
  } else if (bytes == 8) {
    *reinterpret_cast<uint2*>(to) = *reinterpret_cast<const uint2*>(from);
  } else {
    *reinterpret_cast<uint32_t*>(to) = *reinterpret_cast<const uint32_t*>(from);
  }
}

// Whole tiles, with zeros beyond the tokens and the channels.
template <int kPitch>
__device__ __forceinline__ void fetchTokens(const Arguments& arguments, const Tokens& tokens,
                                            int first, int most, uint32_t to) {
  const int rows = min(most, (tokens.count - first + kSide - 1) / kSide * kSide);
#pragma unroll 2
  for (int item = threadIdx.x; item < rows * static_cast<int>(arguments.pieces.value);
       item += kThreads) {
    uint32_t row = item;
    const int byte = arguments.pieces.split(row) * arguments.pieceBytes;
    const int token = first + row;
    copyPiece(to + row * kPitch + byte, tokens.data + token * tokens.pitch + byte,
              arguments.pieceBytes,
              token < tokens.count && byte < tokens.bytes ? arguments.pieceBytes : 0);
  }
}

// Of a block as loadTransposedMatrices gives it, for channels g and g + 8.
__device__ __forceinline__ void addSquares(float (&sums)[2], const uint4& words) {
  float values[kPackSize];
  unpackHalves(words, values);
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) sums[i / 2 % 2] += values[i] * values[i];
}

// A warp's block of queries against all keys, over its share of the tokens.
template <int kBlocks>
struct Scores {
  static constexpr int kPitch = Sizes{kBlocks}.pitch();
  int lane = threadIdx.x % kWarpThreads;
  int block = threadIdx.x / kWarpThreads % kBlocks;
  int share = threadIdx.x / kWarpThreads / kBlocks;
  float sums[kBlocks][2][4] = {};
  float squares[2][2] = {};  // of the queries and the keys of its block

  __device__ __forceinline__ void add(uint32_t queries, uint32_t keys, int tokens) {
    const uint32_t own = (lane / 16 * 8 + lane % 8) * kPitch + lane / 8 % 2 * kVectorSize;
    for (int token = share * kSide; token < tokens; token += kWarps / kBlocks * kSide) {
      const uint32_t offset = own + token * kPitch;
      const uint4 rows = loadTransposedMatrices(queries + offset + block * 2 * kSide);
      addSquares(squares[0], rows);
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) {
        const uint4 columns = loadTransposedMatrices(keys + offset + i * 2 * kSide);
        if (i == block) addSquares(squares[1], columns);
        multiplyBlocks(sums[i][0], sums[i][1], rows, columns);
      }
    }
  }

  __device__ __forceinline__ void save(float* all) const {
    constexpr Sizes kSizes{kBlocks};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float* row = all + (share * kSizes.channels() + block * kSide + half * 8 + lane / 4) *
                             kSizes.sumPitch();
#pragma unroll
      for (int i = 0; i < 2 * kBlocks; ++i) {
        const float(&quad)[4] = sums[i / 2][i % 2];
        reinterpret_cast<float2*>(row)[4 * i + lane % 4] = {quad[2 * half], quad[2 * half + 1]};
      }
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        float total = squares[side][half] + __shfl_xor_sync(kWholeWarp, squares[side][half], 1);
        total += __shfl_xor_sync(kWholeWarp, total, 2);
        if (lane % 4 == 0) row[kSizes.channels() + side] = total;
      }
    }
  }
};

// The softmax, with eight lanes for each row.
template <int kBlocks>
__device__ __forceinline__ void weigh(const ChannelAttentionOperands& operands, const float* sums,
                                      __half* weights) {
  constexpr Sizes kSizes{kBlocks};
  constexpr int kTeam = 8;
  constexpr int kOwn = kSizes.channels() / kTeam;
  const auto total = [&](int row, int column) {
    constexpr Sizes kSame{kBlocks};
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kSame.shares(); ++i) {
      sum += sums[(i * kSame.channels() + row) * kSame.sumPitch() + column];
    }
    return sum;
  };
  const auto factorOf = [&](const ChannelNorm& norm, int row, int side) {
    const TensorView& scale = norm.scale;
    if (scale.rank == 0 || row >= scale.sizes[2]) return 1.0F;
    const float mean = total(row, kBlocks * kSide + side) / static_cast<int>(scale.sizes[3]);
    return rsqrtf(mean + norm.epsilon) *
           static_cast<const float*>(
               scale.data)[blockIdx.y * scale.strides[0] + blockIdx.x * scale.strides[1] +
                           row * scale.strides[2]];
  };
  const auto combined = [](float value, auto combine) {
#pragma unroll
    for (int distance = 1; distance < kTeam; distance *= 2) {
      value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
    }
    return value;
  };
#pragma unroll 1
  for (int row = threadIdx.x / kTeam; row < kSizes.channels(); row += kThreads / kTeam) {
    const float factor = operands.scale * factorOf(operands.queryNorm, row, 0);
    float scores[kOwn];
    float most = -INFINITY;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int key = i * kTeam + threadIdx.x % kTeam;
      const float score = total(row, key) * factorOf(operands.keyNorm, key, 1) * factor;
      scores[i] = key < operands.key.sizes[2] ? score : -INFINITY;
      most = fmaxf(most, scores[i]);
    }
    most = combined(most, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0;
#pragma unroll
    for (float& score : scores) sum += score = __expf(score - most);
    const float share = 1 / combined(sum, Add{});
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      weights[row * (kSizes.pitch() / 2) + i * kTeam + threadIdx.x % kTeam] =
          __float2half_rn(scores[i] * share);
    }
  }
}

// A warp's tile of values becomes its results, which leave from there in whole pieces.
template <int kBlocks>
__device__ __forceinline__ void mix(const Arguments& arguments, char* tile, uint32_t weights,
                                    int firstToken) {
  constexpr int kPitch = Sizes{kBlocks}.pitch();
  const int lane = threadIdx.x % kWarpThreads;
  const uint32_t own = lane % kSide * kPitch + lane / kSide * kVectorSize;
  float sums[kBlocks][2][4] = {};
#pragma unroll
  for (int step = 0; step < kBlocks; ++step) {
    const uint4 rows = loadMatrices(sharedAddressOf(tile) + own + step * 2 * kSide);
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      multiplyBlocks(sums[i][0], sums[i][1], rows,
                     loadMatrices(weights + own + i * kSide * kPitch + step * 2 * kSide));
    }
  }
  __syncwarp();
#pragma unroll
  for (int i = 0; i < 4 * kBlocks; ++i) {
    const float(&quad)[4] = sums[i / 4][i / 2 % 2];
    reinterpret_cast<uint32_t*>(tile + (lane / 4 + i % 2 * 8) * kPitch)[i / 2 * 4 + lane % 4] =
        packHalves(quad[i % 2 * 2], quad[i % 2 * 2 + 1]);
  }
  __syncwarp();
  const Tokens output(arguments.operands.output);
  for (uint32_t item = lane; item < kSide * arguments.pieces.value; item += kWarpThreads) {
    uint32_t row = item;
    const int byte = arguments.pieces.split(row) * arguments.pieceBytes;
    const int token = firstToken + row;
    if (token >= output.count || byte >= output.bytes) continue;
    movePiece(output.data + token * output.pitch + byte, tile + row * kPitch + byte,
              arguments.pieceBytes);
  }
}

template <int kBlocks>
__global__ void __launch_bounds__(kThreads, 2)
    attendChannels(const __grid_constant__ Arguments arguments) {
  constexpr int kPitch = Sizes{kBlocks}.pitch();
  extern __shared__ __align__(kVectorSize) char shared[];
  const ChannelAttentionOperands& operands = arguments.operands;
  const int chunk = arguments.chunk;
  const int tokens = static_cast<int>(operands.query.sizes[3]);
  const int values = static_cast<int>(operands.value.sizes[3]);
  const int chunks = (tokens + chunk - 1) / chunk;
  const auto stageOf = [&](int step) { return shared + step % kStages * 2 * chunk * kPitch; };
  char* weights = shared + kStages * 2 * chunk * kPitch;
  auto* sums = reinterpret_cast<float*>(weights + kBlocks * kSide * kPitch);
  const auto fetch = [&](int step) {
    const uint32_t stage = sharedAddressOf(stageOf(step));
    if (step < chunks) {
      fetchTokens<kPitch>(arguments, Tokens(operands.query), step * chunk, chunk, stage);
      fetchTokens<kPitch>(arguments, Tokens(operands.key), step * chunk, chunk,
                          stage + chunk * kPitch);
    } else if (const int first = (step - chunks) * 2 * chunk; first < values) {
      fetchTokens<kPitch>(arguments, Tokens(operands.value), first, 2 * chunk, stage);
    }
    commitCopies();
  };
  // The stage before this one is free once every thread is here.
  const auto begin = [&](int step) {
    waitForCopyGroups<kStages - 2>();
    __syncthreads();
    fetch(step + kStages - 1);
    return stageOf(step);
  };
  beginKernel();
#pragma unroll 1
  for (int step = 0; step < kStages - 1; ++step) fetch(step);

  Scores<kBlocks> scores;
#pragma unroll 1
  for (int step = 0; step < chunks; ++step) {
    const uint32_t stage = sharedAddressOf(begin(step));
    scores.add(stage, stage + chunk * kPitch, min(chunk, tokens - step * chunk));
  }
  scores.save(sums);
  __syncthreads();
  weigh<kBlocks>(operands, sums, reinterpret_cast<__half*>(weights));

#pragma unroll 1
  for (int step = chunks, first = 0; first < values; ++step, first += 2 * chunk) {
    char* stage = begin(step);
#pragma unroll 1
    for (int token = threadIdx.x / kWarpThreads * kSide; token < min(2 * chunk, values - first);
         token += kWarps * kSide) {
      mix<kBlocks>(arguments, stage + token * kPitch, sharedAddressOf(weights), first + token);
    }
  }
}

// 0 if the rows are not side by side in float16.
int pieceBytesOf(const ChannelAttentionOperands& operands, size_t alignment) {
  int64_t bits = static_cast<int64_t>(alignment) | kVectorSize;
  for (const TensorView* view :
       {&operands.query, &operands.key, &operands.value, &operands.output}) {
    if (view->type != ElementType::Float16 || view->strides[2] != 1) return 0;
    bits |= 2 * view->sizes[2];
    for (const int axis : {0, 1, 3}) bits |= view->sizes[axis] > 1 ? 2 * view->strides[axis] : 0;
  }
  return static_cast<int>(bits & -bits);
}

}  // namespace

std::vector<ChannelAttentionVariant> channelAttentionVariants(
    const Gpu& gpu, const ChannelAttentionOperands& operands, size_t alignment) {
  constexpr int64_t kMostImages = 65535;
  constexpr int64_t kMostTokens = 1 << 30;
  const int64_t* shape = operands.query.sizes;
  const int pieceBytes = pieceBytesOf(operands, alignment);
  const Sizes sizes{groupsOf(std::max(shape[2], operands.key.sizes[2]), kSide)};
  if (pieceBytes < 4 || sizes.blocks > kMostBlocks || shape[0] > kMostImages ||
      std::max(shape[3], operands.value.sizes[3]) > kMostTokens) {
    return {};
  }
  const std::array kernels{attendChannels<1>, attendChannels<2>, attendChannels<3>,
                           attendChannels<4>};
  const int tiles = groupsOf(shape[3], kSide);
  std::vector<ChannelAttentionVariant> variants;
  // A kilobyte of each block's share is the driver's.
  for (const int budget : {gpu.sharedBytesPerBlock / 2 - 1024, gpu.sharedBytesPerBlock}) {
    const int mostTiles =
        (budget - sizes.bytesFor(0)) / (sizes.bytesFor(kSide) - sizes.bytesFor(0));
    if (mostTiles < 1) continue;
    const int chunk = groupsOf(tiles, groupsOf(tiles, mostTiles)) * kSide;
    const std::string name = "attention_channels_" + std::to_string(chunk);
    if (!variants.empty() && variants.back().name == name) continue;
    const LaunchShape grid{dim3(shape[1], shape[0]), dim3(kThreads),
                           static_cast<size_t>(sizes.bytesFor(chunk))};
    const auto run = [=, kernel = kernels[sizes.blocks - 1]](const ChannelAttentionOperands& placed,
                                                             cudaStream_t stream) {
      return launch(
          gpu, stream, grid, kernel,
          Arguments{placed, chunk, pieceBytes, Divisor(2 * sizes.channels() / pieceBytes)});
    };
    variants.push_back({name, run});
  }
  return variants;
}

}  // namespace saker::kernels
