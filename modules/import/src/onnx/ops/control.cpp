// Converters of If, Loop and Scan, whose subgraphs become graphs of their own.
#include "graph/ops/control.hpp"

#include <algorithm>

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
    return addInput(outer.type(), outer.knownShape()).storedLike(outer);
  }

  // Gives the outer values that the node must pass for these names. Constants are shared instead.
  std::vector<Value> capture(const NameSet& names) {
    std::vector<Value> passed;
    for (const std::string& name : names) {
      Binding binding = node_.scope().findBinding(name);
      for (Value* part : binding.parts()) {
        if (part->constant()) {
          *part = scope_.constant({part->constant()}).storedLike(*part);
        } else if (*part) {
          passed.push_back(*part);
          *part = addInputLike(*part);
        }
      }
      scope_.bind(name, binding);
    }
    return passed;
  }

  std::vector<Binding> convert(const Body& body, const std::vector<Binding>& arguments) {
    return scope_.call(body, arguments);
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

Value tensorOf(const Binding& result) {
  require(!result.sequence, "a sequence is not supported as this output of a subgraph");
  require(static_cast<bool>(result.value), "nothing writes an output of a subgraph");
  return result.value;
}

std::vector<Value> partsOf(std::vector<Binding> results) {
  std::vector<Value> parts;
  for (Binding& result : results) {
    for (const Value* part : result.parts()) parts.push_back(tensorOf(*part));
  }
  return parts;
}

// Whether one's tensors can stand for the other's.
bool hasSameForm(const Binding& first, const Binding& second) {
  const auto formOf = [](const Sequence& each) {
    return std::tuple(each.items.size(), static_cast<bool>(each.whole), each.axis, each.keepDims);
  };
  if (!first.sequence || !second.sequence) return !first.sequence && !second.sequence;
  return formOf(*first.sequence) == formOf(*second.sequence);
}

Results branch(const Call& node) {
  const Body& thenBody = node.graph("then_branch");
  const Body& elseBody = node.graph("else_branch");
  if (const HostTensor holds = node.input(0).constant()) {
    return node.scope().inlineSubgraph(holds.toScalar() != 0 ? thenBody : elseBody, {});
  }
  NameSet names = outerNames(thenBody);
  names.merge(outerNames(elseBody));

  Subgraph first(node);
  Subgraph second(node);
  std::vector<Value> inputs{node.input(0)};
  append(inputs, first.capture(names));
  second.capture(names);
  std::vector<Binding> results = first.convert(thenBody, {});
  const std::vector<Binding> others = second.convert(elseBody, {});
  require(results.size() == others.size(), "the branches have ", results.size(), " and ",
          others.size(), " outputs");
  require(std::ranges::equal(results, others, hasSameForm),
          "branches whose sequences differ in length are not supported");
  const std::vector<Value> parts = partsOf(results);
  const std::vector<Value> outputs =
      emitMany(ops::If{first.finish(parts), second.finish(partsOf(others))}, inputs, parts.size());
  auto output = outputs.begin();
  for (Binding& result : results) {
    for (Value* part : result.parts()) *part = *output++;
  }
  return results;
}

// Expansions in the body rely on the ranks of its inputs.
void checkRankStays(const Value& entering, const Value& leaving, size_t index) {
  const std::optional<int> before = entering.knownRank();
  const std::optional<int> after = leaving.knownRank();
  require(!before || !after || before == after, "carried value ", index, " enters with rank ",
          before.value_or(0), " and leaves with rank ", after.value_or(0));
}

// The nodes of the body that read a name, in their own subgraphs too.
std::vector<const FileNode*> readersOf(const Body& body, const std::string& name) {
  std::vector<const FileNode*> readers;
  for (const FileNode& node : body.nodes) {
    if (namesRead(node).contains(name)) readers.push_back(&node);
  }
  return readers;
}

// The name that Identity nodes have made this one of.
std::string originOf(const Body& body, std::string name) {
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (node->type == "Identity" && node->inputs.size() == 1 && node->outputs == Names{name}) {
      name = node->inputs[0];
    }
  }
  return name;
}

