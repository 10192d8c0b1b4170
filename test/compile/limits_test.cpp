// The limits on folding constants and on loops, which only planning or running can meet.
#include "core/limits.hpp"

#include <gmock/gmock.h>

#include "compile/folding_budget.hpp"
#include "graph/ops/control.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/views.hpp"
#include "support/sketch.hpp"

namespace saker::test {
namespace {

// Only its shape is read.
HostTensor weightsWithoutMemory(const Shape& shape) {
  return {DType::Float32, shape, std::make_shared<float>()};
}

bool admitsExpansion(FoldingBudget& budget, int64_t bytes) {
  const std::vector inputs{weightsWithoutMemory({1}), HostTensor::ofInts({bytes / 4})};
  return budget.admits(ops::Expand{}, inputs, std::vector{TensorInfo{.shape = Shape{bytes / 4}}});
}

TEST(Folding, LeavesLargeAndCostlyNodesToTheRun) {
  FoldingBudget budget;
  EXPECT_TRUE(admitsExpansion(budget, limits::kFoldedGrowthBytes));
  EXPECT_FALSE(admitsExpansion(budget, 2 * limits::kFoldedGrowthBytes));
  for (const int64_t side : {512, 2048}) {
    const std::vector factors(2, weightsWithoutMemory({side, side}));
    const std::vector product{TensorInfo{.shape = Shape{side, side}}};
    EXPECT_EQ(budget.admits(ops::MatMul{}, factors, product), side == 512);
  }
}

TEST(Folding, IsBoundedInAllByTheSizeOfTheWeights) {
  const auto foldMuch = [](const Graph& graph) {
    FoldingBudget budget;
    budget.allowForWeightsOf(graph);
    for (int node = 0; node < 8; ++node) admitsExpansion(budget, limits::kFoldedGrowthBytes);
  };
  Graph graph;
  EXPECT_THAT([&] { foldMuch(graph); }, testing::ThrowsMessage<std::exception>(
                                            testing::HasSubstr("the limit for this model")));
  Builder(graph).constant(weightsWithoutMemory({25'000'000}));
  EXPECT_NO_THROW(foldMuch(graph));
}

// Its body only hands the condition on, after a loop of `innerTrips` unless that is 0.
ValueId addLoop(Builder& outer, int64_t trips, int64_t innerTrips, ValueId carried) {
  const auto body = std::make_shared<Graph>();
  Builder builder(*body);
  builder.addInput("trip", DType::Int64, Shape{});
  builder.addInput("goes on", DType::Bool, Shape{});
  const ValueId value = builder.addInput("value", DType::Float32, Shape{1});
  builder.nameTensor("next", innerTrips == 0 ? value : addLoop(builder, innerTrips, 0, value));
  for (const char* name : {"goes on", "next"}) builder.addOutput(name);
  return outer.add(ops::Loop{body, 1},
                   {outer.scalar(DType::Int64, trips), outer.scalar(DType::Bool, 1), carried});
}

TEST(Loops, ShareOneLimitWithThoseInsideThemAndStartAfreshEachRun) {
  const auto runLoops = [](int64_t trips) {
    Graph graph;
    Builder builder(graph);
    builder.nameTensor(
        "y", addLoop(builder, trips, 1000, builder.addInput("x", DType::Float32, Shape{1})));
    builder.addOutput("y");
    return run(graph, {HostTensor::of<float>({1}, {5})}, configuration("cpu"))
        .outputs[0]
        .toScalar();
  };
  EXPECT_THAT([&] { runLoops(1000); },
              testing::ThrowsMessage<std::exception>(testing::HasSubstr("limit of 250000 trips")));
  EXPECT_EQ(runLoops(2), 5);
}

}  // namespace
}  // namespace saker::test
