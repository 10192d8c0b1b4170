// The nested frames take their memory from the pools.
#include "control_flow.hpp"

#include <algorithm>

#include "core/limits.hpp"
#include "graph/ops/control.hpp"
#include "tensor_views.hpp"

namespace saker {
namespace {

// Host memory is recycled when the GPU is waited for, so a long loop must do that now and then.
constexpr int64_t kTripsBetweenWaits = 256;

// Counts a loop's trips together with those of the loops around and inside it, which all run on the
// caller's thread.
class TripCounter {
 public:
  TripCounter() {
    if (runningLoops++ == 0) trips = 0;
  }
  ~TripCounter() { --runningLoops; }
  TripCounter(const TripCounter&) = delete;
  TripCounter& operator=(const TripCounter&) = delete;

  void count() const {
    require(++trips <= limits::kLoopTrips, "the loop has not ended within the limit of ",
            limits::kLoopTrips, " trips");
  }

 private:
  static inline thread_local int runningLoops = 0;
  static inline thread_local int64_t trips = 0;
};

// A subgraph may hand on its caller's buffer or a view of another result, which would not last.
TensorView lasting(const Frame& caller, const TensorView& result) {
  if (caller.keepsElements(result)) return result;
  return converted(caller, result, Layout::dense(result.layout.type, result.layout.shape));
}

// Each result keeps its own memory alive.
std::vector<TensorView> call(const Frame& caller, const Executable& executable,
                             std::span<const TensorView> inputs, Execute execute) {
  const Plan& plan = *executable.plan;
  DeviceResources& resources = caller.resources;
  PerDevice<Memory> arenas;
  Addresses addresses;
  for (const Device device : {Device::Cpu, Device::Cuda}) {
    const size_t bytes = device == Device::Cpu ? plan.hostArenaBytes : plan.gpuArenaBytes;
    if (bytes > 0) arenas[device] = resources.pool(device).take(bytes);
    addresses.arenas[device] = arenas[device].get();
    addresses.workspaces[device] = resources.workspace(device, 0);
  }
  Frame frame(executable, addresses, resources, arenas);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan.inputs[i].present) frame.assign(plan.inputs[i], inputs[i]);
  }
  std::vector<TensorView> results;
  for (const Operand& output : plan.outputs) {
    const Device device = plan.buffers[output.buffer].device;
    results.push_back(frame.isDynamic(output) ? TensorView{}
                                              : newTensor(frame, device, output.layout));
    addresses.outputs.push_back(results.back().data);
  }
  execute(frame);
  for (size_t i = 0; i < results.size(); ++i) {
    if (frame.isDynamic(plan.outputs[i]))
      results[i] = lasting(caller, frame.viewOf(plan.outputs[i]));
  }
  return results;
}

std::vector<TensorView> inputsFrom(const Frame& frame, const Step& step, size_t first) {
  std::vector<TensorView> views;
  for (size_t i = first; i < step.inputs.size(); ++i) views.push_back(frame.viewOf(step.inputs[i]));
  return views;
}

// After no trips, a loop's results are its inputs.
void assignResult(Frame& frame, const Operand& output, const TensorView& result) {
  const Device device = frame.executable.plan->buffers[output.buffer].device;
  frame.assign(output, lasting(frame, movedTo(frame, result, device)));
}

bool holds(const Frame& frame, const TensorView& condition) {
  return readOnHost(frame, condition).toScalar() != 0;
}

// As the body's input numbered `input`, whose shape is all ones.
TensorView hostElement(const Frame& frame, const Executable& body, size_t input,
                       const HostTensor& element) {
  return hostTensorOf(frame, element.reshaped(body.plan->inputs[input].layout.shape));
}

