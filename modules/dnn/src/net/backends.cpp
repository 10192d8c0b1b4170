// Which of OpenCV's backends and targets this machine has.
#include "runtime/cuda_loader.hpp"
#include "saker/dnn/net.hpp"

namespace saker::dnn {
namespace {

bool isCudaUsable() {
  static const bool kUsable = [] {
    try {
      return countCudaDevices() > 0;
    } catch (const std::exception& error) {
      logInfo(text("CUDA is unavailable: ", error.what()));
      return false;
    }
  }();
  return kUsable;
}

}  // namespace

std::vector<Target> getAvailableTargets(Backend backend) {
  if (backend == DNN_BACKEND_DEFAULT || backend == DNN_BACKEND_OPENCV) return {DNN_TARGET_CPU};
  if (backend == DNN_BACKEND_CUDA && isCudaUsable()) return {DNN_TARGET_CUDA, DNN_TARGET_CUDA_FP16};
  return {};
}

std::vector<std::pair<Backend, Target>> getAvailableBackends() {
  std::vector<std::pair<Backend, Target>> pairs;
  for (const Backend backend : {DNN_BACKEND_OPENCV, DNN_BACKEND_CUDA}) {
    for (const Target target : getAvailableTargets(backend)) pairs.emplace_back(backend, target);
  }
  return pairs;
}

}  // namespace saker::dnn
