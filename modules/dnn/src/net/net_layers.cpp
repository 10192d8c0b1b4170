// Net: its layers, their weights, and building by hand.
#include <algorithm>
#include <charconv>
#include <fstream>
#include <iomanip>

#include "layers/layer_params.hpp"
#include "net/net_impl.hpp"

namespace saker::dnn {
namespace {

int knownLayerId(const Net& net, const std::string& name) {
  const int id = net.getLayerId(name);
  require(id >= 0, "no layer is named '", name, "'");
  return id;
}

// "layer", "layer.N", or "layer." and a name that `indexOf` gives the number for.
template <class IndexOf>
GraphEditor::Pin pinNamed(const Net& net, const std::string& name, const IndexOf& indexOf) {
  const size_t dot = name.rfind('.');
  if (net.getLayerId(name) >= 0 || dot == std::string::npos) return {knownLayerId(net, name)};
  GraphEditor::Pin pin{knownLayerId(net, name.substr(0, dot))};
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + dot + 1, end, pin.output);
  if (error != std::errc() || stop != end) {
    pin.output = indexOf(*net.getLayer(pin.layer), name.substr(dot + 1));
  }
  require(pin.output >= 0, "no pin is named '", name, "'");
  return pin;
}

}  // namespace

std::vector<cv::String> Net::getLayerNames() const { return impl_->editor.layerNames(); }

int Net::getLayerId(const cv::String& layer) const { return impl_->editor.idOf(layer); }

std::vector<cv::String> Net::getUnconnectedOutLayersNames() const {
  return impl_->editor.outputNames();
}

std::vector<int> Net::getUnconnectedOutLayers() const {
  std::vector<int> ids;
  for (const std::string& name : getUnconnectedOutLayersNames()) ids.push_back(getLayerId(name));
  return ids;
}

cv::Ptr<Layer> Net::getLayer(int layerId) const {
  const std::lock_guard lock(impl_->editing);
  return impl_->handles.get(impl_->editor, layerId);
}

cv::Ptr<Layer> Net::getLayer(const cv::String& layerName) const {
  return getLayer(knownLayerId(*this, layerName));
}

cv::Ptr<Layer> Net::getLayer(const LayerId& layerId) const {
  return layerId.isString() ? getLayer(layerId.getStringValue()) : getLayer(layerId.getIntValue());
}

std::vector<cv::Ptr<Layer>> Net::getLayerInputs(int layerId) const {
  impl_->editor.checkId(layerId);
  std::vector<cv::Ptr<Layer>> layers;
  for (const GraphEditor::Pin pin : impl_->editor.inputsOf(layerId)) {
    layers.push_back(getLayer(pin.layer));
  }
  return layers;
}

void Net::getLayerTypes(std::vector<cv::String>& layersTypes) const {
  std::set<std::string> types;
  for (int id = 0; id <= impl_->editor.lastId(); ++id) types.insert(impl_->editor.typeOf(id));
  layersTypes.assign(types.begin(), types.end());
}

int Net::getLayersCount(const cv::String& layerType) const {
  int count = 0;
  for (int id = 0; id <= impl_->editor.lastId(); ++id) {
    if (impl_->editor.typeOf(id) == layerType) ++count;
  }
  return count;
}

cv::Mat Net::getParam(int layer, int numParam) const {
  const cv::Ptr<Layer> found = getLayer(layer);
  checkBlobIndex(found->name, numParam, found->blobs.size());
  return found->blobs[numParam];
}

cv::Mat Net::getParam(const cv::String& layerName, int numParam) const {
  return getParam(knownLayerId(*this, layerName), numParam);
}

void Net::setParam(int layer, int numParam, const cv::Mat& blob) {
  const Turns::Turn turn = detail::Access::takeTurn(*this);
  impl_->handles.setBlob(impl_->editor, layer, numParam, blob);
}

void Net::setParam(const cv::String& layerName, int numParam, const cv::Mat& blob) {
  setParam(knownLayerId(*this, layerName), numParam, blob);
}

int Net::addLayer(const cv::String& name, const cv::String& type, const LayerParams& params) {
  LayerDefinition definition = definitionOf(params);
  definition.name = name;
  definition.type = type;
  return impl_->editor.addLayer(std::move(definition));
}

