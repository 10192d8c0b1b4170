// --calibrate and the options around it.
#include "calibration.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "core/letters.hpp"
#include "dnn/access.hpp"
#include "dnn/calibration.hpp"
#include "import/import.hpp"

namespace saker::cli {
namespace {

using SampleFiles = std::vector<std::filesystem::path>;

SampleFiles npyFilesIn(const std::filesystem::path& folder) {
  SampleFiles files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (inLowerCase(entry.path().extension()) == ".npy") files.push_back(entry.path());
  }
  require(!error, "--calibrate: cannot read the folder '", folder.string(), "': ", error.message());
  require(!files.empty(), "--calibrate: the folder '", folder.string(),
          "' has no samples, expected .npy files");
  std::ranges::sort(files);
  return files;
}

// By input. A model of several has a folder for each, named as the input or by its number.
std::vector<SampleFiles> findSamples(const std::filesystem::path& folder, const Graph& graph) {
  if (graph.inputs.size() <= 1) return {npyFilesIn(folder)};
  std::vector<SampleFiles> files;
  for (const GraphPort& input : graph.inputs) {
    std::error_code ignored;
    std::filesystem::path own = folder / text(files.size());
    if (!std::filesystem::is_directory(own, ignored)) {
      own = folder / std::filesystem::path(input.name).relative_path();
    }
    require(std::filesystem::is_directory(own, ignored), "--calibrate: the model has ",
            graph.inputs.size(), " inputs, so each needs a folder of samples; found no '",
            own.string(), "'");
    files.push_back(npyFilesIn(own));
    require(files.back().size() == files[0].size(), "--calibrate: '", own.string(), "' has ",
            files.back().size(), " samples, expected ", files[0].size(), " as for the first input");
  }
  return files;
}

// A line for the end of each stage, and one a second until then.
auto progressPrinter(int64_t samples) {
  using Clock = std::chrono::steady_clock;
  return [samples, last = Clock::now()](dnn::CalibrationStage stage, int64_t done,
                                        int64_t total) mutable {
    constexpr std::array kCounted{"samples", "layers measured", "trials for the budget"};
    if (stage == dnn::CalibrationStage::Ranges) total = samples;
    if (done < total && Clock::now() - last < std::chrono::seconds(1)) return;
    last = Clock::now();
    const std::string line = text(done, " of ", total, " ", kCounted[static_cast<size_t>(stage)]);
    std::fprintf(stderr, "saker: calibrating, %s\n", line.c_str());
  };
}

dnn::CalibrationOptions calibrationOptionsOf(const Arguments& arguments) {
  dnn::CalibrationOptions options{.measureLayers = arguments.errorReport,
                                  .errorBudget = arguments.errorBudget};
  using enum dnn::CalibrationMethod;
  if (arguments.method == "minmax") options.method = MinMax;
  if (arguments.method == "percentile" || arguments.percentile) options.method = Percentile;
  if (arguments.method == "entropy") options.method = Entropy;
  if (arguments.method == "mse") options.method = SquaredError;
  options.percentile = arguments.percentile.value_or(options.percentile);
  return options;
}

dnn::CalibrationReport calibrateFromFolder(dnn::Net& net, const Arguments& arguments,
                                           const std::vector<std::optional<InputSource>>& sources) {
  const Graph& graph = dnn::detail::Access::networkOf(net).graph();
  const std::vector<SampleFiles> files = findSamples(arguments.calibrationFolder, graph);
  std::map<std::string, ShapeRange> shapesToRun;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (const auto& source = sources[i]) {
      const Shape& shape = source->form.shape;
      shapesToRun[graph.inputs[i].name] = {shape, shape, shape};
    }
  }
  size_t number = 0;
  const auto next = [&]() -> std::optional<CalibrationSample> {
    if (number == files[0].size()) return {};
    CalibrationSample sample{text("'", files[0][number].string(), "'")};
    for (const SampleFiles& each : files) sample.inputs.push_back(readTensorFile(each[number]));
    ++number;
    return sample;
  };
  dnn::CalibrationOptions options = calibrationOptionsOf(arguments);
  options.progress = progressPrinter(std::ssize(files[0]));
  return dnn::detail::calibrateFrom(net, next, options, shapesToRun);
}

}  // namespace

std::optional<dnn::CalibrationReport> setUpInt8(
    dnn::Net& net, const Arguments& arguments,
    const std::vector<std::optional<InputSource>>& sources) {
  for (const std::string& layer : arguments.pinnedToFloat) {
    net.setLayerPrecision(layer, dnn::LayerPrecision::Float);
  }
  for (const std::string& layer : arguments.pinnedToInt8) {
    net.setLayerPrecision(layer, dnn::LayerPrecision::Int8);
  }
  std::optional<dnn::CalibrationReport> report;
  if (!arguments.calibrationFolder.empty()) report = calibrateFromFolder(net, arguments, sources);
  if (!arguments.precision.empty()) net.enableInt8(arguments.precision == "int8");
  return report && report->samplesSetAside > 0 ? report : std::nullopt;
}

}  // namespace saker::cli
