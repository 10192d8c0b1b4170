// What the tests of the public API share.
#include "fixtures.hpp"

#include <opencv2/core/utils/logger.hpp>

#include "support/errors.hpp"
#include "support/harness.hpp"

namespace saker::dnn {

cv::Mat randomMat(const std::vector<int>& sizes, int seed, int type) {
  cv::Mat mat(sizes, type);
  const bool isBytes = mat.depth() == CV_8U;
  cv::RNG(seed + 1).fill(mat, cv::RNG::UNIFORM, isBytes ? 0 : -1, isBytes ? 256 : 1);
  return mat;
}

std::vector<int> sizesOf(const cv::Mat& mat) { return {mat.size.p, mat.size.p + mat.dims}; }

std::vector<float> valuesOf(const cv::Mat& mat) { return {mat.begin<float>(), mat.end<float>()}; }

cv::Mat referenceFor(const OnnxWriter& model, const cv::Mat& input, const std::string& name) {
  Net net = readNetFromONNX(model.bytes());
  net.enableFusion(false);
  net.setInput(input);
  return net.forward(name);
}

std::string errorOf(const std::function<void()>& work) {
  return test::errorOf<cv::Exception>(work);
}

std::string logOf(const std::function<void()>& work) {
  namespace logging = cv::utils::logging;
  const logging::LogLevel before = logging::setLogLevel(logging::LOG_LEVEL_INFO);
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(work());
  logging::setLogLevel(before);
  return testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr();
}

int occurrences(const std::string& part, const std::string& whole) {
  int count = 0;
  for (size_t at = whole.find(part); at != std::string::npos; at = whole.find(part, at + 1))
    ++count;
  return count;
}

void OnTarget::SetUp() {
  const std::string reason = test::whyUnavailable(test::configuration(GetParam()));
  if (!reason.empty()) GTEST_SKIP() << reason;
}

Net OnTarget::read(const OnnxWriter& model) const {
  Net net = readNetFromONNX(model.bytes());
  if (device() == Device::Cuda) {
    net.setPreferableBackend(DNN_BACKEND_CUDA);
    net.setPreferableTarget(GetParam() == "cuda_fp16" ? DNN_TARGET_CUDA_FP16 : DNN_TARGET_CUDA);
    net.enableFallback(false);
  }
  return net;
}

testing::AssertionResult OnTarget::agrees(const cv::Mat& found, const cv::Mat& expected) const {
  if (found.type() != CV_32F || found.size != expected.size) {
    return testing::AssertionFailure() << "found " << found.size << " of type " << found.type()
                                       << ", expected " << expected.size;
  }
  const double error = cv::norm(found, expected, cv::NORM_L2 | cv::NORM_RELATIVE);
  if (error <= test::toleranceOf(test::configuration(GetParam())))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the relative error is " << error;
}

const auto kByName = [](const testing::TestParamInfo<std::string>& info) { return info.param; };
INSTANTIATE_TEST_SUITE_P(, OnTarget, testing::Values("cpu", "cuda_fp32", "cuda_fp16"), kByName);
INSTANTIATE_TEST_SUITE_P(, OnGpu, testing::Values("cuda_fp32", "cuda_fp16"), kByName);

}  // namespace saker::dnn
