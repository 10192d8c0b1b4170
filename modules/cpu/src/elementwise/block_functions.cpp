// Expands the function table into loops, each group of rows for the types that it takes.
#include "elementwise/block_functions.hpp"

#include <cmath>

#include "elementwise/vector_math.hpp"

namespace saker::cpu {
namespace {

// The names that the table's expressions use.
using std::acos, std::acosh, std::asin, std::asinh, std::atan, std::atanh, std::ceil, std::cos,
    std::cosh, std::expm1, std::fabs, std::floor, std::fmod, std::ilogb, std::ldexp, std::log,
    std::log1p, std::nan, std::nearbyint, std::pow, std::sin, std::sinh, std::sqrt, std::tan,
    std::tanh;

template <class T>
[[gnu::always_inline]] inline T exp(T x) {
  return vectorExp(x);
}
template <class T>
[[gnu::always_inline]] inline T erf(T x) {
  return vectorErf(x);
}
template <class T>
T fmin(T x, T y) {
  return x < y || std::isnan(y) ? x : y;
}
template <class T>
T fmax(T x, T y) {
  return x > y || std::isnan(y) ? x : y;
}

// One expression serves every type, so for some a test in it is redundant or a cast changes sign.
// NOLINTBEGIN(misc-redundant-expression,bugprone-macro-parentheses,bugprone-signed-char-misuse)
#define SAKER_ROW(name, expression)                                                        \
  struct name {                                                                            \
    template <class T>                                                                     \
    [[gnu::always_inline]] static auto at(T x, [[maybe_unused]] T y, [[maybe_unused]] T a, \
                                          [[maybe_unused]] T b) {                          \
      return expression;                                                                   \
    }                                                                                      \
  };
namespace rows {
SAKER_SCALAR_FUNCTIONS(SAKER_ROW)

template <>
[[gnu::always_inline]] inline auto Gelu::at(float x, float /*y*/, float /*a*/, float /*b*/) {
  return vectorGelu(x);
}
}  // namespace rows
#undef SAKER_ROW
// NOLINTEND(misc-redundant-expression,bugprone-macro-parentheses,bugprone-signed-char-misuse)

template <class Row, class T, class Result>
[[gnu::always_inline]] inline void applyRow(const Instruction& instruction,
                                            const void* const* operands, void* result,
                                            int64_t count) {
  const auto* x = static_cast<const T*>(operands[0]);
  const auto* y = operands[1] != nullptr ? static_cast<const T*>(operands[1]) : x;
  auto* out = static_cast<Result*>(result);
  const auto a = castValue<T>(instruction.a);
  const auto b = castValue<T>(instruction.b);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<Result>(Row::at(x[i], y[i], a, b));
}

template <class Row, class T, class Result>
SAKER_WIDE_VECTORS void applyWideRow(const Instruction& instruction, const void* const* operands,
                                     void* result, int64_t count) {
  applyRow<Row, T, Result>(instruction, operands, result, count);
}

template <class Row, class T, class Result>
BlockFunction loopOf() {
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, int32_t>) {
    return &applyWideRow<Row, T, Result>;
  } else {
    return &applyRow<Row, T, Result>;
  }
}

template <class T>
void select(const Instruction& /*instruction*/, const void* const* operands, void* result,
            int64_t count) {
  const auto* condition = static_cast<const uint8_t*>(operands[0]);
  const auto* x = static_cast<const T*>(operands[1]);
  const auto* y = static_cast<const T*>(operands[2]);
  auto* out = static_cast<T*>(result);
  for (int64_t i = 0; i < count; ++i) out[i] = condition[i] != 0 ? x[i] : y[i];
}

#define SAKER_MATCH(name, expression) \
  if (function == Function::name) return loopOf<rows::name, T, Result>();

template <class T, class Result = T>
BlockFunction floatFunction(Function function) {
  SAKER_ACTIVATIONS(SAKER_MATCH)
  SAKER_FLOAT_UNARY(SAKER_MATCH)
  SAKER_FLOAT_BINARY(SAKER_MATCH)
  return nullptr;
}

template <class T, class Result = T>
BlockFunction integerFunction(Function function) {
  SAKER_INTEGER_BINARY(SAKER_MATCH)
  return nullptr;
}

template <class T, class Result = bool>
BlockFunction comparison(Function function) {
  SAKER_COMPARISONS(SAKER_MATCH)
  return nullptr;
}

template <class T, class Result = T>
BlockFunction numberFunction(Function function) {
  if (function == Function::Where) return &select<T>;
  SAKER_NUMBER_UNARY(SAKER_MATCH)
  SAKER_NUMBER_BINARY(SAKER_MATCH)
  if (const BlockFunction found = comparison<T>(function)) return found;
  if constexpr (std::is_floating_point_v<T>) {
    return floatFunction<T>(function);
  } else {
    return integerFunction<T>(function);
  }
}

#undef SAKER_MATCH

// Does nothing, and gives false, if a float is a NaN or over 2^30.
template <class From, class To>
SAKER_WIDE_VECTORS bool convertOrdinary(const void* source, void* destination, int64_t count) {
  const auto* in = static_cast<const From*>(source);
  auto* out = static_cast<To*>(destination);
  if constexpr (std::is_same_v<From, float>) {
    // The bits of a magnitude are in its order, with NaNs last.
    int32_t beyond = 0;
#pragma omp simd reduction(| : beyond)
    for (int64_t i = 0; i < count; ++i) {
      beyond |= std::bit_cast<int32_t>(0x1p30F) - (std::bit_cast<int32_t>(in[i]) & INT32_MAX);
    }
    if (beyond < 0) return false;
  }
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<To>(static_cast<int32_t>(in[i]));
  return true;
}

struct Conversion {
  DType from;
  DType to;
  bool (*run)(const void*, void*, int64_t);
};

template <class From, class To>
constexpr Conversion conversion() {
  return {dtypeOf<From>(), dtypeOf<To>(), &convertOrdinary<From, To>};
}

// Those of quantised models.
constexpr Conversion kVectorConversions[] = {
    conversion<float, int32_t>(),  conversion<float, int8_t>(),    conversion<float, uint8_t>(),
    conversion<int32_t, float>(),  conversion<int8_t, float>(),    conversion<uint8_t, float>(),
    conversion<int8_t, int32_t>(), conversion<uint8_t, int32_t>(),
};

}  // namespace

void convertBlock(const void* source, DType from, void* destination, DType to, int64_t count) {
  for (const Conversion& each : kVectorConversions) {
    if (each.from == from && each.to == to && each.run(source, destination, count)) return;
  }
  copyElements(source, Layout::dense(from, {count}), destination, Layout::dense(to, {count}));
}

BlockFunction blockFunction(Function function, DType type) {
  const BlockFunction found = withType(type, [&]<class T>(T) {
    // A bool is a byte of 0 or 1, and the functions that take bools keep it so.
    return numberFunction<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(function);
  });
  require(found != nullptr, "the function ", nameOf(function), " does not take ", type);
  return found;
}

}  // namespace saker::cpu
