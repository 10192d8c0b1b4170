// One caller's stream, arena and captured graphs.
#pragma once

#include "runtime/engine_impl.hpp"

namespace saker {

struct Images;
class TensorUse;

// A tensor on either device. Copies share the elements.
struct Array {
  DType type = DType::Float32;
  Shape shape;
  Device device = Device::Cpu;
  Memory memory;  // null for an input that is not set
  Ints strides;   // in elements, none negative; empty if it is dense
  // Of an input only: if set, `memory` holds pixels, and each run makes the elements from these.
  std::shared_ptr<const Images> images;
  std::shared_ptr<TensorUse> use;  // may be null, for memory that no queued frame has used

  static Array of(const HostTensor& tensor) {
    return {tensor.type(), tensor.shape(), Device::Cpu, tensor.storage()};
  }
  size_t bytes() const { return static_cast<size_t>(elementCount(shape)) * sizeOf(type); }
  Layout layout() const {
    return strides.empty() ? Layout::dense(type, shape) : Layout{type, shape, strides};
  }
  // From the first element to the end of the last, gaps included.
  size_t spannedBytes() const;
};

// One row of a profile: a step, or the transfer of an input or output.
struct StepTime {
  std::string label;
  std::string kernel;
  Device device = Device::Cpu;
  bool isTransfer = false;
  bool overlapped = false;  // it runs beside other steps
  std::vector<LayerId> layers;
  double startMs = 0;
  double milliseconds = 0;
  StepCost cost;
  std::string wideReason;
};

// A call that runs out of the device's memory evicts the engine's plans, frees what the context
// keeps for later, and tries once more.
class ContextImpl {
 public:
  explicit ContextImpl(std::shared_ptr<EngineImpl> engine);
  ~ContextImpl();

  // On the CPU, memory that the GPU copies at full speed if the engine has one.
  Array allocate(DType type, Shape shape, Device device);
  // Between dense arrays of one size, on any devices, and waits.
  void copy(const Array& source, const Array& destination);

  // What the input holds now, after the work on the default streams, in memory of its own.
  Array snapshot(const Array& input);

  // Computes the named tensors on `where` and waits. With anything on the GPU, that comes after the
  // work on the default streams and on the caller's. `inputs` are in the graph's order. An array in
  // `outputs` is written in place if its type, shape and device fit, and replaced otherwise;
  // passing the same arrays each time is the fast way.
  void run(std::span<const Array> inputs, const std::vector<std::string>& names, Device where,
           std::vector<Array>& outputs, void* callersStream = nullptr);

  // The same with the outputs on the GPU, after what the caller's stream holds and before what it
  // gets later. It waits only if the host has a part in the run, or FP16 has to review the frame.
  // What goes wrong later is an error of the outputs' TensorUse, or else of the next call.
  void queue(std::span<const Array> inputs, const std::vector<std::string>& names,
             std::vector<Array>& outputs, void* callersStream);

  // Builds and tunes the executable for a run with this key.
  void prepare(const PlanKey& key);

  // The plan of the last run; null before the first.
  const Plan* lastPlan() const;

  // Runs the last run's plan on its inputs again, timing each step. Empty before the first run.
  std::vector<StepTime> profile();

  // For tests: fills the arena with NaN before each run, and each buffer again when it dies.
  void setPoisoning(bool poison);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace saker
