// Seeded graphs, rich in shared tensors, views and odd channel counts, against the reference.
// SAKER_TEST_GRAPHS sets how many.
#include <algorithm>
#include <cstdlib>
#include <random>

#include "checks.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"

namespace saker::test {
namespace {

using F = Function;

// Every value has four axes, and the last two have at least two elements each.
class Generator {
 public:
  Generator(Sketch& sketch, uint32_t seed, bool withPairs)
      : s_(sketch), bits_(seed), withPairs_(withPairs) {}

  void write() {
    values_.push_back(s_.input(
        {among({1, 1, 2, 3}), among({1, 3, 4, 8, 13}), among({4, 6, 7}), among({4, 5, 8})}));
    for (int64_t count = 4 + below(14); count > 0; --count) {
      const ValueId next = grow(pick());
      if (elementCount(s_.shape(next)) <= 20000) values_.push_back(next);
    }
    s_.output(values_.back());
    while (below(2) == 0) s_.output(pick());
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(bits_() % limit); }
  int64_t among(const Ints& choices) { return choices[below(std::ssize(choices))]; }
  // Mostly recent values, so that graphs are deep.
  ValueId pick() {
    return values_.end()[-1 - std::min(below(std::ssize(values_)), below(4) * below(3))];
  }

  // Another value that agrees with `x` on every axis but `free`; there is always `x` itself.
  ValueId partner(ValueId x, int free) {
    Values fitting;
    for (const ValueId value : values_) {
      Shape shape = s_.shape(value);
      if (free >= 0) shape[free] = s_.shape(x)[free];
      if (shape == s_.shape(x)) fitting.push_back(value);
    }
    return fitting[below(std::ssize(fitting))];
  }

  ValueId activated(ValueId x) {
    constexpr std::array kFunctions{F::Relu,      F::Sigmoid, F::Tanh, F::Clip,
                                    F::LeakyRelu, F::Neg,     F::Cos};
    const int64_t choice = below(kFunctions.size() + 2);
    if (choice < std::ssize(kFunctions)) return s_.apply(kFunctions[choice], {x}, 0.25, 0.75);
    return choice == std::ssize(kFunctions) ? s_.silu(x) : x;
  }

  ValueId convolved(ValueId x) {
    const int64_t channels = s_.shape(x)[1];
    const bool depthwise = below(5) == 0;
    const int64_t outputs = depthwise || below(3) == 0 ? channels : among({1, 3, 8, 12, 16, 24});
    const ConvOptions options{among({1, 1, 3}), 1, depthwise ? channels : 1, true, below(2) == 0};
    ValueId y = s_.conv(x, outputs, options);
    if (below(3) == 0) y = s_.batchNorm(y, -1);
    if (outputs == channels && below(2) == 0) y = s_.apply(F::Add, {partner(x, -1), y});
    return activated(y);
  }

  // Two layers that may become one step.
  ValueId paired(ValueId x) {
    const int64_t channels = among({4, 8, 20, 40});
    const ValueId middle = activated(s_.conv(x, channels, {among({1, 3})}));
    if (s_.shape(x)[1] > 4)
      return activated(s_.conv(middle, channels, {among({3, 5}), 1, channels}));
    const Window window{.padsBegin = {1, 1}, .padsEnd = {1, below(2)}};
    return s_.add(ops::Pool{ops::Pool::Kind::Max, {3, 2}, window}, {middle});
  }

  ValueId broadcastConstant(ValueId x) {
    Shape shape(s_.shape(x).begin() + below(5), s_.shape(x).end());
    for (int64_t& size : shape) size = below(2) == 0 ? size : 1;
    return s_.random(shape);
  }

  ValueId sliced(ValueId x) {
    const int64_t axis = among({0, 1, 1, 1, 2, 3});
    const int64_t size = s_.shape(x)[axis];
    if (size < 4) return s_.slice(x, axis, -1, -size - 1, -1);
    if (below(2) == 0) return s_.slice(x, axis, below(2), size, among({1, 2}));
    const Values parts = s_.addMany(ops::Split{axis}, {x}, 2);
    values_.push_back(parts[0]);
    return below(2) == 0 ? parts[1] : s_.concat({parts[0], parts[1], activated(parts[1])}, axis);
  }

