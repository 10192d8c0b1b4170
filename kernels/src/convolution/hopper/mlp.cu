// A perceptron of two layers. A warpgroup has 64 rows in shared memory, and takes 64 hidden units
// at a time: their sums are activated in registers, and are then the rows of the second product.
// The warpgroups of a block share the weights, and one multiplies while another activates. Weights
// that do not all fit pass through a ring, which takes a warp to fill. Where there are few rows,
// the blocks of a cluster split the hidden units, and so each reads only a share of the weights.
#include <algorithm>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/hopper/async.cuh"
#include "convolution/hopper/gemm.hpp"
#include "convolution/hopper/partial_sums.cuh"
#include "convolution/hopper/wgmma.cuh"
#include "convolution/perceptron.cuh"
#include "convolution/weights.hpp"
#include "shared_tiles.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kLanes = 32;
constexpr int kChunk = 64;  // hidden units, and the columns of a panel
constexpr int kLineBytes = kChunk * sizeof(__half);
constexpr int kPanelBytes = kBlockRows * kLineBytes;
constexpr int kMostStages = 8;
constexpr int kRingStages = 4;
constexpr int kMostWarps = 16;
constexpr int kBarriers = 2 * kMostStages + kMostWarps;

// Shared memory holds each warpgroup's rows, the ring, the hidden biases as the sums start with
// them, the norm's scales and biases, and the barriers.
struct Arguments : Perceptron {
  int warpgroups;
  int tiles;
  int panels;
  int chunks;
  Divisor splits;
  Divisor stages;
  bool weightsStay;
  int stageBytes;
  int ringOffset;
  int biasOffset;
  int normOffset;
  int barrierOffset;
};

// A block's tiles, and its chunks of each.
struct Share {
  int rank;
  int firstTile;
  int tileStride;
  int firstChunk;
  int endChunk;

  template <bool kSplits>
  __device__ __forceinline__ static Share of(const Arguments& arguments) {
    if (!kSplits)
      return {0, static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x), 0, arguments.chunks};
    uint32_t tile = blockIdx.x;
    const int rank = arguments.splits.split(tile);
    const auto chunkOf = [&](int block) -> int {
      return arguments.splits.divide(block * arguments.chunks);
    };
    return {rank, static_cast<int>(tile), arguments.tiles, chunkOf(rank), chunkOf(rank + 1)};
  }
};

__device__ __forceinline__ uint32_t placeOf(int row, int vector) {
  return vector / 8 * kPanelBytes + row * kLineBytes + (vector % 8 ^ row % 8) * kVectorBytes;
}

__device__ __forceinline__ uint64_t describe(uint32_t address) {
  return descriptor(descriptorAddress(address), descriptorLayout(kLineBytes));
}

__device__ __forceinline__ void syncWarpgroup(int warpgroup) {
  asm volatile("bar.sync %0, 128;" ::"r"(warpgroup + 1) : "memory");
}

__device__ __forceinline__ void loadCoefficients(const Arguments& arguments, char* shared) {
  const float* bias = arguments.hidden.bias;
  for (int unit = threadIdx.x; unit < arguments.chunks * kChunk; unit += blockDim.x) {
    const int within = unit % kColumnGroup;
    float* pair = reinterpret_cast<float*>(shared + arguments.biasOffset) + (unit - within) * 2 +
                  within % kPackSize / 2 * 16 + within / kPackSize * 4 + unit % 2;
    pair[0] = pair[2] = bias != nullptr && unit < arguments.problem.hidden ? bias[unit] : 0;
  }
  loadNormCoefficients(arguments, reinterpret_cast<float*>(shared + arguments.normOffset));
}

__device__ __forceinline__ void loadChunk(const Arguments& arguments, int chunk, uint32_t shared,
                                          int stage, Barrier full) {
  const int firstBytes = arguments.panels * kPanelBytes;
  const int secondBytes = arguments.stageBytes - firstBytes;
  const uint32_t to = shared + arguments.ringOffset + stage * arguments.stageBytes;
  full[stage].arriveExpecting(arguments.stageBytes);
  copyBytes(to, arguments.weights[0] + chunk * firstBytes, firstBytes, full[stage]);
  copyBytes(to + firstBytes, arguments.weights[1] + chunk * secondBytes, secondBytes, full[stage]);
}

