#include "served_model.hpp"

#include <nlohmann/json.hpp>

#include "image_runner.hpp"
#include "model_files.hpp"
#include "tensor_runner.hpp"

namespace saker::triton {
namespace {

// Enough for a plan of a thousand steps, so that no batch size pushes another out.
constexpr size_t kPlanBytesPerBatchSize = size_t{32} << 20;

struct DeleteMessage {
  void operator()(TRITONSERVER_Message* message) const {
    warnOf(TRITONSERVER_MessageDelete(message));
  }
};
using OwnedMessage = std::unique_ptr<TRITONSERVER_Message, DeleteMessage>;

nlohmann::json jsonOf(TRITONSERVER_Message* message) {
  const char* json = nullptr;
  uint64_t bytes = 0;
  check(TRITONSERVER_MessageSerializeToJson(message, &json, &bytes));
  return nlohmann::json::parse(json, json + bytes);
}

nlohmann::json backendConfigOf(TRITONBACKEND_Model* model) {
  TRITONBACKEND_Backend* backend = nullptr;
  check(TRITONBACKEND_ModelBackend(model, &backend));
  TRITONSERVER_Message* borrowed = nullptr;
  check(TRITONBACKEND_BackendConfig(backend, &borrowed));
  return jsonOf(borrowed);
}

nlohmann::json configOf(TRITONBACKEND_Model* model) {
  TRITONSERVER_Message* message = nullptr;
  check(TRITONBACKEND_ModelConfig(model, kConfigVersion, &message));
  return jsonOf(OwnedMessage(message).get());
}

void setConfig(TRITONBACKEND_Model* model, const nlohmann::json& config) {
  const std::string json = config.dump();
  TRITONSERVER_Message* message = nullptr;
  check(TRITONSERVER_MessageNewFromSerializedJson(&message, json.data(), json.size()));
  check(TRITONBACKEND_ModelSetConfig(model, kConfigVersion, OwnedMessage(message).get()));
}

bool completesConfig(TRITONBACKEND_Model* model) {
  bool completes = false;
  check(TRITONBACKEND_ModelAutoCompleteConfig(model, &completes));
  return completes;
}

std::filesystem::path versionFolderOf(TRITONBACKEND_Model* model) {
  ArtifactType type{};
  const char* folder = nullptr;
  uint64_t version = 0;
  check(TRITONBACKEND_ModelRepository(model, &type, &folder));
  check(TRITONBACKEND_ModelVersion(model, &version));
  return std::filesystem::path(folder) / std::to_string(version);
}

LogCallback logFor(TRITONBACKEND_Model* model) {
  const char* name = nullptr;
  check(TRITONBACKEND_ModelName(model, &name));
  return [prefix = text("model '", name, "': ")](LogLevel level, const std::string& message) {
    logToServer(level, prefix + message);
  };
}

Engine openOnCpu(const ModelFiles& files, Settings& settings) {
  Options options = settings.options;
  options.device = Device::Cpu;
  const Engine engine(files.model, files.config, options);
  if (!settings.firstRange) return engine;
  expect(!engine.inputs().empty(), "parameter 'range': the model has no input");
  settings.options.shapeRanges.emplace(engine.inputs()[0].name, *settings.firstRange);
  options.shapeRanges = settings.options.shapeRanges;
  return engine.withOptions(options);
}

// A list of classes may lie in the version's folder, or above it.
void findPredictorFiles(const std::filesystem::path& folder, const ModelFiles& files,
                        Settings& settings) {
  settings.predictor.configFolder =
      (files.model.empty() ? files.config : files.model).parent_path();
  if (settings.classes.empty()) return;
  std::filesystem::path classes = settings.classes;
  for (const std::filesystem::path& place : {folder.parent_path(), folder}) {
    if (std::filesystem::exists(place / settings.classes)) classes = place / settings.classes;
  }
  settings.predictor.classNames = readClassNames(classes);
}

}  // namespace

ServedModel::ServedModel(TRITONBACKEND_Model* model) {
  nlohmann::json config = configOf(model);
  settings_ = readSettings(backendConfigOf(model), config);
  settings_.options.log = logFor(model);
  const std::filesystem::path folder = versionFolderOf(model);
  const ModelFiles files = findModelFiles(folder, config.value("default_model_filename", ""));
  source_ = openOnCpu(files, settings_);
  const bool completes = completesConfig(model);
  if (settings_.predicts) {
    findPredictorFiles(folder, files, settings_);
    if (completes) completeForImages(config, *source_, settings_);
    checkImagePorts(config);
  } else {
    if (completes) completeTensors(config, *source_, settings_.defaultMaxBatch);
    signature_ = readSignature(config, *source_);
  }
  if (completes) {
    completeScheduler(config);
    setConfig(model, config);
  }
  const int maxBatch = std::max(config.value("max_batch_size", 0), 1);
  settings_.predictor.maxBatch = maxBatch;
  settings_.options.planCacheBytes = settings_.planCacheBytes.value_or(
      std::max(Options().planCacheBytes, kPlanBytesPerBatchSize * maxBatch));
}

// KIND_MODEL leaves the choice to Saker.
Engine ServedModel::engineFor(InstanceKind kind, int gpu) {
  Options options = settings_.options;
  if (kind == InstanceKind::Cpu) options.device = Device::Cpu;
  if (kind == InstanceKind::Gpu) options.device = Device::Cuda;
  options.deviceIndex = kind == InstanceKind::Gpu ? gpu : 0;
  const std::pair key(kind, options.deviceIndex);
  const std::lock_guard lock(mutex_);
  if (!engines_.contains(key)) engines_.emplace(key, source_->withOptions(options));
  return engines_.at(key);
}

std::unique_ptr<Runner> ServedModel::newRunner(InstanceKind kind, int gpu) {
  const Engine engine = engineFor(kind, gpu);
  if (settings_.predicts) return std::make_unique<ImageRunner>(engine, settings_);
  return std::make_unique<TensorRunner>(engine, signature_, settings_.maxInputBytes);
}

}  // namespace saker::triton
