// A fused region: ordinary nodes as one, so that a kernel can keep what lies between them on the
// chip. Its meaning is that of its body. Only the compiler makes these.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

struct Fused {
  static constexpr OpSignature kSignature{"Fused", 1, kAnyCount};

  // What the matcher found, which tells a backend the kernels to try.
  enum class Pattern : uint8_t {
    ConvDepthwise,        // Conv, Conv
    ConvPool,             // Pad of the channels, Conv, Pool, perhaps Quantize
    Stem,                 // Pad of the channels, Conv, perhaps Quantize
    NormDense,            // LayerNorm with no coefficients, MatMul
    SqueezeExcite,        // Reduce, Conv, Conv, Elementwise
    Mlp,                  // perhaps a LayerNorm, then two MatMuls or two Convs
    GatherNorm,           // Gather of rows, LayerNorm
    GroupNormActivation,  // GroupNorm, Elementwise of one activation
    SumOfProducts,        // Elementwise, Reduce
    Expectation,          // Softmax, Elementwise, Reduce
    SumOfSamples,   // a GridSample for each map, Elementwise of samples and weights in turn, Reduce
    NormAttention,  // LayerNorm of the queries, LayerNorm of the keys, Attention
    TalkingHeads,   // MatMul, Softmax and MatMul, on [images, queries, keys, heads]
    NormQuantize,   // LayerNorm, Quantize
    AttentionQuantize,  // Attention, Quantize
  };

  // Values are numbered: the region's inputs, then the result of each part in turn.
  struct Part {
    Op op;
    Ints inputs;  // -1 is left out
    auto fields() const { return std::tuple(op.key(), inputs); }
  };

  Pattern pattern = Pattern::ConvDepthwise;
  std::vector<Part> body;    // the last part's outputs are the region's; the others have one each
  bool showsMiddle = false;  // what the part before the last gives is an output too, and the first
  SAKER_FIELDS(pattern, body, showsMiddle)
  DType outputType(size_t output, const Inference& io) const;
  void infer(Inference& io) const;

  // Every value by its number. The last are its outputs.
  std::vector<TensorInfo> valuesFor(std::vector<TensorInfo> inputs, size_t outputs) const;
  std::string_view patternName() const;
};

// The op that writes the outputs: a region's last, or else `op` itself.
const Op& lastOpOf(const Op& op);
// A region's body, or else `op` itself on so many inputs.
std::vector<Fused::Part> partsOf(const Op& op, size_t inputs);

}  // namespace saker::ops
