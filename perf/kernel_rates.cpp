// Times the general CUDA kernels at the sizes that networks give them, beside a device copy.
//
// A time is that of one step among many in a CUDA graph, with warm caches. `copy_us` is the same
// for a device-to-device copy that reads and writes as many bytes, and `of_copy` their ratio.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <iostream>
#include <random>

#include "graph/ops/detection.hpp"
#include "graph/ops/group_norm.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/selection.hpp"
#include "runtime/cuda_loader.hpp"

namespace saker {
namespace {

constexpr int kStepsPerGraph = 20;
constexpr int kReplays = 20;
constexpr DType kHalf = DType::Float16;
constexpr DType kFloat = DType::Float32;

struct Form {
  DType type;
  bool channelsLast;

  Layout of(const Shape& shape) const {
    return channelsLast ? Layout::channelsLast(type, shape) : Layout::dense(type, shape);
  }
};

constexpr Form kHalfImage{kHalf, true};
constexpr Form kFloatImage{kFloat, true};
constexpr Form kHalves{kHalf, false};
constexpr Form kFloats{kFloat, false};
constexpr Form kIndices{DType::Int64, false};

struct Input {
  HostTensor values;  // undefined for one that is left out
  Form form = kFloats;
};

struct Case {
  std::string name;
  Op op;
  std::vector<Input> inputs;
  std::vector<Form> outputs;
};

HostTensor noise(const Shape& shape, float low = -1, float high = 1) {
  static std::minstd_rand engine(1);
  std::uniform_real_distribution<float> distribution(low, high);
  HostTensor tensor(kFloat, shape);
  for (float& value : tensor.values<float>()) value = distribution(engine);
  return tensor;
}

Input parameter(const Ints& values) { return {HostTensor::ofInts(values), kIndices}; }

// Rows that end in a box inside a square of side `extent`, at most `share` of it wide and high.
// Their other columns are 0.
HostTensor boxRows(int64_t count, int64_t columns, float extent, float share) {
  HostTensor rows = noise({count, columns}, 0, extent);
  for (int64_t i = 0; i < count; ++i) {
    const auto row = rows.values<float>().subspan(i * columns, columns);
    const auto box = row.last(4);
    std::ranges::fill(row.first(columns - 4), 0.0F);
    for (int side = 0; side < 2; ++side) {
      const float size = box[side + 2] * share;
      box[side] *= 1 - size / extent;
      box[side + 2] = box[side] + size;
    }
  }
  return rows;
}

Case detecting(std::string name, const ops::DetectionOutput& op, int64_t count) {
  const HostTensor priors = noise({1, 2, 4 * count}, 0.1F, 0.2F);
  std::ranges::copy(boxRows(count, 4, 1, 0.5F).values<float>(), priors.values<float>().begin());
  const HostTensor deltas = noise({1, count * 4 * op.locationsPerPrior()});
  return {std::move(name),
          op,
          {{deltas, kHalves}, {noise({1, count * op.classes}, 0, 1), kHalves}, {priors}},
          {kFloats}};
}

Case cropping(std::string name, int64_t channels, Form form) {
  return {std::move(name),
          ops::CropAndResize{14, 14},
          {{noise({1, channels, 38, 50}), form}, {boxRows(100, ops::kDetectionColumns, 1, 0.5F)}},
          {form}};
}

Case resizing(std::string name, ops::Resize::Mode mode, const Shape& from, int64_t side, Form to) {
  return {std::move(name),
          ops::Resize{.mode = mode},
          {{noise(from), kHalfImage}, {}, {}, parameter({from[0], from[1], side, side})},
          {to}};
}

Case onImage(std::string name, Op op, const Shape& shape, std::vector<Input> others = {}) {
  others.insert(others.begin(), {noise(shape), kHalfImage});
  return {std::move(name), std::move(op), std::move(others), {kHalfImage}};
}

std::vector<Case> detectionCases() {
  const ops::DetectionOutput proposals{
      .classes = 2, .backgroundClass = 0, .clip = true, .topK = 6000, .overlapThreshold = 0.7F};
  ops::DetectionOutput exhaustive = proposals;
  exhaustive.overlapThreshold = 0.001F;
  exhaustive.keepTopK = 300;
  return {
      cropping("CropAndResize/576_fp16", 576, kHalfImage),
      cropping("CropAndResize/1024_fp16", 1024, kHalfImage),
      cropping("CropAndResize/576_fp32", 576, kFloatImage),
      cropping("CropAndResize/1024_fp32", 1024, kFloatImage),
      detecting("DetectionOutput/proposals", proposals, 30000),
      detecting("DetectionOutput/proposals_all_6000", exhaustive, 30000),
      detecting("DetectionOutput/second_stage",
                {.classes = 90, .shareLocation = false, .topK = 100, .overlapThreshold = 0.6F},
                100),
      detecting("DetectionOutput/ssd", {.classes = 91, .backgroundClass = 0, .topK = 100}, 1917),
      {"NonMaxSuppression/4500",
       ops::NonMaxSuppression{},
       {{boxRows(4500, 4, 800, 0.3F).reshaped({1, 4500, 4})},
        {noise({1, 1, 4500})},
        parameter({INT64_MAX}),
        {HostTensor::scalar(kFloat, 0.7)}},
       {kIndices, kIndices}},
      {"TopK/1000_of_120000",
       ops::TopK{},
       {{noise({1, 120000}), kHalves}, parameter({1000})},
       {kHalves, kIndices}},
      onImage("RoiAlign/1000", ops::RoiAlign{7, 7, 2, 0.25F, false}, {1, 256, 200, 200},
              {{boxRows(1000, 4, 800, 0.15F)}, parameter(Ints(1000, 0))}),
  };
}

Input places(const Shape& shape, float end) {
  return {noise(shape, 0, end - 1).converted(DType::Int64), kIndices};
}

std::vector<Case> scatterCases() {
  using enum ops::ScatterMode;
  const Shape crops{250, 256, 7, 7};
  const Input all{noise({1000, 256, 7, 7})};
  return {
      {"Scatter/elements_3M",
       ops::ScatterElements{},
       {all, places(crops, 1000), {noise(crops)}},
       {kFloats}},
      {"Scatter/slices_3M",
       ops::ScatterND{},
       {all, places({250, 1}, 1000), {noise(crops)}},
       {kFloats}},
      {"Scatter/add_elements_1M",
       ops::ScatterElements{0, Add},
       {{noise({100000})}, places({1000000}, 100000), {noise({1000000})}},
       {kFloats}},
      {"Scatter/add_slices_100000x64",
       ops::ScatterND{Add},
       {{noise({10000, 64})}, places({100000, 1}, 10000), {noise({100000, 64})}},
       {kFloats}},
  };
}

std::vector<Case> imageCases() {
  using enum ops::Resize::Mode;
  std::vector<Case> cases{
      resizing("Resize/bilinear_masks_1024x15", Linear, {100, 1024, 4, 4}, 15, kHalfImage),
      resizing("Resize/bilinear_256x100", Linear, {1, 256, 50, 50}, 100, kHalfImage),
      resizing("Resize/bilinear_256x200", Linear, {1, 256, 100, 100}, 200, kHalfImage),
      resizing("Resize/bilinear_21x257", Linear, {1, 21, 9, 9}, 257, kFloatImage),
      resizing("Resize/bilinear_21x513_planar", Linear, {1, 21, 65, 65}, 513, kFloats),
      onImage("MaxPool/2x2x2", ops::Pool{.kernel = {2, 2, 2}, .window = {{2, 2, 2}}},
              {4, 32, 64, 64, 64}),
      onImage("AveragePool/3x3",
              ops::Pool{ops::Pool::Kind::Average, {3, 3}, {{}, {}, {1, 1}, {1, 1}}},
              {100, 1024, 4, 4}),
      onImage("InstanceNorm/64x256", ops::GroupNorm{}, {1, 64, 256, 256},
              {{noise({64})}, {noise({64})}}),
      {"Softmax/3_channels", ops::Softmax{1}, {{noise({4, 3, 64, 64, 64}), kHalfImage}}, {kFloats}},
  };
  for (const int64_t batch : {1, 32}) {
    const auto named = [&](std::string_view name) { return text(name, "_b", batch); };
    const Input tokens{noise({batch, 197, 768}), kHalves};
    cases.insert(
        cases.end(),
        {resizing(named("Resize/nearest_256x80"), Nearest, {batch, 256, 40, 40}, 80, kHalfImage),
         onImage(named("MaxPool/3x3"),
                 ops::Pool{.kernel = {3, 3}, .window = {{2, 2}, {}, {1, 1}, {1, 1}}},
                 {batch, 64, 112, 112}),
         onImage(named("MaxPool/5x5"),
                 ops::Pool{.kernel = {5, 5}, .window = {{}, {}, {2, 2}, {2, 2}}},
                 {batch, 256, 20, 20}),
         onImage(named("Reduce/global_average"), ops::Reduce{ops::Reduce::Kind::Mean},
                 {batch, 2048, 7, 7}, {parameter({2, 3})}),
         onImage(named("Reduce/bins"), ops::Reduce{}, {batch, 16, 8400, 4}, {parameter({1})}),
         onImage(named("Softmax/bins"), ops::Softmax{1}, {batch, 16, 8400, 4}),
         {named("Softmax/197"),
          ops::Softmax{},
          {{noise({batch, 12, 197, 197}), kHalves}},
          {kHalves}},
         {named("Softmax/1000"), ops::Softmax{}, {{noise({batch, 1000}), kHalves}}, {kFloats}},
         {named("Pad/stem"),
          ops::Pad{},
          {{noise({batch, 3, 224, 224})}, parameter({0, 0, 0, 0, 0, 1, 0, 0})},
          {kHalfImage}},
         {named("LayerNorm/residual"),
          ops::LayerNorm{},
          {tokens, {noise({768})}, {noise({768})}, tokens},
          {kHalves, kHalves}}});
  }
  return cases;
}

// A case's operands and primitive on the device.
class Prepared final : public WeightStore {
 public:
  Prepared(Backend& backend, const Case& given)
      : backend_(backend), stream_(backend.newStream()), step_{given.op} {
    step_.device = Device::Cuda;
    std::vector<TensorInfo> infos(given.inputs.size());
    std::vector<const TensorInfo*> present(given.inputs.size());
    for (size_t i = 0; i < given.inputs.size(); ++i) {
      const Input& input = given.inputs[i];
      if (input.values) present[i] = &(infos[i] = TensorInfo::of(input.values));
      addInput(input, given.op.signature().isParameter(i));
    }
    for (const TensorInfo& info : given.op.infer(present, given.outputs.size())) {
      const Layout layout = given.outputs[outputs_.size()].of(*info.shape);
      step_.outputs.push_back({.present = true, .buffer = 0, .layout = layout});
      outputs_.push_back(allocate(layout.packedBytes()));
      movedBytes_ += layout.packedBytes();
    }
    const Step* steps[] = {&step_};
    primitive_ = backend.prepare(steps, *this, [&](size_t) { return given.name; }, {})[0];
    workspace_ = allocate(primitive_->workspaceBytes());
  }

