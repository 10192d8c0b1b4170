// Which nodes can work on 8-bit values.
#pragma once

#include "compile/int8.hpp"

namespace saker::int8 {

// A float convolution or product with constant weights, seen as a QuantizedConv.
struct LinearLayer {
  ops::QuantizedConv op;  // with a float result
  Shape data;             // a product's is [rows,K,1,1]
  Shape weights;
  ValueId residual = kNoValue;
  bool takesEpilogue = true;  // false if `op` has none of it, and it must follow as its own node
};
std::optional<LinearLayer> asLinearLayer(const Graph& graph, const Node& node);

// How many channels an ungrouped QuantizedConv should read, zeros included.
int64_t paddedChannelsFor(DType data, int64_t channels, const Compilation& compilation);

// Whether the device that runs `node` takes the layer with data of this type.
bool isSupported(const LinearLayer& layer, DType data, const Node& node,
                 const Compilation& compilation);

// How many of its first inputs the node only picks from, so that it gives the same whether those or
// its output are quantised; 0 for any other node, and for one that its device would not take so.
size_t pickedInputs(const Graph& graph, const Node& node, const Compilation& compilation);
// Whether such a node also picks rightly from this form. The bits of FP8 are not in order.
bool canPick(const Op& op, const Quantization& form);

// Whether the node is one whose kernels on a GPU can quantise its result.
bool canWriteBytes(const Node& node);

// Whether it is a first layer that is faster in FP16, whose kernels read the image as it lies, and
// may pool and quantise their result.
bool isFloatStem(const LinearLayer& layer, const Compilation& compilation);

}  // namespace saker::int8
