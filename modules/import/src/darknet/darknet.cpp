// Turns Darknet's sections into a graph, with the layer names that cv::dnn gives them.
#include "darknet/darknet.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "darknet/model_files.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"
#include "import_builder.hpp"

namespace saker::darknet {
namespace {

// What Darknet reads only to train, to draw or to track, and the suppression that its programs do.
constexpr std::string_view kTrainingKeys =
    "absolute angle assisted_excitation beta_nms bias_match bin_output burnin_update class_scale "
    "clip cls_normalizer coord_scale counters_per_class delta_normalizer dets_for_show "
    "dets_for_track dont_update dontsave dot embedding_layer focal_loss grad_centr ignore_thresh "
    "iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps learning_rate log "
    "map mask_scale max max_delta nms_kind noloss noobject_scale obj_normalizer object_scale "
    "objectness_smooth onlyforward random rescore resize rotate show_details sim_thresh smooth "
    "sqrt stopbackward stream stretch stretch_sway sway track_ciou_norm track_history_size "
    "train_only_bn truth_thresh uc_normalizer wait_stream weights_normalization";
constexpr std::string_view kTrainingKeysOfNet =
    "B1 B2 adam adversarial_lr angle aspect attention augment_speed batch blur burn_in center "
    "contrastive contrastive_color contrastive_jit_flip cudnn_half cutmix decay dynamic_minibatch "
    "ema_alpha eps equidistant_point exposure flip gamma gaussian_noise hue inputs "
    "label_smooth_eps learning_rate learning_rate_min letter_box loss_scale max_batches "
    "max_chart_loss max_crop max_ratio min_crop min_ratio mixup momentum mosaic mosaic_bound "
    "notruth num_sigmas_reject_badlabels optimized_memory policy power random resize_step "
    "saturation scale scales seq_scales sequential_subdivisions sgdr_cycle sgdr_mult step steps "
    "subdivisions time_steps track try_fix_nan unsupervised use_cuda_graph "
    "weights_reject_freq workspace_size_limit_MB";

struct Activation {
  std::string_view name;
  std::string_view layerType;
  Function function;
  double a = 0;
  double b = 0;
};

constexpr Activation kActivations[] = {
    {"leaky", "ReLU", Function::LeakyRelu, 0.1},
    {"relu", "ReLU", Function::Relu},
    {"relu6", "ReLU6", Function::Clip, 0, 6},
    {"logistic", "Sigmoid", Function::Sigmoid},
    {"swish", "Swish", Function::Silu},
    {"mish", "Mish", Function::Mish},
    {"tanh", "TanH", Function::Tanh},
    {"elu", "ELU", Function::Elu, 1},
};

const Activation* findActivation(std::string_view name) {
  const auto* found = std::ranges::find(kActivations, name, &Activation::name);
  return found == std::end(kActivations) ? nullptr : found;
}

// Darknet's name for an activation, or else cv::dnn's. Empty if neither is registered.
std::string customActivationType(const std::string& name) {
  if (name == "linear") return {};
  if (findCustomType(name)) return name;
  const Activation* builtIn = findActivation(name);
  return builtIn != nullptr && findCustomType(builtIn->layerType) ? std::string(builtIn->layerType)
                                                                  : std::string();
}

// What a section gives. The weights have no sizes of their own, so these follow the input size in
// the .cfg, though the graph takes any.
struct Features {
  ValueId value = kNoValue;
  int64_t channels = 0;
  std::array<int64_t, 2> nominalSize{};
  std::string name;
  bool isRead = false;
};

class Importer {
 public:
  Importer(Graph& graph, std::string_view weights) : build_(graph), weights_(weights) {}

  void run(const std::vector<Section>& sections) {
    refuseUnsupported(sections);
    for (const Section& section : sections) {
      withContext([&] { return text("[", section.type, "] at line ", section.line); },
                  [&] { outputs_.empty() ? addInput(section.settings) : addSection(section); });
    }
    weights_.requireEnd();
    for (size_t i = 1; i < outputs_.size(); ++i) {
      if (!outputs_[i].isRead) build_.addOutput(outputs_[i].name);
    }
  }

 private:
  using Handler = void (Importer::*)(const Settings&);

