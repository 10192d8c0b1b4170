// FP16 over a series of frames, of which a later one is the first that half spoils.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "import/import.hpp"
#include "runtime/tensor_use.hpp"
#include "support/errors.hpp"
#include "support/sketch.hpp"
#include "toy_models/onnx_writer.hpp"

namespace saker::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

HostTensor filled(const Shape& shape, float value) { return randomTensor(shape, 0, value, value); }

std::vector<std::string> wideLayersOf(const Plan& plan) {
  std::vector<std::string> names;
  for (const Step& step : plan.steps) {
    if (step.wideReason.empty() || ops::epilogueOf(step.op) == nullptr) continue;
    names.push_back(plan.layers->at(step.layers.front()).name);
  }
  return names;
}

class Half : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string reason = whyUnavailable(configuration(GetParam()));
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  void open(Graph given) {
    graph = std::move(given);
    names = keyFor(graph, {}).outputs;
    engine = makeEngine(graph, configuration(GetParam()));
    session = std::make_unique<ContextImpl>(engine);
  }

  double errorOf(const HostTensor& found, const HostTensor& frame) const {
    return relativeError(found, run(graph, {frame}, configuration("cpu_unfused")).outputs[0]);
  }

  double errorOn(const HostTensor& frame) {
    std::vector<Array> outputs;
    session->run(std::vector{Array::of(frame)}, names, Device::Cpu, outputs);
    return errorOf({outputs[0].type, outputs[0].shape, outputs[0].memory}, frame);
  }

  Array queued(const HostTensor& frame) {
    const Array& input =
        inputs.emplace_back(session->allocate(frame.type(), frame.shape(), Device::Cuda));
    session->copy(Array::of(frame), input);
    std::vector<Array> outputs;
    session->queue({&input, 1}, names, outputs, nullptr);
    return outputs[0];
  }

  HostTensor fetched(const Array& output) {
    if (output.use) output.use->awaitReading();
    HostTensor values(output.type, output.shape);
    session->copy(output, Array::of(values));
    return values;
  }

  std::vector<std::string> wideLayers() const { return wideLayersOf(*session->lastPlan()); }

  static constexpr double kPromise = 0.01;
  Graph graph;
  std::vector<std::string> names;
  std::shared_ptr<EngineImpl> engine;
  std::unique_ptr<ContextImpl> session;
  std::vector<Array> inputs;
};

const Shape kImage{1, 8, 16, 16};

// Conv1 gives up to about 700 times its input, and Conv2 takes that out again.
ValueId amplified(Sketch& net) {
  const ValueId large =
      net.add(ops::Conv{}, {net.input(kImage), net.random({8, 8, 1, 1}, 50, 150)});
  return net.add(ops::Conv{}, {large, net.random({8, 8, 1, 1}, 1e-3F, 2e-3F)});
}

Graph amplifierThenConvolutions() {
  Sketch net;
  net.output(
      net.conv(net.conv(net.apply(Function::Mul, {amplified(net), net.number(0.25)}), 8), 8));
  return net.graph();
}

TEST_P(Half, WidensOnlyWhatAFrameOverflowsAndKeepsThatPlan) {
  open(amplifierThenConvolutions());
  for (uint32_t seed = 0; seed < 3; ++seed)
    EXPECT_LT(errorOn(randomTensor(kImage, seed)), kPromise);
  EXPECT_THAT(wideLayers(), IsEmpty());
  EXPECT_LT(errorOn(randomTensor(kImage, 3, 0, 255)), kPromise);
  EXPECT_THAT(wideLayers(), ElementsAre("Conv1", "Conv2"));

  const int64_t built = engine->counters().plansBuilt;
  session = std::make_unique<ContextImpl>(engine);
  EXPECT_LT(errorOn(randomTensor(kImage, 4, 0, 255)), kPromise);
  EXPECT_LT(errorOn(randomTensor(kImage, 5)), kPromise);
  EXPECT_EQ(engine->counters().plansBuilt, built);
  EXPECT_EQ(std::ranges::count_if(session->profile(),
                                  [](const StepTime& row) {
                                    return row.label.starts_with("Conv") && !row.wideReason.empty();
                                  }),
            2);
}

