// What the benchmarks of the public API share.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <saker/dnn.hpp>

namespace workload {

using namespace saker::dnn;
using Sizes = std::vector<int64_t>;
using Clock = std::chrono::steady_clock;

inline double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline Net readForGpu(const std::string& model) {
  Net net = readNet(model);
  net.setPreferableBackend(DNN_BACKEND_CUDA);
  net.setPreferableTarget(DNN_TARGET_CUDA_FP16);
  return net;
}

inline Sizes declaredShape(const Net& net) {
  constexpr int64_t kOpenSize = 224;
  Sizes shape = net.getInputPorts().at(0).shape;
  shape.at(0) = 1;
  std::ranges::replace(shape, -1, kOpenSize);
  return shape;
}

inline cv::Mat randomBlob(const Sizes& shape) {
  cv::Mat blob(std::vector<int>(shape.begin(), shape.end()), CV_32F);
  cv::randu(blob, 0, 1);
  return blob;
}

// An output of nearly zeros is held to an absolute difference.
inline double relativeDifference(const Tensor& found, const Tensor& expected) {
  const cv::Mat reference = expected.toMat();
  const double least = 1e-2 * std::sqrt(static_cast<double>(reference.total()));
  return cv::norm(found.toMat(), reference) / std::max(cv::norm(reference), least);
}

}  // namespace workload
