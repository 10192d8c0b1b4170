// Each pass alone: what it leaves of a small graph, and that the values stay the same.
#include <cmath>

#include "checks.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"

namespace saker::test {
namespace {

using F = Function;

struct PassCase {
  const char* name;
  const char* pass;
  ValueId (*write)(Sketch& s);
  Labels left;
};

void PrintTo(const PassCase& given, std::ostream* out) { *out << given.name; }

ValueId image(Sketch& s, int64_t channels = 8) { return s.input({2, channels, 6, 5}); }

ValueId enlarged(Sketch& s, ValueId x) {
  const ValueId scales = s.constant(HostTensor::of<float>({4}, {1, 1, 2, 1.5}));
  return s.add(ops::Resize{ops::Resize::Mode::Linear}, {x, kNoValue, scales});
}

ValueId mean(Sketch& s, ValueId x, int64_t axis) {
  return s.add(ops::Reduce{ops::Reduce::Kind::Mean}, {x, s.ints({axis})});
}

ValueId spelledNorm(Sketch& s, ValueId x, int64_t axis) {
  const ValueId centred = s.apply(F::Sub, {x, mean(s, x, axis)});
  const ValueId variance = mean(s, s.apply(F::Pow, {centred, s.number(2)}), axis);
  return s.apply(F::Div,
                 {centred, s.apply(F::Sqrt, {s.apply(F::Add, {variance, s.number(1e-5)})})});
}

ValueId scores(Sketch& s) {
  const ValueId query = s.apply(F::Mul, {s.input({2, 3, 5, 8}), s.number(0.5)});
  return s.add(ops::MatMul{}, {query, s.input({2, 3, 8, 7})});
}

ValueId guardedSoftmax(Sketch& s, ValueId mask) {
  const ValueId weights = s.add(ops::Softmax{}, {s.apply(F::Add, {scores(s), mask})});
  const ValueId isNan = s.apply(F::Xor, {s.apply(F::Equal, {weights, weights}),
                                         s.constant(HostTensor::scalar(DType::Bool, 1))});
  return s.add(ops::MatMul{},
               {s.apply(F::Where, {isNan, s.number(0), weights}), s.input({2, 3, 7, 4})});
}

const PassCase kCases[] = {
    {"folds_shape_arithmetic",
     "simplify",
     [](Sketch& s) {
       const ValueId x = image(s);
       const ValueId batch = s.slice(s.add(ops::ShapeOf{}, {x}), 0, 0, 1);
       return s.add(ops::Reshape{}, {x, s.concat({batch, s.ints({-1})}, 0)});
     },
     {"Reshape"}},
    {"writes_an_assigned_slice_as_a_concat",
     "assign slices",
     [](Sketch& s) {
       const ValueId rows = s.constant(HostTensor::of<int64_t>({2, 1}, {2, 3}));
       return s.add(ops::ScatterND{}, {s.input({5, 7}), rows, s.input({2, 7})});
     },
     {"Slice", "Slice", "Concat"}},
    {"sums_a_stack_by_its_parts",
     "recognise blocks",
     [](Sketch& s) {
       const ValueId stack = s.concat({s.input({3, 1, 7}), s.input({3, 1, 7})}, 1);
       const ValueId weighted = s.apply(F::Mul, {stack, s.random({2, 1})});
       return s.add(ops::Reduce{ops::Reduce::Kind::Sum}, {weighted, s.ints({1})});
     },
     {"Reshape", "Mul", "Reshape", "Mul", "Add", "Reshape"}},
    {"drops_what_changes_nothing",
     "simplify",
     [](Sketch& s) {
       const ValueId same = s.pad(s.slice(image(s), 1, 0, 99), Ints(8, 0));
       return s.apply(F::Relu,
                      {s.transpose(s.reshape(s.reshape(same, {-1}), {2, 8, 6, 5}), {0, 1, 2, 3})});
     },
     {"Relu"}},
    {"keeps_a_reversal",
     "simplify",
     [](Sketch& s) { return s.slice(image(s), 1, -1, -99, -1); },
     {"Slice"}},
    {"computes_twins_once",
     "simplify",
     [](Sketch& s) {
       const ValueId x = image(s);
       return s.apply(F::Sub, {s.apply(F::Exp, {x}), s.apply(F::Tanh, {s.apply(F::Exp, {x})})});
     },
     {"Exp", "Tanh", "Sub"}},
    {"finds_twins_among_many_readers", "simplify",
     [](Sketch& s) {
       const ValueId x = image(s);
       for (int i = 0; i < 200; ++i) s.output(s.apply(F::LeakyRelu, {x}, i % 100 / 256.0));
       return s.apply(F::LeakyRelu, {x}, 0.5);
     },
     Labels(101, "LeakyRelu")},
    {"finds_the_twin_from_before_a_later_passes_first_change",
     "cancel transposes",
     [](Sketch& s) {
       const ValueId x = image(s);
       const ValueId early = s.apply(F::Tanh, {s.apply(F::Exp, {x})});
       const ValueId back = s.transpose(s.transpose(x, {0, 2, 3, 1}), {0, 3, 1, 2});
       return s.apply(F::Sub, {s.apply(F::Exp, {back}), early});
     },
     {"Exp", "Tanh", "Sub"}},
    {"joins_the_halves_of_a_split",
     "simplify",
     [](Sketch& s) {
       const Values halves = s.addMany(ops::Split{1}, {image(s)}, 2);
       return s.concat({halves[0], halves[1], s.apply(F::Relu, {halves[1]})}, 1);
     },
     {"Slice", "Relu", "Concat"}},
    {"gathers_even_steps_as_a_view",
     "simplify",
     [](Sketch& s) {
       return s.add(ops::Gather{1}, {image(s), s.ints({1, 4, -1})});
     },
     {"Slice"}},
    {"gathers_uneven_steps",
     "simplify",
     [](Sketch& s) {
       return s.add(ops::Gather{1}, {image(s), s.ints({1, 4, 6})});
     },
     {"Gather"}},

    {"cancels_channels_last",
     "cancel transposes",
     [](Sketch& s) {
       const ValueId last = s.transpose(s.conv(image(s), 4), {0, 2, 3, 1});
       const ValueId shifted = s.apply(F::Relu, {s.apply(F::Add, {last, s.random({4})})});
       const ValueId padded = s.pad(s.concat({shifted, last}, -1), {0, 1, 0, 0, 0, 0, 2, 0});
       return s.conv(s.transpose(padded, {0, 3, 1, 2}), 4);
     },
     {"Conv", "Add", "Relu", "Concat", "Pad", "Conv"}},
    {"cuts_heads_before_transposing",
     "cancel transposes",
     [](Sketch& s) {
       const ValueId heads = s.transpose(s.reshape(s.input({5, 2, 12}), {5, 6, 4}), {1, 0, 2});
       return s.reshape(heads, {2, 3, 5, 4});
     },
     {"Reshape", "Transpose"}},

    {"folds_batch_norm",
     "fold into weights",
     [](Sketch& s) {
       return s.batchNorm(s.conv(image(s), 6, {.kernel = 3, .groups = 2, .bias = false}));
     },
     {"Conv"}},
    {"folds_into_a_grouped_transposed_convolution",
     "fold into weights",
     [](Sketch& s) {
       return s.batchNorm(
           s.add(ops::ConvTranspose{{{2, 2}}, 2}, {image(s), s.random({8, 3, 2, 2})}));
     },
     {"ConvTranspose"}},
    {"folds_into_a_product",
     "fold into weights",
     [](Sketch& s) {
       return s.apply(F::Div,
                      {s.apply(F::Sub, {s.dense(image(s), 7), s.number(2)}), s.random({7}, 1, 2)});
     },
     {"MatMul"}},
    {"never_folds_across_an_activation",
     "fold into weights",
     [](Sketch& s) { return s.batchNorm(s.apply(F::Relu, {s.conv(image(s), 4)}), -1.5F); },
     {"Conv", "Relu", "Mul", "Add"}},
    {"never_folds_a_scale_per_column",
     "fold into weights",
     [](Sketch& s) {
       return s.apply(F::Mul, {s.conv(image(s), 5), s.random({5})});
     },
     {"Conv", "Mul"}},
    {"folds_uneven_padding",
     "fold into weights",
     [](Sketch& s) {
       return s.conv(s.pad(image(s), {0, 0, 0, 1, 0, 0, 2, 1}), 4, {3, 2});
     },
     {"Conv"}},
    {"pads_a_max_pool_only_where_zeros_cannot_win",
     "fold into weights",
     [](Sketch& s) {
       const auto pooled = [&](ValueId x) {
         return s.add(ops::Pool{ops::Pool::Kind::Max, {3, 3}},
                      {s.pad(x, {0, 0, 1, 1, 0, 0, 1, 1})});
       };
       return pooled(s.apply(F::Relu, {pooled(image(s))}));
     },
     {"Pad", "Pool", "Relu", "Pool"}},

    {"fuses_residual_and_relu",
     "fuse",
     [](Sketch& s) {
       const ValueId x = image(s);
       return s.apply(F::Relu, {s.apply(F::Add, {s.conv(x, 8), s.conv(s.conv(x, 4), 8)})});
     },
     {"Conv", "Conv", "Conv:Add+Relu"}},
    {"fuses_silu_then_residual",
     "fuse",
     [](Sketch& s) {
       const ValueId x = image(s);
       return s.apply(F::Add, {x, s.silu(s.conv(x, 8))});
     },
     {"Conv:Silu+Add"}},
    {"keeps_a_result_that_is_read_twice",
     "fuse",
     [](Sketch& s) {
       const ValueId y = s.conv(image(s), 8);
       return s.concat({y, s.apply(F::Relu, {y})}, 1);
     },
     {"Conv", "Relu", "Concat"}},
    {"fuses_through_a_reshape",
     "fuse",
     [](Sketch& s) {
       return s.apply(F::Sigmoid, {s.reshape(s.conv(image(s), 8), {2, -1})});
     },
     {"Conv:Sigmoid", "Reshape"}},
    {"merges_a_chain",
     "fuse",
     [](Sketch& s) {
       const ValueId sum = s.apply(F::Add, {s.apply(F::Exp, {image(s)}), s.input({6, 1})});
       return s.apply(F::Mul, {s.apply(F::Abs, {sum}), s.number(3)});
     },
     {"Exp+Add+Abs+Mul"}},
    {"keeps_a_uniform_constant_that_broadcasts",
     "fuse",
     [](Sketch& s) {
       return s.apply(F::Add,
                      {s.input({3}), s.constant(HostTensor::zeros(DType::Float32, {2, 3}))});
     },
     {"Add"}},
    {"recognises_gelu",
     "fuse",
     [](Sketch& s) {
       const ValueId x = image(s);
       const ValueId gate = s.apply(
           F::Add, {s.apply(F::Erf, {s.apply(F::Div, {x, s.number(1.4142135)})}), s.number(1)});
       return s.apply(F::Mul, {s.apply(F::Mul, {x, gate}), s.number(0.5)});
     },
     {"Gelu"}},
    {"recognises_gelu_by_tanh",
     "fuse",
     [](Sketch& s) {
       const ValueId x = image(s);
       const ValueId cube =
           s.apply(F::Mul, {s.number(0.044715), s.apply(F::Pow, {x, s.number(3)})});
       const ValueId inner = s.apply(F::Mul, {s.number(0.7978845608), s.apply(F::Add, {x, cube})});
       const ValueId gate = s.apply(F::Add, {s.number(1), s.apply(F::Tanh, {inner})});
       return s.apply(F::Mul, {s.apply(F::Mul, {s.number(0.5), x}), gate});
     },
     {"GeluTanh"}},
    {"recognises_hard_swish",
     "fuse",
     [](Sketch& s) {
       const ValueId x = s.input({40}, -5, 5);
       const ValueId low = s.apply(F::Max, {s.apply(F::Add, {x, s.number(3)}), s.number(0)});
       return s.apply(F::Div,
                      {s.apply(F::Mul, {x, s.apply(F::Min, {low, s.number(6)})}), s.number(6)});
     },
     {"HardSwish"}},
    {"recognises_mish_and_leaky_relu",
     "fuse",
     [](Sketch& s) {
       const ValueId x = image(s);
       const ValueId y = s.apply(F::Mul, {x, s.apply(F::Tanh, {s.apply(F::Softplus, {x})})});
       return s.apply(F::Max, {s.apply(F::Mul, {y, s.number(0.1)}), y});
     },
     {"Mish+LeakyRelu"}},
    {"takes_no_near_miss_for_an_activation",
     "fuse",
     [](Sketch& s) {
       const ValueId x = image(s);
       return s.apply(F::Mul, {x, s.apply(F::Sigmoid, {s.apply(F::Mul, {x, s.number(1.702)})})});
     },
     {"Mul+Sigmoid+Mul"}},

    {"fuses_any_epilogue",
     "fuse what is left",
     [](Sketch& s) { return s.apply(F::Exp, {s.conv(image(s), 8)}); },
     {"Conv:Exp"}},
    {"gives_a_norm_its_residual",
     "fuse what is left",
     [](Sketch& s) {
       const ValueId sum = s.apply(F::Add, {s.input({5}), image(s)});
       return s.apply(F::Sub, {s.add(ops::LayerNorm{}, {sum}), sum});
     },
     {"LayerNorm", "Sub"}},
    {"leaves_a_sum_that_is_read_earlier",
     "fuse what is left",
     [](Sketch& s) {
       const ValueId sum = s.apply(F::Add, {image(s), image(s)});
       const ValueId earlier = s.apply(F::Exp, {sum});
       return s.apply(F::Sub, {s.add(ops::LayerNorm{}, {sum}), earlier});
     },
     {"Add", "Exp", "LayerNorm", "Sub"}},

    {"recognises_layer_norm_over_channels",
     "recognise blocks",
     [](Sketch& s) { return spelledNorm(s, image(s), 1); },
     {"Transpose", "LayerNorm", "Transpose"}},
    {"recognises_masked_attention",
     "recognise blocks",
     [](Sketch& s) {
       const ValueId masked =
           s.apply(F::Add, {s.apply(F::Div, {scores(s), s.number(3)}), s.input({2, 1, 1, 7})});
       return s.add(ops::MatMul{}, {s.add(ops::Softmax{}, {masked}), s.input({2, 3, 7, 4})});
     },
     {"Transpose", "Attention"}},
    {"recognises_transposed_attention",
     "recognise blocks",
     [](Sketch& s) {
       const ValueId weights = s.transpose(s.add(ops::Softmax{}, {scores(s)}), {0, 1, 3, 2});
       return s.add(ops::MatMul{}, {s.input({2, 3, 4, 7}), weights});
     },
     {"Transpose", "Transpose", "Attention", "Transpose"}},
    {"drops_a_needless_guard_against_nan",
     "recognise blocks",
     [](Sketch& s) {
       return guardedSoftmax(s, s.random({5, 7}));
     },
     {"Transpose", "Attention"}},
    {"keeps_the_guard_for_a_row_masked_whole",
     "recognise blocks",
     [](Sketch& s) {
       return guardedSoftmax(s, s.constant(HostTensor::of<float>({5, 1}, {0, -INFINITY, 0, 0, 0})));
     },
     {"Transpose", "Attention", "Where"}},

    {"merges_convolutions_of_one_input",
     "merge siblings",
     [](Sketch& s) {
       const ValueId x = image(s);
       const ValueId first = s.conv(s.conv(x, 8, {3}), 4);
       return s.apply(F::Sub, {first, s.conv(s.conv(x, 16, {3}), 4)});
     },
     {"Conv", "Slice", "Slice", "Conv", "Conv", "Sub"}},
    {"merges_products_of_one_input",
     "merge siblings",
     [](Sketch& s) {
       const ValueId x = s.input({2, 5, 6});
       Values parts;
       for (int i = 0; i < 3; ++i) parts.push_back(s.add(ops::MatMul{}, {x, s.random({6, 8})}));
       for (ValueId& part : parts) part = s.add(ops::MatMul{}, {part, s.random({8, 3})});
       return s.concat(parts, 0);
     },
     {"MatMul", "Slice", "Slice", "Slice", "MatMul", "MatMul", "MatMul", "Concat"}},
    {"leaves_siblings_that_differ_or_are_joined",
     "merge siblings",
     [](Sketch& s) {
       const ValueId x = image(s);
       Values parts{s.conv(x, 8)};
       parts.push_back(s.conv(s.conv(x, 8), 4));
       parts.push_back(s.conv(s.conv(x, 8, {3}), 4));
       parts.push_back(s.conv(s.conv(x, 8, {.bias = false}), 4));
       parts.push_back(s.conv(s.conv(x, 5), 4));
       return s.concat(parts, 1);
     },
     {"Conv", "Conv", "Conv", "Conv", "Conv", "Conv", "Conv", "Conv", "Conv", "Concat"}},

    {"pads_the_input_and_lets_convolutions_write_zeros",
     "pad channels",
     [](Sketch& s) { return s.conv(s.conv(image(s, 3), 5), 2); },
     {"Pad", "Conv", "Conv"}},
    {"pads_a_concat_with_one_more_part",
     "pad channels",
     [](Sketch& s) {
       return s.conv(s.concat({image(s, 3), image(s, 6)}, 1), 2);
     },
     {"Concat", "Conv"}},

    {"pairs_a_convolution_with_the_depthwise_one_after_it",
     "fuse regions",
     [](Sketch& s) {
       return s.conv(s.conv(image(s, 8), 24), 24, {3, 2, 24});
     },
     {"ConvDepthwise"}},
    {"leaves_a_convolution_that_others_read_too",
     "fuse regions",
     [](Sketch& s) {
       const ValueId wide = s.conv(image(s, 8), 24);
       return s.concat({s.conv(wide, 24, {3, 1, 24}), wide}, 1);
     },
     {"Conv", "Conv", "Concat"}},
    {"pairs_a_stem_with_its_max_pooling_and_drops_the_padding",
     "fuse regions",
     [](Sketch& s) {
       const ValueId stem = s.conv(s.pad(image(s, 3), {0, 0, 0, 0, 0, 1, 0, 0}), 8, {3});
       return s.add(ops::Pool{ops::Pool::Kind::Max, {2, 2}}, {stem});
     },
     {"ConvPool"}},
    {"takes_the_padding_of_an_image_into_its_convolution",
     "fuse first layers",
     [](Sketch& s) {
       return s.conv(s.pad(image(s, 3), {0, 0, 0, 0, 0, 1, 0, 0}), 8, {3});
     },
     {"Stem"}},
    {"takes_a_norm_into_the_product_behind_it",
     "fuse first layers",
     [](Sketch& s) {
       const ValueId norm =
           s.add(ops::LayerNorm{}, {s.input({5, 16}), s.random({16}), s.random({16})});
       return s.add(ops::MatMul{}, {norm, s.random({16, 8})});
     },
     {"NormDense"}},
    {"leaves_a_norm_whose_scale_would_take_the_weights_out_of_range",
     "fuse first layers",
     [](Sketch& s) {
       const ValueId norm = s.add(ops::LayerNorm{}, {s.input({5, 16}), s.random({16}, 0, 1e-5F)});
       return s.add(ops::MatMul{}, {norm, s.random({16, 8})});
     },
     {"LayerNorm", "MatMul"}},
    {"mixes_channels_before_it_enlarges",
     "resize last",
     [](Sketch& s) { return s.conv(enlarged(s, image(s, 16)), 8); },
     {"Conv", "Resize"}},
    {"folds_a_widening_layer_through_a_resize",
     "fold ahead",
     [](Sketch& s) { return s.conv(enlarged(s, s.conv(image(s, 8), 24)), 16); },
     {"Resize", "Conv"}},
    {"averages_before_a_widening_layer_and_folds_that_into_the_gates",
     "fold ahead",
     [](Sketch& s) {
       const ValueId wide = s.conv(s.input({2, 8, 256, 256}), 32);
       const ValueId means = s.add(ops::Reduce{ops::Reduce::Kind::Mean}, {wide, s.ints({2, 3})});
       return s.apply(F::Mul, {wide, s.conv(means, 1)});
     },
     {"Conv", "Reduce", "Conv", "Mul"}},
    {"joins_the_layers_around_a_stored_residual_sum",
     "fuse regions",
     [](Sketch& s) {
       const ValueId wide = s.conv(s.input({1, 8, 48, 48}), 32);
       return s.concat({s.conv(wide, 8), wide}, 1);
     },
     {"Mlp", "Concat"}},
    {"fuses_squeeze_and_excite",
     "fuse regions",
     [](Sketch& s) {
       const ValueId maps = image(s, 16);
       const ValueId means = s.add(ops::Reduce{ops::Reduce::Kind::Mean}, {maps, s.ints({2, 3})});
       return s.apply(F::Mul, {s.conv(s.conv(means, 4), 16), maps});
     },
     {"SqueezeExcite"}},
    {"fuses_squeeze_and_excite_that_pools_each_whole_map",
     "fuse regions",
     [](Sketch& s) {
       const ValueId maps = s.input({1, 16, 6, 5});
       const ValueId means = s.add(ops::Pool{ops::Pool::Kind::Average, {6, 5}}, {maps});
       return s.apply(F::Mul, {s.conv(s.conv(means, 4), 16), maps});
     },
     {"SqueezeExcite"}},
    {"leaves_a_stem_whose_pooling_averages",
     "fuse regions",
     [](Sketch& s) {
       return s.add(ops::Pool{ops::Pool::Kind::Average, {2, 2}}, {s.conv(image(s, 4), 8, {3})});
     },
     {"Conv", "Pool"}},
};

class Passes : public testing::TestWithParam<PassCase> {};

TEST_P(Passes, LeaveTheExpectedNodes) {
  Sketch sketch;
  sketch.output(GetParam().write(sketch));
  EXPECT_EQ(nodesAfterPass(GetParam().pass, sketch), GetParam().left);
  checkedPlan(sketch);
}

TEST(OddChannels, GainTheirZerosFromTheWeights) {
  Sketch s;
  const ValueId x = s.apply(F::Relu, {s.conv(image(s, 8), 26)});
  const ValueId half = s.conv(s.slice(x, 1, 13, 26), 13, {3, 1, 13});
  s.output(s.conv(s.concat({s.conv(x, 21), half}, 1), 8));
  EXPECT_EQ(labelsOf(checkedPlan(s)), (Labels{"Transpose", "Conv", "Conv", "Conv", "Conv"}));
}

Configuration plannedInBf16() {
  Configuration where = configuration("planned_fp16");
  where.options.precision = Precision::Bf16;
  return where;
}

TEST(OddChannels, MakeNoNanOfAnInfinityInBf16) {
  Sketch s;
  const ValueId x = s.apply(F::Tanh, {s.conv(image(s, 8), 26)});
  const ValueId half = s.conv(s.slice(x, 1, 13, 26), 13, {3, 1, 13});
  s.output(s.conv(s.concat({s.conv(x, 21), half}, 1), 8));
  std::vector<float> pixels(elementCount(s.inputs()[0].shape()));
  pixels[0] = INFINITY;
  const std::vector inputs{HostTensor::of<float>(s.inputs()[0].shape(), pixels)};
  const HostTensor result = run(s.graph(), inputs, plannedInBf16()).outputs[0];
  EXPECT_TRUE(
      std::ranges::all_of(result.values<float>(), [](float y) { return std::isfinite(y); }));
}

TEST(Perceptrons, AreOneStepInBf16TooIfTheyNeedNoZeroWeights) {
  const auto labels = [](int64_t hidden) {
    Sketch s;
    s.output(s.dense(s.apply(F::Relu, {s.dense(s.input({2048, 8}), hidden)}), 8));
    return labelsOf(run(s.graph(), s.inputs(), plannedInBf16()).plan);
  };
  EXPECT_THAT(labels(64), testing::Contains("Mlp"));
  EXPECT_THAT(labels(16), testing::Not(testing::Contains("Mlp")));
}

TEST(Perceptrons, AreOneStepIfTheyHaveManyRows) {
  const auto fusedSteps = [](int64_t rows) {
    Sketch s;
    s.output(s.dense(s.apply(F::Relu, {s.dense(s.input({rows, 8}), 16)}), 8));
    const Labels labels = labelsOf(checkedPlan(s));
    return std::ranges::count(labels, "Mlp");
  };
  EXPECT_EQ(fusedSteps(2048), 1);
  EXPECT_EQ(fusedSteps(2047), 0);
}

INSTANTIATE_TEST_SUITE_P(, Passes, testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace saker::test
