// Each 8-bit step on its own, with scales that are no round numbers: every backend must be within
// one step of the float reference, and the GPU within one of the CPU.
#include <gtest/gtest.h>

#include <algorithm>

#include "cases/case_folder.hpp"
#include "cpu/cpu.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/spatial.hpp"
#include "support/sketch.hpp"

namespace saker::test {
namespace {

constexpr Quantization kSignedForm{DType::Int8, 0.0083F};
constexpr Quantization kUnsignedForm{DType::UInt8, 0.0041F};
constexpr Quantization kShiftedForm{DType::UInt8, 0.0171F, 117};

int64_t mostStepsApart(const HostTensor& first, const HostTensor& second) {
  const Ints left = first.toInts();
  const Ints right = second.toInts();
  int64_t most = first.shape() == second.shape() ? 0 : INT64_MAX;
  for (size_t i = 0; most < INT64_MAX && i < left.size(); ++i) {
    most = std::max(most, std::abs(left[i] - right[i]));
  }
  return most;
}

class Int8Steps : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string reason = whyUnavailable(configuration(GetParam()));
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  static ValueId narrowInput(Sketch& s, const Shape& shape, const Quantization& form) {
    return s.add(ops::Dequantize{form}, {s.add(ops::Quantize{form}, {s.input(shape)})});
  }

  // Integers times a step for each filter; a product's filters are its columns.
  static ValueId gridWeights(Sketch& s, const Shape& shape) {
    const HostTensor weights = randomTensor(shape, 7, -127.4F, 127.4F);
    const int64_t filters = shape[shape.size() == 2 ? 1 : 0];
    const int64_t length = weights.count() / filters;
    int64_t index = 0;
    for (float& weight : weights.values<float>()) {
      const int64_t filter = shape.size() == 2 ? index++ % filters : index++ / length;
      weight = std::round(weight) * 0.011F / std::sqrt(static_cast<float>(length + filter));
    }
    return s.constant(weights);
  }

  static void check(Sketch& s, ValueId result, const Quantization& form, int int8Layers) {
    s.output(s.add(ops::Quantize{form}, {result}));
    const RunResult found = run(s.graph(), s.inputs(), configuration(GetParam()));
    const HostTensor inFloat = evaluateNodeByNode(s.graph(), s.inputs(), cpu::evaluate).value()[0];
    const HostTensor onCpu = run(s.graph(), s.inputs(), configuration("cpu")).outputs[0];
    EXPECT_LE(mostStepsApart(found.outputs[0], inFloat), 1);
    EXPECT_LE(mostStepsApart(found.outputs[0], onCpu), 1);
    EXPECT_LT(relativeError(found.outputs[0], inFloat), 5e-3);
    EXPECT_TRUE(found.plan.fallbacks.empty());
    const auto isInt8Layer = [](const Step& step) {
      return step.op.is<ops::QuantizedConv>() && shownPrecisionOf(step) == Precision::Int8;
    };
    EXPECT_EQ(std::ranges::count_if(found.plan.steps, isInt8Layer), int8Layers);
  }
};

TEST_P(Int8Steps, Convolutions) {
  struct Form {
    Shape data;
    Shape weights;
    int64_t stride = 1;
    int64_t dilation = 1;
  };
  for (const auto& [data, weights, stride, dilation] :
       {Form{{2, 3, 22, 18}, {32, 3, 7, 7}, 2}, Form{{1, 64, 9, 7}, {48, 64, 3, 3}},
        Form{{3, 40, 5, 5}, {85, 40, 1, 1}}, Form{{1, 32, 11, 11}, {16, 32, 3, 3}, 2, 2}}) {
    for (const Quantization& form : {kSignedForm, kUnsignedForm, kShiftedForm}) {
      SCOPED_TRACE(text(weights, " of ", form.type, " from ", form.zeroPoint));
      Sketch s;
      const Ints pads(2, weights[2] / 2);
      const ops::Conv op{{{stride, stride}, {dilation, dilation}, pads, pads}};
      const Values inputs{narrowInput(s, data, form), gridWeights(s, weights),
                          s.random({weights[0]})};
      check(s, s.add(op, inputs), form, 1);
    }
  }
}

TEST_P(Int8Steps, ActivationsBeforeAndAfterEachKindOfResidual) {
  const std::array<std::optional<Quantization>, 4> residuals{kSignedForm, kUnsignedForm,
                                                             kShiftedForm};
  size_t turn = 0;
#define SAKER_LISTED(name, expression) Function::name,
  for (const Function activation : {SAKER_ACTIVATIONS(SAKER_LISTED)}) {
#undef SAKER_LISTED
    SCOPED_TRACE(nameOf(activation));
    Sketch s;
    const Shape shape{1, 32, 6, 6};
    const std::optional<Quantization>& form = residuals[turn % 4];
    const bool addsFirst = turn++ / 4 % 2 == 0;
    const ValueId residual = form ? narrowInput(s, shape, *form) : s.input(shape);
    ValueId x =
        s.add(ops::Conv{}, {narrowInput(s, shape, kSignedForm), gridWeights(s, {32, 32, 1, 1})});
    if (addsFirst) x = s.apply(Function::Add, {x, residual});
    x = s.apply(activation, {x}, 0.2, 0.6);
    check(s, addsFirst ? x : s.apply(Function::Add, {x, residual}), kShiftedForm, 1);
  }
}

TEST_P(Int8Steps, Products) {
  for (const Shape& shape : {Shape{1, 1100}, Shape{2, 37, 64}}) {
    Sketch s;
    const Values inputs{narrowInput(s, shape, kUnsignedForm), gridWeights(s, {shape.back(), 50})};
    check(s, s.add(ops::MatMul{}, inputs), kSignedForm, 1);
  }
}

TEST_P(Int8Steps, PoolingResizingAndAdding) {
  for (const Quantization& form : {kSignedForm, kUnsignedForm}) {
    Sketch s;
    const ops::Pool pool{ops::Pool::Kind::Max, {3, 3}, {{2, 2}, {}, {1, 1}, {1, 1}}};
    const ValueId x = narrowInput(s, {2, 32, 8, 8}, form);
    const HostTensor twice = HostTensor::of<float>({4}, {1, 1, 2, 2});
    const ValueId y = s.add(ops::Resize{}, {s.add(pool, {x}), kNoValue, s.constant(twice)});
    check(s, s.apply(Function::Add, {x, y}), kShiftedForm, 0);
  }
}

// Half of the products cancel the other half but for 3, after a sum that float32 cannot hold.
TEST_P(Int8Steps, SumsAreExact) {
  constexpr int64_t kDepth = 4096;
  std::vector<float> weights(kDepth * 16, 127);
  std::fill(weights.begin() + kDepth * 8, weights.end(), -127.0F);
  std::fill_n(weights.begin() + (kDepth / 2 - 1) * 16, 16, 3.0F);
  std::fill_n(weights.end() - 16, 16, 0.0F);
  Sketch s;
  const Quantization bytes{DType::UInt8};
  const ValueId x = s.add(ops::Quantize{bytes}, {s.input({2, kDepth}, 300, 400)});
  s.output(s.add(ops::MatMul{}, {s.add(ops::Dequantize{bytes}, {x}),
                                 s.constant(HostTensor::of({kDepth, 16}, weights))}));
  EXPECT_EQ(run(s.graph(), s.inputs(), configuration(GetParam())).outputs[0].toInts(),
            Ints(32, 765));
}

INSTANTIATE_TEST_SUITE_P(On, Int8Steps, testing::Values("cpu", "cuda_fp32", "cuda_fp16"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace saker::test
