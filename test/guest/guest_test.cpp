// Saker in a program that uses CUDA itself.
#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <atomic>
#include <saker/dnn.hpp>
#include <thread>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/harness.hpp"
#include "toy_models/toy_models.hpp"

namespace saker::dnn {
namespace {

using test::errorOf;
using test::OnnxWriter;
using testing::AllOf;
using testing::HasSubstr;

using OwnedStream = std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)>;

void check(cudaError_t status) { ASSERT_EQ(status, cudaSuccess) << cudaGetErrorString(status); }

OwnedStream newStream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags));
  return {stream, cudaStreamDestroy};
}

// What is queued there next starts long after its call has returned.
void delay(cudaStream_t stream) {
  const auto sleep = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
  check(cudaLaunchHostFunc(stream, sleep, nullptr));
}

cv::Mat frame(int seed) {
  cv::Mat mat(std::vector{1, 3, 8, 8}, CV_32F);
  cv::RNG(seed + 1).fill(mat, cv::RNG::UNIFORM, -1, 1);
  return mat;
}

bool isResultOf(const cv::Mat& found, int seed) {
  Net net = readNetFromONNX(test::convolutionalModel().bytes());
  net.setInput(frame(seed));
  return cv::norm(found, net.forward(), cv::NORM_L2 | cv::NORM_RELATIVE) < 1e-2;
}

class Guest : public testing::Test {
 protected:
  void SetUp() override {
    const std::string reason = test::whyUnavailable(test::configuration("cuda_fp16"));
    if (!reason.empty()) GTEST_SKIP() << reason;
  }

  static Net onGpu(const OnnxWriter& model = test::convolutionalModel()) {
    Net net = readNetFromONNX(model.bytes());
    net.setPreferableBackend(DNN_BACKEND_CUDA);
    net.setPreferableTarget(DNN_TARGET_CUDA_FP16);
    return net;
  }

  // Past tuning and recording, both of which wait for the GPU.
  static Net warmedUp(const Tensor& input) {
    Net net = onGpu();
    net.setInput(input);
    for (int i = 0; i < 3; ++i) net.forward();
    return net;
  }

  static void writeLate(cudaStream_t stream, const Tensor& from, const Tensor& to) {
    delay(stream);
    check(cudaMemcpyAsync(to.data(), from.data(), to.bytes(), cudaMemcpyDeviceToDevice, stream));
  }
};

