// Makes the engine and the context for a Net's settings, and runs its inputs there.
#include <tuple>
#include <utility>

#include "net/net_impl.hpp"
#include "runtime/cuda_loader.hpp"
#include "runtime/forks.hpp"

namespace saker::dnn {
namespace {

// One frame each for uploading, computing and downloading. On the CPU one run has all the cores.
constexpr size_t kGpuLanes = 3;

}  // namespace

Turns::Turn Net::Impl::takeTurn() {
  if (usesGpu_) refuseCudaAfterFork();
  return Turns::Turn(turns);
}

void Net::Impl::applyPreferences() {
  const auto& [backend, target, targetStandsIn, tf32, int8] = preferences;
  const bool cudaTarget = target && (*target == DNN_TARGET_CUDA || *target == DNN_TARGET_CUDA_FP16);
  const bool onGpu = backend == DNN_BACKEND_CUDA
                         ? cudaTarget || !target
                         : cudaTarget && (backend == DNN_BACKEND_DEFAULT || targetStandsIn);
  const bool half = target ? target == DNN_TARGET_CUDA_FP16
                           : floatPrecisionOf(model.precision) == Precision::Fp16;
  const Precision single = tf32 ? Precision::Tf32 : Precision::Fp32;
  const Precision unnamed =
      !target && model.precision == Precision::Bf16 ? model.precision : single;
  const Precision floats = half ? Precision::Fp16 : unnamed;
  const Precision bytes = model.precision == Precision::Fp8 ? model.precision : Precision::Int8;
  set(options.device, onGpu ? Device::Cuda : Device::Cpu);
  set(options.precision, int8 ? bytes : floats);
}

// A child of fork has none of its threads, so it could neither use it nor wait for its end.
void Net::Impl::leaveParentsRunner() {
  if (asyncRunner_ && runnersForkDepth_ != forkDepth()) std::ignore = asyncRunner_.release();
}

void Net::Impl::dropEngine() {
  leaveParentsRunner();
  asyncRunner_.reset();
  usesGpu_ = false;
  earlierEngines_ = cacheStats();
  shared_ = std::make_shared<SharedEngine>();
  inputs.detach();
  context_.reset();
  engine_.reset();
}

// As in cv::dnn, and unlike Engine, a missing GPU is no error.
std::shared_ptr<saker::Backend> Net::Impl::loadGpu() {
  if (options.device != Device::Cuda) return nullptr;
  std::string whyNot;
  auto gpu = loadCudaBackendIfAny({options.deviceIndex, options.cacheDir}, whyNot);
  if (gpu) return gpu;
  require(options.allowFallback, "CUDA is unavailable and fallback is off: ", whyNot);
  if (!std::exchange(warnedOfNoGpu_, true)) {
    logWarning(text("running on the CPU, as CUDA is unavailable: ", whyNot));
  }
  return nullptr;
}

ContextState& Net::Impl::context() {
  if (context_) return *context_;
  {
    const std::lock_guard lock(shared_->mutex);
    if (!shared_->engine)
      shared_->engine = std::make_shared<EngineState>(model, options, loadGpu());
    engine_ = shared_->engine;
  }
  usesGpu_ = engine_->device == Device::Cuda;
  if (usesGpu_) refuseCudaAfterFork();
  context_ = std::make_unique<ContextState>(*engine_);
  inputs.attach(context_->impl(), [&](size_t input) { return largestShape(input); });
  return *context_;
}

ContextState& Net::Impl::contextFor(const Names& names) {
  turns.noteRun(graph().inputs, names);
  return context();
}

const std::vector<Array>& Net::Impl::runToHost(const Names& names) {
  return contextFor(names).runToHost(inputs.arrays(), names);
}

const std::vector<Array>& Net::Impl::runWithHead(const Head& head,
                                                 std::span<const float> parameters,
                                                 const Names& names) {
  return contextFor(names).runWithHead(inputs.arrays(), head, parameters, names);
}

void Net::Impl::runAsync(const Names& names, Device where, Finish finish) {
  contextFor(names).checkDevices(inputs.arrays(), where);
  leaveParentsRunner();
  if (!asyncRunner_) {
    runnersForkDepth_ = forkDepth();
    asyncRunner_ = std::make_unique<AsyncRunner>(engine_->impl, usesGpu_ ? kGpuLanes : 1);
  }
  std::vector<std::shared_ptr<void>> loans{turns.beginAsynchronousCall()};
  std::vector<Array> frame = inputs.snapshot(loans);
  asyncRunner_->submit([frame = std::move(frame), loans = std::move(loans), names, where,
                        finish = std::move(finish)](ContextImpl& lane) mutable {
    std::vector<Array> outputs;
    std::exception_ptr error;
    try {
      lane.run(frame, names, where, outputs);
    } catch (...) {
      error = std::current_exception();
    }
    loans.clear();
    finish(outputs, error);
  });
}

PlanKey Net::Impl::expectedKey(const Names& names) {
  context();
  PlanKey key{.outputs = names};
  for (const Array& input : inputs.arrays()) {
    std::optional<InputSpec> spec = engine_->defaultInput(key.inputs.size());
    if (spec) spec->type = computedAs(spec->type);  // as setInput converts a Mat
    if (input.memory) spec = {input.type, input.shape, input.strides};
    key.inputs.push_back(std::move(spec));
  }
  return key;
}

Plan Net::Impl::currentPlan() {
  const Plan* last = context().last().lastPlan();
  return last != nullptr ? *last : engine_->impl->plan(expectedKey(model.outputNames));
}

std::vector<StepTime> Net::Impl::profile() {
  return context_ ? context_->last().profile() : std::vector<StepTime>();
}

PlanCacheStats Net::Impl::cacheStats() const {
  const std::lock_guard lock(shared_->mutex);
  PlanCacheStats stats = shared_->engine ? shared_->engine->cacheStats() : PlanCacheStats();
  stats.plansBuilt += earlierEngines_.plansBuilt;
  stats.hits += earlierEngines_.hits;
  stats.allocations += earlierEngines_.allocations;
  return stats;
}

}  // namespace saker::dnn
