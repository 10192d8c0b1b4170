// Saker's own convolution kernels, as candidates for the tuner.
#include "primitives/own_convolution.hpp"

#include <algorithm>

#include "csl/check.hpp"
#include "graph/ops/quantized.hpp"
#include "primitives/lowered_epilogue.hpp"
#include "stream.hpp"

namespace saker::cuda {
namespace {

// Larger sizes stay large enough for the kernels to refuse them.
int narrowed(int64_t value) {
  return static_cast<int>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

template <class Convolution>
kernels::ConvolutionProblem problemOf(const Step& step, const Convolution& conv) {
  kernels::ConvolutionProblem problem = windowProblemOf(
      step,
      conv.geometry(step.inputs[ops::kData].layout.shape, step.constant(ops::kWeights).shape()));
  problem.tf32 = step.precision == Precision::Tf32;
  if constexpr (!std::is_same_v<Convolution, ops::QuantizedConv>) {
    if (LoweredEpilogue::fits(step)) problem.activation = LoweredEpilogue::activationOf(step);
  } else if (conv.inFloat8) {
    problem.input.type = kernels::ElementType::Float8;
    if (conv.result) problem.output.type = kernels::ElementType::Float8;
  }
  problem.groups = narrowed(conv.groups);
  problem.transposed = std::is_same_v<Convolution, ops::ConvTranspose>;
  const size_t residual =
      std::is_same_v<Convolution, ops::QuantizedConv> ? ops::kResidual : ops::epilogueOperand(1);
  if (step.has(residual)) {
    problem.residual =
        viewOf(step.inputs[residual].layout.broadcastTo(step.outputs[0].layout.shape));
  }
  return problem;
}

}  // namespace

kernels::ConvolutionProblem windowProblemOf(const Step& step, const WindowGeometry& window) {
  const Operand& data = step.inputs[ops::kData];
  kernels::ConvolutionProblem problem{.input = viewOf(data.layout),
                                      .output = viewOf(step.outputs[0].layout),
                                      .inputAlignment = data.alignment()};
  const size_t first = std::size(problem.axes) - window.input.size();
  for (size_t i = 0; i < window.input.size(); ++i) {
    problem.axes[first + i] = {narrowed(window.input[i]),     narrowed(window.output[i]),
                               narrowed(window.kernel[i]),    narrowed(window.strides[i]),
                               narrowed(window.dilations[i]), narrowed(window.padsBegin[i])};
  }
  return problem;
}

kernels::ConvolutionProblem convolutionProblemOf(const Step& step) {
  if (const auto* conv = step.op.as<ops::Conv>()) return problemOf(step, *conv);
  if (const auto* conv = step.op.as<ops::QuantizedConv>()) return problemOf(step, *conv);
  return problemOf(step, step.op.get<ops::ConvTranspose>());
}

Memory packedWeights(const Step& step, const kernels::WeightPacking& packing, WeightStore& store) {
  const HostTensor weights = step.constant(ops::kWeights);
  return store.get(weights, text("convolution ", packing.form, " of ", weights.shape()), [&] {
    HostTensor packed(DType::UInt8, {static_cast<int64_t>(packing.bytes)});
    packing.pack(weights.converted(DType::Float32).values<const float>().data(), packed.data());
    return packed;
  });
}

Kernel convolutionKernel(const Step& step, const kernels::ConvolutionVariant& variant,
                         WeightStore& store) {
  const Memory weights = packedWeights(step, variant.weights, store);
  return {.run =
              [weights, epilogue = LoweredEpilogue(step, store), start = variant.launch](
                  const Launch& launch, cudaStream_t stream) {
                SAKER_CHECK(start({launch.inputs[ops::kData],
                                   weights.get(),
                                   launch.outputs[0],
                                   epilogue.at(launch),
                                   CudaStream::of(launch).turnAround(),
                                   {launch.upcomingWeights.data(), launch.upcomingWeights.size()}},
                                  stream));
              },
          .overflowHandling = LoweredEpilogue::overflowHandlingOf(step),
          .weights = {static_cast<const std::byte*>(weights.get()), variant.weights.bytes}};
}

Candidates ownConvolutionCandidates(const Preparation& preparation,
                                    const kernels::PixelNorm& norm) {
  const Step& step = preparation.step;
  if (!step.constant(ops::kWeights) || !LoweredEpilogue::fits(step) ||
      (step.has(ops::kBias) && !step.constant(ops::kBias))) {
    return {};
  }
  // The fastest is often far down the list, and timing one takes a millisecond.
  constexpr size_t kMostVariants = 36;
  kernels::ConvolutionProblem problem = convolutionProblemOf(step);
  problem.norm = norm;
  Candidates candidates;
  for (const kernels::ConvolutionVariant& variant :
       kernels::convolutionVariants(preparation.gpu, problem, kMostVariants)) {
    candidates.push_back({variant.name, [&step, &store = preparation.weights, variant] {
                            return std::optional(convolutionKernel(step, variant, store));
                          }});
  }
  return candidates;
}

}  // namespace saker::cuda
