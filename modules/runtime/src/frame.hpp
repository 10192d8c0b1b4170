// One run of one program.
#pragma once

#include "workplace.hpp"

namespace saker {

// Where a tensor lies during a run.
struct Slot {
  Memory owner;  // null for memory that the slot does not keep alive
  void* data = nullptr;
  Layout layout;
  Device device = Device::Cpu;
  size_t capacity = 0;  // bytes from `data` that may be read, where that is known
};

// The addresses behind a plan's buffers.
struct Binding {
  PerDevice<void*> arenas{};
  PerDevice<void*> workspaces{};
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  bool operator==(const Binding&) const = default;
};

// Events around the steps of a run, for a profile. Null ones are not marked.
struct StepMarks {
  std::vector<Event*> before;
  std::vector<Event*> after;
};

class Frame {
 public:
  // `arenaOwners` keep the arenas alive where the frame's results may outlive it.
  Frame(const Program& program, const Binding& binding, Workplace& workplace,
        PerDevice<Memory> arenaOwners = {})
      : program(program),
        workplace(workplace),
        binding_(binding),
        arenaOwners_(std::move(arenaOwners)) {}

  // Queues every step. Without `recordings` each is launched by itself.
  void run(Recordings* recordings = nullptr, const StepMarks* marks = nullptr);

  // Queues the primitive of one static step, and nothing else.
  void launch(size_t index);

  Slot slotOf(const Operand& operand) const;
  bool isDynamic(const Operand& operand) const;
  void assign(const Operand& dynamic, Slot slot);
  // Whether holding the slot keeps its elements. Later steps reuse the frame's own arenas.
  bool keepsElements(const Slot& slot) const {
    return slot.owner && slot.owner != arenaOwners_[slot.device];
  }

  const Program& program;
  Workplace& workplace;
  // The caller's memory for a dense output whose size depends on data, or a slot with no address
  // where a step cannot write there. Empty for a subprogram.
  std::function<Slot(size_t output, const Layout& dense)> placeOutput;

 private:
  void runSegment(const Program::Segment& segment, const StepMarks* marks);
  void runStep(size_t index, Event* before, Event* after);
  void scan(const std::vector<Operand>& operands) const;
  void* addressOf(const Operand& operand) const;

  const Binding& binding_;
  PerDevice<Memory> arenaOwners_;
  std::vector<Slot> slots_;  // by buffer; empty in a plan with no dynamic ones
};

}  // namespace saker
