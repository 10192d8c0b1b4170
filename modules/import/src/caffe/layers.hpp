// Caffe's layers in terms of ops.
#pragma once

#include "import_builder.hpp"

namespace saker::caffe {

struct Layer {
  ImportBuilder& build;
  Settings settings;  // of all its *_param groups
  Values inputs;
  size_t outputCount = 0;
  Values blobs;  // constants, which are read through ops so that callers can replace them
  std::string_view handBuiltType;  // empty for a layer of a Caffe file

  ValueId input(size_t index = 0) const;
  int axis(int64_t fallback) const;  // the setting, for the first input
  ValueId blob(size_t index) const;
  Shape blobShape(size_t index) const { return build.shape(blob(index)); }
  ValueId blobVector(size_t index) const;
};

// A setting with a value per spatial axis: `key`, once or for each, or `stem`_h and `stem`_w.
Ints perAxis(const Layer& layer, std::string_view key, std::string_view stem,
             std::optional<int64_t> fallback);
// The operand's axes start at the layer's `axis`.
ValueId applyAtAxis(const Layer& layer, Function function, ValueId value, ValueId operand);

struct LayerKind {
  std::string_view type;
  Values (*lower)(const Layer& layer);
};

// Also takes the first Caffe's spelling, as INNER_PRODUCT. Null for an unsupported type.
const LayerKind* findLayerKind(std::string_view type);

}  // namespace saker::caffe
