// A compiled graph: plain data that needs no GPU to make.
#pragma once

#include <algorithm>
#include "compile/target.hpp"
#include "graph/graph.hpp"

namespace saker {

using BufferId = int32_t;
inline constexpr BufferId kNoBuffer = -1;

// Every buffer starts on a multiple of this many bytes.
inline constexpr size_t kBufferAlignment = 256;

struct Buffer {
  enum class Kind : uint8_t {
    Arena,     // at `place` bytes into its device's arena
    Input,     // the caller's input numbered `place`
    Output,    // the caller's output numbered `place`
    Constant,  // `constant`, stored as `layout`
    Dynamic,   // sized and taken from a pool during the run
  };
  Kind kind = Kind::Arena;
  Device device = Device::Cpu;
  size_t place = 0;
  size_t bytes = 0;
  HostTensor constant;
  Layout layout;
};

// A step's view of a tensor.
struct Operand {
  bool present = false;         // false for an optional input that is left out
  BufferId buffer = kNoBuffer;  // none for what is only read on the host while preparing
  int64_t offset = 0;           // in elements
  Layout layout;
  HostTensor constant;   // the value in its logical type, for a constant or a parameter
  HostTensor unrounded;  // the true weights, where the compiler has rounded `constant`

  // The largest power of two, up to kBufferAlignment, that the first element's address is a
  // multiple of.
  size_t alignment() const;
};

// So many branches of a plan can run side by side on the GPU.
inline constexpr size_t kMostLanes = 4;

struct Plan;

struct Step {
  Op op;
  std::string label;  // the op's name, or more exactly what it does: "MaxPool", "Transpose"
  Device device = Device::Cpu;
  Precision precision = Precision::Fp32;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<LayerId> layers;
  std::string fallbackReason;  // why it runs on the CPU in a plan for the GPU
  // Sizes depend on data. The executor works them out and prepares the step as it goes, so
  // backends never see an unknown size.
  bool dynamic = false;
  std::vector<std::shared_ptr<const Plan>> subplans;  // an If's branches, or a Loop's body
  std::vector<BufferId> frees;                        // that no later step reads
  std::string wideReason;                             // why an FP16 plan has widened it
  size_t lane = 0;
  // The earlier steps that it must follow, and so all that they follow. None stands for all.
  std::vector<size_t> after;

  bool has(size_t input) const { return input < inputs.size() && inputs[input].present; }
  // An undefined tensor if the input is left out or not constant.
  HostTensor constant(size_t input) const {
    return has(input) ? inputs[input].constant : HostTensor();
  }
  // Whether it reads the buffer of this output, as when a result overwrites its residual.
  bool worksInPlaceOf(const Operand& output) const {
    return output.buffer != kNoBuffer &&
           std::ranges::count(inputs, output.buffer, &Operand::buffer) > 0;
  }
};

// A step that the GPU runs with no help from the host, so that it can be recorded.
inline bool isCapturable(const Step& step) { return step.device == Device::Cuda && !step.dynamic; }

// The steps of a fused region, with a packed layout and no buffer for what lies between them.
std::vector<Step> bodyOf(const Step& region);

// Int8 or Fp8 for a step that computes on 8-bit values, else the step's own.
Precision shownPrecisionOf(const Step& step);

struct Plan {
  Device device = Device::Cpu;
  Precision precision = Precision::Fp32;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Operand> inputs;   // dense
  std::vector<Operand> outputs;  // dense, or in a Dynamic buffer and with the type to deliver
  size_t hostArenaBytes = 0;
  size_t gpuArenaBytes = 0;
  std::vector<Fallback> fallbacks;
  std::shared_ptr<const std::vector<SourceLayer>> layers;  // by LayerId
};

// What a step must do at least: arithmetic operations, and bytes read and written.
struct StepCost {
  double operations = 0;
  double bytes = 0;
};
StepCost costOf(const Step& step);

}  // namespace saker
