// Finds the executable and the captured graphs for a caller's arrays, and runs them.
#include "runtime/context_impl.hpp"

#include <algorithm>

#include "half/half_guard.hpp"
#include "half/magnitudes.hpp"
#include "io_binding.hpp"
#include "profiler.hpp"
#include "queued_frames.hpp"
#include "replays.hpp"
#include "runtime/exit_gate.hpp"
#include "runtime/images.hpp"

namespace saker {
namespace {

bool matches(const PlanKey& key, std::span<const Array> inputs,
             const std::vector<std::string>& names) {
  const auto isSame = [](const std::optional<InputSpec>& spec, const Array& array) {
    return array.memory ? spec && spec->type == array.type && spec->shape == array.shape &&
                              spec->strides == array.strides
                        : !spec;
  };
  return key.outputs == names &&
         std::equal(key.inputs.begin(), key.inputs.end(), inputs.begin(), inputs.end(), isSame);
}

PlanKey keyOf(std::span<const Array> inputs, const std::vector<std::string>& names,
              std::shared_ptr<const WideLayers> wide) {
  PlanKey key{{}, names, std::move(wide)};
  for (const Array& input : inputs) {
    key.inputs.emplace_back();
    if (input.memory) key.inputs.back() = {input.type, input.shape, input.strides};
  }
  return key;
}

}  // namespace

struct ContextImpl::State {
  explicit State(std::shared_ptr<EngineImpl> given)
      : engine(std::move(given)), resources(engine->setup(), engine->devices().workingMemory) {
    const EngineSetup& setup = engine->setup();
    if (setup.gpu && floatPrecisionOf(setup.options.precision) == Precision::Fp16) {
      guard.emplace(*engine, resources);
    }
  }

  // A kernel that reads another GPU's memory, or the host's, would end all work in the process.
  void checkAddresses() const {
    const Plan& plan = *executable->plan;
    const auto check = [&](const Operand& port, const void* address, std::string_view kind,
                           const std::string& name) {
      if (address == nullptr || plan.buffers[port.buffer].device != Device::Cuda) return;
      require(engine->setup().gpu->reaches(address), "the tensor for ", kind, " '", name,
              "' is not in the memory of the network's GPU");
    };
    for (size_t i = 0; i < plan.inputs.size(); ++i) {
      check(plan.inputs[i], addresses.inputs[i], "input", engine->graph().inputs[i].name);
    }
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      check(plan.outputs[i], addresses.outputs[i], "output", executable->key.outputs[i]);
    }
  }

