// Finds the program and the recordings for a caller's arrays, and runs them.
#include "runtime/session.hpp"

#include <algorithm>
#include <list>

#include "profiler.hpp"
#include "run.hpp"

namespace saker {
namespace {

constexpr size_t kMostRecordedBindings = 16;

struct RecordedBinding {
  std::shared_ptr<const Program> program;  // its primitives must outlive the recordings
  Binding binding;
  Recordings recordings;
};

bool matches(const PlanKey& key, std::span<const Array> inputs,
             const std::vector<std::string>& names) {
  const auto isSame = [](const std::optional<InputSpec>& spec, const Array& array) {
    return array.memory ? spec && spec->type == array.type && spec->shape == array.shape : !spec;
  };
  return key.outputs == names &&
         std::equal(key.inputs.begin(), key.inputs.end(), inputs.begin(), inputs.end(), isSame);
}

PlanKey keyOf(std::span<const Array> inputs, const std::vector<std::string>& names) {
  PlanKey key{{}, names};
  for (const Array& input : inputs) {
    key.inputs.emplace_back();
    if (input.memory) key.inputs.back() = {input.type, input.shape};
  }
  return key;
}

}  // namespace

struct Session::State {
  explicit State(std::shared_ptr<Engine> given)
      : engine(std::move(given)), workplace(engine->setup()) {}

  // A recording holds addresses, so it is made only once they come a second time.
  Recordings* recordingsForBinding() {
    const auto found =
        std::find_if(recorded.begin(), recorded.end(), [&](const RecordedBinding& each) {
          return each.program == program && each.binding == binding;
        });
    if (found != recorded.end()) {
      recorded.splice(recorded.begin(), recorded, found);
      return &found->recordings;
    }
    recorded.push_front({program, binding, {}});
    if (recorded.size() > kMostRecordedBindings) recorded.pop_back();
    return nullptr;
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
  array.memory = state_->workplace.allocate(device, array.bytes());
  return array;
}

void Session::copy(const Array& source, const Array& destination) {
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
  if (!state.program || !matches(state.key, inputs, names)) {
    PlanKey key = keyOf(inputs, names);
    state.program = state.engine->program(key);
    state.key = std::move(key);
  }
  state.inputs.assign(inputs.begin(), inputs.end());
  state.where = where;
  state.drainingOnError([&] {
    Run run(*state.program, state.workplace, state.staging, state.binding, inputs, outputs, where);
    run.sendInputs();
    run.compute(state.recordingsForBinding());
    run.fetchOutputs();
    state.workplace.wait();
  });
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
