// Scattering. Updates that meet in one place are applied by one thread in their order, so the
// result is the same on every run.
//
// Along an axis that the indices don't depend on, updates can't meet. So the bookkeeping is by
// tuple, a position along the other axes, and by slot, a place that tuples can select. To replace,
// each slot needs only its last tuple. To combine, the tuples are sorted by slot.
#include <cub/device/device_radix_sort.cuh>

#include "combining.cuh"
#include "selecting.cuh"
#include "teams.cuh"

namespace saker::kernels {
namespace {

enum TupleRole { kNumber, kIndices, kFirstSlot, kFirstUpdate, kFirstOutput, kTupleRoles };
enum UpdateRole { kUpdate, kOutput, kTuple, kUpdateRoles };

struct ScatterProblem {
  Selection selection;
  Place updates;
  ReduceKind kind;
  Walk<kTupleRoles> tuples;
  Walk<kUpdateRoles> elements;
  uint32_t firstSlots;  // how many there are
  uint32_t* slots;      // by tuple
  int32_t* offsets;     // by tuple: what the indices add
  // To replace.
  uint32_t* lastTuples;  // by slot
  // To combine.
  int32_t* sources;  // by tuple: where its updates start
  uint32_t* numbers;
  uint32_t* sortedSlots;
  uint32_t* sortedTuples;

