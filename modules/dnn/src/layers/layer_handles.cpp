// Makes Layer objects for built-in layers, and keeps their blobs and the network's in step.
#include "layers/layer_handles.hpp"

#include <algorithm>

#include "import/built_in_layers.hpp"
#include "layers/hosted_layer.hpp"
#include "layers/layer_params.hpp"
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
  explicit LayerOfInputs(const GraphEditor& editor) : names_(editor.inputNames()) {
    name = editor.nameOf(0);
  }
  int outputNameToIndex(const cv::String& outputName) override {
    const auto found = std::ranges::find(names_, outputName);
    return found == names_.end() ? -1 : static_cast<int>(found - names_.begin());
  }

 private:
  std::vector<std::string> names_;
};

cv::Ptr<Layer> newHandle(const GraphEditor& editor, int id) {
  if (const LayerDefinition* definition = editor.definitionOf(id)) {
    require(isBuiltInLayerType(definition->type), "layer '", definition->name, "' has the type '",
            definition->type, "', which is neither built in nor registered with LayerFactory");
    return cv::makePtr<BuiltInLayer>(definition->type, paramsOf(*definition));
  }
  cv::Ptr<Layer> layer = cv::makePtr<DescribedLayer>();
  layer->setParamsFrom(paramsOf({editor.nameOf(id), editor.typeOf(id), {}, editor.blobsOf(id)}));
  return layer;
}

// A model's layer is told only what has changed.
std::vector<HostTensor> blobsToKeep(const GraphEditor& editor, int id) {
  std::vector<HostTensor> blobs = editor.blobsOf(id);
  if (editor.definitionOf(id) == nullptr) std::ranges::fill(blobs, HostTensor());
  return blobs;
}

// Keeps the Mats that are right. One of another form would count as a change each time.
void showBlobs(const std::vector<HostTensor>& blobs, std::vector<cv::Mat>& mats) {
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

cv::Ptr<Layer> LayerHandles::get(GraphEditor& editor, int id) {
  editor.checkId(id);
  if (id == 0) return cv::makePtr<LayerOfInputs>(editor);
  if (const auto custom = editor.customOf(id)) return HostedLayer::of(*custom).instance();
  if (!layers_.contains(id)) layers_.emplace(id, newHandle(editor, id));
  lent_.insert(id);
  return layers_[id];
}

void LayerHandles::setBlob(GraphEditor& editor, int id, int index, const cv::Mat& blob) {
  editor.checkId(id);
  require(!blob.empty(), "the blob for layer '", editor.nameOf(id), "' is empty");
  if (const auto custom = editor.customOf(id)) {
    HostedLayer& layer = HostedLayer::of(*custom);
    checkBlobIndex(editor.nameOf(id), index, layer.instance()->blobs.size());
    layer.setBlob(index, blob);
    editor.touch();
    return;
  }
  if (lent_.contains(id)) adoptChangesOf(editor, id);
  std::vector<HostTensor> blobs = blobsToKeep(editor, id);
  blobs.resize(editor.roomForBlobs(id));
  checkBlobIndex(editor.nameOf(id), index, blobs.size());
  blobs[index] = blobOf(blob);
  editor.setBlobs(id, blobs);
  if (layers_.contains(id)) showBlobs(editor.blobsOf(id), layers_[id]->blobs);
}

void LayerHandles::adoptChanges(GraphEditor& editor) const {
  for (const int id : lent_) adoptChangesOf(editor, id);
}

void LayerHandles::adoptChangesOf(GraphEditor& editor, int id) const {
  std::vector<cv::Mat>& mats = layers_.at(id)->blobs;
  const std::vector<HostTensor> held = editor.blobsOf(id);
  std::vector<HostTensor> blobs = blobsToKeep(editor, id);
  bool changed = mats.size() != blobs.size();
  blobs.resize(mats.size());
  for (size_t i = 0; i < mats.size(); ++i) {
    if (i < held.size() && holdsBlob(mats[i], held[i])) continue;
    blobs[i] = blobOf(mats[i]);
    changed = true;
  }
  if (!changed) return;
  editor.setBlobs(id, blobs);
  showBlobs(editor.blobsOf(id), mats);
}

}  // namespace saker::dnn
