// What FP16 plans make of attention's rarer forms, and how the rows around products lie.
#include <algorithm>
#include <cfloat>

#include "checks.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"

namespace saker::test {
namespace {

constexpr int64_t kTokens = 30;
constexpr int64_t kHeads = 2;

ValueId multiplied(Sketch& s, ValueId left, ValueId right) {
  return s.add(ops::MatMul{}, {left, right});
}

// Of a dense layer, with the axes [images, tokens, heads, width] in `order`.
ValueId headsOf(Sketch& s, ValueId tokens, int64_t width, const Ints& order) {
  return s.transpose(s.reshape(s.dense(tokens, kHeads * width), {1, kTokens, kHeads, width}),
                     order);
}

ValueId projected(Sketch& s, ValueId heads, const Ints& order) {
  return s.dense(s.reshape(s.transpose(heads, order), {1, kTokens, -1}), 8);
}

const Step& stepLabelled(const Plan& plan, const std::string& label) {
  const auto step = std::ranges::find(plan.steps, label, &Step::label);
  require(step != plan.steps.end(), "the plan has no ", label);
  return *step;
}

TEST(AttentionPlans, WidenOddHeadsInTheWeights) {
  Sketch s;
  const ValueId x = s.input({1, kTokens, 8});
  const ValueId query = headsOf(s, x, 12, {0, 2, 1, 3});
  const ValueId scores = multiplied(s, query, headsOf(s, x, 12, {0, 2, 3, 1}));
  const ValueId weights = s.add(ops::Softmax{}, {scores});
  s.output(projected(s, multiplied(s, weights, headsOf(s, x, 12, {0, 2, 1, 3})), {0, 2, 1, 3}));
  const Plan plan = checkedPlan(s);
  EXPECT_EQ(labelsOf(plan), (Labels{"Cast", "MatMul", "Attention", "MatMul"}));
  EXPECT_EQ(stepLabelled(plan, "Attention").outputs[0].layout.shape.back(), 16);
}

TEST(AttentionPlans, NormaliseChannelsThatLieSideBySideInOneStep) {
  Sketch s;
  const ValueId x = s.input({1, kTokens, 8});
  const auto unitChannels = [&] {
    const ValueId rows = headsOf(s, x, 6, {0, 2, 3, 1});
    const ValueId sum = s.add(ops::Reduce{}, {s.apply(Function::Mul, {rows, rows}), s.ints({-1})});
    const ValueId length =
        s.apply(Function::Clip, {s.apply(Function::Sqrt, {sum})}, 1e-12, FLT_MAX);
    return s.apply(Function::Div, {rows, length});
  };
  const ValueId query = unitChannels();
  const ValueId cosines = multiplied(s, query, s.transpose(unitChannels(), {0, 1, 3, 2}));
  const ValueId scores = s.apply(Function::Mul, {cosines, s.random({kHeads, 1, 1}, 1, 4)});
  const ValueId weights = s.add(ops::Softmax{}, {scores});
  s.output(projected(s, multiplied(s, weights, headsOf(s, x, 6, {0, 2, 3, 1})), {0, 3, 1, 2}));
  const Plan plan = checkedPlan(s);
  const Step& step = stepLabelled(plan, "NormAttention");
  EXPECT_EQ(step.inputs[0].layout.strides[2], 1);
  EXPECT_EQ(step.outputs[0].layout.strides[2], 1);
}

TEST(AttentionPlans, KeepTheScoresOfTalkingHeadsInPlanes) {
  Sketch s;
  const auto mixed = [&](ValueId scores) {
    return s.transpose(s.dense(s.transpose(scores, {0, 2, 3, 1}), 4), {0, 3, 1, 2});
  };
  const ValueId query = s.input({2, 4, 5, 8});
  const ValueId scores = mixed(multiplied(s, query, s.input({2, 4, 8, 6})));
  const ValueId weights = mixed(s.add(ops::Softmax{}, {scores}));
  s.output(multiplied(s, weights, s.input({2, 4, 6, 8})));
  const Plan plan = checkedPlan(s);
  EXPECT_EQ(stepLabelled(plan, "TalkingHeads").inputs[0].layout.strides[2], 1);
}

TEST(AttentionPlans, ReadAndWriteMapsInPlaceWithoutASoftmax) {
  constexpr int64_t kWidth = 8;
  Sketch s;
  const ValueId maps = s.conv(s.input({2, 8, 5, 6}), kHeads * 3 * kWidth);
  const ValueId tokens = s.transpose(s.reshape(maps, {2, kHeads, -1, kTokens}), {0, 1, 3, 2});
  const auto part = [&](int64_t i) { return s.slice(tokens, 3, i * kWidth, (i + 1) * kWidth); };
  const ValueId keys = s.transpose(s.apply(Function::Relu, {part(1)}), {0, 1, 3, 2});
  const ValueId values =
      s.add(ops::Pad{}, {part(2), s.ints({0, 0, 0, 0, 0, 0, 0, 1}), s.number(1)});
  const ValueId sums =
      multiplied(s, s.apply(Function::Relu, {part(0)}), multiplied(s, keys, values));
  const ValueId total =
      s.apply(Function::Add, {s.slice(sums, 3, kWidth, kWidth + 1), s.number(0.01)});
  const ValueId means = s.apply(Function::Div, {s.slice(sums, 3, 0, kWidth), total});
  s.output(s.conv(s.reshape(s.transpose(means, {0, 1, 3, 2}), {2, -1, 5, 6}), 8));
  const Plan plan = checkedPlan(s);
  EXPECT_EQ(labelsOf(plan), (Labels{"Transpose", "Conv", "LinearAttention", "Conv"}));
  EXPECT_TRUE(stepLabelled(plan, "LinearAttention").op.get<ops::LinearAttention>().rectifies);
}

TEST(AttentionPlans, TakeScoresThatABoolHides) {
  Sketch s;
  const ValueId hidden = s.apply(Function::Less, {s.input({1, 1, 5, 6}), s.number(-0.5)});
  const ValueId query = s.input({1, 2, 5, 8});
  const ValueId scores = multiplied(s, query, s.input({1, 2, 8, 6}));
  const ValueId filled = s.apply(Function::Where, {hidden, s.number(-1e9), scores});
  s.output(multiplied(s, s.add(ops::Softmax{}, {filled}), s.input({1, 2, 6, 8})));
  EXPECT_THAT(labelsOf(checkedPlan(s)), testing::Contains("Attention"));
}

TEST(TokenMixing, WritesItsSumByRowsForTheNormAfterIt) {
  Sketch s;
  const ValueId x = s.dense(s.input({2, 12, 8}), 16);
  const ValueId mixed = s.transpose(s.dense(s.transpose(x, {0, 2, 1}), 12), {0, 2, 1});
  s.output(s.add(ops::LayerNorm{}, {s.apply(Function::Add, {mixed, x})}));
  const Plan plan = checkedPlan(s);
  EXPECT_EQ(stepLabelled(plan, "LayerNorm").inputs[0].layout.strides.back(), 1);
}

}  // namespace
}  // namespace saker::test
