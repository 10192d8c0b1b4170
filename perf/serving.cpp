// What a program that serves frames meets: new shapes, threads and frames in flight.
#include <algorithm>
#include <cstdio>
#include <deque>

#include "workload.hpp"

namespace {

using namespace workload;

constexpr const char* kUsage = R"(usage: serving WHAT MODEL
  shapes   first forwards at unseen shapes, up to twice the declared sizes and batch 8
  sizes    the same at batch 1, for a model that takes no other
  buffers  the same device tensors on every call, against others on each
  widths   rounds of batches of 1 to 8, 48 high and 90 to 480 wide
  threads  the throughput of one thread and of four
  video    frames a second from 1080p frames
  detect   DetectionModel::detect on a 640x480 frame, with the preprocessing of YOLOX
The model takes one image. It runs in FP16, or on the CPU where there is no GPU.
)";

// Calls a second, after a warm-up.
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

void measureNewShapes(const std::string& model, int mostImages) {
  constexpr int kStep = 32;  // what detectors ask of a side
  constexpr size_t kShapes = 20;
  Net net = readForGpu(model);
  const Sizes optimal = declaredShape(net);
  const Sizes max{mostImages, optimal[1], 2 * optimal[2], 2 * optimal[3]};
  if (mostImages * (max[2] / kStep) * (max[3] / kStep) <= static_cast<int64_t>(kShapes)) {
    throw std::runtime_error("the declared input is too small for a range of enough shapes");
  }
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

// The ring is larger than any cache by address could be.
void measureBuffers(const std::string& model) {
  constexpr size_t kRing = 256;
  Net net = readForGpu(model);
  const cv::Mat blob = randomBlob(declaredShape(net));
  std::vector<Tensor> inputs;
  std::vector<std::vector<Tensor>> outputs(kRing);
  for (size_t i = 0; i < kRing; ++i) inputs.emplace_back(blob, Device::Cuda);
  const auto millisecondsWith = [&](size_t ring) {
    size_t call = 0;
    return 1000 / rateOf([&] {
             net.setInput(inputs[++call % ring]);
             net.forward(outputs[call % ring], {}, Device::Cuda);
           });
  };
  millisecondsWith(kRing);
  const double fixed = millisecondsWith(1);
  const double fresh = millisecondsWith(kRing);
  std::printf("the same tensors: %.4f ms; others on each call: %.4f ms: %+.1f%%\n", fixed, fresh,
              100 * (fresh / fixed - 1));
}

// Lines of text, as a recogniser gets them.
void measureWidths(const std::string& model) {
  constexpr int kRound = 60;
  Net net = readForGpu(model);
  net.setShapeRange({1, 3, 48, 90}, {4, 3, 48, 320}, {8, 3, 48, 480});
  net.prepare();
  std::vector<Tensor> outputs;
  const auto timeRound = [&](const char* name, const std::function<Sizes(cv::RNG&)>& shapeOf) {
    cv::RNG random(1);
    double seconds = 0;
    for (int i = 0; i < kRound; ++i) {
      net.setInput(randomBlob(shapeOf(random)));
      const Clock::time_point start = Clock::now();
      net.forward(outputs);
      seconds += secondsSince(start);
    }
    if (name != nullptr) std::printf("%s: %.2f ms a forward\n", name, 1000 * seconds / kRound);
  };
  const auto varying = [](cv::RNG& random) {
    return Sizes{random.uniform(1, 9), 3, 48, random.uniform(90, 481)};
  };
  for (const char* name : {"first round", "second round", "third round"}) timeRound(name, varying);
  for (const char* name : {static_cast<const char*>(nullptr), "one shape"}) {
    timeRound(name, [](cv::RNG& /*random*/) { return Sizes{4, 3, 48, 320}; });
  }
}

double throughputOf(const Net& net, int threads, Device io) {
  const cv::Mat blob = randomBlob(declaredShape(net));
  // All are ready before any starts, so that no thread's set-up falls into another's timing.
  std::vector<std::function<void()>> servers(threads);
  for (std::function<void()>& serve : servers) {
    Net own = net.share();
    if (io == Device::Cuda) own.setInput(Tensor(blob, io));
    serve = [own, &blob, io, outputs = std::vector<Tensor>()]() mutable {
      if (io == Device::Cpu) own.setInput(blob);
      own.forward(outputs, {}, io);
    };
    serve();
  }
  std::vector<std::future<double>> rates(threads);
  for (int i = 0; i < threads; ++i) {
    rates[i] = std::async(std::launch::async, rateOf, std::cref(servers[i]));
  }
  double total = 0;
  for (std::future<double>& rate : rates) total += rate.get();
  return total;
}

void measureThreads(const std::string& model) {
  const Net net = readForGpu(model);
  for (const Device io : {Device::Cpu, Device::Cuda}) {
    if (io == Device::Cuda && getAvailableTargets(DNN_BACKEND_CUDA).empty()) continue;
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

std::vector<cv::Mat> noisyFrames(cv::Size size) {
  std::vector<cv::Mat> frames(8);  // more than the processor's nearer caches hold
  for (cv::Mat& frame : frames) {
    frame.create(size, CV_8UC3);
    cv::randu(frame, 0, 256);
  }
  return frames;
}

void measureVideo(const std::string& model) {
  Net net = readForGpu(model);
  const Sizes shape = declaredShape(net);
  const cv::Size size(static_cast<int>(shape.at(3)), static_cast<int>(shape.at(2)));
  const std::vector<cv::Mat> frames = noisyFrames({1920, 1080});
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
  const Image2BlobParams params(cv::Scalar::all(1 / 255.0), size, {}, true);
  const auto setImage = [&] { net.setInputImage(nextFrame(), params); };
  report("setInputImage alone, which is the host's copy", rateOf(setImage));
  report("setInputImage and forward", rateOf([&] {
           setImage();
           net.forward(output);
         }));
  report("setInputImage and forwardAsync", asynchronousRateOf(net, setImage));
}

void measureDetection(const std::string& file) {
  constexpr size_t kWarmUps = 100;
  constexpr size_t kFrames = 1000;
  DetectionModel model(readForGpu(file));
  model.setInputParams({cv::Scalar::all(1),
                        {},
                        {},
                        false,
                        CV_32F,
                        DNN_LAYOUT_NCHW,
                        DNN_PMODE_LETTERBOX_TOP_LEFT,
                        cv::Scalar::all(114)});
  const std::vector<cv::Mat> frames = noisyFrames({640, 480});
  std::vector<int> classes;
  std::vector<float> scores;
  std::vector<cv::Rect> boxes;
  // Noise holds no objects, so the threshold is set to let a given number of candidates through.
  model.detect(frames[0], classes, scores, boxes, 0);
  const std::vector<float> ranked = scores;
  for (const size_t candidates : {10, 100, 1000}) {
    const float threshold = ranked.at(std::min(candidates, ranked.size()) - 1);
    std::vector<double> times;
    for (size_t i = 0; i < kWarmUps + kFrames; ++i) {
      const Clock::time_point start = Clock::now();
      model.detect(frames[i % frames.size()], classes, scores, boxes, threshold, 0.45F);
      if (i >= kWarmUps) times.push_back(1000 * secondsSince(start));
    }
    std::ranges::sort(times);
    std::printf("about %zu candidates, %zu boxes: median %.3f ms, 99th percentile %.3f ms\n",
                candidates, boxes.size(), times[kFrames / 2], times[kFrames * 99 / 100]);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string what = argc == 3 ? argv[1] : "";
  if (what == "shapes" || what == "sizes") {
    measureNewShapes(argv[2], what == "shapes" ? 8 : 1);
  } else if (what == "buffers") {
    measureBuffers(argv[2]);
  } else if (what == "widths") {
    measureWidths(argv[2]);
  } else if (what == "threads") {
    measureThreads(argv[2]);
  } else if (what == "video") {
    measureVideo(argv[2]);
  } else if (what == "detect") {
    measureDetection(argv[2]);
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "serving: %s\n", error.what());
  return 1;
}
