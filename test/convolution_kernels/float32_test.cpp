// Float32 on tensor cores must be float32 to its user. Against float64, every variant's error is at
// most twice that of a plain loop of float32 multiply-adds, and what is not finite there is the
// same here.
#include <functional>
#include <map>

#include "examples.hpp"
#include "kernels/attention.hpp"

namespace saker::kernels {
namespace {

constexpr double kMostErrorRatio = 2;

class Random {
 public:
  float normal() { return normal_(engine_); }
  float positive() { return std::abs(normal()); }
  // Between 10^-decades and 10^decades.
  float size(float decades) {
    return std::pow(10.0F, std::uniform_real_distribution(-decades, decades)(engine_));
  }

 private:
  std::mt19937 engine_{7};
  std::normal_distribution<float> normal_;
};

// The factors of each sum's terms, as [row][term] and [column][term].
struct Factors {
  size_t terms;
  std::vector<float> rows;
  std::vector<float> columns;
  float biasSize = 0;

  Factors(size_t rowCount, size_t columnCount, size_t terms, Random& random)
      : terms(terms), rows(rowCount * terms), columns(columnCount * terms) {
    for (float& value : rows) value = random.normal();
    for (float& value : columns) value = random.normal() / std::sqrt(static_cast<float>(terms));
  }

  float& row(size_t index, size_t term) { return rows[index * terms + term]; }
  float& column(size_t index, size_t term) { return columns[index * terms + term]; }

  void scale(const std::function<std::pair<float, float>(size_t term)>& scalesOf) {
    for (size_t term = 0; term < terms; ++term) {
      const auto [ofRows, ofColumns] = scalesOf(term);
      for (size_t i = term; i < rows.size(); i += terms) rows[i] *= ofRows;
      for (size_t i = term; i < columns.size(); i += terms) columns[i] *= ofColumns;
    }
  }
};

using Shaper = std::function<void(Factors&, Random&)>;

void asTheyAre(Factors& /*factors*/, Random& /*random*/) {}

Shaper scaled(float rows, float columns) {
  return [=](Factors& factors, Random& /*random*/) {
    factors.scale([=](size_t /*term*/) { return std::pair(rows, columns); });
  };
}

void unevenChannels(Factors& factors, Random& random) {
  factors.scale([&](size_t /*term*/) { return std::pair(random.size(30), 1.0F); });
}

// The smallest channels matter as much as the largest.
void balancedChannels(Factors& factors, Random& random) {
  factors.scale([&](size_t /*term*/) {
    const float size = random.size(28);
    return std::pair(size, 1 / size);
  });
}

void oneSign(Factors& factors, Random& /*random*/) {
  for (float& value : factors.rows) value = std::abs(value);
  for (float& value : factors.columns) value = std::abs(value);
}

// A plain loop's sum stays small, so it makes hardly any error.
void cancellingNeighbours(Factors& factors, Random& random) {
  for (size_t i = 0; i < factors.rows.size(); i += 2) {
    factors.rows[i + 1] = factors.rows[i] * (1 + 1e-3F * random.normal());
  }
  for (size_t i = 0; i < factors.columns.size(); i += 2)
    factors.columns[i + 1] = -factors.columns[i];
}

void cancellingHalves(Factors& factors, Random& random) {
  for (float& value : factors.rows) value += 1000;
  for (size_t i = 0; i < factors.columns.size(); ++i) {
    const size_t half = factors.terms / 2;
    factors.columns[i] = i % factors.terms < half ? random.positive() : -factors.columns[i - half];
  }
}

void largeBias(Factors& factors, Random& /*random*/) { factors.biasSize = 1e4F; }

void largestRows(Factors& factors, Random& random) {
  scaled(1e36F, 1e-3F)(factors, random);
  for (size_t i = 0; i < factors.rows.size(); i += 37) {
    factors.rows[i] = std::copysign(std::numeric_limits<float>::max(), factors.rows[i]);
  }
}

// Infinities meet each other, zeros, large numbers, and numbers that have no small parts.
void notFinite(Factors& factors, Random& /*random*/) {
  factors.row(1, 2) = std::bit_cast<float>(0x7FFFFFFFU);
  factors.row(2, 1) = std::bit_cast<float>(0x7FC00001U);
  factors.row(5, 3) = factors.row(17, 0) = factors.row(17, factors.terms - 1) = INFINITY;
  factors.row(9, 3) = -INFINITY;
  factors.column(0, 3) = 0;
  factors.column(1, 3) = 2;
  factors.column(2, 3) = 12345.678F;
  factors.column(3, 3) = -INFINITY;
  factors.column(4, 1) = NAN;
}

// What a result should be, what a plain loop makes of it, and the size of its terms.
struct Expected {
  double exact = 0;
  float plain = 0;
  double size = 0;

