// Walks a graph's nodes, calls their converters and names what they give.
#include "onnx/scope.hpp"

#include <algorithm>

#include "core/import_budget.hpp"
#include "core/limits.hpp"
#include "onnx/custom_nodes.hpp"

namespace saker::onnx {
namespace {

// `readers` has the nodes that still wait for each name.
[[noreturn]] void refuseWaitingNodes(const Body& body, const ByName<std::vector<size_t>>& readers) {
  NameSet written;
  for (const FileNode& node : body.nodes) written.insert(node.outputs.begin(), node.outputs.end());
  size_t first = body.nodes.size();
  for (const auto& [name, nodes] : readers) {
    if (!written.contains(name))
      fail(describe(body.nodes[nodes.front()]), ": nothing writes '", name, "'");
    first = std::min(first, nodes.front());
  }
  fail(describe(body.nodes[first]), " depends on a cycle of nodes");
}

// Unless its converter says otherwise, a result is stored like the node's first float input.
Value withStoredType(const Value& result, const Call& call) {
  if (result.hasStoredType()) return result;
  for (size_t i = 0; i < call.inputCount(); ++i) {
    const Value input = call.binding(i).value;
    if (input && input.type() == result.type()) return result.storedLike(input);
  }
  return result.storedAs(result.type());
}

}  // namespace

LayerNames::LayerNames(const Body& body) {
  for (const Declaration& output : body.outputs) outputs_->insert(output.name);
}

std::string LayerNames::claim(const FileNode& node, const std::string& prefix) {
  const std::string output = prefix + (node.outputs.empty() ? node.type : node.outputs.front());
  const auto take = [&](const std::string& name) {
    const bool isAnotherOutput = outputs_->contains(name) && (name != output || !prefix.empty());
    return name != prefix && !isAnotherOutput && taken_->insert(name).second;
  };
  if (take(prefix + node.name)) return prefix + node.name;
  std::string name = output;
  while (!take(name)) name = text(name, "_", taken_->size());
  return name;
}

Scope::Scope(const Model& model, ImportBuilder& builder, LayerNames& layerNames)
    : model_(model), builder_(builder), opset_(model.opset), layerNames_(&layerNames) {}

Scope Scope::inner(ImportBuilder& builder) const {
  require(depth_ < limits::kNesting, "functions and subgraphs nest more than ", limits::kNesting,
          " deep");
  Scope scope(model_, builder);
  scope.depth_ = depth_ + 1;
  scope.nodesConverted_ = nodesConverted_;
  scope.layers_ = layers_;
  return scope;
}

Scope Scope::subgraph(ImportBuilder& builder) const {
  Scope scope = inner(builder);
  scope.opset_ = opset_;
  scope.arguments_ = arguments_;
  builder.setLayers(layers_);
  return scope;
}

Value Scope::constant(const FileTensor& tensor) const {
  return Value(builder_, builder_.constant(tensor.elements))
      .storedAs(tensor.elements.type(), tensor.narrowType);
}

void Scope::bind(const std::string& name, const Binding& binding) {
  if (binding.sequence) {
    // Every version of a sequence is kept, since a later node may read it.
    if (const auto* list = binding.sequence->as<ListedItems>()) {
      ImportBudget::spend(list->items.size() * sizeof(Value));
    }
    sequences_[name] = *binding.sequence;
    return;
  }
  (*values_)[name] = binding.value;
  if (depth_ == 0) builder_.nameTensor(name, binding.value.id(), binding.value.storedType());
}

Binding Scope::findBinding(const std::string& name) const {
  if (sequences_.contains(name)) return findSequence(name);
  return find(name);
}

Value Scope::find(const std::string& name) const {
  const auto found = values_->find(name);
  require(knows(name), "nothing writes '", name, "'");
  require(found != values_->end(), "'", name, "' is a sequence, which is not supported here");
  return found->second;
}

const Sequence& Scope::findSequence(const std::string& name) const {
  const auto found = sequences_.find(name);
  require(found != sequences_.end(), "expected a sequence, found the tensor '", name, "'");
  return found->second;
}

bool Scope::knows(const std::string& name) const {
  return values_->contains(name) || sequences_.contains(name);
}

std::optional<Shape> Scope::declaredShape(const std::string& name) const {
  const auto found = body_->declaredShapes.find(name);
  return found == body_->declaredShapes.end() ? std::nullopt : std::optional(found->second);
}

const Attribute* Scope::resolve(const Attribute& attribute) const {
  if (attribute.reference.empty()) return &attribute;
  const auto found = arguments_.find(attribute.reference);
  return found == arguments_.end() ? nullptr : found->second;
}

void Scope::convert(const Body& body) {
  body_ = &body;
  for (const auto& [name, tensor] : body.initializers) bind(name, constant(tensor));

  // Tools that edit graphs leave nodes out of order; those wait for the names that they lack.
  ByName<std::vector<size_t>> readers;
  std::vector<size_t> lacking(body.nodes.size());
  for (size_t next = 0; next < body.nodes.size(); ++next) {
    for (const std::string& name : namesRead(body.nodes[next])) {
      if (knows(name)) continue;
      readers[name].push_back(next);
      ++lacking[next];
    }
    std::set<size_t> ready;
    if (lacking[next] == 0) ready.insert(next);
    while (!ready.empty()) {
      const FileNode& node = body.nodes[ready.extract(ready.begin()).value()];
      convertNode(node);
      for (const std::string& name : node.outputs) {
        const auto waiting = readers.extract(name);
        if (waiting.empty()) continue;
        for (const size_t reader : waiting.mapped()) {
          if (--lacking[reader] == 0) ready.insert(reader);
        }
      }
    }
  }
  if (!readers.empty()) refuseWaitingNodes(body, readers);
}

std::vector<Binding> Scope::call(const Body& body, const std::vector<Binding>& arguments) {
  require(body.inputs.size() == arguments.size(), "expected a subgraph with ", arguments.size(),
          " inputs, found ", body.inputs.size());
  for (size_t i = 0; i < arguments.size(); ++i) bind(body.inputs[i].name, arguments[i]);
  convert(body);
  std::vector<Binding> results;
  results.reserve(body.outputs.size());
  for (const Declaration& output : body.outputs) results.push_back(findBinding(output.name));
  return results;
}

std::vector<Binding> Scope::inlineSubgraph(const Body& body,
                                           const std::vector<Binding>& arguments) {
  countNode();  // a body may have none of its own
  Scope scope = subgraph(builder_);
  for (const std::string& name : outerNames(body)) scope.bind(name, findBinding(name));
  return scope.call(body, arguments);
}

void Scope::countNode() {
  require(++*nodesConverted_ <= limits::kNodes, "the model has more than ", limits::kNodes,
          " nodes");
}

void Scope::beginLayer(const FileNode& node) {
  if (layerNames_ == nullptr) return;
  layers_.clear();
  if (node.type != "Constant") {
    layers_ = {builder_.beginLayer(layerNames_->claim(node, layerPrefix_), node.type)};
  }
  builder_.setLayers(layers_);
}

// Exporters merge equal constants, as a new batch norm's mean and bias, but a caller may replace
// one.
std::optional<FileNode> Scope::withConstantsApart(const FileNode& node) {
  std::optional<FileNode> apart;
  std::set<ValueId> seen;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const auto found = values_->find(node.inputs[i]);
    if (found == values_->end() || !found->second || !found->second.constant()) continue;
    const Value value = found->second;
    if (isFloat(value.type()) && !seen.insert(value.id()).second) {
      if (!apart) apart = node;
      while (knows(apart->inputs[i]))
        apart->inputs[i] += text("#", value.id(), "#", values_->size());
      (*values_)[apart->inputs[i]] = constant({value.constant()}).storedLike(value);
    }
  }
  return apart;
}

