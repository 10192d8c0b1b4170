// A plan with its primitives and constants: all that threads share to run it.
#pragma once

#include <array>

#include "core/lru_cache.hpp"
#include "half/overflow_watch.hpp"
#include "runtime/engine_impl.hpp"
#include "weight_cache.hpp"

namespace saker {

template <class T>
struct PerDevice : std::array<T, 2> {
  T& operator[](Device device) { return this->data()[static_cast<size_t>(device)]; }
  const T& operator[](Device device) const { return this->data()[static_cast<size_t>(device)]; }
};

// What executables are prepared with. Those that share it share their weights.
struct Devices {
  struct Parts {
    const Target* target = nullptr;
    std::shared_ptr<Backend> backend;
    std::unique_ptr<WeightCache> weights;
  };
  explicit Devices(const EngineSetup& setup);

  MemoryGauge weightMemory;
  MemoryGauge workingMemory;
  PerDevice<Parts> parts;
  Evaluator evaluate;
  ConstantFolder folder;
};

// A download of a known size, which runs beside the steps after it.
bool isStaticDownload(const Plan& plan, const Step& step);

// By segment; each is made when it is first needed.
using CapturedGraphs = std::vector<std::unique_ptr<CapturedGraph>>;

// The bytes that a caller sets aside for an executable.
struct Reservation {
  PerDevice<size_t> arenas{};
  PerDevice<size_t> workspaces{};
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;  // 0 for one whose size depends on data

  void cover(const Reservation& other);
};

struct Executable {
  // Neighbouring steps that the GPU replays as one captured graph, or a single step that it does
  // not.
  struct Segment {
    size_t begin = 0;
    size_t end = 0;
    bool capturable = false;
    bool downloads = false;
  };

  Executable(std::shared_ptr<const Plan> plan, std::shared_ptr<Devices> devices,
             PrepareOptions options);
  ~Executable();

  // Keeps an executable for other sizes of the same inputs alive, and reserves enough for it too.
  void keep(std::shared_ptr<const Executable> other);
  // A place for one caller's captured graphs. They refer to the primitives, so it is emptied when
  // the executable goes.
  std::shared_ptr<CapturedGraphs> newCapturedGraphs() const;

  std::string describe(const Step& step) const;

  std::shared_ptr<Devices> devices;
  PlanKey key;  // empty for a nested executable
  std::shared_ptr<const Plan> plan;
  PrepareOptions options;
  std::vector<Segment> segments;
  std::vector<Memory> constants;                                 // by buffer
  std::vector<std::shared_ptr<const Primitive>> primitives;      // by step, for the static ones
  std::vector<std::vector<std::unique_ptr<Executable>>> nested;  // by step
  std::vector<OverflowWatch> watches;                            // by step
  std::vector<std::string> stepNames;
  std::vector<std::span<const std::byte>> upcomingWeights;  // by step
  PerDevice<size_t> workspaceBytes{};                       // nested executables included
  std::array<size_t, kMostLanes> laneWorkspaces{};          // offsets into the GPU's
  // Of the steps whose sizes depend on data, by their operands.
  mutable LruCache<std::string, const Primitive> dynamicPrimitives{{.entries = 16384}};
  std::vector<std::shared_ptr<const ConstantFolder::Result>> folded;
  Reservation reservation;
  size_t bytes = 0;  // roughly, of all that it does not share with the executables before it

 private:
  void prepareSteps(Device device);
  void divideWorkspace();
  void reserveForItself();
  void cutIntoSegments();

  std::vector<std::shared_ptr<const Executable>> kept_;
  mutable std::mutex graphsMutex_;
  mutable std::vector<std::weak_ptr<CapturedGraphs>> graphs_;
};

}  // namespace saker
