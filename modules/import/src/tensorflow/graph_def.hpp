// TensorFlow's graph files as plain structures.
#pragma once

#include "core/host_tensor.hpp"
#include "layers/settings.hpp"

namespace saker::tensorflow {

// One output of a node.
struct Source {
  std::string node;
  size_t output = 0;
};

struct NodeDef {
  std::string name;
  std::string op;
  std::vector<Source> inputs;
  std::vector<std::string> controls;
  Settings attributes;         // a list or a tensor as a key that repeats, a type as its code
  HostTensor value;            // of a Const that holds numbers
  std::optional<Shape> shape;  // of a Placeholder that declares a rank

  std::string describe() const { return text("node '", name, "' (", op, ")"); }
};
using NodeDefs = std::vector<NodeDef>;

// It stands alone unless a text graph gives the structure.
NodeDefs readFrozenGraph(std::string_view bytes, bool standsAlone);
NodeDefs readTextGraph(std::string_view bytes);

// The type that an attribute names. Quantised types are their plain integers.
DType typeAttribute(const NodeDef& node, std::string_view key, DType fallback);

}  // namespace saker::tensorflow
