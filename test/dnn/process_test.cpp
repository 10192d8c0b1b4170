// A Net among the threads of a program, and in the children that it forks.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <future>
#include <thread>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using test::arithmeticModel;
using test::convolutionalModel;
using testing::AllOf;
using testing::HasSubstr;

void onAnotherThread(const std::function<void()>& work) {
  std::async(std::launch::async, work).get();
}

cv::Mat rowFilledWith(float value) { return {1, 4, CV_32F, cv::Scalar(value)}; }

// Its "sum" is the input "a" and 100.
class CopiesOfANet : public testing::Test {
 protected:
  void SetUp() override { net_.setInput(rowFilledWith(100), "b"); }
  void set(float a) { Net(net_).setInput(rowFilledWith(a), "a"); }
  float compute(const std::string& name = "sum") { return Net(net_).forward(name).at<float>(0); }

  Net net_ = readNetFromONNX(arithmeticModel().bytes());
};

TEST_F(CopiesOfANet, RefuseToRunOnAnInputThatAnotherThreadReplaced) {
  set(1);
  onAnotherThread([&] { set(2); });
  const auto namesTheCause = AllOf(HasSubstr("input 'a'"), HasSubstr("share()"));
  EXPECT_THAT(errorOf([&] { compute(); }), namesTheCause);
  EXPECT_THAT(errorOf([&] { net_.forwardAsync("sum"); }), namesTheCause);
  set(3);
  EXPECT_EQ(compute(), 103);

  onAnotherThread([&] { net_.setInput(Tensor(rowFilledWith(4), Device::Cpu), "a"); });
  EXPECT_THAT(errorOf([&] { compute("product"); }), namesTheCause) << "a second output of 3";
}

TEST_F(CopiesOfANet, MayBeHandedFromThreadToThread) {
  set(1);
  onAnotherThread([&] { EXPECT_EQ(compute(), 101); });
  onAnotherThread([&] { set(2); });
  EXPECT_EQ(compute(), 102);
  set(3);
  EXPECT_EQ(compute(), 103);
  onAnotherThread([&] { set(4); });
  EXPECT_EQ(compute(), 104);
  EXPECT_EQ(compute("product"), 400);
  set(5);
  net_.prepare({"sum"});
  onAnotherThread([&] {
    set(6);
    EXPECT_EQ(compute(), 106);
  });
  EXPECT_EQ(compute(), 106);
}

// Two threads call `isRight` with their numbers. Each call must be right, or name share().
void expectNoMixUp(const std::function<bool(int)>& isRight) {
  std::atomic<int> right = 0;
  std::atomic<int> wrong = 0;
  const auto work = [&](int thread) {
    for (int round = 0; round < 1000; ++round) {
      try {
        ++(isRight(thread) ? right : wrong);
      } catch (const cv::Exception& error) {
        EXPECT_THAT(error.what(), HasSubstr("share()"));
      }
    }
  };
  std::jthread other(work, 1);
  work(0);
  other.join();
  EXPECT_EQ(wrong, 0);
  EXPECT_TRUE(isRight(0)) << "after " << right << " right calls";
}

TEST_F(CopiesOfANet, NeverGiveOneThreadTheResultOfAnother) {
  expectNoMixUp([&](int thread) {
    const auto a = static_cast<float>(thread + 1);
    set(a);
    std::this_thread::yield();
    return compute() == a + 100 && compute("product") == a * 100;
  });
}

TEST(CopiesOfAModel, NeverGiveOneThreadTheResultOfAnother) {
  constexpr int kSide = 64;
  const Net net = readNetFromONNX(test::identityModel({1, 3, kSide, kSide}).bytes());
  const cv::Mat frames[] = {{kSide, kSide, CV_8UC3, cv::Scalar(9, 0, 0)},
                            {kSide, kSide, CV_8UC3, cv::Scalar(0, 9, 0)}};
  OnnxWriter flattening;
  flattening.input("x", {1, 3, kSide, kSide}).node("flat", "Flatten", {"x"}, {"y"});
  const ClassificationModel classifier(readNetFromONNX(flattening.output("y", {1, -1}).bytes()));
  expectNoMixUp([&](int thread) {
    return ClassificationModel(classifier).classify(frames[thread]).first == thread * kSide * kSide;
  });
  expectNoMixUp([&](int thread) {
    cv::Mat mask;
    SegmentationModel(net).segment(frames[thread], mask);
    return cv::countNonZero(mask != thread) == 0;
  });
}

