// Converters of If, Loop and Scan, whose subgraphs become graphs of their own.
#include "graph/ops/control.hpp"

#include <algorithm>
#include <array>

#include "onnx/subgraph.hpp"

namespace saker::onnx {
namespace {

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

// Gives the results of two branches one form, so that one's tensors can stand for the other's.
void matchForms(Binding& first, const Subgraph& firstGraph, Binding& second,
                const Subgraph& secondGraph) {
  require(first.sequence.has_value() == second.sequence.has_value(),
          "one branch gives a sequence where the other gives a tensor");
  if (!first.sequence) return;
  const auto* list = first.sequence->as<ListedItems>();
  const auto* other = second.sequence->as<ListedItems>();
  if (list != nullptr && other != nullptr && list->items.size() == other->items.size()) return;
  const PackedItems packed = second.sequence->packed(secondGraph.anchor());
  PackedItems own = first.sequence->packed(firstGraph.anchor());
  own.rank = commonRank(own.rank, packed.rank);
  first = Sequence{own};
  second = Sequence{packed};
}

// Gives each tensor of the bindings the next of these values.
void replaceParts(std::span<Binding> bindings, std::vector<Value>::const_iterator value) {
  for (Binding& binding : bindings) {
    for (Value* part : binding.parts()) *part = (value++)->storedLike(*part);
  }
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
  std::vector<Binding> others = second.convert(elseBody, {});
  require(results.size() == others.size(), "the branches have ", results.size(), " and ",
          others.size(), " outputs");
  for (size_t i = 0; i < results.size(); ++i) matchForms(results[i], first, others[i], second);
  const std::vector<Value> parts = partsOf(results);
  const std::vector<Value> outputs =
      emitMany(ops::If{first.finish(parts), second.finish(partsOf(others))}, inputs, parts.size());
  replaceParts(results, outputs.begin());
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

bool isConstantlyTrue(const Call& node, const Body& body, const std::string& name) {
  HostTensor constant;
  if (const auto found = body.initializers.find(name); found != body.initializers.end()) {
    constant = found->second.elements;
  } else if (outerNames(body).contains(name)) {
    constant = node.scope().find(name).constant();
  }
  for (const FileNode& each : body.nodes) {
    const auto value = each.attributes.find("value");
    if (each.type == "Constant" && each.outputs == Names{name} && value != each.attributes.end()) {
      constant = value->second.tensor.elements;
    }
  }
  return constant && constant.toScalar() != 0;
}

// Whether a loop makes all the trips of a constant count.
bool hasKnownTrips(const Call& node, const Body& body) {
  const HostTensor starts = node.optional(1).constant();
  if (!node.optional(0).constant()) return false;
  if (!node.optional(1)) return true;
  const std::string goesOn = originOf(body, body.outputs[0].name);
  return starts && starts.toScalar() != 0 &&
         (goesOn == body.inputs[1].name || isConstantlyTrue(node, body, goesOn));
}

Results unrolledLoop(const Call& node, const Body& body, std::vector<Binding> carried) {
  const Value always = node.constant(HostTensor::scalar(DType::Bool, 1));
  const double trips = node.input(0).constant().toScalar();
  std::vector<ListedItems> scanned(body.outputs.size() - 1 - carried.size());
  for (int64_t trip = 0; static_cast<double>(trip) < trips; ++trip) {
    std::vector<Binding> arguments{node.constant(HostTensor::ofInts({trip}).reshaped({})), always};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const std::vector<Binding> results = node.scope().inlineSubgraph(body, arguments);
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (size_t i = 0; i < scanned.size(); ++i) {
      scanned[i].items.push_back(tensorOf(results[1 + carried.size() + i]));
    }
  }
  for (const ListedItems& items : scanned) carried.emplace_back(Sequence{items}.stacked(0));
  return carried;
}

// Sequences are packed. One that is only appended to is not carried, which would copy all of it on
// each trip: the loop joins the new items.
Results runningLoop(const Call& node, const Body& body, const std::vector<Binding>& carried) {
  const Value anchor = node.constant(HostTensor::ofInts({}));
  Subgraph subgraph(node);
  std::vector<Value> inputs{node.optional(0), node.optional(1)};
  std::vector<Binding> arguments{subgraph.addInput(DType::Int64, Shape()),
                                 subgraph.addInput(DType::Bool, Shape())};
  std::vector<bool> isJoined;
  for (size_t i = 0; i < carried.size(); ++i) {
    const std::optional<Sequence>& items = carried[i].sequence;
    isJoined.push_back(items && onlyAppendsTo(body, i));
    arguments.push_back(isJoined[i] ? Sequence()
                                    : subgraph.addInputsLike(items ? Sequence{items->packed(anchor)}
                                                                   : Binding(node.input(2 + i)),
                                                             inputs));
  }
  ops::Loop op{.carried = std::ssize(inputs) - 2};
  append(inputs, subgraph.capture(outerNames(body)));
  std::vector<Binding> results = subgraph.convert(body, arguments);
  std::vector<Value> leaving{tensorOf(results[0])};
  results.erase(results.begin());

  // The op gives what is carried, then what is scanned, then what is joined.
  std::array<std::vector<size_t>, 3> kinds;
  for (size_t i = 0; i < results.size(); ++i) {
    if (i < carried.size() && carried[i].sequence) {
      require(results[i].sequence.has_value(), "carried value ", i, " enters as a sequence only");
      results[i] = Sequence{results[i].sequence->packed(subgraph.anchor())};
    } else if (const Value tensor = tensorOf(results[i]); i < carried.size()) {
      checkRankStays(arguments[2 + i].value, tensor, i);
    }
    kinds[i >= carried.size() ? 1 : isJoined[i] ? 2 : 0].push_back(i);
  }
  std::vector<size_t> firstOutputs(results.size());
  for (const std::vector<size_t>& kind : kinds) {
    for (const size_t i : kind) {
      firstOutputs[i] = leaving.size() - 1;
      append(leaving, partsOf({results[i]}));
    }
  }
  for (const size_t i : kinds[2]) op.joined += std::ssize(results[i].parts());
  op.body = subgraph.finish(leaving);
  const std::vector<Value> outputs = emitMany(op, inputs, leaving.size() - 1);

  for (size_t i = 0; i < results.size(); ++i) {
    replaceParts({&results[i], 1}, outputs.begin() + static_cast<std::ptrdiff_t>(firstOutputs[i]));
  }
  for (const size_t i : kinds[2]) {
    const PackedItems added = results[i].sequence->packed(anchor);
    results[i] = Sequence{carried[i].sequence->packed(anchor).followedBy(added)};
  }
  return results;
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
  const auto itemsAt = [&](size_t input) -> const std::vector<Value>& {
    const auto* list = node.sequence(input).as<ListedItems>();
    require(list != nullptr, "a sequence of unknown length is not supported");
    return list->items;
  };
  std::vector<ListedItems> lists(body.outputs.size());
  for (size_t item = 0; item < itemsAt(0).size(); ++item) {
    std::vector<Binding> arguments;
    for (size_t i = 0; i < node.inputCount(); ++i) {
      const Value shared = node.binding(i).value;
      require(shared || itemsAt(i).size() == itemsAt(0).size(), "expected sequences of one length");
      arguments.emplace_back(shared ? shared : itemsAt(i)[item]);
    }
    const std::vector<Binding> results = node.scope().inlineSubgraph(body, arguments);
    for (size_t i = 0; i < results.size(); ++i) lists[i].items.push_back(tensorOf(results[i]));
  }
  std::vector<Binding> outputs;
  outputs.reserve(lists.size());
  for (const ListedItems& list : lists) outputs.emplace_back(Sequence{list});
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
    {"If", 1, branch},
    {"Loop", 1, loop,
     "Unrolled if it has sequences and a constant count; otherwise carried tensors keep their "
     "rank."},
    {"Scan", 9, scan, "From opset 9."},
    {"SequenceMap", 17, mapSequence, "Sequences of known length."},
};

}  // namespace

OpRows controlOps() { return kControlRows; }

}  // namespace saker::onnx
