// Turns a TFLite model into a graph: its inputs, then a layer for each op.
#include "tflite/tflite.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/import_budget.hpp"
#include "core/limits.hpp"
#include "layers/custom_types.hpp"
#include "tflite/ports.hpp"
#include "tflite/scope.hpp"

namespace saker::tflite {
namespace {

std::string describeOp(const OperatorDef& op, const std::string& name) {
  return text("layer '", name, "' (", op.type, ")");
}

// Other subgraphs, as those of further signatures, are not read.
void requireSupportedOps(const std::vector<Subgraph>& subgraphs) {
  UnsupportedLayers unsupported;
  std::vector<size_t> reached{0};
  std::set<size_t> seen;
  constexpr int kMostListed = 1000;
  int listed = 0;
  for (size_t next = 0; next < reached.size(); ++next) {
    const Subgraph& graph = subgraphs[reached[next]];
    for (const OperatorDef& op : graph.operators) {
      if (op.decomposition) {
        if (seen.insert(*op.decomposition).second) reached.push_back(*op.decomposition);
      } else if (findRow(op) == nullptr && customTypeFor(op.type).empty() &&
                 listed++ < kMostListed) {
        const std::string name = op.outputs.empty() ? "" : graph.tensors[op.outputs[0]].name;
        unsupported.add(op.type, text(op.isCustom ? "a custom op, " : "", "layer '", name, "'"));
      }
    }
  }
  unsupported.failIfAny("ops");
}

bool sharesGrid(const TensorDef& first, const TensorDef& second) {
  return first.scales == second.scales && first.zeroPoints == second.zeroPoints &&
         first.type() == second.type();
}

// As in cv::dnn, the layer sees images as NCHW, and constant inputs as its blobs.
Operands lowerCustomOp(const Call& call, const std::string& name, const std::string& type) {
  Translator& build = call.build;
  const Settings options = call.op.isCustom ? namedOptions(call.op.customOptions) : call.options;
  LayerDefinition definition{name, type, options.lists()};
  Values inputs;
  for (const Operand input : call.inputs) {
    const ValueId value = build.rank(input.value) == 4 ? build.moved(input) : build.plain(input);
    if (const HostTensor known = build.constantOf(value)) {
      definition.blobs.push_back(known);
    } else {
      inputs.push_back(value);
    }
  }
  Operands results;
  for (const ValueId value :
       addCustomLayer(build, makeCustomLayer(definition), inputs, call.op.outputs.size())) {
    results.push_back({value, build.rank(value) == 4});
  }
  results.resize(call.op.outputs.size());
  return results;
}

class Importer {
 public:
  // The translator moves an axis only for an op on images, as many tensors of four axes are none.
  Importer(Graph& graph, const std::vector<Subgraph>& subgraphs)
      : subgraphs_(subgraphs),
        main_(subgraphs[0]),
        ports_(main_),
        build_(graph, true),
        scope_(build_, main_) {}

  void run() {
    require(!main_.outputs.empty(), "the model has no output");
    for (const int64_t input : main_.inputs) {
      withContext([&] { return text("input '", ports_.name(input), "'"); },
                  [&] { addInput(input); });
    }
    for (const OperatorDef& op : main_.operators) {
      require(!op.outputs.empty(), "an op of the type ", op.type, " has no output");
      withContext([&] { return describeOp(op, ports_.name(op.outputs[0])); },
                  [&] { addLayer(op); });
    }
    for (const int64_t output : main_.outputs) {
      withContext([&] { return text("output '", ports_.name(output), "'"); },
                  [&] { addOutput(output); });
    }
    build_.dropUnusedConstants();
  }

  void noteScales(std::map<std::string, std::string>& metadata) const {
    for (const Ints* list : {&main_.inputs, &main_.outputs}) {
      for (const int64_t index : *list) {
        const TensorDef& tensor = main_.tensors[index];
        if (!tensor.isQuantized()) continue;
        char digits[32];
        metadata[ports_.name(index) + ".scale"] = {
            digits, std::to_chars(digits, std::end(digits), tensor.scales[0]).ptr};
        metadata[ports_.name(index) + ".zero_point"] = text(tensor.zeroPoints[0]);
      }
    }
  }

 private:
  void addInput(int64_t index) {
    const TensorDef& tensor = main_.tensors[index];
    const int rank = rankOf(tensor.openShape);
    const bool moved = ports_.isMoved(index, rank);
    const Shape shape =
        moved ? permuted(tensor.openShape, toChannelsFirst(rank)) : tensor.openShape;
    scope_.setStored(index, {build_.addInput(ports_.name(index), tensor.type(), shape), moved});
  }

  void addOutput(int64_t index) {
    if (withinDetections_.contains(index)) return;
    const std::string& name = ports_.name(index);
    if (!build_.graph().tensors.contains(name)) {
      build_.beginLayer(name, "Const");
      nameResult(index, name);
    }
    build_.addOutput(name);
  }

  void nameResult(int64_t index, const std::string& name) {
    const Operand result = scope_.stored(index);
    const bool moved =
        build_.info(result.value).shape && ports_.isMoved(index, build_.rank(result.value));
    build_.nameTensor(name, moved ? build_.moved(result) : build_.plain(result),
                      main_.tensors[index].type());
  }

  bool onlyUnpacksWeights(const OperatorDef& op) const {
    const OpRow* row = findRow(op);
    return row != nullptr && row->numbers == Numbers::Converts && op.inputs.size() == 1 &&
           !build_.graph().tensors.contains(ports_.name(op.inputs[0]));
  }

