// Finds and builds a layer by cv::dnn's name for its type.
#include "opencv/layer_types.hpp"

#include <algorithm>

#include "import/built_in_layers.hpp"

namespace saker {
namespace opencv {
namespace {

// Those that repeat what the blobs or the inputs say, or that give way to another key. Programs
// also fill one LayerParams for a convolution and pass it on to the layers after it.
constexpr std::string_view kKeysWithoutEffect =
    "align_corners ave_pool_padded_area bias_term ceil_mode channel_shared constB constC dilation "
    "dilation_h dilation_w dropout_ratio flip group group_by_classes has_dynamic_shapes have_bias "
    "height hidden_size kernel_h kernel_size kernel_w moving_average_fraction name num_axes "
    "num_output offset "
    "pad pad_h pad_mode pad_w pool pool_k_h pool_k_w pool_pad_h pool_pad_w pool_stride_h "
    "pool_stride_w "
    "real_ndims_C stride stride_h stride_w type use_winograd width";

}  // namespace

const LayerKind* findBuiltInKind(std::string_view type) {
  for (const LayerKinds kinds :
       {elementwiseLayers(), shapeLayers(), spatialLayers(), weightedLayers()}) {
    const auto found = std::ranges::find(kinds, type, &LayerKind::type);
    if (found != kinds.end()) return &*found;
  }
  return nullptr;
}

Values asInCaffe(std::string_view type, const Layer& layer) {
  return caffe::findLayerKind(type)->lower(layer);
}

Values sameAsInCaffe(const Layer& layer) { return asInCaffe(layer.handBuiltType, layer); }

Layer with(Layer layer, const std::string& key, double value) {
  layer.settings.remove(key);
  layer.settings.add(key, value);
  return layer;
}

std::string upperCaseWord(const Layer& layer, std::string_view key,
                          std::optional<std::string_view> fallback) {
  std::string word = layer.settings.word(key, fallback);
  for (char& letter : word) {  // not by std::toupper, which in Turkish does not make an I of an i
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  return word;
}

ValueId inputOrBlob(const Layer& layer, size_t index) {
  if (index < layer.inputs.size()) return layer.inputs[index];
  const size_t blob = index - layer.inputs.size();
  return blob < layer.blobs.size() ? layer.blobs[blob] : kNoValue;
}

}  // namespace opencv

bool isBuiltInLayerType(std::string_view type) { return opencv::findBuiltInKind(type) != nullptr; }

Values addBuiltInLayer(Graph& graph, LayerId id, const LayerDefinition& definition, Values inputs,
                       size_t outputsRead) {
  const caffe::LayerKind* kind = opencv::findBuiltInKind(definition.type);
  require(kind != nullptr, "no such layer type is built in or registered with LayerFactory");
  require(!inputs.empty() || kind->type == "Const", "nothing is connected to its input");
  ImportBuilder build(graph);
  build.setLayers({id});
  for (ValueId& input : inputs) input = build.cast(input, DType::Float32);
  caffe::Layer layer{build, Settings(definition.settings), std::move(inputs),
                     std::max<size_t>(outputsRead, 1)};
  layer.handBuiltType = kind->type;

  std::span blobs = definition.blobs;
  while (!blobs.empty() && !blobs.back()) blobs = blobs.first(blobs.size() - 1);
  for (const HostTensor& blob : blobs) {
    require(static_cast<bool>(blob), "blob ", layer.blobs.size(), " is empty");
    layer.blobs.push_back(build.constant(blob.converted(DType::Float32)));
  }
  graph.layers[id].weights = layer.blobs;
  Values outputs = kind->lower(layer);
  layer.settings.requireAllRead(opencv::kKeysWithoutEffect);
  return outputs;
}

}  // namespace saker
