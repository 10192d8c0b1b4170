// Every variant of the kernels for two layers, against a plain loop for each layer.
#include "kernels/layer_pairs.hpp"

#include <set>

#include "examples.hpp"

namespace saker::kernels {
namespace {

// The first layer has the name, and the window of the second is given apart.
struct PairCase {
  Case first;
  std::vector<int> taps;
  int stride = 1;
  int padBefore = -1;
  int padAfter = -1;
  Storage output;
  Activation activation = Activation::Relu;  // of a depthwise layer

  Case second() const {
    const int channels = first.outputChannels;
    return {.name = first.name,
            .batch = first.batch,
            .inputChannels = channels,
            .outputChannels = channels,
            .sizes = outputSizesOf(first),
            .taps = taps,
            .stride = stride,
            .padBefore = padBefore,
            .padAfter = padAfter,
            .groups = channels,
            .activation = activation,
            .output = output,
            .bias = first.bias};
  }
};

void PrintTo(const PairCase& c, std::ostream* out) { *out << c.first.name; }

// clang-format off
std::vector<PairCase> depthwiseCases() {
  using enum Activation;
  return {
    {{"narrow", 2, 16, 96, {23, 19}, {1, 1}, 1, 1, 0, 0, 1, Clip}, {3, 3}, 2, 1, 1, {}, Clip},
    {{"odd_channels", 1, 24, 44, {9, 14}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::None, kSlice}, {3, 3}, 1, 1, 1, kSlice, Silu},
    {{"two_steps", 3, 64, 72, {7, 7}, {1, 1}, 1, 1, 0, 0, 1, Gelu, Residual::None, kSpacedImages}, {5, 5}, 1, 2, 2, kSpacedImages, Mish},
    {{"three_steps", 1, 88, 40, {14, 11}, {1, 1}, 1, 1, 0, 0, 1, Sigmoid}, {5, 5}, 2, 1, 2, kPlanes, None},
    {{"five_steps", 1, 136, 36, {5, 6}, {1, 1}, 1, 1, 0, 0, 1, None, Residual::None, {}, {}, false}, {3, 3}, 1, 0, 0, kSingle},
    {{"eight_steps", 2, 248, 32, {1, 2}, {1, 1}}, {3, 3}, 2, 2, 1},
    {{"window", 2, 24, 64, {15, 17}, {3, 3}, 2, 2, 1, 3, 1, LeakyRelu}, {3, 3}},
    {{"expanding_5x5", 3, 24, 144, {29, 33}, {1, 1}, 1, 1, 0, 0, 1, Silu, Residual::None, kSlice}, {5, 5}, 2, 2, 2, {}, Silu},
    {{"expanding_small_maps", 5, 32, 72, {6, 7}, {1, 1}, 1, 1, 0, 0, 1, HardSwish, Residual::None, kSpacedImages}, {5, 5}, 1, 1, 3, kPlanes, Mish},
    {{"expanding_8_channels", 2, 8, 80, {18, 31}, {1, 1}, 1, 1, 0, 0, 1, Relu}, {3, 3}, 1, 1, 1},
    {{"stem", 1, 4, 32, {30, 36}, {3, 3}, 2}, {3, 3}},
  };
}

std::vector<PairCase> stemCases() {
  using enum Activation;
  return {
    {{"colour_7x7", 2, 3, 64, {67, 74}, {7, 7}, 2, 1, 3, 3, 1, Relu, Residual::None, kPlanes}, {3, 3}, 2, 1, 1, kSlice},
    {{"interleaved", 2, 3, 96, {31, 38}, {7, 7}, 2, 1, 2, 3, 1, Clip, Residual::None, kSingle}, {3, 3}, 2, 0, 2},
    {{"unstrided", 3, 3, 24, {13, 22}, {3, 3}, 1, 1, 1, 1, 1, None, Residual::None, kHalfPlanes, {}, false}, {2, 2}, 2, 0, 1},
    {{"strided_3x3", 1, 3, 136, {21, 19}, {3, 3}, 2, 1, 0, 0, 1, Relu, Residual::None, kPlanes}, {3, 2}, 2, 1, 1, kSingle},
    {{"grey", 2, 1, 6, {28, 28}, {5, 5}, 1, 1, 0, 0, 1, Clip, Residual::None, kPlanes}, {2, 2}, 2, 0, 0, kPlanes},
    {{"grey_strided", 1, 1, 40, {26, 35}, {7, 7}, 2, 1, 3, 3, 1, Relu, Residual::None, kHalfPlanes}, {3, 3}, 3, 1, 1},
    {{"two_channels", 1, 2, 16, {9, 41}, {7, 7}, 1, 1, 8, 1, 1, None, Residual::None, kSlice}, {2, 2}, 1, 0, 0},
    {{"four_channels", 2, 4, 32, {17, 12}, {5, 5}, 2, 1, 2, 2, 1, Relu, Residual::None, kSpacedImages}, {3, 3}, 2, 2, 0},
    {{"one_full_strip", 3, 3, 64, {19, 224}, {7, 7}, 2, 1, 3, 3, 1, Relu, Residual::None, kPlanes}, {3, 3}, 2, 1, 1, {ElementType::UInt8}},
    {{"several_strips", 2, 3, 8, {11, 251}, {5, 5}, 1, 1, 2, 2, 1, None, Residual::None, kPlanes}, {3, 3}, 2, 0, 1},
    {{"one_pixel", 1, 3, 8, {3, 2}, {3, 3}, 2, 1, 1, 1, 1, None, Residual::None, kPlanes}, {3, 3}, 2},
  };
}
// clang-format on

struct PairExample {
  explicit PairExample(const PairCase& c) : secondCase(c.second()), first{c.first} {
    first.invent();
    second.invent();
  }

