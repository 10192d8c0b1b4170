// The plan cache, shape ranges and the memory of a Net that runs for long.
#include <malloc.h>

#include <filesystem>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using test::arithmeticModel;
using test::convolutionalModel;
using testing::AllOf;
using testing::HasSubstr;

cv::Mat forwardOn(Net& net, const cv::Mat& input, const std::string& name = "") {
  net.setInput(input);
  return net.forward(name);
}

TEST(Winograd, OffGivesExactSumsOfSmallIntegers) {
  constexpr int kChannels = 16;
  Net net = readNetFromONNX(OnnxWriter()
                                .input("image", {1, kChannels, 18, 18})
                                .constant("ones", {kChannels, kChannels, 3, 3},
                                          std::vector<float>(kChannels * kChannels * 9, 1))
                                .node("sum", "Conv", {"image", "ones"}, {"sums"})
                                .output("sums", {1, kChannels, 16, 16})
                                .bytes());
  const cv::Mat image(std::vector{1, kChannels, 18, 18}, CV_32F, cv::Scalar(7));
  constexpr float kSum = 7 * 9 * kChannels;
  EXPECT_THAT(valuesOf(forwardOn(net, image)), testing::Each(testing::FloatNear(kSum, 0.01F)));
  net.enableWinograd(false);
  EXPECT_THAT(valuesOf(net.forward()), testing::Each(kSum));
  EXPECT_EQ(net.getPlansBuilt(), 2);
}

TEST_P(OnTarget, KeepsThePlansOfAlternatingShapesAndOutputs) {
  const std::pair<int, const char*> requests[][2] = {{{8, "features"}, {12, "features"}},
                                                     {{8, "features"}, {8, "averages"}}};
  for (const auto& pair : requests) {
    for (const int mostPlans : {2, 1}) {
      Net net = read(convolutionalModel());
      net.setPlanCacheSize(mostPlans);
      for (int frame = 0; frame < 4; ++frame) {
        const auto& [size, name] = pair[frame % 2];
        const cv::Mat image = randomMat({1, 3, size, size}, frame);
        Net fresh = read(convolutionalModel());
        fresh.prepare({name});  // at the declared size, whose kernels the other one borrows
        const cv::Mat found = forwardOn(net, image, name);
        EXPECT_EQ(valuesOf(found), valuesOf(forwardOn(fresh, image, name)));
        EXPECT_TRUE(agrees(found, referenceFor(convolutionalModel(), image, name)));
      }
      const PlanCacheStats stats = net.getPlanCacheStats();
      EXPECT_EQ(stats.plansBuilt, mostPlans == 2 ? 2 : 4);
      EXPECT_EQ(stats.hits, 4 - stats.plansBuilt);
      EXPECT_EQ(stats.plansHeld, mostPlans);
    }
  }
}

TEST_P(OnTarget, EvictsThePlanThatWasUsedLongestAgo) {
  Net net = read(convolutionalModel());
  net.setPlanCacheSize(2);
  std::vector<int64_t> built;
  for (const int size : {8, 9, 8, 10, 8, 9}) {
    forwardOn(net, randomMat({1, 3, size, size}, size));
    built.push_back(net.getPlansBuilt());
  }
  EXPECT_THAT(built, testing::ElementsAre(1, 2, 2, 3, 3, 4));
  EXPECT_THAT(errorOf([&] { net.setPlanCacheSize(0); }), HasSubstr("at least 1"));
}

TEST_P(OnTarget, PlansShareWeightsAndAnArena) {
  const OnnxWriter model = OnnxWriter()
                               .input("x", {-1, 256})
                               .seeded("table", {256}, -1, 1)
                               .node("add", "Add", {"x", "table"}, {"sum"})
                               .node("softmax", "Softmax", {"sum"}, {"shares"})
                               .node("subtract", "Sub", {"shares", "sum"}, {"y"})
                               .output("y", {-1, 256});
  Net net = read(model);
  for (const int rows : {64, 63}) forwardOn(net, randomMat({rows, 256}, rows));
  const PlanCacheStats before = net.getPlanCacheStats();
  for (const int rows : {62, 61, 60}) forwardOn(net, randomMat({rows, 256}, rows));
  const PlanCacheStats after = net.getPlanCacheStats();
  EXPECT_EQ(after.plansHeld, 5);
  EXPECT_GT(before.weightBytes, 0);
  EXPECT_EQ(after.weightBytes, before.weightBytes);
  EXPECT_GT(before.workingBytes, 64 * 256 * 4);
  EXPECT_EQ(after.workingBytes, before.workingBytes);
}

