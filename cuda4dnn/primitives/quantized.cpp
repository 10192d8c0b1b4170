// Primitives of the ops that make and multiply 8-bit values.
#include "primitives/quantized.hpp"

#include "graph/ops/quantized.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_convolution.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

Candidates quantizeCandidates(const Preparation& preparation) {
  const kernels::TensorView in = inputView(preparation.step, 0);
  const QuantizedOutput out(preparation.step);
  return reportingOverflow(ownKernel(preparation, "quantize", [=](const Call& call) {
    kernels::Quantizing quantizing = out.quantizing;
    quantizing.notFinite = call.launch.notFinite;
    return kernels::quantize(call.gpu, call.stream, quantizing, in.at(call.input(0)),
                             out.view.at(call.output()));
  }));
}

Candidates quantizedConvolutionCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  Candidates candidates = ownConvolutionCandidates(preparation);
  require(!candidates.empty(),
          "an 8-bit convolution on the GPU takes tensors that are not empty and have fewer than "
          "1.6 billion elements, found ",
          step.inputs[ops::kData].layout.shape, " to ", step.outputs[0].layout.shape);
  setCostFrom(candidates, 0, BuildCost::Slight);
  offerFloat8Products(candidates, preparation);
  return candidates;
}

}  // namespace

QuantizedOutput::QuantizedOutput(const Step& quantize) : view(outputView(quantize)) {
  const Quantization& to = quantize.op.get<ops::Quantize>().to;
  if (to.isFloat8) view.type = kernels::ElementType::Float8;
  quantizing = {to.scale, to.zeroPoint};
}

Candidates reportingOverflow(Candidates candidates) {
  for (Candidate& candidate : candidates) {
    candidate.build = [build = std::move(candidate.build)] {
      std::optional<Kernel> kernel = build();
      if (kernel) kernel->overflowHandling = OverflowHandling::Reports;
      return kernel;
    };
  }
  return candidates;
}

void addQuantizedFactories(FactoryTable& table) {
  table.add<ops::Quantize>(quantizeCandidates);
  table.add<ops::QuantizedConv>(quantizedConvolutionCandidates);
}

}  // namespace saker::cuda
