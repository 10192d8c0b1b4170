// An instance of a model whose requests are JPEG or PNG files, and whose replies are Predictor's.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "batching.hpp"
#include "settings.hpp"

namespace saker::triton {

// Adds what is missing of the input `image`, the output `prediction` and max_batch_size. `model` is
// on the CPU.
void completeForImages(nlohmann::json& config, const Engine& model, const Settings& settings);
// Throws for other inputs or outputs.
void checkImagePorts(const nlohmann::json& config);

class ImageRunner : public Runner {
 public:
  // Makes every batch size ready.
  ImageRunner(const Engine& engine, const Settings& settings);

  // Decodes.
  Job admit(Request& request) const override;
  bool admitsSlowly() const override { return true; }
  bool fitTogether(const Job& /*first*/, const Job& /*second*/) const override { return true; }
  void run(std::span<Job> jobs, Times& times) override;

 private:
  void warmUp() const;
  void reply(const Job& job, std::span<const Prediction> predictions) const;

  const Settings& settings_;
  Predictor predictor_;
};

}  // namespace saker::triton