  void checkImages(std::span<const Array> given) const {
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i].images) continue;
      const Backend* gpu = engine->setup().gpu.get();
      for (const Images::Image& image : given[i].images->batch) {
        require(!image.onGpu || (gpu != nullptr && gpu->reaches(image.onGpu.get())),
                "an image for input '", engine->graph().inputs[i].name,
                "' is not in the memory of the network's GPU");
      }
    }
  }

  void reportQueuedFrames(bool waits) {
    const Faults faults = queued.settle(waits);
    if (!faults.any()) return;
    if (guard) guard->reviewNextFrame();
    if (!resources.board()->reported.exchange(false)) failForQueuedFrame(faults);
  }

  // A frame with no stream of the caller's is waited for.
  void begin(std::span<const Array> given, const std::vector<std::string>& names, Device device,
             std::optional<void*> callersStream) {
    reportQueuedFrames(!callersStream);
    checkImages(given);
    const auto wide = guard ? guard->begin(names, callersStream.has_value()) : nullptr;
    const bool isAsBefore =
        executable && executable->key.wide == wide && matches(executable->key, given, names);
    executable = isAsBefore ? engine->executable(executable->key)
                            : engine->executable(keyOf(given, names, wide));
    inputs.assign(given.begin(), given.end());
    where = device;
    resources.setCallersStream(callersStream);
  }

  void queueRun(std::vector<Array>& outputs) {
    IoBinding run(*executable, resources, staging, addresses, inputs, outputs, where);
    run.sendInputs();
    execute(run.frame(), replays.choose(executable, addresses, [&] { checkAddresses(); }));
    if (guard) guard->watch(run.frame());
    run.fetchOutputs();
  }

  // Runs until the results stand.
  void finishRun(std::vector<Array>& outputs) {
    while (true) {
      const Faults faults = runAndWait(outputs);
      auto next = guard ? guard->review(*executable, inputs, faults.notFinite != 0) : nullptr;
      if (!next) {
        if (faults.badIndex.end != 0) failForIndex(faults.badIndex);
        break;
      }
      executable = std::move(next);
    }
    for (const Array& output : outputs) {
      if (output.use) output.use->noteWriter(nullptr);
    }
  }

  // The host's own steps may fail on what an overflow has left them.
  Faults runAndWait(std::vector<Array>& outputs) {
    try {
      queueRun(outputs);
    } catch (const std::exception& error) {
      withContext([&] { return error.what(); }, [&] { resources.wait(); });
      const Faults faults = resources.takeFaults();
      if (faults.notFinite == 0 || HalfGuard::isAllWide(*executable)) throw;
      return faults;
    }
    resources.wait();
    return resources.takeFaults();
  }

  [[noreturn]] void failForIndex(const BadIndex& index) {
    surveyRanges(*executable, resources, inputs);  // fails with the layer's name
    fail("expected an index in [", index.lowest, ", ", index.end, "), found ", index.found);
  }

  bool involvesGpuMemory() const {
    const auto isOnGpu = [](const Array& input) {
      return input.device == Device::Cuda || (input.images && input.images->anyOnGpu());
    };
    return where == Device::Cuda || std::ranges::any_of(inputs, isOnGpu);
  }

  Memory copyOf(const Memory& memory, size_t bytes, Device device) {
    Memory copy = resources.pool(device).take(bytes);
    resources.stream(device).copy(copy.get(), memory.get(), bytes);
    return copy;
  }

  // Host memory is not used in the stream's order, so the next run could spoil it for this one.
  bool involvesHost() const {
    const auto isOnHost = [](const Array& input) {
      return input.memory && input.device == Device::Cpu;
    };
    return std::ranges::any_of(inputs, isOnHost) ||
           !std::ranges::all_of(executable->segments, &Executable::Segment::capturable);
  }

  // Work that was queued before an error must end before its memory is used again.
  template <class Work>
  auto drainingOnError(Work work) {
    try {
      return work();
    } catch (const std::exception& error) {
      withContext([&] { return error.what(); }, [&] { resources.wait(); });
      throw;
    }
  }

  void makeRoom() {
    resources.shrink();
    staging = {};
    replays.clear();
    executable.reset();
    if (guard) guard.emplace(*engine, resources);
    engine->evictPlans();
  }

  void makingRoomFor(const std::function<void()>& work) {
    const Backend& backend = *engine->devices().parts[resources.mainDevice()].backend;
    for (const bool isLastTry : {false, true}) {
      const int64_t earlierShortages = backend.shortages();
      try {
        return drainingOnError(work);
      } catch (const std::exception& error) {
        if (backend.shortages() == earlierShortages) throw;
        makeRoom();
        if (isLastTry) fail(error.what(), "; evicting the cached plans did not help");
        logInfo(text("evicting the cached plans: ", error.what()));
      }
    }
  }

  // What every call that reaches a device goes through.
  void call(const std::function<void()>& work) {
    ExitGate::ofProcess().pass([&] { makingRoomFor(work); });
  }

  std::shared_ptr<EngineImpl> engine;
  DeviceResources resources;
  Staging staging;
  Addresses addresses;
  Replays replays{resources};
  QueuedFrames queued{resources};
  std::optional<HalfGuard> guard;

  // Of the last run.
  std::shared_ptr<const Executable> executable;
  std::vector<Array> inputs;
  Device where = Device::Cpu;
};

ContextImpl::ContextImpl(std::shared_ptr<EngineImpl> engine) {
  ExitGate::ofProcess().pass([&] { state_ = std::make_unique<State>(std::move(engine)); });
}

// Where the process is exiting, the system takes the state back.
ContextImpl::~ContextImpl() {
  if (!ExitGate::ofProcess().passIfOpen([&] { state_.reset(); }))
    static_cast<void>(state_.release());
}

