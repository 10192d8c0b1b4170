// The custom layer type that released/custom_layer.saker uses. Including this registers it.
#pragma once

#include <algorithm>

#include "graph/custom_layer.hpp"

namespace saker::test {

// x * factor + the element of blob 0 that `index` names, negated if `sign` is "minus".
class StoredAffine final : public CustomLayer {
 public:
  explicit StoredAffine(LayerDefinition definition) : definition_(std::move(definition)) {}

  LayerDefinition definition() const override { return definition_; }
  GpuUse gpuUse() const override { return GpuUse::None; }
  Shapes shapesFor(const Use& use) const override { return {use.inputs}; }
  std::vector<Shape> likelyOutputs(const Graph& /*graph*/, const Values& /*inputs*/,
                                   int64_t /*outputsRead*/) const override {
    return {};
  }
  void prepare(const Use& /*use*/) override {}
  void queue(const GpuCall& /*call*/, int64_t /*outputsRead*/) override { fail("no GPU form"); }

  void run(std::span<const HostTensor> inputs, std::span<const HostTensor> outputs,
           int64_t /*outputsRead*/) override {
    const double factor = setting("factor").reals.at(0);
    const double added = definition_.blobs.at(0).toDoubles().at(setting("index").integers.at(0));
    const double sign = setting("sign").words.at(0) == "minus" ? -1 : 1;
    std::ranges::transform(
        inputs[0].values<const float>(), outputs[0].values<float>().begin(),
        [&](float x) { return static_cast<float>(sign * (x * factor + added)); });
  }

 private:
  const LayerSetting& setting(std::string_view key) const {
    const auto& all = definition_.settings;
    return all.at(std::ranges::find(all, key, &LayerSetting::key) - all.begin());
  }

  LayerDefinition definition_;
};

inline const bool kHasStoredAffine = [] {
  pushCustomType("StoredAffine", [](const LayerDefinition& definition) {
    return std::make_shared<StoredAffine>(definition);
  });
  return true;
}();

}  // namespace saker::test
