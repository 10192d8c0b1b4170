// The tiled attention kernel with cp.async and mma.sync.
#include "attention/tiled.cuh"

namespace saker::kernels::attention {
namespace {

template <int kWidth>
class WarpEngine {
 public:
  using Arguments = TiledArguments;
  static bool complete(Arguments& /*arguments*/) { return true; }

  __device__ __forceinline__ WarpEngine(const Arguments& arguments, const Role& role,
                                        char* /*shared*/)
      : operands_(arguments.operands),
        role_(role),
        current_(role.stages + 2 * Rows::kBytes),
        next_(role.stages) {}

  __device__ __forceinline__ void begin(int firstKey) const {
    if (role_.team == 0) {
      Rows::stage(role_.queries, headOf(operands_.query), role_.firstQuery,
                  threadIdx.x % kGroupThreads, kGroupThreads);
    }
    stage(firstKey);
  }

  __device__ __forceinline__ void takeQueries() {
    waitForCopies();
    __syncthreads();
    loadQueries<kWidth>(role_.queries, queries_);
  }

  __device__ __forceinline__ void advance(int nextKey) {
    waitForCopies();
    role_.syncTeam();
    const uint32_t done = current_;
    current_ = next_;
    next_ = done;
    if (nextKey >= 0) stage(nextKey);
  }

  __device__ __forceinline__ void score(float (&scores)[kScores]) const {
    WarpProducts<kWidth>::score(queries_, current_, operands_.key.sizes[3], scores);
  }

  __device__ __forceinline__ void mix(const HeldRows<kTileRows>& weights,
                                      float (&sums)[kWidth / 2]) const {
    WarpProducts<kWidth>::mix(weights, current_ + Rows::kBytes, operands_.value.sizes[3], sums);
  }

 private:
  using Rows = Tile<kWidth>;

  __device__ __forceinline__ static Head headOf(const TensorView& view) {
    return Head(view, blockIdx.z, blockIdx.y);
  }

  __device__ __forceinline__ void stage(int firstKey) const {
    const int thread = threadIdx.x - role_.team * role_.threads;
    Rows::stage(next_, headOf(operands_.key), firstKey, thread, role_.threads);
    Rows::stage(next_ + Rows::kBytes, headOf(operands_.value), firstKey, thread, role_.threads);
  }

  const AttentionOperands& operands_;
  const Role& role_;
  uint32_t current_;
  uint32_t next_;
  HeldRows<kWidth> queries_;
};

}  // namespace

std::optional<AttentionVariant> warpTileVariant(const Gpu& gpu, const AttentionOperands& operands,
                                                Teams teams) {
  const int width = widthOf(operands);
  if (width <= 32) return tiledVariant<WarpEngine, 32>(gpu, operands, teams, "mma");
  if (width <= 64) return tiledVariant<WarpEngine, 64>(gpu, operands, teams, "mma");
  return tiledVariant<WarpEngine, 128>(gpu, operands, teams, "mma");
}

}  // namespace saker::kernels::attention
