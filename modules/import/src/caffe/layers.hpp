// Caffe's layers in terms of ops.
#pragma once

#include "layers/composer.hpp"

namespace saker::caffe {

struct Layer {
  Composer& build;
  Settings settings;  // of all its *_param groups
  Values inputs;
  size_t outputCount = 0;
  std::vector<Tensor> blobs;

  ValueId input(size_t index = 0) const;
  int axis(int64_t fallback) const;  // the setting, for the first input
  const Tensor& blob(size_t index) const;
  ValueId blobVector(size_t index) const;
};

struct LayerKind {
  std::string_view type;
  Values (*lower)(const Layer& layer);
};

// Also takes the first Caffe's spelling, as INNER_PRODUCT. Null for an unsupported type.
const LayerKind* findLayerKind(std::string_view type);

}  // namespace saker::caffe
