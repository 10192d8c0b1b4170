// The values of one subgraph's tensors, with the conversions between integers and real numbers.
#pragma once

#include "tflite/lowering.hpp"

namespace saker::tflite {

class Scope {
 public:
  Scope(Translator& build, const Subgraph& graph) : build_(build), graph_(graph) {}

  const Subgraph& graph() const { return graph_; }

  // What a tensor stands for, and what it holds. They differ for a quantised one.
  Operand real(int64_t tensor);
  Operand stored(int64_t tensor);

  void setStored(int64_t tensor, Operand value);
  // Rounds as the tensor's type does, unless the value is known to be on its grid.
  void setReal(int64_t tensor, Operand value, bool isOnGrid = false);

 private:
  struct Slot {
    Operand real;  // either is made when it is first read
    Operand stored;
    bool isWritten = false;  // or it is a constant
  };

  Slot& slotOf(int64_t tensor);
  Slot& newSlot(int64_t tensor);

  Translator& build_;
  const Subgraph& graph_;
  std::map<int64_t, Slot> slots_;
};

}  // namespace saker::tflite
