// A version of a model in Triton's repository.
#pragma once

#include <mutex>

#include "batching.hpp"
#include "settings.hpp"
#include "signature.hpp"

namespace saker::triton {

class ServedModel {
 public:
  // Reads the model, and completes its configuration if the server allows that.
  explicit ServedModel(TRITONBACKEND_Model* model);

  // Ready for requests. The instances in one place share an engine, with its weights and plans.
  std::unique_ptr<Runner> newRunner(InstanceKind kind, int gpu);

 private:
  Engine engineFor(InstanceKind kind, int gpu);

  Settings settings_;
  std::optional<Engine> source_;  // which never runs
  Signature signature_;           // of a model for tensors
  std::mutex mutex_;
  std::map<std::pair<InstanceKind, int>, Engine> engines_;
};

}  // namespace saker::triton
