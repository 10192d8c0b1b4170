// Finds the layers that are only right at the input sizes that a model declares.
#pragma once

#include "compile/constant_folder.hpp"
#include "graph/graph.hpp"

namespace saker {

// An exporter turns the sizes that it traced into constants. At other sizes the shapes may still
// add up, and the numbers be wrong. This compares what each node does at the declared and at the
// given shapes, and fails with the name of the first layer whose constants no longer fit.
// An absent input has its declared shape. Shapes that do not add up are left to the compiler.
void checkBakedSizes(const Graph& graph, const std::vector<SourceLayer>& layers,
                     std::span<const std::optional<Shape>> given, ConstantFolder& folder);

}  // namespace saker