void Scope::noteLayerInputs(const FileNode& node) {
  if (layerNames_ == nullptr) return;
  Names tensors;
  Values constants;
  for (const std::string& name : node.inputs) {
    const auto found = values_->find(name);
    if (found == values_->end() || !found->second) continue;
    if (found->second.constant()) {
      constants.push_back(found->second.id());
    } else if (depth_ == 0) {
      tensors.push_back(name);
    }
  }
  // cv::dnn has the mean and the variance first.
  if (node.type == "BatchNormalization" && constants.size() == 4) {
    std::rotate(constants.begin(), constants.begin() + 2, constants.end());
  }
  builder_.noteLayerInputs(std::move(tensors), constants);
}

Results Scope::resultsOf(const FileNode& node, const Call& call) {
  if (!customTypeOf(node).empty()) {
    const bool isLayer = layerNames_ != nullptr && !layers_.empty();
    const std::string name = isLayer ? builder_.graph().layers[layers_[0]].name : node.label();
    return convertCustomNode(node, call, name, builder_);
  }
  const auto function = model_.functions.find(node.type);
  if (function != model_.functions.end()) return inlineFunction(function->second, node, call);
  const OpRow* row = findOp(node);
  require(row != nullptr, "its custom layer type is no longer registered");
  Results results = row->convert(call);
  if (opset_ < row->firstOpset) call.checkAttributesWereRead();
  return results;
}