int Net::addLayer(const cv::String& name, const cv::String& type, int dtype,
                  const LayerParams& params) {
  require(dtype == CV_32F, "layer '", name, "' must be added as CV_32F, found the type ", dtype,
          "; quantize makes a network of 8 bits");
  return addLayer(name, type, params);
}

int Net::addLayerToPrev(const cv::String& name, const cv::String& type, const LayerParams& params) {
  return addLayerToPrev(name, type, CV_32F, params);
}

int Net::addLayerToPrev(const cv::String& name, const cv::String& type, int dtype,
                        const LayerParams& params) {
  const int id = addLayer(name, type, dtype, params);
  connect(id - 1, 0, id, 0);
  return id;
}

void Net::connect(int outLayerId, int outNum, int inpLayerId, int inpNum) {
  impl_->editor.connect({outLayerId, outNum}, inpLayerId, inpNum);
}

void Net::connect(const cv::String& outPin, const cv::String& inpPin) {
  const auto outputIndex = [](Layer& layer, const std::string& name) {
    return layer.outputNameToIndex(name);
  };
  const auto inputIndex = [](Layer& layer, const std::string& name) {
    return layer.inputNameToIndex(name);
  };
  const int input = outPin.empty() ? 0 : getLayer(0)->outputNameToIndex(outPin);
  const bool isInput = input >= 0 && getLayerId(outPin) < 0;
  const auto from = isInput ? GraphEditor::Pin{0, input} : pinNamed(*this, outPin, outputIndex);
  const auto [layer, number] = pinNamed(*this, inpPin, inputIndex);
  impl_->editor.connect(from, layer, number);
}

int Net::registerOutput(const std::string& outputName, int layerId, int outputPort) {
  return impl_->editor.registerOutput(outputName, {layerId, outputPort});
}

void Net::setInputsNames(const std::vector<cv::String>& inputBlobNames) {
  impl_->editor.nameInputs(inputBlobNames);
}

void Net::setInputShape(const cv::String& inputName, const MatShape& shape) {
  require(!shape.empty(), "the shape for input '", inputName, "' is empty");
  Shape sizes;
  for (const int size : shape) sizes.push_back(size > 0 ? size : kUnknown);
  impl_->editor.declareInput(inputName, sizes);
}

void Net::dumpToPbtxt(const cv::String& path) {
  impl_->model.files.refuseAsOutput(path);
  const GraphEditor& editor = impl_->editor;
  const Names inputs = editor.inputNames();
  const auto tensorName = [&](GraphEditor::Pin pin) {
    if (pin.layer == 0 && pin.output < std::ssize(inputs)) return inputs[pin.output];
    return text(editor.nameOf(pin.layer), pin.output == 0 ? "" : text(".", pin.output));
  };
  std::vector<int> outputCounts(editor.lastId() + 1, 1);
  for (int id = 1; id <= editor.lastId(); ++id) {
    for (const auto [layer, output] : editor.inputsOf(id)) {
      outputCounts[layer] = std::max(outputCounts[layer], output + 1);
    }
  }
  std::ofstream file(path);
  file << "producer_name: \"saker\"\ngraph {\n";
  for (int id = 1; id <= editor.lastId(); ++id) {
    file << "  node {\n    name: " << std::quoted(editor.nameOf(id))
         << "\n    op_type: " << std::quoted(editor.typeOf(id)) << "\n";
    for (const GraphEditor::Pin pin : editor.inputsOf(id)) {
      file << "    input: " << std::quoted(tensorName(pin)) << "\n";
    }
    for (int output = 0; output < outputCounts[id]; ++output) {
      file << "    output: " << std::quoted(tensorName({id, output})) << "\n";
    }
    file << "  }\n";
  }
  for (const std::string& name : inputs) file << "  input { name: " << std::quoted(name) << " }\n";
  for (const std::string& name : editor.outputNames()) {
    file << "  output { name: " << std::quoted(name) << " }\n";
  }
  file << "}\n" << std::flush;
  require(file.good(), "cannot write '", path, "'");
}

}  // namespace saker::dnn
