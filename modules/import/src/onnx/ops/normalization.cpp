// Converters of the normalisations and of softmax.
#include "graph/ops/detection.hpp"
#include "graph/ops/group_norm.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/views.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

using Reduction = ops::Reduce::Kind;

float epsilonOf(const Call& node) { return node.number("epsilon", 1e-5F); }

// With the reduced axes kept.
struct Moments {
  Value mean;
  Value variance;
};

Moments momentsOf(const Value& x, const Sizes& axes) {
  const Value mean = x.reduce(Reduction::Mean, axes, true);
  const Value deviation = x - mean;
  return {mean, (deviation * deviation).reduce(Reduction::Mean, axes, true)};
}

Results batchNorm(const Call& node) {
  const Value x = node.input(0);
  const auto parameter = [&](size_t index) { return node.input(index).cast(x.type()); };
  const auto normalized = [&](const Value& mean, const Value& variance) {
    const Value scale = parameter(1) / compute(Function::Sqrt, variance + epsilonOf(node));
    const Value shift = parameter(2) - mean * scale;
    if (!node.flag("spatial", true) && scale.knownRank() != 1) return x * scale + shift;
    return x * scale.along(1, x) + shift.along(1, x);
  };
  if (!node.flag("training_mode")) {
    require(!node.wants(1), "training is supported from opset 14 on");
    return normalized(parameter(3), parameter(4));
  }
  const Moments batch = momentsOf(x, {0, countTo(x.rank()).slice(0, 2, kToEnd)});
  const Value mean = batch.mean.reshape({-1});
  const Value variance = batch.variance.reshape({-1});
  const float momentum = node.number("momentum", 0.9F);
  return {normalized(mean, variance), parameter(3) * momentum + mean * (1 - momentum),
          parameter(4) * momentum + variance * (1 - momentum)};
}

Results instanceNorm(const Call& node) {
  return emit(ops::GroupNorm{0, epsilonOf(node)}, node.inputs());
}

Results groupNorm(const Call& node) {
  const Value x = node.input(0);
  const int64_t groups = node.positive("num_groups");
  // Before opset 21 the scale and the bias hold a value per group.
  const auto perChannel = [&](const Value& vector) {
    if (node.opset() >= 21) return vector;
    return vector.unsqueeze({1}).expand({1, x.size(1) / vector.size(0)}).reshape({-1});
  };
  return emit(ops::GroupNorm{groups, epsilonOf(node)},
              {x, perChannel(node.input(1)), perChannel(node.input(2))});
}

Results layerNorm(const Call& node) {
  const ops::LayerNorm op{node.integer("axis", -1), epsilonOf(node)};
  const Value x = node.input(0);
  const Value y = emit(op, {x, node.input(1), node.optional(2)});
  if (!node.wants(1) && !node.wants(2)) return y;
  const DType stash = node.type("stash_type", DType::Float32);
  const auto [mean, variance] = momentsOf(x.cast(stash), {x.axesFrom(op.axis)});
  return {y, mean.storedAs(stash),
          (1 / compute(Function::Sqrt, variance + op.epsilon)).storedAs(stash)};
}

Results rmsNorm(const Call& node) {
  const Value scale = node.input(1);
  return emit(ops::LayerNorm{node.integer("axis", -1), epsilonOf(node), false},
              {node.input(0).cast(scale.type()), scale})
      .storedAs(scale.storedType());
}

Results meanVarianceNorm(const Call& node) {
  const Value x = node.input(0);
  Sizes axes{x.ints(node.has("axes") ? node.integers("axes") : Ints{0, 2, 3})};
  // These two attributes are those of the experimental op.
  if (node.flag("across_channels")) axes.clear();
  const auto [mean, variance] = momentsOf(x, axes);
  if (!node.flag("normalize_variance", true)) return x - mean;
  return (x - mean) / (compute(Function::Sqrt, variance) + 1e-9);
}

Results lpNorm(const Call& node) {
  const Value x = node.input(0);
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "expected a p of 1 or 2, found ", p);
  const Value terms = p == 1 ? compute(Function::Abs, x) : x * x;
  const Value sum = terms.reduce(Reduction::Sum, {node.integer("axis", -1)}, true);
  const Value norm = p == 1 ? sum : compute(Function::Sqrt, sum);
  return where(equal(norm, 0), 0, x / norm);
}

Results localResponseNorm(const Call& node) {
  return emit(ops::Lrn{node.positive("size"), node.number("alpha", 1e-4F),
                       node.number("beta", 0.75F), node.number("bias", 1)},
              node.inputs());
}

// Before opset 13, these ops work on all the axes from `axis` on at once.
template <class Work>
Value alongSoftmaxAxis(const Call& node, Work&& work) {
  const Value x = node.input(0);
  const bool isOld = node.opset() < 13;
  const int64_t axis = node.integer("axis", isOld ? 1 : -1);
  if (!isOld || axis == -1 || axis == x.knownRank().value_or(0) - 1) return work(x, axis);
  return work(emit(ops::Flatten{axis}, {x}), 1).reshape({x.shape()});
}

template <bool logarithm>
Results softmax(const Call& node) {
  return alongSoftmaxAxis(node, [](const Value& x, int64_t axis) {
    return emit(ops::Softmax{axis, logarithm}, {x});
  });
}

Results hardmax(const Call& node) {
  return alongSoftmaxAxis(node, [](const Value& x, int64_t axis) {
    const Value best = emit(ops::ArgReduce{axis}, {x});
    return equal(countTo(x.size(axis)).along(axis, x), best).cast(x.type());
  });
}

constexpr OpRow kNormalizationRows[] = {
    {"BatchNormalization", 1, batchNorm, "Training mode from opset 14 on."},
    {"GroupNormalization", 18, groupNorm},
    {"Hardmax", 1, hardmax},
    {"InstanceNormalization", 1, instanceNorm},
    {"LRN", 1, localResponseNorm},
    {"LayerNormalization", 17, layerNorm},
    {"LogSoftmax", 1, softmax<true>},
    {"LpNormalization", 1, lpNorm},
    {"MeanVarianceNormalization", 1, meanVarianceNorm},
    {"RMSNormalization", 23, rmsNorm},
    {"SimplifiedLayerNormalization", 1, rmsNorm},
    {"Softmax", 1, softmax<false>},
};

}  // namespace

OpRows normalizationOps() { return kNormalizationRows; }

}  // namespace saker::onnx