void Scope::convertNode(const FileNode& given) {
  const auto convertAndBind = [&] {
    countNode();
    const std::optional<FileNode> apart = withConstantsApart(given);
    const FileNode& node = apart ? *apart : given;
    beginLayer(node);
    const Call call(*this, node);
    bindResults(node, call, resultsOf(node, call));
    noteLayerInputs(node);
  };
  withContext([&] { return describe(given); }, convertAndBind);
}

void Scope::bindResults(const FileNode& node, const Call& call, const Results& results) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (!call.wants(i)) continue;
    require(depth_ > 0 || !knows(name), "'", name, "' is written twice");
    const Binding result = i < results.outputs.size() ? results.outputs[i] : Binding();
    require(result.value || result.sequence, "it has no output ", i);
    bind(name, result.sequence ? result : withStoredType(result.value, call));
  }
}

Results Scope::inlineFunction(const LocalFunction& function, const FileNode& node,
                              const Call& call) {
  const Body& body = function.body;
  require(call.inputCount() <= body.inputs.size(), "the function takes ", body.inputs.size(),
          " inputs, found ", call.inputCount());
  Scope scope = inner(builder_);
  scope.opset_ = function.opset;
  scope.layerNames_ = layerNames_;
  scope.layerPrefix_ = text(layerPrefix_, node.label(), "/");
  for (const auto& [name, attribute] : function.defaults) scope.arguments_[name] = &attribute;
  for (const auto& [name, attribute] : node.attributes) {
    if (const Attribute* given = resolve(attribute)) scope.arguments_[name] = given;
  }
  std::vector<Binding> arguments(body.inputs.size());
  for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = call.binding(i);
  const std::vector<Binding> results = scope.call(body, arguments);
  builder_.setLayers(layers_);
  return results;
}

NameSet namesRead(const FileNode& node) {
  NameSet names(node.inputs.begin(), node.inputs.end());
  names.erase("");
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.graph) names.merge(outerNames(*attribute.graph));
  }
  return names;
}

NameSet outerNames(const Body& body) {
  NameSet names;
  for (const FileNode& node : body.nodes) names.merge(namesRead(node));
  for (const Declaration& output : body.outputs) names.insert(output.name);
  for (const FileNode& node : body.nodes) {
    for (const std::string& name : node.outputs) names.erase(name);
  }
  for (const Declaration& input : body.inputs) names.erase(input.name);
  for (const auto& [name, tensor] : body.initializers) names.erase(name);
  return names;
}

}  // namespace saker::onnx
