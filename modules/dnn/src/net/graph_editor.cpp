// Keeps a network's edits, and answers what is asked about its layers.
#include "net/graph_editor.hpp"

#include <algorithm>
#include <set>

#include "compile/baked_sizes.hpp"
#include "cpu/cpu.hpp"
#include "graph/ops/custom.hpp"
#include "import/built_in_layers.hpp"
#include "net/graph_edits.hpp"

namespace saker {
namespace {

constexpr std::string_view kInputLayerName = "_input";
// So that a wrong number is an error, and not a request for all of the memory.
constexpr int kMostPins = 1 << 16;

// The file's shape is what tells the sizes that its export baked in. So a new shape is checked
// before it takes that one's place, and a size that is baked in cannot be left open.
Shape replacementFor(const Graph& model, size_t input, const Shape& shape) {
  const Shape& declared = *model.inputs[input].declaredShape;
  ConstantFolder folder(cpu::evaluate);
  std::vector<std::optional<Shape>> shapes(model.inputs.size());
  const auto check = [&](int64_t growthOfOpenSizes) {
    Shape& tried = shapes[input].emplace(shape);
    for (size_t axis = 0; axis < tried.size(); ++axis) {
      if (tried[axis] != kUnknown || declared[axis] == kUnknown) continue;
      tried[axis] = elementCount({declared[axis], growthOfOpenSizes});
    }
    checkBakedSizes(model, model.layers, shapes, folder);
    return tried;
  };
  Shape closed = withContext(
      [&] { return text("input '", model.inputs[input].name, "' cannot have the shape ", shape); },
      [&] { return check(1); });
  try {
    check(2);
    return shape;
  } catch (const std::exception&) {
    return closed;
  }
}

// The other importers give their layers cv::dnn's types themselves.
std::string_view openCvTypeOf(std::string_view type) {
  constexpr std::pair<std::string_view, std::string_view> kOnnxTypes[] = {
      {"Abs", "AbsVal"},
      {"Add", "NaryEltwise"},
      {"ArgMax", "Arg"},
      {"ArgMin", "Arg"},
      {"AveragePool", "Pooling"},
      {"BatchNormalization", "BatchNorm"},
      {"Clip", "ReLU6"},
      {"Conv", "Convolution"},
      {"ConvTranspose", "Deconvolution"},
      {"Div", "NaryEltwise"},
      {"Elu", "ELU"},
      {"GlobalAveragePool", "Pooling"},
      {"GlobalMaxPool", "Pooling"},
      {"LeakyRelu", "ReLU"},
      {"LogSoftmax", "Softmax"},
      {"Max", "NaryEltwise"},
      {"MaxPool", "Pooling"},
      {"Min", "NaryEltwise"},
      {"Mul", "NaryEltwise"},
      {"Pad", "Padding"},
      {"Pow", "NaryEltwise"},
      {"PRelu", "PReLU"},
      {"Relu", "ReLU"},
      {"Squeeze", "Reshape"},
      {"Sub", "NaryEltwise"},
      {"Sum", "NaryEltwise"},
      {"Tanh", "TanH"},
      {"Transpose", "Permute"},
      {"Unsqueeze", "Reshape"},
      {"Upsample", "Resize"},
  };
  for (const auto& [inOnnx, inOpenCv] : kOnnxTypes) {
    if (inOnnx == type) return inOpenCv;
  }
  return type.starts_with("Reduce") ? "Reduce" : type;
}

// By public id.
std::map<int, std::shared_ptr<CustomLayer>> customLayersOf(const Graph& model) {
  std::map<int, std::shared_ptr<CustomLayer>> layers;
  for (const Node& node : model.nodes) {
    const auto* custom = node.op.as<ops::Custom>();
    if (custom != nullptr && !node.layers.empty()) layers[node.layers[0] + 1] = custom->layer;
  }
  return layers;
}

}  // namespace

GraphEditor::GraphEditor(std::shared_ptr<const Graph> model)
    : model_(std::move(model)), modelsCustoms_(customLayersOf(*model_)) {
  for (const SourceLayer& layer : model_->layers) layerNames_.push_back(layer.name);
}

int GraphEditor::idOf(std::string_view name) const {
  const auto found = std::ranges::find(layerNames_, name);
  if (found != layerNames_.end()) return static_cast<int>(found - layerNames_.begin()) + 1;
  return name == kInputLayerName ? 0 : -1;
}

void GraphEditor::checkId(int id) const {
  require(id >= 0 && id <= lastId(), "expected a layer's id from 0 to ", lastId(), ", found ", id);
}

std::string GraphEditor::nameOf(int id) const {
  return id == 0 ? std::string(kInputLayerName) : layerNames_[id - 1];
}

std::string GraphEditor::typeOf(int id) const {
  if (id == 0) return "__NetInputLayer__";
  if (isAdded(id)) return added(id).definition.type;
  const auto custom = modelsCustoms_.find(id);
  if (custom != modelsCustoms_.end()) return custom->second->definition().type;
  return std::string(openCvTypeOf(model_->layers[id - 1].type));
}

std::vector<GraphEditor::Pin> GraphEditor::inputsOf(int id) const {
  std::vector<Pin> pins;
  if (id == 0) return pins;
  if (isAdded(id)) {
    for (const auto& [input, pin] : added(id).inputs) pins.push_back(pin);
    return pins;
  }
  const auto writerOf = [&](const std::string& tensor) -> std::optional<Pin> {
    for (int earlier = 1; earlier < id; ++earlier) {
      const std::vector<std::string>& outputs = model_->layers[earlier - 1].outputs;
      const auto found = std::ranges::find(outputs, tensor);
      if (found != outputs.end()) return Pin{earlier, static_cast<int>(found - outputs.begin())};
    }
    const auto& inputs = model_->inputs;
    const auto input =
        std::ranges::find(inputs, model_->tensors.at(tensor).value, &GraphPort::value);
    if (input == inputs.end()) return std::nullopt;
    return Pin{0, static_cast<int>(input - inputs.begin())};
  };
  for (const std::string& tensor : model_->layers[id - 1].inputs) {
    if (const std::optional<Pin> pin = writerOf(tensor)) pins.push_back(*pin);
  }
  return pins;
}

const LayerDefinition* GraphEditor::definitionOf(int id) const {
  return isAdded(id) ? &added(id).definition : nullptr;
}

std::shared_ptr<CustomLayer> GraphEditor::customOf(int id) {
  if (!isAdded(id)) {
    const auto found = modelsCustoms_.find(id);
    return found == modelsCustoms_.end() ? nullptr : found->second;
  }
  AddedLayer& layer = added(id);
  if (!layer.custom) {
    const CustomLayerMaker maker = findCustomType(layer.definition.type);
    // An unknown type stays open, so that it can still be registered after the error.
    if (!maker && !isBuiltInLayerType(layer.definition.type)) return nullptr;
    layer.custom = maker ? maker(layer.definition) : nullptr;
  }
  return *layer.custom;
}

std::vector<HostTensor> GraphEditor::blobsOf(int id) const {
  if (id == 0) return {};
  if (isAdded(id)) return added(id).definition.blobs;
  std::vector<HostTensor> blobs;
  for (const ValueId value : model_->layers[id - 1].weights) {
    if (!model_->info(value).constant) return {};
    blobs.push_back(model_->info(value).constant);
  }
  return blobs;
}

size_t GraphEditor::roomForBlobs(int id) const {
  if (id == 0) return 0;
  return isAdded(id) ? added(id).definition.blobs.size() : model_->layers[id - 1].weights.size();
}

// A network that is built from nothing has one input until it is told their names.
std::vector<GraphEditor::AddedInput> GraphEditor::addedInputs() const {
  const bool isImplied = model_->inputs.empty() && inputs_.empty() && !added_.empty();
  if (!isImplied) return inputs_;
  return {AddedInput{std::string(kInputLayerName)}};
}

std::vector<std::string> GraphEditor::inputNames() const {
  std::vector<std::string> names;
  for (const GraphPort& input : model_->inputs) names.push_back(input.name);
  for (const AddedInput& input : addedInputs()) names.push_back(input.name);
  return names;
}

bool GraphEditor::takesAnyRank(size_t input) const {
  if (input < firstAddedInput()) return false;
  return inputs_.empty() || !inputs_[input - firstAddedInput()].declared;
}

std::vector<size_t> GraphEditor::outputsRead() const {
  std::vector<size_t> counts(lastId() + 1);
  for (const AddedLayer& layer : added_) {
    for (const auto& [input, pin] : layer.inputs) {
      counts[pin.layer] = std::max<size_t>(counts[pin.layer], pin.output + 1);
    }
  }
  return counts;
}

std::vector<std::string> GraphEditor::outputNames() const {
  std::vector<std::string> names;
  for (const GraphPort& output : model_->outputs) names.push_back(output.name);
  if (added_.empty() || !registered_.empty()) {
    for (const std::string& name : registered_) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    std::ranges::sort(names);
    return names;
  }
  const std::vector<size_t> read = outputsRead();
  std::erase_if(names, [&](const std::string& name) { return read[idOf(name)] > 0; });
  for (int id = firstAddedId(); id <= lastId(); ++id) {
    if (read[id] == 0) names.push_back(nameOf(id));
  }
  return names;
}

Graph& GraphEditor::editModelsInputs() {
  const auto copy = std::make_shared<Graph>(*model_);
  model_ = copy;
  ++inputRevision_;
  return *copy;
}

int GraphEditor::addLayer(LayerDefinition definition) {
  require(!definition.name.empty(), "a layer needs a name");
  require(idOf(definition.name) < 0, "a layer is named '", definition.name, "' already");
  layerNames_.push_back(definition.name);
  added_.push_back({std::move(definition)});
  ++layerRevision_;
  return lastId();
}

void GraphEditor::connect(Pin from, int id, int input) {
  checkId(from.layer);
  checkId(id);
  require(from.layer < id, "layer '", nameOf(id), "' cannot read layer '", nameOf(from.layer),
          "', which does not come before it");
  require(isAdded(id), "the inputs of layer '", nameOf(id), "' are those of its model");
  require(std::min(from.output, input) >= 0 && std::max(from.output, input) < kMostPins,
          "cannot connect output ", from.output, " to input ", input, " of layer '", nameOf(id),
          "'");
  const Pin connected = added(id).inputs.try_emplace(input, from).first->second;
  require(connected == from, "input ", input, " of layer '", nameOf(id),
          "' is already connected to layer '", nameOf(connected.layer), "'");
  ++layerRevision_;
}

int GraphEditor::registerOutput(const std::string& name, Pin from) {
  checkId(from.layer);
  require(from.output >= 0 && from.output < kMostPins, "a layer has no output ", from.output);
  int id = idOf(name);
  if (id < 0) {
    id = addLayer({name, "Identity"});
    added(id).custom.emplace();  // even where Identity is replaced
    connect(from, id, 0);
  } else {
    require(id > 0 && from == Pin{id, 0}, "an output cannot be named '", name,
            "' like a layer, unless it is that layer's first");
  }
  registered_.push_back(name);
  ++layerRevision_;
  return id;
}

void GraphEditor::nameInputs(const std::vector<std::string>& names) {
  std::vector<std::string> all = inputNames();
  all.resize(std::max(names.size(), model_->inputs.size()));
  std::ranges::copy(names, all.begin());
  for (const std::string& name : all) {
    require(!name.empty(), "an input needs a name");
    require(std::ranges::count(all, name) == 1, "two inputs would be named '", name, "'");
  }
  if (all == inputNames()) return;
  const size_t first = firstAddedInput();
  renameInputs(editModelsInputs(), std::span(all).first(first));
  inputs_.resize(all.size() - first);
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].name = all[first + i];
}

