// Converters of the attention and embedding ops that ONNX Runtime's transformer tools write.
#include <cmath>

#include "onnx/ops/expansions.hpp"

namespace saker::onnx {
namespace {

// Which keys a query may look at, so that it broadcasts to the scores [B,H,Lq,Lk]. The input is
// that itself, or [B,Lk], or each image's end followed by each one's start if it has those.
Value allowedKeys(const Call& node, size_t input, const Value& keys) {
  const Value mask = node.input(input).cast(DType::Int64);
  const int rank = node.rank(input);
  require(rank >= 1 && rank <= 3, "a mask of ", rank, " axes is not supported");
  if (rank > 1) return less(0, mask).unsqueeze(rank == 2 ? Ints{1, 2} : Ints{1});
  const Value rows = mask.reshape({-1, keys.size(0), 1, 1, 1});
  const Value bounds = concat({rows, rows * 0}, 0);
  const Value positions = countTo(keys.size(2));
  return combine(Function::And, less(positions, bounds.gather(0, mask.scalar(0))),
                 atMost(bounds.gather(0, mask.scalar(1)), positions));
}

struct Heads {
  Value queries;
  Value keys;
  Value values;
};

Value attend(const Call& node, const Heads& heads, size_t maskInput, const Value& bias) {
  require(!node.flag("do_rotary"), "do_rotary is not supported");
  Value scores = attentionScores(node, heads.queries, heads.keys);
  if (bias) scores = scores + bias;
  if (node.optional(maskInput)) {
    scores = scores + where(allowedKeys(node, maskInput, heads.keys), 0,
                            scores.scalar(node.number("mask_filter_value", -10000)));
  }
  if (node.flag("unidirectional")) {
    const Value isEarlier =
        atMost(countTo(heads.keys.size(2)), countTo(heads.queries.size(2)).unsqueeze({1}));
    scores = scores + where(isEarlier, 0, scores.scalar(-INFINITY));
  }
  return mergeHeads(emit(ops::MatMul{}, {emit(ops::Softmax{}, {scores}), heads.values}));
}

// Part `index` of [B,L,H,parts,D].
Value packedPart(const Value& packed, int64_t index) {
  return packed.slice(3, index, index + 1).squeeze({3}).transpose({0, 2, 1, 3});
}

// From queries, keys and values side by side.
Heads headsOfProjection(const Call& node, const Value& all) {
  const int64_t heads = node.positive("num_heads");
  const Ints widths = node.integers("qkv_hidden_sizes");
  require(widths.empty() || widths.size() == 3, "expected three qkv_hidden_sizes, found ", widths);
  const Value first = widths.empty() ? all.size(2) / 3 : all.ints({widths[0]});
  const Value second = first + (widths.empty() ? first : all.ints({widths[1]}));
  return {splitHeads(all.slice(2, 0, first), heads), splitHeads(all.slice(2, first, second), heads),
          splitHeads(all.slice(2, second, kToEnd), heads)};
}

void refuseCache(const Call& node, size_t input) {
  require(!node.optional(input) && !node.wants(1), "a cache of keys and values is not supported");
}

Results selfAttention(const Call& node) {
  refuseCache(node, 4);
  const Value all = emit(ops::MatMul{}, {node.input(0), node.input(1), node.optional(2)});
  return attend(node, headsOfProjection(node, all), 3, node.optional(5));
}

Results quantizedSelfAttention(const Call& node) {
  refuseCache(node, 8);
  const Value all = productOf({node.input(0), node.input(3), node.optional(6)},
                              {node.input(1), node.input(4), node.optional(7)}) +
                    node.input(2);
  return attend(node, headsOfProjection(node, all), 5, {}).storedLike(node.input(2));
}

Heads headsOfInputs(const Call& node) {
  const int64_t count = node.positive("num_heads");
  const Value queries = node.input(0);
  const Value bias = node.optional(3);
  const auto byHead = [&](const Value& x, const Operand& first) {
    return splitHeads(bias ? x + bias.slice(0, first, first + x.size(2)) : x, count);
  };
  if (!node.optional(2)) {
    require(!bias, "a bias for packed operands is not supported");
    const Value packed = node.optional(1) ? node.input(1) : queries;
    const int64_t keys = node.optional(1) ? 0 : 1;
    return {keys == 0 ? byHead(queries, 0) : packedPart(packed, 0), packedPart(packed, keys),
            packedPart(packed, keys + 1)};
  }
  // Keys and values that are already split have their bias in them.
  if (node.input(1).knownRank() == 4) return {byHead(queries, 0), node.input(1), node.input(2)};
  return {byHead(queries, 0), byHead(node.input(1), queries.size(2)),
          byHead(node.input(2), queries.size(2) * 2)};
}

Results multiHeadAttention(const Call& node) {
  refuseCache(node, 6);
  return attend(node, headsOfInputs(node), 4, node.optional(5));
}

// The second output is each image's number of tokens. Quantised, each of inputs 2 to 6 has its
// scale 6 places on and its zero point 11.
template <bool quantized>
Results embedWithNorm(const Call& node) {
  const auto widened = [&](size_t input, const Value& indices) {
    const Value x = indices ? node.input(input).gather(0, indices) : node.input(input);
    if (!quantized) return x;
    return withoutZeroPoint(x, node.input(input + 11), DType::Float32) * node.input(input + 6);
  };
  const Value tokens = node.input(0);
  const Value positions = !quantized && node.optional(8) ? node.input(8) : countTo(tokens.size(1));
  Value sum = widened(2, tokens) + widened(3, positions);
  if (node.optional(4)) sum = sum + widened(4, node.input(1));
  const Value y = emit(ops::LayerNorm{-1, node.number("epsilon", 1e-12F)},
                       {sum, widened(5, {}), widened(6, {})});
  const Value counts = (node.optional(7) ? node.input(7).reduce(ops::Reduce::Kind::Sum, {1}, false)
                                         : tokens.scalar(0).expand({tokens.size(0)}))
                           .cast(DType::Int32);
  counts.builder().knownToBe(counts.id(), {kUnknown});
  return {y, counts, sum};
}

constexpr std::string_view kWithoutCache = "No cache of keys and values, or rotary embedding.";

constexpr OpRow kTransformerRows[] = {
    {"com.microsoft.Attention", 1, selfAttention, kWithoutCache},
    {"com.microsoft.EmbedLayerNormalization", 1, embedWithNorm<false>},
    {"com.microsoft.MultiHeadAttention", 1, multiHeadAttention, kWithoutCache},
    {"com.microsoft.QAttention", 1, quantizedSelfAttention, kWithoutCache},
    {"com.microsoft.QEmbedLayerNormalization", 1, embedWithNorm<true>},
};

}  // namespace

OpRows transformerOps() { return kTransformerRows; }

}  // namespace saker::onnx
