// Scattering. Updates that meet in one place are applied by one thread in their order, so the
// result is the same on every run.
//
// Along an axis that the indices don't depend on, updates can't meet. So the bookkeeping is by
// tuple, a position along the other axes, and by slot, a place that tuples can select.
#include "combining.cuh"
#include "selecting.cuh"

namespace saker::kernels {
namespace {

enum TupleRole { kNumber, kIndices, kFirstSlot, kFirstUpdate, kTupleRoles };
enum UpdateRole { kUpdate, kOutput, kTuple, kUpdateRoles };

struct Target {
  uint32_t slot;
  int32_t offset;  // that the indices add
};

// The tuples that select a slot lie between these two.
struct Claim {
  uint32_t first;
  uint32_t last;
};

struct ScatterProblem {
  Selection selection;
  Place updates;
  ReduceKind kind;
  Walk<kTupleRoles> tuples;
  Walk<kUpdateRoles> elements;
  uint32_t firstSlots;  // how many there are
  Target* targets;      // by tuple
  Claim* claims;        // by slot
};

__global__ void __launch_bounds__(kBlockThreads)
    findTargets(const __grid_constant__ ScatterProblem p) {
  const Offsets<kTupleRoles> at = p.tuples.atOrFirst(threadInGrid());
  beginKernel();
  if (threadInGrid() >= p.tuples.count) return;
  int64_t selected = 0;
  int64_t offset = 0;
  for (int i = 0; i < p.selection.tupleLength; ++i) {
    const int64_t index = selectedIndex(p.selection, at[kIndices], i);
    selected = selected * p.selection.sizes[i] + index;
    offset += index * p.selection.strides[i];
  }
  const auto slot = static_cast<uint32_t>(selected * p.firstSlots + at[kFirstSlot]);
  p.targets[threadInGrid()] = {slot, static_cast<int32_t>(offset)};
  p.claims[slot] = {~0U, 0};
}

__global__ void __launch_bounds__(kBlockThreads)
    claimSlots(const Target* targets, uint32_t count, Claim* claims) {
  beginKernel();
  const uint32_t tuple = threadInGrid();
  if (tuple >= count) return;
  Claim& claim = claims[targets[tuple].slot];
  atomicMin(&claim.first, tuple);
  atomicMax(&claim.last, tuple);
}

// Calls apply(at, slot, output, offset) if this thread's update is the last to its place.
template <class Apply>
__device__ __forceinline__ void ifLastUpdate(const ScatterProblem& p, Apply apply) {
  const Offsets<kUpdateRoles> at = p.elements.atOrFirst(threadInGrid());
  beginKernel();
  if (threadInGrid() >= p.elements.count) return;
  const Target target = p.targets[at[kTuple]];
  if (p.claims[target.slot].last != static_cast<uint32_t>(at[kTuple])) return;
  apply(at, target.slot, Place{p.selection.data.data, p.selection.data.type},
        at[kOutput] + target.offset);
}

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    replaceElements(const __grid_constant__ ScatterProblem p) {
  ifLastUpdate(p, [&](const auto& at, uint32_t /*slot*/, Place output, int32_t offset) {
    moveElements<kWidth>(p.updates, at[kUpdate], output, offset);
  });
}

template <class Stored>
__global__ void __launch_bounds__(kBlockThreads)
    combineElements(const __grid_constant__ ScatterProblem p) {
  ifLastUpdate(p, [&](const auto& at, uint32_t slot, Place output, int32_t offset) {
    const Claim claim = p.claims[slot];
    const int32_t inSlice = at[kUpdate] - p.tuples.at(claim.last)[kFirstUpdate];
    typename Stored::Value result[1];
    Stored::load(output, offset, result);
    for (uint32_t tuple = claim.first; tuple <= claim.last; ++tuple) {
      if (p.targets[tuple].slot != slot) continue;
      typename Stored::Value update[1];
      Stored::load(p.updates, p.tuples.at(tuple)[kFirstUpdate] + inSlice, update);
      result[0] = AnyKind(p.kind)(result[0], update[0]);
    }
    Stored::store(output, offset, result);
  });
}

struct Ledger {
  uint32_t tupleAxes = 0;
  uint32_t slotAxes = 0;  // those of them that run along the data too
  int64_t tuples = 0;
  int64_t slots = 0;

  explicit Ledger(const Selection& selection) {
    for (int axis = 0; axis < selection.data.rank; ++axis) {
      const bool alongData = selection.data.strides[axis] != 0;
      if (alongData && selection.indices.strides[axis] == 0) continue;
      tupleAxes |= axisBit(axis);
      if (alongData) slotAxes |= axisBit(axis);
    }
    tuples = countAlong(selection.data, tupleAxes);
    slots = countAlong(selection.data, slotAxes);
    for (int i = 0; i < selection.tupleLength; ++i) slots *= selection.sizes[i];
  }
};

auto combiningKernel(ElementType type) {
  return holdsFloats(type) ? combineElements<Floats<1>> : combineElements<Integer>;
}

}  // namespace

cudaError_t scatter(const Gpu& gpu, cudaStream_t stream, const Scattering& scattering,
                    const Selection& selection, const TensorView& updates, void* workspace) {
  if (countAlong(updates) == 0) return cudaSuccess;
  const Ledger ledger(selection);
  const TensorView tupleNumbers = numbering(updates, ledger.tupleAxes);
  Views<kUpdateRoles> views{updates, selection.data, tupleNumbers};
  const int packed = scattering.combines ? -1 : packAxisOf(selection, updates);
  if (packed >= 0) groupAlong(views, packed, kPackSize);

  auto* targets = static_cast<Target*>(workspace);
  const ScatterProblem problem{
      selection,
      placeOf(updates),
      scattering.kind,
      walkOver<kTupleRoles>(
          {tupleNumbers, selection.indices, numbering(updates, ledger.slotAxes), updates}),
      walkOver(views),
      static_cast<uint32_t>(countAlong(updates, ledger.slotAxes)),
      targets,
      reinterpret_cast<Claim*>(targets + ledger.tuples)};
  cudaError_t status = launch(gpu, stream, threadForEach(ledger.tuples), findTargets, problem);
  if (status != cudaSuccess) return status;
  status = launch(gpu, stream, threadForEach(ledger.tuples), claimSlots, targets,
                  problem.tuples.count, problem.claims);
  if (status != cudaSuccess) return status;
  const auto replacing = packed >= 0 ? replaceElements<kPackSize> : replaceElements<1>;
  return launch(gpu, stream, threadForEach(problem.elements.count),
                scattering.combines ? combiningKernel(updates.type) : replacing, problem);
}

size_t scatterWorkspaceBytes(const Selection& selection) {
  const Ledger ledger(selection);
  return ledger.tuples * sizeof(Target) + ledger.slots * sizeof(Claim);
}

}  // namespace saker::kernels
