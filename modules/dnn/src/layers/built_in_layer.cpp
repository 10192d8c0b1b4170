// A built-in layer that runs alone, as a network of its own.
#include "import/built_in_layers.hpp"
#include "layers/layer_params.hpp"
#include "net/access.hpp"
#include "saker/dnn/all_layers.hpp"

namespace saker::dnn {
namespace {

constexpr int kOnlyLayer = 1;

std::vector<MatShape> shapesOfMats(const std::vector<cv::Mat>& mats) {
  std::vector<MatShape> shapes;
  shapes.reserve(mats.size());
  for (const cv::Mat& mat : mats) shapes.emplace_back(mat.size.p, mat.size.p + mat.dims);
  return shapes;
}

}  // namespace

BuiltInLayer::BuiltInLayer(const cv::String& builtInType, const LayerParams& params)
    : Layer(params), params_(params) {
  require(isBuiltInLayerType(builtInType), "no layer type '", builtInType, "' is built in");
  params_.type = builtInType;
  if (type.empty()) type = builtInType;
}

// Not through addLayer: a custom layer that replaces this type may be the one that runs it.
Net BuiltInLayer::netFor(const std::vector<MatShape>& inputs, size_t outputs) const {
  LayerParams params = params_;
  params.blobs = blobs;
  Graph graph;
  Builder builder(graph);
  Values values;
  std::vector<std::string> tensors;
  for (const MatShape& shape : inputs) {
    tensors.push_back(text("input ", tensors.size()));
    values.push_back(builder.addInput(tensors.back(), DType::Float32, knownShapeOf(shape)));
  }
  const saker::LayerId id = builder.beginLayer("output 0", params.type);
  graph.layers[id].inputs = tensors;
  const auto describe = [&] { return text("layer '", name, "' (", params.type, ")"); };
  const auto add = [&] {
    return addBuiltInLayer(graph, id, definitionOf(params), values, outputs);
  };
  for (const ValueId value : withContext(describe, add)) {
    builder.nameTensor(text("output ", graph.layers[id].outputs.size()), value);
  }
  builder.addOutput("output 0");
  return detail::Access::makeNet(LoadedModel(std::move(graph)));
}

bool BuiltInLayer::getMemoryShapes(const std::vector<MatShape>& inputs, int requiredOutputs,
                                   std::vector<MatShape>& outputs,
                                   std::vector<MatShape>& /*internals*/) const {
  std::vector<MatShape> read;
  netFor(inputs, std::max(requiredOutputs, 0)).getLayerShapes(inputs, kOnlyLayer, read, outputs);
  return false;
}

int64_t BuiltInLayer::getFLOPS(const std::vector<MatShape>& inputs,
                               const std::vector<MatShape>& outputs) const {
  return netFor(inputs, outputs.size()).getFLOPS(inputs);
}

void BuiltInLayer::finalize(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs) {
  std::vector<cv::Mat> mats;
  inputs.getMatVector(mats);
  net_ = netFor(shapesOfMats(mats), outputs.total());
  finalizedFor_ = shapesOfMats(mats);
}

void BuiltInLayer::forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
                           cv::OutputArrayOfArrays /*internals*/) {
  std::vector<cv::Mat> mats;
  inputs.getMatVector(mats);
  if (net_.empty() || shapesOfMats(mats) != finalizedFor_) finalize(inputs, outputs);
  for (size_t i = 0; i < mats.size(); ++i) net_.setInput(mats[i], text("input ", i));
  net_.forward(outputs);
}

}  // namespace saker::dnn
