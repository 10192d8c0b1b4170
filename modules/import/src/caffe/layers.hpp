// Caffe's layers in terms of ops.
#pragma once

#include "graph/ops/spatial.hpp"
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
// 0, 1 and so on as Float32. `count` is a list of one size.
ValueId positionsUpTo(ImportBuilder& build, ValueId count);

// Where each maximum lies in its plane, as Float32.
ValueId placesOfMaxima(ImportBuilder& build, const ops::Pool& pool, ValueId data);
// Planes of zeros of the given `sizes`, with the data at such places.
ValueId unpooled(ImportBuilder& build, ValueId data, ValueId places, ValueId sizes);

struct LayerKind {
  std::string_view type;
  Values (*lower)(const Layer& layer);
};
using LayerKinds = std::span<const LayerKind>;

// Those of Caffe's forks, one for each file of this folder.
LayerKinds detectionLayers();
LayerKinds flowLayers();
LayerKinds resizingLayers();

// Also takes the first Caffe's spelling, as INNER_PRODUCT. Null for an unsupported type.
const LayerKind* findLayerKind(std::string_view type);

}  // namespace saker::caffe
