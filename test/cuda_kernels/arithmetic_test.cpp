// The kernels that pool, resize, reduce and normalise: each fast path, and sizes just beside it.
#include <cmath>

#include "graph/ops/cumulative.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/group_norm.hpp"
#include "graph/ops/recurrent.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/spatial.hpp"
#include "kernel_test.hpp"

namespace saker::test {
namespace {

using ops::Pool;
using ops::Reduce;
using ops::Resize;

struct AlongAxis {
  Shape shape;
  int64_t axis;
};

TEST_F(KernelTest, Pool) {
  const std::pair<Shape, Pool> cases[] = {
      {{2, 16, 9, 8}, {.kernel = {2, 2}, .window = {{2, 2}}, .ceilMode = true}},
      {{2, 8, 12, 11}, {.kernel = {3, 3}, .window = {{2, 2}, {}, {1, 1}, {1, 1}}}},
      {{1, 24, 7, 4}, {.kernel = {5, 5}, .window = {{}, {}, {2, 2}, {2, 2}}, .countPadding = true}},
      {{1, 8, 4, 6, 5}, {.kernel = {2, 2, 2}, .window = {{2, 2, 2}}}},
      {{1, 8, 9, 9}, {.kernel = {3, 3}, .window = {{1, 2}, {2, 3}, {1, 2}, {2, 0}}}},
      {{2, 5, 14},
       {.kernel = {6}, .window = {{3}, {}, {1}, {2}}, .ceilMode = true, .countPadding = true}},
      {{3, 40, 7, 7}, {.kernel = {7, 7}}},
  };
  for (auto [shape, op] : cases) {
    op.kind = Pool::Kind::Max;
    check(op, {integers(DType::UInt8, shape, 0, 256)});
    Shape wider = shape;
    wider[1] *= 2;
    check(op, {integers(DType::Int8, wider, -128, 128)});
    for (const Pool::Kind kind : {Pool::Kind::Max, Pool::Kind::Average}) {
      op.kind = kind;
      check(op, {floats(shape, -2, 1)});
      check(ops::PoolIndices{op, kind == Pool::Kind::Max}, {floats(shape, 500, 502)});
    }
  }
}

TEST_F(KernelTest, Resize) {
  const std::pair<Shape, Shape> sizes[] = {
      {{2, 16, 3, 5}, {2, 16, 6, 10}}, {{1, 21, 5, 4}, {1, 21, 13, 9}},
      {{1, 8, 9, 16}, {1, 8, 1, 8}},   {{2, 3, 4, 8}, {2, 3, 7, 8}},
      {{1, 4, 3, 8}, {1, 7, 5, 8}},    {{1, 8, 2, 3, 4}, {1, 8, 4, 5, 3}},
      {{2, 8, 3}, {2, 8, 3}},          {{1, 3, 61, 7}, {1, 3, 301, 500}},
  };
  for (const auto& [from, to] : sizes) {
    for (const auto mode : {Resize::Mode::Nearest, Resize::Mode::Linear, Resize::Mode::Cubic}) {
      check(Resize{.mode = mode}, {floats(from), {}, {}, HostTensor::ofInts(to)});
    }
  }
  for (const int64_t channels : {12, 64}) {
    check(Resize{}, {integers(DType::Int8, {2, channels, 5, 7}, -128, 128),
                     {},
                     {},
                     HostTensor::ofInts({2, channels, 10, 13})});
  }
  const HostTensor size = HostTensor::ofInts({1, 8, 5, 4});
  check(Resize{.mode = Resize::Mode::Linear, .antialias = true},
        {floats({1, 8, 17, 9}), {}, {}, size});
  check(Resize{}, {integers(DType::Int64, {1, 8, 3, 3}, INT64_MIN, INT64_MAX), {}, {}, size});
  check(Resize{.coordinates = Resize::Coordinates::TfCropAndResize, .extrapolationValue = 9},
        {floats({1, 8, 6, 6}),
         HostTensor::of<float>({8}, {0, 0, -0.3F, 0.2F, 1, 1, 0.8F, 1.4F}),
         {},
         size});
}

TEST_F(KernelTest, Softmax) {
  const AlongAxis cases[] = {
      {{300, 2}, 1},        {{2, 16, 4, 33}, 1}, {{7, 197}, 1},  {{3, 1000}, 1}, {{2, 21, 9, 7}, 1},
      {{1, 3, 5, 6, 7}, 1}, {{2, 4099}, 1},      {{1, 8208}, 1}, {{700, 11}, 0}, {{5, 1}, 1}};
  for (const auto& [shape, axis] : cases) {
    for (const bool logarithm : {false, true}) {
      check(ops::Softmax{axis, logarithm}, {floats(shape, 290, 300)});
    }
  }
}

TEST_F(KernelTest, Reduce) {
  const std::pair<Shape, Ints> cases[] = {
      {{3, 72, 7, 7}, {2, 3}},   {{2, 16, 4, 33}, {1}}, {{3, 4, 5, 6}, {0, 2}}, {{600, 9}, {0}},
      {{1, 16, 70, 65}, {2, 3}}, {{8, 8200}, {0, 1}},   {{3, 1, 5}, {1}},       {{5, 4101}, {1}},
  };
  for (const auto& [shape, axes] : cases) {
    for (const auto kind : {Reduce::Kind::Mean, Reduce::Kind::Max}) {
      check(Reduce{kind, kind == Reduce::Kind::Max},
            {floats(shape, -3, -1), HostTensor::ofInts(axes)});
    }
  }
  const HostTensor one = HostTensor::ofInts({1});
  for (const auto kind : {Reduce::Kind::Sum, Reduce::Kind::Mean, Reduce::Kind::Max,
                          Reduce::Kind::Min, Reduce::Kind::Product}) {
    check(Reduce{kind}, {floats({2, 8, 8}, 0.5F, 1.5F), one});
    check(Reduce{kind}, {integers(DType::Int32, {3, 5, 4}, -9, 9), one});
  }
  check(Reduce{Reduce::Kind::Sum}, {integers(DType::Int64, {70000}, -(1LL << 40), 1LL << 40)});
  check(Reduce{Reduce::Kind::Min}, {integers(DType::UInt8, {4, 50}, 130, 256), one});
  check(Reduce{Reduce::Kind::Max}, {integers(DType::Int8, {4, 50}, -128, -3), one});
  check(Reduce{Reduce::Kind::Min}, {integers(DType::Bool, {40, 2}, 0, 2), one});
  check(Reduce{Reduce::Kind::Max}, {HostTensor::of<float>({2, 3}, {1, NAN, 2, 3, 5, 4}), one});
}

TEST_F(KernelTest, Cumulative) {
  for (const auto& [shape, axis] : {AlongAxis{{2, 2100}, 1}, AlongAxis{{3, 5, 4}, 1}}) {
    for (const bool backwards : {false, true}) {
      const ops::Cumulative op{.exclusive = backwards, .reverse = backwards};
      check(op, {floats(shape, 0, 1), HostTensor::ofInts({axis})});
      check(op, {integers(DType::Int32, shape, -9, 9), HostTensor::ofInts({axis})});
    }
  }
  check(ops::Cumulative{.product = true}, {floats({3, 40}, 0.8F, 1.2F), HostTensor::ofInts({1})});
}

TEST_F(KernelTest, LayerNorm) {
  const AlongAxis cases[] = {{{1, 9, 768}, 2}, {{7, 37}, 1},   {{130, 3}, 1},
                             {{2, 2051}, 1},   {{1, 8208}, 1}, {{3, 8, 5, 8}, 1}};
  for (const auto& [shape, axis] : cases) {
    const Shape row(shape.begin() + axis, shape.end());
    check(ops::LayerNorm{axis}, {floats(shape), floats(row), floats(row), floats(shape)}, 2);
    check(ops::LayerNorm{.axis = axis, .subtractMean = false}, {floats(shape, 200, 300)});
  }
  // Enough rows for a warp each.
  check(ops::LayerNorm{}, {floats({1301, 264}), floats({264}), floats({264}), floats({1301, 264})},
        2);
  check(ops::LayerNorm{.subtractMean = false}, {floats({2, 651, 136}), floats({136})});
  check(ops::LayerNorm{2}, {floats({2, 16, 5, 8}), floats({16, 1, 1}), {}, floats({8})});
  // A row is five packs, and each has the same coefficients.
  check(ops::LayerNorm{1}, {floats({3, 5, 8}), floats({8}), floats({8})});
}

TEST_F(KernelTest, GroupNorm) {
  const std::pair<Shape, int64_t> cases[] = {
      {{2, 16, 5, 8}, 4}, {{1, 8, 37, 31}, 0}, {{3, 6, 7}, 1}, {{2, 8}, 2}, {{1, 24, 4, 9, 9}, 2}};
  for (const auto& [shape, groups] : cases) {
    check(ops::GroupNorm{groups}, {floats(shape, 20, 30), floats({shape[1]}), floats({shape[1]})});
  }
}

TEST_F(KernelTest, Recurrent) {
  using enum ops::Recurrent::Cell;
  using enum ops::Recurrent::Activation::Kind;
  const ops::Recurrent cases[] = {
      {.cell = Plain, .activations = {{LeakyRelu, 0.1F}}, .reverse = true},
      {.cell = Gru, .activations = {{Sigmoid}, {Softsign}}, .clip = 0.7F},
      {.cell = Gru,
       .activations = {{HardSigmoid, 0.2F, 0.5F}, {Elu, 1}},
       .linearBeforeReset = true},
      {.cell = Lstm, .activations = {{Sigmoid}, {Tanh}, {Tanh}}, .reverse = true},
      {.cell = Lstm,
       .activations = {{Sigmoid}, {ScaledTanh, 2, 0.5F}, {Softplus}},
       .coupleGates = true},
  };
  constexpr int64_t kUnits = 37;
  for (const ops::Recurrent& op : cases) {
    const int64_t gates = op.gateCount() * kUnits;
    std::vector<HostTensor> inputs{floats({4, 3, gates}), floats({gates, kUnits}, -0.2F, 0.2F)};
    check(op, inputs, 3);
    inputs.insert(inputs.end(), {floats({gates}), HostTensor::of<int32_t>({3}, {4, 0, 3}),
                                 floats({3, kUnits}), floats({3, kUnits}), floats({3 * kUnits})});
    check(op, inputs, 3);
  }
}

TEST_F(KernelTest, LocalResponseNorm) {
  for (const int64_t size : {1, 4, 5, 40}) {
    check(ops::Lrn{.size = size, .alpha = 0.5F}, {floats({2, 11, 3, 4}, -3, 3)});
  }
}

}  // namespace
}  // namespace saker::test
