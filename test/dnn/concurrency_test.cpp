// Frames in flight, threads on shared weights, and tensors over the caller's memory.
#include <opencv2/core/cuda.hpp>
#include <thread>

#include "fixtures.hpp"

namespace saker::dnn {
namespace {

using test::arithmeticModel;
using test::convolutionalModel;
using testing::HasSubstr;

cv::Mat frameNumbered(int number) { return randomMat({1, 3, 8 + number % 2, 8}, number); }

TEST_P(OnTarget, GivesEachFrameInFlightItsOwnResult) {
  constexpr int kFrames = 24;
  std::vector<cv::AsyncArray> results;
  {
    Net net = read(convolutionalModel());
    for (int frame = 0; frame < kFrames; ++frame) {
      net.setInput(frameNumbered(frame));
      results.push_back(net.forwardAsync());
      if (frame % 5 == 0) net.forwardAsync("averages");  // whose result nobody takes
    }
    EXPECT_TRUE(
        agrees(net.forward(), referenceFor(convolutionalModel(), frameNumbered(kFrames - 1))));
  }
  for (int frame = 0; frame < kFrames; ++frame) {
    cv::Mat found;
    results[frame].get(found);
    EXPECT_TRUE(agrees(found, referenceFor(convolutionalModel(), frameNumbered(frame)))) << frame;
  }
}

TEST_P(OnTarget, DeliversSeveralOutputsAndErrorsAsynchronously) {
  Net net = read(arithmeticModel());
  const cv::Mat a = randomMat({3, 4}, 1);
  const cv::Mat b = randomMat({3, 4}, 2);
  net.setInput(a, "a");
  const cv::AsyncArray lacksB = net.forwardAsync("sum");
  auto lacksBToo = net.forwardAsync({}, device());
  net.setInput(Tensor(b, device()), "b");
  auto whole = net.forwardAsync({"product", "difference"}, device());
  net.setInput(b, "a");

  cv::Mat unused;
  EXPECT_THAT(errorOf([&] { lacksB.get(unused); }), HasSubstr("'b' is not set"));
  EXPECT_THAT(errorOf([&] { lacksBToo.get(); }), HasSubstr("'b' is not set"));
  const std::vector<Tensor> outputs = whole.get();
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[0].device(), device());
  EXPECT_TRUE(agrees(outputs[0].toMat(), a.mul(b)));
  EXPECT_TRUE(agrees(outputs[1].toMat(), a - b));
}

// Either thread may then be the last to hold a result or an error.
TEST_P(OnTarget, LetsAsynchronousResultsGoAsSoonAsTheyArrive) {
  Net net = read(arithmeticModel());
  const cv::Mat a = randomMat({3, 4}, 1);
  net.setInput(a, "a");
  cv::Mat found;
  for (int round = 0; round < 20; ++round) {
    EXPECT_THAT(errorOf([&] { net.forwardAsync("sum").get(found); }), HasSubstr("is not set"));
    EXPECT_THAT(errorOf([&] { net.forwardAsync({"sum"}, device()).get(); }),
                HasSubstr("is not set"));
  }
  for (int round = 0; round < 200; ++round) {
    const cv::Mat b = randomMat({3, 4}, round);
    net.setInput(b, "b");
    net.forwardAsync("sum").get(found);
    EXPECT_TRUE(agrees(found, a + b));
    EXPECT_TRUE(agrees(net.forwardAsync({"sum"}, device()).get()[0].toMat(), a + b));
  }
}

TEST_P(OnTarget, SharesPlansAndWeightsBetweenThreads) {
  constexpr int kThreads = 4;
  constexpr int kFrames = 20;
  Net net = read(convolutionalModel());
  std::vector<cv::Mat> found(size_t{kThreads} * kFrames);
  {
    std::vector<std::jthread> threads(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads[thread] = std::jthread([&, thread] {
        Net own = net.share();
        for (int frame = thread * kFrames; frame < (thread + 1) * kFrames; ++frame) {
          own.setInput(frameNumbered(frame));
          found[frame] = own.forward();
        }
      });
    }
  }
  for (int frame = 0; frame < kThreads * kFrames; ++frame) {
    EXPECT_TRUE(agrees(found[frame], referenceFor(convolutionalModel(), frameNumbered(frame))));
  }
  const PlanCacheStats stats = net.getPlanCacheStats();
  EXPECT_EQ(stats.plansBuilt, 2);
  EXPECT_EQ(stats.hits, kThreads * kFrames - 2);
  EXPECT_EQ(stats.workingBytes, 0);

  Net other = net.share();
  other.enableFusion(false);
  EXPECT_EQ(other.getPlanCacheStats().plansHeld, 0);
  EXPECT_EQ(net.getPlanCacheStats().plansHeld, 2);
  EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("is not set"));
}

// The values of `memory`, a row, that a view reaches.
cv::Mat valuesIn(const cv::Mat& memory, int first, const std::vector<int>& sizes,
                 const std::vector<int64_t>& strides) {
  cv::Mat values(sizes, CV_32F);
  values.forEach<float>([&](float& value, const int* index) {
    int64_t offset = first;
    for (size_t axis = 0; axis < sizes.size(); ++axis) offset += index[axis] * strides[axis];
    value = memory.ptr<float>()[offset];
  });
  return values;
}