  static Handler handlerOf(std::string_view type) {
    constexpr std::pair<std::string_view, Handler> kHandlers[] = {
        {"convolutional", &Importer::convolution},
        {"conv", &Importer::convolution},
        {"connected", &Importer::connected},
        {"maxpool", &Importer::maxPool},
        {"avgpool", &Importer::averagePool},
        {"softmax", &Importer::softmax},
        {"route", &Importer::route},
        {"shortcut", &Importer::shortcut},
        {"scale_channels", &Importer::scaleChannels},
        {"sam", &Importer::spatialAttention},
        {"upsample", &Importer::upsample},
        {"reorg", &Importer::reorg},
        {"dropout", &Importer::identity},
        {"cost", &Importer::identity},
        {"region", &Importer::region},
        {"yolo", &Importer::yolo},
    };
    for (const auto& [name, handler] : kHandlers) {
      if (name == type) return handler;
    }
    return nullptr;
  }

  static void refuseUnsupported(const std::vector<Section>& sections) {
    UnsupportedLayers unsupported;
    for (const Section& section : std::span(sections).subspan(1)) {
      const std::string where = text("line ", section.line);
      if (handlerOf(section.type) == nullptr && !findCustomType(section.type)) {
        unsupported.add(text("[", section.type, "]"), where);
      }
      for (const std::string& name : section.settings.words("activation")) {
        if (name != "linear" && findActivation(name) == nullptr && !findCustomType(name)) {
          unsupported.add("activation=" + name, where);
        }
      }
    }
    unsupported.failIfAny("Darknet layers");
  }

  void addInput(const Settings& net) {
    const Shape shape{1, net.count("channels", 3), net.count("height", 416),
                      net.count("width", 416)};
    // All else in [net] is for training, and forks add to it. It matters only as a misspelt size.
    if (!net.has("channels") || !net.has("height") || !net.has("width")) {
      net.requireAllRead(kTrainingKeysOfNet);
    }
    const ValueId value = build_.addInput("data", DType::Float32, shape);
    outputs_.push_back({value, shape[1], {shape[2], shape[3]}, "data"});
  }

  void addSection(const Section& section) {
    reads_.clear();
    const Handler handler = findCustomType(section.type) ? nullptr : handlerOf(section.type);
    findCustomType(section.type) ? addCustomSection(section) : addBuiltInSection(section);
    const bool hasWeights = handler == &Importer::convolution || handler == &Importer::connected;
    addActivation(section.settings.word("activation", hasWeights ? "logistic" : "linear"));
    if (handler != &Importer::identity) section.settings.requireAllRead(kTrainingKeys);
    outputs_.push_back(now_);
  }

  void addBuiltInSection(const Section& section) {
    const Settings& settings = section.settings;
    require(handlerOf(section.type) != nullptr, "its custom layer type is no longer registered");
    // Darknet would lay out the weights or compute differently with these.
    for (const char* key : {"binary", "xnor", "flipped", "antialiasing", "share_index", "tree",
                            "weights_type", "maxpool_depth", "reverse", "scale_wh", "coordconv",
                            "maxpool_zero_nonmax", "dontload", "dontloadscales"}) {
      const std::string value = settings.word(key, "0");
      require(value == "0" || value == "none", key, "=", value, " is unsupported");
    }
    now_ = section.type == "route" ? Features() : read(-1);
    (this->*handlerOf(section.type))(settings);
  }

  // It reads the sections in `layers`, or else the one before and those in `from`. It takes no
  // weights, since the file does not say how many are its own.
  void addCustomSection(const Section& section) {
    Ints sources = section.settings.integers("layers");
    if (sources.empty()) {
      sources = section.settings.integers("from");
      sources.insert(sources.begin(), -1);
    }
    Values inputs;
    for (const int64_t source : sources) inputs.push_back(read(source).value);
    now_ = {};
    beginNumbered(section.type, section.type);
    const auto layer = makeCustomLayer({now_.name, section.type, section.settings.lists()});
    const std::vector<Shape> shapes = layer->likelyOutputs(build_.graph(), inputs, 1);
    require(!shapes.empty() && shapes[0].size() >= 2,
            "getMemoryShapes must give a batch and channels for the input size in [net]");
    now_.channels = shapes[0][1];
    Shape size = spatialSizes(shapes[0]);
    size.resize(2, 1);
    now_.nominalSize = {size[0], size[1]};
    finish(addCustomLayer(build_, layer, inputs, 1)[0]);
  }

