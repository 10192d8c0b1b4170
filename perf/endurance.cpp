// Whether results stay right and memory stays flat in a program that runs for long.
#include <cuda_runtime_api.h>
#include <malloc.h>

#include <cstdio>
#include <fstream>

#include "workload.hpp"

namespace {

using namespace workload;

constexpr const char* kUsage = R"(usage: endurance WHAT MODEL
  steady   10,000 forwards at one shape, then one within a workspace of 2 MiB
  threads  100,000 forwards in 8 threads, with shapes that change and plans that are evicted
  soak     the same for 1,000,000 forwards
  sizes    1,444 input sizes with no range set, each met once
  reloads  200 cycles of load, forward and destroy
  crowded  first forwards on a card that is nearly full, and again once it has room; also in FP32
The model takes one image, for all but `steady` and `reloads` of any size. It runs in FP16 on a GPU
that nothing else uses. The exit status is 1 if a result is wrong.
)";

constexpr double kMostError = 1e-2;  // of FP16 against the CPU, for each output

struct CardMemory {
  size_t free = 0;
  size_t total = 0;

  CardMemory() {
    const cudaError_t error = cudaMemGetInfo(&free, &total);
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
  }
};

// The card's figure counts what the driver and the libraries hold too.
void reportMemory(const std::string& when) {
  malloc_trim(0);
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmRSS:") {
  }
  double residentKiB = 0;
  status >> residentKiB;
  const CardMemory card;
  const auto heap = mallinfo2();
  std::printf("%s: %.1f MiB on the host, %.1f MiB of heap in use, %zu MiB on the card\n",
              when.c_str(), residentKiB / 1024,
              static_cast<double>(heap.uordblks + heap.hblkhd) / (1 << 20),
              (card.total - card.free) >> 20);
}

struct Sample {
  cv::Mat input;
  std::vector<Tensor> expected;

  Sample(Net& onCpu, const Sizes& shape) : input(randomBlob(shape)) {
    onCpu.setInput(input);
    onCpu.forward(expected);
  }

  void check(Net& net, std::vector<Tensor>& outputs) const {
    net.setInput(input);
    net.forward(outputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      const double error = relativeDifference(outputs.at(i), expected[i]);
      if (error <= kMostError) continue;
      throw std::runtime_error(
          cv::format("output %zu at %dx%d is off by %g", i, input.size[2], input.size[3], error));
    }
  }
};

void runSteadily(const std::string& model) {
  Net onCpu = readNet(model);
  const Sample sample(onCpu, declaredShape(onCpu));
  Net net = readForGpu(model);
  std::vector<Tensor> outputs;
  for (const int forwards : {100, 10000}) {
    const int64_t earlier = net.getPlanCacheStats().allocations;
    for (int i = 0; i < forwards; ++i) sample.check(net, outputs);
    const auto allocations = static_cast<int>(net.getPlanCacheStats().allocations - earlier);
    reportMemory(cv::format("%d forwards, %d allocations", forwards, allocations));
  }
  net.setWorkspaceLimit(size_t{2} << 20);
  sample.check(net, outputs);
  std::puts("right within a workspace of 2 MiB");
}

void runInThreads(const std::string& model, int forwards) {
  constexpr int kThreads = 8;
  constexpr int kForwardsEach = 2500;  // between two reports
  constexpr int kSides = 5;
  constexpr int kUsualShapes = 12;  // with the rare ones, more than the plan cache holds
  constexpr int kRarity = 200;

  Net onCpu = readNet(model);
  const int64_t channels = declaredShape(onCpu).at(1);
  const auto shapeOf = [&](int i) {
    return Sizes{1, channels, 32 * (2 + i / kSides), 32 * (2 + i % kSides)};
  };
  std::vector<Sample> samples;
  samples.reserve(size_t{kSides} * kSides);
  for (int i = 0; i < kSides * kSides; ++i) samples.emplace_back(onCpu, shapeOf(i));

  Net net = readForGpu(model);
  net.setShapeRange(shapeOf(0), shapeOf(kUsualShapes), shapeOf(kSides * kSides - 1));
  std::vector<Net> nets(kThreads);
  for (Net& each : nets) each = net.share();
  for (int round = 1; round * kThreads * kForwardsEach <= forwards; ++round) {
    std::vector<std::future<void>> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::async(std::launch::async, [&, thread] {
        cv::RNG random(round * kThreads + thread);
        std::vector<Tensor> outputs;
        for (int i = 0; i < kForwardsEach; ++i) {
          const int choices = i % kRarity == 0 ? kSides * kSides : kUsualShapes;
          samples[random.uniform(0, choices)].check(nets[thread], outputs);
        }
      });
    }
    for (std::future<void>& thread : threads) thread.get();
    reportMemory(cv::format("%d forwards, %d plans built", round * kThreads * kForwardsEach,
                            static_cast<int>(net.getPlansBuilt())));
  }
}