TEST_P(Half, Bf16TakesWhatOverflowsUnlessItsRoundingWouldShow) {
  const auto precisionOfFirstLayer = [&] {
    return std::ranges::find(session->lastPlan()->steps, "Conv", &Step::label)->precision;
  };
  open(amplifierThenConvolutions());
  EXPECT_LT(errorOn(randomTensor(kImage, 1, 0, 255)), kPromise);
  EXPECT_EQ(precisionOfFirstLayer(), Precision::Bf16);

  // The differences are a hundredth of the large values.
  Sketch net;
  const ValueId large =
      net.add(ops::Conv{}, {net.input(kImage), net.random({8, 8, 1, 1}, 99, 101)});
  const HostTensor signs = HostTensor::of<float>({1, 8, 1, 1}, {1, -1, 1, -1, 1, -1, 1, -1});
  net.output(net.add(ops::Conv{}, {large, net.constant(signs)}));
  open(net.graph());
  EXPECT_LT(errorOn(randomTensor(kImage, 1, 0, 255)), kPromise);
  EXPECT_EQ(precisionOfFirstLayer(), Precision::Fp32);
}

TEST_P(Half, ACheapLayerThatOverflowsGetsFloat32) {
  Sketch net;
  const ValueId wide = net.conv(net.conv(net.input(kImage), 64, {.kernel = 3}), 64, {.kernel = 3});
  const ValueId large = net.add(ops::Conv{}, {wide, net.random({1, 64, 1, 1}, 1000, 2000)});
  net.output(net.add(ops::Conv{}, {large, net.random({1, 1, 1, 1}, 1, 2)}));
  open(net.graph());
  EXPECT_LT(errorOn(randomTensor(kImage, 1, 0, 255)), kPromise);
  const std::vector<Step>& steps = session->lastPlan()->steps;
  EXPECT_GT(std::ranges::count(steps, Precision::Fp32, &Step::precision), 0);
  EXPECT_EQ(std::ranges::count(steps, Precision::Bf16, &Step::precision), 0);
}

// The weights are positive, so an infinity stays one, and no NaN gives it away.
TEST_P(Half, NoticesAnOverflowThatLaterLayersHide) {
  using Hiding = std::function<ValueId(Sketch&, ValueId)>;
  const auto shrunk = [](Sketch& net, ValueId x) {
    return net.apply(Function::Mul, {x, net.number(5e-4)});
  };
  const std::map<std::string, Hiding> ways{
      {"sigmoid",
       [&](Sketch& net, ValueId x) { return net.apply(Function::Sigmoid, {shrunk(net, x)}); }},
      {"clip",
       [](Sketch& net, ValueId x) { return net.conv(net.apply(Function::Clip, {x}, 0, 6000), 8); }},
      {"quotient",
       [](Sketch& net, ValueId x) {
         return net.apply(Function::Div, {net.number(1e3), x});
       }},
      {"comparison", [](Sketch& net, ValueId x) {
         return net.apply(Function::Less, {x, net.number(1e5)});
       }}};
  for (const auto& [name, hide] : ways) {
    Sketch net;
    net.output(hide(net, amplified(net)));
    open(net.graph());
    for (uint32_t seed = 0; seed < 3; ++seed) {
      EXPECT_LT(errorOn(randomTensor(kImage, seed, 1, 2)), kPromise) << name;
    }
    EXPECT_LT(errorOn(randomTensor(kImage, 3, 100, 255)), kPromise) << name;
  }
}

TEST_P(Half, AFrameWithANanGetsItsOwnNansAndChangesNoPlan) {
  Sketch net;
  net.output(
      net.conv(net.apply(Function::Relu, {net.conv(net.input(kImage), 8, {.kernel = 3})}), 8));
  open(net.graph());
  const HostTensor holed = randomTensor(kImage, 1);
  holed.values<float>()[100] = NAN;
  EXPECT_LT(errorOn(holed), kPromise);
  EXPECT_LT(errorOn(randomTensor(kImage, 2)), kPromise);
  EXPECT_THAT(wideLayers(), IsEmpty());
}