  void addActivation(const std::string& name) {
    const std::string layerName = text(name, "_", index() + 1);
    if (const std::string type = customActivationType(name); !type.empty()) {
      begin(layerName, type);
      LayerDefinition definition{layerName, type};
      if (name == "leaky") {
        definition.settings.push_back({"negative_slope", {}, {findActivation(name)->a}});
      }
      finish(addCustomLayer(build_, makeCustomLayer(definition), {now_.value}, 1)[0]);
    } else if (const Activation* activation = findActivation(name)) {
      begin(layerName, activation->layerType);
      finish(build_.apply(activation->function, {now_.value}, activation->a, activation->b));
    }
  }

  // Of the section being added, from 0 for the one after [net].
  int64_t index() const { return std::ssize(outputs_) - 1; }

  // An earlier section's result, by its index or, if negative, by its distance.
  Features read(int64_t reference) {
    const int64_t from = reference < 0 ? index() + reference : reference;
    require(from >= -1 && from < index(), "expected an earlier layer, found ", reference,
            " in layer ", index());
    Features features = outputs_[from + 1];
    outputs_[from + 1].isRead = true;
    features.isRead = false;
    reads_.push_back(features.name);
    return features;
  }

  void begin(std::string name, std::string_view type) {
    now_.name = std::move(name);
    build_.beginLayer(now_.name, std::string(type));
  }
  void beginNumbered(std::string_view prefix, std::string_view type) {
    begin(text(prefix, "_", index()), type);
  }
  void finish(ValueId value, const Values& weights = {}) {
    now_.value = value;
    build_.noteLayerInputs(std::exchange(reads_, {now_.name}), weights);
    build_.nameTensor(now_.name, value);
  }

  ValueId nextWeights(const Shape& shape) { return build_.constant(weights_.next(shape)); }

  ImportBuilder::BatchNorm nextStatistics(ValueId bias, int64_t channels) {
    ImportBuilder::BatchNorm statistics{
        .scale = nextWeights({channels}), .bias = bias, .epsilon = 1e-5F};
    statistics.mean = nextWeights({channels});
    statistics.variance = nextWeights({channels});
    return statistics;
  }

  void batchNorm(const ImportBuilder::BatchNorm& statistics) {
    beginNumbered("bn", "BatchNorm");
    finish(build_.batchNorm(now_.value, statistics),
           {statistics.mean, statistics.variance, statistics.scale, statistics.bias});
  }

  static Ints stridesOf(const Settings& settings) {
    const int64_t stride = settings.count("stride", 1);
    return {settings.count("stride_y", stride), settings.count("stride_x", stride)};
  }

  // Leaves the nominal size alone once it is too small, which a larger input may mend.
  void slideNominal(const Window& window, int64_t size) {
    for (size_t axis = 0; axis < now_.nominalSize.size(); ++axis) {
      const int64_t room =
          now_.nominalSize[axis] + window.padsBegin[axis] + window.padsEnd[axis] - size;
      now_.nominalSize[axis] = std::clamp<int64_t>(room / window.strides[axis] + 1, 1, INT32_MAX);
    }
  }

  void convolution(const Settings& settings) {
    const int64_t filters = settings.count("filters");
    const int64_t size = settings.count("size");
    const int64_t groups = settings.count("groups", 1);
    const int64_t stated = settings.count("dilation", 1);
    const int64_t dilation = size == 1 ? 1 : stated;
    require(now_.channels % groups == 0, now_.channels, " channels do not divide into ", groups,
            " groups");
    int64_t padding = settings.integer("padding", 0);
    if (settings.flag("pad")) padding = size / 2;
    require(padding >= 0, "expected a padding of 0 or more, found ", padding);
    const Ints pads(2, elementCount({padding, dilation}));
    const Window window{stridesOf(settings), {dilation, dilation}, pads, pads};

    const bool acrossBatches = settings.flag("cbn");
    const bool normalizes = settings.flag("batch_normalize") || acrossBatches;
    const ValueId bias = nextWeights({filters});
    const auto statistics = normalizes ? nextStatistics(bias, filters) : ImportBuilder::BatchNorm();
    const ValueId kernels = nextWeights({filters, now_.channels / groups, size, size});
    beginNumbered("conv", "Convolution");
    finish(
        build_.add(ops::Conv{window, groups}, {now_.value, kernels, normalizes ? kNoValue : bias}),
        {kernels, bias});
    if (normalizes) batchNorm(statistics);
    now_.channels = filters;
    slideNominal(window, (size - 1) * dilation + 1);
  }

