// FP8: its rounding against a table of its numbers, and calibrated plans against float32.
#include "core/float8.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "calibrate/calibrate.hpp"
#include "graph/ops/reduction.hpp"
#include "support/errors.hpp"
#include "support/sketch.hpp"

namespace saker::test {
namespace {

// Those from 0 up, in the order of their bits: the steps double at every eighth from the 16th on.
std::vector<float> float8Numbers() {
  std::vector<float> numbers{0};
  float step = 1.0F / 512;
  while (numbers.back() < 448) {
    numbers.push_back(numbers.back() + step);
    if (numbers.size() > 16 && numbers.size() % 8 == 1) step *= 2;
  }
  return numbers;
}

// Each number, the ties between them and what lies beside those, and what is beyond all.
struct Roundings {
  std::vector<float> given{1e9, -INFINITY, NAN, 1e-30};
  std::vector<float> nearest{448, -448, NAN, 0};

  Roundings() {
    const std::vector<float> numbers = float8Numbers();
    for (size_t i = 0; i + 1 < numbers.size(); ++i) {
      const float tie = (numbers[i] + numbers[i + 1]) / 2;
      for (const float sign : {1, -1}) {
        for (const float x :
             {numbers[i], std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 1e9F)})
          given.push_back(sign * x);
        for (const size_t index : {i, i, i + i % 2, i + 1})
          nearest.push_back(sign * numbers[index]);
      }
    }
  }
};

TEST(Float8, TheHostRoundsToTheNearestNumber) {
  const std::vector<float> numbers = float8Numbers();
  ASSERT_EQ(numbers.size(), 127);
  for (uint8_t bits = 0; bits < 127; ++bits) EXPECT_EQ(fromFloat8(bits), numbers[bits]);
  const Roundings roundings;
  std::vector<float> found;
  for (const float x : roundings.given) found.push_back(fromFloat8(toFloat8(x)));
  EXPECT_THAT(found, testing::Pointwise(testing::NanSensitiveFloatEq(), roundings.nearest));
}

class Float8Plans : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string reason = whyUnavailable(configuration(GetParam()));
    if (!reason.empty()) GTEST_SKIP() << reason;
  }
};

TEST_P(Float8Plans, RoundToTheNearestNumberAloneAndInElementwiseWork) {
  const Roundings roundings;
  const Shape shape{std::ssize(roundings.given)};
  const Quantization form = Quantization::float8(1);
  Sketch s;
  const ValueId x = s.input(shape);
  for (const ValueId each : {x, s.apply(Function::Min, {x, s.number(1e6)})})
    s.output(s.add(ops::Dequantize{form}, {s.add(ops::Quantize{form}, {each})}));
  Configuration where = configuration(GetParam());
  where.options.precision = Precision::Fp32;
  for (const HostTensor& found :
       run(s.graph(), {HostTensor::of(shape, roundings.given)}, where).outputs)
    EXPECT_EQ(relativeError(found, HostTensor::of(shape, roundings.nearest)), 0);
}

// One layer of a vision transformer, and a norm after it.
void addTransformer(Sketch& s, int64_t images, int64_t tokens, int64_t width) {
  const int64_t heads = width / 64;
  const auto normalized = [&](ValueId x) {
    return s.add(ops::LayerNorm{-1}, {x, s.random({width}, 0.5F, 1.5F), s.random({width})});
  };
  ValueId x = s.input({images, tokens, width});
  const ValueId all = s.dense(normalized(x), 3 * width);
  const auto part = [&](int64_t index, const Ints& order) {
    const ValueId columns = s.slice(all, 2, index * width, (index + 1) * width);
    return s.transpose(s.reshape(columns, {images, tokens, heads, 64}), order);
  };
  const ValueId scores = s.add(ops::MatMul{}, {part(0, {0, 2, 1, 3}), part(1, {0, 2, 3, 1})});
  const ValueId weights =
      s.add(ops::Softmax{-1}, {s.apply(Function::Mul, {scores, s.number(0.125)})});
  const ValueId mixed = s.add(ops::MatMul{}, {weights, part(2, {0, 2, 1, 3})});
  const ValueId joined = s.reshape(s.transpose(mixed, {0, 2, 1, 3}), {images, tokens, width});
  x = s.apply(Function::Add, {x, s.dense(joined, width)});
  const ValueId hidden = s.apply(Function::Gelu, {s.dense(normalized(x), 2 * width)});
  s.output(normalized(s.apply(Function::Add, {x, s.dense(hidden, width)})));
}

Calibration calibratedFor(Precision precision, const Sketch& s, bool pinsAll,
                          std::optional<double> budget = {}) {
  CompileOptions options;
  for (const SourceLayer& layer : s.graph().layers) {
    if (pinsAll && layer.type == "MatMul") pinLayer(options, s.graph(), layer.name, true);
  }
  uint32_t seed = 0;
  const auto next = [&]() -> std::optional<CalibrationSample> {
    if (seed == 2) return {};
    return CalibrationSample{"", {randomTensor(s.inputs()[0].shape(), ++seed)}};
  };
  return calibrateGraph(s.graph(), options, next, {.budget = budget, .precision = precision});
}

Configuration inEightBits(const std::string& name, Precision precision, const Calibration& found) {
  Configuration where = configuration(name);
  where.options.precision = precision;
  where.options.int8 = std::make_shared<const Int8Scheme>(found.scheme);
  return where;
}

