// Runs oneDNN's kernels on the threads that are allowed now, and restores the NaNs that they lose.
//
// A fused activation clamps with minima and maxima, which drop a NaN. A pass over the values to
// look for one would cost as much as fusing saves, but the processor flags those operations for
// free.
#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "graph/ops/linear.hpp"
#include "parallel.hpp"
#include "primitives/onednn.hpp"
#include "primitives/staging.hpp"

namespace saker::cpu::onednn {
namespace {

// Lets kernels that are made during a run share the first one's weights, if they want the same
// form.
class KeptWeights final : public WeightStore {
 public:
  Memory get(const HostTensor& constant, const std::string& form,
             const std::function<HostTensor()>& pack) override {
    Memory& packed = forms_[form];
    if (!packed) packed = source != nullptr ? source->get(constant, form, pack) : pack().storage();
    return packed;
  }

  WeightStore* source = nullptr;

 private:
  std::map<std::string, Memory> forms_;
};

class WatchedKernel final : public Primitive {
 public:
  WatchedKernel(Problem problem, WeightStore& store) : problem_(std::move(problem)) {
    weights_.source = &store;
    usual_ = makeKernel(problem_, weights_, threads_);
    weights_.source = nullptr;
  }

  bool isImplemented() const { return usual_ != nullptr; }

  void run(const Launch& launch) const override {
    if (std::ranges::count(launch.inputs, launch.outputs[0]) > 0) return runWithCopy(launch);
    int threads = std::min(threads_, threadCount());
    const Primitive* kernel = threads == threads_ ? usual_.get() : variant(threads, true);
    if (kernel == nullptr) {
      kernel = usual_.get();
      threads = threads_;
    }
    const auto compute = [&] { runInto(*kernel, launch, launch.outputs[0]); };
    if (!problem_.epilogue.activation) return compute();
    if (raisesInvalid(threads, std::cref(compute))) restoreNonFinite(launch, threads);
  }

  size_t workspaceBytes() const override { return usual_->workspaceBytes(); }
  std::string kernelName() const override { return usual_->kernelName(); }

 private:
  // A plan for CUDA may write a result over its residual, which these kernels read after writing.
  void runWithCopy(const Launch& launch) const {
    const HostTensor copy = HostTensor::fromBytes(DType::Float32, problem_.result.shape,
                                                  launch.outputs[0], problem_.result.packedBytes());
    std::vector<const void*> inputs(launch.inputs.begin(), launch.inputs.end());
    std::ranges::replace(inputs, launch.outputs[0], copy.data());
    run({inputs, launch.outputs, launch.workspace, launch.stream});
  }

  const Primitive* variant(int threads, bool withEpilogue) const {
    const std::lock_guard lock(mutex_);
    const std::pair key(threads, withEpilogue);
    if (!variants_.contains(key)) {
      Problem problem = problem_;
      if (!withEpilogue) problem.epilogue = {};
      variants_.emplace(key, makeKernel(problem, weights_, threads));
    }
    return variants_.at(key).get();
  }

  void runInto(const Primitive& kernel, const Launch& launch, void* result) const {
    const auto bytes = static_cast<int64_t>(kernel.workspaceBytes());
    const HostTensor larger = kernel.workspaceBytes() > workspaceBytes()
                                  ? HostTensor(DType::UInt8, {bytes})
                                  : HostTensor();
    kernel.run(
        {launch.inputs, {&result, 1}, larger ? larger.data() : launch.workspace, launch.stream});
  }

  // Finite results stay as they are, so that they do not depend on a NaN elsewhere in the batch.
  void restoreNonFinite(const Launch& launch, int threads) const {
    const Primitive* bare = variant(threads, false);
    require(bare != nullptr, "oneDNN has no kernel for this step without its activation");
    const HostTensor sums(DType::Float32, {problem_.result.count()});
    runInto(*bare, launch, sums.data());

    const SimpleEpilogue& epilogue = problem_.epilogue;
    const BlockFunction activate = blockFunction(epilogue.activation->function, DType::Float32);
    const auto addendAt = [&](const std::optional<int>& input, int64_t i) {
      return input ? static_cast<const float*>(launch.inputs[ops::epilogueOperand(*input)])[i] : 0;
    };
    const auto* values = static_cast<const float*>(sums.data());
    auto* output = static_cast<float*>(launch.outputs[0]);
    const int64_t count = sums.count();
    for (int64_t i = 0; i < count; ++i) {
      float value = values[i] + addendAt(epilogue.addBefore, i);
      if (std::isfinite(value) && std::isfinite(output[i])) continue;
      const std::array<const void*, 2> operands{&value, nullptr};
      activate(*epilogue.activation, operands.data(), &value, 1);
      output[i] = value + addendAt(epilogue.addAfter, i);
    }
  }

  Problem problem_;
  int threads_ = mostThreads();
  PrimitivePtr usual_;
  mutable std::mutex mutex_;
  mutable KeptWeights weights_;
  mutable std::map<std::pair<int, bool>, PrimitivePtr> variants_;
};

}  // namespace

PrimitivePtr makePrimitive(const Problem& problem, WeightStore& weights) {
  auto primitive = std::make_shared<WatchedKernel>(problem, weights);
  return primitive->isImplemented() ? primitive : nullptr;
}

}  // namespace saker::cpu::onednn
