// FP8's dense layers through cuBLASLt, which takes one scale for all the weights.
#include <algorithm>
#include <bit>

#include "graph/ops/quantized.hpp"
#include "libraries/cublaslt.hpp"
#include "primitives/lowered_epilogue.hpp"
#include "primitives/quantized.hpp"
#include "primitives/sequence.hpp"

namespace saker::cuda {
namespace {

constexpr size_t kFloat8Algorithms = 4;

// [rows,C,1,1] as one matrix, whose rows start on 16 bytes.
std::optional<Placement> asFloat8Matrix(const Place& place) {
  constexpr int64_t kRowAlignment = 16;
  const Shape& shape = place.layout.shape;
  if (place.layout.count() != shape[0] * shape[1]) return {};
  const std::optional<Layout> matrix = place.layout.reshaped({1, shape[0], shape[1]});
  const bool suits = matrix && isRowMajor(*matrix) && place.alignment >= kRowAlignment &&
                     shape[1] % kRowAlignment == 0 && matrix->strides[1] % kRowAlignment == 0;
  return suits ? std::optional(Placement{*matrix, place.alignment}) : std::nullopt;
}

// Its GELU is the one with tanh, which is nearer to the other than FP8 can tell.
std::optional<LtProduct::Activation> float8ActivationOf(const ops::QuantizedConv& conv) {
  if (!conv.activation) return LtProduct::Activation::None;
  const Function function = conv.activation->function;
  if (function == Function::Relu) return LtProduct::Activation::Relu;
  if (function == Function::GeluTanh || (function == Function::Gelu && conv.result))
    return LtProduct::Activation::GeluTanh;
  return {};
}

std::optional<LtProduct> float8ProductOf(const Step& step) {
  constexpr float kMostBias = 0x1p14F;
  const auto& conv = step.op.get<ops::QuantizedConv>();
  const HostTensor scales = step.constant(ops::kScales);
  const std::span each = scales.values<const float>();
  const auto fitsHalf = [](float bias) { return std::abs(bias) <= kMostBias; };
  const auto data = asFloat8Matrix(Place::input(step, ops::kData));
  const auto output = asFloat8Matrix(Place::output(step, 0));
  const auto activation = float8ActivationOf(conv);
  if (!conv.isProduct || !data || !output || !activation || output->layout.type == DType::Float32 ||
      std::ranges::count(each, each[0]) < std::ssize(each) ||
      !std::ranges::all_of(step.constant(ops::kBias).values<const float>(), fitsHalf)) {
    return {};
  }
  const Shape filters = step.constant(ops::kWeights).shape();
  LtProduct product{
      .left = *data,
      .right = {Layout::dense(DType::UInt8, {1, filters[0], filters[1]}).transposed({0, 2, 1}),
                kBufferAlignment},
      .output = *output,
      .bias = true,
      .activation = *activation,
      .scale = each[0]};
  if (!step.has(ops::kResidual)) return product;
  product.residual = asFloat8Matrix(Place::input(step, ops::kResidual));
  const bool adds = product.residual && product.residual->layout.type == DType::Float16 &&
                    !(conv.activation && conv.residualAfterActivation);
  return adds ? std::optional(product) : std::nullopt;
}

}  // namespace

void offerFloat8Products(Candidates& candidates, const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& conv = step.op.get<ops::QuantizedConv>();
  const std::optional<LtProduct> found = conv.inFloat8 ? float8ProductOf(step) : std::nullopt;
  if (!found) return;
  const auto assemble = [&step, &conv, &store = preparation.weights, bare = *found](
                            Sequence& sequence, size_t algorithm) {
    LtProduct product = bare;
    if (conv.result) {
      const float factor = 1 / conv.result->scale;
      product.outputFactor =
          store.get(step.constant(ops::kScales), text("factor ", std::bit_cast<uint32_t>(factor)),
                    [&] { return HostTensor::scalar(DType::Float32, factor); });
    }
    const HostTensor weights = step.constant(ops::kWeights);
    const HostTensor bias = step.constant(ops::kBias);
    std::vector<Place> inputs{Place::input(step, ops::kData), Place::of(weights, weights.layout()),
                              Place::of(bias, Layout::dense(DType::Float16, bias.shape()))};
    if (product.residual) inputs.push_back(Place::input(step, ops::kResidual));
    std::optional<Kernel> kernel = ltKernel(sequence.context(), product, algorithm);
    if (!kernel) return false;
    kernel->overflowHandling = LoweredEpilogue::overflowHandlingOf(step);
    sequence.add(std::move(*kernel), inputs, {Place::output(step, 0)});
    return true;
  };
  offerSequences(candidates, preparation, "cublaslt", kFloat8Algorithms, assemble);
}

}  // namespace saker::cuda
