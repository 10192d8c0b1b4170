// The kernels that select boxes and read feature maps at them.
#include "graph/ops/detection.hpp"

#include <array>
#include <cmath>

#include "graph/ops/sampling.hpp"
#include "graph/ops/selection.hpp"
#include "kernel_test.hpp"

namespace saker::test {
namespace {

using ops::DetectionOutput;
using ops::GridSample;

HostTensor number(double value) { return HostTensor::scalar(DType::Float32, value); }

class BoxKernelTest : public KernelTest {
 protected:
  // [count, 4] of x1, y1, x2, y2, in a square of side `extent`, each up to `share` of that wide.
  HostTensor boxes(int64_t count, float extent, float share) {
    HostTensor result = floats({count, 4}, 0, 1);
    const auto values = result.values<float>();
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = i % 4 < 2 ? values[i] * extent : values[i - 2] + values[i] * share * extent;
    }
    return result;
  }

  // Rows of an image from -1 to 2, `skipped` other values and a box. The first box fills [0,1], the
  // second has a NaN, and the others may be flipped or lie outside.
  HostTensor boxRows(int64_t count, int64_t skipped, float extent) {
    const int64_t columns = 5 + skipped;
    HostTensor rows = floats({count, columns}, -0.2F * extent, 1.2F * extent);
    const auto values = rows.values<float>();
    for (int64_t i = 0; i < count; ++i) values[i * columns] = static_cast<float>((i + 1) % 4 - 1);
    std::copy_n(std::array<float, 4>{0, 0, 1, 1}.begin(), 4, &values[columns - 4]);
    values[2 * columns - 1] = NAN;
    return rows;
  }

