// A program bound to a caller's arrays: what a forward and a profile share.
#pragma once

#include "frame.hpp"
#include "runtime/session.hpp"

namespace saker {

// Stand-ins on the plan's device for arrays that lie on the other one or are not aligned.
struct Staging {
  std::vector<GrowingMemory> inputs;
  std::vector<PerDevice<GrowingMemory>> outputs;
  GrowingMemory pixels;  // of the images that an input is made from
};

class Run {
 public:
  // Makes the static outputs fit, on `where`, and fills in `binding`.
  Run(const Program& program, Workplace& workplace, Staging& staging, Binding& binding,
      std::span<const Array> inputs, std::vector<Array>& outputs, Device where);
  Run(const Run&) = delete;  // its frame calls back
  Run& operator=(const Run&) = delete;

  // Each returns the bytes that it queued for the other device.
  size_t sendInputs();
  size_t fetchOutputs();

  void compute(Recordings* recordings, const StepMarks* marks = nullptr) {
    frame_.run(recordings, marks);
  }
  Frame& frame() { return frame_; }

 private:
  Device deviceOf(const Operand& operand) const { return plan_.buffers[operand.buffer].device; }
  bool fits(size_t output, const Layout& layout) const;
  void makeFit(size_t output, const Layout& dense);
  Slot placeOutput(size_t index, const Layout& dense);
  void bindOutput(size_t index, GrowingMemory& standIn);
  size_t makeBlob(size_t input);
  void scatter(const Slot& result, const Array& strided);

  const Plan& plan_;
  const Reservation& reserved_;
  Workplace& workplace_;
  Staging& staging_;
  Binding& binding_;
  std::span<const Array> inputs_;
  std::vector<Array>& outputs_;
  Device where_;
  Frame frame_;
};

}  // namespace saker
