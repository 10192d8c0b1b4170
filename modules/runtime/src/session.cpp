// Finds the program and the recordings for a caller's arrays, and runs them.
#include "runtime/session.hpp"

#include <algorithm>
#include <list>

#include "half/half_guard.hpp"
#include "half/magnitudes.hpp"
#include "profiler.hpp"
#include "queued_frames.hpp"
#include "run.hpp"
#include "runtime/exit_gate.hpp"
#include "runtime/images.hpp"

namespace saker {
namespace {

constexpr size_t kMostRecordedBindings = 64;

struct RecordedBinding {
  std::weak_ptr<const Program> program;  // an evicted one must go
  Binding binding;
  std::shared_ptr<Recordings> recordings;
};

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

struct Session::State {
  explicit State(std::shared_ptr<Engine> given)
      : engine(std::move(given)), workplace(engine->setup(), engine->devices().workingMemory) {
    const EngineSetup& setup = engine->setup();
    if (setup.gpu && floatPrecisionOf(setup.options.precision) == Precision::Fp16) {
      guard.emplace(*engine, workplace);
    }
  }

  // A recording holds addresses, so it is made only once they come a second time.
  Recordings* recordingsForBinding() {
    const auto found =
        std::find_if(recorded.begin(), recorded.end(), [&](const RecordedBinding& each) {
          return each.binding == binding && each.program.lock() == program;
        });
    if (found != recorded.end()) {
      recorded.splice(recorded.begin(), recorded, found);
      return found->recordings.get();
    }
    checkAddresses();
    recorded.remove_if([](const RecordedBinding& each) { return each.program.expired(); });
    recorded.push_front({program, binding, program->newRecordings()});
    if (recorded.size() > kMostRecordedBindings) recorded.pop_back();
    return nullptr;
  }

  // A kernel that reads another GPU's memory, or the host's, would end all work in the process.
  void checkAddresses() const {
    const Plan& plan = *program->plan;
    const auto check = [&](const Operand& port, const void* address, std::string_view kind,
                           const std::string& name) {
      if (address == nullptr || plan.buffers[port.buffer].device != Device::Cuda) return;
      require(engine->setup().gpu->reaches(address), "the tensor for ", kind, " '", name,
              "' is not in the memory of the network's GPU");
    };
    for (size_t i = 0; i < plan.inputs.size(); ++i) {
      check(plan.inputs[i], binding.inputs[i], "input", engine->graph().inputs[i].name);
    }
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      check(plan.outputs[i], binding.outputs[i], "output", program->key.outputs[i]);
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
    if (!workplace.board()->reported.exchange(false)) failForQueuedFrame(faults);
  }

  // A frame with no stream of the caller's is waited for.
  void begin(std::span<const Array> given, const std::vector<std::string>& names, Device device,
             std::optional<void*> callersStream) {
    reportQueuedFrames(!callersStream);
    checkImages(given);
    const auto wide = guard ? guard->begin(names, callersStream.has_value()) : nullptr;
    if (program && program->key.wide == wide && matches(program->key, given, names)) {
      engine->noteHit(*program);
    } else {
      program = engine->program(keyOf(given, names, wide));
    }
    inputs.assign(given.begin(), given.end());
    where = device;
    workplace.setCallersStream(callersStream);
  }

  void queueRun(std::vector<Array>& outputs) {
    Run run(*program, workplace, staging, binding, inputs, outputs, where);
    run.sendInputs();
    run.compute(recordingsForBinding());
    if (guard) guard->watch(run.frame());
    run.fetchOutputs();
  }

  // Runs until the results stand.
  void finishRun(std::vector<Array>& outputs) {
    while (true) {
      const Faults faults = runAndWait(outputs);
      auto next = guard ? guard->review(*program, inputs, faults.notFinite != 0) : nullptr;
      if (!next) {
        if (faults.badIndex.end != 0) failForIndex(faults.badIndex);
        break;
      }
      program = std::move(next);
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
      withContext([&] { return error.what(); }, [&] { workplace.wait(); });
      const Faults faults = workplace.takeFaults();
      if (faults.notFinite == 0 || HalfGuard::isAllWide(*program)) throw;
      return faults;
    }
    workplace.wait();
    return workplace.takeFaults();
  }

  [[noreturn]] void failForIndex(const BadIndex& index) {
    surveyRanges(*program, workplace, inputs);  // fails with the layer's name
    fail("expected an index in [", index.lowest, ", ", index.end, "), found ", index.found);
  }

  bool involvesGpuMemory() const {
    const auto isOnGpu = [](const Array& input) {
      return input.device == Device::Cuda || (input.images && input.images->anyOnGpu());
    };
    return where == Device::Cuda || std::ranges::any_of(inputs, isOnGpu);
  }

