// Primitives of the ops that make and multiply 8-bit values.
#include "graph/ops/quantized.hpp"

#include "kernels/quantize.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_convolution.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

Candidates quantizeCandidates(const Preparation& preparation) {
  const Quantization& to = preparation.step.op.get<ops::Quantize>().to;
  return unaryKernel(preparation, "quantize", kernels::quantize,
                     kernels::Quantizing{to.scale, to.zeroPoint});
}

Candidates quantizedConvolutionCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  Candidates candidates = ownConvolutionCandidates(preparation);
  require(!candidates.empty(),
          "an 8-bit convolution on the GPU takes tensors that are not empty and have fewer than "
          "1.6 billion elements, found ",
          step.inputs[ops::kData].layout.shape, " to ", step.outputs[0].layout.shape);
  setCostFrom(candidates, 0, BuildCost::Slight);
  return candidates;
}

}  // namespace

void addQuantizedFactories(FactoryTable& table) {
  table.add<ops::Quantize>(quantizeCandidates);
  table.add<ops::QuantizedConv>(quantizedConvolutionCandidates);
}

}  // namespace saker::cuda
