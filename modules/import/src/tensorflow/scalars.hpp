// Computes the single numbers of a TensorFlow graph, such as its conditions and dropout rates.
#pragma once

#include <functional>

#include "tensorflow/wiring.hpp"

namespace saker::tensorflow {

// Gives the number, if any, that stands for a node which is no constant and no simple arithmetic.
using Unknowns = std::function<std::optional<double>(const NodeDef& node)>;

// Truth is 1 or 0.
std::optional<double> scalarAt(const Source& source, const Wiring& wiring,
                               const Unknowns& unknowns);

}  // namespace saker::tensorflow