TEST_P(OnTarget, ServesEveryShapeOfARangeFromTheMemoryItReserved) {
  Net net = read(convolutionalModel());
  net.setShapeRange({1, 3, 4, 4}, {2, 3, 24, 24}, {4, 3, 64, 64});
  net.prepare({"features"});
  EXPECT_EQ(net.getPlansBuilt(), 1);
  for (const int size : {24, 23, 22}) forwardOn(net, randomMat({2, 3, size, size}, 0));
  const PlanCacheStats before = net.getPlanCacheStats();
  EXPECT_EQ(before.plansBuilt, 3);

  cv::RNG random(1);
  std::vector<std::vector<int>> shapes{{1, 3, 4, 4}, {4, 3, 64, 64}};
  while (shapes.size() < 24) {
    shapes.push_back({random.uniform(1, 5), 3, random.uniform(4, 65), random.uniform(4, 65)});
  }
  for (const std::vector<int>& shape : shapes) {
    const cv::Mat images = randomMat(shape, shape[2]);
    EXPECT_TRUE(agrees(forwardOn(net, images), referenceFor(convolutionalModel(), images)))
        << images.size;
  }
  EXPECT_EQ(net.getPlanCacheStats().workingBytes, before.workingBytes);
  if (GetParam() == "cuda_fp16") {
    EXPECT_EQ(net.getPlanCacheStats().allocations, before.allocations);
  }
}

TEST_P(OnTarget, RefusesShapesOutsideTheRangeAndRangesOutOfOrder) {
  Net net = read(arithmeticModel());
  for (const char* input : {"a", "b"}) net.setShapeRange({2, 4}, {3, 4}, {5, 4}, input);
  const auto sumOf = [&](int rows) {
    for (const char* input : {"a", "b"}) net.setInput(cv::Mat::ones(rows, 4, CV_32F), input);
    return net.forward("sum");
  };
  for (const int rows : {1, 6}) {
    EXPECT_THAT(errorOf([&] { sumOf(rows); }),
                AllOf(HasSubstr("input 'a'"), HasSubstr("range from [2,4] to [5,4]")));
  }
  EXPECT_EQ(valuesOf(sumOf(5)), std::vector<float>(20, 2));

  for (const std::vector<int64_t>& min : {std::vector<int64_t>{4, 4}, {0, 4}, {2}}) {
    EXPECT_THAT(errorOf([&] {
                  net.setShapeRange(min, {3, 4}, {5, 4});
                }),
                HasSubstr("min <= optimal <= max"));
  }
}

TEST_P(OnTarget, AllocatesNothingOverTenThousandForwards) {
  Net net = read(arithmeticModel());
  const cv::Mat frames[] = {randomMat({3, 4}, 1), randomMat({40, 4}, 2)};
  cv::Mat sum;
  const auto serve = [&](int forwards) {
    for (int i = 0; i < forwards; ++i) {
      for (const char* input : {"a", "b"}) net.setInput(frames[i / 5 % 2], input);
      sum = net.forward("sum");
    }
  };
  serve(100);
  const int64_t allocations = net.getPlanCacheStats().allocations;
  const size_t heapBytes = mallinfo2().uordblks;
  serve(10000);
  EXPECT_EQ(net.getPlanCacheStats().allocations, allocations);
  EXPECT_LT(mallinfo2().uordblks, heapBytes + 65536);
  EXPECT_TRUE(agrees(sum, frames[1] * 2));
}

