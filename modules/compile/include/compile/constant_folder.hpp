// Computes nodes whose inputs are all constant, once for all of a model's plans.
#pragma once

#include "core/lru_cache.hpp"
#include "graph/op.hpp"

namespace saker {

// Computes a node's outputs, which are allocated, from dense inputs; those left out are undefined.
using Evaluator = void (*)(const Op& op, std::span<const HostTensor> inputs,
                           std::span<const HostTensor> outputs);

// Text that is equal for equal constants: their elements if they are few, else their address.
std::string identityOf(const HostTensor& constant);

// Every plan gets the very same tensor for the same folded weights, so they are uploaded once.
class ConstantFolder {
 public:
  // A result is remembered for as long as someone holds it.
  struct Result {
    std::vector<HostTensor> inputs;  // held so that no other tensor takes their addresses
    std::vector<HostTensor> outputs;
  };

  explicit ConstantFolder(Evaluator evaluate) : evaluate_(evaluate) {}

  std::shared_ptr<const Result> fold(const Op& op, std::vector<HostTensor> inputs,
                                     const std::vector<TensorInfo>& outputs);

 private:
  Evaluator evaluate_;
  LruCache<std::string, const Result> results_{{.entries = 0}};
};

}  // namespace saker