  void solveFirst() {
    first.solve();
    std::ranges::transform(first.output.values, second.input.values.begin(), [&](float value) {
      return type == ElementType::Float16 ? fromFloat16(toFloat16(value)) : value;
    });
  }

  void solveAsMaximum() {
    const std::vector<std::vector<int>> windows = windowsOf(secondCase);
    const size_t plane = second.input.values.size() / secondCase.batch / secondCase.inputChannels;
    for (size_t i = 0; i < second.output.values.size(); ++i) {
      float most = -INFINITY;
      for (const int pixel : windows[i % windows.size()]) {
        if (pixel < 0) continue;
        const float value = second.input.values[i / windows.size() * plane + pixel];
        if (value > most || std::isnan(value)) most = value;
      }
      second.output.values[i] = most;
    }
  }

  // The weights have a channel more than the image, which must be left out.
  PooledStemProblem stemProblem() const {
    return {first.problem(), {first.c.inputChannels + 1, type}, second.problem()};
  }
  std::vector<float> widerWeights() const {
    const auto filter = std::ssize(first.weights) / first.c.outputChannels;
    std::vector<float> wider;
    for (auto from = first.weights.begin(); from != first.weights.end(); from += filter) {
      wider.insert(wider.end(), from, from + filter);
      wider.insert(wider.end(), filter / first.c.inputChannels, 7.0F);
    }
    return wider;
  }

  ElementType type = ElementType::Float16;  // of what lies between the layers
  Case secondCase;
  Example first;
  Example second{secondCase};
};

struct UploadedEpilogue {
  explicit UploadedEpilogue(const Example& layer)
      : bias(upload(layer.bias)),
        epilogue{layer.c.bias ? static_cast<const float*>(bias.get()) : nullptr, layer.c.activation,
                 kLow, kHigh} {}

