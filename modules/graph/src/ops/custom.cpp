// The shape rule of a custom layer.
#include "graph/ops/custom.hpp"

#include <algorithm>

namespace saker::ops {

void Custom::infer(Inference& io) const {
  CustomLayer::Use use{.outputsRead = outputsRead};
  for (size_t i = 0; i < io.inputCount(); ++i) use.inputs.push_back(io.shape(i));
  if (!std::ranges::all_of(use.inputs, isKnown)) {
    for (size_t i = 0; i < ranks.size(); ++i) {
      if (ranks[i] != kUnknown) io.setShape(i, Shape(ranks[i], kUnknown));
    }
    return;
  }
  const std::vector<Shape> outputs = layer->shapesFor(use).outputs;
  constexpr std::string_view kRule = " when the network was read; that must not depend on sizes";
  require(outputs.size() == ranks.size(), "getMemoryShapes gives ", outputs.size(),
          " outputs, expected ", ranks.size(), " as", kRule);
  for (size_t i = 0; i < outputs.size(); ++i) {
    require(mayEqual(rankOf(outputs[i]), ranks[i]), "getMemoryShapes gives the shape ", outputs[i],
            ", expected ", ranks[i], " axes as", kRule);
    io.setShape(i, outputs[i]);
  }
}

}  // namespace saker::ops
