// The CUDA source of a kernel that runs a scalar program over loops of one form.
#include "jit/loop_source.hpp"

#include <bit>

namespace saker::cuda {
namespace {

constexpr std::string_view kPrelude = R"cuda(
using float32 = float;
using float64 = double;
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };

inline float widen(float16 stored) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(stored.bits));
  return value;
}
inline float16 to_float16(float value) {
  float16 stored;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored.bits) : "f"(value));
  return stored;
}
// Masks hold minus infinity in float32, so that is no sign of an overflow.
inline bool isSound(float stored) { return stored < __uint_as_float(0x7f800000); }
inline bool isSound(float16 stored) { return isSound(fabsf(widen(stored))); }
inline float widen(bfloat16 stored) { return __uint_as_float(uint32(stored.bits) << 16); }
inline bfloat16 to_bfloat16(float value) {
  const uint32 bits = __float_as_uint(value);
  return {uint16((value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}
template <class T> int64 saturate(T value) {
  const T limit = T(1ULL << 63);
  return value != value ? 0 : value >= limit ? int64(~0ULL >> 1)
       : value < -limit ? int64(1ULL << 63) : int64(value);
}
template <class T> uint64 saturateUnsigned(T value) {
  const T limit = T(1ULL << 63);
  return value >= 2 * limit ? ~0ULL : value >= limit ? uint64(value) : uint64(saturate(value));
}

inline void releaseNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
inline void waitForEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack { T at[kCount]; };

// Counts are unsigned and offsets signed, of 32 or 64 bits.
template <class Count, class Offset, int kRank, int kOperands>
struct JobOf {
  void* data[kOperands];
  Count firstBlock;
  Count totalSteps;
  struct Axis {
    Count size, steps, multiplier, shift;
    Offset strides[kOperands];
  } axes[kRank];

  // Where step `n` starts: its index on each axis, and its offset in each operand. A step covers
  // `span0` elements of axis 0 and `span1` of axis 1.
  struct Position { Count index[kRank]; Offset offset[kOperands]; };
  __forceinline__ Position locate(Count n, int span0, int span1) const {
    Position position = {};
#pragma unroll
    for (int a = 0; a < kRank; ++a) {
      const Axis& axis = axes[a];
      Count rest = 0;
      if (a + 1 < kRank) {
        if constexpr (sizeof(Count) == 4) rest = (__umulhi(n, axis.multiplier) + n) >> axis.shift;
        else rest = n / axis.steps;
      }
      position.index[a] = (n - rest * axis.steps) * (a == 0 ? span0 : a == 1 ? span1 : 1);
      n = rest;
#pragma unroll
      for (int i = 0; i < kOperands; ++i) {
        position.offset[i] += Offset(position.index[a]) * axis.strides[i];
      }
    }
    return position;
  }

  template <class T>
  __forceinline__ T& element(int operand, const Position& from, int along0, int along1 = 0) const {
    Offset offset = from.offset[operand] + along0 * axes[0].strides[operand];
    if constexpr (kRank > 1) offset += along1 * axes[1].strides[operand];
    return static_cast<T*>(data[operand])[offset];
  }
};

template <class Job, int kCapacity>
struct Jobs {
  Job at[kCapacity];
  __forceinline__ const Job& current() const {
    int job = 0;
#pragma unroll
    for (int i = 1; i < kCapacity; ++i) job += blockIdx.x >= at[i].firstBlock;
    return at[job];
  }
};
)cuda";

// In these bodies a $ stands for the generated statements of each stage, in order.
constexpr std::string_view kDirectBody = R"cuda(
  const Count n = (Count(blockIdx.x) - job.firstBlock) * kThreads + threadIdx.x;
  const auto from = job.locate(n < job.totalSteps ? n : 0, kWidth, 1);
  waitForEarlierKernels();
  if (n >= job.totalSteps) return;
$  Pack<Output, kWidth> results;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) results.at[i] = compute(sound, $);
$)cuda";

constexpr std::string_view kPackedStore =
    "  reinterpret_cast<Pack<Output, kWidth>&>(job.element<Output>(0, from, 0)) = results;\n";
constexpr std::string_view kStridedStore =
    "#pragma unroll\n"
    "  for (int i = 0; i < kWidth; ++i) job.element<Output>(0, from, i) = results.at[i];\n";

constexpr std::string_view kTiledBody = R"cuda(
  const auto from = job.locate(blockIdx.x - job.firstBlock, kTile, kTile);
  const Count left0 = job.axes[0].size - from.index[0];
  const Count left1 = job.axes[1].size - from.index[1];
  const int lane = threadIdx.x % kTile;
  const int firstRow = threadIdx.x / kTile;
$  waitForEarlierKernels();
#pragma unroll
  for (int pass = 0; pass < kTile; pass += kThreads / kTile) {
    const int row = firstRow + pass;
    if (row >= left0 || lane >= left1) continue;
$  }
  __syncthreads();
#pragma unroll
  for (int pass = 0; pass < kTile; pass += kThreads / kTile) {
    const int row = firstRow + pass;
    if (lane < left0 && row < left1) job.element<Output>(0, from, lane, row) = compute(sound, $);
  }
)cuda";

std::string filledIn(std::string_view body, std::initializer_list<std::string> stages) {
  std::string source;
  for (const std::string& stage : stages) {
    const size_t mark = body.find('$');
    source += text(body.substr(0, mark), stage);
    body.remove_prefix(mark + 1);
  }
  return source += body;
}

void appendToList(std::string& list, const std::string& item) {
  list += text(list.empty() ? "" : ", ", item);
}