__device__ __forceinline__ void streamWeights(const Arguments& arguments, const Share& share,
                                              uint32_t shared, Barrier full, Barrier empty) {
  RingPosition ring;
  for (int tile = share.firstTile; tile < arguments.tiles; tile += share.tileStride) {
#pragma unroll 1
    for (int chunk = share.firstChunk; chunk < share.endChunk; ++chunk) {
      empty[ring.stage].wait(ring.parity ^ 1);
      loadChunk(arguments, chunk, shared, ring.stage, full);
      ring.advance(arguments.stages);
    }
  }
}

// A warpgroup's rows in shared memory. Each warp loads and normalises its own 16.
class Rows {
 public:
  __device__ __forceinline__ Rows(const Arguments& arguments, char* shared, int warp)
      : arguments_(arguments),
        shared_(shared),
        tile_(shared + warp / 4 * arguments.panels * kPanelBytes),
        firstOfWarp_(warp % 4 * kWarpRows) {}

  __device__ __forceinline__ uint32_t address() const { return sharedAddressOf(tile_); }

  // With zeros up to a multiple of 32 columns.
  __device__ __forceinline__ void request(int first) const {
    const MlpProblem& problem = arguments_.problem;
    const int lane = threadIdx.x % kLanes;
#pragma unroll
    for (int row = firstOfWarp_ + lane / 4, i = 0; i < 2; row += 8, ++i) {
      const __half* from = arguments_.input + int64_t{first + row} * problem.inputPitch;
      const int width = first + row < problem.rows ? problem.inputs : 0;
#pragma unroll 1
      for (int vector = lane % 4; vector / 4 * 32 < problem.inputs; vector += 4) {
        copyVector(address() + placeOf(row, vector), from + vector * kVectorChannels,
                   vector * kVectorChannels < width);
      }
    }
  }

  template <ElementType kType>
  __device__ __forceinline__ void normalize() const {
    normalizeRows<kType>(arguments_, shared_ + arguments_.normOffset, [&](int row, int vector) {
      return tile_ + placeOf(firstOfWarp_ + row, vector);
    });
  }

 private:
  const Arguments& arguments_;
  char* shared_;
  char* tile_;
  int firstOfWarp_;
};

template <int kOutputs, ElementType kType>
struct Outputs : PerceptronOutputs<kOutputs, kType> {
  using PerceptronOutputs<kOutputs, kType>::sums;

  template <int kCount>
  __device__ __forceinline__ void multiply(int first, const uint32_t (&rows)[4], uint64_t columns) {
    multiplyAddHeld<kType>(*reinterpret_cast<float(*)[kCount]>(sums + first / 2), rows, columns);
  }

  __device__ __forceinline__ void add(uint32_t (&hidden)[4][4], uint32_t weights) {
    computeNow(sums);  // no ordinary use of these may move between the products
    computeNow(hidden);
    beginProducts();
#pragma unroll
    for (int step = 0; step < 4; ++step) {
#pragma unroll
      for (int first = 0; first < kOutputs; first += 64) {
        const uint64_t columns =
            describe(weights) + ((first * kLineBytes + 32 * step) >> kDescriptorShift);
        if (first + 64 <= kOutputs) {
          multiply<32>(first, hidden[step], columns);
        } else {
          multiply<16>(first, hidden[step], columns);
        }
      }
    }
    commitProducts();
    waitForProducts<0>();
    computeNow(sums);
  }
};

__device__ __forceinline__ void startHidden(const float4* bias, float (&sums)[kChunk / 2]) {
#pragma unroll
  for (int i = 0; i < kChunk / 2; i += 4) {
    const float4 four = bias[i];
    sums[i] = four.x, sums[i + 1] = four.y, sums[i + 2] = four.z, sums[i + 3] = four.w;
  }
}