// `declared` is the body's output, which gives the shape when there were no trips.
TensorView gathered(const Frame& frame, const std::vector<TensorView>& items,
                    const Operand& declared, bool joins) {
  const DType type = declared.layout.type;
  Shape shape = items.empty() ? declared.layout.shape : items[0].layout.shape;
  for (int64_t& size : shape) size = std::max<int64_t>(size, 0);
  require(!joins || !shape.empty(), "cannot join items of no axes");
  if (!joins) shape.insert(shape.begin(), 0);
  shape[0] = 0;
  for (const TensorView& item : items) {
    const Shape& own = item.layout.shape;
    require(own.size() + (joins ? 0 : 1) == shape.size() &&
                std::equal(shape.rbegin(), shape.rend() - 1, own.rbegin()),
            joins ? "cannot join the shapes " : "a scanned value changes its shape from ",
            items[0].layout.shape, joins ? " and " : " to ", own);
    shape[0] += joins ? own[0] : 1;
  }
  TensorView whole = newTensor(frame, frame.executable.plan->device, Layout::dense(type, shape));
  int64_t offset = 0;
  for (const TensorView& item : items) {
    const TensorView place = subviewOf(whole, Layout::dense(type, item.layout.shape), offset);
    copyTensors(frame, {&item, 1}, {&place, 1});
    offset += item.layout.count();
  }
  return whole;
}

}  // namespace

void runIf(Frame& frame, size_t index, Execute execute) {
  const Step& step = frame.executable.plan->steps[index];
  const size_t branch = holds(frame, frame.viewOf(step.inputs[0])) ? 0 : 1;
  const std::vector<TensorView> results =
      call(frame, *frame.executable.nested[index][branch], inputsFrom(frame, step, 1), execute);
  for (size_t i = 0; i < step.outputs.size(); ++i) assignResult(frame, step.outputs[i], results[i]);
}

void runLoop(Frame& frame, size_t index, Execute execute) {
  const Step& step = frame.executable.plan->steps[index];
  const Executable& body = *frame.executable.nested[index][0];
  const Device device = frame.executable.plan->device;
  const auto& op = step.op.get<ops::Loop>();
  const auto carried = static_cast<size_t>(op.carried);
  const double trips =
      step.has(0) ? readOnHost(frame, frame.viewOf(step.inputs[0])).toScalar() : 0x1p63;
  require(step.has(0) || step.has(1), "a loop has neither a trip count nor a condition");
  require(step.has(1) || trips <= limits::kLoopTrips, "the loop asks for ", trips,
          " trips; the limit is ", limits::kLoopTrips);
  const TripCounter counter;
  bool goesOn = !step.has(1) || holds(frame, frame.viewOf(step.inputs[1]));

  std::vector<TensorView> inputs = inputsFrom(frame, step, 2);
  inputs.insert(inputs.begin(), 2, {});
  std::vector<std::vector<TensorView>> scanned(body.plan->outputs.size() - 1 - carried);
  for (int64_t trip = 0; goesOn && static_cast<double>(trip) < trips; ++trip) {
    counter.count();
    inputs[0] = hostElement(frame, body, 0, HostTensor::ofInts({trip}));
    inputs[1] = hostElement(frame, body, 1, HostTensor::scalar(DType::Bool, 1));
    for (size_t i = 0; i < carried; ++i) inputs[2 + i] = movedTo(frame, inputs[2 + i], device);
    const std::vector<TensorView> results = call(frame, body, inputs, execute);
    if (step.has(1)) goesOn = holds(frame, results[0]);
    std::copy_n(results.begin() + 1, carried, inputs.begin() + 2);
    for (size_t i = 0; i < scanned.size(); ++i) {
      scanned[i].push_back(movedTo(frame, results[1 + carried + i], device));
    }
    if ((trip + 1) % kTripsBetweenWaits == 0) frame.resources.wait();
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    assignResult(frame, step.outputs[i],
                 i < carried ? inputs[2 + i]
                             : gathered(frame, scanned[i - carried], body.plan->outputs[1 + i],
                                        op.joins(i)));
  }
}

}  // namespace saker
