// Runs single ops on the GPU, in many layouts, against their CPU references.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "runtime/backend.hpp"

namespace saker::test {

class KernelTest : public testing::Test {
 protected:
  void SetUp() override;

  // Each operand has memory of its own, so compute-sanitizer sees any access outside it. In each
  // layout that the target allows, the results must match, the same bits must come twice, and the
  // gaps between the outputs' elements must stay untouched. An undefined input is one left out.
  void check(const Op& op, const std::vector<HostTensor>& inputs, size_t outputs = 1);
  // The same, for inputs that the reference refuses.
  void checkAgainst(const Op& op, const std::vector<HostTensor>& inputs,
                    const std::vector<HostTensor>& expected);

  // Uniform in [low, high). Floats are exact in float16, so many of a long row are equal.
  HostTensor floats(const Shape& shape, float low = -1, float high = 1);
  HostTensor integers(DType type, const Shape& shape, int64_t low, int64_t high);

 private:
  std::shared_ptr<Backend> backend_;
  std::mt19937 random_{7};
};

}  // namespace saker::test
