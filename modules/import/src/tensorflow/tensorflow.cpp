// Turns a TensorFlow graph into ours: its inputs, then node after node.
#include "tensorflow/tensorflow.hpp"

#include <algorithm>
#include <set>

#include "layers/custom_types.hpp"
#include "scratch_names.hpp"
#include "tensorflow/functions.hpp"
#include "tensorflow/inputs.hpp"
#include "tensorflow/lowering.hpp"
#include "tensorflow/structure.hpp"

namespace saker::tensorflow {
namespace {

// As in cv::dnn, the layer sees images as NCHW, and constant inputs as its blobs.
Operands lowerCustomNode(const Call& call, const std::string& type, size_t outputsRead) {
  Translator& build = call.build;
  LayerDefinition definition{call.node.name, type, call.attributes.lists()};
  Values inputs;
  bool moved = false;
  for (const Operand input : call.inputs) {
    const bool isImage = build.rank(input.value) == 4;
    if (!build.constantOf(input.value)) {
      moved |= input.moved;
      inputs.push_back(input.value);
    } else {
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

// The rank for inputs of which the graph tells none. Absent leaves it to the caller's tensor.
using RankGuess = std::optional<int>;
constexpr int kUsualRank = 4;

class Importer {
 public:
  Importer(Graph& graph, const Schedule& scheduled, const Wiring& wiring, RankGuess guess)
      : schedule_(scheduled),
        wiring_(wiring),
        guess_(guess),
        channelsFirstGraph_(std::ranges::any_of(schedule_.nodes, isChannelsFirst)),
        build_(graph, channelsFirstGraph_) {}

  void run() {
    for (const NodeDef& node : schedule_.nodes) {
      withContext([&] { return node.describe(); },
                  [&] { node.op == "Placeholder" ? addInput(node) : addNode(node); });
    }
    for (const std::string& name : schedule_.outputs) build_.addOutput(name);
    build_.forgetAssumedShapes();
    build_.dropUnusedConstants();
  }

 private:
  void addInput(const NodeDef& node) {
    auto [shape, channelsFirst] = formOfInput(node, schedule_.nodes, wiring_);
    if (!shape && guess_) shape = Shape(*guess_, kUnknown);
    const bool moved =
        shape && isImageRank(rankOf(*shape)) && !channelsFirst.value_or(channelsFirstGraph_);
    if (moved) shape = permuted(*shape, toChannelsFirst(rankOf(*shape)));
    // Text graphs compute on 8-bit images with no Cast, and blobs are float anyway.
    const DType type = typeAttribute(node, "dtype", DType::Float32);
    const ValueId value =
        build_.addInput(node.name, type == DType::UInt8 ? DType::Float32 : type, shape);
    build_.setLayers({});
    (*results_)[node.name] = {{shape ? value : build_.plainIfImage(value), moved}};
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
      require(!node.isInner || findOpKind(node.op) != nullptr,
              "a custom layer inside a function is unsupported");
      build_.beginLayer(node.name, type);
      return finishLayer(call, lowerCustomNode(call, type, outputsRead(node)), true);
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

  void finishLayer(const Call& call, const Operands& outputs, bool isCustom = false) {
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
      const ValueId value = outputs[i].value;
      const bool isSettled = build_.info(value).shape || isCustom;
      build_.nameTensor(tensorNameOf({node.name, i}),
                        isSettled ? value : build_.movedIfImage(value));
    }
    (*results_)[node.name] = outputs;
  }

  const Schedule& schedule_;
  const Wiring& wiring_;
  RankGuess guess_;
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
  if (textGraph.empty()) return withFunctionsInlined(readFrozenGraph(frozenGraph, true));
  GraphDef graph = readTextGraph(textGraph);
  if (!frozenGraph.empty()) {
    GraphDef frozen = readFrozenGraph(frozenGraph, false);
    graph.nodes = withConstantsFrom(std::move(graph.nodes), std::move(frozen.nodes));
    graph.functions.merge(frozen.functions);
  }
  return withFunctionsInlined(std::move(graph));
}

// In the order to try them. Empty if the graph tells the rank of every input that it reads.
std::vector<RankGuess> rankGuesses(const NodeDefs& nodes, const Wiring& wiring) {
  const auto open = std::ranges::find_if(nodes, [&](const NodeDef& node) {
    return node.op == "Placeholder" && !wiring.readers(node).empty() &&
           !withContext([&] { return node.describe(); },
                        [&] { return formOfInput(node, nodes, wiring).shape; });
  });
  if (open == nodes.end()) return {};
  std::vector<RankGuess> guesses{std::nullopt};
  for (const int rank : {open->likelyRank.value_or(kUsualRank), kUsualRank, 3, 2}) {
    if (std::ranges::count(guesses, rank) == 0) guesses.emplace_back(rank);
  }
  return guesses;
}

// Many ops need the rank of what they read. Where such an op reads an input of open rank, that
// input gets the first rank that the graph fits.
Graph translate(Schedule scheduled) {
  const Wiring wiring(scheduled.nodes);
  const auto with = [&](RankGuess guess) {
    Graph graph;
    Importer(graph, scheduled, wiring, guess).run();
    return graph;
  };
  std::string usualError;
  for (const RankGuess guess : rankGuesses(scheduled.nodes, wiring)) {
    try {
      return with(guess);
    } catch (const std::exception& error) {
      if (guess == kUsualRank) usualError = error.what();
    }
  }
  require(usualError.empty(), usualError);
  return with(kUsualRank);
}

}  // namespace
}  // namespace saker::tensorflow

namespace saker {

Graph importTensorFlow(std::string_view frozenGraph, std::string_view textGraph) {
  return tensorflow::translate(tensorflow::schedule(tensorflow::readNodes(frozenGraph, textGraph)));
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
