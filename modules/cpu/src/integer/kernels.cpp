// x86 multiplies bytes only into 16 bits, which two products can overflow. So both operands are
// widened, and vpmaddwd adds each pair of products in 32 bits. The weights stay bytes until they
// are loaded, which costs no time and halves what is read from memory.
#include "integer/kernels.hpp"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace saker::cpu::integer {
namespace {

// Each of these has a vector of Sums, and the Weights that hold a pair for each of its lanes.
#ifdef __aarch64__
struct Neon {
  using Sums = int32x4_t;
  using Floats = float32x4_t;
  struct Weights {
    int16x4_t first;
    int16x4_t second;
  };

  static void load(const int8_t* bytes, Weights& weights) {
    const int16x4_t pairs = vreinterpret_s16_s8(vld1_s8(bytes));
    weights = {vshr_n_s16(vshl_n_s16(pairs, 8), 8), vshr_n_s16(pairs, 8)};
  }
  static void addProducts(const int16_t* pair, const Weights& weights, Sums& sums) {
    sums = vmlal_n_s16(vmlal_n_s16(sums, weights.first, pair[0]), weights.second, pair[1]);
  }
};
#endif

#ifdef __x86_64__
int32_t asOneLane(const int16_t* pair) {
  int32_t lane = 0;
  std::memcpy(&lane, pair, sizeof lane);
  return lane;
}

struct Sse2 {
  using Sums = int32_t __attribute__((vector_size(16)));
  using Floats = float __attribute__((vector_size(16)));
  using Weights = __m128i;

  static void load(const int8_t* bytes, Weights& weights) {
    const __m128i narrow = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes));
    weights = _mm_srai_epi16(_mm_unpacklo_epi8(narrow, narrow), 8);
  }
  static void addProducts(const int16_t* pair, const Weights& weights, Sums& sums) {
    sums += reinterpret_cast<Sums>(_mm_madd_epi16(_mm_set1_epi32(asOneLane(pair)), weights));
  }
};

struct Avx2 {
  using Sums = int32_t __attribute__((vector_size(32)));
  using Floats = float __attribute__((vector_size(32)));
  using Weights = __m256i;

  [[gnu::target("avx2")]] static void load(const int8_t* bytes, Weights& weights) {
    weights = _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)));
  }
  [[gnu::target("avx2")]] static void addProducts(const int16_t* pair, const Weights& weights,
                                                  Sums& sums) {
    sums += reinterpret_cast<Sums>(_mm256_madd_epi16(_mm256_set1_epi32(asOneLane(pair)), weights));
  }
};

struct Avx512 {
  using Sums = int32_t __attribute__((vector_size(64)));
  using Floats = float __attribute__((vector_size(64)));
  using Weights = __m512i;

  [[gnu::target("avx512bw")]] static void load(const int8_t* bytes, Weights& weights) {
    weights = _mm512_cvtepi8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes)));
  }
  [[gnu::target("avx512bw")]] static void addProducts(const int16_t* pair, const Weights& weights,
                                                      Sums& sums) {
    sums += reinterpret_cast<Sums>(_mm512_madd_epi16(_mm512_set1_epi32(asOneLane(pair)), weights));
  }
};
#endif

template <class Instructions>
constexpr int64_t kPanelOf = 2 * sizeof(typename Instructions::Sums) / sizeof(int32_t);

template <class Instructions, int64_t kRows>
void multiplyRows(const PanelProduct& product, int64_t firstRow) {
  constexpr int64_t kPanel = kPanelOf<Instructions>;
  const int64_t depth = product.depth;
  const int16_t* data = product.data + firstRow * depth;
  typename Instructions::Sums totals[kRows][2] = {};
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; k += 2) {
    const int8_t* bytes = product.weights + k * kPanel;
    __builtin_prefetch(bytes + depth * kPanel, 0, 2);  // the next panel comes from memory
    typename Instructions::Weights weights[2];
    Instructions::load(bytes, weights[0]);
    Instructions::load(bytes + kPanel, weights[1]);
#pragma GCC unroll 6
    for (int64_t row = 0; row < kRows; ++row) {
      Instructions::addProducts(data + row * depth + k, weights[0], totals[row][0]);
      Instructions::addProducts(data + row * depth + k, weights[1], totals[row][1]);
    }
  }

  // The last panel may be only partly used.
  float spare[kRows][kPanel];
  float* sums = product.sums + firstRow * product.pitch;
  const bool isFull = product.columns == kPanel;
#pragma GCC unroll 12
  for (int64_t i = 0; i < 2 * kRows; ++i) {
    const auto rounded =
        __builtin_convertvector(totals[i / 2][i % 2], typename Instructions::Floats);
    float* row = isFull ? sums + i / 2 * product.pitch : spare[i / 2];
    std::memcpy(row + i % 2 * kPanel / 2, &rounded, sizeof rounded);
  }
  for (int64_t row = 0; !isFull && row < kRows; ++row) {
    std::copy_n(spare[row], product.columns, sums + row * product.pitch);
  }
}

// Takes kRows at a time, and what is left at once.
template <class Instructions, int64_t kRows = kRowsAtOnce>
void multiplyPanel(const PanelProduct& product, int64_t row = 0) {
  for (; row + kRows <= product.rows; row += kRows) multiplyRows<Instructions, kRows>(product, row);
  if constexpr (kRows > 1) multiplyPanel<Instructions, kRows - 1>(product, row);
}

// All that these call is inlined, and so compiled for their instruction set.
template <class Instructions>
[[gnu::flatten]] void multiplyByBaseline(const PanelProduct& product) {
  multiplyPanel<Instructions>(product);
}

#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx2")]] void multiplyByAvx2(const PanelProduct& product) {
  multiplyPanel<Avx2>(product);
}

[[gnu::flatten, gnu::target("avx512bw")]] void multiplyByAvx512(const PanelProduct& product) {
  multiplyPanel<Avx512>(product);
}
#endif

}  // namespace

const std::vector<Kernel>& kernelsForThisProcessor() {
  static const std::vector<Kernel> kKernels = [] {
    std::vector<Kernel> found;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw")) {
      found.push_back({"AVX512", kPanelOf<Avx512>, multiplyByAvx512});
    }
    if (__builtin_cpu_supports("avx2")) found.push_back({"AVX2", kPanelOf<Avx2>, multiplyByAvx2});
    found.push_back({"SSE2", kPanelOf<Sse2>, multiplyByBaseline<Sse2>});
#elif defined(__aarch64__)
    found.push_back({"NEON", kPanelOf<Neon>, multiplyByBaseline<Neon>});
#endif
    return found;
  }();
  return kKernels;
}

}  // namespace saker::cpu::integer