template <ElementType kType>
__device__ __forceinline__ void sumHidden(const Arguments& arguments, uint32_t rows,
                                          uint32_t weights, float (&sums)[kChunk / 2]) {
  computeNow(sums);
  const auto multiply = [&](uint32_t left, uint32_t right) {
    multiplyAdd<kType>(sums, descriptor(left, descriptorLayout(kLineBytes)),
                       descriptor(right, descriptorLayout(kLineBytes)));
  };
  constexpr uint32_t kInstruction = 32 >> kDescriptorShift;
  uint32_t left = descriptorAddress(rows);
  uint32_t right = descriptorAddress(weights);
  uint32_t step = 2 * kInstruction;  // to a panel's second half, and then to the next panel
  int column = 0;
#pragma unroll 1
  do {
    beginProducts();
    multiply(left, right);
    multiply(left + kInstruction, right + kInstruction);
    commitProducts();
    left += step;
    right += step;
    step = (kPanelBytes >> kDescriptorShift) - step;
    column += 32;
  } while (column < arguments.problem.inputs);
  waitForProducts<0>();
  computeNow(sums);
}

// As many as have the registers. A warp that fills the ring takes the place of one.
constexpr int mostWarpgroupsOf(int outputs, bool showsHidden) {
  return outputs <= (showsHidden ? 64 : 128) ? 4 : 3;
}
template <int kOutputs, bool kShowsHidden>
constexpr int kMostThreads = mostWarpgroupsOf(kOutputs, kShowsHidden) * kWarpgroupThreads;

