// A block sums a head's keys times its values into a small matrix, the summary, and multiplies the
// queries by that. Where heads are few, several blocks share one: a first launch stores a summary
// of each block's tokens, and a second adds those up.
#include <algorithm>

#include "elements.cuh"
#include "kernels/linear_attention.hpp"
#include "launch.cuh"

namespace saker::kernels {
namespace {

constexpr int kThreads = 256;
constexpr int kChunkFloats = 4096;  // of one operand, in shared memory
constexpr int kPacksPerThread = kChunkFloats / kPackSize / kThreads;
constexpr int kQuad = 4;

// For heads of up to `kSide` channels.
template <int kSide>
struct Sizes {
  static constexpr int kTokens = kChunkFloats / kSide;  // of a chunk
  static constexpr int kPitch = kSide + kQuad;          // keeps neighbouring tokens in other banks
  static constexpr int kPacks = kSide / kPackSize;      // of a token
  // A row for each channel of the keys, then the sums of the keys.
  static constexpr int kSummary = (kSide + 1) * kSide;
  static constexpr int kSharedFloats = 2 * kTokens * kPitch;
};

struct Tokens {
  Place place;
  int32_t strides[4];
  int count;
  int width;
  bool inPacks;

  explicit Tokens(const TensorView& view)
      : place(placeOf(view)),
        count(static_cast<int>(view.sizes[2])),
        width(static_cast<int>(view.sizes[3])),
        inPacks(movesInPacks(view, 3)) {
    std::copy_n(view.strides, 4, strides);
  }

  __device__ __forceinline__ int32_t offsetOf(int2 head, int token, int channel) const {
    return head.x * strides[0] + head.y * strides[1] + token * strides[2] + channel * strides[3];
  }
};

struct Problem {
  Tokens query;
  Tokens key;
  Tokens value;
  Tokens output;
  Divisor heads;
  float least;  // of a query or a key
  float epsilon;
  float* summaries;  // [block of x][block of y]
  bool readsKeys;
  bool readsQueries;
};

// A thread's packs of a chunk lie in the same channels of several tokens.
template <int kSide>
struct Share {
  static constexpr int kTokensApart = kThreads / Sizes<kSide>::kPacks;
  int token = threadIdx.x / Sizes<kSide>::kPacks;
  int channel = threadIdx.x % Sizes<kSide>::kPacks * kPackSize;
};

// Zeros stand for what is beyond the tensor.
template <int kSide>
struct Chunk {
  Floats<kPackSize> packs[kPacksPerThread] = {};

  __device__ __forceinline__ Chunk(const Tokens& from, int2 head, int first) {
    const Share<kSide> share;
#pragma unroll
    for (int i = 0; i < kPacksPerThread; ++i) {
      const int token = first + share.token + i * share.kTokensApart;
      if (token >= from.count || share.channel >= from.width) continue;
      const int32_t offset = from.offsetOf(head, token, share.channel);
      if (from.inPacks) {
        packs[i].fetch(from.place, offset);
        continue;
      }
#pragma unroll
      for (int j = 0; j < kPackSize; ++j) {
        if (share.channel + j >= from.width) break;
        packs[i].words[j] = __float_as_uint(
            loadFloat(from.place.data, from.place.type, offset + j * from.strides[3]));
      }
    }
  }

