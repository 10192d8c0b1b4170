// Layer normalisation. A team holds its row in registers, and reads again only what won't fit.
#include "bytes.cuh"
#include "elements.cuh"
#include "kernels/normalize.hpp"
#include "teams.cuh"

namespace saker::kernels {
namespace {

enum Role { kInput, kResidual, kScale, kBias, kOutput, kSum, kRoles };

template <int kWidth>
constexpr int kHeld = kWidth == 1 ? 4 : 2;

struct NormProblem {
  Place places[kRoles];
  Walk<kRoles> rows;
  Walk<kRoles> columns;
  Teams teams;
  float inverseLength;
  float epsilon;
  bool subtractMean;
  const int32_t* inputRows;
  int32_t inputPitch;
  int laneShift;  // of the lanes that share a short row
  ByteStore bytes;

  __device__ __forceinline__ Offsets<kRoles> rowAt(uint32_t index) const {
    Offsets<kRoles> row = rows.atOrFirst(index);
    if (inputRows != nullptr && index < rows.count)
      row.values[kInput] = inputRows[index] * inputPitch;
    return row;
  }

  template <int kWidth>
  __device__ __forceinline__ void storeBytes(int32_t offset, const float (&v)[kWidth]) const {
    const ElementType type = places[kOutput].type;
    uint8_t* to = static_cast<uint8_t*>(places[kOutput].data) + offset;
    if constexpr (kWidth == 1) {
      *to = static_cast<uint8_t>(bytes.word(type, v[0], 0, 0, 0));
    } else {
      *reinterpret_cast<uint2*>(to) = {bytes.word(type, v[0], v[1], v[2], v[3]),
                                       bytes.word(type, v[4], v[5], v[6], v[7])};
    }
  }
};

// What one access reads of an operand that may be left out.
template <int kWidth, Role kRole>
struct Optional {
  Floats<kWidth> stored;

  __device__ __forceinline__ void fetch(const NormProblem& p, const Offsets<kRoles>& row,
                                        const Offsets<kRoles>& column) {
    if (p.places[kRole].data != nullptr) stored.fetch(p.places[kRole], row[kRole] + column[kRole]);
  }

  template <class Combine>
  __device__ __forceinline__ void applyTo(const NormProblem& p, float (&values)[kWidth],
                                          Combine combine) const {
    if (p.places[kRole].data == nullptr) return;
    float own[kWidth];
    stored.unpack(p.places[kRole].type, own);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = combine(values[i], own[i]);
  }
};

// One access of a row, in stages, so that the loads of several are in flight together.
template <int kWidth>
struct Piece {
  Offsets<kRoles> column;
  Floats<kWidth> input;
  Optional<kWidth, kResidual> residual;
  Optional<kWidth, kScale> scale;
  Optional<kWidth, kBias> bias;
  float values[kWidth];

  __device__ __forceinline__ void fetch(const NormProblem& p, const Offsets<kRoles>& row,
                                        uint32_t index) {
    column = p.columns.at(index);
    input.fetch(p.places[kInput], row[kInput] + column[kInput]);
    residual.fetch(p, row, column);
  }

  __device__ __forceinline__ void unpack(const NormProblem& p) {
    input.unpack(p.places[kInput].type, values);
    residual.applyTo(p, values, Add{});
  }

  __device__ __forceinline__ void fetchAffine(const NormProblem& p, const Offsets<kRoles>& row) {
    scale.fetch(p, row, column);
    bias.fetch(p, row, column);
  }

