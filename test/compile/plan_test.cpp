// Layouts, stored types, memory and fallbacks, in plans for CUDA that run with a poisoned arena.
#include "checks.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"

namespace saker::test {
namespace {

using F = Function;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Configuration forcing(std::string_view name, std::set<std::string> layers, int minSegmentSize = 1) {
  Configuration forced = configuration(name);
  forced.options.forcedToCpu = std::move(layers);
  forced.options.minSegmentSize = minSegmentSize;
  return forced;
}

TEST(Layouts, ProducersWriteIntoTheConcatAtAnyBatchSize) {
  for (const int64_t batch : {1, 3}) {
    Sketch s;
    const Values halves =
        s.addMany(ops::Split{1}, {s.silu(s.conv(s.input({batch, 3, 9, 7}), 32))}, 2);
    const ValueId link = s.apply(F::Add, {halves[1], s.silu(s.conv(halves[1], 16, {3}))});
    const ValueId pooled = s.add(ops::Pool{ops::Pool::Kind::Max, {1, 1}}, {link});
    s.output(s.conv(s.concat({halves[0], halves[1], link, pooled}, 1), 5));
    EXPECT_EQ(labelsOf(checkedPlan(s)), (Labels{"Stem", "Conv", "MaxPool", "Conv"}));
  }
}

TEST(Layouts, HeadsWriteThroughViewsAndConcatsIntoTheOutput) {
  Sketch s;
  const ValueId fine = s.conv(s.input({2, 3, 8, 8}), 8);
  Values levels;
  for (const ValueId level : {fine, s.conv(fine, 8, {3, 2})}) {
    const ValueId head = s.concat({s.conv(level, 4), s.apply(F::Sigmoid, {s.conv(level, 3)})}, 1);
    levels.push_back(s.reshape(head, {2, 7, -1}));
  }
  s.output(s.transpose(s.concat(levels, 2), {0, 2, 1}));
  const Labels steps = labelsOf(checkedPlan(s));
  EXPECT_EQ(steps, (Labels{"Stem", "Conv", "Conv", "Conv", "Conv", "Conv"}));
}

TEST(Layouts, AProjectionShortcutJoinsTheLastConvolution) {
  const auto stepsWith = [](int64_t stride, bool bias, int64_t width, int64_t side = 7) {
    Sketch s;
    const ValueId x = s.apply(F::Relu, {s.conv(s.input({2, 3, side + 2, side}), 16)});
    const ValueId inner = s.apply(F::Relu, {s.conv(x, 8, {3, stride})});
    const ValueId shortcut = s.conv(x, width, {.stride = stride, .bias = bias});
    s.output(s.apply(F::Relu, {s.apply(F::Add, {s.conv(inner, width), shortcut})}));
    return labelsOf(checkedPlan(s));
  };
  const Labels merged{"Stem", "Conv", "Conv"};
  const Labels apart{"Stem", "Conv", "Conv", "Conv"};
  EXPECT_EQ(stepsWith(1, true, 32), merged);
  EXPECT_EQ(stepsWith(1, false, 24), merged);
  EXPECT_EQ(stepsWith(2, true, 32), apart);
  EXPECT_EQ(stepsWith(1, true, 16), apart);
  EXPECT_EQ(stepsWith(2, true, 128, 127), (Labels{"Stem", "Conv", "Concat", "Conv"}));
}

TEST(Layouts, LayersOnSharesOfTheChannelsBecomeOne) {
  Sketch s;
  const ValueId x = s.apply(F::Relu, {s.conv(s.input({2, 8, 5, 5}), 24, {3})});
  const Values parts{s.conv(s.slice(x, 1, 0, 8), 16), s.conv(s.slice(x, 1, 8, 24), 8)};
  s.output(s.conv(s.apply(F::Relu, {s.concat(parts, 1)}), 8, {3}));
  EXPECT_EQ(std::ranges::count_if(checkedPlan(s).steps, &Op::is<ops::Conv>, &Step::op), 3);
}

TEST(Layouts, ChannelsLastInputIsNotTransposed) {
  Sketch s;
  s.output(s.conv(s.transpose(s.input({2, 5, 4, 8}), {0, 3, 1, 2}), 8, {3}));
  EXPECT_EQ(labelsOf(checkedPlan(s)), (Labels{"Cast", "Conv"}));
}

TEST(Layouts, AChannelShuffleIsOneVisibleCopy) {
  Sketch s;
  const ValueId grouped = s.reshape(s.conv(s.input({2, 3, 4, 5}), 16), {2, 2, 8, 4, 5});
  s.output(s.conv(s.reshape(s.transpose(grouped, {0, 2, 1, 3, 4}), {2, 16, 4, 5}), 8));
  EXPECT_EQ(labelsOf(checkedPlan(s)), (Labels{"Stem", "Transpose", "Conv"}));
}

TEST(Layouts, AValueMayBeInSeveralConcatsAndOutputs) {
  Sketch s;
  const ValueId x = s.input({2, 8, 3, 3});
  const ValueId y = s.conv(x, 8);
  s.output(s.conv(s.concat({y, x, y}, 1), 8));
  s.output(s.concat({s.random({2, 8, 1, 3}), y}, 2));
  for (const ValueId again : {y, y, x, s.random({3})}) s.output(again);
  EXPECT_EQ(checkedPlan(s).outputs.size(), 6U);
}

TEST(Layouts, ADenseBlockGrowsInOneBuffer) {
  for (const bool appends : {true, false}) {
    Sketch s;
    Values features{s.conv(s.input({2, 3, 5, 4}), 16)};
    for (int layer = 0; layer < 12; ++layer) {
      const ValueId normalized = s.apply(F::Relu, {s.batchNorm(s.concat(features, 1))});
      features.insert(appends ? features.end() : features.begin(), s.conv(normalized, 8, {3}));
    }
    s.output(s.conv(s.concat(features, 1), 8));
    EXPECT_THAT(labelsOf(checkedPlan(s)), testing::Not(testing::Contains("Concat")));
  }
}

TEST(Layouts, ManyMapsAreFlattenedAsTheyAreStored) {
  Sketch s;
  const ValueId maps = s.apply(F::Relu, {s.conv(s.input({600, 3, 7, 4}), 16)});
  s.output(s.dense(s.reshape(maps, {600, -1}), 5));
  EXPECT_EQ(labelsOf(checkedPlan(s)), (Labels{"Stem", "MatMul"}));
}

TEST(Layouts, PaddingChannelsHoldZerosWhateverTheEpilogue) {
  Sketch s;
  const ValueId positive = s.apply(F::Sigmoid, {s.conv(s.input({1, 3, 4, 4}), 5)});
  s.output(
      s.conv(s.apply(F::Reciprocal, {s.conv(s.apply(F::Abs, {positive}), 1, {.bias = false})}), 2));
  const Labels steps = labelsOf(checkedPlan(s, configuration("planned_fp32")));
  EXPECT_EQ(std::count(steps.begin(), steps.end(), "Pad"), 3);
}

TEST(Layouts, AnEncoderBlockMovesNothing) {
  constexpr int64_t kBatch = 2, kLength = 5, kHeads = 2, kDepth = 8, kWidth = kHeads * kDepth;
  Sketch s;
  const ValueId x = s.input({kBatch, kLength, kWidth});
  const ValueId packed = s.dense(s.transpose(s.add(ops::LayerNorm{}, {x}), {1, 0, 2}), 3 * kWidth);
  Values heads;
  for (const int64_t part : {0, 1, 2}) {
    const ValueId own = s.slice(packed, 2, part * kWidth, (part + 1) * kWidth);
    const ValueId turned = s.transpose(s.reshape(own, {kLength, -1, kDepth}), {1, 0, 2});
    heads.push_back(s.reshape(turned, {kBatch, kHeads, kLength, kDepth}));
  }
  const ValueId scores = s.add(ops::MatMul{}, {heads[0], s.transpose(heads[1], {0, 1, 3, 2})});
  const ValueId mixed = s.add(ops::MatMul{}, {s.add(ops::Softmax{}, {scores}), heads[2]});
  const ValueId rows = s.dense(s.reshape(s.transpose(mixed, {2, 0, 1, 3}), {-1, kWidth}), kWidth);
  s.output(
      s.apply(F::Add, {s.transpose(s.reshape(rows, {kLength, kBatch, kWidth}), {1, 0, 2}), x}));
  EXPECT_EQ(labelsOf(checkedPlan(s)), (Labels{"NormDense", "Attention", "MatMul"}));
}

// Folding these indices would pass the limit. The inputs are never touched.
TEST(Layouts, AnAssignmentToALargeSliceNeedsNoIndices) {
  constexpr int64_t kSide = 256;
  constexpr int64_t kImages = 384;
  Graph graph;
  Builder build(graph);
  const Shape grid{kImages, kSide, kSide};
  Values coordinates;
  for (const Shape& shape : {Shape{kImages, 1, 1}, Shape{kSide, 1}, Shape{kSide}}) {
    const Ints counted = identityPermutation(static_cast<int>(shape[0]));
    const ValueId all = build.add(
        ops::Expand{}, {build.constant(HostTensor::of(shape, counted)), build.ints(grid)});
    coordinates.push_back(build.add(ops::Unsqueeze{}, {all, build.ints({-1})}));
  }
  const Shape whole{kImages, kSide + 1, kSide};
  const ValueId data = build.addInput("data", DType::Float32, whole);
  const ValueId updates = build.addInput("updates", DType::Float32, grid);
  build.beginLayer("assign", "ScatterND");
  build.nameTensor("out",
                   build.add(ops::ScatterND{}, {data, build.concat(coordinates, -1), updates}));
  build.addOutput("out");
  const PlanKey key =
      keyFor(graph, {HostTensor(DType::Float32, whole), HostTensor(DType::Float32, grid)});
  const Plan plan = makeEngine(graph, configuration("planned_fp16"))->plan(key);
  EXPECT_THAT(labelsOf(plan), ElementsAre("Concat"));
}

TEST(Memory, ManySmallAssignmentsShareAFewBuffers) {
  constexpr int64_t kRows = 32;
  constexpr int64_t kColumns = 1024;
  Sketch s;
  const ValueId row = s.input({1, kColumns});
  ValueId all = s.input({kRows, kColumns});
  for (int64_t i = 0; i < kRows; ++i) {
    const ValueId update = s.apply(F::Mul, {row, s.number(static_cast<double>(i + 2))});
    all = s.add(ops::ScatterND{}, {all, s.constant(HostTensor::of<int64_t>({1, 1}, {i})), update});
  }
  s.output(all);
  EXPECT_LE(checkedPlan(s).gpuArenaBytes, 4 * kRows * kColumns * sizeof(float));
}

TEST(StoredTypes, WhatFollowsTheLastConvolutionStaysFloat32) {
  Sketch s;
  const ValueId head = s.conv(s.conv(s.input({1, 8, 4, 4}), 8), 8);
  const ValueId pixels = s.apply(F::Mul, {s.add(ops::Softmax{1}, {head}), s.number(1e6)});
  s.output(s.apply(F::Sub, {s.slice(pixels, 1, 0, 4), s.slice(pixels, 1, 4, 8)}));
  std::vector<DType> types;
  for (const Step& step : checkedPlan(s).steps) types.push_back(step.outputs[0].layout.type);
  constexpr DType kHalf = DType::Float16, kFloat = DType::Float32;
  EXPECT_THAT(types, ElementsAre(kHalf, kHalf, kHalf, kFloat, kFloat, kFloat));
}

TEST(StoredTypes, SquaresAndTheirMeansDoNotOverflowHalf) {
  Sketch s;
  const ValueId x = s.input({1, 8, 16, 16}, 250, 350);
  const ValueId power =
      s.add(ops::Reduce{ops::Reduce::Kind::Sum}, {s.apply(F::Mul, {x, x}), s.ints({2, 3})});
  s.output(s.conv(s.apply(F::Div, {x, s.apply(F::Sqrt, {power})}), 8));
  Configuration unfused = configuration("planned_fp16");
  unfused.options.fusion = false;
  EXPECT_EQ(checkedPlan(s, unfused).steps.size(), 5U);
  checkedPlan(s);
}

// The nearest halves are 1 and -1, whose sum is 0.
TEST(StoredTypes, TheRoundingErrorsOfAFilterCancel) {
  for (const Shape& shape : {Shape{1, 64, 1, 1}, Shape{1, 8, 1, 8}}) {
    std::vector<float> weights(64, -1);
    for (size_t i = 0; i < weights.size(); i += 2) weights[i] = 1 + 0x1p-12F;
    Sketch s;
    s.output(s.add(ops::Conv{},
                   {s.input({1, shape[1], 16, 16}), s.constant(HostTensor::of(shape, weights))}));
    const Plan plan = checkedPlan(s);
    const HostTensor rounded =
        std::ranges::find_if(plan.steps, &Op::is<ops::Conv>, &Step::op)->constant(ops::kWeights);
    const std::span values = rounded.values<const float>();
    EXPECT_EQ(std::ranges::count(values, -1), 32);
    EXPECT_EQ(std::ranges::count(values, 1), 24);
    EXPECT_EQ(std::ranges::count(values, 1 + 0x1p-10F), 8);
  }
}

TEST(Memory, AChainUsesTwoBuffersHoweverLongItIs) {
  Sketch s;
  ValueId x = s.input({1, 16, 16, 16});
  for (int i = 0; i < 12; ++i) x = s.apply(F::Tanh, {s.conv(x, 16, {3})});
  s.output(x);
  EXPECT_EQ(checkedPlan(s).gpuArenaBytes, 2 * 16 * 16 * 16 * sizeOf(DType::Float16));
}

TEST(Memory, AGapThatIsTooSmallIsNotLeftBehind) {
  Sketch s;
  ValueId x = s.input({1, 16, 16, 16});
  for (const int channels : {24, 32, 64, 16, 8}) x = s.apply(F::Tanh, {s.conv(x, channels, {3})});
  s.output(x);
  // The widest layer and its input.
  EXPECT_EQ(checkedPlan(s).gpuArenaBytes, (64 + 32) * 16 * 16 * sizeOf(DType::Float16));
}

TEST(Memory, APointwiseLayerOverwritesAResidualThatNothingElseReads) {
  Sketch s;
  ValueId x = s.apply(F::Relu, {s.conv(s.input({2, 8, 5, 5}), 32, {3})});
  const ValueId first = x;
  for (const int size : {1, 1, 3}) {
    const ValueId narrow = s.apply(F::Relu, {s.conv(x, 8, {3})});
    x = s.apply(F::Relu, {s.apply(F::Add, {s.conv(narrow, 32, {size}), x})});
  }
  s.output(s.conv(x, 8));
  s.output(s.conv(s.apply(F::Mul, {x, first}), 8));
  std::vector<bool> inPlace;
  for (const Step& step : checkedPlan(s).steps) {
    if (step.op.is<ops::Conv>() && step.has(ops::epilogueOperand(1)))
      inPlace.push_back(step.inputs.back().buffer == step.outputs[0].buffer);
  }
  EXPECT_THAT(inPlace, ElementsAre(false, true, false));
}

ValueId chainOf(Sketch& s, ValueId x, int length) {
  for (int i = 0; i < length; ++i)
    x = s.apply(F::Tanh, {s.conv(s.add(ops::Softmax{1}, {x}), 8, {3})});
  return x;
}

size_t lanesOf(const Plan& plan) { return std::ranges::max(plan.steps, {}, &Step::lane).lane + 1; }

TEST(Lanes, HeadsRunBesideTheTrunkInMemoryOfTheirOwn) {
  Sketch s;
  ValueId trunk = s.input({1, 8, 6, 6});
  Values heads;
  for (int level = 0; level < 6; ++level) {
    trunk = chainOf(s, trunk, 1);
    heads.push_back(chainOf(s, s.conv(trunk, 8), 4));
  }
  s.output(s.conv(s.concat(heads, 1), 8));
  s.output(heads[1]);
  EXPECT_EQ(lanesOf(checkedPlan(s)), kMostLanes);
}

TEST(Lanes, BranchesWithTimeToSpareShareOne) {
  Sketch s;
  const ValueId start = chainOf(s, s.input({1, 8, 6, 6}), 1);
  s.output(chainOf(s, start, 12));
  for (int head = 0; head < 3; ++head) s.output(chainOf(s, s.conv(start, 8, {1 + 2 * head}), 1));
  EXPECT_EQ(lanesOf(checkedPlan(s)), 2U);
}

TEST(Lanes, AChainHasOne) {
  Sketch s;
  s.output(chainOf(s, s.input({1, 8, 6, 6}), 12));
  EXPECT_EQ(lanesOf(checkedPlan(s)), 1U);
}

// Conv1 Relu2 Conv3 Softmax4 Conv5 Tanh6 Conv7 Add8
void writeTwoBranches(Sketch& s) {
  const ValueId trunk = s.apply(F::Relu, {s.conv(s.input({2, 8, 5, 5}), 8)});
  const ValueId scores = s.add(ops::Softmax{1}, {s.conv(trunk, 8, {3})});
  const ValueId deep = s.apply(F::Tanh, {s.conv(scores, 8)});
  s.output(s.apply(F::Add, {deep, s.conv(trunk, 8)}));
}

TEST(Fallback, DownloadsStartBeforeTheGpuHasDoneAllItCan) {
  Sketch s;
  writeTwoBranches(s);
  const Plan plan = checkedPlan(s, forcing("planned_fp16", {"Softmax4"}));
  EXPECT_EQ(labelsOf(plan), (Labels{"Transpose", "Conv", "Conv", "Download", "Conv", "Softmax",
                                    "Upload", "Cast", "Conv"}));
  ASSERT_EQ(plan.fallbacks.size(), 1U);
  EXPECT_EQ(plan.fallbacks[0].layer, "Softmax4");
}

TEST(Fallback, AnyLayerCanBeForcedAndIsTheOnlyOneListed) {
  Sketch s;
  writeTwoBranches(s);
  for (const Configuration& each : configurations()) {
    if (each.kind == Configuration::Kind::Cpu || !whyUnavailable(each).empty()) continue;
    for (const SourceLayer& layer : s.graph().layers) {
      const Plan plan = checkedPlan(s, forcing(each.name, {layer.name}));
      ASSERT_EQ(plan.fallbacks.size(), 1U) << layer.name;
      EXPECT_EQ(plan.fallbacks[0].layer, layer.name);
    }
  }
}

TEST(Fallback, ASmallIslandStaysOnTheCpu) {
  Sketch s;
  writeTwoBranches(s);
  const std::set<std::string> forced{"Softmax4", "Tanh6"};
  EXPECT_EQ(checkedPlan(s, forcing("planned_fp32", forced, 1)).fallbacks.size(), 2U);
  const Plan plan = checkedPlan(s, forcing("planned_fp32", forced, 2));
  ASSERT_EQ(plan.fallbacks.size(), 3U);
  EXPECT_EQ(plan.fallbacks[1].layer, "Conv5");
  EXPECT_EQ(plan.fallbacks[1].reason, kIslandReason);
}

TEST(Fallback, IsAnErrorWhenItIsOff) {
  Sketch s;
  const ValueId wide = s.add(ops::Elementwise{ScalarProgram::cast(DType::Float32, DType::Float64)},
                             {s.input({3, 3})});
  s.output(s.add(ops::MatMul{}, {wide, wide}));
  Configuration strict = configuration("planned_fp32");
  EXPECT_EQ(checkedPlan(s, strict).fallbacks.size(), 1U);
  strict.options.allowFallback = false;
  EXPECT_THAT([&] { run(s.graph(), s.inputs(), strict); },
              ThrowsMessage<std::exception>(HasSubstr("layer 'MatMul2' (MatMul): ")));
}

TEST(Errors, NameTheInputTheLayerAndBothShapes) {
  Sketch s;
  s.output(s.conv(s.input({1, 3, 4, 4}), 8));
  const auto runOn = [&](const Shape& shape) {
    run(s.graph(), {randomTensor(shape, 1)}, configuration("cpu"));
  };
  EXPECT_THAT(
      [&] {
        runOn({1, 5, 4, 4});
      },
      ThrowsMessage<std::exception>(testing::AllOf(
          HasSubstr("input 'input0' has the shape [1,5,4,4] where the model declares [1,3,4,4]"),
          HasSubstr("layer 'Conv1' (Conv): expected an input of 3 channels"))));
  EXPECT_THAT(
      [&] {
        runOn({3, 4, 4});
      },
      ThrowsMessage<std::exception>(HasSubstr("expected [1,3,4,4]")));
}

}  // namespace
}  // namespace saker::test
