// A model's parameters, from its config.pbtxt and the server's --backend-config.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <saker/predictor.hpp>

namespace saker::triton {

struct Settings {
  Options options;
  // For a model whose configuration has none.
  int64_t defaultMaxBatch = 0;
  // Of an image file, or of one row of an input whose size is open.
  size_t maxInputBytes = size_t{256} << 20;
  std::optional<size_t> planCacheBytes;
  // The range of the first input, whose name is not known before the model is read.
  std::optional<Options::ShapeRange> firstRange;

  // Requests are image files, and replies are predictions.
  bool predicts = false;
  PredictorOptions predictor;
  JsonOptions json;
  std::string classes;  // as readClassNames takes them
  // A frame of 8K. A batch's images are all in memory at once.
  int64_t maxImagePixels = int64_t{1} << 25;
};

// A model's own parameters overrule the server's. Throws for one of them that is unknown.
Settings readSettings(const nlohmann::json& backendConfig, const nlohmann::json& modelConfig);

}  // namespace saker::triton
