// The public engine and its contexts.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <saker/copies.hpp>
#include <saker/dnn.hpp>
#include <saker/inference.hpp>
#include <thread>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"
#include "toy_models/toy_models.hpp"

namespace saker::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Pair;

static_assert(std::is_same_v<Tensor, dnn::Tensor>);

const Options kOnCpu{.device = Device::Cpu};

std::string bytesOfModel(const OnnxWriter& model) {
  const std::vector<unsigned char> bytes = model.bytes();
  return {bytes.begin(), bytes.end()};
}

Engine engineFor(const OnnxWriter& model, const Options& options = kOnCpu) {
  return Engine::fromMemory("onnx", bytesOfModel(model), options);
}

Tensor rowOf(const std::vector<float>& values) { return Tensor(cv::Mat(values).reshape(1, 1)); }

Tensor imageOf(uint32_t seed) {
  const HostTensor values = randomTensor({1, 3, 8, 8}, seed);
  return Tensor::wrap(values.data(), values.type(), values.shape(), {}, Device::Cpu, 0,
                      values.storage());
}

std::vector<float> floatsIn(const Tensor& tensor) {
  const cv::Mat mat = tensor.toMat();
  return {mat.begin<float>(), mat.end<float>()};
}

double errorBetween(const Tensor& found, const Tensor& expected) {
  return cv::norm(found.toMat(), expected.toMat(), cv::NORM_L2 | cv::NORM_RELATIVE);
}

std::string failureOf(const std::function<void()>& work) { return errorOf<cv::Exception>(work); }

// Its first plan logs that the layer is forced to the CPU.
Options loggingTo(LogCallback log) {
  return {.device = Device::Cpu, .layersOnCpu = {"pool"}, .log = std::move(log)};
}

class EngineOn : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string reason = whyUnavailable(configuration(GetParam()));
    if (!reason.empty()) GTEST_SKIP() << reason;
  }
  static Device device() { return GetParam() == "cpu" ? Device::Cpu : Device::Cuda; }
  static Options options() { return {.device = device(), .precision = Precision::Fp16}; }
};

TEST_P(EngineOn, GathersRowsFromBothDevicesInOneCall) {
  const Tensor batch(ElementType::Float32, {2, 2}, device());
  const auto row = [&](int index) {
    return Tensor::wrap(static_cast<float*>(batch.data()) + 2 * index, batch.type(), {1, 2}, {},
                        device());
  };
  copyAll({{rowOf({1, 2}), row(1)}, {rowOf({3, 4}).to(device()), row(0)}});
  EXPECT_THAT(floatsIn(batch), ElementsAre(3, 4, 1, 2));
  const std::vector<TensorCopy> secondTooLong{{rowOf({5, 6}), row(0)}, {rowOf({7, 8, 9}), row(1)}};
  EXPECT_THAT(failureOf([&] { copyAll(secondTooLong); }),
              HasSubstr("cannot copy float32[1,3] into float32[1,2]"));
  EXPECT_THAT(floatsIn(batch), ElementsAre(3, 4, 1, 2));
}

