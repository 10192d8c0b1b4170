// Predictor and image files, for saker/predictor.py. Predictions are tuples.
#include <saker/predictor.hpp>

#include "bindings.hpp"

namespace saker::python {
namespace {

using Name = std::optional<std::string>;
// The pixels or luma, the chroma of NV12, and the name of the form.
using ImageTuple = std::tuple<AnyArray, std::optional<AnyArray>, std::string>;
using Corners = std::tuple<float, float, float, float>;
using Points = std::vector<std::tuple<float, float, float>>;
template <class Array>
using ObjectTuple = std::tuple<int, std::string, float, Corners, Points, std::vector<cv::Point2f>,
                               std::optional<std::pair<cv::Rect, Array>>>;
template <class Array>
using PredictionTuple = std::tuple<cv::Size, std::vector<ObjectTuple<Array>>, std::optional<Array>,
                                   std::optional<Array>, std::optional<Array>>;

Image imageOf(const ImageTuple& tuple) {
  const auto& [pixels, chroma, form] = tuple;
  if (form == "bgr") return {tensorOver(pixels), ChannelOrder::Bgr};
  if (form == "rgb") return {tensorOver(pixels), ChannelOrder::Rgb};
  const auto colors = choice<YuvColorSpace>(
      "color_space", form, {"by-size", "bt601", "bt709", "bt601-full-range", "bt709-full-range"});
  return chroma ? Image::nv12(tensorOver(pixels), tensorOver(*chroma), colors)
                : Image::nv12(tensorOver(pixels), colors);
}

std::optional<cv::Mat> unlessEmpty(const cv::Mat& mat) {
  return mat.empty() ? std::nullopt : std::optional(mat);
}

PredictionTuple<cv::Mat> predictionTupleOf(const Prediction& prediction) {
  std::vector<ObjectTuple<cv::Mat>> objects;
  objects.reserve(prediction.objects.size());
  for (const Object& object : prediction.objects) {
    Points points;
    for (const Keypoint& point : object.points) points.emplace_back(point.x, point.y, point.score);
    const cv::Rect2f& box = object.box;
    const Mask& mask = object.mask;
    objects.emplace_back(
        object.classId, object.name, object.score, Corners(box.x, box.y, box.br().x, box.br().y),
        points, object.corners,
        mask.empty() ? std::nullopt : std::optional(std::pair(mask.area, mask.bits)));
  }
  return {prediction.imageSize, objects, unlessEmpty(cv::Mat(prediction.scores, true)),
          unlessEmpty(prediction.classMap), unlessEmpty(prediction.depth)};
}

cv::Mat matOf(const HostArray& array, int type, cv::Size size, const std::string& what) {
  cv::Mat mat = blobOver(array);
  if (mat.dims == 2 && mat.type() == type && mat.size() == size) return mat;
  fail(what + " no longer has the type and the size that it was predicted with");
}

Prediction predictionOf(const PredictionTuple<HostArray>& tuple) {
  const auto& [size, objects, probabilities, classMap, depth] = tuple;
  Prediction prediction{.imageSize = size};
  for (const auto& [classId, name, score, box, points, corners, mask] : objects) {
    const auto [left, top, right, bottom] = box;
    Object& object = prediction.objects.emplace_back(
        Object{classId, name, score, {left, top, right - left, bottom - top}, {}, corners});
    for (const auto& [x, y, visible] : points) object.points.push_back({x, y, visible});
    if (mask) object.mask = {mask->first, blobOver(mask->second)};
  }
  if (probabilities) blobOver(*probabilities).convertTo(prediction.scores, CV_32F);
  if (classMap) prediction.classMap = matOf(*classMap, CV_32S, size, "the class map");
  if (depth) prediction.depth = matOf(*depth, CV_32F, size, "the depth map");
  return prediction;
}

void makePredictor(Predictor* self, const Engine& engine, const Name& task,
                   const std::string& family, const std::string& defaultFamily,
                   const Names& outputs, const Names& classNames,
                   const std::optional<cv::Size>& size, const Name& fit, const Name& interpolation,
                   const Name& channelOrder, const std::optional<cv::Scalar>& mean,
                   const std::optional<cv::Scalar>& scale, std::optional<float> score,
                   std::optional<float> iou, bool acrossClasses, int maxObjects, int maxBatch,
                   const Path& configFolder) {
  PredictorOptions options{.family = family,
                           .defaultFamily = defaultFamily,
                           .outputs = outputs,
                           .classNames = classNames,
                           .size = size,
                           .mean = mean,
                           .scale = scale,
                           .thresholds = {score, iou},
                           .suppressAcrossClasses = acrossClasses,
                           .maxObjects = maxObjects,
                           .maxBatch = maxBatch,
                           .configFolder = configFolder};
  if (task) options.task = taskNamed(*task);
  if (fit) options.fit = fitNamed(*fit);
  if (interpolation) options.interpolation = interpolationNamed(*interpolation);
  if (channelOrder) {
    options.channelOrder = choice<ChannelOrder>("channel_order", *channelOrder, {"bgr", "rgb"});
  }
  new (self) Predictor(engine, options);
}

std::vector<PredictionTuple<cv::Mat>> predict(const Predictor& predictor,
                                              const std::vector<ImageTuple>& tuples,
                                              std::optional<float> score,
                                              std::optional<float> iou) {
  std::vector<Image> images;
  images.reserve(tuples.size());
  for (const ImageTuple& tuple : tuples) images.push_back(imageOf(tuple));
  std::vector<PredictionTuple<cv::Mat>> results;
  for (const Prediction& prediction : predictor(images, {score, iou})) {
    results.push_back(predictionTupleOf(prediction));
  }
  return results;
}

void bindPredictions(nb::module_& module) {
  module.def(
      "to_json",
      [](const PredictionTuple<HostArray>& prediction, const std::string& image, bool runLengths) {
        return toJson(predictionOf(prediction), image, {runLengths});
      },
      "prediction"_a, "image"_a, "run_lengths"_a, WithoutGil());
  module.def(
      "draw",
      [](const PredictionTuple<HostArray>& prediction, const HostArray& image) {
        cv::Mat picture = imageOver(image).clone();
        draw(predictionOf(prediction), picture);
        return picture;
      },
      "prediction"_a, "image"_a, WithoutGil());
  module.def(
      "outline",
      [](const cv::Rect& area, const HostArray& bits) {
        return Mask{area, blobOver(bits)}.outline();
      },
      "area"_a, "bits"_a, WithoutGil());
}

void bindImageFiles(nb::module_& module) {
  module.def(
      "read_image", [](const Path& path) { return readImage(path); }, "path"_a, WithoutGil(),
      "A JPEG or PNG file as BGR bytes, turned upright as its EXIF data say.");
  module.def(
      "decode_image",
      [](const nb::bytes& data) {
        const std::string_view bytes(data.c_str(), data.size());
        return withoutGil([&] { return decodeImage(bytes); });
      },
      "data"_a, "As read_image, from a file's bytes.");
  module.def(
      "write_image",
      [](const Path& path, const HostArray& image) { writeImage(path, imageOver(image)); },
      "path"_a, "image"_a, WithoutGil(), "Writes BGR or grey bytes as .png, .jpg or .jpeg.");
  module.def(
      "read_class_names", [](const Path& path) { return readClassNames(path); }, "path"_a,
      WithoutGil());
}

}  // namespace

void bindPredictor(nb::module_& module) {
  const PredictorOptions usual;
  nb::class_<Predictor>(module, "Predictor")
      .def("__init__", makePredictor, "engine"_a, nb::kw_only(), "task"_a = nb::none(),
           "family"_a = "", "default_family"_a = "", "outputs"_a = nb::tuple(),
           "class_names"_a = nb::tuple(), "size"_a = nb::none(), "fit"_a = nb::none(),
           "interpolation"_a = nb::none(), "channel_order"_a = nb::none(), "mean"_a = nb::none(),
           "scale"_a = nb::none(), "score"_a = nb::none(), "iou"_a = nb::none(),
           "suppress_across_classes"_a = usual.suppressAcrossClasses,
           "max_objects"_a = usual.maxObjects, "max_batch"_a = usual.maxBatch,
           "config_folder"_a = "", WithoutGil())
      .def("predict", predict, "images"_a, "score"_a.none(), "iou"_a.none(), WithoutGil())
      .def("task", [](const Predictor& self) { return toString(self.task()); })
      .def("class_names", [](const Predictor& self) { return self.options().classNames; })
      .def("config_folder", [](const Predictor& self) { return self.options().configFolder; });
  bindPredictions(module);
  bindImageFiles(module);
}

}  // namespace saker::python
