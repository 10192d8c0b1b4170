// Keeps track of the sections' results and of the layers' names.
#include "darknet/network.hpp"

#include <utility>

namespace saker::darknet {

int64_t Network::indexOf(int64_t reference) const {
  const int64_t from = reference < 0 ? index() + reference : reference;
  require(from >= -1 && from < index(), "expected an earlier layer, found ", reference,
          " in layer ", index());
  return from;
}

Features Network::read(int64_t reference) {
  Features& result = results[indexOf(reference) + 1];
  Features features = result;
  result.isRead = true;
  features.isRead = false;
  reads_.push_back(features.name);
  return features;
}

ValueId Network::imageOf(const Features& features) {
  return build.rank(features.value) == 2 ? build.unsqueeze(features.value, {2, 3}) : features.value;
}

void Network::begin(std::string name, std::string_view type) {
  now.name = std::move(name);
  build.beginLayer(now.name, std::string(type));
}

void Network::beginNumbered(std::string_view prefix, std::string_view type) {
  begin(text(prefix, "_", index()), type);
}

void Network::finish(ValueId value, const Values& layerWeights) {
  now.value = value;
  build.noteLayerInputs(std::exchange(reads_, {now.name}), layerWeights);
  build.nameTensor(now.name, value);
}

void Network::finishSection() {
  results.push_back(std::exchange(now, {}));
  reads_.clear();
}

}  // namespace saker::darknet