TEST_P(EngineOn, ServesEightThreadsAtOnce) {
  const TemporaryFolder folder;
  const Engine engine(folder.write("model.onnx", convolutionalModel().bytes()), options());
  EXPECT_EQ(engine.device(), device());
  std::vector<std::future<void>> threads;
  for (uint32_t seed = 0; seed < 8; ++seed) {
    dnn::Net unfused = dnn::readNet(folder.path("model.onnx"));
    unfused.enableFusion(false);
    unfused.setInput(imageOf(seed));
    threads.push_back(
        std::async(std::launch::async, [&, seed, expected = Tensor(unfused.forward())] {
          const double tolerance = toleranceOf(configuration(GetParam()));
          const Tensor input = imageOf(seed).to(device());
          ExecutionContext context(engine);
          for (int round = 0; round < 5; ++round) {
            std::vector<Tensor> outputs = engine.run({input});
            EXPECT_EQ(outputs.at(1).device(), device());
            EXPECT_LE(errorBetween(outputs.at(1), expected), tolerance);
            Tensor(cv::Mat(expected.toMat() * 0)).copyTo(outputs[1]);
            context.enqueue({input}, outputs, nullptr);
            EXPECT_LE(errorBetween(outputs.at(1), expected), tolerance);
          }
        }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

TEST_P(EngineOn, NeverOverwritesItsResults) {
  std::vector<std::vector<Tensor>> results;
  {
    const Engine engine = engineFor(identityModel({1, 2}), options());
    for (const float value : {1.F, 2.F, 3.F, 4.F}) {
      results.push_back(engine.run({rowOf({value, -value})}, {.outputDevice = device()}));
    }
  }
  for (int i = 0; i < 4; ++i) EXPECT_THAT(floatsIn(results[i].at(0)), ElementsAre(i + 1, -i - 1));
}

TEST_P(EngineOn, AContextWritesInPlaceAndAllocatesNothing) {
  ExecutionContext context(engineFor(identityModel({1, 2}), options()));
  std::vector<Tensor> inputs{context.allocate(ElementType::Float32, {1, 2})};
  const Tensor output = context.allocate(ElementType::Float32, {1, 2}, device());
  std::vector<Tensor> outputs{output};
  rowOf({1, 2}).copyTo(inputs[0]);
  context.run(inputs, outputs);
  const int64_t allocations = context.engine().cacheStats().allocations;
  rowOf({3, 4}).copyTo(inputs[0]);
  context.run(inputs, outputs);
  EXPECT_THAT(floatsIn(output), ElementsAre(3, 4));
  EXPECT_EQ(context.engine().cacheStats().allocations, allocations);
}

TEST_P(EngineOn, PreparesPlansAndProfilesThem) {
  const Engine engine = engineFor(convolutionalModel(), options());
  engine.prepare();
  engine.prepare({{"image", ElementType::Float32, {2, 3, 16, 16}}}, {"averages"});
  EXPECT_EQ(engine.cacheStats().plansHeld, 2);

  ExecutionContext context(engine);
  EXPECT_THAT(failureOf([&] { context.profile(); }), HasSubstr("has not run"));
  std::vector<Tensor> outputs;
  context.run({imageOf(1)}, outputs);
  EXPECT_GE(engine.cacheStats().hits, 1);
  EXPECT_EQ(context.plan().device, device());
  EXPECT_THAT(context.profile(), Contains(AllOf(Field(&ProfileRow::layers, Contains("conv2")),
                                                Field(&ProfileRow::operations, testing::Gt(0)))));
  EXPECT_NE(engine.deviceInfo().name, "");
}

INSTANTIATE_TEST_SUITE_P(, EngineOn, testing::Values("cpu", "cuda_fp16"),
                         [](const auto& info) { return info.param; });

TEST(Engine, DescribesItsPorts) {
  const Engine engine = engineFor(arithmeticModel());
  EXPECT_THAT(engine.inputs(), ElementsAre(Field(&Port::name, "a"), Field(&Port::name, "b"),
                                           Field(&Port::name, "unused")));
  EXPECT_THAT(engine.outputs().at(2).shape, ElementsAre(-1, 4));
  EXPECT_EQ(engine.defaultShape("b"), Shape({1, 4}));
  EXPECT_EQ(engineFor(identityModel({1, -1})).defaultShape("x"), std::nullopt);
}

TEST(Engine, TakesInputsByPositionOrName) {
  const Engine engine = engineFor(arithmeticModel());
  const Tensor a = rowOf({1, 2, 3, 4});
  const Tensor b = rowOf({2, 2, 2, 2});
  EXPECT_THAT(floatsIn(engine.run({a, b, Tensor()}).at(2)), ElementsAre(2, 4, 6, 8));
  const std::vector<Tensor> chosen = engine.run({{"b", a}, {"a", b}}, {.outputs = {"difference"}});
  ASSERT_EQ(chosen.size(), 1);
  EXPECT_THAT(floatsIn(chosen[0]), ElementsAre(1, 0, -1, -2));
}

TEST(Engine, SaysWhatIsWrongWithInputs) {
  const Engine engine = engineFor(arithmeticModel());
  const Tensor row = rowOf({1, 2, 3, 4});
  const auto failureWith = [&](const std::vector<NamedTensor>& inputs) {
    return failureOf([&] { engine.run(inputs); });
  };
  EXPECT_THAT(failureOf([&] { engine.run({row, row}); }), HasSubstr("3 inputs, found 2 tensors"));
  EXPECT_THAT(failureWith({{"c", row}}), HasSubstr("no input is named 'c'; the inputs are 'a'"));
  EXPECT_THAT(failureWith({{"b", row}, {"b", row}}), HasSubstr("'b' is given twice"));
  EXPECT_THAT(failureWith({{"a", row}}), HasSubstr("'b' is not set"));
  EXPECT_THAT(failureWith({{"a", row}, {"b", row.converted(ElementType::Int32)}}),
              HasSubstr("'b' takes float32, but the tensor holds int32"));
  EXPECT_THAT(failureWith({{"a", row}, {"b", imageOf(1)}}),
              HasSubstr("'b' has the shape [1,3,8,8], expected [?,4]"));
  EXPECT_THAT(floatsIn(engine.run({{"a", row}, {"b", row}}).at(0)), ElementsAre(2, 4, 6, 8));
}

TEST(Engine, WritesNoTensorThatOverlapsItself) {
  std::array<float, 2> row{};
  std::vector outputs{Tensor::wrap(row.data(), ElementType::Float32, {2, 2}, {0, 1}, Device::Cpu)};
  const Tensor input(cv::Mat(cv::Matx22f(1, 2, 3, 4)));
  ExecutionContext context(engineFor(identityModel({2, 2})));
  EXPECT_THAT(failureOf([&] { context.run({input}, outputs); }), HasSubstr("overlaps itself"));
  EXPECT_THAT(failureOf([&] { input.copyTo(outputs[0]); }), HasSubstr("overlaps itself"));
}

TEST(Engine, SavesOverNoSourceModel) {
  const TemporaryFolder folder;
  const std::string other = folder.write("other.onnx", identityModel({2}).bytes());
  EXPECT_THAT(failureOf([&] { engineFor(identityModel({1})).save(other); }),
              HasSubstr("holds a model"));
  EXPECT_EQ(folder.read("other.onnx"), bytesOfModel(identityModel({2})));
}

TEST(Engine, SaysWhatIsWrongWithOptions) {
  const auto failureWith = [](Options options) {
    options.device = Device::Cpu;
    return failureOf([&] { engineFor(convolutionalModel(), options); });
  };
  EXPECT_THAT(failureWith({.deviceIndex = -1}), HasSubstr("cannot be -1"));
  EXPECT_THAT(failureWith({.precision = Precision::Int8}), HasSubstr("INT8 needs scales"));
  EXPECT_THAT(failureWith({.shapeRanges = {{"photo", {}}}}), HasSubstr("'photo'"));
  EXPECT_THAT(failureWith({.layerPrecisions = {{"relu", LayerPrecision::Int8}}}),
              HasSubstr("'relu'"));
  EXPECT_THAT(failureWith({.layersOnCpu = {"absent"}}), HasSubstr("'absent'"));
  EXPECT_THAT(failureWith({.planCacheSize = 0}), HasSubstr("at least one"));
}

TEST(Engine, TakesAGpuIfThereIsOneAndInsistsIfAsked) {
  const bool hasGpu = whyUnavailable(configuration("cuda_fp32")).empty();
  EXPECT_EQ(engineFor(identityModel({1}), {}).device(), hasGpu ? Device::Cuda : Device::Cpu);
  EXPECT_THAT(failureOf([] { engineFor(identityModel({1}), {.device = Device::Cuda}); }),
              HasSubstr(hasGpu ? kNothingThrown : "a GPU was asked for"));
}

TEST(Engine, OpensAModelOfTwoFiles) {
  const TemporaryFolder folder;
  const std::string config = "[net]\nwidth=2\nheight=2\nchannels=1\n[maxpool]\nsize=2\nstride=2\n";
  const std::string weights(16, '\0');  // a header alone
  std::vector<float> pixels{1, 7, 3, 4};
  const Tensor input =
      Tensor::wrap(pixels.data(), ElementType::Float32, {1, 1, 2, 2}, {}, Device::Cpu);
  const Engine fromFiles(folder.write("a.cfg", bytesOf(config)),
                         folder.write("a.weights", bytesOf(weights)), kOnCpu);
  EXPECT_EQ(fromFiles.sourceFiles().size(), 2);
  EXPECT_THAT(floatsIn(fromFiles.run({input}).at(0)), ElementsAre(7));
  EXPECT_THAT(floatsIn(Engine::fromMemory("darknet", weights, config, kOnCpu).run({input}).at(0)),
              ElementsAre(7));
  EXPECT_THAT(failureOf([&] { fromFiles.save(folder.path("a.cfg")); }), HasSubstr("is the input"));
}

TEST(Engine, KeepsMetadataInEngineFiles) {
  const TemporaryFolder folder;
  // Field 14 of the model, with the key in its field 1 and the value in field 2.
  const std::string model = bytesOfModel(identityModel({1})) + "\x72\x0c\x0a\x04task\x12\x04pose";
  const Engine source(folder.write("a.onnx", bytesOf(model)), kOnCpu);
  source.save(folder.path("engine.saker"));
  dnn::readNet("onnx", bytesOf(model)).save(folder.path("net.saker"));
  for (const Engine& engine : {source, Engine(folder.path("engine.saker"), kOnCpu),
                               Engine::fromMemory("saker", folder.read("net.saker"), kOnCpu)}) {
    EXPECT_THAT(engine.metadata(), ElementsAre(Pair("task", "pose")));
  }
  EXPECT_TRUE(Engine("test/engine_file/released/version1.saker", kOnCpu).metadata().empty());
}

TEST(Engine, OptionsOverrideAnEngineFilesDefaults) {
  const TemporaryFolder folder;
  const auto upTo = [](int64_t size) {
    return std::map<std::string, Options::ShapeRange>{{"x", {{1, 1}, {1, 2}, {1, size}}}};
  };
  engineFor(identityModel({1, -1}),
            {.device = Device::Cpu, .precision = Precision::Fp16, .shapeRanges = upTo(2)})
      .save(folder.path("a.saker"));
  const Engine saved(folder.path("a.saker"), kOnCpu);
  EXPECT_EQ(saved.options().precision, Precision::Fp16);
  EXPECT_EQ(saved.precision(), Precision::Fp32);
  EXPECT_THAT(failureOf([&] { saved.run({rowOf({1, 2, 3})}); }), HasSubstr("outside its range"));

  const Engine other = saved.withOptions(
      {.device = Device::Cpu, .precision = Precision::Tf32, .shapeRanges = upTo(3)});
  EXPECT_EQ(other.plan({}, {}, Device::Cuda).precision, Precision::Tf32);
  EXPECT_THAT(floatsIn(other.run({rowOf({1, 2, 3})}).at(0)), ElementsAre(1, 2, 3));
}

TEST(Engine, BoundsItsPlansByBytes) {
  const Engine engine = engineFor(arithmeticModel(), {.device = Device::Cpu, .planCacheBytes = 1});
  for (const int rows : {1, 2, 3}) {
    const Tensor input(cv::Mat(rows, 4, CV_32F, cv::Scalar(1)));
    engine.run({input, input, Tensor()});
  }
  EXPECT_EQ(engine.cacheStats().plansBuilt, 3);
  EXPECT_LE(engine.cacheStats().plansHeld, 1);
}

TEST(Engine, PlansForAGpuThatItLacksAndLogsToItsOwnCallback) {
  std::vector<std::pair<LogLevel, std::string>> messages;
  const auto keep = [&](LogLevel level, const std::string& message) {
    messages.emplace_back(level, message);
  };
  const Engine engine = engineFor(convolutionalModel(), loggingTo(keep));
  engine.withOptions(loggingTo(nullptr)).plan({}, {}, Device::Cuda);
  EXPECT_TRUE(messages.empty());
  const PlanInfo plan = engine.plan({}, {}, Device::Cuda);
  EXPECT_THAT(messages, ElementsAre(Pair(LogLevel::Info, HasSubstr("'pool'"))));
  EXPECT_THAT(plan.fallbacks, ElementsAre(Field(&Fallback::layer, "pool")));
  EXPECT_THAT(plan.graphviz, HasSubstr("orange"));
}

TEST(Engine, LogsToTheProcessesCallbackIfItHasNoneOfItsOwn) {
  const auto messages = std::make_shared<std::vector<std::string>>();
  setLogCallback([messages](LogLevel, const std::string& text) { messages->push_back(text); });
  const auto plan = [](LogCallback log) {
    engineFor(convolutionalModel(), loggingTo(std::move(log))).plan({}, {}, Device::Cuda);
  };
  plan([](LogLevel, const std::string&) {});
  EXPECT_TRUE(messages->empty());
  plan(nullptr);
  setLogCallback(nullptr);
  EXPECT_THAT(*messages, Contains(HasSubstr("'pool'")));
}

TEST(Engine, GoesToBytesAndBack) {
  const Engine engine = engineFor(convolutionalModel());
  const Engine copy = Engine::fromMemory("saker", engine.serialize(), kOnCpu);
  EXPECT_EQ(floatsIn(copy.run({imageOf(1)})[0]), floatsIn(engine.run({imageOf(1)})[0]));
}

TEST(Engine, RefusesAChildThatWasForkedDuringACall) {
  std::optional<Engine> engine;
  int status = -1;
  engine = engineFor(
      convolutionalModel(), loggingTo([&](LogLevel, const std::string&) {
        const pid_t child = fork();
        if (child == 0)
          _exit(failureOf([&] { engine->run({imageOf(1)}); }).find("forked") == std::string::npos);
        waitpid(child, &status, 0);
      }));
  engine->plan({}, {}, Device::Cuda);
  EXPECT_EQ(status, 0);
}

TEST(Engine, CalibratesACopy) {
  const Engine floats =
      engineFor(convolutionalModel(),
                {.device = Device::Cpu, .layerPrecisions = {{"conv2", LayerPrecision::Int8}}});
  uint32_t seed = 0;
  CalibrationReport report;
  const Engine narrow = floats.calibrated(
      [&] { return seed < 4 ? std::optional(Engine::Sample{{imageOf(seed++)}}) : std::nullopt; },
      {}, &report);
  EXPECT_EQ(report.samples, 4);
  EXPECT_EQ(floats.precision(), Precision::Fp32);
  EXPECT_THAT(narrow.plan().steps, Contains(Field(&PlanStep::precision, Precision::Int8)));
  EXPECT_THAT(errorBetween(narrow.run({imageOf(1)}).at(1), floats.run({imageOf(1)}).at(1)),
              AllOf(testing::Gt(1e-4), testing::Lt(3e-2)));
}

// Calls `pause` in the middle of the next run.
class PausingLayer : public dnn::Layer {
 public:
  static inline std::function<void()> pause;
  using Layer::forward;
  void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
               cv::OutputArrayOfArrays /*internals*/) override {
    if (pause) std::exchange(pause, nullptr)();
    cv::Mat output = outputs.getMat(0);
    inputs.getMat(0).copyTo(output);
  }
  static cv::Ptr<Layer> create(dnn::LayerParams& /*params*/) { return cv::makePtr<PausingLayer>(); }
};

TEST(ExecutionContext, RefusesASecondCaller) {
  dnn::LayerFactory::registerLayer("Pause", PausingLayer::create);
  ExecutionContext context(engineFor(
      OnnxWriter().input("x", {1, 2}).node("pause", "Pause", {"x"}, {"y"}).output("y", {1, 2})));
  dnn::LayerFactory::unregisterLayer("Pause");
  std::string failure;
  PausingLayer::pause = [&] {
    std::thread([&] {
      std::vector<Tensor> others;
      failure = failureOf([&] { context.run({rowOf({3, 4})}, others); });
    }).join();
  };
  std::vector<Tensor> outputs;
  context.run({rowOf({1, 2})}, outputs);
  EXPECT_THAT(failure, HasSubstr("another call is using this context"));
  EXPECT_THAT(floatsIn(outputs.at(0)), ElementsAre(1, 2));

  ExecutionContext moved = std::move(context);
  moved.run({rowOf({5, 6})}, outputs);
  EXPECT_THAT(floatsIn(outputs.at(0)), ElementsAre(5, 6));
}

TEST(Tensor, SharesOwnershipOfWhatItWraps) {
  auto values = std::make_shared<std::vector<float>>(2, 7.F);
  const std::weak_ptr<void> watch = values;
  Tensor copy = Tensor::wrap(values->data(), ElementType::Float32, {2}, {}, Device::Cpu, 0, values);
  values.reset();
  ASSERT_FALSE(watch.expired());
  EXPECT_THAT(floatsIn(copy), ElementsAre(7, 7));
  copy = {};
  EXPECT_TRUE(watch.expired());
}

TEST(Tensor, GoesToNpyAndBackInItsExactType) {
  const TemporaryFolder folder;
  std::vector<int16_t> values{1, -2, 3, 400};
  writeNpy(folder.path("a.npy"),
           Tensor::wrap(values.data(), ElementType::Int16, {2, 2}, {1, 2}, Device::Cpu));
  const Tensor read = readTensor(folder.path("a.npy"));
  EXPECT_EQ(toString(read.type()), "int16");
  EXPECT_THAT(floatsIn(read), ElementsAre(1, 3, -2, 400));
  EXPECT_THAT(failureOf([&] { read.converted(ElementType::Int8); }), HasSubstr("400"));
}

}  // namespace
}  // namespace saker::test