  template <bool kToBytes>
  __device__ __forceinline__ void store(const NormProblem& p, const Offsets<kRoles>& row,
                                        float mean, float inverseDeviation) {
    if (p.places[kSum].data != nullptr) {
      Floats<kWidth>::store(p.places[kSum], row[kSum] + column[kSum], values);
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] = (values[i] - mean) * inverseDeviation;
    scale.applyTo(p, values, [](float a, float b) { return a * b; });
    bias.applyTo(p, values, Add{});
    if constexpr (kToBytes) {
      p.storeBytes(row[kOutput] + column[kOutput], values);
    } else {
      Floats<kWidth>::store(p.places[kOutput], row[kOutput] + column[kOutput], values);
    }
  }
};

template <int kWidth, bool kToBytes>
__global__ void __launch_bounds__(kMaxTeamBlock)
    normalizeRows(const __grid_constant__ NormProblem p) {
  const uint32_t length = p.teams.row() < p.rows.count ? p.columns.count : 0;
  const Offsets<kRoles> row = p.rowAt(p.teams.row());
  const auto indexOf = [&](int k) { return p.teams.member() + k * p.teams.size(); };
  beginKernel();

  Piece<kWidth> held[kHeld<kWidth>];
#pragma unroll
  for (int k = 0; k < kHeld<kWidth>; ++k) {
    if (indexOf(k) < length) held[k].fetch(p, row, indexOf(k));
  }
  const auto forEachHeld = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < kHeld<kWidth>; ++k) {
      if (indexOf(k) < length) visit(held[k]);
    }
  };
  const auto forEachOther = [&](auto visit) {
    for (uint32_t index = indexOf(kHeld<kWidth>); index < length; index += p.teams.size()) {
      Piece<kWidth> piece;
      piece.fetch(p, row, index);
      piece.unpack(p);
      visit(piece);
    }
  };
  const auto average = [&](auto term) {
    float sum = 0;
    const auto add = [&](const Piece<kWidth>& piece) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sum += term(piece.values[i]);
    };
    forEachHeld(add);
    forEachOther(add);
    return p.teams.combined(sum, Add{}) * p.inverseLength;
  };

  forEachHeld([&](Piece<kWidth>& piece) { piece.unpack(p); });
  forEachHeld([&](Piece<kWidth>& piece) { piece.fetchAffine(p, row); });
  const float mean = p.subtractMean ? average([](float x) { return x; }) : 0;
  const float variance = average([mean](float x) { return (x - mean) * (x - mean); });
  const float inverseDeviation = rsqrtf(variance + p.epsilon);
  if constexpr (kToBytes) p.bytes.reportUnlessFinite(variance);
  forEachHeld([&](Piece<kWidth>& piece) {
    piece.template store<kToBytes>(p, row, mean, inverseDeviation);
  });
  forEachOther([&](Piece<kWidth>& piece) {
    piece.fetchAffine(p, row);
    piece.template store<kToBytes>(p, row, mean, inverseDeviation);
  });
}

constexpr int kMostLanePacks = 4;

// A network's weights push the coefficients out of the cache between two runs. The first block asks
// for them while the earlier kernel finishes.
__device__ __forceinline__ void prefetch(const Place& place, int32_t offset) {
  if (place.data == nullptr) return;
  const int64_t bytes = int64_t{offset} * (hasSixteenBits(place.type) ? 2 : 4);
  asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(place.data) + bytes));
}

// For rows of one type, each in one run of memory and short enough for a warp. With nothing else to
// decide, it needs so few registers that a multiprocessor has dozens of rows in flight, and so few
// instructions that a small step ends a microsecond sooner.
template <ElementType kType, int kLanePacks, bool kToBytes>
__global__ void __launch_bounds__(kBlockThreads, hasSixteenBits(kType) ? 8 : 6)
    normalizeShortRows(const __grid_constant__ NormProblem p) {
  const uint32_t lanes = 1U << p.laneShift;
  const uint32_t lane = threadIdx.x & (lanes - 1);
  const Offsets<kRoles> row = p.rowAt(threadInGrid() >> p.laneShift);
  const uint32_t length = threadInGrid() >> p.laneShift < p.rows.count ? p.columns.count : 0;
  const auto has = [&](int k) { return lane + k * lanes < length; };
  const auto offsetOf = [&](Role role, int k) {
    return row[role] + static_cast<int32_t>(lane + k * lanes) * kPackSize;
  };
  releaseNextKernel();
  for (int k = 0; blockIdx.x == 0 && k < kLanePacks && has(k); ++k) {
    prefetch(p.places[kScale], offsetOf(kScale, k));
    prefetch(p.places[kBias], offsetOf(kBias, k));
  }
  waitForEarlierKernels();

  float values[kLanePacks][kPackSize] = {};
  const auto addRow = [&](Role role) {
    Floats<kPackSize> stored[kLanePacks] = {};
#pragma unroll
    for (int k = 0; k < kLanePacks; ++k) {
      if (has(k)) stored[k].fetch({p.places[role].data, kType}, offsetOf(role, k));
    }
#pragma unroll
    for (int k = 0; k < kLanePacks; ++k) addWeighted(values[k], stored[k], kType, 1);
  };
  const auto average = [&](auto term) {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < kLanePacks; ++k) {
      if (!has(k)) break;
#pragma unroll
      for (const float value : values[k]) sum += term(value);
    }
    for (uint32_t step = 1; step < lanes; step *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, step);
    return sum * p.inverseLength;
  };
  addRow(kInput);
  if (p.places[kResidual].data != nullptr) addRow(kResidual);
  const float mean = p.subtractMean ? average([](float x) { return x; }) : 0;
  const float variance = average([mean](float x) { return (x - mean) * (x - mean); });
  const float inverseDeviation = rsqrtf(variance + p.epsilon);
  if constexpr (kToBytes) p.bytes.reportUnlessFinite(variance);
