// Walks a program's segments, replaying those that are recorded.
#include "frame.hpp"

#include "dynamic_step.hpp"
#include "graph/ops/movement.hpp"

namespace saker {
namespace {

// Between the host's turns, so few launches cost less than a recording's.
constexpr size_t kFewestRecordedSteps = 3;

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

void Frame::run(Recordings* recordings, const StepMarks* marks) {
  const Plan& plan = *program.plan;
  workplace.poison(Device::Cpu, binding_.arenas[Device::Cpu], plan.hostArenaBytes);
  workplace.poison(Device::Cuda, binding_.arenas[Device::Cuda], plan.gpuArenaBytes);
  workplace.poison(Device::Cuda, binding_.workspaces[Device::Cuda],
                   program.workspaceBytes[Device::Cuda]);
  if (recordings != nullptr) recordings->resize(program.segments.size());
  for (size_t i = 0; i < program.segments.size(); ++i) {
    const Program::Segment& segment = program.segments[i];
    const bool records = recordings != nullptr && segment.recordable &&
                         segment.end - segment.begin >= kFewestRecordedSteps;
    if (records && !(*recordings)[i]) {
      (*recordings)[i] = workplace.mainStream().record([&] { runSegment(segment, marks); });
    }
    if (records && (*recordings)[i]) {
      workplace.mainStream().replay(*(*recordings)[i]);
    } else {
      runSegment(segment, marks);
    }
    if (segment.downloads) workplace.noteDownload();
  }
}

void Frame::runSegment(const Program::Segment& segment, const StepMarks* marks) {
  for (size_t index = segment.begin; index < segment.end; ++index) {
    const Step& step = program.plan->steps[index];
    withContext([&] { return program.describe(step); },
                [&] {
                  runStep(index, marks != nullptr ? marks->before[index] : nullptr,
                          marks != nullptr ? marks->after[index] : nullptr);
                });
    for (const BufferId id : step.frees) {
      const Buffer& buffer = program.plan->buffers[id];
      if (buffer.kind == Buffer::Kind::Dynamic) {
        slots_[id] = {};
      } else {
        workplace.poison(buffer.device, addressOf({true, id}), buffer.bytes);
      }
    }
  }
  if (segment.downloads) workplace.mainStream().joinCopies();
}

void Frame::runStep(size_t index, Event* before, Event* after) {
  const Step& step = program.plan->steps[index];
  Stream& stream = workplace.mainStream();
  const NamedRange range(stream, program.stepNames[index]);
  const OverflowWatch& watch = program.watches[index];
  if (isStaticDownload(*program.plan, step)) {
    scan(watch.before);
    stream.copyAside(addressOf(step.outputs[0]), addressOf(step.inputs[0]),
                     step.inputs[0].layout.packedBytes(), before, after);
    return;
  }
  // A shape is known without the elements.
  if (step.device == Device::Cpu && !step.op.is<ops::ShapeOf>()) workplace.awaitDownloads();
  if (before != nullptr) stream.mark(*before);
  scan(watch.before);
  if (workplace.observer != nullptr) workplace.observer->before(*this, step);
  if (step.dynamic) {
    runDynamicStep(*this, index);
  } else if (step.op.is<ops::Transfer>()) {
    stream.joinCopies();  // it may send back a view of what is still being downloaded
    stream.copy(addressOf(step.outputs[0]), addressOf(step.inputs[0]),
                step.inputs[0].layout.packedBytes());
  } else {
    launch(index);
  }
  if (workplace.observer != nullptr) workplace.observer->after(*this, step);
  scan(watch.after);
  if (after != nullptr) stream.mark(*after);
}

void Frame::scan(const std::vector<Operand>& operands) const {
  for (const Operand& operand : operands) {
    const Slot slot = slotOf(operand);
    if (slot.device != Device::Cuda || slot.layout.count() == 0) continue;
    workplace.mainStream().survey(slot.data, slot.layout, nullptr,
                                  &workplace.board()->faults().notFinite);
  }
}

void Frame::launch(size_t index) {
  const Step& step = program.plan->steps[index];
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const Operand& input : step.inputs) inputs.push_back(addressOf(input));
  for (const Operand& output : step.outputs) outputs.push_back(addressOf(output));
  Launch launch{inputs, outputs, binding_.workspaces[step.device], &workplace.stream(step.device)};
  if (step.device == Device::Cuda) {
    Faults& faults = workplace.board()->faults();
    launch.notFinite = program.watches[index].reports ? &faults.notFinite : nullptr;
    launch.badIndex = &faults.badIndex;
  }
  program.primitives[index]->run(launch);
}

void* Frame::addressOf(const Operand& operand) const {
  if (operand.buffer == kNoBuffer) return nullptr;
  const Buffer& buffer = program.plan->buffers[operand.buffer];
  void* base = nullptr;
  switch (buffer.kind) {
    case Buffer::Kind::Arena:
      base = static_cast<std::byte*>(binding_.arenas[buffer.device]) + buffer.place;
      break;
    case Buffer::Kind::Input:
      base = binding_.inputs[buffer.place];
      break;
    case Buffer::Kind::Output:
      base = binding_.outputs[buffer.place];
      break;
    case Buffer::Kind::Constant:
      base = program.constants[operand.buffer].get();
      break;
    case Buffer::Kind::Dynamic:
      return slots_[operand.buffer].data;
  }
  return static_cast<std::byte*>(base) + operand.offset * sizeOf(operand.layout.type);
}

bool Frame::isDynamic(const Operand& operand) const {
  return operand.buffer != kNoBuffer &&
         program.plan->buffers[operand.buffer].kind == Buffer::Kind::Dynamic;
}

Slot Frame::slotOf(const Operand& operand) const {
  if (isDynamic(operand)) return slots_[operand.buffer];
  if (operand.buffer == kNoBuffer) {
    return {operand.constant.storage(), operand.constant.data(), operand.layout, Device::Cpu};
  }
  const Buffer& buffer = program.plan->buffers[operand.buffer];
  Memory owner = buffer.kind == Buffer::Kind::Arena ? arenaOwners_[buffer.device]
                                                    : program.constants[operand.buffer];
  return {std::move(owner), addressOf(operand), operand.layout, buffer.device};
}

void Frame::assign(const Operand& dynamic, Slot slot) {
  slots_.resize(program.plan->buffers.size());
  slots_[dynamic.buffer] = std::move(slot);
}

}  // namespace saker
