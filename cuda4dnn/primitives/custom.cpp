// The primitive of a layer that brings its own GPU code.
#include "graph/ops/custom.hpp"

#include "context.hpp"
#include "csl/check.hpp"
#include "primitives/factories.hpp"

namespace saker::cuda {
namespace {

HostTensor floatsAt(const void* address, const Shape& shape) {
  return {DType::Float32, shape, Memory(Memory(), const_cast<void*>(address))};
}

Candidates customCandidates(const Preparation& preparation) {
  const auto op = preparation.step.op.get<ops::Custom>();
  CustomLayer::Use use{.outputsRead = op.outputsRead};
  for (const Operand& input : preparation.step.inputs) use.inputs.push_back(input.layout.shape);
  const CustomLayer::Shapes shapes = op.layer->shapesFor(use);
  op.layer->prepare(use);  // now, so that it comes before any recording

  Ints offsets{0};
  for (const Shape& shape : shapes.scratch) {
    const int64_t bytes = elementCount(shape) * static_cast<int64_t>(sizeof(float));
    offsets.push_back(offsets.back() + roundUp(bytes, kBufferAlignment));
  }
  const int device = preparation.context.device();
  const auto run = [=](const Launch& launch, cudaStream_t stream) {
    CustomLayer::GpuCall call{.deviceIndex = device, .stream = stream};
    for (size_t i = 0; i < use.inputs.size(); ++i) {
      call.inputs.push_back(floatsAt(launch.inputs[i], use.inputs[i]));
    }
    for (size_t i = 0; i < shapes.outputs.size(); ++i) {
      call.outputs.push_back(floatsAt(launch.outputs[i], shapes.outputs[i]));
    }
    for (size_t i = 0; i < shapes.scratch.size(); ++i) {
      call.scratch.push_back(
          floatsAt(static_cast<std::byte*>(launch.workspace) + offsets[i], shapes.scratch[i]));
    }
    op.layer->queue(call, op.outputsRead);
    SAKER_CHECK(cudaGetLastError());
  };
  return only("custom", {run, static_cast<size_t>(offsets.back())});
}

}  // namespace

void addCustomFactories(FactoryTable& table) { table.add<ops::Custom>(customCandidates); }

}  // namespace saker::cuda
