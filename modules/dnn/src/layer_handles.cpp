// Makes Layer objects for built-in layers, and keeps their blobs and the network's in step.
#include "layer_handles.hpp"

#include <algorithm>

#include "hosted_layer.hpp"
#include "import/built_in_layers.hpp"
#include "layer_params.hpp"
#include "saker/dnn/all_layers.hpp"

namespace saker::dnn {
namespace {

// Of a model's layer, whose parameters have become ops.
class DescribedLayer : public Layer {
 public:
  using Layer::forward;
  bool getMemoryShapes(const std::vector<MatShape>& /*inputs*/, int /*requiredOutputs*/,
                       std::vector<MatShape>& /*outputs*/,
                       std::vector<MatShape>& /*internals*/) const override {
    fail("layer '", name, "' is a part of its network: ask Net::getLayerShapes");
  }
  int64_t getFLOPS(const std::vector<MatShape>& /*inputs*/,
                   const std::vector<MatShape>& /*outputs*/) const override {
    fail("layer '", name, "' is a part of its network: ask Net::getFLOPS");
  }
  void forward(cv::InputArrayOfArrays /*inputs*/, cv::OutputArrayOfArrays /*outputs*/,
               cv::OutputArrayOfArrays /*internals*/) override {
    fail("layer '", name, "' is a part of its network: ask Net::forward for it");
  }
};

// Its type is empty, as in cv::dnn.
class LayerOfInputs final : public DescribedLayer {
 public:
  explicit LayerOfInputs(const Blueprint& blueprint) : names_(blueprint.inputNames()) {
    name = blueprint.nameOf(0);
  }
  int outputNameToIndex(const cv::String& outputName) override {
    const auto found = std::ranges::find(names_, outputName);
    return found == names_.end() ? -1 : static_cast<int>(found - names_.begin());
  }

 private:
  std::vector<std::string> names_;
};

cv::Ptr<Layer> newHandle(const Blueprint& blueprint, int id) {
  if (const LayerDefinition* definition = blueprint.definitionOf(id)) {
    require(isBuiltInLayerType(definition->type), "layer '", definition->name, "' has the type '",
            definition->type, "', which is neither built in nor registered with LayerFactory");
    return cv::makePtr<BuiltInLayer>(definition->type, paramsOf(*definition));
  }
  cv::Ptr<Layer> layer = cv::makePtr<DescribedLayer>();
  layer->setParamsFrom(
      paramsOf({blueprint.nameOf(id), blueprint.typeOf(id), {}, blueprint.blobsOf(id)}));
  return layer;
}

// A model's layer is told only what has changed.
std::vector<saker::Tensor> blobsToKeep(const Blueprint& blueprint, int id) {
  std::vector<saker::Tensor> blobs = blueprint.blobsOf(id);
  if (blueprint.definitionOf(id) == nullptr) std::ranges::fill(blobs, saker::Tensor());
  return blobs;
}

// Keeps the Mats that are right. One of another form would count as a change each time.
void showBlobs(const std::vector<saker::Tensor>& blobs, std::vector<cv::Mat>& mats) {
  mats.resize(blobs.size());
  for (size_t i = 0; i < mats.size(); ++i) {
    if (!holdsBlob(mats[i], blobs[i])) mats[i] = matOfBlob(blobs[i]);
  }
}

}  // namespace

void checkBlobIndex(const std::string& layer, int index, size_t count) {
  require(index >= 0 && static_cast<size_t>(index) < count, "layer '", layer, "' has ", count,
          " blobs, so none has the number ", index);
}

cv::Ptr<Layer> LayerHandles::get(Blueprint& blueprint, int id) {
  blueprint.checkId(id);
  if (id == 0) return cv::makePtr<LayerOfInputs>(blueprint);
  if (const auto custom = blueprint.customOf(id)) return HostedLayer::of(*custom).instance();
  if (!layers_.contains(id)) layers_.emplace(id, newHandle(blueprint, id));
  lent_.insert(id);
  return layers_[id];
}

void LayerHandles::setBlob(Blueprint& blueprint, int id, int index, const cv::Mat& blob) {
  blueprint.checkId(id);
  require(!blob.empty(), "the blob for layer '", blueprint.nameOf(id), "' is empty");
  if (const auto custom = blueprint.customOf(id)) {
    HostedLayer& layer = HostedLayer::of(*custom);
    checkBlobIndex(blueprint.nameOf(id), index, layer.instance()->blobs.size());
    layer.setBlob(index, blob);
    blueprint.touch();
    return;
  }
  if (lent_.contains(id)) adoptChangesOf(blueprint, id);
  std::vector<saker::Tensor> blobs = blobsToKeep(blueprint, id);
  blobs.resize(blueprint.roomForBlobs(id));
  checkBlobIndex(blueprint.nameOf(id), index, blobs.size());
  blobs[index] = blobOf(blob);
  blueprint.setBlobs(id, blobs);
  if (layers_.contains(id)) showBlobs(blueprint.blobsOf(id), layers_[id]->blobs);
}

void LayerHandles::adoptChanges(Blueprint& blueprint) const {
  for (const int id : lent_) adoptChangesOf(blueprint, id);
}

void LayerHandles::adoptChangesOf(Blueprint& blueprint, int id) const {
  std::vector<cv::Mat>& mats = layers_.at(id)->blobs;
  const std::vector<saker::Tensor> held = blueprint.blobsOf(id);
  std::vector<saker::Tensor> blobs = blobsToKeep(blueprint, id);
  bool changed = mats.size() != blobs.size();
  blobs.resize(mats.size());
  for (size_t i = 0; i < mats.size(); ++i) {
    if (i < held.size() && holdsBlob(mats[i], held[i])) continue;
    blobs[i] = blobOf(mats[i]);
    changed = true;
  }
  if (!changed) return;
  blueprint.setBlobs(id, blobs);
  showBlobs(blueprint.blobsOf(id), mats);
}

}  // namespace saker::dnn
