// The public context.
#include <utility>

#include "inference/context_state.hpp"
#include "inference/descriptions.hpp"

namespace saker {
namespace {

void enqueueOn(ContextState& context, Device device, std::span<const Array> inputs,
               std::vector<Tensor>& outputs, CUstream_st* stream, const Names& names) {
  if (device == Device::Cpu) return context.run(inputs, names, Device::Cpu, outputs);
  context.queue(inputs, names, outputs, stream);
}

const Plan& lastPlanOf(ContextState& context) {
  const Plan* plan = context.last().lastPlan();
  require(plan != nullptr, "the context has not run yet");
  return *plan;
}

}  // namespace

// Has the context to itself for one call.
class ExecutionContext::Call {
 public:
  explicit Call(ExecutionContext& context)
      : ofEngine_(*context.engine_.state_), state_(context.state_.get()) {
    require(state_ != nullptr, "the context has been moved from");
    require(!state_->isBusy.exchange(true, std::memory_order_acquire),
            "another call is using this context: give each thread an ExecutionContext of its own, "
            "or use Engine::run");
  }
  ~Call() { state_->isBusy.store(false, std::memory_order_release); }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

 private:
  EngineState::Call ofEngine_;
  ContextState* state_;
};

ExecutionContext::ExecutionContext(const Engine& engine) : engine_(engine) {
  const EngineState::Call call(*engine_.state_);
  state_ = std::make_unique<ContextState>(*engine_.state_);
}

ExecutionContext::ExecutionContext(ExecutionContext&& other) noexcept = default;

// The old state must go before its engine does.
ExecutionContext& ExecutionContext::operator=(ExecutionContext&& other) noexcept {
  state_ = std::move(other.state_);
  engine_ = other.engine_;
  return *this;
}

ExecutionContext::~ExecutionContext() = default;

void ExecutionContext::run(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs,
                           const RunOptions& options) {
  const Call call(*this);
  state_->run(state_->bind(inputs), options.outputs, options.outputDevice, outputs, options.stream);
}

void ExecutionContext::run(const std::vector<NamedTensor>& inputs, std::vector<Tensor>& outputs,
                           const RunOptions& options) {
  const Call call(*this);
  state_->run(state_->bind(inputs), options.outputs, options.outputDevice, outputs, options.stream);
}

void ExecutionContext::enqueue(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs,
                               CUstream_st* stream, const std::vector<std::string>& names) {
  const Call call(*this);
  enqueueOn(*state_, engine_.device(), state_->bind(inputs), outputs, stream, names);
}

void ExecutionContext::enqueue(const std::vector<NamedTensor>& inputs, std::vector<Tensor>& outputs,
                               CUstream_st* stream, const std::vector<std::string>& names) {
  const Call call(*this);
  enqueueOn(*state_, engine_.device(), state_->bind(inputs), outputs, stream, names);
}

Tensor ExecutionContext::allocate(ElementType type, const std::vector<int64_t>& shape,
                                  Device device) {
  const Call call(*this);
  require(device == Device::Cpu || engine_.device() == Device::Cuda,
          "a tensor on the GPU was asked of an engine on the CPU");
  for (const int64_t size : shape) require(size >= 0, "a tensor's size cannot be ", size);
  return internal::Access::makeTensor(state_->impl().allocate(type, shape, device),
                                      engine_.options().deviceIndex);
}

PlanInfo ExecutionContext::plan() {
  const Call call(*this);
  return describePlan(lastPlanOf(*state_), *engine_.state_->model.graph);
}

std::vector<ProfileRow> ExecutionContext::profile() {
  const Call call(*this);
  lastPlanOf(*state_);
  return describeProfile(state_->last().profile(), *engine_.state_->impl);
}

}  // namespace saker
