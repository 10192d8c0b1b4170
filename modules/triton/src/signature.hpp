// What a model takes and gives as Triton serves it, from its configuration and from the model.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <saker/inference.hpp>

namespace saker::triton {

// Shapes are the engine's, so they have the batch axis and may be a scalar's.
struct Signature {
  int64_t maxBatch = 0;      // 0 for a model with no batch axis
  std::vector<Port> inputs;  // in the engine's order
  std::vector<Port> outputs;
};

// The max_batch_size that completeTensors gives a model with no configuration.
int64_t largestBatchOf(const Engine& model, int64_t defaultMaxBatch);
// Adds what is missing of the inputs, the outputs and max_batch_size. `model` is on the CPU.
void completeTensors(nlohmann::json& config, const Engine& model, int64_t defaultMaxBatch);
// Turns dynamic batching on, unless a scheduler is chosen.
void completeScheduler(nlohmann::json& config);

// Throws where the configuration contradicts the model.
Signature readSignature(const nlohmann::json& config, const Engine& model);

}  // namespace saker::triton