  void add(float left, float right) {
    const double term = double{left} * right;
    exact += term;
    size += std::abs(term);
    plain = std::fma(left, right, plain);
  }
};

// Each relative to the size of its terms.
struct Errors {
  double squares = 0;
  double largest = 0;

  void add(float found, const Expected& expected) {
    const double error = std::abs(found - expected.exact) / expected.size;
    squares += error * error;
    largest = std::max(largest, error);
  }
};

// Gives the ratio of the errors' root mean squares.
double errorRatio(const std::vector<float>& found, const std::vector<Expected>& expected,
                  double mostRatio) {
  Errors errors;
  Errors plain;
  for (size_t i = 0; i < found.size(); ++i) {
    const float wanted = expected[i].plain;
    if (std::isfinite(wanted) && std::isfinite(found[i])) {
      if (!std::isfinite(expected[i].size)) continue;
      errors.add(found[i], expected[i]);
      plain.add(wanted, expected[i]);
    } else if (found[i] != wanted && !(std::isnan(found[i]) && std::isnan(wanted))) {
      ADD_FAILURE() << "element " << i << " is " << found[i] << ", for " << wanted;
      return INFINITY;
    }
  }
  const double ratio = std::sqrt(errors.squares / plain.squares);
  EXPECT_LE(ratio, mostRatio);
  EXPECT_LE(errors.largest, mostRatio * plain.largest);
  return ratio;
}

std::vector<float> download(const std::shared_ptr<void>& memory, size_t count) {
  std::vector<float> values(count);
  EXPECT_EQ(cudaMemcpy(values.data(), memory.get(), count * sizeof(float), cudaMemcpyDeviceToHost),
            cudaSuccess);
  return values;
}

struct Trial {
  const char* name;
  Shaper shape;
  int channels = 256;
  int taps = 1;  // along the rows, with no padding
  Activation activation = Activation::None;
};

void PrintTo(const Trial& trial, std::ostream* out) { *out << trial.name; }

float activatePlainly(Activation activation, float x) {
  if (activation == Activation::Silu) return x / (1 + std::exp(-x));
  if (activation == Activation::Gelu) return x * (1 + std::erf(x * std::sqrt(0.5F))) / 2;
  return static_cast<float>(activate(activation, x));
}

class Layer {
 public:
  explicit Layer(const Trial& trial)
      : trial_(trial),
        rows_(trial.channels > 10000 ? 20 : 200),
        factors_(rows_ + trial.taps - 1, kFilters * trial.taps, trial.channels, random_) {
    trial.shape(factors_, random_);
    for (float& value : bias_) value = factors_.biasSize * random_.normal();
  }

  std::vector<Expected> expected() const {
    const size_t terms = factors_.terms * trial_.taps;
    std::vector<Expected> all(rows_ * kFilters);
    for (size_t i = 0; i < all.size(); ++i) {
      Expected& sum = all[i];
      const float* row = &factors_.rows[i / kFilters * factors_.terms];
      const float* filter = &factors_.columns[i % kFilters * terms];
      for (size_t term = 0; term < terms; ++term) sum.add(row[term], filter[term]);
      sum.add(bias_[i % kFilters], 1);
      sum.exact = activate(trial_.activation, sum.exact);
      sum.plain = activatePlainly(trial_.activation, sum.plain);
    }
    return all;
  }

