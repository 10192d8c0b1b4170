// One run of one executable.
#pragma once

#include "device_resources.hpp"

namespace saker {

// Where a tensor lies during a run.
struct TensorView {
  Memory owner;  // null for memory that the view does not keep alive
  void* data = nullptr;
  Layout layout;
  Device device = Device::Cpu;
  size_t capacity = 0;  // bytes from `data` that may be read, where that is known
};

// The addresses behind a plan's buffers.
struct Addresses {
  PerDevice<void*> arenas{};
  PerDevice<void*> workspaces{};
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  bool operator==(const Addresses&) const = default;
};

// Events around the steps of a run, for a profile. Null ones are not marked.
struct StepMarks {
  std::vector<Event*> before;
  std::vector<Event*> after;
};

// Which captured graphs a run uses.
struct Replay {
  CapturedGraphs* graphs = nullptr;  // null for none
  bool isInner = false;              // whether they are of Executable::innerSegments
};

class Frame {
 public:
  // `arenaOwners` keep the arenas alive where the frame's results may outlive it.
  Frame(const Executable& executable, const Addresses& addresses, DeviceResources& resources,
        PerDevice<Memory> arenaOwners = {})
      : executable(executable),
        resources(resources),
        addresses_(addresses),
        arenaOwners_(std::move(arenaOwners)) {}

  // Queues every step. Those of a segment with no graph are launched one by one, and a graph that
  // is missing is captured first.
  void run(const Replay& replay = {}, const StepMarks* marks = nullptr);

  // Queues the primitive of one static step, and nothing else.
  void launch(size_t index);

  TensorView viewOf(const Operand& operand) const;
  bool isDynamic(const Operand& operand) const;
  void assign(const Operand& dynamic, TensorView view);
  // Whether holding the view keeps its elements. Later steps reuse the frame's own arenas.
  bool keepsElements(const TensorView& view) const {
    return view.owner && view.owner != arenaOwners_[view.device];
  }

  const Executable& executable;
  DeviceResources& resources;
  // The caller's memory for a dense output whose size depends on data, or a view with no address
  // where a step cannot write there. Empty for a nested executable.
  std::function<TensorView(size_t output, const Layout& dense)> placeOutput;

 private:
  void runSegment(const Executable::Segment& segment, const StepMarks* marks);
  void runStep(size_t index, Event* before, Event* after);
  void scan(const std::vector<Operand>& operands) const;
  void* addressOf(const Operand& operand) const;

  const Addresses& addresses_;
  PerDevice<Memory> arenaOwners_;
  std::vector<TensorView> views_;  // by buffer; empty in a plan with no dynamic ones
};

}  // namespace saker
