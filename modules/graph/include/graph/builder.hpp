// Appends nodes to a graph, checking each and inferring its outputs.
#pragma once

#include "graph/graph.hpp"
#include "graph/ops/elementwise.hpp"

namespace saker {

class Builder {
 public:
  explicit Builder(Graph& graph) : Builder(graph, graph.nodes) {}
  // Values go into `graph` and nodes into `nodes`, as for a patch that is not applied yet.
  Builder(Graph& graph, std::vector<Node>& nodes) : graph_(graph), nodes_(nodes) {}

  Graph& graph() const { return graph_; }

  // The nodes added from here on stand for this layer of the source file.
  LayerId beginLayer(std::string name, std::string type);
  void setLayers(std::vector<LayerId> layers) { layers_ = std::move(layers); }

  // Notes what the current layer reads. Of `candidates`, its weights are the floating-point and
  // 8-bit constants that its nodes have read as operands.
  void noteLayerInputs(std::vector<std::string> tensors, const Values& candidates);

  // Only the type and the rank of an input are trusted, since callers may bring other sizes.
  ValueId addInput(const std::string& name, DType storedType, std::optional<Shape> declaredShape);
  // Lets callers ask for the value by name, as the next output of the current layer.
  void nameTensor(const std::string& name, ValueId value);
  void nameTensor(const std::string& name, ValueId value, DType storedType);
  // Declares a named tensor as the graph's next output.
  void addOutput(const std::string& name);

  // Float16 and BFloat16 become Float32.
  ValueId constant(const HostTensor& tensor);
  ValueId ints(const Ints& values) { return constant(HostTensor::ofInts(values)); }
  ValueId scalar(DType type, double value) { return constant(HostTensor::scalar(type, value)); }

  ValueId add(const Op& op, Values inputs) { return addMany(op, std::move(inputs), 1)[0]; }
  Values addMany(const Op& op, Values inputs, size_t outputCount);

  // One scalar function, with broadcasting; `a` and `b` are its attributes.
  ValueId apply(Function function, Values operands, double a = 0, double b = 0);
  ValueId cast(ValueId value, DType type);
  ValueId reshape(ValueId value, const Shape& shape);  // 0 copies a size, -1 takes the rest
  ValueId transpose(ValueId value, const Ints& permutation);
  ValueId slice(ValueId value, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  ValueId concat(Values parts, int64_t axis);
  // Shapes a vector with a value per channel so that it broadcasts along axis 1 of `rank` axes.
  ValueId perChannel(ValueId vector, int rank);

  const TensorInfo& info(ValueId value) const { return graph_.info(value); }
  DType type(ValueId value) const { return graph_.info(value).type; }
  const Shape& shape(ValueId value) const;  // fails while the rank is unknown
  int rank(ValueId value) const { return rankOf(shape(value)); }

 private:
  Graph& graph_;
  std::vector<Node>& nodes_;
  std::vector<LayerId> layers_;
};

}  // namespace saker