// Threads that a program has ruled out must stay idle, also those of steps prepared before.
TEST(NumberOfThreads, MayBeLoweredAfterTheFirstForward) {
  const auto secondsOf = [](clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  Net net = readNetFromONNX(convolutionalModel().bytes());
  net.setInput(randomMat({1, 3, 384, 384}, 1));
  const cv::Mat expected = net.forward();
  const auto runsAlone = [&] {
    const double process = secondsOf(CLOCK_PROCESS_CPUTIME_ID);
    const double own = secondsOf(CLOCK_THREAD_CPUTIME_ID);
    while (secondsOf(CLOCK_THREAD_CPUTIME_ID) < own + 0.1) net.forward();
    return secondsOf(CLOCK_PROCESS_CPUTIME_ID) - process <
           1.02 * (secondsOf(CLOCK_THREAD_CPUTIME_ID) - own);
  };
  const int before = cv::getNumThreads();
  for (const int threads : {1, 0}) {
    cv::setNumThreads(threads);
    bool isAlone = false;
    for (int trial = 0; trial < 20 && !isAlone; ++trial) isAlone = runsAlone();
    EXPECT_TRUE(isAlone) << threads;
    EXPECT_LE(cv::norm(net.forward(), expected, cv::NORM_INF), 1e-4);
    cv::setNumThreads(before);
  }
}

// Whether `work` gives true in a child process, and in time.
bool holdsInAChild(const std::function<bool()>& work) {
  constexpr unsigned kSeconds = 30;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSeconds);
    try {
      _exit(work() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

class AfterFork : public testing::Test {
 protected:
#ifdef __SANITIZE_THREAD__
  void SetUp() override { GTEST_SKIP() << "ThreadSanitizer allows a child no threads"; }
#endif

  // Large enough for every loop to take threads.
  const cv::Mat image_ = randomMat({1, 3, 384, 384}, 1);
  Net net_ = readNetFromONNX(convolutionalModel().bytes());
};

TEST_F(AfterFork, BothProcessesRunOnTheCpu) {
  net_.setInput(image_);
  const std::vector<float> expected = valuesOf(net_.forward());
  const auto isRight = [&](Net net) {
    net.setInput(image_);
    return valuesOf(net.forward()) == expected;
  };
  EXPECT_TRUE(holdsInAChild([&] {
    return isRight(net_) && isRight(readNetFromONNX(convolutionalModel().bytes())) &&
           holdsInAChild([&] { return isRight(net_.share()); });
  }));
  EXPECT_TRUE(isRight(net_));
}

TEST_F(AfterFork, AChildRunsAsynchronouslyAndDestroysItsNet) {
  const auto compute = [&] {
    return valuesOf(net_.forwardAsync({}, Device::Cpu).get()[0].toMat());
  };
  net_.setInput(image_);
  const std::vector<float> expected = compute();
  EXPECT_TRUE(holdsInAChild([&] { return compute() == expected; }));
  EXPECT_TRUE(holdsInAChild([&] {
    net_ = Net();
    return net_.empty();
  }));
}

// Holds a forward up until the test lets it go.
class GateLayer final : public Layer {
 public:
  static inline std::atomic<bool> isReached = false;
  static inline std::atomic<bool> isOpen = false;

  using Layer::Layer;
  static cv::Ptr<Layer> create(LayerParams& params) { return cv::makePtr<GateLayer>(params); }

  void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
               cv::OutputArrayOfArrays /*internals*/) override {
    isReached = true;
    while (!isOpen) std::this_thread::yield();
    inputs.getMat(0).copyTo(outputs.getMatRef(0));
  }
};

TEST_F(AfterFork, AForwardThatWasCutOffIsAnError) {
  GateLayer::isReached = GateLayer::isOpen = false;
  LayerFactory::registerLayer("Gate", GateLayer::create);
  Net net;
  net.addLayerToPrev("gate", "Gate", LayerParams());
  net.setInput(rowFilledWith(1));
  auto forward = std::async(std::launch::async, [&] { return net.forward(); });
  while (!GateLayer::isReached) std::this_thread::yield();
  const auto setInput = [&] { net.setInput(rowFilledWith(2)); };
  EXPECT_TRUE(holdsInAChild([&] { return occurrences("was forked", errorOf(setInput)) == 1; }));
  EXPECT_THAT(errorOf(setInput), HasSubstr("share()"));
  GateLayer::isOpen = true;
  EXPECT_EQ(forward.get().at<float>(0), 1);
  LayerFactory::unregisterLayer("Gate");
}

TEST_P(OnGpu, IsAnErrorInAChildOfFork) {
  const cv::Mat image = randomMat({1, 3, 8, 8}, 1);
  const auto compute = [&](Net net) {
    net.setInput(image);
    return net.forward();
  };
  const Net used = read(convolutionalModel());
  const Net unused = read(convolutionalModel());
  compute(used);
  for (const Net& net : {used, used.share(), unused}) {
    EXPECT_TRUE(holdsInAChild(
        [&] { return occurrences("had started CUDA", errorOf([&] { compute(net); })) == 1; }));
  }
  EXPECT_TRUE(agrees(compute(used), referenceFor(convolutionalModel(), image)));
}

}  // namespace
}  // namespace saker::dnn
