// Connects a Caffe network's layers and names their tensors.
#include "caffe/caffe.hpp"

#include <algorithm>
#include <set>

#include "caffe/layers.hpp"
#include "caffe/model_files.hpp"
#include "opencv/layer_types.hpp"

namespace saker::caffe {
namespace {

using Definitions = std::vector<const Settings*>;

// Fields for training, for the choice of Caffe's kernels and for files that it writes; and those
// that repeat what the weights or other fields say.
constexpr std::string_view kFieldsWithoutEffect =
    "backward_math backward_type bias_filler blob_share_mode blobs_lr channel_shared "
    "conv_algos_override cudnn_convolution_algo_seeker cudnn_math_override debug dropout_ratio "
    "engine filler flip force_nd_im2col forward_math forward_type group_by_classes loss_param "
    "loss_weight moving_average_fraction num_axes offset param phase propagate_down "
    "reshape_every_iter save_file save_output_param scale_filler stable_prod_grad transform_param "
    "visualize "
    "visualize_threshold weight_decay weight_filler";
constexpr std::string_view kNetFieldsWithoutEffect =
    "debug_info default_backward_math default_backward_type default_forward_math "
    "default_forward_type engine force_backward global_grad_scale layer layers name state";

// Whether a rule of `include` or `exclude` holds for a network in the TEST phase.
bool holdsAtInference(const Settings& rule, const Settings& net) {
  const Definitions states = net.groups("state");
  const Settings state = states.empty() ? Settings() : *states.back();
  std::vector<std::string> stages = state.words("stage");
  // Caffe takes the stages from its caller, and this is the usual name of the one for inference.
  if (stages.empty()) stages = {"deploy"};
  const auto isOn = [&](const std::string& stage) { return std::ranges::count(stages, stage) > 0; };
  const int64_t level = state.integer("level", 0);
  const std::string phase = rule.word("phase", "TEST");
  const bool conditions[] = {
      phase != "TRAIN" && phase != "0", rule.integer("min_level", level) <= level,
      rule.integer("max_level", level) >= level, std::ranges::all_of(rule.words("stage"), isOn),
      std::ranges::none_of(rule.words("not_stage"), isOn)};
  rule.requireAllRead("");
  return std::ranges::count(conditions, false) == 0;
}

bool servesInference(const Settings& layer, const Settings& net) {
  const auto holding = [&](std::string_view key) {
    return std::ranges::count_if(
        layer.groups(key), [&](const Settings* rule) { return holdsAtInference(*rule, net); });
  };
  return holding("exclude") == 0 && (!layer.has("include") || holding("include") > 0);
}

// cv::dnn lets a .prototxt name its own types too. Those left out here mean something else in Caffe
// and its forks, or take no bottom.
const LayerKind* findOpenCvKind(std::string_view type) {
  const bool isOther = type == "Const" || type == "LSTM" || type == "Region";
  return isOther || findLayerKind(type) != nullptr ? nullptr : opencv::findBuiltInKind(type);
}

const LayerKind* findKind(std::string_view type) {
  const LayerKind* kind = findLayerKind(type);
  return kind != nullptr ? kind : findOpenCvKind(type);
}

// The others may bear the name of a layer that does.
bool takesBlobs(const Layer& layer, std::string_view type) {
  if (type == "Scale" || type == "Bias") {
    return layer.inputs.size() == 1 || layer.settings.flag("bias_term");
  }
  constexpr std::string_view kLearned[] = {"BatchNorm",
                                           "ChannelsPReLU",
                                           "Convolution",
                                           "ConvolutionDepthwise",
                                           "DataAugmentation",
                                           "Deconvolution",
                                           "DepthwiseConvolution",
                                           "Gemm",
                                           "GroupNormalization",
                                           "InnerProduct",
                                           "InstanceNormalization",
                                           "LayerNormalization",
                                           "MatMul",
                                           "Normalize",
                                           "NormalizeBBox",
                                           "PReLU",
                                           "Shift"};
  return std::ranges::count(kLearned, type) > 0;
}

Definitions inferenceLayers(const Settings& net) {
  Definitions layers = net.groups(net.has("layer") ? "layer" : "layers");
  require(!net.has("layer") || !net.has("layers"), "the .prototxt has both layer and layers");
  std::erase_if(layers, [&](const Settings* layer) {
    return withContext([&] { return text("layer '", layer->word("name", ""), "'"); },
                       [&] { return !servesInference(*layer, net); });
  });
  require(!layers.empty(), "the .prototxt has no layers");
  UnsupportedLayers unsupported;
  for (const Settings* layer : layers) {
    const auto where = [&] { return text("layer '", layer->word("name", ""), "'"); };
    const std::string type = withContext(where, [&] { return layer->word("type"); });
    if (type != "Input" && findKind(type) == nullptr && !findCustomType(type)) {
      unsupported.add(type, where());
    }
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

// Of a convolution's kernels or a scale's factors, where the settings and the input tell it.
std::optional<Shape> impliedBlobShape(const Layer& layer, std::string_view type) {
  if (layer.inputs.size() != 1 || layer.build.rank(layer.input()) < 3) return std::nullopt;
  const int64_t channels = layer.build.shape(layer.input())[1];
  if (channels == kUnknown) return std::nullopt;
  const Settings& settings = layer.settings;
  if (type == "Scale" && layer.axis(1) == 1 && settings.integer("num_axes", 1) == 1) {
    return Shape{channels};
  }
  if (type != "Convolution") return std::nullopt;
  Shape shape = perAxis(layer, "kernel_size", "kernel", {});
  shape.insert(shape.begin(),
               {settings.count("num_output"), channels / settings.count("group", 1)});
  return isKnown(shape) ? std::optional(shape) : std::nullopt;
}

class Importer {
 public:
  Importer(Graph& graph, Blobs blobs) : build_(graph), blobs_(std::move(blobs)) {}

  void run(const Settings& net) {
    const Definitions layers = inferenceLayers(net);
    addInputs(net.words("input"), netInputShapes(net));
    net.requireAllRead(kNetFieldsWithoutEffect);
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
    // A network may end in Silence.
    if (graph.outputs.empty() && !graph.layers.empty() && !graph.layers.back().inputs.empty()) {
      build_.addOutput(graph.layers.back().inputs.front());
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
    std::string tensor;
    std::optional<LayerId> writer;
  };

  void addInputs(const std::vector<std::string>& names, const std::vector<Shape>& shapes) {
    for (size_t i = 0; i < names.size(); ++i) {
      require(!build_.graph().tensors.contains(names[i]), "two inputs are named '", names[i], "'");
      Shape shape(names[i] == "im_info" ? 2 : 4, kUnknown);
      if (i < shapes.size() || shapes.size() == 1) shape = shapes[std::min(i, shapes.size() - 1)];
      for (int64_t& size : shape) size = size > 0 ? size : kUnknown;
      tops_[names[i]] = {build_.addInput(names[i], DType::Float32, shape), names[i]};
    }
  }

  const Top& read(const std::string& bottom) {
    const auto found = tops_.find(bottom);
    require(found != tops_.end(), "no input or earlier layer writes the bottom '", bottom, "'");
    if (found->second.writer) readLayers_.insert(*found->second.writer);
    return found->second;
  }

  std::string unusedName(const std::string& wanted) {
    std::string name = wanted;
    while (build_.graph().tensors.contains(name)) name = text(wanted, "_", ++repeats_[wanted]);
    return name;
  }

  // Programs supply the weights of layers that were put on top of a trained model, as OpenCV's
  // colorization sample does. Until then those are an input that is not set, and the bias is 0.
  void awaitWeights(Layer& layer, const std::string& name, std::string_view type) {
    const std::optional<Shape> shape = impliedBlobShape(layer, type);
    if (!shape) return;
    logWarning(
        text("layer '", name, "' has no weights in the .caffemodel; give them with setParam"));
    const ValueId weights =
        build_.addInput(unusedName("the weights of " + name), DType::Float32, shape);
    build_.graph().values[weights].shape = shape;
    layer.blobs = {weights};
    if (layer.settings.flag("bias_term", type == "Convolution")) {
      layer.blobs.push_back(build_.constant(HostTensor::zeros(DType::Float32, {shape->front()})));
    }
  }

  // Layers of one name have their weights in the same order.
  std::vector<HostTensor> nextBlobs(const std::string& name) {
    auto& lists = blobs_[name];
    if (lists.empty()) return {};
    std::vector<HostTensor> blobs = std::move(lists.front());
    lists.pop_front();
    return blobs;
  }

  void addLayer(const Settings& definition) {
    const std::vector<std::string> tops = definition.words("top");
    Layer layer{build_, definition.groupsMerged("_param"), {}, tops.size()};
    std::string type = definition.word("type");
    const std::string givenName = definition.word("name", tops.empty() ? "" : tops.front());
    if (type == "Input") {
      addInputs(tops, shapesOf(layer.settings.groups("shape")));
      return definition.requireAllRead(kFieldsWithoutEffect);
    }
    const LayerKind* kind = findCustomType(type) ? nullptr : findKind(type);
    if (kind != nullptr) type = kind->type;
    if (kind != nullptr && kind == findOpenCvKind(type)) {
      require(definition.has("bottom"), "expected a bottom, found none");
      layer.handBuiltType = kind->type;
    }

    std::vector<std::string> tensorsRead;
    for (const std::string& bottom : definition.words("bottom")) {
      const Top& top = read(bottom);
      layer.inputs.push_back(top.value);
      tensorsRead.push_back(top.tensor);
    }
    const std::string name = unusedName(givenName);
    const LayerId id = build_.beginLayer(name, type);
    Values outputs;
    if (kind == nullptr || findCustomType(type)) {
      const auto custom =
          makeCustomLayer({name, type, layer.settings.lists(), nextBlobs(givenName)});
      outputs = addCustomLayer(build_, custom, layer.inputs, tops.size());
    } else {
      if (takesBlobs(layer, type)) {
        for (const HostTensor& blob : nextBlobs(givenName))
          layer.blobs.push_back(build_.constant(blob));
      }
      if (layer.blobs.empty() && hasReadWeights_) awaitWeights(layer, name, type);
      hasReadWeights_ |= !layer.blobs.empty();
      outputs = kind->lower(layer);
      definition.requireAllRead(kFieldsWithoutEffect);
    }
    build_.graph().layers[id].inputs = std::move(tensorsRead);
    build_.graph().layers[id].weights = layer.blobs;
    require(tops.size() <= outputs.size(), "expected at most ", outputs.size(), " tops, found ",
            tops.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string tensor = i == 0 ? name : unusedName(text(name, ".", i));
      build_.nameTensor(tensor, outputs[i]);
      if (i < tops.size()) tops_[tops[i]] = {outputs[i], tensor, id};
    }
  }

  ImportBuilder build_;
  Blobs blobs_;
  std::map<std::string, Top> tops_;
  std::set<LayerId> readLayers_;
  bool hasReadWeights_ = false;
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