// As castValue does. The prelude names each type as nameOf does.
std::string converted(std::string value, DType from, DType to) {
  if (from == to) return value;
  if (isStorageOnly(from)) return converted(text("widen(", value, ")"), DType::Float32, to);
  if (isStorageOnly(to)) return text("to_", to, "(float(", value, "))");
  if (isFloat(from) && isInteger(to)) {
    value = text(to == DType::UInt64 ? "saturateUnsigned(" : "saturate(", value, ")");
  }
  return text(to, "(", value, ")");
}

// By its bits, which also spells NaN and the infinities.
std::string literal(double value, DType type) {
  const std::string bits = text("__longlong_as_double(", std::bit_cast<uint64_t>(value), "ULL)");
  return converted(bits, DType::Float64, type);
}

std::string valueOf(const ScalarProgram& program, const Instruction& instruction,
                    const LoopForm& form) {
  const auto& [first, second, third] = instruction.args;
  switch (instruction.function) {
    case Function::Input:
      return converted(text("in", first + 1), form.operands.at(first + 1).type, instruction.type);
    case Function::Literal:
      return literal(instruction.a, instruction.type);
    case Function::Cast:
      return converted(text("v", first), program.code[first].type, instruction.type);
    case Function::Where:
      return text("v", first, " ? v", second, " : v", third);
    default:
      break;
  }
  const DType type = program.code[first].type;
  const int y = arityOf(instruction.function) > 1 ? second : first;
  const std::string attributes =
      isActivation(instruction.function)
          ? text(", a = ", literal(instruction.a, type), ", b = ", literal(instruction.b, type))
          : "";
  return text("[&] { using T = ", type, "; const T x = v", first, ", y = v", y, attributes,
              "; return ", expressionOf(instruction.function), "; }()");
}

std::string computeFunction(const ScalarProgram& program, const LoopForm& form) {
  std::string parameters = "bool& sound";
  std::string checks;
  for (size_t i = 1; i < form.operands.size(); ++i) {
    const DType type = form.operands[i].type;
    appendToList(parameters, text(type, " in", i));
    if (type == DType::Float32 || type == DType::Float16) {
      checks += text("  sound &= isSound(in", i, ");\n");
    }
  }
  std::string source = text("__forceinline__ Output compute(", parameters, ") {\n", checks);
  for (size_t i = 0; i < program.code.size(); ++i) {
    const Instruction& instruction = program.code[i];
    source += text("  const ", instruction.type, " v", i, " = ",
                   valueOf(program, instruction, form), ";\n");
  }
  const std::string result = text("v", program.code.size() - 1);
  return text(source, "  return ", converted(result, program.result().type, form.operands[0].type),
              ";\n}\n");
}

std::string directBody(const LoopForm& form) {
  std::string loads;
  std::string arguments;
  for (size_t i = 1; i < form.operands.size(); ++i) {
    const auto [type, access] = form.operands[i];
    const std::string element = text("job.element<", type, ">(", i, ", from, ");
    const std::string pack = text("Pack<", type, ", kWidth>");
    if (access == Access::Repeated) {
      loads += text("  const ", type, " in", i, " = ", element, "0);\n");
    } else if (access == Access::Packed) {
      loads +=
          text("  const ", pack, " in", i, " = reinterpret_cast<", pack, "&>(", element, "0));\n");
    } else {
      loads +=
          text("  ", pack, " in", i, ";\n#pragma unroll\n  for (int i = 0; i < kWidth; ++i) in", i,
               ".at[i] = ", element, "i);\n");
    }
    appendToList(arguments, text("in", i, access == Access::Repeated ? "" : ".at[i]"));
  }
  const bool storesPacks = form.operands[0].access == Access::Packed;
  return filledIn(kDirectBody,
                  {loads, arguments, std::string(storesPacks ? kPackedStore : kStridedStore)});
}

std::string tiledBody(const LoopForm& form) {
  std::string tiles;
  std::string loads;
  std::string arguments;
  for (size_t i = 1; i < form.operands.size(); ++i) {
    const auto [type, access] = form.operands[i];
    const std::string element = text("job.element<", type, ">(", i, ", from, ");
    if (access != Access::Tiled) {
      appendToList(arguments, element + "lane, row)");
      continue;
    }
    // Rows are an odd number of banks long, so that a column lies in all of them.
    const size_t padding = std::max<size_t>(4 / sizeOf(type), 1);
    tiles += text("  __shared__ ", type, " tile", i, "[kTile][kTile + ", padding, "];\n");
    loads += text("    tile", i, "[row][lane] = ", element, "row, lane);\n");
    appendToList(arguments, text("tile", i, "[lane][row]"));
  }
  return filledIn(kTiledBody, {tiles, loads, arguments});
}

}  // namespace

std::string_view loopPrelude() { return kPrelude; }

std::string loopSource(const ScalarProgram& program, const LoopForm& form, size_t capacity) {
  const int bits = form.wideIndices ? 64 : 32;
  return text("constexpr int kThreads = ", kLoopThreads, ", kTile = ", kTileSize,
              ", kWidth = ", form.width, ";\nusing Output = ", form.operands[0].type,
              ";\nusing Count = uint", bits, ";\nusing Job = JobOf<Count, int", bits, ", ",
              form.rank, ", ", form.operands.size(), ">;\n", computeFunction(program, form),
              "extern \"C\" __global__ void __launch_bounds__(kThreads)\n"
              "run(const __grid_constant__ Jobs<Job, ",
              capacity,
              "> jobs, uint32* notFinite) {\n  releaseNextKernel();\n  bool sound = true;\n"
              "  const Job& job = jobs.current();",
              form.isTiled() ? tiledBody(form) : directBody(form),
              "  if (!sound && notFinite != nullptr) *notFinite = 1;\n}\n");
}

}  // namespace saker::cuda
