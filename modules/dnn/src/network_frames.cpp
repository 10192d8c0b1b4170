// Network: images in front of the graph, and decoding behind it.
#include <algorithm>
#include <bit>

#include "dnn/network.hpp"
#include "runtime/images.hpp"

namespace saker {

void* Network::stageImages(size_t index, DType type, const Shape& shape, Images images) {
  // Rounded up, so that frames of growing sizes seldom allocate.
  const auto room = static_cast<int64_t>(std::bit_ceil(images.hostBytes));
  void* pixels = stageInput(index, DType::UInt8, {room});
  Array& input = inputs_[index];
  input.type = type;
  input.shape = shape;
  input.device = images.hostBytes > 0 ? Device::Cpu : Device::Cuda;
  input.use = images.use;
  input.images = std::make_shared<const Images>(std::move(images));
  return pixels;
}

std::shared_ptr<EngineImpl> Network::engineWithHead(const Head& head) {
  const std::lock_guard lock(shared_->mutex);
  if (!shared_->extended.contains(head.key)) {
    auto graph = std::make_shared<Graph>(engine_->graph());
    head.append(*graph);
    shared_->extended.emplace(head.key, std::make_shared<EngineImpl>(std::move(graph), *engine_));
  }
  return shared_->extended.at(head.key);
}

const std::vector<Array>& Network::runWithHead(const Head& head, std::span<const float> parameters,
                                               const Names& names) {
  turns_.noteRun(graph_->inputs, names);
  checkDevices(Device::Cpu);
  HeadContext& extended = extended_[head.key];
  if (!extended.context) extended.context = std::make_unique<ContextImpl>(engineWithHead(head));
  extended.inputs = inputs_;
  if (!parameters.empty()) {
    if (!extended.parameters.memory) {
      extended.parameters =
          context_->allocate(DType::Float32, {std::ssize(parameters)}, Device::Cpu);
    }
    std::ranges::copy(parameters, static_cast<float*>(extended.parameters.memory.get()));
    extended.inputs.push_back(extended.parameters);
  }
  std::vector<Array>& outputs = extended.outputs[names];
  extended.context->run(extended.inputs, names, Device::Cpu, outputs);
  lastExtended_ = extended.context.get();
  return outputs;
}

}  // namespace saker
