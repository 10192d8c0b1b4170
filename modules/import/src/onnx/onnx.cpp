// Imports an ONNX model: its inputs, then its nodes, then its outputs.
#include "onnx/onnx.hpp"

#include <algorithm>

#include "import/onnx_ops.hpp"
#include "onnx/scope.hpp"

namespace saker {
namespace onnx {
namespace {

DType declaredType(const Declaration& declaration) {
  require(declaration.otherKind.empty(), "expected a tensor, found ", declaration.otherKind,
          ", which is not supported");
  return elementType(declaration.elementType);
}

// Older files list every initializer as an input too. Some tools write a shape of no axes for one
// that they do not know, which is plain to see when no input has any.
std::vector<Declaration> inputsOf(const Body& body) {
  std::vector<Declaration> inputs = body.inputs;
  std::erase_if(inputs, [&](const auto& input) { return body.initializers.contains(input.name); });
  const auto hasAxes = [](const Declaration& input) {
    return input.shape && !input.shape->empty();
  };
  if (std::ranges::none_of(inputs, hasAxes)) {
    for (Declaration& input : inputs) input.shape.reset();
  }
  return inputs;
}

void addInput(ImportBuilder& builder, Scope& scope, const Declaration& input) {
  const DType type = declaredType(input);
  require(!builder.graph().tensors.contains(input.name), "it is declared twice");
  const Value value(builder, builder.addInput(input.name, type, input.shape));
  scope.bind(input.name, value.storedAs(type));
}

void addOutput(ImportBuilder& builder, const Scope& scope, const Declaration& output) {
  const Value value = scope.find(output.name);
  const bool hasType = output.elementType != 0 || !output.otherKind.empty();
  builder.nameTensor(output.name, value.id(), hasType ? declaredType(output) : value.storedType());
  builder.noteLayerInputs({output.name}, {});
  builder.addOutput(output.name);
  builder.graph().outputs.back().declaredShape = output.shape;
}

Graph convertModel(const Model& model) {
  Graph graph;
  ImportBuilder builder(graph);
  LayerNames layerNames(model.body);
  Scope scope(model, builder, layerNames);
  for (const Declaration& input : inputsOf(model.body)) {
    withContext([&] { return text("input '", input.name, "'"); },
                [&] { addInput(builder, scope, input); });
  }
  scope.convert(model.body);

  require(!model.body.outputs.empty(), "the model has no outputs");
  for (const Declaration& output : model.body.outputs) {
    builder.setLayers({});
    if (layerNames.claimOutput(output.name)) builder.beginLayer(output.name, "Identity");
    withContext([&] { return text("output '", output.name, "'"); },
                [&] { addOutput(builder, scope, output); });
  }
  builder.forgetAssumedShapes();
  return graph;
}

}  // namespace
}  // namespace onnx

Graph importOnnx(const ModelBytes& bytes, std::map<std::string, std::string>* metadata) {
  require(bytes.config.empty(), "an ONNX model takes no second file");
  const onnx::Model model = onnx::parseModel(bytes.weights, bytes.file);
  if (model.opset > kNewestOnnxOpset) {
    logWarning(text("the model's opset ", model.opset, " is read as opset ", kNewestOnnxOpset,
                    ", the newest that Saker knows"));
  }
  onnx::checkOpsAreSupported(model);
  onnx::checkUnfoldedSize(model);
  if (metadata != nullptr) *metadata = model.metadata;
  return onnx::convertModel(model);
}

}  // namespace saker