  __device__ __forceinline__ void stage(const Tokens& from, float least, float* staged) const {
    const Share<kSide> share;
#pragma unroll
    for (int i = 0; i < kPacksPerThread; ++i) {
      float values[kPackSize];
      packs[i].unpack(from.inPacks ? from.place.type : ElementType::Float32, values);
#pragma unroll
      for (float& value : values) value = value < least ? least : value;
      storePack(staged, ElementType::Float32,
                (share.token + i * share.kTokensApart) * Sizes<kSide>::kPitch + share.channel,
                values);
    }
  }
};

__device__ __forceinline__ void loadQuad(const float* from, float (&values)[kQuad]) {
  *reinterpret_cast<float4*>(values) = *reinterpret_cast<const float4*>(from);
}

// Groups of threads take the tokens in turn, with 4x4 of the summary in each thread. They leave
// their summaries in shared memory, one after another, and give their number.
template <int kSide>
__device__ __forceinline__ int summarize(const Problem& p, int2 head, float* shared) {
  using S = Sizes<kSide>;
  constexpr int kQuads = kSide / kQuad;
  constexpr int kGroups = kThreads / (kQuads * kQuads);
  static_assert(kGroups * S::kSummary <= S::kSharedFloats / 2);
  const int group = threadIdx.x / (kQuads * kQuads);
  const int row = threadIdx.x / kQuads % kQuads * kQuad;
  const int column = threadIdx.x % kQuads * kQuad;
  float* const values = shared + S::kSharedFloats / 2;
  float totals[kQuad + 1][kQuad] = {};
  for (int first = blockIdx.y * S::kTokens; first < p.key.count; first += gridDim.y * S::kTokens) {
    const Chunk<kSide> keyChunk(p.key, head, first);
    const Chunk<kSide> valueChunk(p.value, head, first);
    keyChunk.stage(p.key, p.least, shared);
    valueChunk.stage(p.value, -INFINITY, values);
    __syncthreads();
    float sums[kQuad + 1][kQuad] = {};  // apart from the totals, as a long sum would drift
    const int count = min(S::kTokens, p.key.count - first);
#pragma unroll 2
    for (int token = group; token < count; token += kGroups) {
      alignas(float4) float key[kQuad];
      alignas(float4) float value[kQuad];
      loadQuad(shared + token * S::kPitch + row, key);
      loadQuad(values + token * S::kPitch + column, value);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
#pragma unroll
        for (int j = 0; j < kQuad; ++j) sums[i][j] += key[i] * value[j];
        sums[kQuad][i] += key[i];
      }
    }
#pragma unroll
    for (int i = 0; i < (kQuad + 1) * kQuad; ++i)
      totals[i / kQuad][i % kQuad] += sums[i / kQuad][i % kQuad];
    __syncthreads();
  }
  float* const own = shared + group * S::kSummary;
#pragma unroll
  for (int i = 0; i <= kQuad; ++i) {
    if (i == kQuad && column > 0) break;
    // A padding's zero times an infinite value would be a NaN.
    const bool exists = i == kQuad || row + i < p.key.width;
    *reinterpret_cast<float4*>(own +
                               (i < kQuad ? (row + i) * kSide + column : kSide * kSide + row)) =
        exists ? float4{totals[i][0], totals[i][1], totals[i][2], totals[i][3]} : float4{};
  }
  __syncthreads();
  return kGroups;
}

template <int kSide>
__device__ __forceinline__ void addSummaries(const float* parts, int count, float* whole) {
  constexpr int kSummary = Sizes<kSide>::kSummary;
  for (int i = threadIdx.x * kQuad; i < kSummary; i += kThreads * kQuad) {
    float4 sum{};
#pragma unroll 4
    for (int part = 0; part < count; ++part) {
      const float4 each = *reinterpret_cast<const float4*>(parts + part * kSummary + i);
      sum = {sum.x + each.x, sum.y + each.y, sum.z + each.z, sum.w + each.w};
    }
    *reinterpret_cast<float4*>(whole + i) = sum;
  }
}

template <int kSide>
__device__ __forceinline__ void answerChunk(const Problem& p, int2 head, int first,
                                            const float* queries, const float* summary) {
  const Share<kSide> share;
  float sums[kPacksPerThread][kPackSize] = {};
  float weights[kPacksPerThread] = {};
#pragma unroll 2
  for (int channel = 0; channel < kSide; channel += kQuad) {
    alignas(float4) float query[kPacksPerThread][kQuad];
    alignas(float4) float keySums[kQuad];
#pragma unroll
    for (int i = 0; i < kPacksPerThread; ++i) {
      const int token = share.token + i * share.kTokensApart;
      loadQuad(queries + token * Sizes<kSide>::kPitch + channel, query[i]);
    }
    loadQuad(summary + kSide * kSide + channel, keySums);
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      float row[kPackSize];
      loadPack(summary, ElementType::Float32, (channel + k) * kSide + share.channel, row);
#pragma unroll
      for (int i = 0; i < kPacksPerThread; ++i) {
#pragma unroll
        for (int j = 0; j < kPackSize; ++j) sums[i][j] += query[i][k] * row[j];
        weights[i] += query[i][k] * keySums[k];
      }
    }
  }
  const Tokens& to = p.output;
#pragma unroll
  for (int i = 0; i < kPacksPerThread; ++i) {
    const int token = first + share.token + i * share.kTokensApart;
    if (token >= to.count || share.channel >= to.width) continue;
#pragma unroll
    for (float& sum : sums[i]) sum /= weights[i] + p.epsilon;
    const int32_t offset = to.offsetOf(head, token, share.channel);
    if (to.inPacks) {
      storePack(to.place.data, to.place.type, offset, sums[i]);
      continue;
    }
#pragma unroll
    for (int j = 0; j < kPackSize; ++j) {
      if (share.channel + j >= to.width) break;
      storeFloat(to.place.data, to.place.type, offset + j * to.strides[3], sums[i][j]);
    }
  }
}

