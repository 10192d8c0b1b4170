// Connects a Caffe network's layers and names their tensors.
#include "caffe/caffe.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "caffe/layers.hpp"
#include "caffe/model_files.hpp"

namespace saker::caffe {
namespace {

using Definitions = std::vector<const Settings*>;

bool servesInference(const Settings* layer) {
  const auto coversTest = [](const Settings* rule) { return rule->word("phase", "") != "TRAIN"; };
  const auto namesTest = [](const Settings* rule) { return rule->word("phase", "") == "TEST"; };
  const Definitions included = layer->groups("include");
  return (included.empty() || std::ranges::any_of(included, coversTest)) &&
         std::ranges::none_of(layer->groups("exclude"), namesTest);
}

Definitions inferenceLayers(const Settings& net) {
  Definitions layers = net.groups(net.has("layer") ? "layer" : "layers");
  std::erase_if(layers, std::not_fn(servesInference));
  require(!layers.empty(), "the .prototxt has no layers");
  UnsupportedLayers unsupported;
  for (const Settings* layer : layers) {
    const auto where = [&] { return text("layer '", layer->word("name", ""), "'"); };
    const std::string type = withContext(where, [&] { return layer->word("type"); });
    if (type != "Input" && findLayerKind(type) == nullptr) unsupported.add(type, where());
  }
  unsupported.failIfAny("Caffe layers");
  return layers;
}

std::vector<Shape> shapesOf(const Definitions& groups) {
  std::vector<Shape> shapes;
  for (const Settings* group : groups) shapes.push_back(group->integers("dim"));
  return shapes;
}

// Of the inputs that are declared outside any layer.
std::vector<Shape> netInputShapes(const Settings& net) {
  std::vector<Shape> shapes = shapesOf(net.groups("input_shape"));
  const Ints sizes = net.integers("input_dim");
  require(sizes.size() % 4 == 0, "expected 4 input_dim values an input, found ", sizes.size());
  for (auto first = sizes.begin(); first != sizes.end(); first += 4) {
    shapes.emplace_back(first, first + 4);
  }
  return shapes;
}

class Importer {
 public:
  Importer(Graph& graph, Blobs blobs) : build_(graph), blobs_(std::move(blobs)) {}

  void run(const Settings& net) {
    const Definitions layers = inferenceLayers(net);
    addInputs(net.words("input"), netInputShapes(net));
    for (const Settings* layer : layers) {
      withContext(
          [&] { return text("layer '", layer->word("name", ""), "' (", layer->word("type"), ")"); },
          [&] { addLayer(*layer); });
    }
    const Graph& graph = build_.graph();
    for (LayerId id = 0; id < std::ssize(graph.layers); ++id) {
      const std::vector<std::string>& outputs = graph.layers[id].outputs;
      if (!readLayers_.contains(id) && !outputs.empty()) build_.addOutput(outputs.front());
    }
    // A top that no layer is named after stands for the last value written to it.
    build_.setLayers({});
    for (const auto& [name, top] : tops_) {
      if (!graph.tensors.contains(name)) build_.nameTensor(name, top.value);
    }
  }

 private:
  struct Top {
    ValueId value = kNoValue;
    std::optional<LayerId> writer;
  };

  void addInputs(const std::vector<std::string>& names, const std::vector<Shape>& shapes) {
    for (size_t i = 0; i < names.size(); ++i) {
      require(!build_.graph().tensors.contains(names[i]), "two inputs are named '", names[i], "'");
      Shape shape(names[i] == "im_info" ? 2 : 4, kUnknown);
      if (i < shapes.size() || shapes.size() == 1) shape = shapes[std::min(i, shapes.size() - 1)];
      for (int64_t& size : shape) size = size > 0 ? size : kUnknown;
      tops_[names[i]] = {build_.addInput(names[i], DType::Float32, shape)};
    }
  }

  ValueId read(const std::string& bottom) {
    const auto found = tops_.find(bottom);
    require(found != tops_.end(), "no input or earlier layer writes the bottom '", bottom, "'");
    if (found->second.writer) readLayers_.insert(*found->second.writer);
    return found->second.value;
  }

  std::string unusedName(const std::string& wanted) {
    std::string name = wanted;
    while (build_.graph().tensors.contains(name)) name = text(wanted, "_", ++repeats_[wanted]);
    return name;
  }

  void addLayer(const Settings& definition) {
    const std::vector<std::string> tops = definition.words("top");
    Layer layer{build_, definition.groupsMerged("_param"), {}, tops.size()};
    const LayerKind* kind = findLayerKind(definition.word("type"));
    if (kind == nullptr) return addInputs(tops, shapesOf(layer.settings.groups("shape")));

    for (const std::string& bottom : definition.words("bottom"))
      layer.inputs.push_back(read(bottom));
    const std::string givenName = definition.word("name", tops.empty() ? "" : tops.front());
    layer.blobs = blobs_[givenName];
    const std::string name = unusedName(givenName);
    const LayerId id = build_.beginLayer(name, std::string(kind->type));
    const Values outputs = kind->lower(layer);
    require(tops.size() <= outputs.size(), "expected at most ", outputs.size(), " tops, found ",
            tops.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      build_.nameTensor(i == 0 ? name : unusedName(text(name, ".", i)), outputs[i]);
      if (i < tops.size()) tops_[tops[i]] = {outputs[i], id};
    }
  }

  Composer build_;
  Blobs blobs_;
  std::map<std::string, Top> tops_;
  std::set<LayerId> readLayers_;
  std::map<std::string, int> repeats_;  // of each name
};

}  // namespace
}  // namespace saker::caffe

namespace saker {

Graph importCaffe(std::string_view prototxt, std::string_view weights) {
  const Settings net = caffe::readPrototxt(prototxt);
  Graph graph;
  caffe::Importer(graph, caffe::readBlobs(weights)).run(net);
  return graph;
}

}  // namespace saker
