// An optimised graph on its way to a plan: in running order, with devices and stored types.
#pragma once

#include "compile/compiler.hpp"

namespace saker {

struct PlacedNode : Node {
  Device device = Device::Cpu;
  Precision precision = Precision::Fp32;
  Support support;
  std::string fallbackReason;
  bool dynamic = false;
};

struct PlacedValue {
  struct Use {
    size_t node;
    size_t input;
  };
  Device device = Device::Cpu;
  bool dynamic = false;  // its size or its place is known only during the run
  bool isShape = false;  // a few numbers that the host works out from sizes
  bool exact = false;    // must not be rounded to half
  DType stored = DType::Float32;
  std::optional<size_t> producer;
  std::vector<Use> uses;
};

struct PlacedGraph {
  Graph graph;  // its nodes have moved to `nodes`
  std::vector<PlacedNode> nodes;
  std::vector<PlacedValue> values;
  std::vector<Ints> inputStrides;  // as in InputPlace
  Precision precision = Precision::Fp32;
  Device mainDevice = Device::Cpu;

  // Whether the node computes in float32 on the GPU, although the plan is for FP16.
  bool isWide(const PlacedNode& node) const {
    return node.device == Device::Cuda && node.precision != precision;
  }
  const TensorInfo& info(ValueId value) const { return graph.info(value); }
  const Shape& shape(ValueId value) const { return *info(value).shape; }
};

// Where a graph's input lies.
struct InputPlace {
  Device device = Device::Cpu;
  bool dynamic = false;
  bool isShape = false;
  Ints strides;  // empty if it is dense
};

// Chooses devices and the running order, and puts in the transfers.
PlacedGraph place(Graph graph, const std::vector<InputPlace>& inputs,
                  const Compilation& compilation);

// Decides which float values are stored as half.
void chooseStoredTypes(PlacedGraph& placed);

// Chooses every value's buffer and layout, and writes the steps.
Plan lower(const PlacedGraph& placed, Compilation& compilation);

// Rounds the weights of FP16's convolutions, and keeps the true ones beside them.
void roundFilters(Plan& plan, Compilation& compilation);

// Gives the arena's buffers their offsets, and each step its lane and the buffers that it frees.
void planMemory(Plan& plan);

// optimize, then the four above.
Plan planGraph(Graph graph, const std::vector<InputPlace>& inputs, Compilation& compilation);

// The plans of an If's branches or a Loop's body; none for other ops.
std::vector<std::shared_ptr<const Plan>> planSubgraphs(const PlacedGraph& placed,
                                                       const PlacedNode& node,
                                                       Compilation& compilation);

}  // namespace saker
