// Converters of If, Loop and Scan, whose subgraphs become graphs of their own.
#include "graph/ops/control.hpp"

#include "onnx/scope.hpp"

namespace saker::onnx {
namespace {

// A subgraph under construction. What it reads from outside becomes its last inputs.
class Subgraph {
 public:
  explicit Subgraph(const Call& node) : node_(node), scope_(node.scope().subgraph(builder_)) {}

  Value addInput(DType type, std::optional<Shape> shape) {
    const std::string name = text("input", graph_->inputs.size());
    return {builder_, builder_.addInput(name, type, std::move(shape))};
  }

  Value addInputLike(const Value& outer) {
    return addInput(outer.type(), outer.knownShape()).storedAs(outer.storedType());
  }

  // Gives the outer values that the node must pass for these names. Constants are shared instead.
  std::vector<Value> capture(const NameSet& names) {
    std::vector<Value> passed;
    for (const std::string& name : names) {
      const Value outer = node_.scope().find(name);
      if (!outer) {
        scope_.bind(name, outer);
      } else if (outer.constant()) {
        scope_.bind(name, scope_.constant(outer.constant()).storedAs(outer.storedType()));
      } else {
        scope_.bind(name, addInputLike(outer));
        passed.push_back(outer);
      }
    }
    return passed;
  }

  std::vector<Value> convert(const Body& body, const std::vector<Value>& arguments) {
    require(body.inputs.size() == arguments.size(), "expected a subgraph with ", arguments.size(),
            " inputs, found ", body.inputs.size());
    for (size_t i = 0; i < arguments.size(); ++i) scope_.bind(body.inputs[i].name, arguments[i]);
    scope_.convert(body);
    std::vector<Value> results;
    for (const Declaration& output : body.outputs) {
      results.push_back(scope_.find(output.name));
      require(static_cast<bool>(results.back()), "nothing writes '", output.name, "'");
    }
    return results;
  }

  std::shared_ptr<const Graph> finish(const std::vector<Value>& results) {
    for (const Value& result : results) {
      const std::string name = text("output", graph_->outputs.size());
      builder_.nameTensor(name, result.id());
      builder_.addOutput(name);
    }
    return graph_;
  }

 private:
  const Call& node_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  ImportBuilder builder_{*graph_};
  Scope scope_;
};

void append(std::vector<Value>& values, const std::vector<Value>& more) {
  values.insert(values.end(), more.begin(), more.end());
}

Results branch(const Call& node) {
  const Body& thenBody = node.graph("then_branch");
  const Body& elseBody = node.graph("else_branch");
  NameSet names = outerNames(thenBody);
  names.merge(outerNames(elseBody));

  std::vector<Value> inputs;
  const auto convert = [&](const Body& body) {
    Subgraph subgraph(node);
    inputs = {node.input(0)};
    append(inputs, subgraph.capture(names));
    return subgraph.finish(subgraph.convert(body, {}));
  };
  const ops::If op{convert(thenBody), convert(elseBody)};
  return emitMany(op, inputs, node.outputCount());
}

// Expansions in the body rely on the ranks of its inputs.
void checkRanksStay(const std::vector<Value>& entering, const std::vector<Value>& leaving,
                    size_t first, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const std::optional<int> before = entering[first + i].knownRank();
    const std::optional<int> after = leaving[1 + i].knownRank();
    require(!before || !after || before == after, "carried value ", i, " enters with rank ",
            before.value_or(0), " and leaves with rank ", after.value_or(0));
  }
}

Results loop(const Call& node) {
  const Body& body = node.graph("body");
  Subgraph subgraph(node);
  std::vector<Value> inputs{node.optional(0), node.optional(1)};
  require(inputs[0] || inputs[1], "a loop with no trip count and no condition never ends");
  std::vector<Value> arguments{subgraph.addInput(DType::Int64, Shape()),
                               subgraph.addInput(DType::Bool, Shape())};
  for (size_t i = 2; i < node.inputCount(); ++i) {
    inputs.push_back(node.input(i));
    arguments.push_back(subgraph.addInputLike(node.input(i)));
  }
  const size_t carried = inputs.size() - 2;
  append(inputs, subgraph.capture(outerNames(body)));
  const std::vector<Value> results = subgraph.convert(body, arguments);
  require(results.size() > carried, "expected a body with at least ", carried + 1,
          " outputs, found ", results.size());
  checkRanksStay(arguments, results, 2, carried);
  return emitMany(ops::Loop{subgraph.finish(results), static_cast<int64_t>(carried)}, inputs,
                  results.size() - 1);
}

// One entry of a list that stands for zeros where it is left out.
int64_t entryOf(const Call& node, std::string_view name, size_t index) {
  const Ints list = node.integers(name);
  require(list.empty() || index < list.size(), "the attribute '", name, "' is too short");
  return list.empty() ? 0 : list[index];
}

// Turns what Loop stacked on the first axis into a Scan's output.
Value scanOutput(const Call& node, size_t index, Value stacked) {
  if (entryOf(node, "scan_output_directions", index) != 0) {
    stacked = stacked.slice(0, -1, INT64_MIN, -1);
  }
  const int64_t axis = entryOf(node, "scan_output_axes", index);
  if (axis == 0) return stacked;
  require(stacked.knownRank().has_value(), "the rank of scan output ", index, " is not known");
  return stacked.transpose(movingAxis(*stacked.knownRank(), 0, axis));
}

// A Loop whose body gathers one slice of each scanned input.
Results scan(const Call& node) {
  const Body& body = node.graph("body");
  const auto scanned = static_cast<size_t>(node.positive("num_scan_inputs"));
  require(scanned <= node.inputCount(), "expected at least ", scanned, " inputs");
  const size_t carried = node.inputCount() - scanned;
  const Value steps = node.input(carried).size(entryOf(node, "scan_input_axes", 0));

  Subgraph subgraph(node);
  const Value step = subgraph.addInput(DType::Int64, Shape());
  std::vector<Value> results{subgraph.addInput(DType::Bool, Shape())};
  std::vector<Value> arguments;
  for (size_t i = 0; i < node.inputCount(); ++i) {
    arguments.push_back(subgraph.addInputLike(node.input(i)));
  }
  std::vector<Value> inputs{steps.reshape({}), Value()};
  append(inputs, node.inputs());
  append(inputs, subgraph.capture(outerNames(body)));
  for (size_t i = 0; i < scanned; ++i) {
    const bool backwards = entryOf(node, "scan_input_directions", i) != 0;
    Value& slice = arguments[carried + i];
    slice = slice.gather(entryOf(node, "scan_input_axes", i), backwards ? -1 - step : step)
                .storedAs(slice.storedType());
  }
  append(results, subgraph.convert(body, arguments));
  require(results.size() > carried, "expected a body with at least ", carried, " outputs");
  checkRanksStay(arguments, results, 0, carried);

  std::vector<Value> outputs =
      emitMany(ops::Loop{subgraph.finish(results), static_cast<int64_t>(carried)}, inputs,
               results.size() - 1);
  for (size_t i = carried; i < outputs.size(); ++i) {
    outputs[i] = scanOutput(node, i - carried, outputs[i]);
  }
  return outputs;
}

constexpr OpRow kControlRows[] = {
    {"If", 1, branch, "Tensors only."},
    {"Loop", 1, loop, "Tensors only; carried values keep their rank."},
    {"Scan", 9, scan},
};

}  // namespace

OpRows controlOps() { return kControlRows; }

}  // namespace saker::onnx