  Memory copyOf(const Memory& memory, size_t bytes, Device device) {
    Memory copy = workplace.pool(device).take(bytes);
    workplace.stream(device).copy(copy.get(), memory.get(), bytes);
    return copy;
  }

  // Host memory is not used in the stream's order, so the next run could spoil it for this one.
  bool involvesHost() const {
    const auto isOnHost = [](const Array& input) {
      return input.memory && input.device == Device::Cpu;
    };
    return std::ranges::any_of(inputs, isOnHost) ||
           !std::ranges::all_of(program->segments, &Program::Segment::recordable);
  }

  // Work that was queued before an error must end before its memory is used again.
  template <class Work>
  auto drainingOnError(Work work) {
    try {
      return work();
    } catch (const std::exception& error) {
      withContext([&] { return error.what(); }, [&] { workplace.wait(); });
      throw;
    }
  }

  void makeRoom() {
    workplace.shrink();
    staging = {};
    recorded.clear();
    program.reset();
    if (guard) guard.emplace(*engine, workplace);
    engine->evictPlans();
  }

  void makingRoomFor(const std::function<void()>& work) {
    const Backend& backend = *engine->devices().parts[workplace.mainDevice()].backend;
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

  std::shared_ptr<Engine> engine;
  Workplace workplace;
  Staging staging;
  Binding binding;
  std::list<RecordedBinding> recorded;  // the last used first
  QueuedFrames queued{workplace};
  std::optional<HalfGuard> guard;

  // Of the last run.
  std::shared_ptr<const Program> program;
  std::vector<Array> inputs;
  Device where = Device::Cpu;
};

Session::Session(std::shared_ptr<Engine> engine) {
  ExitGate::ofProcess().pass([&] { state_ = std::make_unique<State>(std::move(engine)); });
}

// Where the process is exiting, the system takes the state back.
Session::~Session() {
  if (!ExitGate::ofProcess().passIfOpen([&] { state_.reset(); }))
    static_cast<void>(state_.release());
}

Array Session::allocate(DType type, Shape shape, Device device) {
  require(isKnown(shape), "an array cannot have the shape ", shape);
  Array array{type, std::move(shape), device, nullptr};
  state_->call([&] { array.memory = state_->workplace.allocate(device, array.bytes()); });
  return array;
}

void Session::copy(const Array& source, const Array& destination) {
  require(source.strides.empty() && destination.strides.empty(), "expected dense arrays to copy");
  require(source.bytes() == destination.bytes(), "cannot copy ", source.bytes(), " bytes into ",
          destination.bytes());
  const bool onHost = source.device == Device::Cpu && destination.device == Device::Cpu;
  require(onHost || state_->workplace.mainDevice() == Device::Cuda,
          "an array is on the GPU, but the model runs on the CPU");
  state_->call([&] {
    Stream& stream = state_->workplace.stream(onHost ? Device::Cpu : Device::Cuda);
    stream.copy(destination.memory.get(), source.memory.get(), source.bytes());
    stream.wait();
  });
}

Array Session::snapshot(const Array& input) {
  State& state = *state_;
  Array copy = input;
  copy.use = nullptr;
  state.call([&] {
    state.workplace.mainStream().followDefaultStreams();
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
    state.workplace.wait();
  });
  return copy;
}

void Session::run(std::span<const Array> inputs, const std::vector<std::string>& names,
                  Device where, std::vector<Array>& outputs) {
  State& state = *state_;
  state.call([&] {
    state.begin(inputs, names, where, std::nullopt);
    if (state.involvesGpuMemory()) {
      state.workplace.mainStream().followDefaultStreams();
      state.queued.followUsers(inputs, outputs);
    }
    state.finishRun(outputs);
  });
}

void Session::queue(std::span<const Array> inputs, const std::vector<std::string>& names,
                    std::vector<Array>& outputs, void* callersStream) {
  State& state = *state_;
  state.call([&] {
    state.begin(inputs, names, Device::Cuda, callersStream);
    Stream& stream = state.workplace.mainStream();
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

void Session::prepare(const PlanKey& key) {
  PlanKey widened = key;
  widened.wide = state_->engine->halfVerdicts().get(key.outputs).usual;
  state_->call([&] { state_->engine->program(widened); });
}

const Plan* Session::lastPlan() const {
  return state_->program ? state_->program->plan.get() : nullptr;
}

std::vector<StepTime> Session::profile() {
  State& state = *state_;
  if (!state.program) return {};
  std::vector<StepTime> rows;
  ExitGate::ofProcess().pass([&] {
    state.reportQueuedFrames(true);
    rows = state.drainingOnError(
        [&] { return profileProgram(*state.program, state.workplace, state.inputs, state.where); });
    state.workplace.takeFaults();
  });
  return rows;
}

void Session::setPoisoning(bool poison) {
  state_->recorded.clear();
  state_->workplace.setPoisoning(poison);
}

}  // namespace saker
