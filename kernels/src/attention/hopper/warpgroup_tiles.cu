// The tiled attention kernel with Hopper's copy engine and wgmma.
#include "attention/tiled.cuh"
#include "convolution/ahead.cuh"
#include "convolution/hopper/async.cuh"
#include "convolution/hopper/wgmma.cuh"
#include "driver_function.hpp"

namespace saker::kernels::attention {
namespace {

using namespace convolution;

constexpr int kPanelColumns = 64;

struct MappedArguments : TiledArguments {
  CUtensorMap query;
  CUtensorMap key;
  CUtensorMap value;
};

// For copies of one panel of a tile, with zeros beyond the matrix.
bool describeHeads(const TensorView& view, CUtensorMap& map) {
  static const auto encode =
      driverFunction<PFN_cuTensorMapEncodeTiled_v12000>("cuTensorMapEncodeTiled");
  cuuint64_t sizes[4];
  cuuint64_t byteStrides[4];
  for (int i = 0; i < 4; ++i) {
    sizes[i] = view.sizes[3 - i];
    byteStrides[i] = sizes[i] == 1 ? kVectorBytes : view.strides[3 - i] * sizeof(__half);
  }
  const cuuint32_t box[] = {kPanelColumns, kTileRows, 1, 1};
  const cuuint32_t steps[] = {1, 1, 1, 1};
  return encode != nullptr && encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 4, view.data, sizes,
                                     byteStrides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                     CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                     CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

// The queries stay in shared memory. As rows in registers, which outlive a loop's turn, ptxas 13.0
// lets the weights overwrite them.
template <int kWidth>
class WarpgroupEngine {
 public:
  using Arguments = MappedArguments;
  static bool complete(Arguments& arguments) {
    const AttentionOperands& operands = arguments.operands;
    return describeHeads(operands.query, arguments.query) &&
           describeHeads(operands.key, arguments.key) &&
           describeHeads(operands.value, arguments.value);
  }

  // Each team has a barrier for each stage, and the first has one for the queries too.
  __device__ __forceinline__ WarpgroupEngine(const Arguments& arguments, const Role& role,
                                             char* shared)
      : arguments_(arguments),
        role_(role),
        queriesFull_{sharedAddressOf(shared) + arguments.barriersOffset},
        full_(queriesFull_[1 + 2 * role.team]),
        leads_(role.group == 0 && __shfl_sync(~0U, threadIdx.x % kGroupThreads / kLanes, 0) == 0) {
    if (leads_ && electOne()) {
      prefetchMap(arguments.query);
      prefetchMap(arguments.key);
      prefetchMap(arguments.value);
      if (role.team == 0) queriesFull_.initialise(1);
      full_[0].initialise(1);
      full_[1].initialise(1);
      publishBarriers();
    }
  }

  __device__ __forceinline__ void begin(int firstKey) const {
    if (!leads_ || !electOne()) return;
    if (role_.team == 0) {
      const int groups = arguments_.teams.queryGroups;
      queriesFull_.arriveExpecting(groups * Rows::kBytes);
#pragma unroll 1
      for (int group = 0; group < groups; ++group) {
        copyTile(role_.queries + group * Rows::kBytes, arguments_.query,
                 role_.firstQuery + group * kTileRows, queriesFull_);
      }
    }
    stage(firstKey, 0);
  }

  __device__ __forceinline__ void takeQueries() const {
    __syncthreads();
    queriesFull_.wait(0);
  }

  __device__ __forceinline__ void advance(int nextKey) {
    ++turn_;
    if (nextKey >= 0) {
      if (turn_ > 0) role_.syncTeam();  // all have read the other stage
      if (leads_ && electOne()) stage(nextKey, ~turn_ & 1);
      __syncwarp();
    }
    full_[turn_ & 1].wait(turn_ >> 1 & 1);
  }

  __device__ __forceinline__ void score(float (&scores)[kScores]) const {
    beginProducts();
    multiplyAnew(scores, describe(role_.queries, 0), describe(keys(), 0));
#pragma unroll
    for (int step = 1; step < kWidth / 16; ++step) {
      const int offset = step / 4 * Rows::kPanelBytes + step % 4 * 32;
      convolution::multiplyAdd<ElementType::Float16>(scores, describe(role_.queries, offset),
                                                     describe(keys(), offset));
    }
    finish(scores);
  }

  __device__ __forceinline__ void mix(HeldRows<kTileRows>& weights,
                                      float (&sums)[kWidth / 2]) const {
    computeNow(sums);  // no ordinary use of these may move between the products
    computeNow(weights);
    beginProducts();
#pragma unroll
    for (int i = 0; i < kWidth / 16; ++i) {
      const int panel = i / 4;
      multiplyAddHeld<ElementType::Float16, true>(
          *reinterpret_cast<float(*)[32]>(sums + 32 * panel), weights[i % 4],
          describe(keys(),
                   Rows::kBytes + panel * Rows::kPanelBytes + i % 4 * 16 * Rows::kRowBytes));
    }
    finish(sums);
  }

 private:
  using Rows = Tile<kWidth>;

  __device__ __forceinline__ uint32_t keys() const {
    return role_.stages + (turn_ & 1) * 2 * Rows::kBytes;
  }

  __device__ __forceinline__ void stage(int firstKey, int which) const {
    const uint32_t to = role_.stages + which * 2 * Rows::kBytes;
    full_[which].arriveExpecting(2 * Rows::kBytes);
    copyTile(to, arguments_.key, firstKey, full_[which]);
    copyTile(to + Rows::kBytes, arguments_.value, firstKey, full_[which]);
  }

  __device__ __forceinline__ static void copyTile(uint32_t to, const CUtensorMap& map, int row,
                                                  Barrier full) {
#pragma unroll
    for (int column = 0; column < kWidth; column += kPanelColumns, to += Rows::kPanelBytes) {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
          "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
          "l"(&map), "r"(full.address), "r"(column), "r"(row), "r"(blockIdx.y), "r"(blockIdx.z)
          : "memory");
    }
  }

  __device__ __forceinline__ static uint64_t describe(uint32_t tile, int offset) {
    return descriptor(descriptorAddress(tile) + (offset >> kDescriptorShift),
                      descriptorLayout(Rows::kRowBytes));
  }

  template <int kCount>
  __device__ __forceinline__ static void finish(float (&sums)[kCount]) {
    commitProducts();
    waitForProducts<0>();
    computeNow(sums);
  }

  const Arguments& arguments_;
  const Role& role_;
  Barrier queriesFull_;
  Barrier full_;
  bool leads_;  // this warp starts the team's copies
  int turn_ = -1;
};

}  // namespace

std::optional<AttentionVariant> warpgroupTileVariant(const Gpu& gpu,
                                                     const AttentionOperands& operands,
                                                     Teams teams) {
  return widthOf(operands) <= 64
             ? tiledVariant<WarpgroupEngine, 64>(gpu, operands, teams, "wgmma")
             : tiledVariant<WarpgroupEngine, 128>(gpu, operands, teams, "wgmma");
}

}  // namespace saker::kernels::attention
