// Runs the steps of a frame.
#pragma once

#include "frame.hpp"

namespace saker {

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

// Queues every step. Those of a segment with no graph are launched one by one, and a graph that is
// missing is captured first.
void execute(Frame& frame, const Replay& replay = {}, const StepMarks* marks = nullptr);

// Queues the primitive of one static step, and nothing else.
void launchPrimitive(const Frame& frame, size_t step);

}  // namespace saker
