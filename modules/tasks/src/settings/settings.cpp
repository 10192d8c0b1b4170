// The names of settings, and how their sources join.
#include "settings/settings.hpp"

#include <algorithm>

#include "core/letters.hpp"

namespace saker {
namespace {

// In the order of their enums.
constexpr std::array kTaskNames{"classify", "detect",   "segment", "pose",
                                "obb",      "semantic", "depth"};
constexpr std::array kFitNames{"stretch", "letterbox", "letterbox-top-left", "crop", "cover"};
constexpr std::array kInterpolationNames{"linear", "antialiased-linear", "antialiased-cubic"};

template <class Enum>
Enum valueNamed(const std::string& name, std::span<const char* const> names,
                std::string_view kind) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string all;
  for (const char* each : names) all += text(all.empty() ? "" : ", ", each);
  fail("no ", kind, " is named '", name, "'; expected one of ", all);
}

}  // namespace

std::string toString(Task task) { return kTaskNames.at(static_cast<size_t>(task)); }
Task taskNamed(const std::string& name) { return valueNamed<Task>(name, kTaskNames, "task"); }
Fit fitNamed(const std::string& name) { return valueNamed<Fit>(name, kFitNames, "fit"); }
Interpolation interpolationNamed(const std::string& name) {
  return valueNamed<Interpolation>(name, kInterpolationNames, "interpolation");
}

namespace tasks {

void fillIn(Settings& settings, const Settings& from) {
  PredictorOptions& options = settings.options;
  const PredictorOptions& given = from.options;
  if (!options.fit && given.fit) {
    settings.cropShare = from.cropShare;
    settings.cropsAtEvenPixel = from.cropsAtEvenPixel;
    settings.longestSide = from.longestSide;
    settings.sizeMultiple = from.sizeMultiple;
  }
  if (options.classNames.empty() && !given.classNames.empty()) {
    options.classNames = given.classNames;
    settings.classNamesSource = from.classNamesSource;
  }
  if (!settings.pointCount) settings.pointValues = from.pointValues;
  if (options.family.empty()) options.family = given.family;
  settings.hasExportedSuppression |= from.hasExportedSuppression;
  settings.scoresEachClass |= from.scoresEachClass;
  const auto fill = [](auto& setting, const auto& value) {
    if (!setting) setting = value;
  };
  fill(options.task, given.task);
  fill(options.size, given.size);
  fill(options.fit, given.fit);
  fill(options.interpolation, given.interpolation);
  fill(options.channelOrder, given.channelOrder);
  fill(options.mean, given.mean);
  fill(options.scale, given.scale);
  fill(options.thresholds.score, given.thresholds.score);
  fill(options.thresholds.iou, given.thresholds.iou);
  fill(settings.layout, from.layout);
  fill(settings.usualOverlap, from.usualOverlap);
  fill(settings.pointCount, from.pointCount);
}

void normalize(PredictorOptions& options, const cv::Scalar& mean, const cv::Scalar& deviation) {
  options.mean = mean * 255.0;
  options.scale.emplace();
  for (int i = 0; i < 3; ++i) (*options.scale)[i] = 1 / (255 * deviation[i]);
}

void normalizeAsImageNet(PredictorOptions& options) {
  normalize(options, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
}

void fitClassNames(Settings& settings, int64_t classCount) {
  std::vector<std::string>& names = settings.options.classNames;
  if (names.empty()) return;
  const std::string first = inLowerCase(names[0]);
  const bool beginsWithBackground = first.empty() || first.find("background") != std::string::npos;
  if (beginsWithBackground && std::ssize(names) == classCount + 1) names.erase(names.begin());
  require(std::ssize(names) == classCount, settings.classNamesSource, " has ", names.size(),
          names.size() == 1 ? " name" : " names", ", but the model has ", classCount,
          classCount == 1 ? " class" : " classes");
}

}  // namespace tasks
}  // namespace saker
