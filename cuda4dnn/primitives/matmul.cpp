// MatMul through cuBLASLt, as a 1x1 convolution where its weights are constant, and else by our
// kernel for batches.
#include <algorithm>
#include <mutex>

#include "csl/check.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "kernels/batched_gemm.hpp"
#include "primitives/convolution.hpp"
#include "primitives/factories.hpp"
#include "primitives/lowered_epilogue.hpp"
#include "primitives/own_convolution.hpp"
#include "primitives/own_kernel.hpp"
#include "primitives/product.hpp"
#include "primitives/regions.hpp"

namespace saker::cuda {
namespace {

// Constant weights lie with the inner axis fastest, as tensor cores load them.
Place rightOf(const Step& step) {
  const HostTensor constant = step.constant(ops::kWeights);
  if (!constant) return Place::input(step, ops::kWeights);
  Ints order = identityPermutation(constant.rank());
  if (order.size() > 1) std::swap(order.back(), order[order.size() - 2]);
  return Place::of(constant, Layout::packed(computeTypeOf(step), constant.shape(), order));
}

// Vectors become matrices, and the batch axes are broadcast.
Product productOf(const Step& step) {
  Place left = Place::input(step, ops::kData);
  Place right = rightOf(step);
  const int64_t inner = left.layout.shape.back();
  if (left.layout.rank() == 1) left.layout = left.layout.reshaped({1, inner}).value();
  if (right.layout.rank() == 1) right.layout = right.layout.reshaped({inner, 1}).value();
  const auto batchOf = [](const Place& place) {
    return Shape(place.layout.shape.begin(), place.layout.shape.end() - 2);
  };
  const Shape batch = broadcastShapes(batchOf(left), batchOf(right));
  for (Layout* layout : {&left.layout, &right.layout}) {
    Shape shape = batch;
    shape.insert(shape.end(), layout->shape.end() - 2, layout->shape.end());
    *layout = layout->broadcastTo(shape);
  }
  return {left, right, step.precision};
}

// Stands a [N,K,1,1] filter in for the [K,N] weights. It is filled only if something is packed from
// it, and what is packed is stored under the real weights, so that all plans share it.
class FilterStore final : public WeightStore {
 public:
  FilterStore(WeightStore& store, HostTensor weights)
      : store_(store),
        weights_(std::move(weights)),
        filter_(weights_.type(), {weights_.shape()[1], weights_.shape()[0], 1, 1}) {}

  const HostTensor& filter() const { return filter_; }

  Memory get(const HostTensor& constant, const std::string& form,
             const std::function<HostTensor()>& pack) override {
    if (constant.data() != filter_.data()) return store_.get(constant, form, pack);
    return store_.get(weights_, "filter " + form, [&] {
      std::call_once(filled_, [&] {
        const Layout columns = weights_.layout().transposed({1, 0});
        copyElements(weights_.data(), columns, filter_.data(),
                     Layout::dense(filter_.type(), columns.shape));
      });
      return pack();
    });
  }

