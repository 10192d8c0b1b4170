// cv2.dnn's Net, and the functions that read one.
#include <nanobind/stl/shared_ptr.h>

#include <saker/dnn.hpp>

#include "bindings.hpp"

namespace saker::python {
namespace {

using dnn::MatShape;
using dnn::Net;
using MatShapes = std::vector<MatShape>;
using Buffer = nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>;
// cv2 takes arrays to write the results into, and returns the results all the same.
using Unused = const std::optional<std::vector<HostArray>>&;

// Its end waits without the GIL, which a layer in Python may need, and only then may the Net end.
class AsyncResult {
 public:
  AsyncResult(Net& net, const std::string& name) : net_(net), result_(net.forwardAsync(name)) {}
  ~AsyncResult() {
    const Unlocked unlocked;
    if (result_.valid()) result_.wait_for(kForever);
  }
  AsyncResult(const AsyncResult&) = delete;
  AsyncResult& operator=(const AsyncResult&) = delete;

  const cv::AsyncArray& result() const { return result_; }

 private:
  static constexpr int64_t kForever = -1;

  Net net_;
  cv::AsyncArray result_;
};

void bindAsyncResult(nb::module_& module) {
  nb::class_<AsyncResult>(module, "AsyncArray")
      .def("valid", [](const AsyncResult& self) { return self.result().valid(); })
      .def(
          "wait_for",
          [](const AsyncResult& self, double limit) { return self.result().wait_for(limit); },
          "timeoutNs"_a, WithoutGil())
      .def(
          "get",
          [](const AsyncResult& self) {
            cv::Mat output;
            self.result().get(output);
            return output;
          },
          WithoutGil())
      .def(
          "get",
          [](const AsyncResult& self, double limit) {
            std::pair<bool, cv::Mat> output;
            output.first = self.result().get(output.second, limit);
            return output;
          },
          "timeoutNs"_a, WithoutGil());
}

void bindForwards(nb::class_<Net>& net) {
  net.def(
         "setInput",
         [](Net& self, const HostArray& blob, const std::string& name, double scale,
            const cv::Scalar& mean) { self.setInput(blobOver(blob), name, scale, mean); },
         "blob"_a, "name"_a = "", "scalefactor"_a = 1.0, "mean"_a = nb::none(), WithoutGil())
      .def(
          "setInputImage",
          [](Net& self, const HostArray& image, const dnn::Image2BlobParams& params,
             const std::string& name) { self.setInputImage(imageOver(image), params, name); },
          "image"_a, "params"_a, "name"_a = "", WithoutGil(),
          "As setInput(blobFromImageWithParams(image, params)), but the network's device makes the "
          "blob.")
      .def(
          "forward", [](Net& self, const std::string& name) { return self.forward(name); },
          "outputName"_a = "", WithoutGil())
      .def(
          "forward",
          [](Net& self, const Names& names, Unused /*blobs*/) {
            Sequence<cv::Mat> outputs;
            self.forward(outputs.items, names);
            return outputs;
          },
          "outBlobNames"_a, "outputBlobs"_a = nb::none(), WithoutGil())
      .def(
          "forward",
          [](Net& self, Unused /*blobs*/, const std::string& name) {
            Sequence<cv::Mat> outputs;
            self.forward(outputs.items, name);
            return outputs;
          },
          "outputBlobs"_a.none(), "outputName"_a = "", WithoutGil())
      .def(
          "forwardAndRetrieve",
          [](Net& self, const Names& names) {
            Sequence<std::vector<cv::Mat>> outputs;
            self.forward(outputs.items, names);
            return outputs;
          },
          "outBlobNames"_a, WithoutGil())
      .def(
          "forwardAsync",
          [](Net& self, const std::string& name) { return new AsyncResult(self, name); },
          "outputName"_a = "", WithoutGil())
      .def("prepare", &Net::prepare, "names"_a = nb::tuple(), WithoutGil())
      .def("share", &Net::share, WithoutGil(),
           "A network for another thread, on the same weights.");
}

template <class Id>
void bindLayerAccess(nb::class_<Net>& net, const char* keyword, const char* paramKeyword) {
  net.def(
         "getLayer",
         [](const Net& self, Id id) { return std::shared_ptr<dnn::Layer>(self.getLayer(id)); },
         nb::arg(keyword), WithoutGil())
      .def(
          "getParam", [](const Net& self, Id id, int index) { return self.getParam(id, index); },
          nb::arg(paramKeyword), "numParam"_a = 0, WithoutGil())
      .def(
          "setParam",
          [](Net& self, Id id, int index, const HostArray& blob) {
            self.setParam(id, index, blobOver(blob));
          },
          nb::arg(paramKeyword), "numParam"_a, "blob"_a, WithoutGil());
}

using AddLayer = int (Net::*)(const std::string&, const std::string&, int, const dnn::LayerParams&);

void bindAdding(nb::class_<Net>& net, const char* method, AddLayer add) {
  net.def(
      method,
      [add](Net& self, const std::string& name, const std::string& type, int depth,
            const nb::dict& settings) {
        const dnn::LayerParams params = layerParamsOf(settings);
        return withoutGil([&] { return (self.*add)(name, type, depth, params); });
      },
      "name"_a, "type"_a, "dtype"_a, "params"_a);
}

void bindStructure(nb::class_<Net>& net) {
  bindLayerAccess<int>(net, "layerId", "layer");
  bindLayerAccess<const std::string&>(net, "layerName", "layerName");
  bindAdding(net, "addLayer", &Net::addLayer);
  bindAdding(net, "addLayerToPrev", &Net::addLayerToPrev);
  net.def("empty", &Net::empty, WithoutGil())
      .def("getLayerId", &Net::getLayerId, "layer"_a, WithoutGil())
      .def("getLayersCount", &Net::getLayersCount, "layerType"_a, WithoutGil())
      .def(
          "getLayerNames", [](const Net& self) { return Sequence{self.getLayerNames()}; },
          WithoutGil())
      .def(
          "getLayerTypes",
          [](const Net& self) {
            Sequence<std::string> types;
            self.getLayerTypes(types.items);
            return types;
          },
          WithoutGil())
      .def(
          "getUnconnectedOutLayers",
          [](const Net& self) { return Sequence{self.getUnconnectedOutLayers()}; }, WithoutGil())
      .def(
          "getUnconnectedOutLayersNames",
          [](const Net& self) { return Sequence{self.getUnconnectedOutLayersNames()}; },
          WithoutGil())
      .def("connect", nb::overload_cast<const std::string&, const std::string&>(&Net::connect),
           "outPin"_a, "inpPin"_a, WithoutGil())
      .def("registerOutput", &Net::registerOutput, "outputName"_a, "layerId"_a, "outputPort"_a,
           WithoutGil())
      .def("setInputsNames", &Net::setInputsNames, "inputBlobNames"_a, WithoutGil())
      .def("setInputShape", &Net::setInputShape, "inputName"_a, "shape"_a, WithoutGil());
}

// For one shape, or for a list of them.
template <class Given>
void bindCosts(nb::class_<Net>& net, const char* keyword) {
  const nb::arg shapes(keyword);
  net.def(
         "getLayersShapes",
         [](const Net& self, const Given& given) {
           std::tuple<Sequence<int>, Sequence<MatShapes>, Sequence<MatShapes>> result;
           auto& [ids, inputs, outputs] = result;
           self.getLayersShapes(given, ids.items, inputs.items, outputs.items);
           return result;
         },
         shapes, WithoutGil())
      .def("getFLOPS", nb::overload_cast<const Given&>(&Net::getFLOPS, nb::const_), shapes,
           WithoutGil())
      .def("getFLOPS", nb::overload_cast<int, const Given&>(&Net::getFLOPS, nb::const_),
           "layerId"_a, shapes, WithoutGil())
      .def(
          "getMemoryConsumption",
          [](const Net& self, const Given& given) {
            std::pair<size_t, size_t> bytes;
            self.getMemoryConsumption(given, bytes.first, bytes.second);
            return bytes;
          },
          shapes, WithoutGil())
      .def(
          "getMemoryConsumption",
          [](const Net& self, int layer, const Given& given) {
            std::pair<size_t, size_t> bytes;
            self.getMemoryConsumption(layer, given, bytes.first, bytes.second);
            return bytes;
          },
          "layerId"_a, shapes, WithoutGil());
}

void bindSettings(nb::class_<Net>& net) {
  net.def("setPreferableBackend", &Net::setPreferableBackend, "backendId"_a, WithoutGil())
      .def("setPreferableTarget", &Net::setPreferableTarget, "targetId"_a, WithoutGil())
      .def("setHalideScheduler", &Net::setHalideScheduler, "scheduler"_a)
      .def("forceLayerToCpu", &Net::forceLayerToCpu, "layer"_a, "force"_a = true, WithoutGil())
      .def("setDevice", &Net::setDevice, "deviceIndex"_a, WithoutGil())
      .def("setShapeRange", &Net::setShapeRange, "min"_a, "optimal"_a, "max"_a, "name"_a = "",
           WithoutGil());
  using Switch = std::tuple<const char*, const char*, void (Net::*)(bool)>;
  for (const auto& [name, keyword, member] :
       {Switch{"enableFusion", "fusion", &Net::enableFusion},
        Switch{"enableWinograd", "useWinograd", &Net::enableWinograd},
        Switch{"enableTF32", "useTF32", &Net::enableTF32},
        Switch{"enableFallback", "fallback", &Net::enableFallback}}) {
    net.def(
        name, [set = member](Net& self, Truth isOn) { (self.*set)(isOn); }, nb::arg(keyword),
        WithoutGil());
  }
  using WithPath = std::pair<const char*, void (Net::*)(const std::string&)>;
  for (const auto& [name, member] :
       {WithPath{"save", &Net::save}, WithPath{"setCacheDir", &Net::setCacheDir},
        WithPath{"dumpToFile", &Net::dumpToFile}, WithPath{"dumpToPbtxt", &Net::dumpToPbtxt}}) {
    net.def(
        name, [call = member](Net& self, const Path& path) { (self.*call)(path); }, "path"_a,
        WithoutGil());
  }
}

void bindInt8AndProfile(nb::class_<Net>& net) {
  net.def("dump", &Net::dump, WithoutGil())
      .def(
          "getPerfProfile",
          [](Net& self) {
            std::pair<int64_t, Sequence<double>> profile;
            profile.first = self.getPerfProfile(profile.second.items);
            return profile;
          },
          WithoutGil())
      .def(
          "quantize",
          [](Net& self, const std::vector<HostArray>& samples, int inputsDepth, int outputsDepth,
             Truth perChannel) {
            return self.quantize(blobsOver(samples), inputsDepth, outputsDepth, perChannel);
          },
          "calibData"_a, "inputsDtype"_a, "outputsDtype"_a, "perChannel"_a = true, WithoutGil());
  for (const auto& [name, member] : {std::pair("getInputDetails", &Net::getInputDetails),
                                     std::pair("getOutputDetails", &Net::getOutputDetails)}) {
    net.def(
        name,
        [get = member](const Net& self) {
          std::pair<Sequence<float>, Sequence<int>> details;
          (self.*get)(details.first.items, details.second.items);
          return details;
        },
        WithoutGil());
  }
}

std::vector<uchar> bytesIn(const std::optional<Buffer>& buffer) {
  return buffer ? std::vector(buffer->data(), buffer->data() + buffer->size())
                : std::vector<uchar>();
}

// Buffers come first among the overloads, as `bytes` would also pass for a path.
void bindReaderOfOne(nb::module_& module, const char* name, const char* format, const char* file,
                     const char* buffer) {
  module.def(
      name, [format](const Buffer& model) { return watched(dnn::readNet(format, bytesIn(model))); },
      nb::arg(buffer), WithoutGil());
  module.def(
      name, [format](const Path& model) { return watched(dnn::readNet(model, "", format)); },
      nb::arg(file), WithoutGil());
}

struct ReaderOfTwo {
  const char* name;
  std::array<const char*, 2> files;
  Net (*fromFiles)(const std::string&, const std::string&);
  std::array<const char*, 2> buffers;
  Net (*fromBuffers)(const std::vector<uchar>&, const std::vector<uchar>&);
};

void bindReaderOfTwo(nb::module_& module, const ReaderOfTwo& reader) {
  module.def(
      reader.name,
      [read = reader.fromBuffers](const Buffer& first, const std::optional<Buffer>& second) {
        return watched(read(bytesIn(first), bytesIn(second)));
      },
      nb::arg(reader.buffers[0]), nb::arg(reader.buffers[1]) = nb::none(), WithoutGil());
  module.def(
      reader.name,
      [read = reader.fromFiles](const Path& first, const std::optional<Path>& second) {
        return watched(read(first, second.value_or("")));
      },
      nb::arg(reader.files[0]), nb::arg(reader.files[1]) = nb::none(), WithoutGil());
}

void bindReaders(nb::module_& module) {
  module.def(
      "readNet",
      [](const std::string& framework, const Buffer& model, const std::optional<Buffer>& config) {
        return watched(dnn::readNet(framework, bytesIn(model), bytesIn(config)));
      },
      "framework"_a, "bufferModel"_a, "bufferConfig"_a = nb::none(), WithoutGil());
  module.def(
      "readNet",
      [](const Path& model, const std::optional<Path>& config,
         const std::optional<std::string>& framework) {
        return watched(dnn::readNet(model, config.value_or(""), framework.value_or("")));
      },
      "model"_a, "config"_a = nb::none(), "framework"_a = nb::none(), WithoutGil());
  bindReaderOfOne(module, "readNetFromONNX", "onnx", "onnxFile", "buffer");
  bindReaderOfOne(module, "readNetFromTFLite", "tflite", "model", "bufferModel");
  bindReaderOfTwo(module, {"readNetFromTensorflow",
                           {"model", "config"},
                           dnn::readNetFromTensorflow,
                           {"bufferModel", "bufferConfig"},
                           dnn::readNetFromTensorflow});
  bindReaderOfTwo(module, {"readNetFromDarknet",
                           {"cfgFile", "darknetModel"},
                           dnn::readNetFromDarknet,
                           {"bufferCfg", "bufferModel"},
                           dnn::readNetFromDarknet});
  bindReaderOfTwo(module, {"readNetFromCaffe",
                           {"prototxt", "caffeModel"},
                           dnn::readNetFromCaffe,
                           {"bufferProto", "bufferModel"},
                           dnn::readNetFromCaffe});
  // These two say how to convert the model.
  module.def(
      "readNetFromTorch",
      [](const Path& model, Truth isBinary, Truth evaluate) {
        return dnn::readNetFromTorch(model, isBinary, evaluate);
      },
      "model"_a, "isBinary"_a = true, "evaluate"_a = true);
  module.def(
      "readNetFromModelOptimizer",
      [](const Path& xml, const Path& bin) { return dnn::readNetFromModelOptimizer(xml, bin); },
      "xml"_a, "bin"_a = "");
}

}  // namespace

Net watched(Net net) {
  net.setTuningCallback(showTuning);
  return net;
}

void bindNet(nb::module_& module) {
  bindAsyncResult(module);
  nb::class_<Net> net(module, "Net", "As cv2.dnn.Net. One thread at a time may use it.");
  net.def(
      "__init__", [](Net* self) { new (self) Net(watched(Net())); }, WithoutGil());
  bindForwards(net);
  bindStructure(net);
  bindCosts<MatShapes>(net, "netInputShapes");
  bindCosts<MatShape>(net, "netInputShape");
  bindSettings(net);
  bindInt8AndProfile(net);
  bindReaders(module);
}

}  // namespace saker::python
