// Replaces the calls in a TensorFlow graph by the nodes of its library's functions.
#pragma once

#include "tensorflow/graph_def.hpp"

namespace saker::tensorflow {

// A function's nodes are named CALL/NODE, and the call keeps its name as an identity. An If becomes
// both of its branches, between Switch and Merge nodes. Calls of missing functions stay.
NodeDefs withFunctionsInlined(GraphDef graph);

}  // namespace saker::tensorflow
