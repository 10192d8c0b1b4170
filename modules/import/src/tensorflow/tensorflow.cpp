// Turns a TensorFlow graph into ours: its inputs, then node after node.
#include "tensorflow/tensorflow.hpp"

#include <algorithm>
#include <set>

#include "layers/custom_types.hpp"
#include "scratch_names.hpp"
#include "tensorflow/lowering.hpp"
#include "tensorflow/structure.hpp"

namespace saker::tensorflow {
namespace {

// What the nodes that read an input say of it.
struct Use {
  int rank = 0;
  bool channelsFirst = false;
};

std::optional<Use> useBy(const NodeDef& reader, const Wiring& wiring) {
  if (const Ints strides = reader.attributes.integers("strides"); !strides.empty()) {
    return Use{rankOf(strides), isChannelsFirst(reader)};
  }
  if (reader.op == "MatMul") return Use{2};
  if (reader.op != "Transpose" || reader.inputs.size() != 2) return std::nullopt;
  const HostTensor& order = wiring.origin(reader.inputs[1]).value;
  if (!order) return std::nullopt;
  const int rank = rankOf(order.toInts());
  return Use{rank, isImageRank(rank) && order.toInts() == toChannelsLast(rank)};
}

// Looks past the usual preprocessing.
std::optional<Use> firstUse(const NodeDef& input, const Wiring& wiring) {
  std::vector<const NodeDef*> reached{&input};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const NodeDef* reader : wiring.readers(*reached[next])) {
      if (reader->inputs[0].node != reached[next]->name) continue;
      if (const std::optional<Use> use = useBy(*reader, wiring)) return use;
      const bool keepsAxes =
          reader->op.starts_with("FusedBatchNorm") ||
          isOneOf(reader->op, {"Identity", "Cast", "Add", "AddV2", "BiasAdd", "Sub", "Mul",
                               "RealDiv", "Pad", "MirrorPad", "SpaceToBatchND", "ConcatV2"});
      if (keepsAxes && reader != reached.back()) reached.push_back(reader);
    }
  }
  return std::nullopt;
}

// As in cv::dnn, the layer sees images as NCHW, and constant inputs as its blobs.
Operands lowerCustomNode(const Call& call, const std::string& type, size_t outputsRead) {
  Translator& build = call.build;
  LayerDefinition definition{call.node.name, type, call.attributes.lists()};
  Values inputs;
  bool moved = false;
  for (const Operand input : call.inputs) {
    if (!build.constantOf(input.value)) {
      moved |= input.moved;
      inputs.push_back(input.value);
    } else {
      const bool isImage = build.rank(input.value) == 4;
      definition.blobs.push_back(
          build.constantOf(isImage ? build.moved(input) : build.plain(input)));
    }
  }
  Operands outputs;
  for (const ValueId value :
       addCustomLayer(build, makeCustomLayer(definition), inputs, outputsRead)) {
    outputs.push_back({value, moved && isImageRank(build.rank(value))});
  }
  return outputs;
}

std::string tensorNameOf(const Source& source) {
  return source.output == 0 ? source.node : text(source.node, ":", source.output);
}

class Importer {
 public:
  Importer(Graph& graph, Schedule scheduled)
      : schedule_(std::move(scheduled)),
        wiring_(schedule_.nodes),
        channelsFirstGraph_(std::ranges::any_of(schedule_.nodes, isChannelsFirst)),
        build_(graph, channelsFirstGraph_) {}

  void run() {
    for (const NodeDef& node : schedule_.nodes) {
      withContext([&] { return node.describe(); },
                  [&] { node.op == "Placeholder" ? addInput(node) : addNode(node); });
    }
    for (const std::string& name : schedule_.outputs) build_.addOutput(name);
    build_.dropUnusedConstants();
  }

 private:
  void addInput(const NodeDef& node) {
    const std::optional<Use> use = firstUse(node, wiring_);
    // Old graphs write the shape of a scalar for one that they do not know.
    const bool isDeclared = node.shape && !(node.shape->empty() && use);
    Shape shape = isDeclared ? *node.shape : Shape(use ? use->rank : 4, kUnknown);
    const bool moved =
        isImageRank(rankOf(shape)) && !(use ? use->channelsFirst : channelsFirstGraph_);
    if (moved) shape = permuted(shape, toChannelsFirst(rankOf(shape)));
    // Text graphs compute on 8-bit images with no Cast, and blobs are float anyway.
    const DType type = typeAttribute(node, "dtype", DType::Float32);
    const ValueId value =
        build_.addInput(node.name, type == DType::UInt8 ? DType::Float32 : type, shape);
    (*results_)[node.name] = {{value, moved}};
  }

