// cuDNN's engines for one convolution or attention, behind plain structs.
#pragma once

#include <memory>
#include <string>

#include "core/layout.hpp"

struct cudnnContext;

namespace saker::cuda {

// Every operand starts on a multiple of this many bytes.
inline constexpr size_t kCudnnAlignment = 16;

// activation(convolution + residual + bias), with float32 sums.
// Operands: data, weights, bias and residual where present, output.
struct CudnnConvolution {
  bool transposed = false;
  Layout data;  // of 2 or 3 spatial axes, as are the others
  Layout weights;
  Layout output;
  Ints strides;
  Ints dilations;
  Ints padsBegin;
  Ints padsEnd;
  std::optional<Layout> bias;
  std::optional<Layout> residual;
  bool residualLast = false;  // it is added after the activation instead
  enum class Activation : uint8_t { None, Relu, Silu, Gelu };
  Activation activation = Activation::None;
  bool tensorCores = false;
  bool compiledEngines = false;  // each takes half a second to build
};

// softmax(query x transposed key * scale + mask) x value, in 16 bits.
// Operands: query, key, value, mask where present, output.
struct CudnnAttention {
  Layout query;
  Layout key;
  Layout value;
  std::optional<Layout> mask;
  Layout output;
  float scale = 1;
};

// The deterministic engines that cuDNN's heuristics put first. There may be none.
class CudnnPlans {
 public:
  CudnnPlans(cudnnContext* handle, const CudnnConvolution& convolution, size_t most);
  CudnnPlans(cudnnContext* handle, const CudnnAttention& attention, size_t most);
  ~CudnnPlans();

  size_t count() const;
  const std::string& whyNone() const;
  size_t workspaceBytes(size_t plan) const;
  // On the handle's stream. Threads may share the plans.
  void run(cudnnContext* handle, size_t plan, std::span<void*> operands, void* workspace) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace saker::cuda
