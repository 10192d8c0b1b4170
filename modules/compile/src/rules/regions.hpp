// What the matchers of fused regions share.
#pragma once

#include "graph/ops/fused.hpp"
#include "rewrite.hpp"

namespace saker::rules {

// Whether the visited node runs on a GPU in a plan that may have regions.
bool mayFuseRegion(const Rewrite& at);
// For a region that rounds to half between two layers.
bool mayJoinLayers(const Rewrite& at);

// Whether kernels can count its elements, with room for padding.
bool hasOrdinarySize(const Rewrite& at, ValueId value);

// Whether the nodes could also run apart, with their results in scratch memory.
bool fitsWorkspace(const Rewrite& at, const std::vector<Node>& body);

// Whether it is a LayerNorm of the last axis with constant coefficients and no residual, in the
// precision of the visited node.
bool normalizesRows(const Rewrite& at, const Node* norm);

// Adds the region, and gives the outputs of its last node. The first input is that of its first.
Values addRegion(Rewrite& at, ops::Fused::Pattern pattern, const std::vector<Node>& body,
                 bool showsMiddle = false);

}  // namespace saker::rules