  void connected(const Settings& settings) {
    const int64_t outputs = settings.count("output");
    const int64_t inputs = elementCount({now_.channels, now_.nominalSize[0], now_.nominalSize[1]});
    const bool normalizes = settings.flag("batch_normalize");
    const ValueId bias = nextWeights({outputs});
    const ValueId matrix = nextWeights({outputs, inputs});
    beginNumbered("FullyConnected", "InnerProduct");
    const ValueId rows = build_.add(ops::Flatten{}, {now_.value});
    finish(build_.add(ops::MatMul{},
                      {rows, build_.transpose(matrix, {1, 0}), normalizes ? kNoValue : bias}),
           {matrix, bias});
    if (normalizes) batchNorm(nextStatistics(bias, outputs));
    now_.channels = outputs;
    now_.nominalSize = {1, 1};
  }

  void maxPool(const Settings& settings) {
    const int64_t size = settings.count("size", settings.count("stride", 1));
    const int64_t padding = settings.integer("padding", size - 1);
    settings.ignore("pad");  // as Darknet does
    const Window window{.strides = stridesOf(settings),
                        .padsBegin = Ints(2, padding / 2),
                        .padsEnd = Ints(2, padding - padding / 2)};
    beginNumbered("pool", "Pooling");
    finish(build_.add(ops::Pool{ops::Pool::Kind::Max, {size, size}, window}, {now_.value}));
    slideNominal(window, size);
  }

  void averagePool(const Settings& /*settings*/) {
    beginNumbered("avgpool", "Pooling");
    finish(build_.reduce(ops::Reduce::Kind::Mean, now_.value, {2, 3}));
    now_.nominalSize = {1, 1};
  }

  void softmax(const Settings& settings) {
    require(settings.count("groups", 1) == 1, "a softmax in groups is unsupported");
    beginNumbered("softmax", "Softmax");
    const ValueId logits = build_.scaled(now_.value, 1 / settings.number("temperature", 1));
    const bool isOverChannels =
        settings.flag("spatial") || now_.nominalSize == std::array<int64_t, 2>{1, 1};
    if (isOverChannels) return finish(build_.add(ops::Softmax{1}, {logits}));
    const ValueId shares = build_.add(ops::Softmax{1}, {build_.add(ops::Flatten{}, {logits})});
    finish(build_.reshapeTo(shares, {build_.sizes(logits)}));
  }

  void identity(const Settings& /*settings*/) {
    beginNumbered("identity", "Identity");
    finish(now_.value);
  }

  void route(const Settings& settings) {
    const Ints sources = settings.integers("layers");
    const int64_t groups = settings.count("groups", 1);
    const int64_t group = settings.integer("group_id", 0);
    require(!sources.empty(), "'layers' is missing");
    require(group >= 0 && group < groups, "expected a group_id under ", groups, ", found ", group);
    if (sources.size() > 1) {
      beginNumbered("concat", "Concat");
    } else {
      beginNumbered(groups > 1 ? "slice" : "identity", groups > 1 ? "Slice" : "Identity");
    }
    Values parts;
    for (const int64_t source : sources) {
      const Features from = read(source);
      require(from.channels % groups == 0, from.channels, " channels do not divide into ", groups,
              " groups");
      const int64_t taken = from.channels / groups;
      parts.push_back(groups == 1
                          ? from.value
                          : build_.slice(from.value, 1, group * taken, (group + 1) * taken));
      now_.channels += taken;
      now_.nominalSize = from.nominalSize;
    }
    require(now_.channels <= INT32_MAX, "found ", now_.channels, " channels, too many");
    finish(parts.size() == 1 ? parts.front() : build_.concat(parts, 1));
  }

  // The result has the channels of the layer before; the other's are cut or padded to fit.
  void shortcut(const Settings& settings) {
    require(settings.has("from"), "'from' is missing");
    beginNumbered("shortcut", "Eltwise");
    ValueId sum = build_.scaled(now_.value, settings.number("alpha", 1));
    for (const int64_t source : settings.integers("from")) {
      const Features from = read(source);
      ValueId term = build_.scaled(from.value, settings.number("beta", 1));
      if (from.channels != now_.channels) {
        const ValueId pads = build_.ints({0, now_.channels - from.channels});
        term = build_.add(ops::Pad{}, {term, pads, kNoValue, build_.ints({1})});
      }
      sum = build_.apply(Function::Add, {sum, term});
    }
    finish(sum);
  }

