// A team holds all the scores of one query in its registers.
#include "kernels/talking_heads.hpp"
#include "teams.cuh"

namespace saker::kernels {
namespace {

constexpr int kScoresPerThread = 32;
static_assert(kMostTalkingKeys * kMostTalkingHeads <= kScoresPerThread * kMaxTeamBlock);

struct Scores {
  __half* data;
  int32_t keyStride;
  int32_t headStride;

  explicit Scores(const TensorView& view)
      : data(static_cast<__half*>(view.data)),
        keyStride(static_cast<int32_t>(view.strides[2])),
        headStride(static_cast<int32_t>(view.strides[3])) {}
};

struct TalkingProblem {
  HeadMixing before;
  HeadMixing after;
  Scores input;
  Scores output;
  Walk<2> queries;
  Teams teams;
  int keys;
  int heads;
};

// One type for the peaks and the sums, so that they take turns in one buffer of shared memory.
struct Joining {
  bool takesLarger;
  __device__ __forceinline__ float operator()(float a, float b) const {
    return takesLarger ? fmaxf(a, b) : a + b;
  }
};

template <int kHeads>
__device__ __forceinline__ void mix(const HeadMixing& mixing, float (&values)[kHeads]) {
  float sums[kHeads];
#pragma unroll
  for (int to = 0; to < kHeads; ++to) {
    sums[to] = mixing.bias[to];
#pragma unroll
    for (int from = 0; from < kHeads; ++from) sums[to] += mixing.weights[from][to] * values[from];
  }
#pragma unroll
  for (int head = 0; head < kHeads; ++head) values[head] = sums[head];
}

template <int kHeads>
__global__ void __launch_bounds__(kMaxTeamBlock)
    mixAroundSoftmax(const __grid_constant__ TalkingProblem p) {
  constexpr int kKeys = kScoresPerThread / kHeads;
  const int keys = p.teams.row() < p.queries.count ? p.keys : 0;
  const Offsets<2> query = p.queries.atOrFirst(p.teams.row());
  const auto keyOf = [&](int i) { return static_cast<int>(p.teams.member() + i * p.teams.size()); };
  const auto forEachScore = [&](const Scores& scores, int32_t first, auto visit) {
#pragma unroll
    for (int i = 0; i < kScoresPerThread; ++i) {
      const int key = keyOf(i / kHeads);
      const int head = i % kHeads;
      if (key >= keys || head >= p.heads) continue;
      visit(i / kHeads, head,
            scores.data[first + key * scores.keyStride + head * scores.headStride]);
    }
  };
  beginKernel();
  __half stored[kKeys][kHeads] = {};
  forEachScore(p.input, query[0], [&](int i, int head, __half& at) { stored[i][head] = at; });
  float values[kKeys][kHeads];
  float most[kHeads];
  setAll(most, -INFINITY);
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
#pragma unroll
    for (int head = 0; head < kHeads; ++head) values[i][head] = __half2float(stored[i][head]);
    mix(p.before, values[i]);
#pragma unroll
    for (int head = 0; head < kHeads; ++head) {
      if (keyOf(i) >= keys) values[i][head] = -INFINITY;
      most[head] = fmaxf(most[head], values[i][head]);
    }
  }
  p.teams.combineEach<true>(most, Joining{true});
  float shares[kHeads] = {};
#pragma unroll
  for (int i = 0; i < kScoresPerThread; ++i) {
    float& value = values[i / kHeads][i % kHeads];
    value = __expf(value - most[i % kHeads]);
    shares[i % kHeads] += value;
  }
  p.teams.combineEach<true>(shares, Joining{false});
#pragma unroll
  for (float& share : shares) share = __fdividef(1, share);
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
#pragma unroll
    for (int head = 0; head < kHeads; ++head) values[i][head] *= shares[head];
    mix(p.after, values[i]);
  }
  forEachScore(p.output, query[1],
               [&](int i, int head, __half& at) { at = __float2half_rn(values[i][head]); });
}

template <int kHeads>
cudaError_t launchFor(const Gpu& gpu, cudaStream_t stream, TalkingProblem problem) {
  constexpr int kKeys = kScoresPerThread / kHeads;
  problem.teams = Teams(problem.queries.count, (problem.keys + kKeys - 1) / kKeys, 1);
  return launch(gpu, stream, problem.teams.launchShape(), mixAroundSoftmax<kHeads>, problem);
}

}  // namespace

cudaError_t talkingSoftmax(const Gpu& gpu, cudaStream_t stream, const HeadMixing& before,
                           const HeadMixing& after, const TensorView& scores,
                           const TensorView& output) {
  const int heads = static_cast<int>(scores.sizes[3]);
  const auto run = heads <= 4   ? launchFor<4>
                   : heads <= 8 ? launchFor<8>
                                : launchFor<kMostTalkingHeads>;
  return run(gpu, stream,
             {before, after, Scores(scores), Scores(output),
              walkOver(onlyAlong<2>({scores, output}, axisBit(0) | axisBit(1))), Teams(),
              static_cast<int>(scores.sizes[2]), heads});
}

}  // namespace saker::kernels
