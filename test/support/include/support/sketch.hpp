// Small graphs written in tests, with seeded weights and inputs.
#pragma once

#include "graph/builder.hpp"
#include "support/harness.hpp"

namespace saker::test {

struct ConvOptions {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t groups = 1;
  bool padded = true;  // by half the kernel
  bool bias = true;
};

// Each node is a layer of its own, named by its op and a count: "Conv1", "Relu2". Shapes are known
// as the graph grows.
class Sketch {
 public:
  explicit Sketch(uint32_t seed = 1) : seed_(seed * 1000) {}
  Sketch(const Sketch&) = delete;
  Sketch& operator=(const Sketch&) = delete;

  ValueId input(const Shape& shape, float low = -1, float high = 1);
  ValueId random(const Shape& shape, float low = -1, float high = 1);
  ValueId number(double value) { return builder_.scalar(DType::Float32, value); }
  ValueId constant(const HostTensor& tensor) { return builder_.constant(tensor); }
  ValueId ints(const Ints& values) { return builder_.ints(values); }
  void output(ValueId value);

  ValueId add(const Op& op, Values inputs) { return addMany(op, std::move(inputs), 1)[0]; }
  Values addMany(const Op& op, Values inputs, size_t outputs);
  ValueId apply(Function function, Values operands, double a = 0, double b = 0);
  ValueId conv(ValueId data, int64_t channels, const ConvOptions& options = {});
  ValueId dense(ValueId data, int64_t columns);  // a product, then its bias
  ValueId batchNorm(ValueId data, float lowScale = 0.5F);
  ValueId silu(ValueId x) { return apply(Function::Mul, {x, apply(Function::Sigmoid, {x})}); }
  ValueId reshape(ValueId value, const Shape& shape);
  ValueId transpose(ValueId value, const Ints& permutation);
  ValueId slice(ValueId value, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  ValueId concat(Values parts, int64_t axis);
  ValueId pad(ValueId value, const Ints& pads);

  const Shape& shape(ValueId value) const { return builder_.shape(value); }
  const Graph& graph() const { return graph_; }
  const std::vector<HostTensor>& inputs() const { return inputs_; }

 private:
  Graph graph_;
  Builder builder_{graph_};
  std::vector<HostTensor> inputs_;
  uint32_t seed_;
};

// The steps' labels, in order.
std::vector<std::string> labelsOf(const Plan& plan);

}  // namespace saker::test
