// Keeps one context's FP16 results within about 1% of float32's. It looks at each frame after its
// run, and widens the layers that spoilt it.
#pragma once

#include "half/flat_frames.hpp"
#include "half/verdicts.hpp"

namespace saker {

class HalfGuard {
 public:
  HalfGuard(EngineImpl& engine, DeviceResources& resources)
      : engine_(engine), resources_(resources) {}

  static bool isAllWide(const Executable& executable) {
    return executable.key.wide && !executable.key.wide->reasonForAll.empty();
  }

  // Returns the layers to run a frame with first. The call of a `queued` frame would rather return
  // before the run has ended, which rules out a second plan for flat frames.
  std::shared_ptr<const WideLayers> begin(const std::vector<std::string>& outputs, bool queued);
  // Whether a queued frame must be waited for and reviewed all the same.
  bool needsReview() const;
  void reviewNextFrame() { distrusts_ = true; }

  // To be called behind each run's steps.
  void watch(const Frame& frame);
  // After the run has ended. Null if its results stand, and else the executable to run next.
  std::shared_ptr<const Executable> review(const Executable& executable,
                                           std::span<const Array> inputs, bool overflowed);

 private:
  using Frames = std::vector<std::vector<Array>>;

  std::shared_ptr<const Executable> afterOverflow(const Executable& executable,
                                                  std::span<const Array> inputs);
  void audit(const Executable& running, std::span<const Array> inputs);
  bool spoils(const Executable& executable, const Frames& frames) const;
  WideLayers layersToWiden(const Executable& executable, const Frames& frames, bool flat) const;
  void keep(const Executable& executable, const WideLayers& wide, bool onlyForFlat);
  void note(const Executable& executable, const std::function<void(HalfVerdict&)>& edit);
  const std::shared_ptr<const WideLayers>& layersFor(bool flat) const;

  EngineImpl& engine_;
  DeviceResources& resources_;
  FlatFrameDetector detector_;
  std::unique_ptr<Event> sampled_;
  std::shared_ptr<const Executable> allWide_;  // kept once a frame had NaNs of its own
  bool distrusts_ = false;

  // Of the present frame.
  HalfVerdict verdict_;
  bool queued_ = false;
  bool samples_ = false;
  int overflows_ = 0;
};

}  // namespace saker
