// A graph as the records of three sections.
#pragma once

#include "stored_enums.hpp"

namespace saker::engine_file {

// Elements, which several constants may share.
struct StoredData {
  DType type = DType::Float32;
  std::string_view bytes;
  SAKER_FIELDS(type, bytes)
};

struct StoredLayer {
  std::string name;
  std::string type;
  std::vector<std::string> outputs;
  std::vector<std::string> inputs;
  Values weights;  // of the outermost graph
  SAKER_FIELDS(name, type, outputs, inputs, weights)
};

struct StoredConstant {
  int64_t data = 0;
  Shape shape;
  SAKER_FIELDS(data, shape)
};

struct StoredNode {
  std::string op;
  std::string attributes;  // the op's record
  Values inputs;
  std::vector<DType> outputs;
  std::vector<LayerId> layers;
  SAKER_FIELDS(op, attributes, inputs, outputs, layers)
};

struct StoredPort {
  std::string name;
  ValueId value = 0;
  DType type = DType::Float32;
  std::optional<Shape> declaredShape;
  SAKER_FIELDS(name, value, type, declaredShape)
};

// Values are numbered as they appear: the inputs, the constants, then each node's outputs. Shapes
// of computed values are not stored, since the shape rules give them again.
struct StoredGraph {
  std::vector<StoredPort> inputs;
  std::vector<StoredConstant> constants;
  std::vector<StoredNode> nodes;
  std::vector<StoredPort> outputs;
  std::vector<StoredPort> tensors;
  SAKER_FIELDS(inputs, constants, nodes, outputs, tensors)
};

struct StoredModel {
  std::vector<StoredData> data;
  std::vector<StoredLayer> layers;
  std::vector<StoredGraph> graphs;  // each after its subgraphs, so the outermost is the last
};

// The result's data are views of the graph's constants.
StoredModel storeGraph(const Graph& graph);
// Checks all of it.
Graph restoreGraph(const StoredModel& model);

}  // namespace saker::engine_file
