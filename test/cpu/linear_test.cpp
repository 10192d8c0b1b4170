// oneDNN picks among many kernels by size, so seeded sizes are checked against the reference.
#include "graph/ops/linear.hpp"

#include <gtest/gtest.h>

#include <random>

#include "cases/case_folder.hpp"
#include "cpu/cpu.hpp"
#include "graph/builder.hpp"
#include "support/harness.hpp"

namespace saker {
namespace {

constexpr uint32_t kTrials = 200;

// One convolution or product with an epilogue. --gtest_random_seed picks other ones.
class Trial {
 public:
  explicit Trial(uint32_t number)
      : random_(number + kTrials * static_cast<uint32_t>(GTEST_FLAG_GET(random_seed))) {
    builder_.beginLayer("trial", "Trial");
  }

  void checkConvolution(bool transposed) {
    const int64_t axes = pick({1, 2, 2, 2, 2, 3});
    const int64_t groups = pick({1, 1, 1, 1, 2, 3, 16, 24});
    const auto perGroup = [&] {
      return groups > 3 ? pick({1, 1, 1, 4}) : pick({1, 3, 8, 16, 17, 40});
    };
    const int64_t channels = perGroup();
    const int64_t filters = perGroup();
    Shape data{pick({1, 1, 2, 3}), groups * channels};
    Shape weights =
        transposed ? Shape{groups * channels, filters} : Shape{groups * filters, channels};
    Window window;
    Ints outputPadding;
    const bool pointwise = pick({0, 0, 0, 1}) != 0;
    for (int64_t axis = 0; axis < axes; ++axis) {
      weights.push_back(pointwise ? 1 : pick({1, 2, 3, 3, axes == 3 ? 3 : 5}));
      window.strides.push_back(pick({1, 1, 1, 2, 2, 3}));
      window.dilations.push_back(pick({1, 1, 1, 1, 2, 4}));
      const int64_t reach = (weights.back() - 1) * window.dilations.back() + 1;
      window.padsBegin.push_back(pick({0, reach / 2, reach / 2, reach - 1, pointwise ? 0 : reach}));
      window.padsEnd.push_back(pick({0, window.padsBegin.back(), reach / 2, reach - 1}));
      outputPadding.push_back(pick({0, 0, window.strides.back() - 1}));
      const int64_t pads = window.padsBegin.back() + window.padsEnd.back();
      const int64_t least = std::max<int64_t>(transposed ? pads - reach + 2 : reach - pads, 1);
      data.push_back(least + pick({0, 1, 2, 4, axes == 3 ? 3 : 9, axes == 3 ? 1 : 20}));
    }
    const Op op = transposed ? Op(ops::ConvTranspose{window, groups, outputPadding})
                             : Op(ops::Conv{window, groups});
    check(op, data, weights, groups * filters);
  }

  // Sizes around Winograd's tiles of 4x4 pixels, its blocks of tiles and its vectors of channels.
  void checkLarge3x3() {
    const auto pads = [&] { return Ints{pick({0, 1, 1, 1, 3}), pick({0, 1, 1, 1, 2})}; };
    Window window;
    window.padsBegin = pads();
    window.padsEnd = pads();
    const int64_t channels = pick({16, 17, 24, 67});
    const int64_t filters = pick({16, 19, 32, 49});
    const Shape data{pick({1, 1, 2}), channels, pick({13, 14, 16, 23}), pick({15, 16, 18, 37})};
    check(ops::Conv{window}, data, {filters, channels, 3, 3}, filters);
  }

  void checkProduct() {
    const auto size = [&] { return pick({1, 2, 7, 16, 33, 64, 130}); };
    Shape left{size(), size()};
    Shape right{left[1], size()};
    for (int64_t axes = pick({0, 1, 2, 3}); axes > 0; --axes) {
      const int64_t batch = pick({1, 2, 3});
      left.insert(left.begin(), pick({1, batch, batch}));
      right.insert(right.begin(), pick({1, batch, batch}));
    }
    check(ops::MatMul{}, left, right, right.back());
  }

 private:
  int64_t pick(const Ints& choices) { return choices[random_() % choices.size()]; }

  ValueId operand(const Shape& shape, bool constant) {
    const HostTensor values = test::randomTensor(shape, random_());
    if (constant) return builder_.constant(values);
    inputs_.push_back(values);
    return builder_.addInput(text("input", inputs_.size()), DType::Float32, shape);
  }

  // The residual is the op's own result on other data, so that it lies as the output does.
  void check(const Op& op, const Shape& data, const Shape& weights, int64_t biasSize) {
    SCOPED_TRACE(text(op.key(), " of ", data, " and ", weights));
    Values operands{kNoValue, operand(weights, pick({0, 1, 1}) != 0)};
    if (pick({0, 1, 1}) != 0) operands.push_back(operand({biasSize}, true));
    const auto compute = [&] {
      operands[0] = operand(data, false);
      return builder_.add(op, operands);
    };
    const int64_t residualPlace = pick({0, 1, 2});
    const ValueId residual = residualPlace > 0 ? compute() : kNoValue;
    ValueId result = compute();
    if (residualPlace == 1) result = builder_.apply(Function::Add, {result, residual});
    if (pick({0, 1, 1}) != 0) {
      result =
          builder_.apply(pick({0, 1}) != 0 ? Function::LeakyRelu : Function::Silu, {result}, 0.25);
    }
    if (residualPlace == 2) result = builder_.apply(Function::Add, {result, residual});
    builder_.nameTensor("result", result);
    builder_.addOutput("result");

    const test::Configuration& configuration = test::configuration("cpu");
    const HostTensor expected = test::evaluateNodeByNode(graph_, inputs_, cpu::evaluate)->front();
    const HostTensor found = test::run(graph_, inputs_, configuration).outputs[0];
    EXPECT_EQ(test::differenceBetween(found, expected, test::toleranceOf(configuration)), "");
  }

  std::mt19937 random_;
  Graph graph_;
  Builder builder_{graph_};
  std::vector<HostTensor> inputs_;
};

TEST(SeededSizes, Convolution) {
  for (uint32_t number = 0; number < kTrials; ++number) Trial(number).checkConvolution(false);
}

TEST(SeededSizes, Large3x3Convolution) {
  for (uint32_t number = 0; number < kTrials / 5; ++number) Trial(number).checkLarge3x3();
}

TEST(SeededSizes, TransposedConvolution) {
  for (uint32_t number = 0; number < kTrials; ++number) Trial(number).checkConvolution(true);
}

TEST(SeededSizes, Product) {
  for (uint32_t number = 0; number < kTrials; ++number) Trial(number).checkProduct();
}

}  // namespace
}  // namespace saker
