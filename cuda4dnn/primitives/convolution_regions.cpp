// The kernels of the fused regions that hold convolutions.
#include <algorithm>

#include "csl/check.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/spatial.hpp"
#include "kernels/layer_pairs.hpp"
#include "kernels/squeeze_excite.hpp"
#include "primitives/lowered_epilogue.hpp"
#include "primitives/own_convolution.hpp"
#include "primitives/quantized.hpp"
#include "primitives/regions.hpp"

namespace saker::cuda {
namespace {

Kernel depthwisePairKernel(const Step& first, const Step& second,
                           const kernels::DepthwisePairVariant& variant, WeightStore& store) {
  return {
      .run =
          [weights = packedWeights(first, variant.weights, store),
           depthwiseWeights = packedWeights(second, variant.depthwiseWeights, store),
           epilogue = LoweredEpilogue(first, store),
           depthwiseEpilogue = LoweredEpilogue(second, store),
           start = variant.launch](const Launch& launch, cudaStream_t stream) {
            SAKER_CHECK(start(
                {launch.inputs[ops::kData], weights.get(), nullptr, epilogue.at(launch)},
                {nullptr, depthwiseWeights.get(), launch.outputs[0], depthwiseEpilogue.at(launch)},
                stream));
          },
      .overflowHandling = LoweredEpilogue::overflowHandlingOf(second)};
}

// What follows the product of the maps and the gates, as the epilogue of a convolution that has the
// region's inputs.
Step scalingOf(const Step& region, const Step& last) {
  ScalarProgram tail = last.op.get<ops::Elementwise>().program;
  for (Instruction& each : tail.code) {
    if (each.function != Function::Input || each.args[0] < 2) continue;
    each.args[0] = static_cast<int>(region.inputs.size() - 1 - ops::kBias);
  }
  *std::ranges::find(tail.code, Function::Mul, &Instruction::function) = Instruction{};
  Step scaling = region;
  scaling.op = ops::Conv{.epilogue = std::move(tail)};
  scaling.inputs[ops::kBias] = {};
  return scaling;
}

Kernel squeezeExciteKernel(const std::vector<Step>& body, const Step& scaling,
                           const kernels::SqueezeExciteVariant& variant, WeightStore& store) {
  return {.run =
              [squeezeWeights = packedWeights(body[1], variant.squeezeWeights, store),
               exciteWeights = packedWeights(body[2], variant.exciteWeights, store),
               squeeze = LoweredEpilogue(body[1], store), excite = LoweredEpilogue(body[2], store),
               tail = LoweredEpilogue(scaling, store),
               start = variant.launch](const Launch& launch, cudaStream_t stream) {
                SAKER_CHECK(start({{squeezeWeights.get(), squeeze.at(launch)},
                                   {exciteWeights.get(), excite.at(launch)},
                                   {launch.inputs[0], nullptr, launch.outputs[0], tail.at(launch)},
                                   launch.workspace},
                                  stream));
              },
          .workspaceBytes = variant.workspaceBytes,
          .overflowHandling = LoweredEpilogue::overflowHandlingOf(scaling)};
}

kernels::StemFilters filtersOf(const Step& stem) {
  const Layout& padded = stem.inputs[ops::kData].layout;
  return {static_cast<int>(padded.shape[1]), stem.precision == Precision::Bf16
                                                 ? kernels::ElementType::BFloat16
                                                 : kernels::ElementType::Float16};
}

// For kernels that take the region's first input, and the weights and epilogue of its second part.
// They also do a Quantize that comes last.
Candidates stemCandidatesOf(std::vector<kernels::ConvolutionVariant> variants, const Body& body,
                            WeightStore& store) {
  const auto* quantize = body->back().op.as<ops::Quantize>();
  Candidates candidates;
  for (kernels::ConvolutionVariant& variant : variants) {
    if (quantize != nullptr) {
      variant.launch = [to = quantize->to, start = variant.launch](
                           kernels::ConvolutionOperands operands, cudaStream_t stream) {
        operands.epilogue.outputScale = to.scale;
        operands.epilogue.zeroPoint = to.zeroPoint;
        return start(operands, stream);
      };
    }
    const auto build = [body, variant, &store] {
      return std::optional(convolutionKernel((*body)[1], variant, store));
    };
    candidates.push_back({variant.name, build, BuildCost::Slight});
  }
  return quantize != nullptr ? reportingOverflow(candidates) : candidates;
}

}  // namespace

Candidates convDepthwiseCandidates(const Preparation& preparation, const Body& body) {
  Candidates candidates;
  for (const kernels::DepthwisePairVariant& variant :
       kernels::depthwisePairVariants(preparation.gpu, convolutionProblemOf(body->front()),
                                      convolutionProblemOf(body->back()))) {
    const auto build = [body, variant, &store = preparation.weights] {
      return std::optional(depthwisePairKernel(body->front(), body->back(), variant, store));
    };
    candidates.push_back({variant.name, build, BuildCost::Slight});
  }
  return candidates;
}

Candidates convPoolCandidates(const Preparation& preparation, const Body& body) {
  const Step& stem = (*body)[1];
  const Step& pool = (*body)[2];
  kernels::PooledStemProblem problem{
      .convolution = convolutionProblemOf(stem),
      .filters = filtersOf(stem),
      .maximum =
          windowProblemOf(pool, pool.op.get<ops::Pool>().geometry(pool.inputs[0].layout.shape))};
  problem.convolution.input = viewOf(preparation.step.inputs[ops::kData].layout);
  problem.maximum.output = viewOf(preparation.step.outputs[0].layout);
  return stemCandidatesOf(kernels::pooledStemVariants(preparation.gpu, problem), body,
                          preparation.weights);
}

Candidates stemCandidates(const Preparation& preparation, const Body& body) {
  const Step& stem = (*body)[1];
  const Operand& image = preparation.step.inputs[ops::kData];
  kernels::ConvolutionProblem problem = convolutionProblemOf(stem);
  problem.input = viewOf(image.layout);
  problem.output = viewOf(preparation.step.outputs[0].layout);
  return stemCandidatesOf(kernels::stemVariants(preparation.gpu, problem, filtersOf(stem)), body,
                          preparation.weights);
}

Candidates squeezeExciteCandidates(const Preparation& preparation, const Body& body) {
  const Step scaling = scalingOf(preparation.step, body->back());
  const Shape map = spatialSizes(scaling.inputs[0].layout.shape);
  kernels::ConvolutionProblem problem = windowProblemOf(scaling, resolveWindow({}, map, {1, 1}));
  if (body->back().has(2)) problem.residual = viewOf(body->back().inputs[2].layout);
  const auto hidden = static_cast<int>((*body)[1].outputs[0].layout.shape[1]);
  Candidates candidates;
  for (const kernels::SqueezeExciteVariant& variant :
       kernels::squeezeExciteVariants(preparation.gpu, problem, hidden)) {
    const auto build = [body, scaling, variant, &store = preparation.weights] {
      return std::optional(squeezeExciteKernel(*body, scaling, variant, store));
    };
    candidates.push_back({variant.name, build, BuildCost::Slight});
  }
  return candidates;
}

}  // namespace saker::cuda
