// The kernel of a fused perceptron, whose layers are products or pointwise convolutions.
#include "kernels/mlp.hpp"

#include "csl/check.hpp"
#include "graph/ops/fused.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "primitives/lowered_epilogue.hpp"
#include "primitives/own_convolution.hpp"
#include "primitives/regions.hpp"

namespace saker::cuda {
namespace {

// The distance between the rows, if they are evenly spaced whole vectors of that type.
std::optional<int> rowPitchOf(const Operand& operand, DType type, bool isMap) {
  constexpr int64_t kVectorHalves = 8;
  const Layout layout =
      isMap ? operand.layout.transposed(channelsLastOrder(operand.layout.rank())) : operand.layout;
  const int64_t width = layout.shape.back();
  const std::optional<Layout> rows = layout.reshaped({layout.count() / width, width});
  const bool fits = rows && layout.type == type && rows->strides[1] == 1 && rows->strides[0] >= 0 &&
                    rows->strides[0] <= INT32_MAX && rows->strides[0] % kVectorHalves == 0 &&
                    operand.alignment() % (2 * kVectorHalves) == 0;
  return fits ? std::optional(static_cast<int>(rows->strides[0])) : std::nullopt;
}

std::optional<kernels::MlpProblem> mlpProblemOf(const Step& region, const Step& first,
                                                const Step& second) {
  const bool isMap = first.op.is<ops::Conv>();
  const auto widthOf = [&](const Operand& operand) {
    return static_cast<int>(isMap ? operand.layout.shape[1] : operand.layout.shape.back());
  };
  const Operand& output = region.outputs.back();
  const DType type = operandTypeOf(region.precision);
  const auto input = rowPitchOf(region.inputs[0], type, isMap);
  const auto result = rowPitchOf(output, type, isMap);
  const bool showsHidden = region.op.get<ops::Fused>().showsMiddle;
  const Step& adding = showsHidden ? first : second;
  const auto residual = adding.has(ops::epilogueOperand(1))
                            ? rowPitchOf(adding.inputs[ops::epilogueOperand(1)], type, isMap)
                            : 0;
  const auto hidden = showsHidden ? rowPitchOf(region.outputs[0], type, isMap) : 0;
  if (!input || !result || !residual || !hidden) return std::nullopt;
  return kernels::MlpProblem{
      static_cast<int>(output.layout.count() / widthOf(output)),
      widthOf(region.inputs[0]),
      widthOf(first.outputs[0]),
      widthOf(output),
      *input,
      *result,
      *residual,
      {LoweredEpilogue::activationOf(first), LoweredEpilogue::activationOf(second)},
      !isMap,
      showsHidden,
      *hidden,
      viewOf(output.layout).type};
}

Kernel mlpKernel(const Step& region, const std::vector<Step>& body,
                 const kernels::MlpVariant& variant, WeightStore& store) {
  const Step& first = body.end()[-2];
  const Step& second = body.back();
  kernels::RowNorm norm;
  std::array<Memory, 2> coefficients;
  if (const auto* op = body.front().op.as<ops::LayerNorm>()) {
    for (const size_t i : {0, 1}) {
      const HostTensor constant = body.front().constant(i + 1);
      if (constant)
        coefficients[i] = store.get(constant, Layout::dense(DType::Float32, constant.shape()));
    }
    norm = {true, op->subtractMean, op->epsilon, static_cast<const float*>(coefficients[0].get()),
            static_cast<const float*>(coefficients[1].get())};
  }
  const bool showsHidden = region.op.get<ops::Fused>().showsMiddle;
  const std::optional<size_t> residual =
      regionInputOf(region, body.size() - (showsHidden ? 2 : 1), ops::epilogueOperand(1));
  return {
      .run =
          [norm, coefficients, residual, showsHidden, start = variant.launch,
           weights = std::array{packedWeights(first, variant.weights[0], store),
                                packedWeights(second, variant.weights[1], store)},
           epilogues = std::array{LoweredEpilogue(first, store), LoweredEpilogue(second, store)}](
              const Launch& launch, cudaStream_t stream) {
            std::array<const void*, ops::epilogueOperand(1) + 1> inputs{};
            if (residual) inputs.back() = launch.inputs[*residual];
            Launch ofLayers = launch;
            ofLayers.inputs = inputs;
            SAKER_CHECK(start({launch.inputs[0],
                               launch.outputs.back(),
                               norm,
                               {weights[0].get(), weights[1].get()},
                               {epilogues[0].at(ofLayers), epilogues[1].at(ofLayers)},
                               showsHidden ? launch.outputs[0] : nullptr},
                              stream));
          },
      .overflowHandling = OverflowHandling::NeverHides};
}

}  // namespace

Candidates mlpCandidates(const Preparation& preparation, const Body& body) {
  const auto problem = mlpProblemOf(preparation.step, body->end()[-2], body->back());
  if (!problem) return {};
  Candidates candidates;
  for (const kernels::MlpVariant& variant : kernels::mlpVariants(preparation.gpu, *problem)) {
    const auto build = [preparation, body, variant] {
      return std::optional(mlpKernel(preparation.step, *body, variant, preparation.weights));
    };
    candidates.push_back({variant.name, build, BuildCost::Slight});
  }
  return candidates;
}

}  // namespace saker::cuda
