// Every variant of the kernels that take in the step before a convolution: the padding of an
// image's channels, or a norm.
#include <map>

#include "examples.hpp"

namespace saker::kernels {
namespace {

constexpr float kEpsilon = 1e-5F;

// clang-format off
std::vector<Case> imageCases() {
  using enum Activation;
  return {
    {"strided_3x3", 2, 3, 32, {67, 74}, {3, 3}, 2, 1, 1, 1, 1, Silu, Residual::None, kPlanes},
    {"wide_7x7", 1, 3, 72, {31, 38}, {7, 7}, 1, 1, 2, 3, 1, Clip, Residual::None, kSingle, kSlice},
    {"patches", 3, 3, 96, {24, 45}, {4, 4}, 4, 1, 0, 0, 1, None, Residual::None, kHalfPlanes, {}, false},
    {"dilated", 1, 2, 6, {19, 21}, {2, 5}, 3, 2, 5, 1, 1, Mish, Residual::None, kSlice, kPlanes},
    {"volume", 2, 1, 40, {7, 9, 13}, {3, 3, 3}, 1, 1, 1, 1, 1, Relu, Residual::None, kPlanes},
    {"strided_volume", 1, 3, 45, {9, 14, 11}, {2, 5, 3}, 2, 2, 2, 1, 1, Gelu, Residual::None, kPlanes},
    {"twins", 2, 3, 16, {23, 38}, {7, 7}, 1, 1, 3, 3, 1, Relu, Residual::None, kPlanes},
    {"strided_twins", 1, 3, 8, {5, 9, 27}, {2, 3, 3}, 2, 1, 1, 1, 1, Silu, Residual::None, kPlanes},
    {"pointwise", 1, 4, 8, {3, 2}, {1, 1}, 1, 1, 0, 0, 1, HardSwish, Residual::None, kSpacedImages},
  };
}

std::vector<Case> rowCases() {
  using enum Activation;
  return {
    {"short_rows", 2, 24, 40, {37, 1}, {1, 1}},
    {"tokens", 2, 200, 392, {197, 1}, {1, 1}, 1, 1, 0, 0, 1, Gelu, Residual::None, kSlice, kSlice},
    {"long_rows", 1, 1064, 72, {75, 1}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::None, {}, {}, false},
    {"runs_of_tiles", 1, 72, 520, {1100, 1}, {1, 1}, 1, 1, 0, 0, 1, Gelu},
    {"any_results", 1, 96, 131, {300, 1}, {1, 1}, 1, 1, 0, 0, 1, Mish, Residual::None, {}, kPlanes},
  };
}
// clang-format on

void expectResults(const Example& example, const std::vector<uint8_t>& stored,
                   const std::vector<ConvolutionVariant>& variants) {
  const auto input = upload(stored);
  const auto bias = upload(example.bias);
  const Epilogue epilogue{example.c.bias ? static_cast<const float*>(bias.get()) : nullptr,
                          example.c.activation, kLow, kHigh};
  EXPECT_FALSE(variants.empty());
  std::map<std::string, std::shared_ptr<void>> packings;
  for (const ConvolutionVariant& variant : variants) {
    std::shared_ptr<void>& weights = packings[variant.weights.form];
    if (!weights) weights = upload(packed(variant.weights, example.weights));
    const auto launch = [&](void* output) {
      return variant.launch(
          {input.get(), weights.get(), output, epilogue, false, {input.get(), stored.size()}},
          nullptr);
    };
    EXPECT_EQ(example.faultOf(launch), "") << variant.name;
  }
}

using Stems = OnGpu<Case>;

TEST_P(Stems, MatchAPlainLoop) {
  Example example{GetParam()};
  example.invent();
  example.solve();
  expectResults(example, example.input.stored(),
                stemVariants(whole, example.problem(), {example.c.inputChannels}));
}

TEST_P(Stems, MatchAPlainLoopInBFloat) {
  if (whole.architecture < 80) GTEST_SKIP() << "it needs sm_80";
  const Case c = inBFloat(GetParam());
  Example example{c};
  example.invent();
  roundToBFloat(example.input.values);
  roundToBFloat(example.weights);
  example.solve();
  expectResults(example, example.input.stored(),
                stemVariants(whole, example.problem(), {c.inputChannels, ElementType::BFloat16}));
}

void normalizePixels(const Case& c, bool subtractsMean, std::vector<float>& values) {
  const size_t plane = values.size() / c.batch / c.inputChannels;
  for (size_t pixel = 0; pixel < c.batch * plane; ++pixel) {
    float* first = &values[pixel / plane * c.inputChannels * plane + pixel % plane];
    double mean = 0;
    double variance = 0;
    for (int i = 0; subtractsMean && i < c.inputChannels; ++i) mean += first[i * plane];
    mean /= c.inputChannels;
    for (int i = 0; i < c.inputChannels; ++i) variance += std::pow(first[i * plane] - mean, 2);
    const double deviation = std::sqrt(variance / c.inputChannels + kEpsilon);
    for (int i = 0; i < c.inputChannels; ++i)
      first[i * plane] = static_cast<float>((first[i * plane] - mean) / deviation);
  }
}

using NormalizedRows = OnGpu<Case>;

TEST_P(NormalizedRows, MatchAPlainLoop) {
  for (const bool subtractsMean : {true, false}) {
    Example example{GetParam()};
    example.invent();
    // Centred weights are rounded anew, so they are made small enough for that not to show.
    for (float& weight : example.weights) weight /= 4;
    for (float& value : example.input.values) value = fromFloat16(toFloat16(value + 9));
    const std::vector<uint8_t> stored = example.input.stored();
    normalizePixels(example.c, subtractsMean, example.input.values);
    example.solve();
    ConvolutionProblem problem = example.problem();
    problem.norm = {true, subtractsMean, kEpsilon};
    for (const Gpu& gpu : {whole, narrow})
      expectResults(example, stored, convolutionVariants(gpu, problem, kEveryVariant));
  }
}

TEST(CentredWeights, AddUpToZeroAsFloat16) {
  const Case pointwise{"", 1, 768, 32, {1, 1}, {1, 1}};
  Example example{pointwise};
  example.invent();
  // With one filter, the packing's order does not matter.
  std::fill(example.weights.begin() + pointwise.inputChannels, example.weights.end(), 0.0F);
  ConvolutionProblem problem = example.problem();
  problem.norm.applies = true;
  const std::vector<uint8_t> bytes =
      packed(convolutionVariants(kH100, problem).at(0).weights, example.weights);
  double sum = 0;
  double magnitude = 0;
  for (size_t i = 0; i < bytes.size(); i += 2) {
    const float weight = fromFloat16(static_cast<uint16_t>(bytes[i] | bytes[i + 1] << 8));
    sum += weight;
    magnitude += std::abs(weight);
  }
  EXPECT_GT(magnitude, 10);
  EXPECT_LE(std::abs(sum), 0x1p-22);
}

INSTANTIATE_TEST_SUITE_P(, Stems, testing::ValuesIn(imageCases()),
                         [](const auto& info) { return info.param.name; });
INSTANTIATE_TEST_SUITE_P(, NormalizedRows, testing::ValuesIn(rowCases()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace saker::kernels
