// Checks a caller's tensors, and hands them to the runtime.
#include "inference/context_state.hpp"

#include <algorithm>

namespace saker {
namespace {

using internal::Access;

bool anyOnGpu(std::span<const Array> arrays) {
  return std::ranges::count(arrays, Device::Cuda, &Array::device) > 0;
}

// The shape and the strides keep their capacity.
void letGo(std::span<Array> arrays) {
  for (Array& array : arrays) {
    array.memory.reset();
    array.use.reset();
    array.device = Device::Cpu;
  }
}

}  // namespace

void ContextState::bindInput(size_t index, const Tensor& tensor) {
  const Array& array = Access::arrayOf(tensor);
  if (array.memory) checkInputType(engine_.model.graph->inputs[index], array.type);
  inputs_[index] = array;
}

std::span<const Array> ContextState::bind(const std::vector<Tensor>& inputs) {
  const size_t count = engine_.inputs.size();
  require(inputs.size() == count, "the model has ", count, count == 1 ? " input" : " inputs",
          ", found ", inputs.size(), inputs.size() == 1 ? " tensor" : " tensors");
  inputs_.resize(count);
  for (size_t i = 0; i < count; ++i) bindInput(i, inputs[i]);
  return inputs_;
}

std::span<const Array> ContextState::bind(const std::vector<NamedTensor>& inputs) {
  inputs_.resize(engine_.inputs.size());
  letGo(inputs_);
  for (const auto& [name, tensor] : inputs) {
    const size_t index = engine_.model.inputIndex(name);
    require(!inputs_[index].memory, "input '", name, "' is given twice");
    bindInput(index, tensor);
  }
  return inputs_;
}

void ContextState::checkDevices(std::span<const Array> inputs, Device where) const {
  if (engine_.device == Device::Cuda) return;
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(inputs[i].device == Device::Cpu, "input '", engine_.inputs[i].name,
            "' is on the GPU, but the network runs on the CPU");
  }
  require(where == Device::Cpu, "outputs on the GPU were asked of a network on the CPU");
}

template <class Work>
void ContextState::runInto(const Names& names, std::vector<Tensor>& outputs, const Work& work) {
  const Names& wanted = names.empty() ? engine_.model.outputNames : names;
  outputs.resize(wanted.size());
  outputs_.resize(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Array& array = outputs_[i] = Access::arrayOf(outputs[i]);
    require(array.strides.empty() || array.layout().isNested(), "the tensor for output '",
            wanted[i], "' overlaps itself, with the strides ", array.strides);
  }
  last_ = &impl_;
  work(wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Array& array = outputs_[i];
    if (array.memory.get() != outputs[i].data() || array.shape != outputs[i].shape()) {
      outputs[i] = Access::makeTensor(array, engine_.options.deviceIndex);
    }
  }
  letGo(inputs_);
  letGo(outputs_);
}

void ContextState::run(std::span<const Array> inputs, const Names& names,
                       std::optional<Device> where, std::vector<Tensor>& outputs,
                       void* callersStream) {
  runInto(names, outputs, [&](const Names& wanted) {
    if (!where) where = anyOnGpu(inputs) || anyOnGpu(outputs_) ? Device::Cuda : Device::Cpu;
    checkDevices(inputs, *where);
    impl_.run(inputs, wanted, *where, outputs_, callersStream);
  });
}

void ContextState::queue(std::span<const Array> inputs, const Names& names,
                         std::vector<Tensor>& outputs, void* callersStream) {
  checkDevices(inputs, Device::Cuda);
  runInto(names, outputs,
          [&](const Names& wanted) { impl_.queue(inputs, wanted, outputs_, callersStream); });
}

const std::vector<Array>& ContextState::runToHost(std::span<const Array> inputs,
                                                  const Names& names) {
  checkDevices(inputs, Device::Cpu);
  std::vector<Array>& outputs = hostOutputs_[names];
  last_ = &impl_;
  impl_.run(inputs, names, Device::Cpu, outputs);
  return outputs;
}

const std::vector<Array>& ContextState::runWithHead(std::span<const Array> inputs, const Head& head,
                                                    std::span<const float> parameters,
                                                    const Names& names) {
  checkDevices(inputs, Device::Cpu);
  HeadContext& headed = heads_[head.key];
  if (!headed.context) headed.context = std::make_unique<ContextImpl>(engine_.withHead(head));
  headed.inputs.assign(inputs.begin(), inputs.end());
  if (!parameters.empty()) {
    if (!headed.parameters.memory) {
      headed.parameters = impl_.allocate(DType::Float32, {std::ssize(parameters)}, Device::Cpu);
    }
    std::ranges::copy(parameters, static_cast<float*>(headed.parameters.memory.get()));
    headed.inputs.push_back(headed.parameters);
  }
  std::vector<Array>& outputs = headed.outputs[names];
  last_ = headed.context.get();
  headed.context->run(headed.inputs, names, Device::Cpu, outputs);
  return outputs;
}

}  // namespace saker
