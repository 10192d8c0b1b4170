// A process that exits while other threads are inside Saker.
#include <cstdlib>
#include <thread>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

// Each layer has other sizes, so each is tuned.
OnnxWriter longModel() {
  OnnxWriter model;
  model.input("x0", {1, 8, 64, 64});
  constexpr int kLayers = 12;
  for (int64_t i = 0; i < kLayers; ++i) {
    const std::string number = std::to_string(i);
    model.seeded("w" + number, {8 * (i + 2), 8 * (i + 1), 3, 3}, -0.05F, 0.05F);
    model.node("conv" + number, "Conv", {"x" + number, "w" + number},
               {"x" + std::to_string(i + 1)});
  }
  model.output("x" + std::to_string(kLayers), {-1, -1, -1, -1});
  return model;
}

// A folder that cannot be made, so that everything is tuned and nothing is left behind.
constexpr const char* kNoCache = "/proc/none";

template <class Program>
void expectCleanExit(const Program& program) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, as CUDA does not survive a fork
  EXPECT_EXIT(
      {
        program();
        std::exit(0);
      },
      testing::ExitedWithCode(0), "");
}

TEST_P(OnTarget, ExitsWithFramesInFlight) {
  expectCleanExit([&] {
    static Net net;
    net = read(longModel());
    for (int i = 0; i < 20; ++i) {
      net.setInput(randomMat({1, 8, 64, 64}, i));
      net.forwardAsync();
    }
  });
}

TEST_P(OnTarget, ExitsWhileAnotherThreadTunesOrRuns) {
  for (const int milliseconds : {100, 700, 1500}) {
    if (device() == Device::Cpu && milliseconds > 100) break;
    expectCleanExit([&] {
      Net net = read(longModel());
      net.setCacheDir(kNoCache);
      std::thread([net, blob = randomMat({1, 8, 64, 64}, 0)]() mutable {
        net.setInput(blob);
        while (true) net.forward();
      }).detach();
      std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    });
  }
}

TEST_P(OnGpu, ExitsFromTheTuningCallback) {
  expectCleanExit([&] {
    Net net = read(longModel());
    net.setCacheDir(kNoCache);
    net.setTuningCallback([](double /*share*/) { std::exit(0); });
    net.prepare();
  });
}

}  // namespace
}  // namespace saker::dnn