#pragma unroll
  for (int k = 0; k < kLanePacks; ++k) {
    if (!has(k)) break;
    if (p.places[kSum].data != nullptr) {
      storePack(p.places[kSum].data, kType, offsetOf(kSum, k), values[k]);
    }
    float scale[kPackSize] = {1, 1, 1, 1, 1, 1, 1, 1};
    float results[kPackSize] = {};
    if (p.places[kScale].data != nullptr) {
      loadPack(p.places[kScale].data, ElementType::Float32, offsetOf(kScale, k), scale);
    }
    if (p.places[kBias].data != nullptr) {
      loadPack(p.places[kBias].data, ElementType::Float32, offsetOf(kBias, k), results);
    }
#pragma unroll
    for (int i = 0; i < kPackSize; ++i)
      results[i] += (values[k][i] - mean) * inverseDeviation * scale[i];
    if constexpr (kToBytes) {
      p.storeBytes(offsetOf(kOutput, k), results);
    } else {
      storePack(p.places[kOutput].data, kType, offsetOf(kOutput, k), results);
    }
  }
}

// For a problem in packs.
bool suitsShortRows(const NormProblem& p) {
  bool suits = p.columns.innerAxes == 0 && p.columns.count > 0 &&
               p.columns.count <= kMostLanePacks * kWarpThreads;
  for (int role = 0; role < kRoles; ++role) {
    const Place& place = p.places[role];
    if (place.data == nullptr) continue;
    const bool isOneRun = p.columns.count == 1 || p.columns.slowestStrides[role] == kPackSize;
    const ElementType type =
        role == kScale || role == kBias ? ElementType::Float32 : p.places[kInput].type;
    const bool quantizes = type == ElementType::Float16 && holdsBytes(place.type);
    suits &= isOneRun && (place.type == type || quantizes);
  }
  return suits;
}

template <ElementType kType, bool kToBytes = false>
auto shortRowKernel(uint32_t lanePacks) {
  constexpr void (*kKernels[])(NormProblem) = {
      normalizeShortRows<kType, 1, kToBytes>, normalizeShortRows<kType, 2, kToBytes>,
      normalizeShortRows<kType, 3, kToBytes>, normalizeShortRows<kType, 4, kToBytes>};
  return kKernels[lanePacks - 1];
}

}  // namespace

cudaError_t layerNorm(const Gpu& gpu, cudaStream_t stream, const LayerNormOperands& operands,
                      int firstAxis, float epsilon, bool subtractMean) {
  const auto& [input, residual, scale, bias, output, sum, inputRows, quantizing] = operands;
  Views<kRoles> views{input, residual, scale, bias, output, sum};
  const uint32_t axes = ~0U << firstAxis;
  const bool toBytes = holdsBytes(output.type);
  const int packed = packAxis(input, residual, scale, bias, toBytes ? TensorView() : output, sum);
  const bool inPacks = packed >= firstAxis && (!toBytes || movesBytesBy(output, packed, kPackSize));
  if (inPacks) groupAlong(views, packed, kPackSize);

  NormProblem problem;
  for (int role = 0; role < kRoles; ++role) problem.places[role] = placeOf(views[role]);
  problem.rows = walkOver(onlyAlong(views, ~axes));
  problem.columns = walkOver(onlyAlong(views, axes));
  problem.teams = teamsFor(input, axes, problem.rows.count, problem.columns.count,
                           inPacks ? kHeld<kPackSize> : kHeld<1>, inPacks ? kPackSize : 1);
  problem.inverseLength = 1 / static_cast<float>(countAlong(input, axes));
  problem.epsilon = epsilon;
  problem.subtractMean = subtractMean;
  problem.inputRows = inputRows;
  problem.bytes = ByteStore::of(quantizing);
  problem.inputPitch = static_cast<int32_t>(input.strides[0]);
  if (inPacks && suitsShortRows(problem)) {
    // Few rows take as many lanes as they can use. Four at least read two whole sectors.
    constexpr int64_t kPacksThatFill = 512;  // a multiprocessor
    const uint32_t packs = problem.columns.count;
    const bool fills = int64_t{problem.rows.count} * packs >= kPacksThatFill * gpu.multiprocessors;
    const uint32_t lanes = fills ? (packs + kMostLanePacks - 1) / kMostLanePacks : packs;
    problem.laneShift = std::clamp(ceilLog2(lanes), 2, 5);
    const uint32_t lanePacks = ((packs - 1) >> problem.laneShift) + 1;
    auto kernel = withFloatType(
        input.type, [&](auto type) { return shortRowKernel<decltype(type)::value>(lanePacks); });
    if (toBytes) kernel = shortRowKernel<ElementType::Float16, true>(lanePacks);
    return launch(gpu, stream, threadForEach(int64_t{problem.rows.count} << problem.laneShift),
                  kernel, problem);
  }
  auto kernel = inPacks ? normalizeRows<kPackSize, false> : normalizeRows<1, false>;
  if (toBytes) kernel = inPacks ? normalizeRows<kPackSize, true> : normalizeRows<1, true>;
  return launch(gpu, stream, problem.teams.launchShape(), kernel, problem);
}

}  // namespace saker::kernels
