// The one intermediate form, which importers write and the compiler rewrites.
#pragma once

#include <deque>
#include <map>

#include "graph/op.hpp"

namespace saker {

using ValueId = int32_t;
using LayerId = int32_t;
using Values = std::vector<ValueId>;

// An optional input that is left out.
inline constexpr ValueId kNoValue = -1;

struct Node {
  Op op;
  Values inputs;
  Values outputs;
  std::vector<LayerId> layers;  // the source layers it stands for, the main one first

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
};

// A value as callers see it.
struct GraphPort {
  std::string name;
  ValueId value = kNoValue;
  DType storedType = DType::Float32;  // may be Float16 or BFloat16 where the value is Float32
  std::optional<Shape> declaredShape;
};

// A layer of the source file.
struct SourceLayer {
  std::string name;
  std::string type;
  std::vector<std::string> outputs;  // keys of Graph::tensors
  std::vector<std::string> inputs;   // likewise, without the weights
  Values weights;                    // constants that callers may replace, in cv::dnn's order
};

struct Graph {
  std::deque<TensorInfo> values;  // by ValueId; adding one moves no other
  std::vector<Node> nodes;        // each after those it reads from
  std::vector<GraphPort> inputs;
  std::vector<GraphPort> outputs;
  std::vector<SourceLayer> layers;                        // by LayerId
  std::map<std::string, GraphPort, std::less<>> tensors;  // all that a caller may ask for by name

  ValueId addValue(TensorInfo info);
  const TensorInfo& info(ValueId value) const { return values[static_cast<size_t>(value)]; }
  // Null for inputs that are left out.
  std::vector<const TensorInfo*> infos(const Values& ids) const;

  // Finds a tensor by its name, or a layer's first output by the layer's. Fails with the names of
  // the outputs if there is neither.
  const GraphPort& findTensor(std::string_view name) const;

  // Fails unless each value is written once, before it is read.
  void verify() const;
};

// "layer 'conv1' (Conv)", for errors.
std::string describeLayers(const std::vector<SourceLayer>& layers, const std::vector<LayerId>& ids,
                           std::string_view opName);

}  // namespace saker