  ValueId regrouped(ValueId x) {
    const Shape shape = s_.shape(x);
    switch (below(4)) {
      case 0:
        return s_.transpose(activated(s_.transpose(x, {0, 2, 3, 1})), {0, 3, 1, 2});
      case 1:
        return s_.transpose(x, below(2) == 0 ? Ints{0, 1, 3, 2} : Ints{1, 0, 2, 3});
      case 2:
        return s_.reshape(s_.transpose(s_.reshape(x, {shape[0], shape[1], -1}), {0, 2, 1}), shape);
      default:
        const ValueId rows = s_.reshape(s_.transpose(x, {2, 0, 3, 1}), {-1, shape[1]});
        const ValueId mixed =
            s_.reshape(s_.dense(rows, shape[1]), {shape[2], shape[0], shape[3], shape[1]});
        return s_.apply(F::Add, {s_.transpose(mixed, {1, 3, 0, 2}), x});
    }
  }

  ValueId grow(ValueId x) {
    const auto kind = below(2) == 0 ? ops::Pool::Kind::Max : ops::Pool::Kind::Average;
    const int axis = static_cast<int>(among({0, 1, 1, 1, 2, 3}));
    switch (below(withPairs_ ? 15 : 14)) {
      case 0:
      case 1:
        return s_.concat({partner(x, axis), x}, axis);
      case 2:
        return s_.apply(below(2) == 0 ? F::Add : F::Max, {x, partner(x, -1)});
      case 3:
        return s_.apply(below(2) == 0 ? F::Mul : F::Sub, {x, broadcastConstant(x)});
      case 4:
      case 5:
        return sliced(x);
      case 6:
      case 7:
        return regrouped(x);
      case 8: {
        const ValueId padded = s_.pad(x, {0, 0, 1, below(2), 0, 0, 1, 1 + below(2)});
        return below(2) == 0 ? s_.add(ops::Pool{kind, {3, 2}}, {padded})
                             : s_.conv(padded, 8, {2, 1, 1, false});
      }
      case 9: {
        const ValueId mean = s_.add(ops::Reduce{ops::Reduce::Kind::Mean}, {x, s_.ints({2, 3})});
        return s_.apply(F::Mul, {x, s_.apply(F::Sigmoid, {s_.conv(mean, s_.shape(x)[1])})});
      }
      case 10:
        return s_.add(ops::Softmax{axis}, {x});
      case 11:
        return withPairs_ ? paired(x) : convolved(x);
      default:
        return convolved(x);
    }
  }

  Sketch& s_;
  std::mt19937 bits_;
  bool withPairs_;
  Values values_;
};

void checkRandomGraphs(const Configuration& plain, bool withPairs) {
  if (const std::string why = whyUnavailable(plain); !why.empty()) GTEST_SKIP() << why;
  const auto setting = [](const char* name, uint32_t usual) -> uint32_t {
    const char* given = std::getenv(name);
    return given != nullptr ? std::stoul(given) : usual;
  };
  const uint32_t first = setting("SAKER_TEST_FIRST_GRAPH", 1);
  const uint32_t end = first + setting("SAKER_TEST_GRAPHS", 150);
  for (uint32_t seed = first; seed < end && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(text("seed ", seed));
    Sketch sketch(seed);
    Generator(sketch, seed, withPairs).write();
    Configuration varied = plain;
    varied.options.fusion = seed % 7 != 0;
    const auto& layers = sketch.graph().layers;
    if (seed % 5 == 0) varied.options.forcedToCpu = {layers[seed / 5 % layers.size()].name};
    // Twice one op's tolerance, as rounding adds up along a graph.
    checkedPlan(sketch, varied, 2);
  }
}

class RandomGraphs : public testing::TestWithParam<const char*> {};
class RandomPairs : public testing::TestWithParam<const char*> {};

TEST_P(RandomGraphs, AgreeWithTheReference) { checkRandomGraphs(configuration(GetParam()), false); }
TEST_P(RandomPairs, AgreeWithTheReference) { checkRandomGraphs(configuration(GetParam()), true); }

INSTANTIATE_TEST_SUITE_P(, RandomPairs, testing::Values("planned_fp16", "cuda_fp16"),
                         [](const auto& info) { return info.param; });
INSTANTIATE_TEST_SUITE_P(, RandomGraphs,
                         testing::Values("cpu", "planned_fp32", "planned_fp16", "cuda_fp32",
                                         "cuda_fp16"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace saker::test
