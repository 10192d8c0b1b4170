// Every variant of the kernels for a perceptron, against a plain loop for each layer.
#include "kernels/mlp.hpp"

#include <array>
#include <numeric>
#include <span>

#include "examples.hpp"

namespace saker::kernels {
namespace {

enum class Norm : uint8_t { None, Layer, RootMeanSquare };

struct MlpCase {
  const char* name;
  int rows;
  int inputs;
  int hidden;
  int outputs;
  Activation first;
  Activation second;
  Norm norm;
  Residual residual;
  Storage storage = {};
  bool bias = true;          // and the norm's coefficients
  bool showsHidden = false;  // and the residual is the first layer's
};

void PrintTo(const MlpCase& c, std::ostream* out) { *out << c.name; }

// clang-format off
std::vector<MlpCase> mlpCases() {
  using enum Activation;
  return {
    {"one_row", 1, 8, 5, 8, Relu, None, Norm::None, Residual::None},
    {"narrow", 333, 24, 88, 40, HardSwish, Relu, Norm::Layer, Residual::Before, kSlice},
    {"usual", 257, 96, 384, 96, Gelu, None, Norm::Layer, Residual::Before},
    {"odd_hidden", 130, 72, 301, 120, Silu, LeakyRelu, Norm::RootMeanSquare, Residual::None, kSlice, false},
    {"wide_inputs", 95, 184, 33, 128, Clip, Silu, Norm::None, Residual::Before},
    {"wide_outputs", 211, 40, 64, 136, GeluTanh, Clip, Norm::Layer, Residual::None, {}, false},
    {"shown", 411, 64, 256, 64, Relu, Relu, Norm::None, Residual::Before, {}, true, true},
    {"shown_unevenly", 333, 136, 296, 104, Silu, None, Norm::None, Residual::Before, kSlice, false, true},
    {"shown_alone", 70, 24, 40, 16, Clip, Gelu, Norm::None, Residual::None, kSlice, true, true},
    {"widest", 143, 192, 416, 192, Gelu, None, Norm::Layer, Residual::Before, kSlice},
  };
}
// clang-format on

constexpr float kNormEpsilon = 1e-5F;

std::vector<MlpCase> mlpCasesInBFloat() {
  std::vector<MlpCase> all = mlpCases();
  for (MlpCase& c : all) c.storage.type = ElementType::BFloat16;
  return all;
}

struct MlpExample {
  explicit MlpExample(const MlpCase& c)
      : c(c),
        layers{
            layerOf(c.inputs, c.hidden, c.first, c.showsHidden ? c.residual : Residual::None),
            layerOf(c.hidden, c.outputs, c.second, c.showsHidden ? Residual::None : c.residual)} {}

  Case layerOf(int inputs, int outputs, Activation activation, Residual residual) const {
    return {.name = c.name,
            .batch = c.rows,
            .inputChannels = inputs,
            .outputChannels = outputs,
            .sizes = {1},
            .taps = {1},
            .activation = activation,
            .residual = residual,
            .input = c.storage,
            .output = c.storage,
            .bias = c.bias};
  }

  MlpProblem problem() const {
    const int pitch = c.outputs + c.storage.gap;
    const int hiddenPitch = c.hidden + c.storage.gap;
    return {c.rows,
            c.inputs,
            c.hidden,
            c.outputs,
            c.inputs + c.storage.gap,
            pitch,
            c.showsHidden ? hiddenPitch : pitch,
            {c.first, c.second},
            false,
            c.showsHidden,
            hiddenPitch,
            c.storage.type};
  }

  float rounded(double value) const {
    const auto single = static_cast<float>(value);
    return first.input.isBFloat() ? fromBFloat16(toBFloat16(single))
                                  : fromFloat16(toFloat16(single));
  }

  void normalize(std::span<float> row) const {
    const double mean =
        c.norm == Norm::Layer ? std::accumulate(row.begin(), row.end(), 0.0) / c.inputs : 0;
    double squares = 0;
    for (const float x : row) squares += (x - mean) * (x - mean);
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = rounded((row[i] - mean) / std::sqrt(squares / c.inputs + kNormEpsilon) * scale[i] +
                       shift[i]);
  }

