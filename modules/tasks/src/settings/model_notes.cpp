// The settings that exporters leave in a model's metadata and beside it.
#include <algorithm>
#include <filesystem>

#include "import/files.hpp"
#include "settings/settings.hpp"
#include "settings/text_data.hpp"

namespace saker::tasks {
namespace {

int sideIn(const Json& value) {
  constexpr int64_t kMostSide = 1 << 16;
  const int64_t side = wholeNumberIn(value).value_or(0);
  require(side > 0 && side <= kMostSide, "expected a size from 1 to ", kMostSide, ", found ",
          value.dump());
  return static_cast<int>(side);
}

// One number, a list that ends in the height and the width, or a dictionary of these.
cv::Size sizeIn(const Json& value) {
  if (value.is_array() && value.size() >= 2)
    return {sideIn(value.back()), sideIn(value[value.size() - 2])};
  if (value.contains("height")) return {sideIn(value.at("width")), sideIn(value.at("height"))};
  if (value.contains("max_height"))
    return {sideIn(value.at("max_width")), sideIn(value.at("max_height"))};
  const int side = sideIn(value.contains("shortest_edge") ? value.at("shortest_edge") : value);
  return {side, side};
}

cv::Scalar channelsIn(const Json& value) {
  if (value.is_number()) return cv::Scalar::all(value.get<double>());
  if (value.size() == 1) return channelsIn(value.at(0));
  return {value.at(0).get<double>(), value.at(1).get<double>(), value.at(2).get<double>()};
}

// Files write null for what they leave out.
bool has(const Json& data, const char* key) {
  return data.contains(key) && !data.at(key).is_null();
}

template <class T>
T valueOr(const Json& data, const char* key, T usual) {
  return has(data, key) ? data.at(key).get<T>() : usual;
}

cv::Vec2d shareOf(double share) {
  require(share >= 0.1 && share <= 1, "expected a crop of 0.1 to 1 of the resized image, found ",
          share);
  return {share, share};
}

// Each processor is a program, and many take steps that their files do not show. These are the
// ones whose steps are known. A file that names none is taken at its word.
bool isFollowed(std::string_view kind) {
  constexpr std::string_view kKnown[] = {"Beit",        "Bit",
                                         "CLIP",        "ConditionalDetr",
                                         "ConvNext",    "DeformableDetr",
                                         "DeiT",        "Detr",
                                         "DPT",         "EfficientNet",
                                         "Levit",       "MobileNetV1",
                                         "MobileNetV2", "MobileViT",
                                         "PoolFormer",  "Pvt",
                                         "RfDetr",      "RTDetr",
                                         "Segformer",   "Siglip",
                                         "ViT",         "Yolos"};
  const std::string_view name =
      kind.substr(0, std::min(kind.find("ImageProcessor"), kind.find("FeatureExtractor")));
  return kind.empty() || std::ranges::count(kKnown, name) > 0;
}

// False if the crop is larger than the resized image, which the processor then pads.
bool readProcessorSize(const Json& data, const std::string& kind, Settings& settings) {
  PredictorOptions& options = settings.options;
  const Json& size = data.at("size");
  options.size = sizeIn(size);
  options.fit = Fit::Stretch;
  const bool crops = has(data, "crop_size") && valueOr(data, "do_center_crop", true);
  // What one number means depends on the processor.
  const bool isShorterSide =
      size.contains("shortest_edge") ||
      (size.is_number() && (has(data, "max_size") || has(data, "crop_pct") ||
                            (crops && !kind.starts_with("DeiT") && !kind.starts_with("Beit"))));
  constexpr int kLeastUncroppedSide = 384;  // of ConvNeXt's processor, which ResNets have too
  const bool isPoolFormer = kind.starts_with("PoolFormer");
  if (has(data, "crop_pct") && (isShorterSide || isPoolFormer)) {
    if (options.size->width >= kLeastUncroppedSide && !isPoolFormer) return true;
    options.fit = Fit::Crop;
    settings.cropShare = shareOf(data.at("crop_pct").get<double>());
  } else if (crops) {
    const cv::Size2d crop = sizeIn(data.at("crop_size"));
    cv::Size resized = *options.size;
    if (kind.starts_with("Levit") && isShorterSide) resized = resized * 256 / 224;
    if (crop.width > resized.width || crop.height > resized.height) return false;
    settings.cropShare = {shareOf(crop.width / resized.width)[0],
                          shareOf(crop.height / resized.height)[0]};
    options.size = crop;
    if (isShorterSide) options.fit = Fit::Crop;
  } else if (isShorterSide || valueOr(data, "keep_aspect_ratio", false)) {
    options.fit = Fit::Cover;
    if (has(size, "longest_edge")) settings.longestSide = sideIn(size.at("longest_edge"));
    if (has(data, "max_size")) settings.longestSide = sideIn(data.at("max_size"));
    if (has(data, "ensure_multiple_of"))
      settings.sizeMultiple = sideIn(data.at("ensure_multiple_of"));
  }
  return true;
}

void readProcessorValues(const Json& data, const std::string& kind, PredictorOptions& options) {
  const bool rescales = valueOr(data, "do_rescale", true);
  const double factor = rescales ? valueOr(data, "rescale_factor", 1 / 255.0) : 1;
  const bool hasStatistics = has(data, "image_mean") && has(data, "image_std");
  // MobileViT's files list statistics that its processor does not use.
  const bool normalizes =
      valueOr(data, "do_normalize", hasStatistics && !kind.starts_with("MobileViT"));
  // EfficientNet's processor may subtract 1 first, and divide by the deviation once more.
  const bool dividesAgain = valueOr(data, "include_top", kind.starts_with("EfficientNet"));
  if ((normalizes || dividesAgain) && !hasStatistics) return;
  cv::Scalar mean = cv::Scalar::all(rescales && valueOr(data, "rescale_offset", false) ? 1 : 0);
  cv::Scalar deviation = cv::Scalar::all(1);
  if (normalizes) {
    mean += channelsIn(data.at("image_mean"));
    deviation = channelsIn(data.at("image_std"));
  }
  if (dividesAgain) deviation = deviation.mul(channelsIn(data.at("image_std")));
  normalize(options, mean * (1 / (255 * factor)), deviation * (1 / (255 * factor)));
}

Settings settingsOfProcessor(const Json& data) {
  Settings settings;
  const auto kind = valueOr(data, "image_processor_type",
                            valueOr<std::string>(data, "feature_extractor_type", ""));
  if (!isFollowed(kind) || (kind.empty() && !has(data, "image_mean") && !has(data, "size")))
    return {};
  PredictorOptions& options = settings.options;
  if (has(data, "size") && valueOr(data, "do_resize", true) &&
      !readProcessorSize(data, kind, settings))
    return {};
  constexpr int kPillowsBilinear = 2;
  constexpr int kPillowsBicubic = 3;
  options.interpolation = valueOr(data, "resample", kPillowsBilinear) == kPillowsBicubic
                              ? Interpolation::AntialiasedCubic
                              : Interpolation::AntialiasedLinear;
  options.channelOrder = valueOr(data, "do_flip_channel_order", kind.starts_with("MobileViT"))
                             ? ChannelOrder::Bgr
                             : ChannelOrder::Rgb;
  readProcessorValues(data, kind, options);
  return settings;
}

Settings settingsOfTimm(const Json& data) {
  Settings settings{.options = {.task = Task::Classify,
                                .size = sizeIn(data.at("input_size")),
                                .channelOrder = ChannelOrder::Rgb},
                    .cropShare = shareOf(valueOr(data, "crop_pct", 0.875)),
                    .cropsAtEvenPixel = true};
  PredictorOptions& options = settings.options;
  options.fit = valueOr<std::string>(data, "crop_mode", "") == "squash" ? Fit::Stretch : Fit::Crop;
  options.interpolation = valueOr<std::string>(data, "interpolation", "") == "bicubic"
                              ? Interpolation::AntialiasedCubic
                              : Interpolation::AntialiasedLinear;
  normalize(options, channelsIn(data.at("mean")), channelsIn(data.at("std")));
  return settings;
}

Settings settingsOfConfig(const Json& data) {
  Settings settings =
      has(data, "pretrained_cfg") ? settingsOfTimm(data.at("pretrained_cfg")) : Settings();
  PredictorOptions& options = settings.options;
  if (has(data, "id2label") || has(data, "label_names")) options.classNames = classNamesIn(data);
  const auto architectures = valueOr<std::vector<std::string>>(data, "architectures", {});
  const std::string architecture = architectures.empty() ? "" : architectures[0];
  constexpr std::pair<std::string_view, Task> kHeads[] = {
      {"ForImageClassification", Task::Classify},
      {"ForObjectDetection", Task::Detect},
      {"ForSemanticSegmentation", Task::Semantic},
      {"ForDepthEstimation", Task::Depth}};
  for (const auto& [head, task] : kHeads) {
    if (architecture.find(head) != std::string::npos) options.task = task;
  }
  // Their outputs have the names and shapes of DETR's, but are for a sigmoid.
  if (architecture.starts_with("ConditionalDetr") || architecture.starts_with("DabDetr")) {
    settings.layout = DetectorLayout::RtDetr;
  }
  settings.scoresEachClass =
      valueOr<std::string>(data, "problem_type", "") == "multi_label_classification";
  return settings;
}

// Any program may have a config.json, in any syntax. One without any of these keys is passed over.
Settings settingsInFile(const std::filesystem::path& file, Settings (*read)(const Json&),
                        std::initializer_list<std::string_view> keys) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored) || std::filesystem::is_empty(file, ignored))
    return {};
  const auto name = [&] { return text("'", file.string(), "'"); };
  Settings settings = withContext(name, [&] {
    const std::string source = plainText(readFile(file));
    const auto isThere = [&](std::string_view key) {
      return source.find(key) != std::string::npos;
    };
    return std::ranges::any_of(keys, isThere) ? read(parseJson(source)) : Settings();
  });
  settings.classNamesSource = name();
  return settings;
}

