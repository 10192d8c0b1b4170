// Works out how to run a model on images, from the caller's options, its files and its graph.
#pragma once

#include "decoders/decoder.hpp"
#include "inference/engine_state.hpp"

namespace saker::tasks {

struct Setup {
  // Without `needsDecoder`, outputs that cannot be decoded are no error, and leave it null.
  Setup(const EngineState& engine, const PredictorOptions& options, bool needsDecoder);

  ImagePort port;
  Settings settings;  // with every option of the preprocessing, and both thresholds
  std::unique_ptr<const Decoder> decoder;
};

void checkThresholds(const Thresholds& thresholds);

}  // namespace saker::tasks