  void addLayer(const OperatorDef& op) {
    const std::string& name = ports_.name(op.outputs[0]);
    if (onlyUnpacksWeights(op)) return lower(op, name, scope_, 0);
    const Graph& graph = build_.graph();
    const size_t firstNode = graph.nodes.size();
    std::string type = customTypeFor(op.type);
    if (type.empty()) type = op.decomposition ? "Composite" : findRow(op)->layerType;
    build_.beginLayer(name, type);
    lower(op, name, scope_, 0);

    std::vector<std::string> read;
    for (const int64_t input : op.inputs) {
      if (graph.tensors.contains(ports_.name(input))) read.push_back(ports_.name(input));
    }
    // Kernels and matrices are read in another order of axes than the file's.
    Values weights;
    std::set<ValueId> listed;
    for (const Node& node : std::span(graph.nodes).subspan(firstNode)) {
      for (const ValueId input : node.inputs) {
        const bool isWeights = input != kNoValue && build_.constantOf(input).rank() > 0;
        if (isWeights && listed.insert(input).second) weights.push_back(input);
      }
    }
    build_.noteLayerInputs(std::move(read), weights);
    if (endsInDetections(op)) return nameDetections(op);
    for (const int64_t output : op.outputs) nameResult(output, ports_.name(output));
  }

  bool endsInDetections(const OperatorDef& op) const {
    const auto isOutput = [&](int64_t tensor) { return std::ranges::count(main_.outputs, tensor); };
    return op.isCustom && op.type == kDetectionPostProcess && customTypeFor(op.type).empty() &&
           std::ranges::all_of(op.outputs, isOutput);
  }

  // As in cv::dnn, one table under the first one's name stands for the four outputs.
  void nameDetections(const OperatorDef& op) {
    const std::string& name = ports_.name(op.outputs[0]);
    Operands results;
    for (const int64_t output : op.outputs) results.push_back(scope_.real(output));
    build_.nameTensor(name, asDetectionRows(build_, results));
    nameResult(op.outputs[0], name + "/boxes");
    for (const int64_t output : std::span(op.outputs).subspan(1)) {
      nameResult(output, ports_.name(output));
      withinDetections_.insert(output);
    }
  }

  void lower(const OperatorDef& op, const std::string& name, Scope& scope, int depth) {
    require(++loweredOps_ <= limits::kNodes, "the model has more than ", limits::kNodes, " ops");
    require(!op.outputs.empty(), "expected an output");
    ImportBudget::spend((op.inputs.size() + op.outputs.size()) * sizeof(TensorInfo));
    const std::string customType = customTypeFor(op.type);
    const OpRow* row = customType.empty() ? findRow(op) : nullptr;
    const Numbers numbers = row != nullptr ? row->numbers : Numbers::Computes;
    Call call{build_, scope.graph(), op, builtinOptions(op)};
    for (const int64_t input : op.inputs) {
      require(input != kNoTensor, "input ", call.inputs.size(), " is missing");
      ImportBudget::spend(scope.graph().tensors[input].name.size());
      call.inputs.push_back(numbers == Numbers::Ignores ? scope.stored(input) : scope.real(input));
    }
    require(row != nullptr || op.decomposition || !customType.empty(),
            "its custom layer type is no longer registered");
    const Operands results = row != nullptr     ? row->lower(call)
                             : op.decomposition ? inlined(call, name, depth)
                                                : lowerCustomOp(call, name, customType);
    require(results.size() == op.outputs.size(), "expected ", results.size(), " outputs, found ",
            op.outputs.size());
    const bool keepsValues = (numbers == Numbers::Picks || numbers == Numbers::Converts) &&
                             call.options.integer("activation", 0) == 0;
    for (size_t i = 0; i < results.size(); ++i) {
      if (numbers == Numbers::Ignores) {
        scope.setStored(op.outputs[i], results[i]);
      } else {
        scope.setReal(op.outputs[i], results[i],
                      keepsValues && sharesGrid(call.inputTensor(0), call.outputTensor(i)));
      }
    }
  }

  // A composite op brings a subgraph of plain ops with the same meaning.
  Operands inlined(const Call& call, const std::string& name, int depth) {
    require(depth < limits::kNesting, "composite ops are nested more than ", limits::kNesting,
            " deep");
    const Subgraph& body = subgraphs_[*call.op.decomposition];
    require(body.inputs.size() == call.inputs.size(), "expected ", body.inputs.size(),
            " inputs, found ", call.inputs.size());
    Scope scope(build_, body);
    for (size_t i = 0; i < body.inputs.size(); ++i) scope.setReal(body.inputs[i], call.inputs[i]);
    for (const OperatorDef& op : body.operators) {
      const auto run = [&] { lower(op, name, scope, depth + 1); };
      op.decomposition ? run() : withContext([&] { return text("its ", op.type); }, run);
    }
    Operands results;
    for (const int64_t output : body.outputs) results.push_back(scope.real(output));
    return results;
  }

  const std::vector<Subgraph>& subgraphs_;
  const Subgraph& main_;
  Ports ports_;
  Translator build_;
  Scope scope_;
  std::set<int64_t> withinDetections_;
  int64_t loweredOps_ = 0;
};

}  // namespace
}  // namespace saker::tflite

namespace saker {

Graph importTfLite(std::string_view bytes, std::map<std::string, std::string>* metadata) {
  // FlatBuffers are read in place, and a caller's buffer may start anywhere.
  const bool isAligned = reinterpret_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) == 0;
  const std::string copy(isAligned ? std::string_view() : bytes);
  const std::vector<tflite::Subgraph> subgraphs = tflite::readSubgraphs(isAligned ? bytes : copy);
  tflite::requireSupportedOps(subgraphs);
  Graph graph;
  tflite::Importer importer(graph, subgraphs);
  importer.run();
  if (metadata != nullptr) importer.noteScales(*metadata);
  return graph;
}

}  // namespace saker
