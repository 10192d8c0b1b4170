#include "settings.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "errors.hpp"

namespace saker::triton {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kRangeOfInput = "range.";

// Empty ones too.
Words wordsIn(const std::string& value, char separator) {
  Words words(1);
  for (const char letter : value) {
    if (letter == separator) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  return words;
}

template <class Number>
Number numberIn(const std::string& word, Number least, Number most) {
  Number number{};
  const char* const end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, number);
  expect(error == std::errc() && stop == end && number >= least && number <= most,
         "expected a number from ", least, " to ", most, ", found '", word, "'");
  return number;
}

int64_t countIn(const std::string& word, int64_t least = 1) {
  return numberIn<int64_t>(word, least, INT32_MAX);
}

size_t mebibytesIn(const std::string& word) { return static_cast<size_t>(countIn(word)) << 20; }

bool flagIn(const std::string& word) {
  expect(word == "true" || word == "false", "expected true or false, found '", word, "'");
  return word == "true";
}

Shape shapeIn(const std::string& word) {
  Shape shape;
  for (const std::string& size : wordsIn(word, 'x')) shape.push_back(countIn(size));
  return shape;
}

Options::ShapeRange rangeIn(const std::string& value) {
  const Words shapes = wordsIn(value, ':');
  expect(shapes.size() == 3, "expected MIN:OPTIMAL:MAX, such as 1x3x64x64:1x3x224x224:8x3x448x448",
         ", found '", value, "'");
  return {shapeIn(shapes[0]), shapeIn(shapes[1]), shapeIn(shapes[2])};
}

Precision precisionIn(const std::string& word) {
  for (const Precision each :
       {Precision::Fp32, Precision::Tf32, Precision::Fp16, Precision::Int8}) {
    if (toString(each) == word) return each;
  }
  throw std::invalid_argument(text("expected fp32, tf32, fp16 or int8, found '", word, "'"));
}

// Such as 0.5 or 1/255.
double quotientIn(const std::string& word) {
  constexpr double kMost = 1e9;
  const size_t slash = word.find('/');
  const double dividend = numberIn(word.substr(0, slash), -kMost, kMost);
  if (slash == std::string::npos) return dividend;
  return dividend / numberIn(word.substr(slash + 1), 1 / kMost, kMost);
}

cv::Scalar channelsIn(const std::string& value) {
  const Words words = wordsIn(value, ',');
  if (words.size() == 1) return cv::Scalar::all(quotientIn(value));
  expect(words.size() == 3, "expected one number or three, found '", value, "'");
  // The fourth keeps "1,0,0" from standing for one number.
  return {quotientIn(words[0]), quotientIn(words[1]), quotientIn(words[2]), 1};
}

cv::Size sizeIn(const std::string& word) {
  const Shape sides = shapeIn(word);
  expect(sides.size() <= 2, "expected WIDTHxHEIGHT, found '", word, "'");
  return {static_cast<int>(sides.front()), static_cast<int>(sides.back())};
}

ChannelOrder channelOrderIn(const std::string& word) {
  expect(word == "rgb" || word == "bgr", "expected rgb or bgr, found '", word, "'");
  return word == "rgb" ? ChannelOrder::Rgb : ChannelOrder::Bgr;
}

float shareIn(const std::string& word) { return numberIn(word, 0.0F, 1.0F); }

struct Parameter {
  std::string_view name;
  void (*read)(const std::string& value, Settings& to);
};

// Those from "classes" on are named after the flags of `saker predict`.
constexpr Parameter kParameters[] = {
    {"precision", [](auto& v, auto& to) { to.options.precision = precisionIn(v); }},
    {"range", [](auto& v, auto& to) { to.firstRange = rangeIn(v); }},
    {"cache_dir", [](auto& v, auto& to) { to.options.cacheDir = v; }},
    {"allow_fallback", [](auto& v, auto& to) { to.options.allowFallback = flagIn(v); }},
    {"workspace_mib", [](auto& v, auto& to) { to.options.workspaceLimit = mebibytesIn(v); }},
    {"plan_cache_mib", [](auto& v, auto& to) { to.planCacheBytes = mebibytesIn(v); }},
    {"max_input_mib", [](auto& v, auto& to) { to.maxInputBytes = mebibytesIn(v); }},
    {"predict", [](auto& v, auto& to) { to.predicts = flagIn(v); }},
    {"max_image_pixels", [](auto& v, auto& to) { to.maxImagePixels = countIn(v); }},
    {"classes", [](auto& v, auto& to) { to.classes = v; }},
    {"threshold", [](auto& v, auto& to) { to.predictor.thresholds.score = shareIn(v); }},
    {"iou", [](auto& v, auto& to) { to.predictor.thresholds.iou = shareIn(v); }},
    {"across_classes", [](auto& v, auto& to) { to.predictor.suppressAcrossClasses = flagIn(v); }},
    {"max_objects", [](auto& v, auto& to) { to.predictor.maxObjects = countIn(v); }},
    {"rle", [](auto& v, auto& to) { to.json.runLengths = flagIn(v); }},
    {"task", [](auto& v, auto& to) { to.predictor.task = taskNamed(v); }},
    {"family", [](auto& v, auto& to) { to.predictor.family = v; }},
    {"size", [](auto& v, auto& to) { to.predictor.size = sizeIn(v); }},
    {"fit", [](auto& v, auto& to) { to.predictor.fit = fitNamed(v); }},
    {"interpolation",
     [](auto& v, auto& to) { to.predictor.interpolation = interpolationNamed(v); }},
    {"channels", [](auto& v, auto& to) { to.predictor.channelOrder = channelOrderIn(v); }},
    {"mean", [](auto& v, auto& to) { to.predictor.mean = channelsIn(v); }},
    {"scale", [](auto& v, auto& to) { to.predictor.scale = channelsIn(v); }},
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
    settings.options.shapeRanges[name.substr(kRangeOfInput.size())] = rangeIn(value);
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
