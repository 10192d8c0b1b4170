// Calibrated plans: which steps they have, and how near they stay to float32.
#include <gmock/gmock.h>

#include "calibrate/calibrate.hpp"
#include "cpu/cpu.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/weight_rounding.hpp"
#include "support/sketch.hpp"

namespace saker::test {
namespace {

using testing::ElementsAre;
using Steps = std::vector<std::string>;

constexpr double kInt8Error = 0.04;

// The sketch's own input is none of the samples.
Calibration calibrated(const Sketch& sketch, const CompileOptions& options = {},
                       const CalibrationRequest& request = {}) {
  uint32_t seed = 0;
  const auto next = [&]() -> std::optional<CalibrationSample> {
    if (seed == 8) return {};
    return CalibrationSample{"", {randomTensor(sketch.inputs()[0].shape(), ++seed)}};
  };
  return calibrateGraph(sketch.graph(), options, next, request);
}

// Speed is not what these tests are about, so every layer that is not pinned otherwise is INT8.
CompileOptions allInt8(const Sketch& sketch, const std::set<std::string>& inFloat = {}) {
  CompileOptions options;
  for (const SourceLayer& layer : sketch.graph().layers) {
    if (layer.type != "Conv" && layer.type != "MatMul") continue;
    pinLayer(options, sketch.graph(), layer.name, !inFloat.contains(layer.name));
  }
  return options;
}

RunResult runInt8(const Sketch& sketch, const Int8Scheme& scheme, Configuration where) {
  where.options.precision = Precision::Int8;
  where.options.int8 = std::make_shared<const Int8Scheme>(scheme);
  return run(sketch.graph(), sketch.inputs(), where);
}

// Checks the values wherever they can be computed, and gives the CPU's steps as "label output".
Steps checkedSteps(const Sketch& sketch, const std::set<std::string>& inFloat = {}) {
  const Int8Scheme scheme = calibrated(sketch, allInt8(sketch, inFloat)).scheme;
  const RunResult expected = run(sketch.graph(), sketch.inputs(), configuration("cpu"));
  Steps steps;
  for (const char* name : {"cpu", "cpu_unfused", "planned_fp16", "cuda_fp16"}) {
    if (!whyUnavailable(configuration(name)).empty()) continue;
    const RunResult found = runInt8(sketch, scheme, configuration(name));
    for (size_t i = 0; i < found.outputs.size(); ++i) {
      EXPECT_LT(relativeError(found.outputs[i], expected.outputs[i]), kInt8Error) << name;
    }
    EXPECT_TRUE(found.plan.fallbacks.empty()) << name;
    if (!steps.empty()) continue;
    for (const Step& step : found.plan.steps) {
      steps.push_back(text(step.label, " ", step.outputs[0].layout.type));
    }
  }
  return steps;
}

ValueId rectified(Sketch& sketch, ValueId value) { return sketch.apply(Function::Relu, {value}); }

ValueId maxPooled(Sketch& sketch, ValueId value, int64_t stride) {
  const Window window{{stride, stride}, {}, {1, 1}, {1, 1}};
  return sketch.add(ops::Pool{ops::Pool::Kind::Max, {3, 3}, window}, {value});
}

TEST(Int8Plans, ResidualNetworkStaysInEightBitsUpToItsAverage) {
  Sketch s;
  ValueId x = rectified(s, s.conv(s.input({2, 3, 20, 20}), 16, {.kernel = 7, .stride = 2}));
  x = maxPooled(s, x, 2);
  const ValueId shortcut = s.conv(x, 32);
  x = s.conv(rectified(s, s.conv(x, 16, {.kernel = 3})), 32);
  x = rectified(s, s.apply(Function::Add, {x, shortcut}));
  x = rectified(s, s.apply(Function::Add, {s.conv(x, 32, {.kernel = 3}), x}));
  s.output(s.dense(s.add(ops::Reduce{ops::Reduce::Kind::Mean, false}, {x, s.ints({2, 3})}), 10));
  EXPECT_THAT(
      checkedSteps(s),
      ElementsAre("Quantize int8", "Conv uint8", "MaxPool uint8", "Conv uint8", "Conv uint8",
                  "Conv float32", "ReduceMean float32", "Quantize uint8", "MatMul float32"));
}

TEST(Int8Plans, OnAHopperTheFirstLayerReadsTheImageAndWritesEightBits) {
  for (const bool pools : {false, true}) {
    Sketch s;
    const ValueId first = s.conv(s.input({2, 3, 40, 44}), 32, {.kernel = 3, .stride = 2});
    const ValueId x = pools ? maxPooled(s, rectified(s, first), 2) : s.silu(first);
    s.output(s.conv(x, 16, {.kernel = 3}));
    const Int8Scheme scheme = calibrated(s).scheme;
    const HostTensor expected = run(s.graph(), s.inputs(), configuration("cpu")).outputs[0];
    for (const char* name : {"planned_fp16", "cuda_fp16"}) {
      if (!whyUnavailable(configuration(name)).empty()) continue;
      const RunResult found = runInt8(s, scheme, configuration(name));
      EXPECT_THAT(labelsOf(found.plan), ElementsAre(pools ? "ConvPool" : "Stem", "Conv"));
      EXPECT_LT(relativeError(found.outputs[0], expected), kInt8Error) << name;
    }
  }
}

TEST(Int8Plans, AGpuSparesSmallLayersWhereEightBitsWouldBeSlower) {
  const auto int8Steps = [](int64_t groups, bool pins) {
    Sketch s;
    ValueId x = s.input({1, 32, 8, 8});
    for (int block = 0; block < 20; ++block) {
      x = s.conv(rectified(s, s.conv(x, 64)), 64, {.kernel = 3, .groups = groups});
    }
    s.output(x);
    const Int8Scheme scheme = calibrated(s, pins ? allInt8(s) : CompileOptions()).scheme;
    const Plan plan = runInt8(s, scheme, configuration("planned_fp16")).plan;
    return std::ranges::count(plan.steps, Precision::Int8, shownPrecisionOf);
  };
  EXPECT_GE(int8Steps(1, false), 40);
  // In FP16 each of these blocks is one step.
  EXPECT_EQ(int8Steps(64, false), 0);
  EXPECT_GE(int8Steps(64, true), 40);
}

TEST(Int8Plans, SparingLayersQuantisesNoneThatCalibrationDidNotSeeAsItRuns) {
  const auto planOf = [](const Shape& sample, int64_t batch, auto network) {
    Sketch small;
    small.output(network(small, small.input(sample)));
    Configuration where = configuration("planned_fp16");
    where.options.precision = Precision::Int8;
    where.options.int8 = std::make_shared<const Int8Scheme>(calibrated(small).scheme);
    Shape shape = sample;
    shape[0] = batch;
    Sketch s;
    s.output(network(s, s.input(shape)));
    return makeEngine(s.graph(), where)->plan(keyFor(s.graph(), s.inputs()));
  };
  // The CPU leaves products of single rows in float, so no budget knows their error.
  const auto rows = [](Sketch& s, ValueId x) {
    for (int layer = 0; layer < 6; ++layer) x = rectified(s, s.dense(x, 1024));
    return x;
  };
  const Plan ofRows = planOf({2, 1024}, 8192, rows);
  EXPECT_EQ(std::ranges::count(ofRows.steps, Precision::Int8, shownPrecisionOf), 0);
  // Ahead of the interpolation, this layer would meet higher peaks.
  const auto enlarging = [](Sketch& s, ValueId x) {
    const ValueId scales = s.constant(HostTensor::of<float>({4}, {1, 1, 2, 2}));
    return s.conv(s.add(ops::Resize{ops::Resize::Mode::Linear}, {x, kNoValue, scales}), 1024);
  };
  const Steps labels = labelsOf(planOf({1, 1024, 4, 4}, 512, enlarging));
  EXPECT_LT(std::ranges::find(labels, "Resize") - labels.begin(),
            std::ranges::find(labels, "Conv") - labels.begin());
}

TEST(Int8Plans, AModelsOwnScalesGiveThePlanOfFp16) {
  Sketch s;
  const Quantization form{DType::Int8, 0.01F};
  const ValueId bytes = s.add(ops::Quantize{form}, {s.input({1, 16, 8, 8})});
  const ValueId odd = rectified(s, s.conv(s.add(ops::Dequantize{form}, {bytes}), 26));
  s.output(s.conv(odd, 16, {.kernel = 3}));
  Configuration where = configuration("planned_fp16");
  const Plan inHalf = run(s.graph(), s.inputs(), where).plan;
  where.options.precision = Precision::Int8;
  EXPECT_EQ(labelsOf(run(s.graph(), s.inputs(), where).plan), labelsOf(inHalf));
}

TEST(Int8Plans, AStridedShortcutJoinsTheLastConvolutionWhateverItsScale) {
  for (const double gain : {0.05, 1.0, 20.0}) {
    Sketch s;
    const ValueId x = rectified(s, s.conv(s.input({2, 16, 7, 9}), 32));
    const ValueId inner = rectified(s, s.conv(x, 16, {.kernel = 3, .stride = 2}));
    const ValueId shortcut = s.apply(Function::Mul, {s.conv(x, 64, {.stride = 2}), s.number(gain)});
    s.output(rectified(s, s.apply(Function::Add, {s.conv(inner, 64), shortcut})));
    EXPECT_EQ(
        std::ranges::count_if(checkedSteps(s),
                              [](const std::string& step) { return step.starts_with("Conv"); }),
        3);
  }
}

TEST(Int8Plans, OnTheGpuAResultOverwritesAResidualThatNothingElseReads) {
  Sketch s;
  const auto block = [&](ValueId x, ValueId added) {
    const ValueId inner = rectified(s, s.conv(x, 16, {.kernel = 3}));
    return rectified(s, s.apply(Function::Add, {s.conv(inner, 32), added}));
  };
  const ValueId first = rectified(s, s.conv(s.input({2, 16, 7, 7}), 32));
  const ValueId second = block(first, first);
  const ValueId third = block(second, second);
  s.output(s.conv(block(third, second), 4));
  checkedSteps(s);
  const RunResult result =
      runInt8(s, calibrated(s, allInt8(s)).scheme, configuration("planned_fp16"));
  std::vector<bool> inPlace;
  for (const Step& step : result.plan.steps) {
    if (step.has(ops::kResidual))
      inPlace.push_back(step.inputs[ops::kResidual].buffer == step.outputs[0].buffer);
  }
  EXPECT_THAT(inPlace, ElementsAre(true, false, true));
}

TEST(Int8Plans, SlicesConcatsPoolsAndResizingShareOneScale) {
  Sketch s;
  const ValueId both = s.silu(s.conv(s.input({1, 16, 8, 8}), 32));
  const ValueId half = s.slice(both, 1, 16, 32);
  const ValueId deep = s.apply(Function::Add, {s.silu(s.conv(half, 16, {.kernel = 3})), half});
  const ValueId small = maxPooled(s, deep, 2);
  const ValueId grown =
      s.add(ops::Resize{}, {small, kNoValue, s.constant(HostTensor::of<float>({4}, {1, 1, 2, 2}))});
  s.output(s.conv(s.concat({both, deep, grown}, 1), 1));
  EXPECT_THAT(checkedSteps(s), ElementsAre("Quantize int8", "Conv int8", "Conv int8",
                                           "MaxPool int8", "Resize int8", "Conv float32"));
}

TEST(Int8Plans, OddChannelsArePaddedWhereTheyAreWritten) {
  Sketch s;
  s.output(s.conv(rectified(s, s.conv(s.input({1, 5, 6, 6}), 21, {.kernel = 3})), 1));
  EXPECT_THAT(checkedSteps(s), ElementsAre("Quantize int8", "Conv uint8", "Conv float32"));
}

TEST(Int8Plans, AFloatLayerReadsWhatWasNeverRounded) {
  Sketch s;
  s.output(s.conv(s.conv(s.conv(s.input({1, 16, 6, 6}), 16), 16), 1));
  EXPECT_THAT(checkedSteps(s, {"Conv2"}),
              ElementsAre("Quantize int8", "Conv float32", "Conv float32", "Quantize int8",
                          "Conv float32"));
}

TEST(Int8Plans, ElementwiseWorkQuantisesAndABroadcastAddendFollows) {
  Sketch s;
  const ValueId x = s.apply(Function::Tanh, {s.input({2, 5, 32})});
  s.output(s.apply(Function::Add, {s.dense(x, 16), s.random({5, 16})}));
  EXPECT_THAT(checkedSteps(s), ElementsAre("Elementwise int8", "MatMul float32", "Add float32"));
}

TEST(Int8Plans, GroupedAndOneAndThreeDimensionalConvolutionsKeepTheirValues) {
  for (const Shape& shape : {Shape{1, 16, 30}, Shape{1, 16, 6, 6}, Shape{1, 16, 3, 4, 4}}) {
    Sketch s;
    const ValueId x = s.conv(s.input(shape), 16, {.kernel = 3});
    s.output(s.conv(s.conv(x, 16, {.kernel = 3, .groups = 16}), 8));
    EXPECT_THAT(checkedSteps(s), testing::Contains("Conv int8").Times(2));
  }
}

// Each weight but the first is 0.4 of a step, and would round to nothing.
TEST(Int8Plans, TheBiasMakesUpForTheRoundingOfWeights) {
  Sketch s;
  std::vector<float> weights(64, 0.4123F);
  weights[0] = 127;
  const ValueId x = s.apply(Function::Sigmoid, {s.input({1, 64, 8, 8})});
  s.output(s.add(ops::Conv{}, {x, s.constant(HostTensor::of({1, 64, 1, 1}, weights))}));
  EXPECT_THAT(checkedSteps(s), ElementsAre("Elementwise uint8", "Conv float32"));
}

TEST(Int8Plans, TheRoundingErrorsOfAWindowCancel) {
  const HostTensor weights =
      HostTensor::of<float>({1, 2, 3}, {127, 0.123F, -5.9F, 1.4F, 2.3F, 3.45F});
  const TensorInfo info = TensorInfo::of(weights);
  const Op op = ops::RoundWeights{};
  const auto rounded =
      ConstantFolder(cpu::evaluate)
          .fold(op, {weights}, op.infer(std::array{&info}, ops::RoundWeights::kOutputs));
  EXPECT_THAT(rounded->outputs[0].toInts(), ElementsAre(127, 0, -6, 1, 2, 4));
}

// The order of 64 nearly equal values says nothing of their error.
TEST(Int8Errors, AreMeasuredBeforeValuesAreSorted) {
  Sketch s;
  const ValueId scores = s.conv(s.input({1, 64, 10, 10}), 64, {3});
  const ValueId order = s.addMany(ops::TopK{1}, {scores, s.ints({64})}, 2)[1];
  const ValueId ranks =
      s.add(ops::Elementwise{ScalarProgram::cast(DType::Int64, DType::Float32)}, {order});
  s.output(s.conv(ranks, 64, {3}));
  const Calibration found = calibrated(s, {}, {.budget = kInt8Error});
  ASSERT_EQ(found.layers.size(), 1);
  EXPECT_TRUE(found.layers[0].isInt8);
  EXPECT_GT(found.error, 1e-3);
  EXPECT_THAT(found.scheme.keptFloat, ElementsAre(3));
}

// One channel is 300 times the rest, and the third layer reads all but that one.
class OneHarmfulLayer : public testing::Test {
 protected:
  void SetUp() override {
    std::vector<float> factors(64, 1);
    factors[0] = 300;
    const HostTensor large = HostTensor::of({64, 1, 1}, factors);
    ValueId x = sketch_.conv(sketch_.conv(sketch_.input({1, 64, 6, 6}), 64, {3}), 64, {3});
    x = sketch_.apply(Function::Mul, {x, sketch_.constant(large)});
    const HostTensor weights = randomTensor({64, 64, 3, 3}, 5, -0.1F, 0.1F);
    for (int64_t filter = 0; filter < 64; ++filter) {
      std::ranges::fill(weights.values<float>().subspan(filter * 64 * 9, 9), 0.0F);
    }
    x = sketch_.add(ops::Conv{}, {x, sketch_.constant(weights)});
    sketch_.output(sketch_.conv(x, 64, {3}));
  }