  void multiply(const Settings& settings) {
    const Features from = read(settings.integer("from"));
    finish(build_.apply(Function::Mul, {from.value, now_.value}));
    now_.nominalSize = from.nominalSize;
  }
  void scaleChannels(const Settings& settings) {
    beginNumbered("scale_channels", "Scale");
    multiply(settings);
  }
  void spatialAttention(const Settings& settings) {
    beginNumbered("sam", "Eltwise");
    multiply(settings);
  }

  void upsample(const Settings& settings) {
    const int64_t factor = settings.count("stride", 2);
    beginNumbered("upsample", "Resize");
    const ops::Resize nearest{.coordinates = ops::Resize::Coordinates::Asymmetric,
                              .rounding = ops::Resize::Rounding::Floor,
                              .axes = {2, 3}};
    const ValueId scales =
        build_.constant(HostTensor::ofInts({factor, factor}).converted(DType::Float32));
    finish(build_.scaled(build_.add(nearest, {now_.value, kNoValue, scales}),
                         settings.number("scale", 1)));
    for (int64_t& size : now_.nominalSize) size = std::min<int64_t>(size * factor, INT32_MAX);
  }

  void reorg(const Settings& settings) {
    const int64_t stride = settings.count("stride", 1);
    require(now_.channels % (stride * stride) == 0, "expected channels in multiples of ",
            stride * stride, ", found ", now_.channels);
    beginNumbered("reorg", "Reorg");
    now_.channels = elementCount({now_.channels, stride, stride});
    finish(build_.reorg(now_.value, stride, now_.channels));
    for (int64_t& size : now_.nominalSize) size /= stride;
  }

  static std::vector<float> anchorsOf(const Settings& settings) {
    std::vector<float> anchors = settings.numbers("anchors");
    require(std::ssize(anchors) == 2 * settings.count("num"),
            "expected 2 values for each of num=", settings.count("num"), " anchors, found ",
            anchors.size());
    return anchors;
  }

  // `reference` has the size that the anchors are measured against.
  void addHead(std::string name, const ops::Region& op, ValueId reference) {
    const ValueId data = now_.value;
    beginNumbered("permute", "Permute");
    finish(build_.transpose(data, toChannelsLast(4)));
    begin(std::move(name), "Region");
    finish(build_.add(op, {data, build_.sizes(reference, 2)}));
  }

  void region(const Settings& settings) {
    require(settings.count("coords", 4) == 4 && settings.flag("softmax"),
            "expected coords=4 and softmax=1");
    require(!build_.graph().tensors.contains("detection_out"), "expected only one [region]");
    addHead("detection_out",
            {.classes = settings.count("classes"),
             .anchors = anchorsOf(settings),
             .softmax = true,
             .scoreThreshold = settings.number("thresh", 0.001F),
             .minObjectness = settings.integer("classfix", 0) == -1 ? 0.5F : 0,
             .overlapThreshold = settings.number("nms_threshold", 0.4F)},
            now_.value);
  }

  void yolo(const Settings& settings) {
    ops::Region op{.classes = settings.count("classes"),
                   .activated = settings.flag("new_coords"),
                   .centerScale = settings.number("scale_x_y", 1),
                   .scoreThreshold = settings.number("thresh", 0.2F),
                   .overlapThreshold = settings.number("nms_threshold", 0)};
    const std::vector<float> anchors = anchorsOf(settings);
    const int count = static_cast<int>(anchors.size() / 2);
    for (const int64_t used :
         settings.has("mask") ? settings.integers("mask") : axisRange(0, count)) {
      require(used >= 0 && used < count, "expected a mask under ", count, ", found ", used);
      op.anchors.insert(op.anchors.end(), {anchors[2 * used], anchors[2 * used + 1]});
    }
    addHead(text("yolo_", index()), op, outputs_.front().value);
  }

  ImportBuilder build_;
  WeightReader weights_;
  std::vector<Features> outputs_;  // the input, then each section's
  Features now_;
  std::vector<std::string> reads_;  // the tensors that the layer being added reads
};

}  // namespace
}  // namespace saker::darknet

namespace saker {

Graph importDarknet(std::string_view config, std::string_view weights) {
  const std::vector<darknet::Section> sections = darknet::readConfig(config);
  Graph graph;
  darknet::Importer(graph, weights).run(sections);
  return graph;
}

}  // namespace saker