template <ElementType kType, int kOutputs, bool kShowsHidden, bool kSplits>
__global__ void __launch_bounds__((kMostThreads<kOutputs, kShowsHidden>), 1)
    perceptron(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kStageAlignment) char shared[];
  releaseNextKernel();
  const Barrier full{sharedAddressOf(shared) + arguments.barrierOffset};
  const Barrier empty = full[kMostStages];
  const Barrier collected = empty[kMostStages];
  const Share share = Share::of<kSplits>(arguments);
  // The shuffle tells the compiler that whole warps branch together.
  const int warp = __shfl_sync(~0U, threadIdx.x / kLanes, 0);
  if (threadIdx.x < (kSplits ? kBarriers : 2 * kMostStages)) {
    const bool isEmpty = threadIdx.x / kMostStages == 1;
    full[threadIdx.x].initialise(isEmpty ? 4 * arguments.warpgroups : 1);
    publishBarriers();
  }
  __syncwarp();
  if (const int chunk = share.firstChunk + threadIdx.x;
      arguments.weightsStay && chunk < share.endChunk) {
    loadChunk(arguments, chunk, sharedAddressOf(shared), threadIdx.x, full);
  }
  loadCoefficients(arguments, shared);
  __syncthreads();
  if (warp == 4 * arguments.warpgroups) {
    if (electOne()) streamWeights(arguments, share, sharedAddressOf(shared), full, empty);
    return waitForEarlierKernels();
  }

  const int lane = threadIdx.x % kLanes;
  const int tileRows = arguments.warpgroups * kBlockRows;
  const auto firstRowOf = [&](int tile) { return tile * tileRows + warp / 4 * kBlockRows; };
  const Rows rows(arguments, shared, warp);
  waitForEarlierKernels();
  rows.request(firstRowOf(share.firstTile));
  RingPosition ring;
  Outputs<kOutputs, kType> outputs;
  const Ownership ownership(arguments.splits, warp);
  const bool owns = !kSplits || ownership.owner == share.rank;
  const auto upperRowOf = [&](int tile) {
    return firstRowOf(tile) + warp % 4 * kWarpRows + lane / 4;
  };
  uint4 residual[2][2];  // of the next chunk
  const auto requestResidual = [&](int tile, int chunk) {
#pragma unroll
    for (int i = 0; i < 2; ++i)
      HiddenPack(upperRowOf(tile), 2 * chunk + i).load(arguments, residual[i]);
  };
  if constexpr (kShowsHidden) {
    requestResidual(share.firstTile, share.firstChunk);
    if (!kSplits) HiddenPack::prefetchResidual(arguments, upperRowOf(share.firstTile));
  }
  for (int tile = share.firstTile; tile < arguments.tiles; tile += share.tileStride) {
    const int ownRow = upperRowOf(tile);
    if constexpr (kShowsHidden)
      HiddenPack::prefetchResidual(arguments, upperRowOf(tile + share.tileStride));
    outputs.firstRow = ownRow + share.tileStride * tileRows;
    outputs.prefetchResidual(arguments);
    outputs.firstRow = ownRow;
    outputs.start(arguments, owns);
    waitForCopies();
    if (arguments.norm.applies) rows.normalize<kType>();
    fenceAsyncProxy();
    syncWarpgroup(warp / 4);
    int chunk = share.firstChunk;
#pragma unroll 1
    do {
      const uint32_t stage =
          sharedAddressOf(shared) + arguments.ringOffset + ring.stage * arguments.stageBytes;
      full[ring.stage].wait(arguments.weightsStay ? 0 : ring.parity);
      float sums[kChunk / 2];
      startHidden(reinterpret_cast<const float4*>(shared + arguments.biasOffset) +
                      chunk * kChunk / 2 + lane % 4,
                  sums);
      if constexpr (kShowsHidden) {
#pragma unroll
        for (int i = 0; i < 2; ++i) HiddenPack::add<kType>(residual[i], sums + 16 * i);
        const bool isLast = chunk + 1 == share.endChunk;
        requestResidual(isLast ? tile + share.tileStride : tile, isLast ? 0 : chunk + 1);
      }
      sumHidden<kType>(arguments, rows.address(), stage, sums);
      if (chunk + 1 == share.endChunk && tile + share.tileStride < arguments.tiles) {
        syncWarpgroup(warp / 4);
        rows.request(firstRowOf(tile + share.tileStride));
      }
      withQuickActivation<kType>(arguments.hidden, [&](auto function) {
#pragma unroll
        for (float& sum : sums) sum = function(sum);
      });
      uint32_t hidden[4][4];
#pragma unroll
      for (int i = 0; i < kChunk / 4; ++i)
        hidden[i / 4][i % 4] = packAs(kType, sums[2 * i], sums[2 * i + 1]);
#pragma unroll
      for (int i = 0; kShowsHidden && i < 2; ++i)
        HiddenPack(ownRow, 2 * chunk + i).store(arguments, hidden[2 * i]);
      outputs.add(hidden, stage + arguments.panels * kPanelBytes);
      empty[ring.stage].arriveIf(lane == 0 && !arguments.weightsStay);
      ring.advance(arguments.stages);
    } while (++chunk < share.endChunk);
    if constexpr (kSplits) {
      // The partial sums take the place of rows and weights, once all are done with those.
      arriveInCluster();
      waitForCluster();
      exchangePartials(arguments.splits.value, share.rank, ownership,
                       {shared, sharedAddressOf(shared), collected[warp]}, outputs.sums);
    }
    if (owns) outputs.store(arguments);
    if (kSplits) return;
  }
}

struct Instance {
  int outputs;
  bool showsHidden;
  void (*whole)(Arguments);
  void (*splitting)(Arguments);
  void (*inBFloat)(Arguments);  // whole
};

template <int kOutputs, bool kShowsHidden>
constexpr Instance instance() {
  return {kOutputs, kShowsHidden, perceptron<ElementType::Float16, kOutputs, kShowsHidden, false>,
          perceptron<ElementType::Float16, kOutputs, kShowsHidden, true>,
          perceptron<ElementType::BFloat16, kOutputs, kShowsHidden, false>};
}

const Instance kInstances[] = {instance<64, false>(),  instance<96, false>(),
                               instance<128, false>(), instance<192, false>(),
                               instance<64, true>(),   instance<128, true>()};

