// The layers that an FP16 plan computes and stores in float32 or BF16.
#pragma once

#include <map>
#include <set>

#include "graph/graph.hpp"

namespace saker {

struct WideLayers {
  std::map<LayerId, std::string> reasons;
  std::string reasonForAll;  // empty unless every layer is wide
  std::set<LayerId> inBf16;  // those with a reason that only lack range

  bool empty() const { return reasons.empty() && reasonForAll.empty(); }
  // Empty if none of the layers is wide.
  std::string_view reasonFor(const std::vector<LayerId>& layers) const;
  // Whether BF16 will do for all of them.
  bool suitBf16(const std::vector<LayerId>& layers) const;
  // A layer keeps its first reason, unless it goes on from BF16 to float32. Both return whether any
  // layer was new or did that.
  bool add(const std::vector<LayerId>& layers, const std::string& reason);
  bool add(const WideLayers& others);

  bool operator==(const WideLayers&) const = default;
};

// The convolutions and products that half would spoil, as far as an imported graph shows.
WideLayers layersAtRisk(const Graph& graph);

}  // namespace saker