void addUltralyticsInput(Settings& settings, bool isRtDetr) {
  PredictorOptions& options = settings.options;
  options.channelOrder = ChannelOrder::Rgb;
  options.mean = cv::Scalar();
  options.scale = cv::Scalar::all(1 / 255.0);
  options.fit = isRtDetr || options.task == Task::Depth ? Fit::Stretch : Fit::Letterbox;
  options.interpolation = Interpolation::Linear;
  if (options.task != Task::Classify) return;
  options.fit = Fit::Crop;
  options.interpolation = Interpolation::AntialiasedLinear;
  settings.cropsAtEvenPixel = true;
}

}  // namespace

std::optional<Settings> settingsInMetadata(const std::map<std::string, std::string>& metadata) {
  const auto stringAt = [&](const char* key) {
    return metadata.contains(key) ? metadata.at(key) : "";
  };
  const auto read = [&](const char* key, const auto& take) {
    if (!metadata.contains(key)) return;
    withContext([&] { return text("the model's metadata '", key, "'"); },
                [&] { take(parsePythonLiteral(metadata.at(key))); });
  };
  const bool hasTask =
      metadata.contains("task") && (metadata.contains("imgsz") || metadata.contains("names"));
  if (!hasTask && !metadata.contains("names")) return {};
  Settings settings{.classNamesSource = "the model's metadata"};
  PredictorOptions& options = settings.options;
  read("names", [&](const Json& names) { options.classNames = classNamesIn(names); });
  if (!hasTask) return settings;

  read("task", [&](const Json& /*task*/) { options.task = taskNamed(stringAt("task")); });
  read("imgsz", [&](const Json& size) { options.size = sizeIn(size); });
  read("stride", [&](const Json& stride) { settings.sizeMultiple = sideIn(stride); });
  read("kpt_shape", [&](const Json& shape) {
    settings.pointCount = sideIn(shape.at(0));
    settings.pointValues = sideIn(shape.at(1));
    require(settings.pointValues == 2 || settings.pointValues == 3,
            "expected 2 or 3 values for each point");
  });
  read("args", [&](const Json& given) {
    settings.hasExportedSuppression = given.contains("nms") && given.at("nms") == "True";
  });
  const bool isRtDetr = stringAt("head") == "RTDETRDecoder" ||
                        stringAt("description").find("rt-detr") != std::string::npos ||
                        stringAt("description").find("rtdetr") != std::string::npos;
  addUltralyticsInput(settings, isRtDetr);
  if (isRtDetr) options.thresholds.score = 0.25F;
  if (isRtDetr) {
    settings.layout = DetectorLayout::RtDetr;
  } else if (stringAt("end2end") == "True" || settings.hasExportedSuppression) {
    settings.layout = DetectorLayout::YoloV10;
  } else if (metadata.contains("end2end") || options.task != Task::Detect) {
    settings.layout = DetectorLayout::YoloV8;
  }
  settings.usualOverlap = 0.7F;
  return settings;
}

Settings settingsInFolder(const std::string& folder) {
  std::filesystem::path path = std::filesystem::absolute(folder).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  std::error_code ignored;
  if (path.filename() == "onnx" && !std::filesystem::exists(path / "config.json", ignored))
    path = path.parent_path();
  Settings settings = settingsInFile(path / "preprocessor_config.json", settingsOfProcessor,
                                     {"image_processor_type", "image_mean", "size"});
  fillIn(settings, settingsInFile(path / "config.json", settingsOfConfig,
                                  {"architectures", "id2label", "pretrained_cfg"}));
  return settings;
}

}  // namespace saker::tasks