  // Calls check(results) for every variant, of which there must be one from sm_80 on.
  template <class Check>
  void run(std::initializer_list<Gpu> gpus, bool tf32, Check check) const {
    for (const Gpu& gpu : gpus) runOn(gpu, tf32, check);
  }

  template <class Check>
  void runOn(const Gpu& gpu, bool tf32, Check check) const {
    const Case c{.batch = 1,
                 .inputChannels = trial_.channels,
                 .outputChannels = kFilters,
                 .sizes = {static_cast<int>(rows_) + trial_.taps - 1},
                 .taps = {trial_.taps},
                 .padBefore = 0,
                 .padAfter = 0,
                 .input = kSingle,
                 .output = kSingle,
                 .tf32 = tf32};
    const auto variants = convolutionVariants(gpu, Example{c}.problem(), kEveryVariant);
    EXPECT_TRUE(gpu.architecture < 80 || !variants.empty());
    const auto input = upload(factors_.rows);
    const auto bias = upload(bias_);
    const size_t count = rows_ * kFilters;
    const auto output = upload(std::vector<float>(count));
    const Epilogue epilogue{static_cast<const float*>(bias.get()), trial_.activation};
    std::map<std::string, std::shared_ptr<void>> packings;
    for (const ConvolutionVariant& variant : variants) {
      SCOPED_TRACE(variant.name);
      std::shared_ptr<void>& weights = packings[variant.weights.form];
      if (!weights) weights = upload(packed(variant.weights, denseWeights()));
      ASSERT_EQ(cudaMemset(output.get(), HostTensor::kPoison, count * sizeof(float)), cudaSuccess);
      ASSERT_EQ(variant.launch({input.get(), weights.get(), output.get(), epilogue}, nullptr),
                cudaSuccess);
      check(download(output, count));
    }
  }

 private:
  static constexpr size_t kFilters = 72;

  std::vector<float> denseWeights() const {
    const size_t taps = trial_.taps;
    const size_t channels = factors_.terms;
    std::vector<float> weights(factors_.columns.size());
    for (size_t i = 0; i < weights.size(); ++i) {
      const size_t filter = i / taps / channels;
      weights[i] = factors_.columns[(filter * taps + i % taps) * channels + i / taps % channels];
    }
    return weights;
  }