// The layers' names would break a kernel's source or leave the cache's folder, if they got there.
TEST_P(OnTarget, OneCacheFolderServesOtherWeightsAndShapesOfOneGraph) {
  const test::TemporaryFolder folder;
  for (const auto& [weight, size] : {std::pair(2.0F, 8), {-3.0F, 8}, {-3.0F, 12}, {2.0F, 8}}) {
    Net net = read(OnnxWriter()
                       .input("x", {1, 1, -1, -1})
                       .constant("weights", {1, 1, 1, 1}, {weight})
                       .constant("factor", {}, {weight})
                       .node("../../escaped", "Conv", {"x", "weights"}, {"scaled"})
                       .node("*/\n#error \"", "Sin", {"scaled"}, {"wave"})
                       .node("}", "Mul", {"wave", "factor"}, {"y"})
                       .output("y", {1, 1, -1, -1}));
    net.setCacheDir(folder.path("cache"));
    const cv::Mat image = randomMat({1, 1, size, size}, size);
    const cv::Mat expected = image.clone();
    for (float& value : cv::Mat_<float>(expected)) value = std::sin(weight * value) * weight;
    EXPECT_TRUE(agrees(forwardOn(net, image), expected)) << weight << " at " << size;
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path(""))) {
    EXPECT_THAT(entry.path().filename().string(), testing::MatchesRegex("cache|cuda|[0-9a-f]+"));
  }
}

TEST_P(OnTarget, IsRightWithinAWorkspaceLimit) {
  const cv::Mat images = randomMat({8, 3, 96, 96}, 1);
  for (const size_t limit : {size_t{2} << 20, size_t{0}}) {
    Net net = read(convolutionalModel());
    net.setWorkspaceLimit(limit);
    EXPECT_TRUE(agrees(forwardOn(net, images), referenceFor(convolutionalModel(), images)));
  }
}

TEST_P(OnGpu, EvictsPlansWhenMemoryRunsOutAndStaysUsable) {
  const OnnxWriter model = OnnxWriter()
                               .input("x", {-1, 1024})
                               .node("softmax", "Softmax", {"x"}, {"y"})
                               .output("y", {-1, 1024});
  const test::TemporaryFolder folder;
  Net net = read(model);
  net.setCacheDir(folder.path("cache"));  // for a backend of its own, which reads the limit
  const auto isRightWith = [&](int mebibytes) {
    const cv::Mat input = randomMat({mebibytes * 256, 1024}, mebibytes);
    std::vector<Tensor> outputs;
    net.setInput(input);
    net.forward(outputs, {}, Device::Cuda);
    return agrees(outputs[0].toMat(), referenceFor(model, input));
  };
  setenv("SAKER_CUDA_MEMORY_LIMIT_MIB", "36", 1);
  EXPECT_TRUE(isRightWith(4));
  unsetenv("SAKER_CUDA_MEMORY_LIMIT_MIB");
  EXPECT_TRUE(isRightWith(8));
  EXPECT_EQ(net.getPlanCacheStats().plansHeld, 2);

  // Its input and output fit only once the smaller outputs are given back.
  EXPECT_TRUE(isRightWith(16));
  EXPECT_EQ(net.getPlanCacheStats().plansHeld, 1);

  EXPECT_THAT(errorOf([&] { static_cast<void>(isRightWith(64)); }),
              AllOf(HasSubstr("out of memory: 67108864 bytes"), HasSubstr("limit is 37748736")));
  EXPECT_TRUE(isRightWith(8));
}

TEST_P(OnGpu, NamesAGpuThatIsNotThere) {
  Net net = read(convolutionalModel());
  const cv::Mat image = randomMat({1, 3, 8, 8}, 1);
  net.setDevice(999);
  EXPECT_THAT(errorOf([&] { forwardOn(net, image); }), HasSubstr("found 999"));
  net.setDevice(0);
  EXPECT_TRUE(agrees(net.forward(), referenceFor(convolutionalModel(), image)));
}

}  // namespace
}  // namespace saker::dnn
