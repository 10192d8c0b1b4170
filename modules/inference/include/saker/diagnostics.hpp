// What an engine tells of its plans, its time and its memory, as plain data.
#pragma once

#include <cstddef>
#include <string_view>

#include "saker/types.hpp"

namespace saker {

/// How a step's output is stored.
struct TensorLayout {
  ElementType type = ElementType::Float32;
  std::vector<int64_t> shape;    ///< -1 for a size that depends on data
  std::vector<int64_t> strides;  ///< in elements
};

struct PlanStep {
  std::string op;
  Device device = Device::Cpu;
  Precision precision = Precision::Fp32;
  std::vector<std::string> layers;  ///< of the model that it stands for, the main one first
  std::vector<TensorLayout> outputs;
  std::string fallbackReason;  ///< why it runs on the CPU in a plan for the GPU
  std::string wideReason;      ///< why it is float32 or BF16 in an FP16 plan
};

/// What the compiler has made of a model, for one set of input shapes and outputs.
struct PlanInfo {
  Device device = Device::Cpu;
  Precision precision = Precision::Fp32;
  std::vector<PlanStep> steps;
  std::vector<Fallback> fallbacks;
  size_t hostArenaBytes = 0;
  size_t gpuArenaBytes = 0;
  std::string graphviz;  ///< a drawing of the steps, in Graphviz's language
};

/// The time of a step, or of the transfer of inputs or outputs.
struct ProfileRow {
  std::string op;
  std::string kernel;
  Device device = Device::Cpu;
  bool isTransfer = false;
  bool overlapped = false;  ///< it runs beside other steps
  std::vector<std::string> layers;
  double startMs = 0;
  double milliseconds = 0;
  double operations = 0;  ///< that it must do at least
  double bytes = 0;       ///< that it must read and write at least
  double floorMs = 0;     ///< what those two allow on its device; 0 where that is unknown
  std::string wideReason;
};

struct DeviceInfo {
  std::string name;
  double bytesPerSecond = 0;       ///< of its memory; 0 if unknown
  double operationsPerSecond = 0;  ///< of matrix multiplications in the precision; 0 if unknown
  size_t gpuBytesInUse = 0;        ///< by all engines with this GPU and cache folder
};

/// Of an engine and all its contexts, or of a Net and those that share its weights.
struct PlanCacheStats {
  int64_t plansBuilt = 0;
  int64_t hits = 0;         ///< runs that found their plan built
  size_t plansHeld = 0;     ///< in the cache now
  size_t weightBytes = 0;   ///< the weights in the forms that the plans use, on either device
  size_t workingBytes = 0;  ///< arenas, workspaces, and the memory of inputs and outputs
  int64_t allocations = 0;  ///< blocks of either kind, so far; steady runs add none
};

/// As "float32", "cuda" and "fp16".
SAKER_API std::string toString(ElementType type);
SAKER_API std::string toString(Device device);
SAKER_API std::string toString(Precision precision);
/// A model's names may hold any bytes. This spells control characters and bytes that are not UTF-8
/// as `\x1b`, so that they cannot steer a terminal.
SAKER_API std::string toPrintable(std::string_view name);

}  // namespace saker
