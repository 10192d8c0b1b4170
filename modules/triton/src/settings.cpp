#include "settings.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "errors.hpp"
#include "notation/notation.hpp"

namespace saker::triton {
namespace {

using namespace notation;

constexpr std::string_view kRangeOfInput = "range.";

int64_t countIn(const std::string& word, int64_t least = 1) {
  int32_t count = 0;
  const char* const end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, count);
  expect(error == std::errc() && stop == end && count >= least, "expected a number from ", least,
         " to ", INT32_MAX, ", found '", word, "'");
  return count;
}

size_t mebibytesIn(const std::string& word) { return static_cast<size_t>(countIn(word)) << 20; }

bool flagIn(const std::string& word) {
  expect(word == "true" || word == "false", "expected true or false, found '", word, "'");
  return word == "true";
}

struct Parameter {
  std::string_view name;
  void (*read)(const std::string& value, Settings& to);
};

// Those from "classes" on are named after the flags of `saker predict`.
constexpr Parameter kParameters[] = {
    {"precision", [](auto& v, auto& to) { to.options.precision = parsePrecision(v); }},
    {"range", [](auto& v, auto& to) { to.firstRange = parseRange(v); }},
    {"cache_dir", [](auto& v, auto& to) { to.options.cacheDir = v; }},
    {"allow_fallback", [](auto& v, auto& to) { to.options.allowFallback = flagIn(v); }},
    {"workspace_mib", [](auto& v, auto& to) { to.options.workspaceLimit = mebibytesIn(v); }},
    {"plan_cache_mib", [](auto& v, auto& to) { to.planCacheBytes = mebibytesIn(v); }},
    {"max_input_mib", [](auto& v, auto& to) { to.maxInputBytes = mebibytesIn(v); }},
    {"predict", [](auto& v, auto& to) { to.predicts = flagIn(v); }},
    {"max_image_pixels", [](auto& v, auto& to) { to.maxImagePixels = countIn(v); }},
    {"classes", [](auto& v, auto& to) { to.classes = v; }},
    {"threshold", [](auto& v, auto& to) { to.predictor.thresholds.score = parseShare(v); }},
    {"iou", [](auto& v, auto& to) { to.predictor.thresholds.iou = parseShare(v); }},
    {"across_classes", [](auto& v, auto& to) { to.predictor.suppressAcrossClasses = flagIn(v); }},
    {"max_objects", [](auto& v, auto& to) { to.predictor.maxObjects = countIn(v); }},
    {"rle", [](auto& v, auto& to) { to.json.runLengths = flagIn(v); }},
    {"task", [](auto& v, auto& to) { to.predictor.task = taskNamed(v); }},
    {"family", [](auto& v, auto& to) { to.predictor.family = v; }},
    {"size", [](auto& v, auto& to) { to.predictor.size = parseSize(v); }},
    {"fit", [](auto& v, auto& to) { to.predictor.fit = fitNamed(v); }},
    {"interpolation",
     [](auto& v, auto& to) { to.predictor.interpolation = interpolationNamed(v); }},
    {"channels", [](auto& v, auto& to) { to.predictor.channelOrder = parseChannelOrder(v); }},
    {"mean", [](auto& v, auto& to) { to.predictor.mean = parseChannels(v); }},
    {"scale", [](auto& v, auto& to) { to.predictor.scale = parseChannels(v); }},
};

// The server mixes its own settings in, and spells them with hyphens. A misspelt one of Saker's is
// not taken for one.
bool isTritonsOwn(std::string name) {
  if (name.find('-') == std::string::npos || name.starts_with(kRangeOfInput)) return false;
  std::ranges::replace(name, '-', '_');
  return std::ranges::count(kParameters, name, &Parameter::name) == 0;
}

void readParameter(const std::string& name, const std::string& value, Settings& settings) {
  if (name.starts_with(kRangeOfInput)) {
    settings.options.shapeRanges[name.substr(kRangeOfInput.size())] = parseRange(value);
    return;
  }
  std::string known;
  for (const Parameter& parameter : kParameters) {
    if (parameter.name == name) return parameter.read(value, settings);
    known += text(parameter.name, ", ");
  }
  throw std::invalid_argument(text("expected one of ", known, "or range.INPUT"));
}

}  // namespace

Settings readSettings(const nlohmann::json& backendConfig, const nlohmann::json& modelConfig) {
  using Values = std::map<std::string, std::string>;
  Settings settings;
  Values values;
  for (const auto& each : backendConfig.value("cmdline", Values())) {
    if (each.first == "default-max-batch-size") {
      settings.defaultMaxBatch = blaming(each.first, [&] { return countIn(each.second, 0); });
    } else if (!isTritonsOwn(each.first)) {
      values.insert(each);
    }
  }
  const nlohmann::json own = modelConfig.value("parameters", nlohmann::json::object());
  for (const auto& each : own.items()) {
    if (!each.key().starts_with("TRITON_")) values[each.key()] = each.value().at("string_value");
  }
  for (const auto& each : values) {
    blaming(text("parameter '", each.first, "'"),
            [&] { readParameter(each.first, each.second, settings); });
  }
  return settings;
}

}  // namespace saker::triton