TEST_P(OnTarget, ReadsAndWritesViewsOfAnyStridesAndAlignment) {
  const cv::Mat source = randomMat({1, 4096}, 1);
  const Tensor memory(source, device());
  const std::vector<int64_t> layouts[] = {
      {192, 64, 8, 1}, {192, 1, 24, 3}, {400, 1, 37, 4}, {0, 100, 1, 9}};
  Net net = read(convolutionalModel());
  for (const std::vector<int64_t>& strides : layouts) {
    for (const int first : {0, 1, 4}) {
      const cv::Mat values = valuesIn(source, first, {2, 3, 8, 8}, strides);
      const Tensor input = Tensor::wrap(static_cast<float*>(memory.data()) + first,
                                        ElementType::Float32, {2, 3, 8, 8}, strides, device());
      EXPECT_EQ(valuesOf(input.toMat()), valuesOf(values));

      const Tensor room(cv::Mat(cv::Mat::zeros(1, 4096, CV_32F)), device());
      const std::vector<int64_t> outputStrides = strides[1] == 1
                                                     ? std::vector<int64_t>{900, 1, 100, 9}
                                                     : std::vector<int64_t>{512, 64, 8, 1};
      std::vector<Tensor> outputs{Tensor::wrap(static_cast<float*>(room.data()) + first,
                                               ElementType::Float32, {2, 8, 8, 8}, outputStrides,
                                               device())};
      net.setInput(input);
      for (int run = 0; run < 3; ++run) net.forward(outputs, {"features"}, device());
      const cv::Mat written = valuesIn(room.toMat(), first, {2, 8, 8, 8}, outputStrides);
      EXPECT_TRUE(agrees(written, referenceFor(convolutionalModel(), values))) << first;
      EXPECT_EQ(cv::countNonZero(room.toMat()), cv::countNonZero(written.reshape(1, {1, 1024})));
    }
  }
  EXPECT_EQ(net.getPlansBuilt(), std::size(layouts));
}

TEST(WrappedTensor, DescribesAGpuMatWithoutTouchingIt) {
  alignas(4) uint8_t pixels[4] = {};
  const cv::cuda::GpuMat image(5, 7, CV_32FC3, pixels, 128);
  using Sizes = std::vector<int64_t>;
  EXPECT_EQ(Tensor::wrap(image).data(), pixels);
  EXPECT_EQ(Tensor::wrap(image).device(), Device::Cuda);
  EXPECT_EQ(Tensor::wrap(image).shape(), (Sizes{5, 7, 3}));
  EXPECT_EQ(Tensor::wrap(image).strides(), (Sizes{32, 3, 1}));
  EXPECT_EQ(Tensor::wrap(image.reshape(1)).shape(), (Sizes{5, 21}));
  EXPECT_EQ(Tensor::wrapAsBlob(image).shape(), (Sizes{1, 3, 5, 7}));
  EXPECT_THAT(Tensor::wrapAsBlob(image).strides(), testing::ElementsAre(testing::_, 1, 32, 3));
}

TEST(WrappedTensor, RefusesWhatNoKernelCouldRead) {
  alignas(4) uint8_t bytes[16] = {};
  const auto errorFor = [](void* data, const std::vector<int64_t>& strides) {
    return errorOf([&] { Tensor::wrap(data, ElementType::Float32, {2, 2}, strides, Device::Cpu); });
  };
  EXPECT_THAT(errorFor(nullptr, {}), HasSubstr("null"));
  EXPECT_THAT(errorFor(bytes + 1, {}), HasSubstr("multiple of 4"));
  EXPECT_THAT(errorFor(bytes, {1}), HasSubstr("2 strides"));
  EXPECT_THAT(errorFor(bytes, {2, -1}), HasSubstr("negative"));
  EXPECT_THAT(errorOf([] { Tensor::wrap(cv::cuda::GpuMat()); }), HasSubstr("empty"));
}

TEST_P(OnGpu, TakesARegionOfAGpuMat) {
  const cv::Mat picture = randomMat({16, 20}, 1, CV_32FC3);
  const Tensor memory(picture, Device::Cuda);
  const cv::cuda::GpuMat whole(picture.size(), picture.type(), memory.data(), picture.step);
  Net net = read(convolutionalModel());
  for (const cv::Rect& region : {cv::Rect(0, 0, 9, 8), cv::Rect(3, 5, 9, 8)}) {
    net.setInput(Tensor::wrapAsBlob(whole(region)));
    EXPECT_TRUE(
        agrees(net.forward(), referenceFor(convolutionalModel(), blobFromImage(picture(region)))));
  }
}

TEST_P(OnGpu, RefusesHostMemoryThatIsSaidToBeOnTheGpu) {
  alignas(256) static float values[192];
  Net net = read(convolutionalModel());
  net.setInput(Tensor::wrap(values, ElementType::Float32, {1, 3, 8, 8}, {}, Device::Cuda));
  EXPECT_THAT(errorOf([&] { net.forward(); }), HasSubstr("not in the memory of the network's GPU"));
}

// Each net has a stream of its own, so only the caller's, here the default one, orders them.
TEST_P(OnGpu, ChainsNetsThroughTheCallersStream) {
  constexpr int kRounds = 50;
  const cv::Mat ones = cv::Mat::ones(1 << 18, 4, CV_32F);
  Net nets[] = {read(arithmeticModel()), read(arithmeticModel())};
  std::vector<Tensor> sums[] = {{Tensor(ones, Device::Cuda)}, {Tensor(ones, Device::Cuda)}};
  for (const int i : {0, 1}) {
    nets[i].setInput(Tensor(ones, Device::Cuda), "a");
    nets[i].setInput(sums[1 - i][0], "b");
  }
  for (int round = 0; round < kRounds; ++round) {
    for (const int i : {0, 1}) nets[i].forwardOnStream(nullptr, sums[i], {"sum"});
  }
  nets[0].setInput(ones, "a");  // an input on the host makes it wait
  nets[0].forwardOnStream(nullptr, sums[0], {"sum"});
  EXPECT_EQ(cv::norm(sums[0][0].toMat(), ones * (2 * kRounds + 2), cv::NORM_INF), 0);
}

}  // namespace
}  // namespace saker::dnn
