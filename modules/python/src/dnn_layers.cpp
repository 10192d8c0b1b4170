// Layers: those of a network, their settings, and types that are written in Python.
#include <nanobind/stl/shared_ptr.h>

#include <saker/dnn.hpp>

#include "bindings.hpp"

namespace saker::python {
namespace {

using dnn::DictValue;
using dnn::MatShape;

// By type, the classes that were registered, the last one last. Never destroyed.
nb::dict& layerClasses() {
  static auto* const classes = new nb::dict;
  return *classes;
}

nb::object toPython(const DictValue& value) {
  nb::list items;
  for (int i = 0; i < value.size(); ++i) {
    items.append(value.isInt()    ? nb::cast(value.get<int64_t>(i))
                 : value.isReal() ? nb::cast(value.getRealValue(i))
                                  : nb::cast(value.getStringValue(i)));
  }
  return value.size() == 1 ? nb::object(items[0]) : nb::tuple(items);
}

DictValue dictValueOf(const std::string& key, nb::handle given) {
  const bool isList = nb::hasattr(given, "__len__") && !nb::isinstance<nb::str>(given);
  const nb::tuple items = isList ? nb::tuple(given) : nb::make_tuple(given);
  const auto count = static_cast<int>(items.size());
  const auto allAre = [&](const char* module, const char* name) {
    const nb::object type = nb::module_::import_(module).attr(name);
    return std::all_of(items.begin(), items.end(),
                       [&](nb::handle item) { return nb::isinstance(item, type); });
  };
  if (allAre("numbers", "Integral")) {
    std::vector<int64_t> numbers;
    for (const nb::handle item : items) numbers.push_back(static_cast<int64_t>(nb::int_(item)));
    return DictValue::arrayInt(numbers.begin(), count);
  }
  if (allAre("numbers", "Real")) {
    return DictValue::arrayReal(nb::cast<std::vector<double>>(items).begin(), count);
  }
  if (allAre("builtins", "str")) {
    return DictValue::arrayString(nb::cast<Names>(items).begin(), count);
  }
  throw nb::type_error(("the setting '" + key + "' must be numbers or strings").c_str());
}

template <class T>
T resultOf(const char* method, nb::handle result, const char* expected) {
  T value;
  if (nb::try_cast(result, value)) return value;
  fail(std::string(method) + " must return " + expected + ", found " +
       nb::inst_name(result).c_str());
}

// Follows cv2's protocol: __init__(params, blobs), getMemoryShapes(inputs) and forward(inputs).
class PythonLayer final : public dnn::Layer {
 public:
  explicit PythonLayer(const dnn::LayerParams& params) : Layer(params) {
    callPython([&] {
      nb::dict settings;
      for (const auto& [key, value] : params) settings[nb::cast(key)] = toPython(value);
      const nb::object type = layerClasses()[nb::cast(params.type)].attr("__getitem__")(-1);
      instance_ = type(settings, toSequence(params.blobs)).release();
    });
  }

  ~PythonLayer() override {
    try {
      callPython([&] { instance_.dec_ref(); });
    } catch (const cv::Exception&) {  // NOLINT(bugprone-empty-catch): the exit takes it along
    }
  }
  PythonLayer(const PythonLayer&) = delete;
  PythonLayer& operator=(const PythonLayer&) = delete;

  bool getMemoryShapes(const std::vector<MatShape>& inputs, int /*requiredOutputs*/,
                       std::vector<MatShape>& outputs,
                       std::vector<MatShape>& /*internals*/) const override {
    callPython([&] {
      outputs = resultOf<std::vector<MatShape>>(
          "getMemoryShapes", instance_.attr("getMemoryShapes")(inputs), "a list of shapes");
    });
    return false;
  }

  using Layer::forward;
  void forward(std::vector<cv::Mat*>& inputs, std::vector<cv::Mat>& outputs,
               std::vector<cv::Mat>& /*internals*/) override {
    callPython([&] {
      // Copies, which the layer may change or keep.
      nb::list arrays;
      for (const cv::Mat* input : inputs) arrays.append(toNumpy(input->clone()));
      const auto results = resultOf<std::vector<HostArray>>(
          "forward", instance_.attr("forward")(arrays), "a list of arrays");
      if (results.size() != outputs.size()) {
        fail("forward gave " + std::to_string(results.size()) + " arrays, expected " +
             std::to_string(outputs.size()));
      }
      for (size_t i = 0; i < results.size(); ++i) {
        blobOver(results[i]).convertTo(outputs[i], CV_32F);
      }
    });
  }

 private:
  nb::handle instance_;  // owned, but let go only where Python may be called
};

void registerLayer(const std::string& type, const nb::callable& layerClass) {
  nb::list classes = nb::borrow<nb::list>(layerClasses().attr("setdefault")(type, nb::list()));
  dnn::LayerFactory::registerLayer(type, [](dnn::LayerParams& params) -> cv::Ptr<dnn::Layer> {
    return cv::makePtr<PythonLayer>(params);
  });
  classes.append(layerClass);
}

void unregisterLayer(const std::string& type) {
  const nb::object classes = layerClasses().attr("get")(type, nb::list());
  if (nb::len(classes) == 0) return;
  dnn::LayerFactory::unregisterLayer(type);
  classes.attr("pop")();
}

std::vector<cv::Mat> copiesOf(const std::vector<HostArray>& arrays) {
  std::vector<cv::Mat> blobs = blobsOver(arrays);
  for (cv::Mat& blob : blobs) blob = blob.clone();
  return blobs;
}

}  // namespace

dnn::LayerParams layerParamsOf(const nb::dict& settings) {
  dnn::LayerParams params;
  for (const auto& [name, value] : settings) {
    const std::string key = nb::str(name).c_str();
    if (key == "blobs") {
      std::vector<HostArray> arrays;
      if (!nb::try_cast(value, arrays)) throw nb::type_error("blobs must be a list of arrays");
      params.blobs = copiesOf(arrays);
    } else {
      params.set(key, dictValueOf(key, value));
    }
  }
  return params;
}

void bindLayers(nb::module_& module) {
  using dnn::Layer;
  nb::class_<Layer>(module, "Layer")
      .def_ro("name", &Layer::name)
      .def_ro("type", &Layer::type)
      .def_ro("preferableTarget", &Layer::preferableTarget)
      .def_prop_rw(
          "blobs", [](const Layer& self) { return Sequence{self.blobs}; },
          [](Layer& self, const std::vector<HostArray>& blobs) { self.blobs = copiesOf(blobs); })
      .def("outputNameToIndex", &Layer::outputNameToIndex, "outputName"_a);
  module.def("registerLayer", registerLayer, "layerTypeName"_a, "layerClass"_a,
             "Has the models that are read from now on use a Python class for a layer type.");
  module.def("unregisterLayer", unregisterLayer, "layerTypeName"_a);
}

}  // namespace saker::python