template <int kSide>
__global__ void __launch_bounds__(kThreads, 4) attendLinearly(const __grid_constant__ Problem p) {
  using S = Sizes<kSide>;
  __shared__ __align__(sizeof(float4)) float shared[S::kSharedFloats];
  uint32_t image = blockIdx.x;
  const int index = static_cast<int>(p.heads.split(image));
  const int2 head{static_cast<int>(image), index};
  float* const summary = shared + S::kSharedFloats / 2;
  float* const stored = p.summaries + size_t{blockIdx.x} * gridDim.y * S::kSummary;
  beginKernel();
  if (!p.readsKeys) {
    addSummaries<kSide>(stored, gridDim.y, summary);
  } else if (const int parts = summarize<kSide>(p, head, shared); p.readsQueries) {
    addSummaries<kSide>(shared, parts, summary);
  } else {
    return addSummaries<kSide>(shared, parts, stored + blockIdx.y * S::kSummary);
  }
  for (int first = blockIdx.y * S::kTokens; first < p.query.count;
       first += gridDim.y * S::kTokens) {
    const Chunk<kSide> chunk(p.query, head, first);
    __syncthreads();
    chunk.stage(p.query, p.least, shared);
    __syncthreads();
    answerChunk<kSide>(p, head, first, shared, summary);
  }
}

template <int kSide>
LinearAttentionVariant variantWith(const Gpu& gpu, int64_t heads, int64_t shares) {
  const LaunchShape shape{dim3(heads, shares), dim3(kThreads)};
  const auto run = [=](const LinearAttentionOperands& operands, void* workspace,
                       cudaStream_t stream) {
    Problem problem{.query = Tokens(operands.query),
                    .key = Tokens(operands.key),
                    .value = Tokens(operands.value),
                    .output = Tokens(operands.output),
                    .heads = Divisor(operands.query.sizes[1]),
                    .least = operands.rectifies ? 0 : -INFINITY,
                    .epsilon = operands.epsilon,
                    .summaries = static_cast<float*>(workspace),
                    .readsKeys = true,
                    .readsQueries = shares == 1};
    const cudaError_t status = launch(gpu, stream, shape, attendLinearly<kSide>, problem);
    if (status != cudaSuccess || shares == 1) return status;
    std::swap(problem.readsKeys, problem.readsQueries);
    return launch(gpu, stream, shape, attendLinearly<kSide>, problem);
  };
  if (shares == 1) return {"attention_linear", 0, run};
  return {"attention_linear_k" + std::to_string(shares),
          heads * shares * Sizes<kSide>::kSummary * sizeof(float), run};
}

template <int kSide>
std::vector<LinearAttentionVariant> variantsFor(const Gpu& gpu,
                                                const LinearAttentionOperands& operands) {
  constexpr int64_t kMostShares = 32;  // each block reads the summaries of all
  const int64_t heads = operands.key.sizes[0] * operands.key.sizes[1];
  const int64_t tokens = std::max(operands.key.sizes[2], operands.query.sizes[2]);
  const int64_t chunks = (tokens - 1) / Sizes<kSide>::kTokens + 1;
  const int64_t shares = std::min({chunks, 4 * gpu.multiprocessors / heads, kMostShares});
  std::vector variants{variantWith<kSide>(gpu, heads, 1)};
  if (shares > 1) {
    variants.insert(shares > 2 ? variants.begin() : variants.end(),
                    variantWith<kSide>(gpu, heads, shares));
  }
  return variants;
}

}  // namespace

std::vector<LinearAttentionVariant> linearAttentionVariants(
    const Gpu& gpu, const LinearAttentionOperands& operands) {
  const int64_t width = std::max(operands.key.sizes[3], operands.value.sizes[3]);
  if (width > 64) return {};
  const auto list = width <= 16 ? variantsFor<16> : width <= 32 ? variantsFor<32> : variantsFor<64>;
  return list(gpu, operands);
}

}  // namespace saker::kernels
