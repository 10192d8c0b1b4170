// Custom layers in a network on the GPU: as a fallback, and with a GPU form of their own.
#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <saker/dnn/layer.details.hpp>
#include <thread>

#include "gamma_layer.hpp"
#include "support/files.hpp"
#include "toy_models/toy_models.hpp"

namespace saker::dnn {
namespace {

// Goes by way of its scratch memory, and notes how it is called.
class WatchedGamma : public samples::GammaLayer {
 public:
  explicit WatchedGamma(const LayerParams& params)
      : GammaLayer(params), mode_(static_cast<CudaMode>(params.get<int>("mode"))) {}

  bool getMemoryShapes(const std::vector<MatShape>& inputs, int /*requiredOutputs*/,
                       std::vector<MatShape>& outputs,
                       std::vector<MatShape>& internals) const override {
    outputs = inputs;
    internals = {{3}, inputs[0]};
    return false;
  }
  CudaMode cudaMode() const override { return mode_; }
  void forwardCuda(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                   const std::vector<Tensor>& internals, CUstream_st* stream) override {
    CV_Assert(!isBroken && inputs[0].type() == ElementType::Float32);
    cudaStreamCaptureStatus status{};
    CV_Assert(cudaStreamIsCapturing(stream, &status) == cudaSuccess);
    ++(status == cudaStreamCaptureStatusActive ? capturedCalls : directCalls);
    samples::queueGamma(static_cast<const float*>(inputs[0].data()),
                        static_cast<float*>(internals[1].data()), inputs[0].total(), gamma_,
                        stream);
    CV_Assert(cudaMemcpyAsync(outputs[0].data(), internals[1].data(), outputs[0].bytes(),
                              cudaMemcpyDeviceToDevice, stream) == cudaSuccess);
    if (mode_ == CudaMode::Direct) CV_Assert(cudaStreamSynchronize(stream) == cudaSuccess);
  }

  int capturedCalls = 0;
  int directCalls = 0;
  bool isBroken = false;

 private:
  CudaMode mode_;
};

cv::Mat seededBlob(const std::vector<int>& sizes, int seed) {
  cv::Mat mat(sizes, CV_32F);
  cv::RNG(seed + 1).fill(mat, cv::RNG::UNIFORM, -1, 1);
  return mat;
}

// Long enough to be recorded, and tuned as a whole.
Net convolutionsAroundGamma(CudaMode mode) {
  Net net;
  for (int i = 0; i < 8; ++i) {
    LayerParams params;
    params.set("pad", 1);
    params.blobs = {seededBlob({8, i == 0 ? 3 : 8, 3, 3}, i) / 5};
    net.addLayerToPrev("conv" + std::to_string(i), "Convolution", params);
    if (i != 3) continue;
    params = {};
    params.set("gamma", 1.5);
    params.set("mode", static_cast<int>(mode));
    net.addLayerToPrev("gamma", "Gamma", params);
  }
  return net;
}

class CustomOnGpu : public testing::TestWithParam<std::tuple<CudaMode, Target>> {
 protected:
  void SetUp() override {
    if (getAvailableTargets(DNN_BACKEND_CUDA).empty()) GTEST_SKIP() << "there is no GPU";
    net_.setPreferableTarget(std::get<Target>(GetParam()));
  }

  CudaMode mode() const { return std::get<CudaMode>(GetParam()); }
  WatchedGamma& layer() const { return dynamic_cast<WatchedGamma&>(*net_.getLayer("gamma")); }

  void expectRight(Net& net, int size, int seed) const {
    const cv::Mat input = seededBlob({2, 3, size, size}, seed);
    Net reference = convolutionsAroundGamma(CudaMode::None);
    reference.setInput(input);
    net.setInput(input);
    EXPECT_LT(cv::norm(net.forward(), reference.forward(), cv::NORM_L2 | cv::NORM_RELATIVE),
              std::get<Target>(GetParam()) == DNN_TARGET_CUDA ? 1e-5 : 5e-3);
  }

  ScopedLayerRegistration registration_{"Gamma", constructLayer<WatchedGamma>};
  Net net_ = convolutionsAroundGamma(mode());
};

TEST_P(CustomOnGpu, FollowsEachFrameAndIsCalledAsItsModeSays) {
  for (const int size : {12, 9, 12, 12}) expectRight(net_, size, size);
  EXPECT_EQ(layer().capturedCalls > 0, mode() == CudaMode::Recorded);
  layer().capturedCalls = layer().directCalls = 0;
  for (int frame = 0; frame < 3; ++frame) expectRight(net_, 12, frame);
  EXPECT_EQ(layer().capturedCalls, 0);
  EXPECT_EQ(layer().directCalls, mode() == CudaMode::Direct ? 3 : 0);

  const std::vector<Fallback> fallbacks = net_.getFallbacks();
  ASSERT_EQ(fallbacks.size(), mode() == CudaMode::None ? 1 : 0);
  for (const Fallback& fallback : fallbacks) EXPECT_EQ(fallback.layer, "gamma");
  net_.enableFallback(false);
  if (mode() == CudaMode::None) {
    EXPECT_THROW(net_.forward(), cv::Exception);
  }
  net_.forceLayerToCpu("gamma");
  expectRight(net_, 12, 7);
}

TEST_P(CustomOnGpu, ServesThreadsAndComesBackFromAnEngineFile) {
  expectRight(net_, 12, 0);
  std::vector<std::jthread> threads;
  for (const int size : {12, 12, 9}) {
    threads.emplace_back([this, size, net = net_.share()]() mutable {
      for (int frame = 0; frame < 3; ++frame) expectRight(net, size, frame);
    });
  }
  threads.clear();

  const test::TemporaryFolder folder;
  net_.save(folder.path("net.saker"));
  Net opened = readNet(folder.path("net.saker"));
  opened.setPreferableBackend(DNN_BACKEND_CUDA);
  opened.enableFallback(mode() == CudaMode::None);
  expectRight(opened, 9, 1);
}

TEST_P(CustomOnGpu, NamesTheLayerThatThrowsAndRunsAgain) {
  if (mode() == CudaMode::None) GTEST_SKIP() << "forwardCuda is not called";
  expectRight(net_, 12, 0);  // the second forward is the one that is captured
  layer().isBroken = true;
  EXPECT_THAT([&] { net_.forward(); },
              testing::ThrowsMessage<cv::Exception>(testing::HasSubstr("layer 'gamma' (Gamma)")));
  layer().isBroken = false;
  expectRight(net_, 12, 1);
}

INSTANTIATE_TEST_SUITE_P(, CustomOnGpu,
                         testing::Combine(testing::Values(CudaMode::None, CudaMode::Direct,
                                                          CudaMode::Recorded),
                                          testing::Values(DNN_TARGET_CUDA, DNN_TARGET_CUDA_FP16)));

}  // namespace
}  // namespace saker::dnn