  Trial trial_;
  Random random_;
  size_t rows_;
  Factors factors_;
  std::vector<float> bias_ = std::vector<float>(kFilters);
};

const std::vector<Trial>& layerTrials() {
  static const std::vector<Trial> all = {
      {"ordinary", asTheyAre},
      {"few_terms", asTheyAre, 4},
      {"stem", asTheyAre, 4, 9},
      {"window", asTheyAre, 64, 3},
      {"tiny_data", scaled(1e-30F, 1)},
      {"tiny_weights", scaled(1, 1e-30F)},
      {"huge_data", scaled(1e30F, 1)},
      {"huge_weights", scaled(1, 1e30F)},
      {"tiny_by_huge", scaled(1e-30F, 1e30F)},
      {"subnormal_results", scaled(1e-30F, 1e-8F)},
      {"largest_data", largestRows},
      {"uneven_channels", unevenChannels},
      {"few_uneven_channels", unevenChannels, 32},
      {"balanced_channels", balancedChannels},
      {"one_sign", oneSign, 100'000},
      {"few_of_one_sign", oneSign, 32},
      {"cancelling_neighbours", cancellingNeighbours},
      {"cancelling_halves", cancellingHalves},
      {"large_bias", largeBias},
      {"silu", scaled(3, 1), 32, 1, Activation::Silu},
      {"gelu", scaled(3, 1), 32, 1, Activation::Gelu},
      {"gelu_near_zero", scaled(0.1F, 1), 32, 1, Activation::Gelu},
      {"gelu_far_from_zero", scaled(1e10F, 1), 32, 1, Activation::Gelu},
      {"not_finite", notFinite, 40},
      {"not_finite_in_a_window", notFinite, 40, 3},
      {"not_finite_in_a_stem", notFinite, 4, 3},
      {"not_finite_before_relu", notFinite, 40, 1, Activation::Relu},
      {"not_finite_before_gelu", notFinite, 40, 1, Activation::Gelu},
      {"not_finite_before_silu", notFinite, 40, 1, Activation::Silu},
  };
  return all;
}

using Float32Layers = OnGpu<Trial>;

TEST_P(Float32Layers, AreAsExactAsAPlainLoop) {
  const Layer layer(GetParam());
  const std::vector<Expected> expected = layer.expected();
  double worst = 0;
  layer.run({whole, older}, false, [&](const std::vector<float>& found) {
    worst = std::max(worst, errorRatio(found, expected, kMostErrorRatio));
  });
  RecordProperty("error_ratio", std::to_string(worst));
}

INSTANTIATE_TEST_SUITE_P(, Float32Layers, testing::ValuesIn(layerTrials()),
                         [](const auto& info) { return info.param.name; });

using Tf32Layers = OnGpu<Trial>;

// Dropping the low bits in place of rounding would make every sum of one sign too small.
TEST_F(Tf32Layers, RoundTheirOperands) {
  const Layer layer({"", oneSign});
  const std::vector<Expected> expected = layer.expected();
  layer.run({whole, older}, true, [&](const std::vector<float>& found) {
    double drift = 0;
    for (size_t i = 0; i < found.size(); ++i) drift += found[i] / expected[i].exact - 1;
    EXPECT_LT(std::abs(drift) / static_cast<double>(found.size()), 5e-5);
  });
}

TEST_F(Tf32Layers, PassOnWhatIsNotFinite) {
  constexpr double kCoarserThanFloat32 = 1 << 15;
  for (const Trial& trial : {Trial{"", notFinite, 40}, Trial{"", notFinite, 4, 3}}) {
    const Layer layer(trial);
    const std::vector<Expected> expected = layer.expected();
    layer.run({whole, older}, true, [&](const std::vector<float>& found) {
      errorRatio(found, expected, kCoarserThanFloat32);
    });
  }
}

TEST(SplitWeights, AddUpExactly) {
  const Case pointwise{.batch = 1,
                       .inputChannels = 32,
                       .outputChannels = 16,
                       .sizes = {64},
                       .taps = {1},
                       .input = kSingle,
                       .output = kSingle};
  const auto variants = convolutionVariants(kH100, Example{pointwise}.problem(), kEveryVariant);
  const auto split = std::ranges::find_if(
      variants, [](const auto& variant) { return variant.name.starts_with("wgmma_split"); });
  ASSERT_NE(split, variants.end());
  Random random;
  std::vector<float> weights(size_t{32} * 16);
  std::vector<uint16_t> parts(split->weights.bytes / 2);
  for (size_t i = 0; i < weights.size(); ++i) {
    const float weight = i == 0 ? std::numeric_limits<float>::max() : random.size(32);
    weights[i] = i % 2 == 0 ? weight : -weight;
    split->weights.pack(weights.data(), parts.data());
    double sum = 0;
    for (const uint16_t part : parts) sum += std::bit_cast<float>(uint32_t{part} << 16);
    ASSERT_EQ(sum, std::exchange(weights[i], 0));
  }
}

// One head. The trial shapes the queries and keys, or the values.
struct HeadTrial {
  const char* name;
  Shaper shapeScores;
  Shaper shapeValues = asTheyAre;  // as the rows
  size_t width = 64;
  size_t keys = 197;
};

void PrintTo(const HeadTrial& trial, std::ostream* out) { *out << trial.name; }

template <class Real>
std::vector<Real> softmaxOf(std::vector<Real> scores) {
  Real peak = -INFINITY;
  for (const Real score : scores) peak = std::fmax(peak, score);
  Real total = 0;
  for (Real& score : scores) {
    score = std::exp(score - peak);
    total += score;
  }
  for (Real& score : scores) score /= total;
  return scores;
}

std::vector<Expected> attend(Factors& scores, Factors& values, float scale) {
  const size_t width = scores.terms;
  const size_t keys = scores.columns.size() / width;
  std::vector<Expected> all(scores.rows.size());
  for (size_t query = 0; query < all.size() / width; ++query) {
    std::vector<double> exact(keys);
    std::vector<float> plain(keys);
    for (size_t key = 0; key < keys; ++key) {
      Expected sum;
      for (size_t i = 0; i < width; ++i) sum.add(scores.row(query, i), scores.column(key, i));
      exact[key] = sum.exact * scale;
      plain[key] = sum.plain * scale;
    }
    exact = softmaxOf(exact);
    plain = softmaxOf(plain);
    for (size_t i = 0; i < keys * width; ++i) {
      Expected& result = all[query * width + i % width];
      result.exact += exact[i / width] * values.rows[i];
      result.size += std::abs(exact[i / width] * values.rows[i]);
      result.plain = std::fma(plain[i / width], values.rows[i], result.plain);
    }
  }
  return all;
}

void notFiniteScores(Factors& factors, Random& /*random*/) {
  factors.row(1, 2) = NAN;
  factors.row(5, 3) = INFINITY;
  factors.column(7, 9) = -INFINITY;  // which hides that key from half of the queries
}

const std::vector<HeadTrial>& headTrials() {
  static const std::vector<HeadTrial> all = {
      {"ordinary", asTheyAre},
      {"narrow", asTheyAre, asTheyAre, 24, 49},
      {"wide", asTheyAre, asTheyAre, 104},
      {"sharp", scaled(10, 1)},
      {"tiny_queries", scaled(1e-30F, 1e30F)},
      {"tiny_keys", scaled(1e30F, 1e-30F)},
      {"tiny_values", asTheyAre, scaled(1e-30F, 1)},
      {"huge_values", asTheyAre, scaled(1e30F, 1)},
      {"uneven_channels", balancedChannels, unevenChannels},
      {"one_sign", asTheyAre, oneSign, 16, 100'000},
      {"cancelling_neighbours", cancellingNeighbours},
      {"not_finite_scores", notFiniteScores},
      {"not_finite_values", asTheyAre, notFinite},
  };
  return all;
}

using Float32Attention = OnGpu<HeadTrial>;

TEST_P(Float32Attention, IsAsExactAsAPlainLoop) {
  constexpr float kScale = 1.3F;
  const HeadTrial& trial = GetParam();
  const size_t queries = trial.keys > 10000 ? 20 : 70;
  Random random;
  Factors scores(queries, trial.keys, trial.width, random);
  Factors values(trial.keys, 8, trial.width, random);
  trial.shapeScores(scores, random);
  trial.shapeValues(values, random);
  const std::vector<Expected> expected = attend(scores, values, kScale);

  const auto viewOf = [&](const std::shared_ptr<void>& memory, size_t rows) {
    const auto width = static_cast<int64_t>(trial.width);
    return TensorView{memory.get(),
                      ElementType::Float32,
                      4,
                      {1, 1, static_cast<int64_t>(rows), width},
                      {0, 0, width, 1}};
  };
  const auto query = upload(scores.rows);
  const auto key = upload(scores.columns);
  const auto value = upload(values.rows);
  const auto output = upload(std::vector<float>(expected.size()));
  const AttentionOperands operands{.query = viewOf(query, queries),
                                   .key = viewOf(key, trial.keys),
                                   .value = viewOf(value, trial.keys),
                                   .output = viewOf(output, queries),
                                   .scale = kScale};
  const std::vector<AttentionVariant> variants = attentionVariants(whole, operands);
  if (variants.empty() && whole.architecture != 90) GTEST_SKIP() << "this card has no such kernel";
  ASSERT_FALSE(variants.empty());
  double worst = 0;
  for (const AttentionVariant& variant : variants) {
    SCOPED_TRACE(variant.name);
    ASSERT_EQ(cudaMemset(output.get(), HostTensor::kPoison, expected.size() * sizeof(float)),
              cudaSuccess);
    ASSERT_EQ(variant.launch(operands, nullptr), cudaSuccess);
    worst =
        std::max(worst, errorRatio(download(output, expected.size()), expected, kMostErrorRatio));
  }
  RecordProperty("error_ratio", std::to_string(worst));
}

INSTANTIATE_TEST_SUITE_P(, Float32Attention, testing::ValuesIn(headTrials()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace saker::kernels
