// The named values of one graph, subgraph or function call, and the conversion of its nodes.
#pragma once

#include "onnx/call.hpp"
#include "scratch_names.hpp"

namespace saker::onnx {

using NameSet = std::set<std::string, std::less<>>;

// Gives every layer a name of its own, and keeps each graph output's name for that output.
class LayerNames {
 public:
  explicit LayerNames(const Body& body);
  std::string claim(const FileNode& node, const std::string& prefix);
  // False if a node already has that name, as its first output is that output.
  bool claimOutput(const std::string& name) { return taken_->insert(name).second; }

 private:
  ScratchNames outputs_;
  ScratchNames taken_;
};

class Scope {
 public:
  // The outermost scope, whose nodes are layers and whose values callers can ask for.
  Scope(const Model& model, ImportBuilder& builder, LayerNames& layerNames);

  // For a subgraph, which `builder` writes. Its nodes stand for the current layer.
  Scope subgraph(ImportBuilder& builder) const;

  int64_t opset() const { return opset_; }
  Value constant(const FileTensor& tensor) const;

  void bind(const std::string& name, const Binding& binding);
  Binding findBinding(const std::string& name) const;
  Value find(const std::string& name) const;
  const Sequence& findSequence(const std::string& name) const;
  std::optional<Shape> declaredShape(const std::string& name) const;
  // Follows a reference to the attribute of a function's call; null if the call has none.
  const Attribute* resolve(const Attribute& attribute) const;

  // Converts the initializers and the nodes. The inputs must be bound.
  void convert(const Body& body);
  // Binds the inputs, converts the body and gives its outputs.
  std::vector<Binding> call(const Body& body, const std::vector<Binding>& arguments);
  // As a part of this graph and of the current layer.
  std::vector<Binding> inlineSubgraph(const Body& body, const std::vector<Binding>& arguments);

 private:
  bool knows(const std::string& name) const;
  void convertNode(const FileNode& given);
  // Nothing unless the node reads one constant twice.
  std::optional<FileNode> withConstantsApart(const FileNode& node);
  void countNode();
  Results resultsOf(const FileNode& node, const Call& call);
  void noteLayerInputs(const FileNode& node);
  void bindResults(const FileNode& node, const Call& call, const Results& results);
  void beginLayer(const FileNode& node);
  Results inlineFunction(const LocalFunction& function, const FileNode& node, const Call& call);

  Scope(const Model& model, ImportBuilder& builder) : model_(model), builder_(builder) {}
  Scope inner(ImportBuilder& builder) const;

  const Model& model_;
  ImportBuilder& builder_;
  int64_t opset_ = 0;
  int depth_ = 0;
  std::shared_ptr<int64_t> nodesConverted_ = std::make_shared<int64_t>();  // in all scopes
  LayerNames* layerNames_ = nullptr;                                       // null inside a subgraph
  std::string layerPrefix_;
  std::vector<LayerId> layers_;
  ByName<const Attribute*> arguments_;
  const Body* body_ = nullptr;
  ScratchByName<Value> values_;
  ByName<Sequence> sequences_;
};

// The inputs, and what the subgraphs read from outside.
NameSet namesRead(const FileNode& node);
// What a subgraph reads from the scopes around it.
NameSet outerNames(const Body& body);

// Fails with a list of all the model's ops that have no converter.
void checkOpsAreSupported(const Model& model);

// Fails at once where functions and subgraphs would unfold past the limits.
void checkUnfoldedSize(const Model& model);

}  // namespace saker::onnx
