// Inlines TensorFlow's function calls and the branches of If.
#include "tensorflow/functions.hpp"

#include "core/import_budget.hpp"
#include "core/limits.hpp"
#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

using Sources = std::vector<Source>;

class Inliner {
 public:
  explicit Inliner(const Functions& functions) : functions_(functions) {}

  void add(NodeDef node, int depth) {
    require(depth <= limits::kNesting, node.describe(), ": functions call each other more than ",
            limits::kNesting, " deep");
    std::optional<Sources> results;
    if (isOneOf(node.op, {"If", "StatelessIf"})) {
      results = branches(node, depth);
    } else if (const FunctionDef* function = calleeOf(node)) {
      results = body(*function, node, node.name, node.inputs, depth);
    }
    if (results) {
      // An argument that the function does not read must not pass for an output of the graph.
      for (const Source& argument : node.inputs) node.controls.push_back(argument.node);
      node.op = results->size() == 1 ? "Identity" : "IdentityN";
      node.inputs = std::move(*results);
    }
    keep(std::move(node));
  }

  NodeDefs take() { return std::move(nodes_); }

 private:
  void keep(NodeDef node) {
    if (node.isInner) {
      require(std::ssize(nodes_) < limits::kNodes, "the model has more than ", limits::kNodes,
              " nodes");
      size_t bytes = sizeof(node) + node.name.size() + node.op.size() + node.attributes.bytes();
      for (const Source& source : node.inputs) bytes += sizeof(source) + source.node.size();
      for (const std::string& control : node.controls) bytes += sizeof(Source) + control.size();
      ImportBudget::spend(bytes);
    }
    nodes_.push_back(std::move(node));
  }

  Source addInner(const std::string& name, const char* op, Sources inputs,
                  std::vector<std::string> controls = {}) {
    keep({.name = name,
          .op = op,
          .inputs = std::move(inputs),
          .controls = std::move(controls),
          .isInner = true});
    return {name};
  }

  const FunctionDef* find(const std::string& name) const {
    const auto found = functions_.find(name);
    return found == functions_.end() ? nullptr : &found->second;
  }

  const FunctionDef* named(const NodeDef& node, std::string_view key) const {
    const std::vector<std::string> names = node.attributes.words(key);
    return names.size() == 1 ? find(names[0]) : nullptr;
  }

  const FunctionDef* calleeOf(const NodeDef& node) const {
    if (findCustomType(node.op)) return nullptr;
    if (isOneOf(node.op, {"PartitionedCall", "StatefulPartitionedCall"})) return named(node, "f");
    const FunctionDef* function = find(node.op);
    return function != nullptr && findOpKind(node.op) == nullptr ? function : nullptr;
  }

  // Gives the function's results.
  Sources body(const FunctionDef& function, const NodeDef& call, const std::string& scope,
               const Sources& arguments, int depth) {
    require(arguments.size() == function.arguments.size(), call.describe(), ": expected ",
            function.arguments.size(), " arguments, found ", arguments.size());
    std::map<std::string_view, Source> given;
    for (size_t i = 0; i < arguments.size(); ++i) given[function.arguments[i]] = arguments[i];
    const auto outer = [&](const Source& source) {
      const auto argument = given.find(source.node);
      return argument != given.end() ? argument->second
                                     : Source{text(scope, "/", source.node), source.output};
    };
    for (NodeDef node : function.nodes) {
      node.name = text(scope, "/", node.name);
      node.isInner = true;
      for (Source& source : node.inputs) source = outer(source);
      for (std::string& control : node.controls) control = outer({control}).node;
      add(std::move(node), depth + 1);
    }
    Sources results;
    for (const Source& result : function.results) results.push_back(outer(result));
    return results;
  }

  std::optional<Sources> branches(const NodeDef& node, int depth) {
    const FunctionDef* functions[] = {named(node, "else_branch"), named(node, "then_branch")};
    if (functions[0] == nullptr || functions[1] == nullptr || node.inputs.empty())
      return std::nullopt;
    require(functions[0]->results.size() == functions[1]->results.size(), node.describe(),
            ": its branches give ", functions[1]->results.size(), " and ",
            functions[0]->results.size(), " results");
    Sources switches;  // of the condition itself, then of the arguments
    for (const Source& input : node.inputs) {
      switches.push_back(addInner(text(node.name, "/switch_", switches.size()), "Switch",
                                  {input, node.inputs[0]}));
    }
    std::vector<Sources> sides(functions[0]->results.size());
    for (const size_t side : {0, 1}) {
      const std::string scope = node.name + (side == 0 ? "/else" : "/then");
      for (Source& source : switches) source.output = side;
      // Waiting for this ties a constant result to its side too.
      const Source pivot = addInner(scope, "Identity", {switches[0]});
      const Sources results =
          body(*functions[side], node, scope, {switches.begin() + 1, switches.end()}, depth);
      for (size_t i = 0; i < results.size(); ++i) {
        sides[i].push_back(addInner(text(scope, "_", i), "Identity", {results[i]}, {pivot.node}));
      }
    }
    Sources merged;
    for (const Sources& pair : sides) {
      merged.push_back(addInner(text(node.name, "/merge_", merged.size()), "Merge", pair));
    }
    return merged;
  }

  const Functions& functions_;
  NodeDefs nodes_;
};

}  // namespace

NodeDefs withFunctionsInlined(GraphDef graph) {
  Inliner inliner(graph.functions);
  for (NodeDef& node : graph.nodes) inliner.add(std::move(node), 0);
  return inliner.take();
}

}  // namespace saker::tensorflow
