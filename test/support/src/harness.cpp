// The configurations, and running a graph in one.
#include "support/harness.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>

#include "cpu/cpu.hpp"
#include "cuda4dnn/target.hpp"
#include "runtime/cuda_loader.hpp"

namespace saker::test {
namespace {

using Kind = Configuration::Kind;

struct Gpu {
  std::shared_ptr<Backend> backend;
  std::string whyAbsent;
};

// Kept for the whole program, so that tests share its compiled kernels. It is never destroyed, as
// CUDA may shut down before static objects do.
const Gpu& gpu() {
  static const Gpu* const found = [] {
    try {
      return new Gpu{loadCudaBackend(), ""};
    } catch (const std::exception& error) {
      return new Gpu{nullptr, text("no GPU: ", error.what())};
    }
  }();
  return *found;
}

HostTensor copyOf(const Array& array) {
  return HostTensor::fromBytes(array.type, array.shape, array.memory.get(), array.bytes());
}

}  // namespace

const std::vector<Configuration>& configurations() {
  static const std::vector<Configuration> kAll{
      {"cpu", Kind::Cpu, {}},
      {"cpu_unfused", Kind::Cpu, {.fusion = false}},
      {"planned_fp32", Kind::CudaPlanOnCpu, {}},
      {"planned_fp16", Kind::CudaPlanOnCpu, {.precision = Precision::Fp16}},
      {"cuda_fp32", Kind::Cuda, {}},
      {"cuda_tf32", Kind::Cuda, {.precision = Precision::Tf32}},
      {"cuda_fp16", Kind::Cuda, {.precision = Precision::Fp16}},
  };
  return kAll;
}

const Configuration& configuration(std::string_view name) {
  for (const Configuration& each : configurations()) {
    if (each.name == name) return each;
  }
  fail("no configuration is named ", name);
}

std::string whyUnavailable(const Configuration& configuration) {
  if (configuration.kind != Kind::Cuda || gpu().backend) return "";
  require(std::getenv("SAKER_TEST_REQUIRE_GPU") == nullptr, gpu().whyAbsent);
  return gpu().whyAbsent;
}

std::shared_ptr<EngineImpl> makeEngine(Graph graph, const Configuration& configuration) {
  EngineSetup setup{configuration.options, cpu::evaluate, &cpu::target(), cpu::createBackend()};
  if (configuration.kind != Kind::Cpu) {
    setup.gpuTarget = &cuda::target();
    setup.gpu = configuration.kind == Kind::Cuda ? gpu().backend : cpu::createBackend();
  }
  return std::make_shared<EngineImpl>(std::make_shared<const Graph>(std::move(graph)),
                                      std::move(setup));
}

PlanKey keyFor(const Graph& graph, const std::vector<HostTensor>& inputs) {
  PlanKey key;
  for (const HostTensor& input : inputs)
    key.inputs.emplace_back(InputSpec{input.type(), input.shape()});
  for (const GraphPort& output : graph.outputs) key.outputs.push_back(output.name);
  return key;
}

RunResult run(Graph graph, const std::vector<HostTensor>& inputs,
              const Configuration& configuration) {
  const std::vector<std::string> names = keyFor(graph, inputs).outputs;
  ContextImpl session(makeEngine(std::move(graph), configuration));
  session.setPoisoning(true);
  std::vector<Array> given(inputs.size());
  std::transform(inputs.begin(), inputs.end(), given.begin(), Array::of);

  std::vector<Array> outputs;
  session.run(given, names, Device::Cpu, outputs);
  RunResult result{{}, *session.lastPlan()};
  for (const Array& output : outputs) result.outputs.push_back(copyOf(output));

  // On a GPU this one is replayed from a recording.
  session.run(given, names, Device::Cpu, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const HostTensor& first = result.outputs[i];
    require(outputs[i].shape == first.shape() &&
                std::memcmp(outputs[i].memory.get(), first.data(), first.bytes()) == 0,
            "output ", i, " differs between two runs");
  }
  return result;
}

HostTensor poisoned(DType type, const Shape& shape) {
  HostTensor tensor(type, shape);
  std::memset(tensor.data(), kPoison, tensor.bytes());
  return tensor;
}

HostTensor randomTensor(Shape shape, uint32_t seed, float low, float high) {
  HostTensor tensor(DType::Float32, std::move(shape));
  std::mt19937 bits(seed);
  for (float& value : tensor.values<float>()) {
    value = low + (high - low) * static_cast<float>(bits() >> 8) * 0x1p-24F;
  }
  return tensor;
}

double relativeError(const HostTensor& found, const HostTensor& expected) {
  constexpr double kNearZero = 1e-2;
  if (found.shape() != expected.shape()) return HUGE_VAL;
  const std::vector<double> left = found.toDoubles();
  const std::vector<double> right = expected.toDoubles();
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    if (std::isfinite(left[i]) && std::isfinite(right[i])) {
      difference = std::hypot(difference, left[i] - right[i]);
      size = std::hypot(size, right[i]);
    } else if (left[i] != right[i] && !(std::isnan(left[i]) && std::isnan(right[i]))) {
      return HUGE_VAL;
    }
  }
  return difference / std::max(size, kNearZero * std::sqrt(std::max<size_t>(left.size(), 1)));
}

double toleranceOf(const Configuration& configuration) {
  switch (configuration.options.precision) {
    case Precision::Fp16:
      return 5e-3;
    case Precision::Bf16:
      return 3e-2;
    case Precision::Tf32:
      return 3e-3;
    default:
      return 2e-5;
  }
}

std::filesystem::path trainedModelsFolder() {
  const char* given = std::getenv("SAKER_TEST_MODELS");
  const std::filesystem::path folder = given != nullptr ? given : "../shared/models";
  return std::filesystem::is_directory(folder) ? folder : std::filesystem::path();
}

}  // namespace saker::test
