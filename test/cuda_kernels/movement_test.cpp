// The kernels that pad, gather, scatter and pick elements.
#include "graph/ops/movement.hpp"

#include <cmath>

#include "graph/ops/indexing.hpp"
#include "graph/ops/selection.hpp"
#include "kernel_test.hpp"

namespace saker::test {
namespace {

using ops::Pad;
using ops::ScatterMode;

TEST_F(KernelTest, Pad) {
  const std::pair<Shape, Ints> cases[] = {
      {{2, 8, 4, 5}, {0, 0, 1, 9, 0, 0, 2, 11}},
      {{2, 3, 6, 8}, {1, 1, -2, 0, 0, 2, 3, 0}},
      {{1, 16, 7}, {0, -8, 2, 0, 0, -3}},
  };
  for (const auto& [shape, pads] : cases) {
    for (const auto mode :
         {Pad::Mode::Constant, Pad::Mode::Reflect, Pad::Mode::Edge, Pad::Mode::Wrap}) {
      check(Pad{mode}, {floats(shape), HostTensor::ofInts(pads), floats({})});
    }
    for (const DType type : {DType::Int8, DType::UInt16, DType::Int64}) {
      check(Pad{}, {integers(type, shape, 0, 99), HostTensor::ofInts(pads),
                    HostTensor::scalar(type, 100)});
    }
  }
  check(Pad{}, {integers(DType::Int8, {2, 32, 4, 5}, -128, 128),
                HostTensor::ofInts({0, 0, 1, 2, 0, 0, 2, 0}), HostTensor::scalar(DType::Int8, -3)});
  check(Pad{}, {floats({2, 1}), HostTensor::ofInts({0, -1, 0, 1}), floats({})});
}

TEST_F(KernelTest, PadAppendsZeroChannels) {
  for (const auto& [channels, added] : {std::pair{3, 1}, {1, 3}, {12, 4}, {5, 11}}) {
    check(Pad{}, {floats({2, channels, 19, 15}), HostTensor::ofInts({0, 0, 0, 0, 0, added, 0, 0})});
  }
}

TEST_F(KernelTest, Gather) {
  for (const int64_t axis : {0, 1, 2}) {
    check(ops::Gather{axis}, {floats({8, 8, 16}), integers(DType::Int64, {2, 3}, -8, 8)});
    check(ops::Gather{axis},
          {integers(DType::UInt8, {4, 5, 6}, 0, 256), integers(DType::Int32, {}, -4, 4)});
    check(ops::GatherElements{axis}, {floats({4, 8, 8}), integers(DType::Int64, {3, 8, 8}, -4, 4)});
  }
  check(ops::GatherND{}, {floats({4, 5, 16}), integers(DType::Int64, {3, 2, 2}, -4, 4)});
  check(ops::GatherND{1}, {floats({3, 5, 4, 2}), integers(DType::Int32, {3, 6, 1}, -5, 5)});
}

TEST_F(KernelTest, IndicesOutsideMoveToTheNearestEnd) {
  const HostTensor data = HostTensor::of<float>({3}, {1, 2, 3});
  const HostTensor indices = HostTensor::ofInts({INT64_MIN, -4, 3, INT64_MAX});
  checkAgainst(ops::Gather{}, {data, indices}, {HostTensor::of<float>({4}, {1, 1, 3, 3})});
  checkAgainst(ops::ScatterElements{}, {data, indices, HostTensor::of<float>({4}, {4, 5, 6, 7})},
               {HostTensor::of<float>({3}, {5, 2, 7})});
}

TEST_F(KernelTest, ScatterWithRepeatedIndices) {
  for (const auto mode : {ScatterMode::Replace, ScatterMode::Add, ScatterMode::Mul,
                          ScatterMode::Max, ScatterMode::Min}) {
    check(ops::ScatterElements{1, mode},
          {floats({4, 5, 8}), integers(DType::Int64, {3, 9, 7}, -5, 5), floats({3, 9, 7})});
    check(ops::ScatterND{mode},
          {floats({4, 3, 16}), integers(DType::Int32, {2, 9, 2}, -3, 3), floats({2, 9, 16})});
    check(ops::ScatterND{mode},
          {integers(DType::Int64, {50}, -3, 3), integers(DType::Int64, {300, 1}, 0, 50),
           integers(DType::Int64, {300}, -3, 3)});
  }
  check(ops::ScatterElements{0, ScatterMode::Add},
        {floats({900, 3}), integers(DType::Int32, {9000, 3}, 0, 900), floats({9000, 3})});
}

TEST_F(KernelTest, Range) {
  for (const DType type : {DType::Float32, DType::Int16, DType::Int64}) {
    check(ops::Range{}, {HostTensor::scalar(type, 500), HostTensor::scalar(type, -77),
                         HostTensor::scalar(type, -3)});
  }
}

TEST_F(KernelTest, TopK) {
  const std::pair<Shape, int64_t> cases[] = {
      {{5, 1}, 1},      {{2, 33, 3}, 7},      {{1, 1024}, 1024},
      {{1, 9000}, 300}, {{1, 5000}, 1024},    {{1, 2500}, 2500},
      {{2, 13001}, 1},  {{1, 31007, 2}, 999}, {{1, 20003}, 4100}};
  for (const auto& [shape, k] : cases) {
    check(ops::TopK{1, k % 3 == 0}, {floats(shape), HostTensor::ofInts({k})}, 2);
  }
  const HostTensor many = HostTensor::ofInts({1100});
  check(ops::TopK{}, {HostTensor::zeros(DType::Float32, {3000}), many}, 2);
  check(ops::TopK{}, {integers(DType::Int32, {2000}, INT32_MIN, INT32_MAX), many}, 2);
  check(ops::TopK{.largest = false}, {integers(DType::Int8, {2000}, -128, 128), many}, 2);
  const HostTensor special = HostTensor::of<float>({6}, {-0.0F, NAN, -INFINITY, 0, INFINITY, -1});
  for (const bool largest : {true, false})
    check(ops::TopK{0, largest}, {special, HostTensor::ofInts({6})}, 2);
}

TEST_F(KernelTest, ArgReduce) {
  for (const Shape& shape : {Shape{2, 21, 5, 7}, Shape{3, 5000}, Shape{4, 1}}) {
    for (const bool last : {false, true}) {
      check(ops::ArgReduce{1, true, last, last}, {floats(shape, 500, 501)});
      check(ops::ArgReduce{1, false, last, last},
            {integers(DType::Int64, shape, INT64_MAX - 3, INT64_MAX)});
    }
  }
  check(ops::ArgReduce{}, {HostTensor::of<float>({4}, {1, INFINITY, NAN, 2})});
}

TEST_F(KernelTest, NonZero) {
  for (const Shape& shape : {Shape{1}, Shape{3, 5, 7}, Shape{2500}, Shape{130, 131}}) {
    check(ops::NonZero{}, {integers(DType::Bool, shape, 0, 2)}, 2);
  }
  check(ops::NonZero{}, {HostTensor::of<float>({5}, {0, -0.0F, NAN, 0, -2})}, 2);
  check(ops::NonZero{}, {HostTensor::zeros(DType::Int64, {4, 9})}, 2);
}

}  // namespace
}  // namespace saker::test