// Whether the body does nothing to its carried value `index` but add one item at the end.
bool onlyAppendsTo(const Body& body, size_t index) {
  const std::vector<const FileNode*> readers = readersOf(body, body.inputs[2 + index].name);
  if (readers.size() != 1) return false;
  const FileNode& reader = *readers[0];
  const auto isCopy = [](const FileNode* node) { return node->type == "Identity"; };
  return reader.type == "SequenceInsert" && reader.inputs.size() == 2 &&
         reader.outputs == Names{originOf(body, body.outputs[1 + index].name)} &&
         std::ranges::all_of(readersOf(body, reader.outputs[0]), isCopy);
}

// Whether a loop makes all the trips of a constant count.
bool hasKnownTrips(const Call& node, const Body& body) {
  const HostTensor goesOn = node.optional(1).constant();
  if (!node.optional(0).constant()) return false;
  if (!node.optional(1)) return true;
  return goesOn && goesOn.toScalar() != 0 &&
         originOf(body, body.outputs[0].name) == body.inputs[1].name;
}

Results unrolledLoop(const Call& node, const Body& body, std::vector<Binding> carried) {
  const Value always = node.constant(HostTensor::scalar(DType::Bool, 1));
  const double trips = node.input(0).constant().toScalar();
  std::vector<Sequence> scanned(body.outputs.size() - 1 - carried.size());
  for (int64_t trip = 0; static_cast<double>(trip) < trips; ++trip) {
    std::vector<Binding> arguments{node.constant(HostTensor::ofInts({trip}).reshaped({})), always};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const std::vector<Binding> results = node.scope().inlineSubgraph(body, arguments);
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (size_t i = 0; i < scanned.size(); ++i) {
      scanned[i].items.push_back(tensorOf(results[1 + carried.size() + i]));
    }
  }
  for (const Sequence& items : scanned) carried.emplace_back(items.stacked(0));
  return carried;
}

// The items that a loop appends to a sequence are scanned values.
Results runningLoop(const Call& node, const Body& body, const std::vector<Binding>& carried) {
  Subgraph subgraph(node);
  std::vector<Value> inputs{node.optional(0), node.optional(1)};
  std::vector<Binding> arguments{subgraph.addInput(DType::Int64, Shape()),
                                 subgraph.addInput(DType::Bool, Shape())};
  for (size_t i = 0; i < carried.size(); ++i) {
    if (carried[i].sequence) {
      require(onlyAppendsTo(body, i), "a loop whose trips are not constant can only append to a ",
              "sequence, once on each; what it does to carried value ", i, " is not supported");
      arguments.emplace_back(Sequence());
    } else {
      inputs.push_back(node.input(2 + i));
      arguments.emplace_back(subgraph.addInputLike(inputs.back()));
    }
  }
  const int64_t tensors = std::ssize(inputs) - 2;
  append(inputs, subgraph.capture(outerNames(body)));
  const std::vector<Binding> results = subgraph.convert(body, arguments);

  std::vector<Value> kept{tensorOf(results[0])};
  std::vector<Value> scanned;
  std::vector<size_t> places;  // of each of the node's outputs among the op's
  for (size_t i = 0; i + 1 < results.size(); ++i) {
    const Binding& result = results[1 + i];
    const bool isList = i < carried.size() && carried[i].sequence;
    if (i < carried.size() && !isList) {
      places.push_back(kept.size() - 1);
      kept.push_back(tensorOf(result));
      checkRankStays(arguments[2 + i].value, kept.back(), i);
    } else {
      places.push_back(tensors + scanned.size());
      scanned.push_back(isList ? result.sequence.value().items.at(0) : tensorOf(result));
    }
  }
  append(kept, scanned);
  const std::vector<Value> stacks =
      emitMany(ops::Loop{subgraph.finish(kept), tensors}, inputs, kept.size() - 1);

  std::vector<Binding> outputs;
  for (size_t i = 0; i < places.size(); ++i) {
    const Value rows = stacks[places[i]];
    if (i >= carried.size() || !carried[i].sequence) {
      outputs.emplace_back(rows);
      continue;
    }
    const Sequence& before = *carried[i].sequence;
    const bool wasEmpty = !before.whole && before.items.empty();
    const Value all = wasEmpty ? rows : concat({before.stacked(0), rows}, 0);
    outputs.emplace_back(Sequence::ofRows(all.storedLike(kept[1 + places[i]])));
  }
  return outputs;
}

