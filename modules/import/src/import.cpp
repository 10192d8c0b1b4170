// Tells a model's format from its files and hands it to that format's importer.
#include "import/import.hpp"

#include <algorithm>

#include "caffe/caffe.hpp"
#include "core/import_budget.hpp"
#include "core/letters.hpp"
#include "darknet/darknet.hpp"
#include "import/files.hpp"
#include "onnx/onnx.hpp"
#include "tensorflow/tensorflow.hpp"
#include "tflite/tflite.hpp"

namespace saker {
namespace {

using Path = std::filesystem::path;

struct Extension {
  std::string_view text;
  ModelFormat format;
  bool isConfig;
};

constexpr Extension kExtensions[] = {
    {".onnx", ModelFormat::Onnx, false},       {".pb", ModelFormat::TensorFlow, false},
    {".pbtxt", ModelFormat::TensorFlow, true}, {".weights", ModelFormat::Darknet, false},
    {".cfg", ModelFormat::Darknet, true},      {".caffemodel", ModelFormat::Caffe, false},
    {".prototxt", ModelFormat::Caffe, true},   {".tflite", ModelFormat::TfLite, false},
};

const Extension* extensionOf(const Path& file) {
  const auto* found =
      std::ranges::find(kExtensions, inLowerCase(file.extension()), &Extension::text);
  return found == std::end(kExtensions) ? nullptr : found;
}

std::string nameFiles(const Path& first, const Path& second = {}) {
  if (first.empty()) return text("'", second.string(), "'");
  return text("'", first.string(), "'",
              second.empty() ? "" : text(" with '", second.string(), "'"));
}

void refuseTrainingFormats(const Path& file) {
  std::error_code ignored;
  if (inLowerCase(file.filename()).starts_with("saved_model.pb") ||
      std::filesystem::exists(file / "saved_model.pb", ignored)) {
    refuseSavedModel();
  }
  const std::string extension = inLowerCase(file.extension());
  if (extension == ".h5" || extension == ".hdf5" || extension == ".keras") refuseKerasModel();
}

std::string readIfNamed(const Path& file) {
  if (file.empty()) return {};
  return withContext([&] { return nameFiles(file); },
                     [&] {
                       refuseTrainingFormats(file);
                       return readFile(file);
                     });
}

ModelFormat formatOf(const Path& weights, const Path& config) {
  const Extension* first = extensionOf(weights);
  const Extension* second = extensionOf(config);
  require(first != nullptr || second != nullptr,
          "cannot tell the format from the name; expected .saker, .onnx, .tflite, .pb with or "
          "without .pbtxt, .weights with .cfg, or .caffemodel with .prototxt");
  require(first == nullptr || second == nullptr || first->format == second->format,
          "the two files are of different formats");
  return (first != nullptr ? first : second)->format;
}

}  // namespace

Graph importModel(ModelFormat format, const ModelBytes& bytes,
                  std::map<std::string, std::string>* metadata) {
  require(!bytes.weights.empty() || !bytes.config.empty(), "the model is empty");
  const ImportBudget budget;
  ImportBudget::allowForFile(bytes.weights.size() + bytes.config.size());
  switch (format) {
    case ModelFormat::Onnx:
      return importOnnx(bytes, metadata);
    case ModelFormat::TensorFlow:
      return importTensorFlow(bytes.weights, bytes.config);
    case ModelFormat::Darknet:
      return importDarknet(bytes.config, bytes.weights);
    case ModelFormat::Caffe:
      return importCaffe(bytes.config, bytes.weights);
    case ModelFormat::TfLite:
      require(bytes.config.empty(), "a TFLite model is one file, but a second was given");
      return importTfLite(bytes.weights, metadata);
    default:
      fail("unknown model format ", static_cast<int>(format));
  }
}

bool isNamedAsModel(const Path& file) { return extensionOf(file) != nullptr; }

Graph importModelFiles(const Path& model, const Path& config, std::optional<ModelFormat> format,
                       std::map<std::string, std::string>* metadata) {
  require(!model.empty() || !config.empty(), "expected a model file, found an empty name");
  const Extension* first = extensionOf(model);
  const Extension* second = extensionOf(config);
  const bool swapped = (first != nullptr && first->isConfig) ||
                       (first == nullptr && second != nullptr && !second->isConfig);
  const Path& weightsFile = swapped ? config : model;
  const Path& configFile = swapped ? model : config;

  const std::string weights = readIfNamed(weightsFile);
  const std::string description = readIfNamed(configFile);
  return withContext([&] { return nameFiles(weightsFile, configFile); },
                     [&] {
                       return importModel(format ? *format : formatOf(weightsFile, configFile),
                                          {weights, description, weightsFile}, metadata);
                     });
}

}  // namespace saker
