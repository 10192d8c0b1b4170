// TensorFlow's graph files as plain structures.
#pragma once

#include <map>

#include "core/host_tensor.hpp"
#include "layers/settings.hpp"

namespace saker::tensorflow {

// One output of a node.
struct Source {
  std::string node;
  size_t output = 0;
  bool operator==(const Source&) const = default;
};

struct NodeDef {
  std::string name;
  std::string op;
  std::vector<Source> inputs;
  std::vector<std::string> controls;
  Settings attributes;            // a list or a tensor as a key that repeats, a type as its code
  HostTensor value;               // of a Const that holds numbers
  std::optional<Shape> shape;     // of a Placeholder that declares a rank
  std::optional<int> likelyRank;  // of a text graph's Placeholder, as the frozen graph declares it
  bool isInner = false;           // it came out of a function, and is none of the graph's outputs

  std::string describe() const { return text("node '", name, "' (", op, ")"); }
};
using NodeDefs = std::vector<NodeDef>;

// Its nodes read an argument as they would a node of that name.
struct FunctionDef {
  std::vector<std::string> arguments;
  NodeDefs nodes;
  std::vector<Source> results;
};
using Functions = std::map<std::string, FunctionDef>;

struct GraphDef {
  NodeDefs nodes;
  Functions functions;
};

// The attribute by which an LSTM gives its hidden states as output 0 too, as it does in cv::dnn.
inline constexpr std::string_view kHiddenFirst = "_hidden_first";
bool isLstm(const NodeDef& node);

// It stands alone unless a text graph gives the structure.
GraphDef readFrozenGraph(std::string_view bytes, bool standsAlone);
GraphDef readTextGraph(std::string_view bytes);

// The type that an attribute names. Quantised types are their plain integers.
DType typeAttribute(const NodeDef& node, std::string_view key, DType fallback);

}  // namespace saker::tensorflow
