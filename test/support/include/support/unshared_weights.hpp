// For primitives that are made with no engine.
#pragma once

#include "runtime/backend.hpp"

namespace saker::test {

class UnsharedWeights final : public WeightStore {
 public:
  Memory get(const HostTensor& /*constant*/, const std::string& /*form*/,
             const std::function<HostTensor()>& pack) override {
    return pack().storage();
  }
};

}  // namespace saker::test
