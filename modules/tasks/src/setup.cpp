// The sources of settings, in the order in which they count.
#include "setup.hpp"

#include <algorithm>
#include <filesystem>

#include "core/letters.hpp"

namespace saker::tasks {
namespace {

void checkOptions(const PredictorOptions& options) {
  checkThresholds(options.thresholds);
  constexpr int kMostBatch = 4096;
  require(options.maxObjects >= 1, "expected at least 1 for the most objects, found ",
          options.maxObjects);
  require(options.maxBatch >= 1 && options.maxBatch <= kMostBatch, "expected a batch of 1 to ",
          kMostBatch, ", found ", options.maxBatch);
  const cv::Size size = options.size.value_or(cv::Size(1, 1));
  constexpr int kMostSide = 1 << 14;
  require(!size.empty() && std::max(size.width, size.height) <= kMostSide,
          "expected an input with sides of 1 to ", kMostSide, ", found ", size.width, "x",
          size.height);
  std::error_code ignored;
  require(
      options.configFolder.empty() || std::filesystem::is_directory(options.configFolder, ignored),
      "there is no folder '", options.configFolder, "'");
}

bool isDarknet(const LoadedModel& model) {
  return std::ranges::any_of(model.files.paths(), [](const std::string& path) {
    return inLowerCase(path).ends_with(".cfg");
  });
}

Settings statedSettings(const EngineState& engine, const ImagePort& port,
                        const PredictorOptions& given) {
  checkOptions(given);
  Settings settings{.options = given};
  PredictorOptions& options = settings.options;
  for (std::optional<cv::Scalar>* channels : {&options.mean, &options.scale}) {
    if (*channels && (*channels)->isReal()) *channels = cv::Scalar::all((**channels)[0]);
  }
  if (!options.size && !port.declaredSize.empty()) options.size = port.declaredSize;
  const auto range = engine.options.shapeRanges.find(port.inputs[port.index].name);
  const bool hasRange = range != engine.options.shapeRanges.end();
  if (hasRange && port.hasBatchAxis) {
    const Shape& optimal = range->second.optimal;
    const int64_t* sides = &optimal[port.channelsLast ? 1 : 2];
    if (!given.size)
      options.size = {cv::saturate_cast<int>(sides[1]), cv::saturate_cast<int>(sides[0])};
    options.maxBatch = static_cast<int>(std::min<int64_t>(options.maxBatch, range->second.max[0]));
  }
  settings.sizeIsOpen = port.declaredSize.empty() && !hasRange;
  if (!options.family.empty()) {
    // A family's size is only the usual one.
    Settings family = settingsOfFamily(options.family);
    family.options.size.reset();
    fillIn(settings, family);
  }

  const std::optional<Settings> noted = settingsInMetadata(engine.model.metadata);
  if (noted) fillIn(settings, *noted);
  // Files beside a model that describes itself are another's.
  const std::set<std::string>& files = engine.model.files.paths();
  if (options.configFolder.empty() && !files.empty())
    options.configFolder = std::filesystem::path(*files.begin()).parent_path();
  if (isDarknet(engine.model)) {
    if (options.family.empty()) options.family = "darknet";
  } else if (!options.configFolder.empty() && !(noted && noted->options.task)) {
    Settings beside = settingsInFolder(options.configFolder);
    // A classifier's family sets its fit only once the task is known.
    if (!given.family.empty()) beside.options.fit.reset();
    fillIn(settings, beside);
  }
  return settings;
}

void completePreprocessing(const ImagePort& port, Settings& settings) {
  PredictorOptions& options = settings.options;
  const std::string& input = port.inputs[port.index].name;
  if (port.type == DType::UInt8) {
    options.mean = cv::Scalar();
    options.scale = cv::Scalar::all(1);
  }
  require(options.mean || options.scale, "cannot tell what values input '", input,
          "' takes: give the options 'mean' and 'scale', or a 'family' such as ",
          options.task == Task::Detect ? "ssd or caffe-ssd" : "imagenet or mobilenet");
  const bool classifies = options.task == Task::Classify;
  if (options.family == "imagenet" || options.family == "mobilenet") {
    constexpr double kCropShare = 0.875;
    const Settings ofClassifier{.options = {.size = cv::Size(224, 224), .fit = Fit::Crop},
                                .cropShare = {kCropShare, kCropShare},
                                .cropsAtEvenPixel = true};
    if (options.task)
      fillIn(settings,
             classifies ? ofClassifier : Settings{.options = {.size = cv::Size(512, 512)}});
  }
  fillIn(settings, {.options = {.fit = classifies ? Fit::Crop : Fit::Stretch,
                                .interpolation = Interpolation::Linear,
                                .channelOrder = ChannelOrder::Rgb,
                                .mean = cv::Scalar(),
                                .scale = cv::Scalar::all(1),
                                .thresholds = {kUsualScore, 1}}});
  for (int i = 0; i < port.channels; ++i) {
    require(std::isfinite((*options.mean)[i]) && std::isnormal((*options.scale)[i]),
            "expected a finite mean and a finite scale other than 0, found ", (*options.mean)[i],
            " and ", (*options.scale)[i]);
  }
}

}  // namespace

Setup::Setup(const EngineState& engine, const PredictorOptions& options, bool needsDecoder)
    : port(*engine.model.graph), settings(statedSettings(engine, port, options)) {
  const auto familys = [&] {
    return settings.options.family.empty() ? Settings() : settingsOfFamily(settings.options.family);
  };
  const cv::Size usualSize = familys().options.size.value_or(cv::Size(640, 640));
  const ModelProbe model{*engine.model.graph, engine.model.metadata, port,
                         settings.options.size.value_or(usualSize)};
  try {
    recognize(model, settings);
    if (!settings.layout) settings.layout = familys().layout;
    decoder = makeDecoder(model, settings);
  } catch (const cv::Exception& error) {
    if (needsDecoder) throw;
    logDebug(text("the outputs do not show the model's family: ", error.what()));
  }
  if (settings.options.family.empty()) settings.options.family = options.defaultFamily;
  fillIn(settings, familys());
  completePreprocessing(port, settings);
  require(settings.options.size || !needsDecoder, "the model declares no size for input '",
          port.inputs[port.index].name, "': give the option 'size'");
}

void checkThresholds(const Thresholds& thresholds) {
  for (const auto& [name, value] :
       {std::pair("a least score", thresholds.score), {"an IoU", thresholds.iou}}) {
    require(!value || (*value >= 0 && *value <= 1), "expected ", name, " from 0 to 1, found ",
            value.value_or(0));
  }
}

}  // namespace saker::tasks
