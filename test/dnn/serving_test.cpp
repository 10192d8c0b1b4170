// A Net over many frames, settings, devices and threads.
#include <cstdlib>
#include <fstream>
#include <thread>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using test::arithmeticModel;
using test::convolutionalModel;
using testing::AllOf;
using testing::HasSubstr;

TEST_P(OnTarget, PlansOnceForEachSetOfOutputs) {
  Net net = read(arithmeticModel());
  for (int frame = 0; frame < 6; ++frame) {
    const cv::Mat a = randomMat({3, 4}, frame);
    const cv::Mat b = randomMat({3, 4}, frame + 100);
    const bool even = frame % 2 == 0;
    net.setInput(even ? a : b, even ? "a" : "b");
    net.setInput(even ? b : a, even ? "b" : "a");
    net.enableFusion(true);  // no change
    EXPECT_TRUE(agrees(net.forward(even ? "sum" : "difference"), even ? a + b : a - b));
  }
  EXPECT_EQ(net.getPlansBuilt(), 2);
}

TEST_P(OnTarget, GivesEachFrameItsOwnResults) {
  Net net = read(arithmeticModel());
  std::vector<cv::Mat> outputs;
  for (int frame = 0; frame < 4; ++frame) {
    const cv::Mat a = randomMat({5, 4}, frame);
    const cv::Mat b = randomMat({5, 4}, frame + 100);
    net.setInput(a, "a");
    net.setInput(b, "b");
    net.forward(outputs, net.getUnconnectedOutLayersNames());
    EXPECT_TRUE(agrees(outputs.at(0), a - b));
    EXPECT_TRUE(agrees(outputs.at(1), a.mul(b)));
    EXPECT_TRUE(agrees(outputs.at(2), a + b));
  }
  EXPECT_EQ(net.getPlansBuilt(), 1);
}

TEST_P(OnTarget, FollowsTheBatchSize) {
  Net net = read(convolutionalModel());
  int frame = 0;
  for (const int batch : {16, 32, 1, 16}) {
    const cv::Mat images = randomMat({batch, 3, 8, 8}, ++frame);
    net.setInput(images);
    EXPECT_TRUE(agrees(net.forward(), referenceFor(convolutionalModel(), images))) << batch;
  }
  EXPECT_EQ(net.getPlansBuilt(), 3);
}

TEST_P(OnTarget, KeepsItsInputWhenSettingsChange) {
  Net net = read(convolutionalModel());
  const cv::Mat image = randomMat({1, 3, 8, 8}, 1);
  const cv::Mat expected = referenceFor(convolutionalModel(), image);
  net.setInput(image);
  EXPECT_TRUE(agrees(net.forward(), expected));
  net.enableFusion(false);
  EXPECT_TRUE(agrees(net.forward(), expected));
  net.setPreferableTarget(DNN_TARGET_CPU);
  net.enableFusion(true);
  EXPECT_TRUE(agrees(net.forward(), expected));
  EXPECT_EQ(net.getPlansBuilt(), 3);
}

TEST_P(OnTarget, RunsANetInEachThreadWhileOthersComeAndGo) {
  const cv::Mat image = randomMat({1, 3, 8, 8}, 1);
  const cv::Mat expected = referenceFor(convolutionalModel(), image);
  const auto serve = [&](int nets, int frames) {
    for (int i = 0; i < nets; ++i) {
      Net net = read(convolutionalModel());
      for (int frame = 0; frame < frames; ++frame) {
        net.setInput(image);
        EXPECT_TRUE(agrees(net.forward(), expected));
      }
    }
  };
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread(serve, 1, 10);
  serve(5, 1);
}

TEST_P(OnGpu, RunsAForcedLayerOnTheCpuAndLogsItOnce) {
  Net net = read(convolutionalModel());
  EXPECT_TRUE(net.getFallbacks().empty());
  net.forceLayerToCpu("pool");
  const std::string log = logOf([&] {
    for (const int size : {8, 8, 12}) {
      const cv::Mat image = randomMat({1, 3, size, size}, size);
      net.setInput(image);
      EXPECT_TRUE(agrees(net.forward(), referenceFor(convolutionalModel(), image)));
    }
  });
  EXPECT_EQ(occurrences("'pool'", log), 1) << log;
  ASSERT_EQ(net.getFallbacks().size(), 1);
  EXPECT_EQ(net.getFallbacks()[0].layer, "pool");
  EXPECT_EQ(net.getFallbacks()[0].type, "MaxPool");

  net.forceLayerToCpu("pool", false);
  EXPECT_TRUE(net.getFallbacks().empty());
}

bool isCudaLoaded() {
  std::ifstream maps("/proc/self/maps");
  const std::string libraries(std::istreambuf_iterator<char>(maps), {});
  return occurrences("libsaker_cuda", libraries) + occurrences("libcuda", libraries) > 0;
}

// Runs `check` in a new process that sees no GPU, and in which CUDA has not been loaded.
void withoutGpu(const std::function<void()>& check) {
  testing::FLAGS_gtest_death_test_style = "threadsafe";
  // GoogleTest would start argv[0], which is no path where the program was found through PATH.
  testing::internal::SetInjectableArgvs(Strings{"/proc/self/exe"});
  const auto run = [&] {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    check();
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST(NetWithoutGpu, NeverLoadsCudaForTheCpu) {
  withoutGpu([] {
    Net net = readNetFromONNX(convolutionalModel().bytes());
    net.setPreferableBackend(DNN_BACKEND_CUDA);
    net.setInput(Tensor(randomMat({1, 3, 8, 8}, 1)));
    net.setPreferableBackend(DNN_BACKEND_OPENCV);
    net.forward();
    net.dump();
    EXPECT_FALSE(isCudaLoaded());
  });
}

TEST(NetWithoutGpu, WarnsOnceAndRunsOnTheCpu) {
  withoutGpu([] {
    Net net = readNetFromONNX(convolutionalModel().bytes());
    const cv::Mat image = randomMat({1, 3, 8, 8}, 1);
    net.setInput(image);
    net.setPreferableBackend(DNN_BACKEND_CUDA);
    const std::string log = logOf([&] {
      for (const Target target : {DNN_TARGET_CUDA, DNN_TARGET_CUDA_FP16}) {
        net.setPreferableTarget(target);
        EXPECT_LT(cv::norm(net.forward(), referenceFor(convolutionalModel(), image)), 1e-4);
      }
    });
    EXPECT_EQ(occurrences("CUDA is unavailable", log), 1) << log;

    net.enableFallback(false);
    EXPECT_THAT(errorOf([&] { net.forward(); }), AllOf(HasSubstr("CUDA"), HasSubstr("fallback")));
  });
}

}  // namespace
}  // namespace saker::dnn
