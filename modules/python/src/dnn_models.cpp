// cv2.dnn's Model classes, and the face models of cv2's objdetect.
#include <nanobind/stl/shared_ptr.h>

#include <saker/dnn.hpp>
#include <saker/dnn/face.hpp>

#include "bindings.hpp"

namespace saker::python {
namespace {

using dnn::Model;
using Frame = const HostArray&;

// Setters return the model itself.
constexpr auto kItself = nb::rv_policy::reference;

template <class T, class... Base>
nb::class_<T, Base...> modelClass(nb::module_& module, const char* name) {
  return nb::class_<T, Base...>(module, name)
      .def(nb::init<const dnn::Net&>(), "network"_a, WithoutGil())
      .def(
          "__init__",
          [](T* self, const Path& model, const std::optional<Path>& config) {
            new (self) T(watched(dnn::readNet(model, config.value_or(""))));
          },
          "model"_a, "config"_a = nb::none(), WithoutGil());
}

template <class Class, class T, class Value>
void bindSetter(Class& model, const char* name, const char* keyword, T& (T::*set)(Value)) {
  using Given = std::conditional_t<std::is_same_v<Value, bool>, Truth,
                                   std::conditional_t<std::is_enum_v<Value>, int, Value>>;
  model.def(
      name, [set](T& self, Given value) -> T& { return (self.*set)(static_cast<Value>(value)); },
      nb::arg(keyword), kItself, WithoutGil());
}

// The methods setNAME and getNAME.
template <class Class, class T, class Value, class Getter>
void bindSetting(Class& model, const std::string& name, const char* keyword, T& (T::*set)(Value),
                 Getter get) {
  bindSetter(model, ("set" + name).c_str(), keyword, set);
  model.def(("get" + name).c_str(), get, WithoutGil());
}

void bindModel(nb::module_& module) {
  auto model = modelClass<Model>(module, "Model");
  bindSetter(model, "setInputSize", "size",
             nb::overload_cast<const cv::Size&>(&Model::setInputSize));
  bindSetter(model, "setInputMean", "mean", &Model::setInputMean);
  bindSetter(model, "setInputScale", "scale", &Model::setInputScale);
  bindSetter(model, "setInputCrop", "crop", &Model::setInputCrop);
  bindSetter(model, "setInputSwapRB", "swapRB", &Model::setInputSwapRB);
  bindSetter(model, "setOutputNames", "outNames", &Model::setOutputNames);
  bindSetter(model, "setPreferableBackend", "backendId", &Model::setPreferableBackend);
  bindSetter(model, "setPreferableTarget", "targetId", &Model::setPreferableTarget);
  bindSetter(model, "enableWinograd", "useWinograd", &Model::enableWinograd);
  model
      .def("setInputSize", nb::overload_cast<int, int>(&Model::setInputSize), "width"_a, "height"_a,
           kItself, WithoutGil())
      .def(
          "setInputParams",
          [](Model& self, double scale, const cv::Size& size, const cv::Scalar& mean, Truth swapRB,
             Truth crop) { self.setInputParams(scale, size, mean, swapRB, crop); },
          "scale"_a = 1.0, "size"_a = nb::none(), "mean"_a = nb::none(), "swapRB"_a = false,
          "crop"_a = false, WithoutGil())
      .def("setInputParams",
           nb::overload_cast<const dnn::Image2BlobParams&>(&Model::setInputParams), "params"_a,
           WithoutGil())
      .def(
          "predict",
          [](const Model& self, Frame frame) {
            Sequence<cv::Mat> outputs;
            self.predict(imageOver(frame), outputs.items);
            return outputs;
          },
          "frame"_a, WithoutGil());
}

void bindSimpleModels(nb::module_& module) {
  using Classifier = dnn::ClassificationModel;
  auto classifier = modelClass<Classifier, Model>(module, "ClassificationModel");
  bindSetting(classifier, "EnableSoftmaxPostProcessing", "enable",
              &Classifier::setEnableSoftmaxPostProcessing,
              &Classifier::getEnableSoftmaxPostProcessing);
  classifier.def(
      "classify", [](Classifier& self, Frame frame) { return self.classify(imageOver(frame)); },
      "frame"_a, WithoutGil());

  auto keypoints = modelClass<dnn::KeypointsModel, Model>(module, "KeypointsModel");
  bindSetter(keypoints, "setBackgroundMap", "isLast", &dnn::KeypointsModel::setBackgroundMap);
  keypoints.def(
      "estimate",
      [](dnn::KeypointsModel& self, Frame frame, float least) {
        return Sequence{self.estimate(imageOver(frame), least)};
      },
      "frame"_a, "thresh"_a = 0.5, WithoutGil());

  modelClass<dnn::SegmentationModel, Model>(module, "SegmentationModel")
      .def(
          "segment",
          [](dnn::SegmentationModel& self, Frame frame) {
            cv::Mat mask;
            self.segment(imageOver(frame), mask);
            return mask;
          },
          "frame"_a, WithoutGil());
}

void bindDetector(nb::module_& module) {
  using Detector = dnn::DetectionModel;
  auto detector = modelClass<Detector, Model>(module, "DetectionModel");
  bindSetting(detector, "NmsAcrossClasses", "value", &Detector::setNmsAcrossClasses,
              &Detector::getNmsAcrossClasses);
  bindSetting(detector, "OutputLayout", "layout", &Detector::setOutputLayout,
              &Detector::getOutputLayout);
  detector.def(
      "detect",
      [](Detector& self, Frame frame, float least, std::optional<float> overlap) {
        std::tuple<Sequence<int>, Sequence<float>, Sequence<cv::Rect>> found;
        auto& [classes, scores, boxes] = found;
        if (overlap) {
          self.detect(imageOver(frame), classes.items, scores.items, boxes.items, least, *overlap);
        } else {
          self.detect(imageOver(frame), classes.items, scores.items, boxes.items, least);
        }
        return found;
      },
      "frame"_a, "confThreshold"_a = 0.5, "nmsThreshold"_a = nb::none(), WithoutGil());
}

void bindTextDetectors(nb::module_& module) {
  using Finder = dnn::TextDetectionModel;
  nb::class_<Finder, Model>(module, "TextDetectionModel")
      .def(
          "detect",
          [](const Finder& self, Frame frame) {
            std::pair<Sequence<std::vector<cv::Point>>, Sequence<float>> found;
            self.detect(imageOver(frame), found.first.items, found.second.items);
            return found;
          },
          "frame"_a, WithoutGil())
      .def(
          "detectTextRectangles",
          [](const Finder& self, Frame frame) {
            std::pair<Sequence<cv::RotatedRect>, Sequence<float>> found;
            self.detectTextRectangles(imageOver(frame), found.first.items, found.second.items);
            return found;
          },
          "frame"_a, WithoutGil());

  using East = dnn::TextDetectionModel_EAST;
  auto east = modelClass<East, Finder>(module, "TextDetectionModel_EAST");
  bindSetting(east, "ConfidenceThreshold", "confThreshold", &East::setConfidenceThreshold,
              &East::getConfidenceThreshold);
  bindSetting(east, "NMSThreshold", "nmsThreshold", &East::setNMSThreshold, &East::getNMSThreshold);

  using Db = dnn::TextDetectionModel_DB;
  auto db = modelClass<Db, Finder>(module, "TextDetectionModel_DB");
  bindSetting(db, "BinaryThreshold", "binaryThreshold", &Db::setBinaryThreshold,
              &Db::getBinaryThreshold);
  bindSetting(db, "PolygonThreshold", "polygonThreshold", &Db::setPolygonThreshold,
              &Db::getPolygonThreshold);
  bindSetting(db, "UnclipRatio", "unclipRatio", &Db::setUnclipRatio, &Db::getUnclipRatio);
  bindSetting(db, "MaxCandidates", "maxCandidates", &Db::setMaxCandidates, &Db::getMaxCandidates);
}

void bindTextReader(nb::module_& module) {
  using Reader = dnn::TextRecognitionModel;
  auto reader = modelClass<Reader, Model>(module, "TextRecognitionModel");
  bindSetting(reader, "DecodeType", "decodeType", &Reader::setDecodeType, &Reader::getDecodeType);
  bindSetting(reader, "Vocabulary", "vocabulary", &Reader::setVocabulary,
              [](const Reader& self) { return Sequence{self.getVocabulary()}; });
  reader
      .def("setDecodeOptsCTCPrefixBeamSearch", &Reader::setDecodeOptsCTCPrefixBeamSearch,
           "beamSize"_a, "vocPruneSize"_a = 0, kItself, WithoutGil())
      .def(
          "recognize",
          [](const Reader& self, Frame frame) { return self.recognize(imageOver(frame)); },
          "frame"_a, WithoutGil())
      .def(
          "recognize",
          [](const Reader& self, Frame frame, const std::vector<cv::Rect>& regions) {
            Sequence<std::string> texts;
            self.recognize(imageOver(frame), regions, texts.items);
            return texts;
          },
          "frame"_a, "roiRects"_a, WithoutGil());
}

void bindFaceDetector(nb::module_& module) {
  using Faces = dnn::FaceDetectorYN;
  nb::class_<Faces>(module, "FaceDetectorYN")
      .def_static(
          "create",
          [](const Path& model, const Path& config, const cv::Size& size, float least,
             float overlap, int most, int backend, int target) -> std::shared_ptr<Faces> {
            return Faces::create(model, config, size, least, overlap, most, backend, target);
          },
          "model"_a, "config"_a, "input_size"_a, "score_threshold"_a = 0.9, "nms_threshold"_a = 0.3,
          "top_k"_a = 5000, "backend_id"_a = 0, "target_id"_a = 0, WithoutGil())
      .def("setInputSize", &Faces::setInputSize, "input_size"_a)
      .def("getInputSize", &Faces::getInputSize)
      .def("setScoreThreshold", &Faces::setScoreThreshold, "score_threshold"_a)
      .def("getScoreThreshold", &Faces::getScoreThreshold)
      .def("setNMSThreshold", &Faces::setNMSThreshold, "nms_threshold"_a)
      .def("getNMSThreshold", &Faces::getNMSThreshold)
      .def("setTopK", &Faces::setTopK, "top_k"_a)
      .def("getTopK", &Faces::getTopK)
      .def(
          "detect",
          [](Faces& self, Frame image) {
            cv::Mat faces;
            const int status = self.detect(imageOver(image), faces);
            return std::pair(status, faces.empty() ? std::nullopt : std::optional(faces));
          },
          "image"_a, WithoutGil());
}

void bindFaceRecognizer(nb::module_& module) {
  using Matcher = dnn::FaceRecognizerSF;
  auto matcher = nb::class_<Matcher>(module, "FaceRecognizerSF");
  matcher
      .def_static(
          "create",
          [](const Path& model, const Path& config, int backend,
             int target) -> std::shared_ptr<Matcher> {
            return Matcher::create(model, config, backend, target);
          },
          "model"_a, "config"_a, "backend_id"_a = 0, "target_id"_a = 0, WithoutGil())
      .def(
          "alignCrop",
          [](const Matcher& self, Frame image, const HostArray& face) {
            cv::Mat aligned;
            self.alignCrop(imageOver(image), blobOver(face).reshape(1, 1), aligned);
            return aligned;
          },
          "src_img"_a, "face_box"_a, WithoutGil())
      .def(
          "feature",
          [](Matcher& self, Frame aligned) {
            cv::Mat feature;
            self.feature(imageOver(aligned), feature);
            return feature;
          },
          "aligned_img"_a, WithoutGil())
      .def(
          "match",
          [](const Matcher& self, const HostArray& first, const HostArray& second, int distance) {
            return self.match(blobOver(first), blobOver(second), distance);
          },
          "face_feature1"_a, "face_feature2"_a, "dis_type"_a = 0);
}

}  // namespace

void bindModels(nb::module_& module) {
  bindModel(module);
  bindSimpleModels(module);
  bindDetector(module);
  bindTextDetectors(module);
  bindTextReader(module);
  bindFaceDetector(module);
  bindFaceRecognizer(module);
}

}  // namespace saker::python