  Sketch sketch_;
  static constexpr LayerId kHarmful = 3;
};

TEST_F(OneHarmfulLayer, HasMostOfTheReportedError) {
  const Calibration found = calibrated(sketch_, {}, {.measuresLayers = true});
  EXPECT_EQ(found.samples, 6);
  EXPECT_EQ(found.samplesSetAside, 2);
  ASSERT_EQ(found.layers.size(), 4);
  EXPECT_EQ(found.layers[0].layer, kHarmful);
  EXPECT_GT(found.layers[0].share, 0.99);
  EXPECT_GT(found.error, 0.3);
  EXPECT_TRUE(found.scheme.keptFloat.empty());
}

TEST_F(OneHarmfulLayer, AloneStaysInFloatForTheBudget) {
  const Calibration found = calibrated(sketch_, {}, {.budget = kInt8Error});
  EXPECT_THAT(found.scheme.keptFloat, ElementsAre(kHarmful));
  EXPECT_FALSE(found.layers[0].isInt8);
  const HostTensor expected =
      run(sketch_.graph(), sketch_.inputs(), configuration("cpu")).outputs[0];
  const HostTensor output = runInt8(sketch_, found.scheme, configuration("cpu")).outputs[0];
  EXPECT_NEAR(relativeError(output, expected), found.error, found.error / 3);
  EXPECT_LE(found.error, kInt8Error);
}

TEST_F(OneHarmfulLayer, MakesTheBudgetFailIfItIsPinned) {
  CompileOptions options;
  pinLayer(options, sketch_.graph(), "Conv4", true);
  EXPECT_THAT([&] { calibrated(sketch_, options, {.budget = kInt8Error}); },
              testing::ThrowsMessage<std::exception>(testing::HasSubstr("cannot be met")));
}

}  // namespace
}  // namespace saker::test
