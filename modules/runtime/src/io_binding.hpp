// An executable bound to a caller's arrays: what a forward and a profile share.
#pragma once

#include "executor.hpp"
#include "runtime/context_impl.hpp"

namespace saker {

// Stand-ins on the plan's device for arrays that lie on the other one or are not aligned.
struct Staging {
  std::vector<GrowingMemory> inputs;
  std::vector<PerDevice<GrowingMemory>> outputs;
  GrowingMemory pixels;  // of the images that an input is made from
};

class IoBinding {
 public:
  // Makes the static outputs fit, on `where`, and fills in `addresses`.
  IoBinding(const Executable& executable, DeviceResources& resources, Staging& staging,
            Addresses& addresses, std::span<const Array> inputs, std::vector<Array>& outputs,
            Device where);
  IoBinding(const IoBinding&) = delete;  // its frame calls back
  IoBinding& operator=(const IoBinding&) = delete;

  // Each returns the bytes that it queued for the other device.
  size_t sendInputs();
  size_t fetchOutputs();

  Frame& frame() { return frame_; }

 private:
  Device deviceOf(const Operand& operand) const { return plan_.buffers[operand.buffer].device; }
  bool fits(size_t output, const Layout& layout) const;
  void makeFit(size_t output, const Layout& dense);
  TensorView placeOutput(size_t index, const Layout& dense);
  void bindOutput(size_t index, GrowingMemory& standIn);
  size_t makeBlob(size_t input);
  void scatter(const TensorView& result, const Array& strided);

  const Plan& plan_;
  const Reservation& reserved_;
  DeviceResources& resources_;
  Staging& staging_;
  Addresses& addresses_;
  std::span<const Array> inputs_;
  std::vector<Array>& outputs_;
  Device where_;
  Frame frame_;
};

}  // namespace saker