void GraphEditor::declareInput(std::string_view name, const Shape& shape) {
  const std::vector<std::string> names = inputNames();
  const size_t index = name.empty() ? 0 : std::ranges::find(names, name) - names.begin();
  require(index < names.size(), "no input is named '", name, "'; setInputsNames names them");
  if (index >= firstAddedInput()) {
    inputs_ = addedInputs();
    inputs_[index - firstAddedInput()].declared = shape;
    ++inputRevision_;
    return;
  }
  const std::optional<Shape> declared = model_->inputs[index].declaredShape;
  if (declared == shape) return;
  require(!declared || declared->size() == shape.size(), "input '", names[index],
          "' cannot have the shape ", shape, ", as the model declares ", declared.value_or(shape));
  const Shape checked = declared ? replacementFor(*model_, index, shape) : shape;
  Graph& model = editModelsInputs();
  model.inputs[index].declaredShape = checked;
  model.values[model.inputs[index].value].shape = Shape(shape.size(), kUnknown);
}

void GraphEditor::setBlobs(int id, const std::vector<HostTensor>& blobs) {
  require(id > 0, "the layer of the inputs has no blobs");
  if (isAdded(id)) {
    added(id).definition.blobs = blobs;
    ++layerRevision_;
    return;
  }
  Graph model = *model_;
  withContext([&] { return text("layer '", nameOf(id), "'"); },
              [&] {
                const size_t count = model.layers[id - 1].weights.size();
                const bool mayLackBias = blobsOf(id).empty() && blobs.size() < count;
                require(blobs.size() == count || mayLackBias, "expected ", count, " blobs, found ",
                        blobs.size());
                for (size_t i = 0; i < blobs.size(); ++i) {
                  if (blobs[i]) replaceWeights(model, id - 1, i, blobs[i]);
                }
              });
  model_ = std::make_shared<const Graph>(std::move(model));
  ++layerRevision_;
}

void warnOfIdleRegistrations(const Graph& model) {
  const auto customs = customLayersOf(model);
  std::set<std::string_view> seen;
  for (int id = 1; id <= std::ssize(model.layers); ++id) {
    const SourceLayer& layer = model.layers[id - 1];
    const std::string_view type = openCvTypeOf(layer.type);
    if (layer.type == "Identity" && layer.inputs == layer.outputs) continue;  // an output's own
    if (customs.contains(id) || !seen.insert(type).second || !findCustomType(type)) continue;
    logWarning(text("the registered type '", type, "' does not replace layer '", layer.name,
                    "': register it under the name that the model's file has for that type"));
  }
}

}  // namespace saker
