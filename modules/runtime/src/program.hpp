// A plan with its primitives and constants: all that threads share to run it.
#pragma once

#include <array>

#include "runtime/engine.hpp"
#include "weight_cache.hpp"

namespace saker {

template <class T>
struct PerDevice : std::array<T, 2> {
  T& operator[](Device device) { return this->data()[static_cast<size_t>(device)]; }
  const T& operator[](Device device) const { return this->data()[static_cast<size_t>(device)]; }
};

// What an engine's programs are prepared with.
struct Devices {
  struct Parts {
    const Target* target = nullptr;
    std::shared_ptr<Backend> backend;
    std::unique_ptr<WeightCache> weights;
  };
  explicit Devices(const EngineSetup& setup);

  PerDevice<Parts> parts;
  Evaluator evaluate;
};

// The primitives of dynamic steps, by their operands. Those unused for long are let go.
class PrimitiveCache {
 public:
  std::shared_ptr<const Primitive> get(
      const std::string& key, const std::function<std::shared_ptr<const Primitive>()>& make);

 private:
  using Map = std::unordered_map<std::string, std::shared_ptr<const Primitive>>;
  std::mutex mutex_;
  Map recent_;
  Map older_;
};

// A download of a known size, which runs beside the steps after it.
bool isStaticDownload(const Plan& plan, const Step& step);

struct Program {
  // Neighbouring steps that the GPU replays as one recording, or a single step that it does not.
  struct Segment {
    size_t begin = 0;
    size_t end = 0;
    bool recordable = false;
    bool downloads = false;
  };

  Program(std::shared_ptr<const Plan> plan, std::shared_ptr<Devices> devices);

  std::string describe(const Step& step) const;

  std::shared_ptr<Devices> devices;
  std::shared_ptr<const Plan> plan;
  std::vector<Segment> segments;
  std::vector<Memory> constants;                                   // by buffer
  std::vector<std::shared_ptr<const Primitive>> primitives;        // by step, for the static ones
  std::vector<std::vector<std::unique_ptr<Program>>> subprograms;  // by step
  std::vector<std::string> stepNames;
  PerDevice<size_t> workspaceBytes{};  // subprograms included
  std::unique_ptr<PrimitiveCache> dynamicPrimitives = std::make_unique<PrimitiveCache>();
  std::vector<std::shared_ptr<const ConstantFolder::Result>> folded;

 private:
  void prepareSteps(Device device);
};

}  // namespace saker
