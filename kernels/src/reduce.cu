// Reductions. Few long rows are cut into parts, whose results a second launch combines.
#include "combining.cuh"
#include "half_packs.cuh"
#include "teams.cuh"

namespace saker::kernels {
namespace {

constexpr int kLoadsInFlight = 8;

template <class Value>
struct ReduceProblem {
  Place input;
  Place factor;
  Place output;
  Walk<3> rows;          // of the input, the output and the factor
  Walk<2> columns;       // of the input and the factor
  bool factorIsInPacks;  // otherwise one serves a whole pack
  Teams teams;
  uint32_t partLength;  // blockIdx.y is the part
  int32_t partStride;   // in the output
  ReduceKind kind;
  bool packsLieInRows;  // otherwise a pack holds an element of each of several rows
  Value identity;
  Value divisor;
};

struct Summing : Add {
  __device__ explicit Summing(ReduceKind /*kind*/) {}
};

struct SummingProducts : Summing {
  using Summing::Summing;
};

struct SummingSquares : Summing {
  using Summing::Summing;
};

template <int kWidth>
__device__ __forceinline__ void addProducts(const ReduceProblem<float>& p, const Offsets<3>& row,
                                            uint32_t begin, uint32_t end, float (&sums)[kWidth]) {
  constexpr int kPairsInFlight = kLoadsInFlight / 2;
  for (uint32_t first = begin + p.teams.member(); first < end;
       first += kPairsInFlight * p.teams.size()) {
    Floats<kWidth> inputs[kPairsInFlight] = {};
    Floats<kWidth> factors[kPairsInFlight] = {};
    Floats<1> singles[kPairsInFlight] = {};
#pragma unroll
    for (int k = 0; k < kPairsInFlight; ++k) {
      if (first + k * p.teams.size() >= end) continue;
      const Offsets<2> column = p.columns.at(first + k * p.teams.size());
      inputs[k].fetch(p.input, row[0] + column[0]);
      if (p.factorIsInPacks) {
        factors[k].fetch(p.factor, row[2] + column[1]);
      } else {
        singles[k].fetch(p.factor, row[2] + column[1]);
      }
    }
#pragma unroll
    for (int k = 0; k < kPairsInFlight; ++k) {
      float values[kWidth];
      float weights[kWidth];
      float single[1];
      inputs[k].unpack(p.input.type, values);
      factors[k].unpack(p.factor.type, weights);
      singles[k].unpack(p.factor.type, single);
#pragma unroll
      for (int i = 0; i < kWidth; ++i)
        sums[i] += values[i] * (p.factorIsInPacks ? weights[i] : single[0]);
    }
  }
}

template <class Stored, class Combine>
__global__ void __launch_bounds__(kMaxTeamBlock)
    reduceRows(const __grid_constant__ ReduceProblem<typename Stored::Value> p) {
  using Value = typename Stored::Value;
  constexpr int kWidth = Stored::kWidth;
  const Combine combine(p.kind);
  const bool hasRow = p.teams.row() < p.rows.count;
  const Offsets<3> row = p.rows.atOrFirst(p.teams.row());
  const uint32_t end = hasRow ? min(p.columns.count, (blockIdx.y + 1) * p.partLength) : 0;
  beginKernel();

  Value results[kWidth];
  setAll(results, p.identity);
  if constexpr (std::is_same_v<Combine, SummingProducts>) {
    addProducts(p, row, blockIdx.y * p.partLength, end, results);
  } else {
    p.teams.template forEachLoad<Stored, kLoadsInFlight>(
        p.input, blockIdx.y * p.partLength, end,
        [&](uint32_t index) { return row[0] + p.columns.at(index)[0]; },
        [&](const Value(&values)[kWidth]) {
#pragma unroll
          for (int i = 0; i < kWidth; ++i) {
            constexpr bool kSquares = std::is_same_v<Combine, SummingSquares>;
            results[i] = combine(results[i], kSquares ? values[i] * values[i] : values[i]);
          }
        });
  }

  const auto finish = [&](auto& values, auto store) {
    p.teams.template combineEach<false>(values, combine);
    if (!hasRow || p.teams.member() != 0) return;
    if (p.kind == ReduceKind::Mean) {
#pragma unroll
      for (Value& value : values) value /= p.divisor;
    }
    store(p.output, row[1] + blockIdx.y * p.partStride, values);
  };
  if constexpr (kWidth > 1) {
    if (p.packsLieInRows) {
      float folded[] = {results[0]};
#pragma unroll
      for (int i = 1; i < kWidth; ++i) folded[0] = combine(folded[0], results[i]);
      finish(folded, Floats<1>::store);
      return;
    }
  }
  finish(results, Stored::store);
}

struct Reduction {
  ReduceKind kind;
  TensorView input;
  TensorView output;
  uint32_t axes;
  int64_t terms;  // that a mean divides by
  ElementType resultType;
  int64_t parts = 1;
  TensorView factor;  // unused while its data is null
};

float floatIdentity(ReduceKind kind) {
  if (kind == ReduceKind::Max) return -INFINITY;
  if (kind == ReduceKind::Min) return INFINITY;
  return kind == ReduceKind::Product ? 1 : 0;
}

int64_t integerIdentity(ReduceKind kind, ElementType type) {
  const bool isSigned = isSignedInteger(type);
  const int valueBits = type == ElementType::Bool ? 1 : 8 * bytesOf(type) - (isSigned ? 1 : 0);
  const int64_t highest = INT64_MAX >> (63 - valueBits);
  if (kind == ReduceKind::Max) return isSigned ? -highest - 1 : 0;
  if (kind == ReduceKind::Min) return highest;
  return kind == ReduceKind::Product ? 1 : 0;
}

// The axis along which the input is read in packs, or -1.
int packAxisOf(const Reduction& r) {
  const int axis = packAxis(r.input);
  const bool factorFollows =
      r.factor.data == nullptr ||
      (axis >= 0 && (r.factor.strides[axis] == 0 || movesInPacks(r.factor, axis)));
  if (!factorFollows) return -1;
  const bool isReduced = axis >= 0 && (r.axes & axisBit(axis)) != 0;
  return isReduced ? axis : packAxis(r.input, r.output);
}

template <class Value>
ReduceProblem<Value> problemOf(const Gpu& gpu, const Reduction& r, int packed, Value identity,
                               Value divisor) {
  constexpr int64_t kThreadsThatFill = 1024;  // a multiprocessor
  Views<3> views{r.input, r.output, r.factor};
  if (packed >= 0) groupAlong(views, packed, kPackSize);
  ReduceProblem<Value> p;
  p.input = placeOf(r.input);
  p.factor = placeOf(r.factor);
  p.factorIsInPacks = packed >= 0 && r.factor.strides[packed] != 0;
  p.output = placeOf(r.output);
  p.rows = walkOver(onlyAlong(views, ~r.axes));
  p.columns = walkOver(onlyAlong<2>({views[0], views[2]}, r.axes));
  p.partLength = static_cast<uint32_t>((p.columns.count + r.parts - 1) / r.parts);
  p.partStride = static_cast<int32_t>(countAlong(r.input, ~r.axes));
  // Combining a team's results costs as much as several loads, so it is no larger than it must be.
  const int64_t share =
      int64_t{p.rows.count} * p.columns.count / (kThreadsThatFill * gpu.multiprocessors);
  p.teams = teamsFor(r.input, r.axes, p.rows.count, p.partLength,
                     std::max<int>(share, kLoadsInFlight), packed >= 0 ? kPackSize : 1);
  p.kind = r.kind;
  p.packsLieInRows = packed >= 0 && (r.axes & axisBit(packed)) != 0;
  p.identity = identity;
  p.divisor = divisor;
  return p;
}

cudaError_t launchReduction(const Gpu& gpu, cudaStream_t stream, const Reduction& r) {
  const auto run = [&](auto kernel, const auto& problem) {
    LaunchShape shape = problem.teams.launchShape();
    shape.grid.y = static_cast<uint32_t>(r.parts);
    return launch(gpu, stream, shape, kernel, problem);
  };
  if (!holdsFloats(r.input.type)) {
    const int64_t identity = integerIdentity(r.kind, r.resultType);
    return run(reduceRows<Integer, AnyKind>,
               problemOf(gpu, r, -1, identity, std::max<int64_t>(r.terms, 1)));
  }
  const int packed = packAxisOf(r);
  const auto problem =
      problemOf(gpu, r, packed, floatIdentity(r.kind), static_cast<float>(r.terms));
  const bool sums = r.kind == ReduceKind::Sum || r.kind == ReduceKind::Mean;
  using Pack = Floats<kPackSize>;
  if (sums && packed >= 0 && r.input.type == ElementType::Float16) {
    if (r.factor.data == nullptr) return run(reduceRows<HalfPack, Summing>, problem);
    if (r.factor.data == r.input.data &&
        std::equal(r.input.strides, r.input.strides + r.input.rank, r.factor.strides)) {
      return run(reduceRows<HalfPack, SummingSquares>, problem);
    }
  }
  if (r.factor.data != nullptr) {
    return run(
        packed >= 0 ? reduceRows<Pack, SummingProducts> : reduceRows<Floats<1>, SummingProducts>,
        problem);
  }
  if (packed >= 0)
    return run(sums ? reduceRows<Pack, Summing> : reduceRows<Pack, AnyKind>, problem);
  return run(sums ? reduceRows<Floats<1>, Summing> : reduceRows<Floats<1>, AnyKind>, problem);
}

uint32_t reducedAxes(const TensorView& input, const TensorView& output) {
  uint32_t axes = 0;
  for (int axis = 0; axis < input.rank; ++axis) {
    if (input.sizes[axis] != output.sizes[axis]) axes |= axisBit(axis);
  }
  return axes;
}

// Enough to fill the device, where that is worth a second launch.
int64_t partsOf(const TensorView& input, const TensorView& output) {
  constexpr int64_t kShortestPart = 512;
  constexpr int64_t kResultsThatFill = 32768;
  constexpr int64_t kFewestParts = 4;
  constexpr int64_t kResultsThatSuffice = 4096;
  constexpr int64_t kMostParts = 256;
  constexpr int64_t kFewestElements = 65536;
  if (countAlong(output) >= kResultsThatSuffice) return 1;
  const int64_t length = countAlong(input, reducedAxes(input, output));
  const int64_t parts =
      std::min({length / kShortestPart, kResultsThatFill / countAlong(output), kMostParts});
  return parts >= kFewestParts && countAlong(input) >= kFewestElements ? parts : 1;
}

// The parts' results, in the input's order. The parts lie along the first reduced axis.
TensorView partialResults(const Reduction& whole, int64_t parts, void* workspace) {
  TensorView partial = whole.output.at(workspace);
  partial.type = holdsFloats(whole.input.type) ? ElementType::Float32 : ElementType::Int64;
  const AxisOrder order(whole.input);
  int64_t stride = 1;
  for (int i = 0; i < order.count; ++i) {
    partial.strides[order.axes[i]] = stride;
    stride *= partial.sizes[order.axes[i]];
  }
  int first = 0;
  while ((whole.axes & axisBit(first)) == 0) ++first;
  partial.sizes[first] = parts;
  partial.strides[first] = stride;
  return partial;
}

}  // namespace

cudaError_t reduce(const Gpu& gpu, cudaStream_t stream, ReduceKind kind, const TensorView& input,
                   const TensorView& output, void* workspace) {
  return reduceProducts(gpu, stream, kind, input, {}, output, workspace);
}

cudaError_t reduceProducts(const Gpu& gpu, cudaStream_t stream, ReduceKind kind,
                           const TensorView& input, const TensorView& factor,
                           const TensorView& output, void* workspace) {
  const uint32_t axes = reducedAxes(input, output);
  Reduction whole{kind, input, output, axes, countAlong(input, axes), output.type, 1, factor};
  if (const int64_t parts = partsOf(input, output); parts > 1) {
    const TensorView partial = partialResults(whole, parts, workspace);
    const cudaError_t status =
        launchReduction(gpu, stream, {kind, input, partial, axes, 1, output.type, parts, factor});
    if (status != cudaSuccess) return status;
    whole.input = partial;
    whole.factor = {};
  }
  return launchReduction(gpu, stream, whole);
}

size_t reduceWorkspaceBytes(const TensorView& input, const TensorView& output) {
  const int64_t parts = partsOf(input, output);
  return parts > 1 ? parts * countAlong(output) * sizeof(int64_t) : 0;
}

}  // namespace saker::kernels