TEST_P(Half, AQueuedFramesResultReportsItsOverflow) {
  open(amplifierThenConvolutions());
  const HostTensor dim = randomTensor(kImage, 1);
  const HostTensor bright = randomTensor(kImage, 2, 0, 255);
  queued(dim);
  const Array sound = queued(dim);
  EXPECT_LT(errorOf(fetched(sound), dim), kPromise);
  const Array spoilt = queued(bright);
  EXPECT_THAT(test::errorOf([&] { fetched(spoilt); }), HasSubstr("overflowed FP16"));
  EXPECT_LT(errorOf(fetched(queued(bright)), bright), kPromise);
  EXPECT_LT(errorOf(fetched(queued(bright)), bright), kPromise);
  EXPECT_THAT(test::errorOf([&] { fetched(spoilt); }), HasSubstr("overflowed FP16"));
  EXPECT_LT(errorOf(fetched(sound), dim), kPromise);
}

TEST_P(Half, TheNextCallReportsAnOverflowThatNoResultHas) {
  open(amplifierThenConvolutions());
  const HostTensor bright = randomTensor(kImage, 2, 0, 255);
  queued(randomTensor(kImage, 1));
  queued(bright);
  EXPECT_THAT(test::errorOf([&] { errorOn(bright); }), HasSubstr("overflowed FP16"));
  EXPECT_LT(errorOn(bright), kPromise);
}

// The second layer takes the differences of channels that a flat frame leaves nearly equal.
Graph differencesOfBiases() {
  Sketch net;
  const ValueId lifted = net.add(
      ops::Conv{}, {net.input(kImage), net.random({8, 8, 1, 1}), net.random({8}, 20, 20.1F)});
  std::vector<float> differences(64);
  for (int i = 0; i < 8; ++i) {
    differences[i * 8 + i] = 1;
    differences[i * 8 + (i + 1) % 8] = -1;
  }
  const ValueId weights = net.constant(HostTensor::of({8, 8, 1, 1}, differences));
  net.output(net.conv(net.conv(net.add(ops::Conv{}, {lifted, weights}), 8, {.bias = false}), 8,
                      {.bias = false}));
  return net.graph();
}

TEST_P(Half, OnlyFlatFramesPayForWhatOnlyTheyNeed) {
  const HostTensor photo = randomTensor(kImage, 1, -50, 50);
  for (const bool blackComesFirst : {false, true}) {
    open(differencesOfBiases());
    for (int turn = blackComesFirst ? 1 : 0; turn < 5; ++turn) {
      const bool isBlack = turn % 2 == 1;
      EXPECT_LT(errorOn(isBlack ? filled(kImage, 0) : photo), kPromise);
      EXPECT_EQ(wideLayers().empty(), !isBlack);
    }
  }
}

TEST_P(Half, QueuedFramesAreReadyForAFlatOne) {
  open(differencesOfBiases());
  for (const HostTensor& frame : {randomTensor(kImage, 1, -50, 50), filled(kImage, 0)}) {
    EXPECT_LT(errorOf(fetched(queued(frame)), frame), kPromise);
  }
}

TEST_P(Half, AWarmUpOnZerosDoesNotStandForTheFramesAfterIt) {
  Sketch net;
  const HostTensor weights = HostTensor::of<float>({1, 8, 1, 1}, {1, -1, 1, -1, 1, -1, 1, -1});
  net.output(net.add(ops::Conv{}, {net.input(kImage), net.constant(weights)}));
  open(net.graph());
  for (int turn = 0; turn < 3; ++turn) EXPECT_LT(errorOn(filled(kImage, 0)), kPromise);
  EXPECT_LT(errorOn(randomTensor(kImage, 1, 1000, 1001)), kPromise);
}