 private:
  WeightStore& store_;
  HostTensor weights_;
  HostTensor filter_;
  std::once_flag filled_;
};

// Rewrites [..., columns] as [images, columns, rows, 1], unless that needs a copy.
bool viewAsImages(Layout& layout, int64_t images) {
  const int64_t columns = layout.shape.back();
  const auto rows = layout.reshaped({images, layout.count() / columns / images, 1, columns});
  if (rows) layout = rows->transposed({0, 3, 1, 2});
  return rows.has_value();
}

// What Arrangement::ChannelsLast promises of a convolution's data.
bool isConvolutionData(const Operand& data) {
  const auto& [type, shape, strides] = data.layout;
  const auto bytes = [&, size = sizeOf(type)](int64_t elements) { return elements * size; };
  const int64_t pitch = shape[2] == 1 ? shape[1] : strides[2];
  const int64_t imagePitch = shape[0] == 1 ? pitch * shape[2] : strides[0];
  const bool aligned = (data.alignment() | bytes(pitch) | bytes(imagePitch)) % 16 == 0;
  return strides[1] == 1 && pitch >= shape[1] && imagePitch >= pitch * shape[2] &&
         (aligned || bytes(shape[1]) % 16 != 0);
}

std::optional<Step> convolutionOf(const Step& step, const HostTensor& filter, int64_t images) {
  Step convolution = step;
  convolution.op = ops::Conv{.epilogue = step.op.get<ops::MatMul>().epilogue};
  convolution.inputs[ops::kWeights].constant = filter;
  convolution.inputs[ops::kWeights].layout = filter.layout();
  bool fits = viewAsImages(convolution.inputs[ops::kData].layout, images) &&
              isConvolutionData(convolution.inputs[ops::kData]) &&
              viewAsImages(convolution.outputs[0].layout, images);
  for (size_t i = ops::epilogueOperand(1); i < step.inputs.size(); ++i) {
    Layout& layout = convolution.inputs[i].layout;
    layout = layout.broadcastTo(step.outputs[0].layout.shape);
    fits = fits && viewAsImages(layout, images);
  }
  return fits ? std::optional(std::move(convolution)) : std::nullopt;
}

// The candidates that `offer` makes for the product as a convolution, if it can be one.
void offerAsConvolution(Candidates& candidates, const Preparation& preparation,
                        const std::function<Candidates(const Preparation&)>& offer) {
  const Step& step = preparation.step;
  const HostTensor weights = step.constant(ops::kWeights);
  const Shape& data = step.inputs[ops::kData].layout.shape;
  if (!weights || weights.rank() != 2 || data.size() < 2) return;
  const auto store = std::make_shared<FilterStore>(preparation.weights, weights);
  std::optional<Step> found = convolutionOf(step, store->filter(), 1);
  if (!found) found = convolutionOf(step, store->filter(), data[0]);
  if (!found) return;

  const auto convolution = std::make_shared<const Step>(std::move(*found));
  for (Candidate& candidate : offer({*convolution, *store, preparation.context, preparation.gpu})) {
    candidates.push_back(
        {std::move(candidate.name),
         [convolution, store, build = std::move(candidate.build)] { return build(); },
         candidate.cost});
  }
}

bool isNarrow(const Layout& layout) {
  constexpr int64_t kMostElements = INT32_MAX / 4;
  int64_t reach = 0;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    reach += layout.shape[axis] * std::abs(layout.strides[axis]);
  }
  return layout.rank() <= kernels::kMaxRank && std::max(reach, layout.count()) <= kMostElements;
}

// For the products that are no convolution: of two computed operands, or of data that lies by
// columns, as where a layer mixes tokens.
void offerBatchedKernels(Candidates& candidates, const Preparation& preparation,
                         const Product& product, const Tail& tail) {
  const Step& step = preparation.step;
  std::vector<Place> places{product.left, product.right, tail.output};
  places.insert(places.end(), tail.operands.begin(), tail.operands.end());
  if (step.precision != Precision::Fp16 || !LoweredEpilogue::fits(step) ||
      tail.operands.size() > 1 || tail.output.layout.shape != step.outputs[0].layout.shape ||
      (step.has(ops::kBias) && !step.constant(ops::kBias)) ||
      !std::ranges::all_of(places, isNarrow, &Place::layout)) {
    return;
  }
  kernels::BatchedGemmOperands views{narrowViewOf(places[0].layout), narrowViewOf(places[1].layout),
                                     narrowViewOf(places[2].layout)};
  views.epilogue.activation = LoweredEpilogue::activationOf(step);
  if (!tail.operands.empty()) views.epilogue.residual = narrowViewOf(places.back().layout);
  const kernels::BatchedGemmAlignments alignments{
      places[0].alignment, places[1].alignment,
      std::min(places[2].alignment, places.back().alignment)};
  for (const kernels::BatchedGemmVariant& variant :
       kernels::batchedGemmVariants(preparation.gpu, views, alignments)) {
    const auto build = [preparation, views, right = product.right, start = variant.launch] {
      const Memory weights =
          right.constant ? preparation.weights.get(right.constant, right.stored) : nullptr;
      const auto run = [=, epilogue = LoweredEpilogue(preparation.step, preparation.weights)](
                           const Launch& launch, cudaStream_t stream) {
        SAKER_CHECK(start({views.left.at(launch.inputs[ops::kData]),
                           views.right.at(weights ? weights.get() : launch.inputs[ops::kWeights]),
                           views.output.at(launch.outputs[0]), epilogue.at(launch)},
                          stream));
      };
      return std::optional(Kernel{run});
    };
    candidates.push_back({variant.name, build, BuildCost::Slight});
  }
}

Candidates productCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  if (step.inputs[ops::kData].layout.count() == 0) return emptySumCandidates(preparation);
  const Product product = productOf(step);
  const auto asProduct = [&](const Layout& layout) { return layout.reshaped(product.shape()); };
  Candidates candidates;
  const Tail tail = Tail(step).viewed(asProduct).value();
  offerProducts(candidates, preparation, product, tail);
  const size_t libraries = candidates.size();
  // Convolution kernels fuse epilogues that cuBLASLt lacks, such as the exact GELU.
  offerAsConvolution(candidates, preparation, [](const Preparation& asConvolution) {
    Candidates offered;
    offerCompiledCudnn(offered, asConvolution);
    offerOwnKernels(offered, asConvolution);
    return offered;
  });
  const Layout& output = tail.output.layout;
  if (candidates.size() == libraries || output.strides.back() != 1) {
    offerBatchedKernels(candidates, preparation, product, tail);
  }
  return candidates;
}

}  // namespace

Candidates normDenseCandidates(const Preparation& preparation, const Body& body) {
  const auto& norm = body->front().op.get<ops::LayerNorm>();
  Step product = body->back();
  product.inputs[ops::kData] = preparation.step.inputs[0];
  Candidates candidates;
  offerAsConvolution(
      candidates, {product, preparation.weights, preparation.context, preparation.gpu},
      [&](const Preparation& asConvolution) {
        return ownConvolutionCandidates(asConvolution, {true, norm.subtractMean, norm.epsilon});
      });
  setCostFrom(candidates, 0, BuildCost::Slight);
  return candidates;
}

void addProductFactories(FactoryTable& table) { table.add<ops::MatMul>(productCandidates); }

}  // namespace saker::cuda