  __device__ __forceinline__ Place output() const {
    return {selection.data.data, selection.data.type};
  }
};

__global__ void __launch_bounds__(kBlockThreads)
    findTargets(const __grid_constant__ ScatterProblem p) {
  const uint32_t tuple = threadInGrid();
  const Offsets<kTupleRoles> at = p.tuples.atOrFirst(tuple);
  beginKernel();
  if (tuple >= p.tuples.count) return;
  int64_t selected = 0;
  int64_t offset = 0;
  for (int i = 0; i < p.selection.tupleLength; ++i) {
    const int64_t index = selectedIndex(p.selection, at[kIndices], i);
    selected = selected * p.selection.sizes[i] + index;
    offset += index * p.selection.strides[i];
  }
  const auto slot = static_cast<uint32_t>(selected * p.firstSlots + at[kFirstSlot]);
  p.slots[tuple] = slot;
  p.offsets[tuple] = static_cast<int32_t>(offset);
  if (p.lastTuples != nullptr) {
    p.lastTuples[slot] = 0;
  } else {
    p.sources[tuple] = at[kFirstUpdate];
    p.numbers[tuple] = tuple;
  }
}

__global__ void __launch_bounds__(kBlockThreads)
    claimSlots(const uint32_t* slots, uint32_t count, uint32_t* lastTuples) {
  beginKernel();
  const uint32_t tuple = threadInGrid();
  if (tuple < count) atomicMax(&lastTuples[slots[tuple]], tuple);
}

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    replaceElements(const __grid_constant__ ScatterProblem p) {
  const Offsets<kUpdateRoles> at = p.elements.atOrFirst(threadInGrid());
  const auto tuple = static_cast<uint32_t>(at[kTuple]);
  beginKernel();
  if (threadInGrid() >= p.elements.count || p.lastTuples[p.slots[tuple]] != tuple) return;
  moveElements<kWidth>(p.updates, at[kUpdate], p.output(), at[kOutput] + p.offsets[tuple]);
}

// A thread takes its tuple's number as a place in the sorted list. If a slot's run starts there, it
// applies the whole run to its own element of the slice.
template <class Stored>
__global__ void __launch_bounds__(kBlockThreads)
    combineElements(const __grid_constant__ ScatterProblem p) {
  const Offsets<kUpdateRoles> at = p.elements.atOrFirst(threadInGrid());
  auto place = static_cast<uint32_t>(at[kTuple]);
  const Offsets<kTupleRoles> own = p.tuples.at(place);
  beginKernel();
  if (threadInGrid() >= p.elements.count) return;
  const uint32_t slot = p.sortedSlots[place];
  if (place > 0 && p.sortedSlots[place - 1] == slot) return;
  const uint32_t first = p.sortedTuples[place];
  const int32_t inSlice = at[kUpdate] - own[kFirstUpdate];
  const int32_t offset =
      at[kOutput] - own[kFirstOutput] + p.tuples.at(first)[kFirstOutput] + p.offsets[first];
  typename Stored::Value result[1];
  Stored::load(p.output(), offset, result);
  for (; place < p.tuples.count && p.sortedSlots[place] == slot; ++place) {
    typename Stored::Value update[1];
    Stored::load(p.updates, p.sources[p.sortedTuples[place]] + inSlice, update);
    result[0] = AnyKind(p.kind)(result[0], update[0]);
  }
  Stored::store(p.output(), offset, result);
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

// Tuples stay in their order within a slot. With no scratch memory, this only says how much it
// needs.
cudaError_t sortBySlot(cudaStream_t stream, const Ledger& ledger, const ScatterProblem& p,
                       void* scratch, size_t& scratchBytes) {
  return cub::DeviceRadixSort::SortPairs(scratch, scratchBytes, p.slots, p.sortedSlots, p.numbers,
                                         p.sortedTuples, static_cast<int>(ledger.tuples), 0,
                                         std::max(ceilLog2(ledger.slots), 1), stream);
}

constexpr int kListsToReplace = 2;
constexpr int kListsToCombine = 6;

cudaError_t replace(const Gpu& gpu, cudaStream_t stream, const ScatterProblem& p, bool inPacks) {
  const LaunchShape eachTuple = threadForEach(p.tuples.count);
  cudaError_t status = launch(gpu, stream, eachTuple, findTargets, p);
  if (status != cudaSuccess) return status;
  status = launch(gpu, stream, eachTuple, claimSlots, p.slots, p.tuples.count, p.lastTuples);
  if (status != cudaSuccess) return status;
  return launch(gpu, stream, threadForEach(p.elements.count),
                inPacks ? replaceElements<kPackSize> : replaceElements<1>, p);
}

cudaError_t combine(const Gpu& gpu, cudaStream_t stream, const Ledger& ledger,
                    const ScatterProblem& p, void* scratch) {
  size_t scratchBytes = 0;
  cudaError_t status = sortBySlot(stream, ledger, p, nullptr, scratchBytes);
  if (status != cudaSuccess) return status;
  status = launch(gpu, stream, threadForEach(p.tuples.count), findTargets, p);
  if (status != cudaSuccess) return status;
  status = sortBySlot(stream, ledger, p, scratch, scratchBytes);
  if (status != cudaSuccess) return status;
  return launch(gpu, stream, threadForEach(p.elements.count),
                holdsFloats(p.updates.type) ? combineElements<Floats<1>> : combineElements<Integer>,
                p);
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

  const auto list = [&](int number) {
    return static_cast<uint32_t*>(workspace) + number * ledger.tuples;
  };
  ScatterProblem problem{
      selection,
      placeOf(updates),
      scattering.kind,
      walkOver<kTupleRoles>({tupleNumbers, selection.indices, numbering(updates, ledger.slotAxes),
                             updates, selection.data}),
      walkOver(views),
      static_cast<uint32_t>(countAlong(updates, ledger.slotAxes)),
      list(0),
      reinterpret_cast<int32_t*>(list(1))};
  if (!scattering.combines) {
    problem.lastTuples = list(kListsToReplace);
    return replace(gpu, stream, problem, packed >= 0);
  }
  problem.sources = reinterpret_cast<int32_t*>(list(2));
  problem.numbers = list(3);
  problem.sortedSlots = list(4);
  problem.sortedTuples = list(5);
  return combine(gpu, stream, ledger, problem, list(kListsToCombine));
}

cudaError_t scatterWorkspaceBytes(const Scattering& scattering, const Selection& selection,
                                  size_t& bytes) {
  const Ledger ledger(selection);
  if (!scattering.combines) {
    bytes = (kListsToReplace * ledger.tuples + ledger.slots) * sizeof(uint32_t);
    return cudaSuccess;
  }
  const cudaError_t status = sortBySlot(nullptr, ledger, {}, nullptr, bytes);
  bytes += kListsToCombine * ledger.tuples * sizeof(uint32_t);
  return status;
}

}  // namespace saker::kernels
