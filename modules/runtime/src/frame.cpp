// Walks an executable's segments, replaying those that are captured.
#include "frame.hpp"

#include "dynamic_step.hpp"
#include "graph/ops/movement.hpp"

namespace saker {
namespace {

// Between the host's turns, so few launches cost less than a captured graph's.
constexpr size_t kFewestCapturedSteps = 3;

class NamedRange {
 public:
  NamedRange(Stream& stream, const std::string& name) : stream_(stream) { stream.beginRange(name); }
  ~NamedRange() { stream_.endRange(); }
  NamedRange(const NamedRange&) = delete;
  NamedRange& operator=(const NamedRange&) = delete;

 private:
  Stream& stream_;
};

}  // namespace

void Frame::run(const Replay& replay, const StepMarks* marks) {
  CapturedGraphs* graphs = replay.graphs;
  const auto& segments = replay.isInner ? executable.innerSegments : executable.segments;
  const Plan& plan = *executable.plan;
  resources.poison(Device::Cpu, addresses_.arenas[Device::Cpu], plan.hostArenaBytes);
  resources.poison(Device::Cuda, addresses_.arenas[Device::Cuda], plan.gpuArenaBytes);
  resources.poison(Device::Cuda, addresses_.workspaces[Device::Cuda],
                   executable.workspaceBytes[Device::Cuda]);
  if (graphs != nullptr) graphs->resize(segments.size());
  for (size_t i = 0; i < segments.size(); ++i) {
    const Executable::Segment& segment = segments[i];
    const bool replays = graphs != nullptr && segment.capturable &&
                         segment.end - segment.begin >= kFewestCapturedSteps;
    if (replays && !(*graphs)[i]) {
      (*graphs)[i] = resources.mainStream().capture([&] { runSegment(segment, marks); });
    }
    if (replays && (*graphs)[i]) {
      resources.mainStream().replay(*(*graphs)[i]);
    } else {
      runSegment(segment, marks);
    }
    if (segment.downloads) resources.noteDownload();
  }
}

void Frame::runSegment(const Executable::Segment& segment, const StepMarks* marks) {
  for (size_t index = segment.begin; index < segment.end; ++index) {
    const Step& step = executable.plan->steps[index];
    withContext([&] { return executable.describe(step); },
                [&] {
                  runStep(index, marks != nullptr ? marks->before[index] : nullptr,
                          marks != nullptr ? marks->after[index] : nullptr);
                });
    for (const BufferId id : step.frees) {
      const Buffer& buffer = executable.plan->buffers[id];
      if (buffer.kind == Buffer::Kind::Dynamic) {
        views_[id] = {};
      } else {
        resources.poison(buffer.device, addressOf({true, id}), buffer.bytes);
      }
    }
  }
  if (segment.downloads) resources.mainStream().joinCopies();
}

void Frame::runStep(size_t index, Event* before, Event* after) {
  const Step& step = executable.plan->steps[index];
  Stream& stream = resources.mainStream();
  const NamedRange range(stream, executable.stepNames[index]);
  const OverflowWatch& watch = executable.watches[index];
  if (isStaticDownload(*executable.plan, step)) {
    scan(watch.before);
    stream.copyAside(addressOf(step.outputs[0]), addressOf(step.inputs[0]),
                     step.inputs[0].layout.packedBytes(), before, after);
    return;
  }
  // A shape is known without the elements.
  if (step.device == Device::Cpu && !step.op.is<ops::ShapeOf>()) resources.awaitDownloads();
  if (before != nullptr) stream.mark(*before);
  scan(watch.before);
  if (resources.observer != nullptr) resources.observer->before(*this, step);
  if (step.dynamic) {
    runDynamicStep(*this, index);
  } else if (step.op.is<ops::Transfer>()) {
    stream.joinCopies();  // it may send back a view of what is still being downloaded
    stream.copy(addressOf(step.outputs[0]), addressOf(step.inputs[0]),
                step.inputs[0].layout.packedBytes());
  } else {
    launch(index);
  }
  if (resources.observer != nullptr) resources.observer->after(*this, step);
  scan(watch.after);
  if (after != nullptr) stream.mark(*after);
}

void Frame::scan(const std::vector<Operand>& operands) const {
  for (const Operand& operand : operands) {
    const TensorView view = viewOf(operand);
    if (view.device != Device::Cuda || view.layout.count() == 0) continue;
    resources.mainStream().survey(view.data, view.layout, nullptr,
                                  &resources.board()->faults().notFinite);
  }
}

void Frame::launch(size_t index) {
  const Step& step = executable.plan->steps[index];
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Operand& input : step.inputs) inputs.push_back(addressOf(input));
  for (const Operand& output : step.outputs) outputs.push_back(addressOf(output));
  Launch launch{inputs, outputs, addresses_.workspaces[step.device],
                &resources.stream(step.device)};
  if (step.device == Device::Cuda) {
    Faults& faults = resources.board()->faults();
    launch.notFinite = executable.watches[index].reports ? &faults.notFinite : nullptr;
    launch.badIndex = &faults.badIndex;
  }
  executable.primitives[index]->run(launch);
}

void* Frame::addressOf(const Operand& operand) const {
  if (operand.buffer == kNoBuffer) return nullptr;
  const Buffer& buffer = executable.plan->buffers[operand.buffer];
  void* base = nullptr;
  switch (buffer.kind) {
    case Buffer::Kind::Arena:
      base = static_cast<std::byte*>(addresses_.arenas[buffer.device]) + buffer.place;
      break;
    case Buffer::Kind::Input:
      base = addresses_.inputs[buffer.place];
      break;
    case Buffer::Kind::Output:
      base = addresses_.outputs[buffer.place];
      break;
    case Buffer::Kind::Constant:
      base = executable.constants[operand.buffer].get();
      break;
    case Buffer::Kind::Dynamic:
      return views_[operand.buffer].data;
  }
  return static_cast<std::byte*>(base) + operand.offset * sizeOf(operand.layout.type);
}

bool Frame::isDynamic(const Operand& operand) const {
  return operand.buffer != kNoBuffer &&
         executable.plan->buffers[operand.buffer].kind == Buffer::Kind::Dynamic;
}

TensorView Frame::viewOf(const Operand& operand) const {
  if (isDynamic(operand)) return views_[operand.buffer];
  if (operand.buffer == kNoBuffer) {
    return {operand.constant.storage(), operand.constant.data(), operand.layout, Device::Cpu};
  }
  const Buffer& buffer = executable.plan->buffers[operand.buffer];
  Memory owner = buffer.kind == Buffer::Kind::Arena ? arenaOwners_[buffer.device]
                                                    : executable.constants[operand.buffer];
  return {std::move(owner), addressOf(operand), operand.layout, buffer.device};
}

void Frame::assign(const Operand& dynamic, TensorView view) {
  views_.resize(executable.plan->buffers.size());
  views_[dynamic.buffer] = std::move(view);
}

}  // namespace saker
