// Every integer kernel that this processor can run, against the reference and at the extremes.
#include <gtest/gtest.h>

#include <random>

#include "cpu/cpu.hpp"
#include "graph/ops/quantized.hpp"
#include "integer/convolution.hpp"
#include "support/harness.hpp"
#include "support/unshared_weights.hpp"

namespace saker {
namespace {

class IntegerKernel : public testing::TestWithParam<cpu::integer::Kernel> {
 protected:
  // Takes and gives dense tensors.
  static HostTensor sumsOf(const Window& window, const HostTensor& data,
                           const HostTensor& filters) {
    const WindowGeometry geometry =
        resolveWindow(window, spatialSizes(data.shape()), spatialSizes(filters.shape()));
    Shape shape{data.shape()[0], filters.shape()[0]};
    shape.insert(shape.end(), geometry.output.begin(), geometry.output.end());
    const Layout bytes = Layout::channelsLast(data.type(), data.shape());
    const HostTensor input = data.transposed(bytes.order());
    const HostTensor output = test::poisoned(DType::Float32, shape);
    const void* source = input.data();
    void* destination = output.data();
    test::UnsharedWeights weights;
    cpu::integer::makeConvolution(geometry, bytes, filters, weights, GetParam())
        ->run({{&source, 1}, {&destination, 1}});
    HostTensor sums(DType::Float32, shape);
    copyElements(output.data(), Layout::channelsLast(DType::Float32, shape), sums.data(),
                 sums.layout());
    return sums;
  }

  int64_t pick(const Ints& choices) { return choices[random_() % choices.size()]; }

  // Half of them are at an end of the type's range, or next to one.
  HostTensor harshBytes(DType type, const Shape& shape) {
    HostTensor bytes(type, shape);
    const Ints ends{0x00, 0x7F, 0x80, 0x81, 0xFF};
    for (uint8_t& byte : std::span(static_cast<uint8_t*>(bytes.data()), bytes.bytes())) {
      byte = static_cast<uint8_t>(random_() % 2 == 0 ? pick(ends) : random_());
    }
    return bytes;
  }

 private:
  std::mt19937 random_{1};
};

TEST_P(IntegerKernel, IsExactAtSeededSizes) {
  for (int trial = 0; trial < 120; ++trial) {
    const int64_t axes = pick({1, 2, 2, 3});
    const bool pointwise = pick({0, 1}) != 0;
    Shape data{pick({1, 1, 3}), pick({1, 3, 16, 33, pointwise ? 700 : 4})};
    Shape filters{pick({1, 7, 16, 32, 37}), data[1]};
    Window window;
    for (int64_t axis = 0; axis < axes; ++axis) {
      filters.push_back(pointwise ? 1 : pick({1, 2, 3}));
      window.strides.push_back(pick({1, 1, 1, 2}));
      window.dilations.push_back(pick({1, 1, 2}));
      window.padsBegin.push_back(pick({0, 0, 0, 1, pointwise ? 0 : 3}));
      window.padsEnd.push_back(pick({0, 0, 0, 1}));
      data.push_back((filters.back() - 1) * window.dilations.back() + pick({1, 2, 3, 14 / axes}));
    }
    const ops::IntegerConv op{window};
    const std::array operands{harshBytes(trial % 2 == 0 ? DType::UInt8 : DType::Int8, data),
                              harshBytes(DType::Int8, filters)};
    const HostTensor found = sumsOf(window, operands[0], operands[1]);
    const HostTensor expected(DType::Float32, found.shape());
    cpu::evaluate(op, operands, {&expected, 1});
    ASSERT_EQ(found.toInts(), expected.toInts()) << text(Op(op).key(), data, filters);
  }
}

// Any two of these products overflow 16 bits, and the longest filter nearly fills 32.
TEST_P(IntegerKernel, NeverSaturates) {
  const auto filled = [](DType type, const Shape& shape, int64_t value) {
    return HostTensor::of(shape, Ints(elementCount(shape), value)).converted(type);
  };
  for (const int64_t depth : {int64_t{2}, int64_t{513}, kMostSummands}) {
    for (const int64_t x : {255, -128}) {
      for (const int64_t weight : {127, -128}) {
        const HostTensor data = filled(x < 0 ? DType::Int8 : DType::UInt8, {1, depth, 7}, x);
        const HostTensor sums = sumsOf({}, data, filled(DType::Int8, {3, depth, 1}, weight));
        for (const float sum : sums.values<float>()) {
          ASSERT_EQ(sum, static_cast<float>(depth * x * weight)) << depth;
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(ThisProcessor, IntegerKernel,
                         testing::ValuesIn(cpu::integer::kernelsForThisProcessor()),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace saker