// The mean of many pixels is a small difference of large ones. The pixels' own rounding averages
// out of it, and that of the first layer's weights does not.
Graph meanOfCancellingSums(const std::vector<float>& levels, bool weightsFirst, bool exactInHalf) {
  constexpr int64_t kWidth = 8;
  HostTensor weights = randomTensor({kWidth, kWidth}, 1);
  if (exactInHalf) weights = weights.converted(DType::Float16).converted(DType::Float32);
  const HostTensor offsets = filled({kWidth, 1, 1}, 0.005F);
  for (int64_t i = 0; i < weights.count(); ++i)
    offsets.values<float>()[i / kWidth] -= weights.values<float>()[i] * levels[i % kWidth];
  Sketch net;
  const ValueId image = net.input({1, kWidth, 256, 256});
  const ValueId sums =
      weightsFirst
          ? net.add(ops::MatMul{}, {net.constant(weights), net.reshape(image, {kWidth, -1})})
          : net.add(ops::Conv{}, {image, net.constant(weights.reshaped({kWidth, kWidth, 1, 1}))});
  const ValueId maps =
      net.apply(Function::Add, {net.reshape(sums, {1, kWidth, 256, 256}), net.constant(offsets)});
  const ValueId mixed = net.conv(maps, kWidth, {.kernel = 3, .bias = false});
  net.output(net.add(ops::Reduce{ops::Reduce::Kind::Mean}, {mixed, net.ints({2, 3})}));
  return net.graph();
}

HostTensor noiseAround(const std::vector<float>& levels) {
  HostTensor frame = randomTensor({1, std::ssize(levels), 256, 256}, 1, -0.1F, 0.1F);
  const std::span values = frame.values<float>();
  for (size_t i = 0; i < values.size(); ++i) values[i] += levels[i * levels.size() / values.size()];
  return frame;
}

TEST_P(Half, WidensALayerWhoseRoundedWeightsSpoilAMean) {
  // With these levels the errors cannot cancel.
  const std::vector<float> levels{1, -1, -1, 1, 0, 2, -1, -1};
  const HostTensor frame = noiseAround(levels);
  for (const bool weightsFirst : {false, true}) {
    open(meanOfCancellingSums(levels, weightsFirst, false));
    EXPECT_LT(errorOn(frame), kPromise);
    EXPECT_THAT(wideLayers(), Contains(weightsFirst ? "MatMul2" : "Conv1"));
  }
  open(meanOfCancellingSums(levels, false, true));
  EXPECT_LT(errorOn(frame), kPromise);
  EXPECT_THAT(wideLayers(), IsEmpty());
}

TEST_P(Half, KeepsAModelsOwnCastToFloat32) {
  OnnxWriter model;
  const auto cast = [&](const std::string& from, const std::string& to, OnnxWriter::Type type) {
    model.node(to, "Cast", {from}, {to}, OnnxWriter::integer("to", type));
  };
  model.input("x", {16, 16});
  cast("x", "half", OnnxWriter::kFloat16);
  model.node("before", "MatMul", {"half", "half"}, {"before"});
  cast("before", "wide", OnnxWriter::kFloat);
  model.node("island", "MatMul", {"wide", "wide"}, {"island"});
  cast("island", "narrow", OnnxWriter::kFloat16);
  model.node("after", "MatMul", {"narrow", "half"}, {"after"});
  cast("after", "y", OnnxWriter::kFloat);
  const std::vector<unsigned char> bytes = model.output("y", {16, 16}).bytes();
  open(importModel(ModelFormat::Onnx, {.weights = std::string(bytes.begin(), bytes.end())}));
  EXPECT_THAT(wideLayersOf(engine->plan(keyFor(graph, {filled({16, 16}, 0)}))),
              ElementsAre("island"));
}

TEST_P(Half, TrainedYoloxIsRightOnBlackAndStaysInHalfOtherwise) {
  const std::filesystem::path file = trainedModelsFolder() / "yolox_nano" / "yolox_nano.onnx";
  if (!exists(file)) GTEST_SKIP() << "there is no " << file;
  if (GetParam() != "cuda_fp16") GTEST_SKIP() << "a plan for CUDA takes minutes on the CPU";
  open(importModelFiles(file));
  const Shape shape{1, 3, 416, 416};
  EXPECT_LT(errorOn(randomTensor(shape, 1, 0, 255)), kPromise);
  EXPECT_THAT(wideLayers(), IsEmpty());
  for (const float level : {0, 5, 114, 255})
    EXPECT_LT(errorOn(filled(shape, level)), kPromise) << level;
}

INSTANTIATE_TEST_SUITE_P(, Half, testing::Values("planned_fp16", "cuda_fp16"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace saker::test
