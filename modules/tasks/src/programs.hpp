// The graphs that a Predictor runs: the model with its decoder's head, for one image or for
// several.
#pragma once

#include "setup.hpp"

namespace saker::tasks {

struct Program {
  std::shared_ptr<const Graph> graph;
  std::shared_ptr<EngineImpl> engine;
  Names outputs;
  mutable std::atomic<int64_t> tunedImages = 0;  // the largest batch that kernels were tuned for
};

// Each is made on first use, on the engine's weights. Threads share it.
class Programs {
 public:
  Programs(const EngineState& engine, const Setup& setup) : engine_(engine), setup_(setup) {}

  // How many of so many images go through together, but for the padding of a fixed batch.
  int64_t imagesAtOnce(int64_t wanted);
  const Program& programFor(int64_t images, float leastScore);
  const Program& forMasks();

  PlanKey keyFor(const Program& program, int64_t images, cv::Size blob) const;

 private:
  std::unique_ptr<Program> make(std::shared_ptr<const Graph> graph) const;
  Graph withHead(bool keepsAnyScore) const;
  const Program& usual();
  // Null where the images cannot be kept apart.
  const Program* batched();

  const EngineState& engine_;
  const Setup& setup_;
  std::recursive_mutex mutex_;
  std::unique_ptr<Program> usual_;
  std::unique_ptr<Program> anyScore_;
  std::unique_ptr<Program> rewritten_;
  std::unique_ptr<Program> masks_;
  std::optional<const Program*> batched_;
};

}  // namespace saker::tasks