TEST_F(Guest, ForwardsAndCopiesComeAfterTheDefaultStreams) {
  const Tensor input(frame(0), Device::Cuda);
  const std::vector frames{Tensor(frame(1), Device::Cuda), Tensor(frame(2), Device::Cuda),
                           Tensor(frame(3), Device::Cuda)};
  Net net = warmedUp(input);
  net.forwardAsync().wait_for(int64_t{10'000'000'000});
  for (const cudaStream_t stream : {cudaStreamLegacy, cudaStreamPerThread}) {
    writeLate(stream, frames[0], input);
    EXPECT_TRUE(isResultOf(net.forward(), 1));
    writeLate(stream, frames[1], input);
    cv::Mat later;
    net.forwardAsync().get(later);
    EXPECT_TRUE(isResultOf(later, 2));
    writeLate(stream, frames[2], input);
    EXPECT_EQ(cv::norm(input.toMat(), frame(3)), 0);
  }
}

TEST_F(Guest, FramesInFlightKeepTheInputThatTheyWereGiven) {
  constexpr int kFrames = 40;
  for (const Device device : {Device::Cpu, Device::Cuda}) {
    Tensor input(frame(0), device);
    Net net = warmedUp(input);
    std::vector<std::future<std::vector<Tensor>>> results;
    for (int i = 0; i < kFrames; ++i) {
      Tensor(frame(i)).copyTo(input);
      results.push_back(net.forwardAsync({"features"}, Device::Cpu));
    }
    for (int i = 0; i < kFrames; ++i) EXPECT_TRUE(isResultOf(results[i].get()[0].toMat(), i)) << i;
  }
}

TEST_F(Guest, CopiesWaitForTheForwardsOnTwoStreamsInTurn) {
  constexpr int kFrames = 8;
  Tensor input(frame(0), Device::Cuda);
  Net net = warmedUp(input);
  const std::array streams{newStream(), newStream()};
  std::vector<std::vector<Tensor>> outputs(kFrames);
  for (int i = 0; i < kFrames; ++i) {
    Tensor(frame(i)).copyTo(input);
    delay(streams[i % 2].get());
    net.forwardOnStream(streams[i % 2].get(), outputs[i], {"features"});
  }
  for (int i = kFrames - 1; i >= 0; --i) EXPECT_TRUE(isResultOf(outputs[i][0].toMat(), i)) << i;
}

TEST_F(Guest, AForwardWaitsForTheOneThatWritesItsInput) {
  Net copier = onGpu(test::identityModel({1, 3, 8, 8}));
  Tensor input(frame(0), Device::Cuda);
  copier.setInput(input);
  const OwnedStream stream = newStream();
  std::vector<Tensor> copies;
  for (int i = 0; i < 3; ++i) copier.forwardOnStream(stream.get(), copies);
  Net net = warmedUp(copies[0]);
  Tensor(frame(1)).copyTo(input);
  delay(stream.get());
  copier.forwardOnStream(stream.get(), copies);
  EXPECT_TRUE(isResultOf(net.forward(), 1));
}

TEST_F(Guest, AResultThatItsStreamStillReadsIsNotGivenToAnother) {
  const std::vector inputs{Tensor(frame(0), Device::Cuda), Tensor(frame(1), Device::Cuda)};
  Net net = warmedUp(inputs[0]);
  const std::array streams{newStream(), newStream()};
  std::vector<Tensor> outputs;
  net.forwardOnStream(streams[0].get(), outputs, {"features"});
  const Tensor kept(outputs[0].type(), outputs[0].shape(), Device::Cuda);
  writeLate(streams[0].get(), outputs[0], kept);
  outputs.clear();
  net.setInput(inputs[1]);
  net.forwardOnStream(streams[1].get(), outputs, {"features"});
  check(cudaDeviceSynchronize());
  EXPECT_TRUE(isResultOf(kept.toMat(), 0));
}

TEST_F(Guest, TensorsMayChangeOnEveryCallOrEveryFew) {
  constexpr int kFrames = 5;
  std::vector<Tensor> inputs;
  std::vector<std::vector<Tensor>> outputs(kFrames);
  inputs.reserve(kFrames);
  for (int i = 0; i < kFrames; ++i) inputs.emplace_back(frame(i), Device::Cuda);
  Net net = onGpu();
  for (const int calls : {1, 1, 3, 1, 9}) {
    for (int i = 0; i < kFrames * calls; ++i) {
      std::vector<Tensor>& results = outputs[i / calls];
      if (!results.empty()) check(cudaMemset(results[0].data(), 0, results[0].bytes()));
      net.setInput(inputs[i / calls]);
      net.forward(results, {"features", "averages"}, Device::Cuda);
      EXPECT_TRUE(isResultOf(results[0].toMat(), i / calls)) << calls << " " << i;
    }
  }
}

TEST_F(Guest, TunesAndRecordsBesideAThreadThatSynchronizesTheDevice) {
  std::atomic<int> theirFailures = 0;
  const std::jthread neighbour([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      theirFailures += cudaDeviceSynchronize() != cudaSuccess ? 1 : 0;
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  });
  const test::TemporaryFolder cache;
  for (int turn = 0; turn < 5; ++turn) {
    // cuDNN spreads the groups of such a layer over streams of its own.
    OnnxWriter grouped;
    grouped.input("x", {1, 24, 16, 16 + turn}).seeded("w", {48, 3, 3, 3}, -1, 1);
    grouped.node("conv", "Conv", {"x", "w"}, {"y"}, OnnxWriter::integer("group", 8));
    Net other = onGpu(grouped.output("y", {-1, -1, -1, -1}));
    other.setCacheDir(cache.path());
    other.prepare();

    Net net = onGpu();
    net.setCacheDir(cache.path());
    net.forceLayerToCpu("average");  // for a download beside the steps
    net.setInput(frame(turn));
    std::vector<cv::Mat> outputs;
    for (int i = 0; i < 4; ++i)
      net.forward(outputs, std::vector<cv::String>{"features", "averages"});
    EXPECT_TRUE(isResultOf(outputs[0], turn));
  }
  EXPECT_EQ(theirFailures, 0);
}

TEST_F(Guest, LeavesAnotherThreadsCaptureWhole) {
  const Tensor input(frame(0), Device::Cuda);
  const Tensor theirs(ElementType::UInt8, {16}, Device::Cuda);
  const OwnedStream stream = newStream();
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  check(cudaMemsetAsync(theirs.data(), 0, theirs.bytes(), stream.get()));
  std::jthread([&] {
    EXPECT_NO_THROW(EXPECT_TRUE(isResultOf(warmedUp(input).forward(), 0)));
  }).join();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream.get(), &graph));
  check(cudaGraphDestroy(graph));
}