Results loop(const Call& node) {
  const Body& body = node.graph("body");
  require(node.optional(0) || node.optional(1),
          "a loop with no trip count and no condition never ends");
  std::vector<Binding> carried;
  for (size_t i = 2; i < node.inputCount(); ++i) carried.push_back(node.binding(i));
  require(body.inputs.size() == carried.size() + 2, "expected a body with ", carried.size() + 2,
          " inputs, found ", body.inputs.size());
  require(body.outputs.size() > carried.size(), "expected a body with at least ",
          carried.size() + 1, " outputs, found ", body.outputs.size());
  const auto isSequence = [](const Binding& each) { return each.sequence.has_value(); };
  const bool readsSequence = std::ranges::any_of(outerNames(body), [&](const std::string& name) {
    return isSequence(node.scope().findBinding(name));
  });
  const bool hasSequences = readsSequence || std::ranges::any_of(carried, isSequence);
  return hasSequences && hasKnownTrips(node, body) ? unrolledLoop(node, body, carried)
                                                   : runningLoop(node, body, carried);
}

Results mapSequence(const Call& node) {
  const Body& body = node.graph("body");
  const size_t length = node.sequence(0).items.size();
  std::vector<Binding> outputs(body.outputs.size(), Sequence());
  require(!node.sequence(0).whole, "a sequence of unknown length is not supported");
  for (size_t item = 0; item < length; ++item) {
    std::vector<Binding> arguments;
    for (size_t i = 0; i < node.inputCount(); ++i) {
      const Binding given = node.binding(i);
      require(!given.sequence || given.sequence->items.size() == length,
              "expected sequences of one length");
      arguments.push_back(given.sequence ? given.sequence->items[item] : given);
    }
    const std::vector<Binding> results = node.scope().inlineSubgraph(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      outputs[i].sequence->items.push_back(tensorOf(results[i]));
    }
  }
  return outputs;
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
  require(node.opset() >= 9, "the batched form of opset 8 is not supported");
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
                .storedLike(slice);
  }
  for (const Binding& result : subgraph.convert(body, {arguments.begin(), arguments.end()})) {
    results.push_back(tensorOf(result));
  }
  require(results.size() > carried, "expected a body with at least ", carried, " outputs");
  for (size_t i = 0; i < carried; ++i) checkRankStays(arguments[i], results[1 + i], i);

  std::vector<Value> outputs =
      emitMany(ops::Loop{subgraph.finish(results), static_cast<int64_t>(carried)}, inputs,
               results.size() - 1);
  for (size_t i = carried; i < outputs.size(); ++i) {
    outputs[i] = scanOutput(node, i - carried, outputs[i]);
  }
  return outputs;
}

constexpr OpRow kControlRows[] = {
    {"If", 1, branch, "Both branches give sequences of one length."},
    {"Loop", 1, loop,
     "Unrolled if it has sequences and a constant count. Otherwise carried tensors keep their "
     "rank, and a sequence gains one item of one shape on each trip."},
    {"Scan", 9, scan, "From opset 9."},
    {"SequenceMap", 17, mapSequence, "Sequences of known length."},
};

}  // namespace

OpRows controlOps() { return kControlRows; }

}  // namespace saker::onnx
