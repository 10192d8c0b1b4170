// What a program that serves frames meets: new shapes, long runs, threads and frames in flight.
#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <deque>
#include <fstream>
#include <saker/dnn.hpp>
#include <utility>

namespace {

using namespace saker::dnn;
using Sizes = std::vector<int64_t>;
using Clock = std::chrono::steady_clock;

constexpr const char* kUsage = R"(usage: serving WHAT MODEL
  shapes   first forwards at unseen shapes, up to twice the declared sizes and batch 8
  sizes    the same at batch 1, for a model that takes no other
  steady   memory over 10,000 forwards, and the results within a 2 MiB workspace
  threads  the throughput of one thread and of four
  video    frames a second from 1080p frames
The model takes one image. It runs in FP16, or on the CPU where there is no GPU.
)";

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Calls a second, after as many to warm up.
double rateOf(const std::function<void()>& work) {
  double rate = 0;
  for (const double seconds : {0.2, 0.8}) {
    const Clock::time_point start = Clock::now();
    int calls = 0;
    for (; secondsSince(start) < seconds; ++calls) work();
    rate = calls / secondsSince(start);
  }
  return rate;
}

Net readForGpu(const std::string& model) {
  Net net = readNet(model);
  net.setPreferableBackend(DNN_BACKEND_CUDA);
  net.setPreferableTarget(DNN_TARGET_CUDA_FP16);
  return net;
}

Sizes declaredShape(const Net& net) {
  constexpr int64_t kOpenSize = 224;
  Sizes shape = net.getInputPorts().at(0).shape;
  shape.at(0) = 1;
  std::ranges::replace(shape, -1, kOpenSize);
  return shape;
}

cv::Mat randomBlob(const Sizes& shape) {
  cv::Mat blob(std::vector<int>(shape.begin(), shape.end()), CV_32F);
  cv::randu(blob, 0, 1);
  return blob;
}

double relativeDifference(const Tensor& found, const Tensor& expected) {
  return cv::norm(found.toMat(), expected.toMat(), cv::NORM_L2 | cv::NORM_RELATIVE);
}

void measureNewShapes(const std::string& model, int mostImages) {
  constexpr int kStep = 32;  // what detectors ask of a side
  constexpr size_t kShapes = 20;
  Net net = readForGpu(model);
  const Sizes optimal = declaredShape(net);
  const Sizes max{mostImages, optimal[1], 2 * optimal[2], 2 * optimal[3]};
  net.setShapeRange({1, optimal[1], kStep, kStep}, optimal, max);
  std::vector<Tensor> outputs;
  const auto timeForward = [&](const cv::Mat& blob) {
    const Clock::time_point start = Clock::now();
    net.setInput(blob);
    net.forward(outputs);
    return 1000 * secondsSince(start);
  };
  std::printf("first forward, at the optimum: %.0f ms\n", timeForward(randomBlob(optimal)));

  cv::RNG random(1);
  const auto side = [&](int64_t most) {
    return kStep * random.uniform(1, static_cast<int>(most) / kStep + 1);
  };
  std::vector<Sizes> seen{optimal};
  std::vector<double> times;
  while (times.size() < kShapes) {
    const Sizes shape{random.uniform(1, mostImages + 1), optimal[1], side(max[2]), side(max[3])};
    if (std::ranges::count(seen, shape) > 0) continue;
    seen.push_back(shape);
    const cv::Mat blob = randomBlob(shape);
    const int64_t allocations = net.getPlanCacheStats().allocations;
    times.push_back(timeForward(blob));
    const double second = timeForward(blob);
    const double third = timeForward(blob);
    std::printf("  %dx%dx%dx%d: %.2f ms, then %.2f and %.2f; %d allocations\n", blob.size[0],
                blob.size[1], blob.size[2], blob.size[3], times.back(), second, third,
                static_cast<int>(net.getPlanCacheStats().allocations - allocations));
  }
  std::ranges::sort(times);
  std::printf("first forward at an unseen shape: median %.1f ms, worst %.1f ms; weights %zu MiB\n",
              times[kShapes / 2], times.back(), net.getPlanCacheStats().weightBytes >> 20);

  const cv::Mat blob = randomBlob(seen.back());
  timeForward(blob);
  Net onCpu = readNet(model);
  std::vector<Tensor> expected;
  onCpu.setInput(blob);
  onCpu.forward(expected);
  std::printf("the last shape differs from the CPU's result by %.1e\n",
              relativeDifference(outputs[0], expected[0]));
}

