// A graph running on the CPU, for measuring it.
#include "cpu_run.hpp"

#include "cpu/cpu.hpp"

namespace saker::calibration {
namespace {

std::shared_ptr<EngineImpl> cpuEngineOver(const Graph& graph, CompileOptions options) {
  return std::make_shared<EngineImpl>(std::shared_ptr<const Graph>(Memory(), &graph),
                                      EngineSetup{.options = std::move(options),
                                                  .evaluate = cpu::evaluate,
                                                  .cpuTarget = &cpu::target(),
                                                  .cpu = cpu::createBackend(),
                                                  .mostPlans = 1});
}

}  // namespace

std::vector<std::optional<InputSpec>> specsOf(const Tensors& inputs) {
  std::vector<std::optional<InputSpec>> specs;
  for (const HostTensor& input : inputs) specs.emplace_back(InputSpec{input.type(), input.shape()});
  return specs;
}

std::vector<std::string> outputNamesOf(const Graph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.outputs.size());
  for (const GraphPort& output : graph.outputs) names.push_back(output.name);
  return names;
}

CpuRun::CpuRun(const Graph& graph, CompileOptions options)
    : names_(outputNamesOf(graph)), session_(cpuEngineOver(graph, std::move(options))) {}

Tensors CpuRun::operator()(const Tensors& inputs) {
  std::vector<Array> arrays;
  for (const HostTensor& input : inputs) arrays.push_back(Array::of(input));
  session_.run(arrays, names_, Device::Cpu, outputs_);
  Tensors results;
  for (const Array& output : outputs_) {
    results.push_back(
        output.bytes() == 0
            ? HostTensor(DType::Float32, output.shape)
            : HostTensor(output.type, output.shape, output.memory).converted(DType::Float32));
  }
  return results;
}

}  // namespace saker::calibration
