// The runtime's Backend on one CUDA device.
#include "backend.hpp"

#include "build_terms.hpp"
#include "csl/check.hpp"
#include "graph/ops/fused.hpp"
#include "primitives/factories.hpp"
#include "primitives/regions.hpp"
#include "stream.hpp"
#include "tuner/parallel.hpp"
#include "tuner/tuner.hpp"

namespace saker::cuda {
namespace {

class CudaPrimitive final : public Primitive {
 public:
  CudaPrimitive(std::shared_ptr<Context> context, NamedKernel chosen)
      : context_(std::move(context)), chosen_(std::move(chosen)) {}
  ~CudaPrimitive() override { releasing_.begin(context_->device()); }

  void run(const Launch& launch) const override {
    const DeviceGuard guard(context_->device());
    chosen_.kernel.run(launch, CudaStream::of(launch).get());
  }
  size_t workspaceBytes() const override { return chosen_.kernel.workspaceBytes; }
  OverflowHandling overflowHandling() const override { return chosen_.kernel.overflowHandling; }
  std::span<const std::byte> weights() const override { return chosen_.kernel.weights; }
  std::string kernelName() const override { return chosen_.name; }

 private:
  ReleaseGuard releasing_;
  std::shared_ptr<Context> context_;
  NamedKernel chosen_;
};

// The dense operations that a multiprocessor can do in a cycle, by NVIDIA's data sheets.
struct Throughput {
  int architecture;
  int fp32;
  int tf32;
  int fp16;
};
constexpr Throughput kThroughputs[] = {
    {75, 128, 128, 1024}, {80, 128, 1024, 2048}, {86, 256, 512, 1024},
    {89, 256, 512, 1024}, {90, 256, 2048, 4096},
};

int operationsPerCycle(int architecture, Precision precision) {
  constexpr int kSplitProducts = 6;  // on tensor cores, for one of float32
  for (const Throughput& row : kThroughputs) {
    if (row.architecture != architecture) continue;
    if (precision == Precision::Fp32) return std::max(row.fp32, row.fp16 / kSplitProducts);
    if (isQuantized(precision)) return 2 * row.fp16;
    return precision == Precision::Tf32 ? row.tf32 : row.fp16;
  }
  return 0;
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const BackendOptions& options)
      : context_(std::make_shared<Context>(options)),
        tuner_(context_, TuningSwitches::fromEnvironment()) {}

  Memory allocate(size_t bytes) override { return context_->allocator().allocate(bytes); }
  Memory allocateHost(size_t bytes) override { return context_->allocator().allocatePinned(bytes); }
  size_t bytesInUse() const override { return context_->allocator().bytesInUse(); }

  int64_t shortages() const override { return memoryShortages(); }

  bool reaches(const void* address) const override {
    const DeviceGuard guard(context_->device());
    cudaPointerAttributes found{};
    SAKER_CHECK(cudaPointerGetAttributes(&found, address));
    if (found.type == cudaMemoryTypeDevice) return found.device == context_->device();
    return found.type != cudaMemoryTypeUnregistered && found.devicePointer == address;
  }

  std::unique_ptr<Stream> newStream() override { return std::make_unique<CudaStream>(context_); }

  std::vector<std::shared_ptr<const Primitive>> prepare(
      std::span<const Step* const> steps, WeightStore& weights,
      const std::function<std::string(size_t)>& describe, const PrepareOptions& options) override {
    const DeviceGuard guard(context_->device());
    GuardedWeights guarded(weights);
    std::vector<Offer> offers(steps.size());
    // Ranking a convolution's variants takes long enough to matter at a new shape.
    forEachInParallel(*context_, steps.size(), [&](size_t i) {
      const auto name = [&describe, i] { return describe(i); };
      offers[i] = withContext(name, [&] { return offerFor(*steps[i], guarded, name); });
    });
    std::vector<std::shared_ptr<const Primitive>> primitives;
    for (NamedKernel& chosen : tuner_.choose(std::move(offers), options)) {
      primitives.push_back(std::make_shared<CudaPrimitive>(context_, std::move(chosen)));
    }
    return primitives;
  }

  DeviceFacts facts(Precision precision) const override {
    const kernels::Gpu& gpu = context_->gpu();
    const double cyclesPerSecond = 1e3 * context_->attribute(cudaDevAttrClockRate);
    const double transfersPerSecond = 2e3 * context_->attribute(cudaDevAttrMemoryClockRate);
    const double busBytes = context_->attribute(cudaDevAttrGlobalMemoryBusWidth) / 8.0;
    return {.name = context_->deviceName(),
            .bytesPerSecond = transfersPerSecond * busBytes,
            .operationsPerSecond = cyclesPerSecond * gpu.multiprocessors *
                                   operationsPerCycle(gpu.architecture, precision),
            .architecture = gpu.architecture};
  }

 private:
  Offer offerFor(const Step& step, WeightStore& weights, const std::function<std::string()>& name) {
    const Factory factory = findFactory(step.op.name());
    require(factory != nullptr, "CUDA has no primitive for ", step.op.name());
    const Preparation preparation{step, weights, *context_, context_->gpu()};
    Offer offer{&step, factory(preparation), name};
    if (!step.op.is<ops::Fused>()) return offer;
    const Body body = std::make_shared<const std::vector<Step>>(bodyOf(step));
    for (const Step& part : *body) offer.parts.push_back(offerFor(part, weights, name));
    offer.join = [preparation, body](std::vector<Kernel> kernels) {
      return inTurn(preparation, *body, std::move(kernels));
    };
    return offer;
  }

  std::shared_ptr<Context> context_;
  Tuner tuner_;
};

}  // namespace

std::unique_ptr<Backend> makeBackend(const BackendOptions& options) {
  return std::make_unique<CudaBackend>(options);
}

}  // namespace saker::cuda
