// Walks an executable's segments, replaying those that are captured.
#include "executor.hpp"

#include "branches.hpp"
#include "control_flow.hpp"
#include "dynamic_step.hpp"
#include "graph/ops/control.hpp"
#include "graph/ops/movement.hpp"

namespace saker {
namespace {

class NamedRange {
 public:
  NamedRange(Stream& stream, const std::string& name) : stream_(stream) { stream.beginRange(name); }
  ~NamedRange() { stream_.endRange(); }
  NamedRange(const NamedRange&) = delete;
  NamedRange& operator=(const NamedRange&) = delete;

 private:
  Stream& stream_;
};

void scanForOverflow(const Frame& frame, const std::vector<Operand>& operands) {
  for (const Operand& operand : operands) {
    const TensorView view = frame.viewOf(operand);
    if (view.device != Device::Cuda || view.layout.count() == 0) continue;
    frame.resources.mainStream().survey(view.data, view.layout, nullptr,
                                        &frame.resources.board()->faults().notFinite);
  }
}

void executeNested(Frame& frame) { execute(frame); }

void computeStep(Frame& frame, size_t index) {
  const Step& step = frame.executable.plan->steps[index];
  if (step.op.is<ops::If>()) {
    runIf(frame, index, executeNested);
  } else if (step.op.is<ops::Loop>()) {
    runLoop(frame, index, executeNested);
  } else if (step.dynamic) {
    runDynamicStep(frame, index);
  } else if (step.op.is<ops::Transfer>()) {
    Stream& stream = frame.resources.mainStream();
    stream.joinCopies();  // it may send back a view of what is still being downloaded
    stream.copy(frame.addressOf(step.outputs[0]), frame.addressOf(step.inputs[0]),
                step.inputs[0].layout.packedBytes());
  } else {
    launchPrimitive(frame, index);
  }
}

void runStep(Frame& frame, size_t index, Event* before, Event* after) {
  const Executable& executable = frame.executable;
  DeviceResources& resources = frame.resources;
  const Step& step = executable.plan->steps[index];
  Stream& stream = resources.mainStream();
  const NamedRange range(stream, executable.stepNames[index]);
  const OverflowWatch& watch = executable.watches[index];
  if (isStaticDownload(*executable.plan, step)) {
    scanForOverflow(frame, watch.before);
    stream.copyAside(frame.addressOf(step.outputs[0]), frame.addressOf(step.inputs[0]),
                     step.inputs[0].layout.packedBytes(), before, after);
    return;
  }
  // A shape is known without the elements.
  if (step.device == Device::Cpu && !step.op.is<ops::ShapeOf>()) resources.awaitDownloads();
  if (before != nullptr) stream.mark(*before);
  scanForOverflow(frame, watch.before);
  if (resources.observer != nullptr) resources.observer->before(frame, step);
  computeStep(frame, index);
  if (resources.observer != nullptr) resources.observer->after(frame, step);
  scanForOverflow(frame, watch.after);
  if (after != nullptr) stream.mark(*after);
}

void poisonScratch(const Frame& frame) {
  const Executable& executable = frame.executable;
  const Addresses& at = frame.addresses();
  frame.resources.poison(Device::Cpu, at.arenas[Device::Cpu], executable.plan->hostArenaBytes);
  frame.resources.poison(Device::Cuda, at.arenas[Device::Cuda], executable.plan->gpuArenaBytes);
  frame.resources.poison(Device::Cuda, at.workspaces[Device::Cuda],
                         executable.workspaceBytes[Device::Cuda]);
}

}  // namespace

void executeSegment(Frame& frame, const Executable::Segment& segment, const StepMarks* marks) {
  const Plan& plan = *frame.executable.plan;
  Stream& stream = frame.resources.mainStream();
  Branches branches(stream,
                    std::span(plan.steps).subspan(segment.begin, segment.end - segment.begin),
                    marks == nullptr || !marks->inTurn);
  for (size_t index = segment.begin; index < segment.end; ++index) {
    const Step& step = plan.steps[index];
    Event* after = marks != nullptr ? marks->after[index] : nullptr;
    branches.begin(step);
    withContext([&] { return frame.executable.describe(step); },
                [&] {
                  runStep(frame, index, marks != nullptr ? marks->before[index] : nullptr,
                          branches.areUsed() ? nullptr : after);
                });
    branches.end(index);
    if (branches.areUsed() && after != nullptr) {
      branches.join();
      stream.mark(*after);
    }
    for (const BufferId id : step.frees) {
      // Another lane may still be reading what the tests would poison.
      if (!branches.areUsed() || plan.buffers[id].kind != Buffer::Kind::Arena) frame.release(id);
    }
  }
  branches.join();
  if (segment.downloads) stream.joinCopies();
}

void execute(Frame& frame, CapturedGraphs* graphs, const StepMarks* marks) {
  poisonScratch(frame);
  Stream& stream = frame.resources.mainStream();
  const std::vector<Executable::Segment>& segments = frame.executable.segments;
  if (graphs != nullptr) graphs->resize(segments.size());
  for (size_t i = 0; i < segments.size(); ++i) {
    const Executable::Segment& segment = segments[i];
    const bool replays = graphs != nullptr && isWorthAGraph(segment);
    std::unique_ptr<CapturedGraph>* graph = replays ? &(*graphs)[i] : nullptr;
    if (replays && !*graph) *graph = stream.capture([&] { executeSegment(frame, segment, marks); });
    if (replays && *graph) {
      stream.replay(**graph);
    } else {
      executeSegment(frame, segment, marks);
    }
    if (segment.downloads) frame.resources.noteDownload();
  }
}

void launchPrimitive(const Frame& frame, size_t step) {
  const Executable& executable = frame.executable;
  const Step& planned = executable.plan->steps[step];
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Operand& input : planned.inputs) inputs.push_back(frame.addressOf(input));
  for (const Operand& output : planned.outputs) outputs.push_back(frame.addressOf(output));
  Launch launch{inputs, outputs, frame.addresses().workspaces[planned.device],
                &frame.resources.stream(planned.device)};
  if (planned.device == Device::Cuda) {
    Faults& faults = frame.resources.board()->faults();
    launch.notFinite = executable.watches[step].reports ? &faults.notFinite : nullptr;
    launch.badIndex = &faults.badIndex;
    launch.workspace =
        static_cast<std::byte*>(launch.workspace) + executable.laneWorkspaces[planned.lane];
    launch.upcomingWeights = executable.upcomingWeights[step];
  }
  executable.primitives[step]->run(launch);
}

}  // namespace saker