int64_t layersIn(Precision precision, const Plan& plan) {
  return std::ranges::count_if(plan.steps, [&](const Step& step) {
    return step.label == "MatMul" && shownPrecisionOf(step) == precision;
  });
}

TEST_P(Float8Plans, NormsAndAttentionWriteEightBitsThemselves) {
  Sketch s;
  addTransformer(s, 2, 70, 128);
  const HostTensor expected = run(s.graph(), s.inputs(), configuration("cpu")).outputs[0];
  for (const auto& [precision, error] :
       {std::pair(Precision::Fp8, 0.05), {Precision::Int8, 0.02}}) {
    SCOPED_TRACE(nameOf(precision));
    const Calibration found = calibratedFor(precision, s, true);
    const RunResult result = run(s.graph(), s.inputs(), inEightBits(GetParam(), precision, found));
    EXPECT_THAT(relativeError(result.outputs[0], expected),
                testing::AllOf(testing::Gt(error / 10), testing::Lt(error)));
    EXPECT_EQ(layersIn(precision, result.plan), 4);
    if (GetParam() == "cpu") continue;
    EXPECT_THAT(labelsOf(result.plan),
                testing::IsSupersetOf({"NormQuantize", "AttentionQuantize", "NormQuantize"}));
    EXPECT_THAT(labelsOf(result.plan), testing::Not(testing::Contains("Quantize")));
  }
}

// FP8 saturates, which would hide the infinity.
TEST_P(Float8Plans, AnOverflowOfHalfBeforeThemIsNoticed) {
  Sketch s;
  const ValueId large =
      s.add(ops::MatMul{}, {s.input({40, 64}, 0, 1), s.random({64, 64}, 0, 8000)});
  const ValueId x = s.add(ops::LayerNorm{-1}, {large, s.random({64}, 0.5F, 1.5F)});
  s.output(s.dense(x, 48));
  Calibration found = calibratedFor(Precision::Fp8, s, true);
  found.scheme.pinned.begin()->second = false;
  const RunResult result =
      run(s.graph(), s.inputs(), inEightBits(GetParam(), Precision::Fp8, found));
  EXPECT_EQ(layersIn(Precision::Fp8, result.plan), 1);
  const HostTensor expected = run(s.graph(), s.inputs(), configuration("cpu")).outputs[0];
  EXPECT_LT(relativeError(result.outputs[0], expected), 0.08);
}

INSTANTIATE_TEST_SUITE_P(On, Float8Plans, testing::Values("cpu", "planned_fp16", "cuda_fp16"),
                         [](const auto& each) { return each.param; });

TEST(Float8, AGpuTakesOnlyLayersWithMuchWorkAndOnlyIfItHasFp8) {
  Sketch small;
  addTransformer(small, 1, 16, 384);
  const Calibration found = calibratedFor(Precision::Fp8, small, false);
  const auto layersOf = [&](int64_t images, const std::string& name, int architecture) {
    Sketch s;
    addTransformer(s, images, 16, 384);
    Configuration where = inEightBits(name, Precision::Fp8, found);
    where.options.architecture = architecture;
    return layersIn(Precision::Fp8,
                    makeEngine(s.graph(), where)->plan(keyFor(s.graph(), s.inputs())));
  };
  EXPECT_EQ(layersOf(1, "cpu", 90), 4);
  EXPECT_EQ(layersOf(1, "planned_fp16", 90), 0);
  EXPECT_EQ(layersOf(900, "planned_fp16", 89), 4);
  EXPECT_EQ(layersOf(900, "planned_fp16", 86), 0);
}

TEST(Float8, WhatStaysInFloatAgainstAWishIsNamed) {
  const auto unmetAt = [](int64_t width, bool pinsAll) {
    Sketch s;
    s.output(s.dense(s.dense(s.input({1, 16, 64}), 64), width));
    const Configuration where =
        inEightBits("planned_fp16", Precision::Fp8, calibratedFor(Precision::Fp8, s, pinsAll));
    const Plan plan = makeEngine(s.graph(), where)->plan(keyFor(s.graph(), s.inputs()));
    return unmetWishesOf(plan, where.options, s.graph());
  };
  EXPECT_THAT(unmetAt(64, true), testing::IsEmpty());
  EXPECT_THAT(unmetAt(8, true), testing::ElementsAre(testing::HasSubstr("is pinned to fp8")));
  EXPECT_THAT(unmetAt(64, false), testing::ElementsAre(testing::HasSubstr("no layer gains")));
}

TEST(Float8, ABudgetKeepsTheWorstLayersInFloat) {
  Sketch s;
  addTransformer(s, 1, 16, 384);
  constexpr double kBudget = 0.025;
  const Calibration found = calibratedFor(Precision::Fp8, s, false, kBudget);
  EXPECT_GT(found.errorOfAll, kBudget);
  const RunResult result = run(s.graph(), s.inputs(), inEightBits("cpu", Precision::Fp8, found));
  EXPECT_THAT(layersIn(Precision::Fp8, result.plan), testing::AnyOf(1, 2, 3));
  const HostTensor expected = run(s.graph(), s.inputs(), configuration("cpu")).outputs[0];
  EXPECT_LT(relativeError(result.outputs[0], expected), 1.1 * kBudget);
  EXPECT_THAT(errorOf([&] { calibratedFor(Precision::Fp16, s, false); }),
              testing::HasSubstr("int8 or fp8"));
}

}  // namespace
}  // namespace saker::test
