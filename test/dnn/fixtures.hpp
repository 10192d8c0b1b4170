// What the tests of the public API share.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <saker/dnn.hpp>

#include "support/files.hpp"
#include "toy_models/toy_models.hpp"

namespace saker::dnn {

using test::OnnxWriter;
using Strings = std::vector<std::string>;

cv::Mat randomMat(const std::vector<int>& sizes, int seed, int type = CV_32F);
std::vector<int> sizesOf(const cv::Mat& mat);
std::vector<float> valuesOf(const cv::Mat& mat);

// From a fresh, unfused Net on the CPU, which test_dnn_reference holds to cv::dnn.
cv::Mat referenceFor(const OnnxWriter& model, const cv::Mat& input, const std::string& name = "");

// The message of the cv::Exception that `work` throws.
std::string errorOf(const std::function<void()>& work);
// What `work` logs, at INFO and above.
std::string logOf(const std::function<void()>& work);
int occurrences(const std::string& part, const std::string& whole);

// Runs for each target, by the name of its test configuration; skips where there is no GPU.
class OnTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  Net read(const OnnxWriter& model) const;
  Device device() const { return GetParam() == "cpu" ? Device::Cpu : Device::Cuda; }
  testing::AssertionResult agrees(const cv::Mat& found, const cv::Mat& expected) const;
};

class OnGpu : public OnTarget {};

}  // namespace saker::dnn