  Memory get(const HostTensor& /*constant*/, const std::string& /*form*/,
             const std::function<HostTensor()>& pack) override {
    return upload(pack());
  }

  void measure(benchmark::State& state) {
    const size_t half = movedBytes_ / 2;
    void* from = allocate(half);
    void* to = allocate(half);
    const auto copies = record([&] { stream_->copy(to, from, half); });
    const auto steps = record([&] {
      primitive_->run({inputs_, outputs_, workspace_, stream_.get()});
    });
    double stepSeconds = 0;
    double copySeconds = 0;
    for ([[maybe_unused]] const auto iteration : state) {
      const double seconds = secondsPerStep(*steps);
      state.SetIterationTime(seconds);
      stepSeconds += seconds;
      copySeconds += secondsPerStep(*copies);
    }
    state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(movedBytes_));
    state.counters["copy_us"] = {1e6 * copySeconds, benchmark::Counter::kAvgIterations};
    state.counters["of_copy"] = copySeconds / stepSeconds;
  }

 private:
  void* allocate(size_t bytes) {
    return bytes > 0 ? memories_.emplace_back(backend_.allocate(bytes)).get() : nullptr;
  }

  Memory upload(const HostTensor& tensor) {
    stream_->copy(allocate(tensor.bytes()), tensor.data(), tensor.bytes());
    stream_->wait();
    return memories_.back();
  }

