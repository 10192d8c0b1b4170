// Where the tensors of one run of one executable lie.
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

class Frame {
 public:
  // `arenaOwners` keep the arenas alive where the frame's results may outlive it.
  Frame(const Executable& executable, const Addresses& addresses, DeviceResources& resources,
        PerDevice<Memory> arenaOwners = {})
      : executable(executable),
        resources(resources),
        addresses_(addresses),
        arenaOwners_(std::move(arenaOwners)) {}

  const Addresses& addresses() const { return addresses_; }
  // Null for an operand that has no buffer.
  void* addressOf(const Operand& operand) const;
  TensorView viewOf(const Operand& operand) const;
  bool isDynamic(const Operand& operand) const;
  void assign(const Operand& dynamic, TensorView view);
  // For a buffer that no later step reads.
  void release(BufferId id);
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
  const Addresses& addresses_;
  PerDevice<Memory> arenaOwners_;
  std::vector<TensorView> views_;  // by buffer; empty in a plan with no dynamic ones
};

}  // namespace saker