// To put device 0 back on a thread that had none is what would open that card.
TEST_F(Guest, LeavesAThreadWithoutAContextAsItFoundIt) {
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &address, 12000, cudaEnableDefault));
  std::jthread([getCurrent = reinterpret_cast<int (*)(void**)>(address)] {
    const auto hasContext = [&] {
      void* context = nullptr;
      return getCurrent(&context) != 0 || context != nullptr;
    };
    {
      const test::TemporaryFolder cache;
      Net net = onGpu();
      net.setCacheDir(cache.path());
      net.setInput(Tensor(frame(0), Device::Cuda));
      std::vector<Tensor> outputs;
      for (int i = 0; i < 3; ++i) net.forwardOnStream(nullptr, outputs, {"features"});
      std::vector<double> timings;
      net.getPerfProfile(timings);
      EXPECT_TRUE(isResultOf(outputs[0].toMat(), 0));
      EXPECT_FALSE(hasContext());
    }
    EXPECT_FALSE(hasContext());
  }).join();
}

TEST_F(Guest, AGpuThatIsNotThereIsAnError) {
  Net net = onGpu();
  net.setDevice(63);
  net.setInput(frame(0));
  EXPECT_THAT(errorOf([&] { net.forward(); }), AllOf(HasSubstr("CUDA device"), HasSubstr("63")));
}

TEST_F(Guest, AnIndexOutOfRangeIsAnErrorAsOnTheCpu) {
  for (const std::string op : {"Gather", "GatherElements", "ScatterElements"}) {
    OnnxWriter model;
    model.input("at", {2}, OnnxWriter::kInt64).constant("table", {4}, {10, 11, 12, 13});
    OnnxWriter::Names operands{"table", "at"};
    if (op == "ScatterElements") operands.push_back("news");
    model.constant("news", {2}, {1, 2}).node("picker", op, operands, {"y"}).output("y", {-1});
    Net net = onGpu(model);
    Net onCpu = readNetFromONNX(model.bytes());
    const auto give = [&](int64_t index) {
      std::array<int64_t, 2> indices{0, index};
      const Tensor given = Tensor::wrap(indices.data(), ElementType::Int64, {2}, {}, Device::Cpu);
      net.setInput(given.to(Device::Cuda));
      onCpu.setInput(given.to(Device::Cpu));
    };
    for (const int64_t index : {4, -5}) {
      give(index);
      EXPECT_EQ(errorOf([&] { net.forward(); }), errorOf([&] { onCpu.forward(); }));
      EXPECT_THAT(errorOf([&] { net.forward(); }),
                  AllOf(HasSubstr("picker"), HasSubstr("[-4, 4)")));
      give(-4);
      EXPECT_EQ(cv::norm(net.forward(), onCpu.forward()), 0);
    }
    give(9);
    std::vector<Tensor> outputs;
    net.forwardOnStream(nullptr, outputs);
    EXPECT_THAT(errorOf([&] { outputs[0].toMat(); }), HasSubstr("found 9"));
  }
}

}  // namespace
}  // namespace saker::dnn