  // What lies between the layers is rounded to 16 bits.
  void solve() {
    first.invent();
    second.invent();
    if (c.bias) {
      randomise(scale, 6, 1);
      randomise(shift, 7, 0.25F);
    }
    input = first.input.stored();
    for (size_t row = 0; c.norm != Norm::None && row < static_cast<size_t>(c.rows); ++row)
      normalize(std::span(first.input.values).subspan(row * c.inputs, c.inputs));
    first.solve();
    std::ranges::transform(first.output.values, second.input.values.begin(),
                           [&](float value) { return rounded(value); });
    second.solve();
  }

  const MlpCase& c;
  Case layers[2];
  Example first{layers[0]};
  Example second{layers[1]};
  std::vector<float> scale = std::vector<float>(c.inputs, 1);
  std::vector<float> shift = std::vector<float>(c.inputs, 0);
  std::vector<uint8_t> input;
};

TEST(MlpVariants, ExistFromAmpereOn) {
  for (const MlpCase& c : mlpCases()) {
    const MlpProblem problem = MlpExample(c).problem();
    EXPECT_TRUE(mlpVariants({75, 40, 64 << 10}, problem).empty());
    for (const Gpu& gpu : {kRtx3090, kH100, Gpu{120, 170, 99 << 10}})
      EXPECT_FALSE(mlpVariants(gpu, problem).empty()) << c.name << " on " << gpu.architecture;
  }
}

using Perceptrons = OnGpu<MlpCase>;

TEST_P(Perceptrons, MatchPlainLoops) {
  if (whole.architecture < 80) GTEST_SKIP() << "the kernels need sm_80";
  const MlpCase& c = GetParam();
  MlpExample example(c);
  const bool inBFloat = example.first.input.isBFloat();
  if (inBFloat && whole.architecture != 90) GTEST_SKIP() << "the kernel for BF16 needs sm_90";
  example.solve();
  // Hidden values that round the other way add to the error of a single layer.
  example.second.slack = inBFloat ? 24 : 3;
  const auto input = upload(example.input);
  const HostTensor& shortcut = (c.showsHidden ? example.first : example.second).residual;
  const auto residual = upload(shortcut.stored());
  const std::array coefficients{upload(example.first.bias), upload(example.second.bias),
                                upload(example.scale), upload(example.shift)};
  const auto floats = [&](size_t i) {
    return c.bias ? static_cast<const float*>(coefficients[i].get()) : nullptr;
  };
  const TensorView added =
      shortcut.view.at(c.residual == Residual::None ? nullptr : residual.get());
  for (const Gpu& gpu : {whole, narrow, older}) {
    for (const MlpVariant& variant : mlpVariants(gpu, example.problem())) {
      const auto first = upload(packed(variant.weights[0], example.first.weights));
      const auto second = upload(packed(variant.weights[1], example.second.weights));
      const auto launch = [&](void* hidden, void* output) {
        MlpOperands operands{
            input.get(),
            output,
            {c.norm != Norm::None, c.norm == Norm::Layer, kEpsilon, floats(2), floats(3)},
            {first.get(), second.get()},
            {{floats(0), c.first, kLow, kHigh}, {floats(1), c.second, kLow, kHigh}},
            hidden};
        operands.epilogues[c.showsHidden ? 0 : 1].residual = added;
        if (c.showsHidden && c.residual != Residual::None && c.storage.gap == 0) {
          // As in a plan, the sum overwrites the residual.
          operands.epilogues[0].residual = added.at(hidden);
          EXPECT_EQ(cudaMemcpy(hidden, residual.get(), shortcut.stored().size(), cudaMemcpyDefault),
                    cudaSuccess);
        }
        return variant.launch(operands, nullptr);
      };
      const auto checkOutput = [&](void* hidden) {
        EXPECT_EQ(example.second.faultOf([&](void* output) { return launch(hidden, output); }), "")
            << variant.name;
        return cudaSuccess;
      };
      if (c.showsHidden) {
        EXPECT_EQ(example.first.faultOf(checkOutput), "") << variant.name;
      } else {
        checkOutput(nullptr);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Perceptrons, testing::ValuesIn(mlpCases()),
                         [](const auto& info) { return info.param.name; });
INSTANTIATE_TEST_SUITE_P(Bf16, Perceptrons, testing::ValuesIn(mlpCasesInBFloat()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace saker::kernels
