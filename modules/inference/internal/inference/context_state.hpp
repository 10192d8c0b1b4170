// What stands behind an ExecutionContext, and what a Net runs in.
#pragma once

#include "inference/access.hpp"
#include "inference/engine_state.hpp"
#include "saker/inference.hpp"

namespace saker {

// For one thread at a time. The engine must outlive it.
class ContextState {
 public:
  explicit ContextState(EngineState& engine) : engine_(engine), impl_(engine.impl) {}

  ContextImpl& impl() { return impl_; }

  // A caller's tensors in the graph's order, checked. They last until the next run ends.
  std::span<const Array> bind(const std::vector<Tensor>& inputs);
  std::span<const Array> bind(const std::vector<NamedTensor>& inputs);

  // As ContextImpl::run and ContextImpl::queue. No names stand for the declared outputs, and no
  // device for that of the tensors.
  void run(std::span<const Array> inputs, const Names& names, std::optional<Device> where,
           std::vector<Tensor>& outputs, void* callersStream = nullptr);
  void queue(std::span<const Array> inputs, const Names& names, std::vector<Tensor>& outputs,
             void* callersStream);
  // Into host arrays that are kept for the next run with these names.
  const std::vector<Array>& runToHost(std::span<const Array> inputs, const Names& names);
  // The same for tensors of the graph with a head. `parameters` fill the input that it adds.
  const std::vector<Array>& runWithHead(std::span<const Array> inputs, const Head& head,
                                        std::span<const float> parameters, const Names& names);
  // Fails if any of them is on a GPU that the engine lacks.
  void checkDevices(std::span<const Array> inputs, Device where) const;

  // The one that ran last, with a head or without.
  ContextImpl& last() { return *last_; }

  std::atomic<bool> isBusy = false;  // an ExecutionContext is in a call

 private:
  struct HeadContext {
    std::unique_ptr<ContextImpl> context;
    Array parameters;
    std::vector<Array> inputs;
    std::map<Names, std::vector<Array>> outputs;
  };

  void bindInput(size_t index, const Tensor& tensor);
  // `work` gets the names, and fills outputs_.
  template <class Work>
  void runInto(const Names& names, std::vector<Tensor>& outputs, const Work& work);

  EngineState& engine_;
  ContextImpl impl_;
  ContextImpl* last_ = &impl_;
  // Kept, without their memory, so that a run allocates nothing.
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
  std::map<Names, std::vector<Array>> hostOutputs_;
  std::map<std::string, HeadContext> heads_;
};

}  // namespace saker