int64_t residentKiB() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmRSS:") {
  }
  int64_t size = 0;
  status >> size;
  return size;
}

void measureSteadyState(const std::string& model) {
  constexpr int kForwards = 10000;
  Net net = readForGpu(model);
  const cv::Mat blob = randomBlob(declaredShape(net));
  std::vector<Tensor> outputs;
  const auto serve = [&](int forwards) {
    for (int i = 0; i < forwards; ++i) {
      net.setInput(blob);
      net.forward(outputs);
    }
  };
  serve(100);
  const int64_t allocations = net.getPlanCacheStats().allocations;
  const int64_t resident = residentKiB();
  serve(kForwards);
  std::printf("%d forwards: %d allocations, and the process grew by %d KiB\n", kForwards,
              static_cast<int>(net.getPlanCacheStats().allocations - allocations),
              static_cast<int>(residentKiB() - resident));

  const std::vector<Tensor> unlimited = std::exchange(outputs, {});
  net.setWorkspaceLimit(size_t{2} << 20);
  serve(1);
  std::printf("within a workspace of 2 MiB, the result differs by %.1e\n",
              relativeDifference(outputs[0], unlimited[0]));
}

double throughputOf(const Net& net, int threads, Device io) {
  const cv::Mat blob = randomBlob(declaredShape(net));
  std::barrier ready(threads);
  std::vector<std::future<double>> rates(threads);
  for (std::future<double>& rate : rates) {
    rate = std::async(std::launch::async, [&] {
      Net own = net.share();
      std::vector<Tensor> outputs;
      if (io == Device::Cuda) own.setInput(Tensor(blob, io));
      const auto serve = [&] {
        if (io == Device::Cpu) own.setInput(blob);
        own.forward(outputs, {}, io);
      };
      serve();
      ready.arrive_and_wait();
      return rateOf(serve);
    });
  }
  double total = 0;
  for (std::future<double>& rate : rates) total += rate.get();
  return total;
}

void measureThreads(const std::string& model) {
  const Net net = readForGpu(model);
  for (const Device io : {Device::Cpu, Device::Cuda}) {
    const double one = throughputOf(net, 1, io);
    const double four = throughputOf(net, 4, io);
    std::printf("input and output on the %s: %.0f forwards/s in one thread, %.0f in four: %.2fx\n",
                io == Device::Cpu ? "host" : "GPU", one, four, four / one);
  }
}

// Frames a second with a few of them under way.
double asynchronousRateOf(Net& net, const std::function<void()>& setFrame) {
  constexpr size_t kFramesInFlight = 4;
  std::deque<cv::AsyncArray> results;
  cv::Mat output;
  return rateOf([&] {
    setFrame();
    results.push_back(net.forwardAsync());
    if (results.size() < kFramesInFlight) return;
    results.front().get(output);
    results.pop_front();
  });
}

void measureVideo(const std::string& model) {
  Net net = readForGpu(model);
  const Sizes shape = declaredShape(net);
  const cv::Size size(static_cast<int>(shape.at(3)), static_cast<int>(shape.at(2)));
  std::vector<cv::Mat> frames(8);  // more than the processor's nearer caches hold
  for (cv::Mat& frame : frames) {
    frame.create(1080, 1920, CV_8UC3);
    cv::randu(frame, 0, 256);
  }
  size_t count = 0;
  const auto nextFrame = [&]() -> const cv::Mat& { return frames[++count % frames.size()]; };
  const auto setBlob = [&] { net.setInput(blobFromImage(nextFrame(), 1 / 255.0, size, {}, true)); };
  setBlob();
  cv::Mat output = net.forward();
  const double plain = rateOf([&] {
    setBlob();
    net.forward(output);
  });
  std::printf("blobFromImage and forward: %.0f frames/s\n", plain);
  const auto report = [&](const char* how, double rate) {
    std::printf("%s: %.0f frames/s: %.2fx\n", how, rate, rate / plain);
  };
  report("blobFromImage and forwardAsync", asynchronousRateOf(net, setBlob));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string what = argc == 3 ? argv[1] : "";
  if (what == "shapes" || what == "sizes") {
    measureNewShapes(argv[2], what == "shapes" ? 8 : 1);
  } else if (what == "steady") {
    measureSteadyState(argv[2]);
  } else if (what == "threads") {
    measureThreads(argv[2]);
  } else if (what == "video") {
    measureVideo(argv[2]);
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "serving: %s\n", error.what());
  return 1;
}