  Operand read(const Source& source) const {
    const Operands& outputs = results_->at(source.node);
    require(source.output < outputs.size(), "output ", source.output, " of '", source.node,
            "' is unsupported or does not exist");
    return outputs[source.output];
  }

  void addNode(const NodeDef& node) {
    firstNodeOfLayer_ = build_.graph().nodes.size();
    Call call{build_, node, node.attributes};
    for (const Source& source : node.inputs) call.inputs.push_back(read(source));
    const bool isConst = node.op == "Const";
    if (const std::string type = isConst ? "" : customTypeFor(node.op); !type.empty()) {
      build_.beginLayer(node.name, type);
      return finishLayer(call, lowerCustomNode(call, type, outputsRead(node)));
    }
    require(findOpKind(node.op) != nullptr, "its custom layer type is no longer registered");
    const OpKind& kind = *findOpKind(node.op);
    const auto isConstant = [&](Operand input) { return build_.constantOf(input.value); };
    const bool holdsWeights = isConst || node.op == "Dequantize" ||
                              (kind.layerType == "Identity" && isConstant(call.input(0)));
    if (holdsWeights) {
      (*results_)[node.name] = kind.lower(call);
      return;
    }
    build_.beginLayer(node.name, std::string(kind.layerType));
    finishLayer(call, kind.lower(call));
  }

  size_t outputsRead(const NodeDef& node) const {
    size_t count = 0;
    for (const NodeDef* reader : wiring_.readers(node)) {
      for (const Source& source : reader->inputs) {
        if (source.node == node.name) count = std::max(count, source.output + 1);
      }
    }
    constexpr size_t kMostOutputs = 1024;
    require(count <= kMostOutputs, "its output ", count - 1, " is read, but does not exist");
    return count;
  }

  void finishLayer(const Call& call, const Operands& outputs) {
    const NodeDef& node = call.node;
    const Graph& graph = build_.graph();
    std::vector<std::string> tensors;
    Values candidates;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string name = tensorNameOf(node.inputs[i]);
      if (graph.tensors.contains(name)) tensors.push_back(name);
      candidates.push_back(call.inputs[i].value);
    }
    // cv::dnn has the mean and the variance first.
    if (node.op.starts_with("FusedBatchNorm") && candidates.size() == 5) {
      std::rotate(candidates.begin() + 1, candidates.begin() + 3, candidates.end());
    }
    // Kernels and matrices are read in another order of axes than the file's.
    std::set<ValueId> listed(candidates.begin(), candidates.end());
    for (const Node& added : std::span(graph.nodes).subspan(firstNodeOfLayer_)) {
      for (const ValueId input : added.inputs) {
        const bool isReordered = input != kNoValue && build_.constantOf(input).rank() >= 2;
        if (isReordered && listed.insert(input).second) candidates.push_back(input);
      }
    }
    build_.noteLayerInputs(std::move(tensors), candidates);
    for (size_t i = 0; i < outputs.size(); ++i) {
      build_.nameTensor(tensorNameOf({node.name, i}), outputs[i].value);
    }
    (*results_)[node.name] = outputs;
  }

  Schedule schedule_;
  Wiring wiring_;
  bool channelsFirstGraph_;
  Translator build_;
  ScratchByName<Operands> results_;
  size_t firstNodeOfLayer_ = 0;
};

NodeDefs readNodes(std::string_view frozenGraph, std::string_view textGraph) {
  if (frozenGraph.starts_with("\x08\x01\x12")) refuseSavedModel();
  if (frozenGraph.starts_with("\x89HDF") || frozenGraph.starts_with("PK\x03\x04")) {
    refuseKerasModel();
  }
  if (textGraph.empty()) return readFrozenGraph(frozenGraph, true);
  NodeDefs nodes = readTextGraph(textGraph);
  if (frozenGraph.empty()) return nodes;
  return withConstantsFrom(std::move(nodes), readFrozenGraph(frozenGraph, false));
}

}  // namespace
}  // namespace saker::tensorflow

namespace saker {

Graph importTensorFlow(std::string_view frozenGraph, std::string_view textGraph) {
  Graph graph;
  tensorflow::Importer(graph, tensorflow::schedule(tensorflow::readNodes(frozenGraph, textGraph)))
      .run();
  return graph;
}

void refuseSavedModel() {
  fail(
      "this is a TensorFlow SavedModel, which Saker does not read; convert it with `python -m "
      "tf2onnx.convert --saved-model FOLDER --output model.onnx`, or freeze it with "
      "convert_variables_to_constants_v2");
}

void refuseKerasModel() {
  fail(
      "this is a Keras model, which Saker does not read; write it as a SavedModel with "
      "`model.export(FOLDER)` and convert that with `python -m tf2onnx.convert --saved-model "
      "FOLDER "
      "--output model.onnx`, or freeze it with convert_variables_to_constants_v2");
}

}  // namespace saker
