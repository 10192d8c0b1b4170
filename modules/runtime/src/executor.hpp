// Runs the steps of a frame.
#pragma once

#include "frame.hpp"

namespace saker {

// Events around the steps of a run, for a profile. Null ones are not marked.
struct StepMarks {
  std::vector<Event*> before;
  std::vector<Event*> after;
  bool inTurn = true;  // no branches run side by side
};

// One or two launches cost less than a graph's.
inline bool isWorthAGraph(const Executable::Segment& segment) {
  return segment.capturable && segment.end - segment.begin >= 3;
}

// Queues every step. Without `graphs` each is launched by itself; a graph that is missing is
// captured first.
void execute(Frame& frame, CapturedGraphs* graphs = nullptr, const StepMarks* marks = nullptr);

void executeSegment(Frame& frame, const Executable::Segment& segment,
                    const StepMarks* marks = nullptr);

// Queues the primitive of one static step, and nothing else.
void launchPrimitive(const Frame& frame, size_t step);

}  // namespace saker