Array ContextImpl::allocate(DType type, Shape shape, Device device) {
  require(isKnown(shape), "an array cannot have the shape ", shape);
  Array array{type, std::move(shape), device, nullptr};
  state_->call([&] { array.memory = state_->resources.allocate(device, array.bytes()); });
  return array;
}

void ContextImpl::copy(const Array& source, const Array& destination) {
  require(source.strides.empty() && destination.strides.empty(), "expected dense arrays to copy");
  require(source.bytes() == destination.bytes(), "cannot copy ", source.bytes(), " bytes into ",
          destination.bytes());
  const bool onHost = source.device == Device::Cpu && destination.device == Device::Cpu;
  require(onHost || state_->resources.mainDevice() == Device::Cuda,
          "an array is on the GPU, but the model runs on the CPU");
  state_->call([&] {
    Stream& stream = state_->resources.stream(onHost ? Device::Cpu : Device::Cuda);
    stream.copy(destination.memory.get(), source.memory.get(), source.bytes());
    stream.wait();
  });
}

Array ContextImpl::snapshot(const Array& input) {
  State& state = *state_;
  Array copy = input;
  copy.use = nullptr;
  state.call([&] {
    state.resources.mainStream().followDefaultStreams();
    state.queued.followUsers({&input, 1}, {});
    if (input.images) {
      Images images = *input.images;
      for (Images::Image& image : images.batch) {
        if (image.onGpu)
          image.onGpu = state.copyOf(image.onGpu, image.spannedBytes(), Device::Cuda);
      }
      copy.images = std::make_shared<const Images>(std::move(images));
    } else {
      copy.memory = state.copyOf(input.memory, input.spannedBytes(), input.device);
    }
    state.resources.wait();
  });
  return copy;
}

void ContextImpl::run(std::span<const Array> inputs, const std::vector<std::string>& names,
                      Device where, std::vector<Array>& outputs, void* callersStream) {
  State& state = *state_;
  state.call([&] {
    state.begin(inputs, names, where, std::nullopt);
    if (state.involvesGpuMemory()) {
      state.resources.mainStream().followDefaultStreams();
      state.queued.followUsers(inputs, outputs);
    }
    if (callersStream != nullptr && state.resources.mainDevice() == Device::Cuda) {
      state.resources.setCallersStream(callersStream);
      state.resources.mainStream().follow(callersStream);
    }
    state.finishRun(outputs);
  });
}

void ContextImpl::queue(std::span<const Array> inputs, const std::vector<std::string>& names,
                        std::vector<Array>& outputs, void* callersStream) {
  State& state = *state_;
  state.call([&] {
    state.begin(inputs, names, Device::Cuda, callersStream);
    Stream& stream = state.resources.mainStream();
    stream.follow(callersStream);
    state.queued.followUsers(inputs, outputs);
    if (state.involvesHost() || (state.guard && state.guard->needsReview())) {
      state.reportQueuedFrames(true);
      return state.finishRun(outputs);
    }
    state.queueRun(outputs);
    stream.lead(callersStream);
    state.queued.add(inputs, outputs);
  });
}

void ContextImpl::prepare(const PlanKey& key) {
  PlanKey widened = key;
  widened.wide = state_->engine->halfVerdicts().get(key.outputs).usual;
  state_->call([&] { state_->engine->tuned(widened); });
}

const Plan* ContextImpl::lastPlan() const {
  return state_->executable ? state_->executable->plan.get() : nullptr;
}

std::vector<StepTime> ContextImpl::profile() {
  State& state = *state_;
  if (!state.executable) return {};
  std::vector<StepTime> rows;
  ExitGate::ofProcess().pass([&] {
    state.reportQueuedFrames(true);
    rows = state.drainingOnError([&] {
      return profileExecutable(*state.executable, state.resources, state.inputs, state.where);
    });
    state.resources.takeFaults();
  });
  return rows;
}

void ContextImpl::setPoisoning(bool poison) {
  state_->replays.clear();
  state_->resources.setPoisoning(poison);
}

}  // namespace saker
