// A custom layer is stored as what it was made from, and made again by its registered type.
#include "graph/custom_layer.hpp"
#include "stored_enums.hpp"

namespace saker::engine_file {
namespace {

struct StoredBlob {
  DType type = DType::Float32;
  std::optional<Shape> shape;  // absent for an empty blob
  std::string_view bytes;
  SAKER_FIELDS(type, shape, bytes)
};

struct StoredDefinition {
  std::string name;
  std::string type;
  std::vector<LayerSetting> settings;
  std::vector<StoredBlob> blobs;
  SAKER_FIELDS(name, type, settings, blobs)
};

}  // namespace

void Writer::write(const std::shared_ptr<CustomLayer>& value) {
  const LayerDefinition definition = value->definition();
  StoredDefinition stored{definition.name, definition.type, definition.settings};
  for (const HostTensor& blob : definition.blobs) {
    stored.blobs.push_back({blob.type(),
                            blob ? std::optional(blob.shape()) : std::nullopt,
                            {static_cast<const char*>(blob.data()), blob.bytes()}});
  }
  write(stored);
}

void Reader::read(std::shared_ptr<CustomLayer>& value) {
  const auto stored = get<StoredDefinition>();
  LayerDefinition definition{stored.name, stored.type, stored.settings};
  for (const auto& [type, shape, bytes] : stored.blobs) {
    definition.blobs.push_back(
        shape ? HostTensor::fromBytes(type, *shape, bytes.data(), bytes.size()) : HostTensor());
  }
  value = makeCustomLayer(definition);
}

}  // namespace saker::engine_file