  void checkDetections(const DetectionOutput& op, int64_t images, int64_t count, float boxShare) {
    const HostTensor priors = floats({1, 2, 4 * count}, 0.1F, 0.2F);
    const HostTensor corners = boxes(count, op.normalized ? 1 : 300, boxShare);
    std::ranges::copy(corners.values<float>(), priors.values<float>().begin());
    check(op, {floats({images, count, 4 * op.locationsPerPrior()}),
               floats({images, count, op.classes}, 0, 1), priors,
               HostTensor::of<float>({3}, {240.5F, 280, 1})});
  }
};

TEST_F(BoxKernelTest, Proposals) {
  const DetectionOutput op{
      .classes = 2, .backgroundClass = 0, .clip = true, .topK = 6000, .overlapThreshold = 0.7F};
  checkDetections(op, 1, 22800, 0.3F);
  // So few survive that topK ends the search, several batches in.
  checkDetections({.normalized = false, .clip = true, .topK = 2500, .overlapThreshold = 0.02F}, 1,
                  4000, 2);
}

TEST_F(BoxKernelTest, DetectionsOfManyClasses) {
  checkDetections({.classes = 21, .shareLocation = false, .deltasYFirst = true, .topK = 100}, 1,
                  100, 0.5F);
  checkDetections({.classes = 4, .backgroundClass = 0, .scoreThreshold = 0.3F, .topK = 100}, 2,
                  1917, 0.3F);
  checkDetections({.classes = 3, .keepTopK = 1500}, 1, 700, 0.05F);
}

TEST_F(BoxKernelTest, FewDetectionsLeaveRowsOfZeros) {
  for (const float threshold : {0.9F, 2.0F}) {
    checkDetections({.classes = 3,
                     .coding = DetectionOutput::Coding::Corner,
                     .varianceInDeltas = true,
                     .scoreThreshold = threshold,
                     .keepTopK = 12},
                    3, 37, 0.5F);
  }
}

TEST_F(BoxKernelTest, NonMaxSuppression) {
  check(ops::NonMaxSuppression{},
        {boxes(2300, 800, 0.05F).reshaped({1, 2300, 4}), floats({1, 1, 2300}),
         HostTensor::ofInts({INT64_MAX}), number(0.3)},
        2);
  for (const bool centered : {false, true}) {
    check(ops::NonMaxSuppression{centered},
          {floats({2, 70, 4}, -1, 9), floats({2, 3, 70}), HostTensor::ofInts({20}), number(0.2),
           number(0.4)},
          2);
  }
}

TEST_F(BoxKernelTest, NonMaxSuppressionOfSeveralLongLists) {
  check(ops::NonMaxSuppression{},
        {boxes(2 * 1100, 800, 0.1F).reshaped({2, 1100, 4}), floats({2, 2, 1100}),
         HostTensor::ofInts({600}), number(0.4), number(-0.5)},
        2);
}

// Each box overlaps only its neighbours, so whether it survives depends on all before it.
// Whether neighbours suppress each other, and whether half of the boxes at most may survive.
class Chain : public BoxKernelTest, public testing::WithParamInterface<std::tuple<bool, bool>> {};

TEST_P(Chain, NonMaxSuppression) {
  constexpr int64_t kCount = 300;
  const auto [suppresses, isLimited] = GetParam();
  std::vector<float> corners;
  for (int i = 0; i < kCount; ++i) corners.insert(corners.end(), {0, 2.0F * i, 1, 2.0F * i + 3});
  // The overlap is 1/5 exactly.
  check(ops::NonMaxSuppression{},
        {HostTensor::of({1, kCount, 4}, corners), HostTensor::zeros(DType::Float32, {1, 1, kCount}),
         HostTensor::ofInts({isLimited ? kCount / 2 : kCount}),
         number(suppresses ? std::nextafter(0.2F, 0.0F) : 0.2F)},
        2);
}

INSTANTIATE_TEST_SUITE_P(, Chain, testing::Combine(testing::Bool(), testing::Bool()));

TEST_F(BoxKernelTest, Region) {
  const std::vector<float> anchors{30, 60, 90, 45, 120, 150};
  const ops::Region cases[] = {
      {.classes = 80, .anchors = anchors, .centerScale = 1.1F, .scoreThreshold = 0.2F},
      {.classes = 2, .anchors = anchors, .activated = true, .minObjectness = 0.3F},
      {.classes = 5,
       .anchors = anchors,
       .softmax = true,
       .scoreThreshold = 0.1F,
       .overlapThreshold = 0.4F},
  };
  for (const ops::Region& op : cases) {
    check(op, {floats({2, 3 * op.columns(), 4, 5}, -2, 2), HostTensor::ofInts({128, 160})});
  }
}

TEST_F(BoxKernelTest, CropAndResize) {
  const ops::CropAndResize cases[] = {{14, 14}, {1, 1}, {3, 5, true, 7}, {17, 2, false, -2}};
  for (const ops::CropAndResize& op : cases) {
    for (const int64_t channels : {3, 24, 128}) {
      const HostTensor data = floats({2, channels, 9, 12});
      check(op, {data, boxRows(5, 2, 1)});
      check(op, {data, boxRows(5, -1, 1), integers(DType::Int32, {5}, 0, 3)});
    }
  }
}

TEST_F(BoxKernelTest, RoiPooling) {
  for (const int64_t channels : {3, 16}) {
    check(ops::RoiPooling{3, 4, 0.25F}, {floats({2, channels, 11, 13}), boxRows(12, 0, 48)});
  }
}

TEST_F(BoxKernelTest, RoiAlign) {
  const ops::RoiAlign cases[] = {
      {7, 7, 2, 0.25F, false}, {2, 3, 0, 0.25F}, {3, 2, 0, 0.25F, false, true}};
  for (const ops::RoiAlign& op : cases) {
    for (const int64_t channels : {3, 64}) {
      check(op, {floats({2, channels, 11, 13}), floats({6, 4}, -12, 60),
                 integers(DType::Int64, {6}, 0, 2)});
    }
  }
}

TEST_F(BoxKernelTest, GridSample) {
  using enum GridSample::Mode;
  using enum GridSample::Padding;
  for (const auto mode : {Nearest, Linear, Cubic}) {
    for (const auto padding : {Zeros, Border, Reflection}) {
      check(GridSample{mode, padding}, {floats({2, 8, 5, 6}), floats({2, 3, 7, 2}, -4, 4)});
      check(GridSample{mode, padding, true},
            {floats({1, 3, 4, 1, 5}), floats({1, 2, 3, 4, 3}, -1.5F, 3)});
    }
  }
  check(GridSample{},
        {floats({1, 2, 4}), HostTensor::of<float>({1, 4, 1}, {NAN, INFINITY, -1e30F, 0})});
}

}  // namespace
}  // namespace saker::test
