// Turns Darknet's sections into a graph.
#include "darknet/darknet.hpp"

#include <algorithm>

#include "darknet/activations.hpp"
#include "darknet/sections.hpp"
#include "graph/ops/window.hpp"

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

const SectionKind* findSectionKind(std::string_view type) {
  for (const std::span<const SectionKind> kinds : {featureSections(), headSections()}) {
    const auto found = std::ranges::find(kinds, type, &SectionKind::type);
    if (found != kinds.end()) return &*found;
  }
  return nullptr;
}

void refuseUnsupported(const std::vector<Section>& sections) {
  UnsupportedLayers unsupported;
  for (const Section& section : std::span(sections).subspan(1)) {
    const std::string where = text("line ", section.line);
    if (findSectionKind(section.type) == nullptr && !findCustomType(section.type)) {
      unsupported.add(text("[", section.type, "]"), where);
    }
    for (const std::string& name : section.settings.words("activation")) {
      if (!isActivation(name)) unsupported.add("activation=" + name, where);
    }
  }
  unsupported.failIfAny("Darknet layers");
}

void addInput(Network& net, const Settings& settings) {
  const Shape shape{1, settings.count("channels", 3), settings.count("height", 416),
                    settings.count("width", 416)};
  // All else in [net] is for training, and forks add to it. It matters only as a misspelt size.
  if (!settings.has("channels") || !settings.has("height") || !settings.has("width")) {
    settings.requireAllRead(kTrainingKeysOfNet);
  }
  const ValueId value = net.build.addInput("data", DType::Float32, shape);
  net.now = {value, shape[1], {shape[2], shape[3]}, "data"};
}

void addBuiltInSection(Network& net, const Section& section) {
  const Settings& settings = section.settings;
  const SectionKind* kind = findSectionKind(section.type);
  require(kind != nullptr, "its custom layer type is no longer registered");
  // Darknet would lay out the weights or compute differently with these.
  for (const char* key : {"binary", "xnor", "tree", "coordconv", "maxpool_zero_nonmax", "dontload",
                          "dontloadscales"}) {
    const std::string value = settings.word(key, "0");
    require(value == "0" || value == "none", key, "=", value, " is unsupported");
  }
  // Darknet passes over these in the sections that do not read them.
  for (const char* key : {"antialiasing", "flipped", "maxpool_depth", "reverse", "scale_wh",
                          "share_index", "weights_type"}) {
    settings.ignore(key);
  }
  if (section.type != "route") net.now = net.read(-1);
  kind->add(net, settings);
  addActivation(net, settings.word("activation", kind->defaultActivation));
  if (kind->addAfterActivation != nullptr) kind->addAfterActivation(net, settings);
  const bool onlyTrains =
      section.type == "contrastive" || section.type == "cost" || section.type == "dropout";
  if (!onlyTrains) settings.requireAllRead(kTrainingKeys);
  // It ends a branch that is trained beside the heads, and is none of the outputs.
  net.now.isRead = section.type == "contrastive";
}

// It reads the sections in `layers`, or else the one before and those in `from`. It takes no
// weights, since the file does not say how many are its own.
void addCustomSection(Network& net, const Section& section) {
  Ints sources = section.settings.integers("layers");
  if (sources.empty()) {
    sources = section.settings.integers("from");
    sources.insert(sources.begin(), -1);
  }
  Values inputs;
  for (const int64_t source : sources) inputs.push_back(net.read(source).value);
  net.beginNumbered(section.type, section.type);
  const auto layer = makeCustomLayer({net.now.name, section.type, section.settings.lists()});
  const std::vector<Shape> shapes = layer->likelyOutputs(net.build.graph(), inputs, 1);
  require(!shapes.empty() && shapes[0].size() >= 2,
          "getMemoryShapes must give a batch and channels for the input size in [net]");
  net.now.channels = shapes[0][1];
  Shape size = spatialSizes(shapes[0]);
  size.resize(2, 1);
  net.now.nominalSize = {size[0], size[1]};
  net.finish(addCustomLayer(net.build, layer, inputs, 1)[0]);
  addActivation(net, section.settings.word("activation", "linear"));
}

void addSection(Network& net, const Section& section) {
  if (net.results.empty()) {
    addInput(net, section.settings);
  } else if (findCustomType(section.type)) {
    addCustomSection(net, section);
  } else {
    addBuiltInSection(net, section);
  }
  net.finishSection();
}

void addOutputs(Network& net) {
  for (const Features& result : std::span(net.results).subspan(1)) {
    if (!result.isRead) net.build.addOutput(result.name);
  }
  if (net.build.graph().outputs.empty()) net.build.addOutput(net.results.back().name);
}

}  // namespace
}  // namespace saker::darknet

namespace saker {

Graph importDarknet(std::string_view config, std::string_view weights) {
  const std::vector<darknet::Section> sections = darknet::readConfig(config);
  Graph graph;
  darknet::Network net(graph, weights);
  darknet::refuseUnsupported(sections);
  for (const darknet::Section& section : sections) {
    withContext([&] { return text("[", section.type, "] at line ", section.line); },
                [&] { darknet::addSection(net, section); });
  }
  net.weights.requireEnd();
  darknet::addOutputs(net);
  return graph;
}

}  // namespace saker
