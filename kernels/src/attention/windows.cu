// Attention within windows of up to 64 tokens. A block takes many windows that have the same mask,
// which it keeps in registers, and loads each while it computes the one before.
#include "attention/tiles.cuh"
#include "launch.cuh"

namespace saker::kernels::attention {
namespace {

constexpr int kBlocksPerMultiprocessor = 4;

// The grid is heads by the first image of each block, whose others follow a grid's height apart.
template <int kWidth>
__global__ void __launch_bounds__(kGroupThreads, kWidth == 32 ? kBlocksPerMultiprocessor : 3)
    attendWindows(const __grid_constant__ AttentionOperands operands) {
  using Window = Tile<kWidth>;
  constexpr int kStageBytes = 3 * Window::kBytes;
  extern __shared__ __align__(kTileAlignment) char shared[];
  const int head = blockIdx.x;
  const int images = static_cast<int>(operands.query.sizes[0]);
  const auto stage = [&](int image, uint32_t to) {
    Window::stage(to, Head(operands.query, image, head), 0, threadIdx.x, kGroupThreads);
    Window::stage(to + Window::kBytes, Head(operands.key, image, head), 0, threadIdx.x,
                  kGroupThreads);
    Window::stage(to + 2 * Window::kBytes, Head(operands.value, image, head), 0, threadIdx.x,
                  kGroupThreads);
  };
  releaseNextKernel();
  uint32_t current = sharedAddressOf(shared);
  uint32_t next = current + kStageBytes;
  float terms[kScores];
  if (operands.mask.data != nullptr) {
    if (!operands.maskIsConstant) waitForEarlierKernels();
    MaskRows(operands.mask, blockIdx.y, head, 0).load(0, terms);
  } else {
#pragma unroll
    for (int i = 0; i < kScores; ++i)
      terms[i] = columnOfSum(i) < operands.key.sizes[2] ? 0 : -INFINITY;
  }
  waitForEarlierKernels();
  stage(blockIdx.y, current);

#pragma unroll 1
  for (int image = blockIdx.y; image < images; image += gridDim.y) {
    waitForCopies();
    __syncthreads();
    if (image + gridDim.y < images) stage(image + gridDim.y, next);
    HeldRows<kWidth> queries;
    loadQueries<kWidth>(current, queries);
    float scores[kScores];
    WarpProducts<kWidth>::score(queries, current + Window::kBytes, operands.key.sizes[3], scores);
#pragma unroll
    for (int i = 0; i < kScores; ++i) scores[i] = scores[i] * operands.scale + terms[i];
    RunningSoftmax softmax{kLog2E};
    HeldRows<kTileRows> weights;
    float nothingYet[1] = {};
    if (operands.key.sizes[2] <= kTileRows - 8) {
      softmax.weigh<true, kScores - 4>(scores, weights, nothingYet);
    } else {
      softmax.weigh<true, kScores>(scores, weights, nothingYet);
    }
    float sums[kWidth / 2] = {};
    WarpProducts<kWidth>::mix(weights, current + 2 * Window::kBytes, operands.value.sizes[3], sums);
    softmax.store(sums, Head(operands.output, image, head), 0);
    const uint32_t done = current;
    current = next;
    next = done;
  }
}

}  // namespace

Variants windowVariants(const Gpu& gpu, const AttentionOperands& operands) {
  const int64_t* sizes = operands.query.sizes;
  const int width = widthOf(operands);
  if (std::max(sizes[2], operands.key.sizes[2]) > kTileRows || width > 64 ||
      operands.rowTerm.rank > 0)
    return {};
  const bool repeats = operands.mask.rank > 0 && operands.mask.strides[0] != 0;
  const int period = repeats ? static_cast<int>(operands.mask.sizes[0]) : 1;
  const int repetitions = static_cast<int>(sizes[0]) / period;
  Variants variants;
  int lastTurns = 0;
  for (const int waves : {1, 2}) {
    const int slots = waves * kBlocksPerMultiprocessor * gpu.multiprocessors;
    const int turns = groupsOf(repetitions, std::max<int>(slots / (period * sizes[1]), 1));
    if (turns == lastTurns) continue;
    lastTurns = turns;
    const LaunchShape shape{dim3(sizes[1], groupsOf(repetitions, turns) * period),
                            dim3(kGroupThreads),
                            size_t{6} * (width <= 32 ? Tile<32>::kBytes : Tile<64>::kBytes)};
    const auto run = [=](const AttentionOperands& placed, cudaStream_t stream) {
      return launch(gpu, stream, shape, width <= 32 ? attendWindows<32> : attendWindows<64>,
                    placed);
    };
    variants.push_back({"attention_windows_" + std::to_string(turns), run});
  }
  return variants;
}

}  // namespace saker::kernels::attention
