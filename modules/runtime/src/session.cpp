// Finds the program and the recordings for a caller's arrays, and runs them.
#include "runtime/session.hpp"

#include <algorithm>
#include <list>

#include "profiler.hpp"
#include "run.hpp"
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

PlanKey keyOf(std::span<const Array> inputs, const std::vector<std::string>& names) {
  PlanKey key{{}, names};
  for (const Array& input : inputs) {
    key.inputs.emplace_back();
    if (input.memory) key.inputs.back() = {input.type, input.shape, input.strides};
  }
  return key;
}

}  // namespace

struct Session::State {
  explicit State(std::shared_ptr<Engine> given)
      : engine(std::move(given)), workplace(engine->setup(), engine->devices().workingMemory) {}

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
      check(plan.outputs[i], binding.outputs[i], "output", key.outputs[i]);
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

  void begin(std::span<const Array> given, const std::vector<std::string>& names, Device device) {
    checkImages(given);
    if (program && matches(key, given, names)) {
      engine->noteHit(*program);
    } else {
      PlanKey wanted = keyOf(given, names);
      program = engine->program(wanted);
      key = std::move(wanted);
    }
    inputs.assign(given.begin(), given.end());
    where = device;
  }

  void queueRun(std::vector<Array>& outputs) {
    Run run(*program, workplace, staging, binding, inputs, outputs, where);
    run.sendInputs();
    run.compute(recordingsForBinding());
    run.fetchOutputs();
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
    engine->evictPlans();
  }

  template <class Work>
  void makingRoomFor(Work work) {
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

  std::shared_ptr<Engine> engine;
  Workplace workplace;
  Staging staging;
  Binding binding;
  std::list<RecordedBinding> recorded;  // the last used first

  // Of the last run.
  PlanKey key;
  std::shared_ptr<const Program> program;
  std::vector<Array> inputs;
  Device where = Device::Cpu;
};

Session::Session(std::shared_ptr<Engine> engine)
    : state_(std::make_unique<State>(std::move(engine))) {}

Session::~Session() = default;

Array Session::allocate(DType type, Shape shape, Device device) {
  require(isKnown(shape), "an array cannot have the shape ", shape);
  Array array{type, std::move(shape), device, nullptr};
  state_->makingRoomFor([&] { array.memory = state_->workplace.allocate(device, array.bytes()); });
  return array;
}

void Session::copy(const Array& source, const Array& destination) {
  require(source.strides.empty() && destination.strides.empty(), "expected dense arrays to copy");
  require(source.bytes() == destination.bytes(), "cannot copy ", source.bytes(), " bytes into ",
          destination.bytes());
  const bool onHost = source.device == Device::Cpu && destination.device == Device::Cpu;
  require(onHost || state_->workplace.mainDevice() == Device::Cuda,
          "an array is on the GPU, but the model runs on the CPU");
  Stream& stream = state_->workplace.stream(onHost ? Device::Cpu : Device::Cuda);
  stream.copy(destination.memory.get(), source.memory.get(), source.bytes());
  stream.wait();
}

void Session::run(std::span<const Array> inputs, const std::vector<std::string>& names,
                  Device where, std::vector<Array>& outputs) {
  State& state = *state_;
  state.makingRoomFor([&] {
    state.begin(inputs, names, where);
    state.queueRun(outputs);
    state.workplace.wait();
  });
}

void Session::queue(std::span<const Array> inputs, const std::vector<std::string>& names,
                    std::vector<Array>& outputs, void* callersStream) {
  State& state = *state_;
  state.makingRoomFor([&] {
    state.begin(inputs, names, Device::Cuda);
    Stream& stream = state.workplace.mainStream();
    stream.follow(callersStream);
    state.queueRun(outputs);
    if (state.involvesHost()) state.workplace.wait();
    stream.lead(callersStream);
  });
}

void Session::prepare(const PlanKey& key) {
  state_->makingRoomFor([&] { state_->engine->program(key); });
}

const Plan* Session::lastPlan() const {
  return state_->program ? state_->program->plan.get() : nullptr;
}

std::vector<StepTime> Session::profile() {
  State& state = *state_;
  if (!state.program) return {};
  return state.drainingOnError(
      [&] { return profileProgram(*state.program, state.workplace, state.inputs, state.where); });
}

void Session::setPoisoning(bool poison) {
  state_->recorded.clear();
  state_->workplace.setPoisoning(poison);
}

}  // namespace saker
