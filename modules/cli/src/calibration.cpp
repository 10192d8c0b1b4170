// --calibrate and the options around it.
#include "calibration.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>

#include "images.hpp"

namespace saker::cli {
namespace {

using SampleFiles = std::vector<std::filesystem::path>;

SampleFiles npyFilesIn(const std::filesystem::path& folder) {
  SampleFiles files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (strcasecmp(entry.path().extension().c_str(), ".npy") == 0) files.push_back(entry.path());
  }
  require(!error, "--calibrate: cannot read the folder '", folder.string(), "': ", error.message());
  std::ranges::sort(files);
  return files;
}

SampleFiles nonEmpty(SampleFiles files, const std::filesystem::path& folder) {
  require(!files.empty(), "--calibrate: the folder '", folder.string(),
          "' has no samples, expected .npy files, or JPEG or PNG images");
  return files;
}

// By input. A model of several has a folder for each, named as the input or by its number,
// unless an image gives them all.
std::vector<SampleFiles> findSamples(const std::filesystem::path& folder,
                                     const std::vector<Port>& inputs) {
  const SampleFiles tensors = npyFilesIn(folder);
  const SampleFiles images = imageFilesIn(folder);
  if (inputs.size() <= 1) return {nonEmpty(tensors.empty() ? images : tensors, folder)};
  std::error_code absent;
  const bool hasFolders =
      std::filesystem::is_directory(folder / "0", absent) ||
      std::filesystem::is_directory(folder / std::filesystem::path(inputs[0].name).relative_path(),
                                    absent);
  if (!hasFolders && !images.empty()) return {images};
  std::vector<SampleFiles> files;
  for (const Port& input : inputs) {
    std::error_code ignored;
    std::filesystem::path own = folder / text(files.size());
    if (!std::filesystem::is_directory(own, ignored)) {
      own = folder / std::filesystem::path(input.name).relative_path();
    }
    require(std::filesystem::is_directory(own, ignored), "--calibrate: the model has ",
            inputs.size(), " inputs, so each needs a folder of samples; found no '", own.string(),
            "'");
    files.push_back(nonEmpty(npyFilesIn(own), own));
    require(files.back().size() == files[0].size(), "--calibrate: '", own.string(), "' has ",
            files.back().size(), " samples, expected ", files[0].size(), " as for the first input");
  }
  return files;
}

// A line for the end of each stage, and one a second until then.
auto progressPrinter(int64_t samples) {
  using Clock = std::chrono::steady_clock;
  return
      [samples, last = Clock::now()](CalibrationStage stage, int64_t done, int64_t total) mutable {
        constexpr std::array kCounted{"samples", "layers measured", "trials for the budget"};
        if (stage == CalibrationStage::Ranges) total = samples;
        if (done < total && Clock::now() - last < std::chrono::seconds(1)) return;
        last = Clock::now();
        tell("calibrating, ", done, " of ", total, " ", kCounted[static_cast<size_t>(stage)]);
      };
}

CalibrationOptions calibrationOptionsOf(const Arguments& arguments) {
  CalibrationOptions options{.measureLayers = arguments.errorReport,
                             .errorBudget = arguments.errorBudget};
  if (arguments.precision == "fp8") options.precision = Precision::Fp8;
  using enum CalibrationMethod;
  if (arguments.method == "minmax") options.method = MinMax;
  if (arguments.method == "percentile" || arguments.percentile) options.method = Percentile;
  if (arguments.method == "entropy") options.method = Entropy;
  if (arguments.method == "mse") options.method = SquaredError;
  options.percentile = arguments.percentile.value_or(options.percentile);
  return options;
}

}  // namespace

Calibrated calibrateFromFolder(const Engine& engine, const Arguments& arguments,
                               const InputSources& sources) {
  const std::vector<SampleFiles> files = findSamples(arguments.calibrationFolder, engine.inputs());
  Options forSamples = engine.options();
  for (const std::optional<InputSource>& source : sources) {
    if (!source) continue;
    const auto& [name, type, shape] = source->form;
    forSamples.shapeRanges.insert({name, {shape, shape, shape}});
  }
  Calibrated result{engine};
  std::optional<Preprocessor> preprocess;
  if (isImageFile(files[0][0])) preprocess.emplace(engine, predictorOptionsOf(arguments));
  size_t number = 0;
  const auto next = [&]() -> std::optional<Engine::Sample> {
    if (number == files[0].size()) return {};
    Engine::Sample sample{.name = text("'", files[0][number], "'")};
    for (const SampleFiles& each : files) {
      const std::string& file = result.samples.emplace_back(each[number]);
      if (preprocess) {
        sample.inputs = (*preprocess)(readImage(file));
      } else {
        sample.inputs.push_back(readTensor(file));
      }
    }
    ++number;
    return sample;
  };
  CalibrationOptions options = calibrationOptionsOf(arguments);
  options.progress = progressPrinter(std::ssize(files[0]));
  result.engine = engine.withOptions(forSamples).calibrated(next, options, &result.report);
  return result;
}

}  // namespace saker::cli