  void addInput(const Input& input, bool isParameter) {
    Operand& operand = step_.inputs.emplace_back();
    const void*& address = inputs_.emplace_back();
    if (!input.values) return;
    operand = {.present = true, .layout = input.form.of(input.values.shape())};
    if (isParameter) {
      operand.constant = input.values;
      return;
    }
    const HostTensor stored(input.form.type, input.values.shape());
    copyElements(input.values.data(), input.values.layout(), stored.data(), operand.layout);
    operand.buffer = 0;
    address = upload(stored).get();
    movedBytes_ += stored.bytes();
  }

  std::unique_ptr<CapturedGraph> record(const std::function<void()>& queue) {
    queue();
    return stream_->capture([&] {
      for (int i = 0; i < kStepsPerGraph; ++i) queue();
    });
  }

  // The first replay warms the caches, and keeps the device busy while the second is queued.
  double secondsPerStep(const CapturedGraph& recording) {
    const auto start = stream_->newEvent();
    const auto end = stream_->newEvent();
    stream_->replay(recording);
    stream_->mark(*start);
    stream_->replay(recording);
    stream_->mark(*end);
    stream_->wait();
    return end->millisecondsSince(*start) / 1e3 / kStepsPerGraph;
  }

  Backend& backend_;
  std::unique_ptr<Stream> stream_;
  Step step_;
  std::vector<Memory> memories_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  void* workspace_ = nullptr;
  size_t movedBytes_ = 0;
  std::shared_ptr<const Primitive> primitive_;
};

void runAll() {
  const std::shared_ptr<Backend> backend = loadCudaBackend();
  benchmark::AddCustomContext("gpu", backend->facts(Precision::Fp16).name);
  for (const std::vector<Case>& cases : {detectionCases(), scatterCases(), imageCases()}) {
    for (const Case& each : cases) {
      const auto run = [&backend, each](benchmark::State& state) {
        Prepared(*backend, each).measure(state);
      };
      benchmark::RegisterBenchmark(each.name.c_str(), run)
          ->UseManualTime()
          ->Iterations(kReplays)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace saker

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    saker::runAll();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
