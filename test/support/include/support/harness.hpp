// Runs a graph in each of the ways that Saker can.
#pragma once

#include <filesystem>

#include "runtime/context_impl.hpp"

namespace saker::test {

struct Configuration {
  enum class Kind : uint8_t {
    Cpu,
    CudaPlanOnCpu,  // laid out for CUDA, run by the CPU backend
    Cuda,
  };
  std::string name;  // as "cuda_fp16"
  Kind kind = Kind::Cpu;
  CompileOptions options;
};

// cpu, cpu_unfused, planned_fp32, planned_fp16, cuda_fp32, cuda_tf32 and cuda_fp16.
const std::vector<Configuration>& configurations();
const Configuration& configuration(std::string_view name);

// Empty if it can run here; otherwise what a test should give as its reason to skip. With
// SAKER_TEST_REQUIRE_GPU set in the environment, a missing GPU is an error instead.
std::string whyUnavailable(const Configuration& configuration);

std::shared_ptr<EngineImpl> makeEngine(Graph graph, const Configuration& configuration);

// The key for these inputs and the graph's declared outputs.
PlanKey keyFor(const Graph& graph, const std::vector<HostTensor>& inputs);

struct RunResult {
  std::vector<HostTensor> outputs;  // the declared ones
  Plan plan;
};
// Runs twice, with the arena poisoned, and fails unless both runs give the same bits.
RunResult run(Graph graph, const std::vector<HostTensor>& inputs,
              const Configuration& configuration);

// Every byte is kPoison, which is NaN as a float of any width, and -1 as an index.
inline constexpr uint8_t kPoison = 0xFF;
HostTensor poisoned(DType type, const Shape& shape);

// Seeded, uniform in [low, high).
HostTensor randomTensor(Shape shape, uint32_t seed, float low = -1, float high = 1);

// |found - expected| / |expected|, with values near zero held to an absolute error. Infinite if the
// shapes differ, or where only one side has a NaN or an infinity.
double relativeError(const HostTensor& found, const HostTensor& expected);
// The relative error that a configuration is held to.
double toleranceOf(const Configuration& configuration);

// The folder of trained models and photos: SAKER_TEST_MODELS, else ../shared/models from the
// working folder. Empty if there is none.
std::filesystem::path trainedModelsFolder();

}  // namespace saker::test
