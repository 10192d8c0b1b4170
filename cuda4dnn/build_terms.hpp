// What building a kernel may cost on this thread. Kernels are put together many calls below the
// tuner, which sets the terms; only the places that compile or pack read them.
#pragma once

#include <utility>

#include "runtime/backend.hpp"

namespace saker::cuda {

struct BuildTerms {
  Effort effort = Effort::Tune;
  bool mayPackWeights = true;

  static BuildTerms& current() {
    thread_local BuildTerms terms;
    return terms;
  }
};

class BuildScope {
 public:
  explicit BuildScope(BuildTerms terms) : outer_(std::exchange(BuildTerms::current(), terms)) {}
  ~BuildScope() { BuildTerms::current() = outer_; }
  BuildScope(const BuildScope&) = delete;
  BuildScope& operator=(const BuildScope&) = delete;

 private:
  BuildTerms outer_;
};

// Fails instead of making a new form of a constant while the terms forbid that.
class GuardedWeights final : public WeightStore {
 public:
  explicit GuardedWeights(WeightStore& store) : store_(store) {}

  Memory get(const HostTensor& constant, const std::string& form,
             const std::function<HostTensor()>& pack) override {
    return store_.get(constant, form, [&] {
      require(BuildTerms::current().mayPackWeights, "its weights are not packed yet");
      return pack();
    });
  }

 private:
  WeightStore& store_;
};

}  // namespace saker::cuda