  std::shared_ptr<void> bias;
  Epilogue epilogue;
};

template <class Variant>
void expectDistinctNames(const std::vector<Variant>& variants) {
  std::set<std::string> names;
  for (const Variant& variant : variants) names.insert(variant.name);
  EXPECT_FALSE(variants.empty());
  EXPECT_EQ(names.size(), variants.size());
}

TEST(LayerPairVariants, ExistWithDistinctNames) {
  for (const PairCase& c : depthwiseCases()) {
    SCOPED_TRACE(c.first.name);
    const PairExample pair(c);
    expectDistinctNames(depthwisePairVariants(kH100, pair.first.problem(), pair.second.problem()));
  }
  for (const PairCase& c : stemCases()) {
    SCOPED_TRACE(c.first.name);
    expectDistinctNames(pooledStemVariants(kH100, PairExample(c).stemProblem()));
  }
}

TEST(LayerPairVariants, RefuseAStemWhoseActivationDoesNotCommuteWithTheMaximum) {
  PairCase c = stemCases().front();
  c.first.activation = Activation::Silu;
  EXPECT_TRUE(pooledStemVariants(kH100, PairExample(c).stemProblem()).empty());
}

TEST(LayerPairVariants, RefusePoolingWindowsThatLieInThePadding) {
  PairCase c = stemCases().front();
  c.padBefore = 3;
  EXPECT_TRUE(pooledStemVariants(kH100, PairExample(c).stemProblem()).empty());
}

using DepthwisePairs = OnGpu<PairCase>;

TEST_P(DepthwisePairs, MatchPlainLoops) {
  PairExample pair(GetParam());
  pair.solveFirst();
  pair.second.solve();
  const auto input = upload(pair.first.input.stored());
  const UploadedEpilogue first(pair.first);
  const UploadedEpilogue second(pair.second);
  const auto variants =
      depthwisePairVariants(whole, pair.first.problem(), pair.second.problem(), kEveryVariant);
  ASSERT_FALSE(variants.empty());
  const auto weights = upload(packed(variants[0].weights, pair.first.weights));
  const auto depthwiseWeights = upload(packed(variants[0].depthwiseWeights, pair.second.weights));
  for (const DepthwisePairVariant& variant : variants) {
    const auto launch = [&](void* output) {
      return variant.launch({input.get(), weights.get(), nullptr, first.epilogue},
                            {nullptr, depthwiseWeights.get(), output, second.epilogue}, nullptr);
    };
    EXPECT_EQ(pair.second.faultOf(launch), "") << variant.name;
  }
}

class PooledStems : public OnGpu<PairCase> {
 protected:
  void check(PairExample& pair) {
    if (whole.architecture != 90) GTEST_SKIP() << "the kernel is for sm_90 alone";
    pair.solveFirst();
    pair.solveAsMaximum();
    // The kernel's float16 may be the next one, which is a fifth of a step away.
    if (pair.second.output.isEightBit()) pair.second.slack = 6;
    const auto input = upload(pair.first.input.stored());
    UploadedEpilogue first(pair.first);
    first.epilogue.outputScale = kOutputStep;
    for (const Gpu& gpu : {whole, narrow}) {
      const auto variants = pooledStemVariants(gpu, pair.stemProblem(), kEveryVariant);
      ASSERT_FALSE(variants.empty());
      const auto weights = upload(packed(variants[0].weights, pair.widerWeights()));
      for (const ConvolutionVariant& variant : variants) {
        const auto launch = [&](void* output) {
          return variant.launch({input.get(), weights.get(), output, first.epilogue}, nullptr);
        };
        EXPECT_EQ(pair.second.faultOf(launch), "") << variant.name;
      }
    }
  }
};

TEST_P(PooledStems, MatchPlainLoops) {
  PairExample pair(GetParam());
  check(pair);
}

TEST_P(PooledStems, PassANanOnToWhatReadsItAloneInBFloat) {
  PairCase c = GetParam();
  c.first = inBFloat(c.first);
  c.output.type = ElementType::BFloat16;
  PairExample pair(c);
  pair.type = ElementType::BFloat16;
  std::vector<float>& image = pair.first.input.values;
  roundToBFloat(image);
  roundToBFloat(pair.first.weights);
  for (size_t i = 200; i < image.size(); i += 1499) image[i] = NAN;
  check(pair);
}

INSTANTIATE_TEST_SUITE_P(, DepthwisePairs, testing::ValuesIn(depthwiseCases()),
                         [](const auto& info) { return info.param.first.name; });
INSTANTIATE_TEST_SUITE_P(, PooledStems, testing::ValuesIn(stemCases()),
                         [](const auto& info) { return info.param.first.name; });

}  // namespace
}  // namespace saker::kernels
