// A model from its files or bytes, and to an engine file.
#include "core/letters.hpp"
#include "engine_file/engine_file.hpp"
#include "import/files.hpp"
#include "import/import.hpp"
#include "inference/loaded_model.hpp"

namespace saker {
namespace {

constexpr std::string_view kEngineFormat = "saker";

ModelFormat formatNamed(const std::string& framework) {
  const std::string name = inLowerCase(framework);
  if (name == "onnx") return ModelFormat::Onnx;
  if (name == "tensorflow") return ModelFormat::TensorFlow;
  if (name == "tflite") return ModelFormat::TfLite;
  if (name == "darknet") return ModelFormat::Darknet;
  if (name == "caffe") return ModelFormat::Caffe;
  fail("unknown framework '", framework,
       "'; expected saker, onnx, tensorflow, tflite, darknet or caffe");
}

LoadedModel fromEngineBytes(std::string_view bytes) {
  EngineFile file = decodeEngineFile(bytes);
  LoadedModel model(std::move(file.graph));
  model.metadata = std::move(file.metadata);
  model.scales = std::move(file.int8);
  model.tuning->read(file.tuning);
  model.precision = file.precision;
  for (const auto& [input, range] : file.shapeRanges) {
    model.shapeRanges[input] = {range.min, range.optimal, range.max};
  }
  model.isEngineFile = true;
  return model;
}

LoadedModel fromEngineFile(const std::string& path, const std::string& config) {
  require(config.empty(), "an engine file stands alone, but '", config, "' was given with it");
  return withContext([&] { return text("'", path, "'"); },
                     [&] { return fromEngineBytes(readFile(path)); });
}

LoadedModel fromSourceFiles(const std::string& first, const std::string& second,
                            const std::string& framework) {
  const auto format = framework.empty() ? std::nullopt : std::optional(formatNamed(framework));
  std::map<std::string, std::string> metadata;
  LoadedModel model(first.empty() ? importModelFiles(second, {}, format, &metadata)
                                  : importModelFiles(first, second, format, &metadata));
  model.metadata = std::move(metadata);
  return model;
}

EngineFile engineFileOf(const LoadedModel& model, const Options& options) {
  const CompileOptions compiled = compileOptionsFor(model, options);
  checkInt8Scales(*model.graph, compiled);
  return {.graph = *model.graph,
          .precision = compiled.precision,
          .tuning = model.tuning->bytes(),
          .shapeRanges = compiled.shapeRanges,
          .int8 = compiled.int8,
          .metadata = model.metadata};
}

}  // namespace

LoadedModel readModelFiles(const std::string& model, const std::string& config,
                           const std::string& format) {
  const FilesRead read;
  const bool isEngine = format.empty() ? isEngineFile(model) : inLowerCase(format) == kEngineFormat;
  LoadedModel result =
      isEngine ? fromEngineFile(model, config) : fromSourceFiles(model, config, format);
  result.files = read.files();
  return result;
}

LoadedModel readModelBytes(const std::string& format, std::string_view model,
                           std::string_view config) {
  if (inLowerCase(format) == kEngineFormat) {
    require(config.empty(), "an engine file stands alone, but a second buffer was given");
    return fromEngineBytes(model);
  }
  std::map<std::string, std::string> metadata;
  LoadedModel result(importModel(formatNamed(format), {model, config}, &metadata));
  result.metadata = std::move(metadata);
  return result;
}

void saveModel(const LoadedModel& model, const Options& options, const std::string& path) {
  if (!model.isEngineFile) model.files.refuseAsOutput(path);
  std::error_code ignored;
  require(!isNamedAsModel(path) || !std::filesystem::exists(path, ignored) || isEngineFile(path),
          "'", path, "' holds a model, which an engine file would replace: choose another path");
  const EngineFile file = engineFileOf(model, options);
  withContext([&] { return text("cannot write '", path, "'"); },
              [&] { writeEngineFile(path, file); });
}

std::string encodeModel(const LoadedModel& model, const Options& options) {
  return encodeEngineFile(engineFileOf(model, options));
}

}  // namespace saker