std::optional<MlpVariant> variantOf(const Gpu& gpu, const MlpProblem& problem,
                                    const Instance& instance, int warpgroups, int splits) {
  Arguments fixed{{problem},
                  warpgroups,
                  divideUp(problem.rows, warpgroups * kBlockRows),
                  divideUp(problem.inputs, kChunk),
                  divideUp(problem.hidden, kChunk),
                  Divisor(splits)};
  const bool inBFloat = problem.type == ElementType::BFloat16;
  if (splits > 1 &&
      (inBFloat || splits > fixed.chunks || fixed.tiles > gpu.multiprocessors / splits))
    return std::nullopt;
  fixed.stageBytes = fixed.panels * kPanelBytes + instance.outputs * kLineBytes;
  fixed.ringOffset = warpgroups * fixed.panels * kPanelBytes;
  const int biasBytes = fixed.chunks * kChunk * 2 * sizeof(float);
  const int normBytes = problem.inputs * 2 * sizeof(float);
  const int lastBytes = biasBytes + normBytes + kBarriers * sizeof(uint64_t);
  const int room = (gpu.sharedBytesPerBlock - fixed.ringOffset - lastBytes) / fixed.stageBytes;
  const int chunks = divideUp(fixed.chunks, splits);
  fixed.weightsStay = chunks <= std::min(room, kMostStages);
  const int stages = fixed.weightsStay ? chunks : std::min(room, kRingStages);
  const int partialBytes = divideUp(4 * warpgroups, splits) * (splits - 1) * kWarpRows *
                           instance.outputs * sizeof(float);
  fixed.biasOffset = std::max(fixed.ringOffset + stages * fixed.stageBytes, partialBytes);
  const bool hasRing =
      stages >= 2 && warpgroups < mostWarpgroupsOf(instance.outputs, problem.showsHidden);
  if (!(fixed.weightsStay || hasRing) || fixed.biasOffset + lastBytes > gpu.sharedBytesPerBlock)
    return std::nullopt;
  fixed.stages = Divisor(stages);
  fixed.normOffset = fixed.biasOffset + biasBytes;
  fixed.barrierOffset = fixed.normOffset + normBytes;
  const LaunchShape shape{dim3(std::min(fixed.tiles, gpu.multiprocessors) * splits),
                          dim3(warpgroups * kWarpgroupThreads + (fixed.weightsStay ? 0 : kLanes)),
                          static_cast<size_t>(fixed.biasOffset + lastBytes), dim3(splits)};
  const auto whole = inBFloat ? instance.inBFloat : instance.whole;
  const auto run = [=](const MlpOperands& operands, cudaStream_t stream) {
    Arguments arguments = fixed;
    arguments.place(operands);
    return launch(gpu, stream, shape, splits > 1 ? instance.splitting : whole, arguments);
  };
  return MlpVariant{"wgmma_mlp_" + std::to_string(warpgroups * kBlockRows) +
                        (splits > 1 ? "_k" + std::to_string(splits) : ""),
                    {blockedWeights(problem.hidden, problem.inputs, problem.weightsByInput, kChunk,
                                    kLineBytes, false, problem.type),
                     blockedWeights(problem.outputs, problem.hidden, problem.weightsByInput,
                                    instance.outputs, kLineBytes, true, problem.type)},
                    run};
}

}  // namespace

std::vector<MlpVariant> hopperMlpVariants(const Gpu& gpu, const MlpProblem& problem) {
  const Instance& instance =
      *std::find_if(std::begin(kInstances), std::end(kInstances), [&](const Instance& each) {
        return each.outputs >= problem.outputs && each.showsHidden == problem.showsHidden;
      });
  std::vector<MlpVariant> variants;
  for (int warpgroups = 1; warpgroups <= mostWarpgroupsOf(instance.outputs, problem.showsHidden);
       ++warpgroups) {
    // More of them promise more, once fewer leave a second turn.
    const bool promises = problem.rows > (warpgroups - 1) * kBlockRows * gpu.multiprocessors;
    for (const int splits : {1, 2, 3, 4}) {
      if (const auto variant = variantOf(gpu, problem, instance, warpgroups, splits))
        variants.insert(promises && splits == 1 ? variants.begin() : variants.end(), *variant);
    }
  }
  return variants;
}

}  // namespace saker::kernels::convolution