void runAtManySizes(const std::string& model) {
  constexpr int kSides = 38;
  Net onCpu = readNet(model);
  const int64_t channels = declaredShape(onCpu).at(1);
  const auto shapeOf = [&](int i) {
    return Sizes{1, channels, 32 * (kSides - i / kSides), 32 * (kSides - i % kSides)};
  };
  Net net = readForGpu(model);
  std::vector<Tensor> outputs;
  std::vector<double> times;
  const cv::Mat noise = randomBlob(shapeOf(0));
  for (int i = 0; i < kSides * kSides; ++i) {
    const Sizes shape = shapeOf(i * 557 % (kSides * kSides));  // all of them, shuffled
    net.setInput(cv::Mat(std::vector<int>(shape.begin(), shape.end()), CV_32F, noise.data));
    const Clock::time_point start = Clock::now();
    net.forward(outputs);
    if (i > 0) times.push_back(1000 * secondsSince(start));
    net.forward(outputs);  // which captures a graph
    if (i % (5 * kSides) == 0 || i + 1 == kSides * kSides) {
      reportMemory(
          cv::format("%d sizes, %zu plans held", i + 1, net.getPlanCacheStats().plansHeld));
    }
  }
  std::ranges::sort(times);
  std::printf("first forward at a new size: median %.1f ms, worst %.1f ms\n",
              times[times.size() / 2], times.back());
  Sample(onCpu, shapeOf(kSides * kSides / 2 + 7)).check(net, outputs);
}

void reload(const std::string& model) {
  Net onCpu = readNet(model);
  const Sample sample(onCpu, declaredShape(onCpu));
  for (int cycle = 1; cycle <= 200; ++cycle) {
    {
      Net net = readForGpu(model);
      std::vector<Tensor> outputs;
      for (int i = 0; i < 3; ++i) sample.check(net, outputs);
    }
    if (cycle == 1 || cycle % 50 == 0) reportMemory(cv::format("%d cycles", cycle));
  }
}

using Ballast = std::vector<std::unique_ptr<void, decltype(&cudaFree)>>;

// Takes the card's memory, as another program might, until about `left` bytes are free.
Ballast fillCard(size_t left) {
  Ballast blocks;
  for (size_t bytes = size_t{16} << 30; bytes >= size_t{2} << 20; bytes /= 2) {
    void* block = nullptr;
    while (CardMemory().free >= left + bytes && cudaMalloc(&block, bytes) == cudaSuccess) {
      blocks.emplace_back(block, cudaFree);
    }
  }
  static_cast<void>(cudaGetLastError());
  return blocks;
}

void runCrowded(const std::string& model) {
  Net onCpu = readNet(model);
  Sizes shape{1, declaredShape(onCpu).at(1), 32, 64};
  std::vector<Tensor> outputs;
  for (const size_t leftMiB : {0, 8, 32, 64, 128, 192, 256, 384}) {
    shape[2] += 32;  // so that no kernel is ready
    const Sample sample(onCpu, shape);
    for (const Target target : {DNN_TARGET_CUDA, DNN_TARGET_CUDA_FP16}) {
      Net net = readForGpu(model);
      net.setPreferableTarget(target);
      net.enableFallback(false);
      std::printf("%s with %zu MiB free: ", target == DNN_TARGET_CUDA ? "FP32" : "FP16", leftMiB);
      try {
        const Ballast ballast = fillCard(leftMiB << 20);
        sample.check(net, outputs);
        std::puts("right");
      } catch (const cv::Exception& error) {
        std::puts(error.err.c_str());
      }
      sample.check(net, outputs);
    }
  }
  std::puts("each network is right once the card has room");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string what = argc == 3 ? argv[1] : "";
  if (what == "steady") {
    runSteadily(argv[2]);
  } else if (what == "threads") {
    runInThreads(argv[2], 100000);
  } else if (what == "soak") {
    runInThreads(argv[2], 1000000);
  } else if (what == "sizes") {
    runAtManySizes(argv[2]);
  } else if (what == "reloads") {
    reload(argv[2]);
  } else if (what == "crowded") {
    runCrowded(argv[2]);
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "endurance: %s\n", error.what());
  return 1;
}
