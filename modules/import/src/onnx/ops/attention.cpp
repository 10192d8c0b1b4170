// Converters of the transformer ops, which expand into products and a softmax.
#include <cmath>

#include "graph/ops/movement.hpp"
#include "onnx/ops/expansions.hpp"

namespace saker::onnx {
namespace {

// Repeats each head of the keys or values for the queries' heads that share it.
Value repeatHeads(const Value& x, const Value& heads) {
  return x.unsqueeze({2})
      .expand({heads / x.size(1), 1, 1})
      .reshape({x.size(0), heads, x.shape(2, 4)});
}

// What is added to the scores: -infinity where a query may not look. Undefined if there is no mask.
Value maskOf(const Call& node, const Value& queries, const Value& keys) {
  const Value length = keys.size(2);
  const Value blocked = queries.scalar(-INFINITY);
  Value mask = node.optional(3);
  if (mask) {
    mask = mask.type() == DType::Bool ? where(mask, 0, blocked) : mask.cast(queries.type());
    // From opset 24 on, a mask may leave out the last keys.
    if (node.opset() >= 24) {
      const Value missing = length - mask.size(-1);
      mask = emit(ops::Pad{}, {mask, mask.list({0, missing}), blocked, mask.ints({-1})});
    }
  }
  const auto allowOnly = [&](const Value& allowed) {
    mask = where(allowed, mask ? Operand(mask) : 0, blocked);
  };
  if (node.flag("is_causal")) {
    const Operand past = node.optional(4) ? Operand(node.input(4).size(2)) : 0;
    allowOnly(atMost(countTo(length), countTo(queries.size(2)).unsqueeze({1}) + past));
  }
  if (node.optional(6)) allowOnly(less(countTo(length), node.input(6).reshape({-1, 1, 1, 1})));
  return mask;
}

Results attention(const Call& node) {
  const bool headsAreMerged = node.rank(0) == 3;
  const auto byHead = [&](size_t input, std::string_view heads, const Value& past) {
    const Value x =
        headsAreMerged ? splitHeads(node.input(input), node.positive(heads)) : node.input(input);
    return past ? concat({past, x}, 2) : x;
  };
  const Value queries = byHead(0, "q_num_heads", {});
  const Value keys = byHead(1, "kv_num_heads", node.optional(4));
  const Value values = byHead(2, "kv_num_heads", node.optional(5));
  const Value heads = queries.size(1);

  const Value scores = attentionScores(node, queries, repeatHeads(keys, heads));
  const float cap = node.number("softcap", 0);
  const Value capped = cap > 0 ? compute(Function::Tanh, scores / cap) * cap : scores;
  const Value mask = maskOf(node, queries, keys);
  const Value masked = mask ? capped + mask : capped;
  const Value weights = emit(ops::Softmax{}, {masked});
  const Value y = emit(ops::MatMul{}, {weights, repeatHeads(values, heads).cast(queries.type())});

  const Value stages[] = {scores, capped, masked, weights};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages),
          "expected a qk_matmul_output_mode from 0 to 3, found ", stage);
  return {headsAreMerged ? mergeHeads(y) : y, keys, values, stages[stage]};
}

Results rotaryEmbedding(const Call& node) {
  const bool headsAreMerged = node.rank(0) == 3;
  const Value x =
      headsAreMerged ? splitHeads(node.input(0), node.positive("num_heads")) : node.input(0);
  const auto perPosition = [&](size_t input) {
    const Value table = node.input(input);
    return (node.optional(3) ? table.gather(0, node.input(3)) : table).unsqueeze({1});
  };
  const Value cosines = perPosition(1);
  const Value sines = perPosition(2);
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Value width = given > 0 ? x.ints({given}) : x.size(3);

  const bool interleaved = node.flag("interleaved");
  const Value first = interleaved ? x.slice(3, 0, width, 2) : x.slice(3, 0, width / 2);
  const Value second = interleaved ? x.slice(3, 1, width, 2) : x.slice(3, width / 2, width);
  const int64_t pairAxis = interleaved ? 4 : 3;
  Value y = concat({(cosines * first - sines * second).unsqueeze({pairAxis}),
                    (sines * first + cosines * second).unsqueeze({pairAxis})},
                   pairAxis)
                .reshape({x.shape(0, 3), width});
  if (given > 0) y = concat({y, x.slice(3, width, kToEnd)}, 3);
  return headsAreMerged ? mergeHeads(y) : y;
}

constexpr OpRow kAttentionRows[] = {
    {"Attention", 23, attention},
    {"RotaryEmbedding", 23, rotaryEmbedding},
};

}  // namespace

Value splitHeads(const Value& x, int64_t heads) {
  return x.reshape({x.shape(0, 2), heads, x.size(2) / heads}).transpose({0, 2, 1, 3});
}

Value mergeHeads(const Value& x) {
  return x.transpose({0, 2, 1, 3}).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Value attentionScores(const Call& node, const Value& queries, const Value& keys) {
  const float given = node.number("scale", 0);
  const Value scale = given != 0
                          ? queries.scalar(given)
                          : 1 / compute(Function::Sqrt, queries.size(3).cast(queries.type()));
  return emit(ops::MatMul{}, {queries * scale, keys.transpose({0, 1, 3, 2})});
}

OpRows attentionOps() { return kAttentionRows; }

}  // namespace saker::onnx
