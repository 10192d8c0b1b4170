// An Int8Scheme to and from its stored form.
#include "stored_scales.hpp"

#include <algorithm>
#include <cmath>

namespace saker::engine_file {
namespace {

const ValueRange& checkedRange(const ValueRange& range) {
  require(
      std::isfinite(range.low) && std::isfinite(range.high) && range.low <= 0 && range.high >= 0,
      "expected an INT8 range around 0, found ", range.low, " to ", range.high);
  return range;
}

}  // namespace

StoredScales storeScales(const Int8Scheme& scheme) {
  StoredScales stored{.perChannel = scheme.perChannel,
                      .keptFloat = {scheme.keptFloat.begin(), scheme.keptFloat.end()},
                      .inputRanges = scheme.inputRanges,
                      .outputRanges = scheme.outputRanges};
  for (const auto& [operand, range] : scheme.ranges) stored.ranges.push_back({operand, range});
  for (const auto& [layer, toInt8] : scheme.pinned) stored.pins.push_back({layer, toInt8});
  for (const auto& [layer, means] : scheme.means) {
    const std::span values = means.values<const float>();
    stored.means.push_back({layer, {values.begin(), values.end()}});
  }
  return stored;
}

Int8Scheme restoreScales(const StoredScales& stored, const Graph& graph) {
  const auto checkedLayer = [&](LayerId layer) {
    require(layer >= 0 && layer < std::ssize(graph.layers), "the INT8 scales name layer ", layer,
            " of ", graph.layers.size());
    return layer;
  };
  Int8Scheme scheme{.perChannel = stored.perChannel};
  for (const auto& [operand, range] : stored.ranges) {
    scheme.ranges[{checkedLayer(operand.layer), operand.isResidual}] = checkedRange(range);
  }
  for (const LayerId layer : stored.keptFloat) scheme.keptFloat.insert(checkedLayer(layer));
  for (const auto& [layer, toInt8] : stored.pins) scheme.pinned[checkedLayer(layer)] = toInt8;
  for (const auto& [layer, means] : stored.means) {
    require(std::ranges::all_of(means, [](float mean) { return std::isfinite(mean); }),
            "a channel's mean in the INT8 scales is not finite");
    scheme.means[checkedLayer(layer)] = HostTensor::of({std::ssize(means)}, means);
  }
  std::ranges::transform(stored.inputRanges, std::back_inserter(scheme.inputRanges), checkedRange);
  std::ranges::transform(stored.outputRanges, std::back_inserter(scheme.outputRanges),
                         checkedRange);
  require(!scheme.isCalibrated() || (scheme.inputRanges.size() == graph.inputs.size() &&
                                     scheme.outputRanges.size() == graph.outputs.size()),
          "the INT8 scales are for ", scheme.inputRanges.size(), " inputs and ",
          scheme.outputRanges.size(), " outputs, expected ", graph.inputs.size(), " and ",
          graph.outputs.size());
  return scheme;
}

}  // namespace saker::engine_file
