// The ops that make and multiply 8-bit values.
#include "graph/ops/quantized.hpp"

#include "kernel_test.hpp"

namespace saker::test {
namespace {

using ops::QuantizedConv;

TEST_F(KernelTest, Quantize) {
  const std::pair<Shape, int64_t> cases[] = {
      {{2, 3, 10, 12}, 1}, {{2, 3, 5, 7}, 1},   {{1, 1, 4, 8}, 3},
      {{2, 24, 5, 3}, 8},  {{2, 32, 3, 16}, 0}, {{3, 13, 9}, 3},
      {{5, 7}, 0},         {{48}, 0},           {{}, 0}};
  for (const auto& [shape, extraChannels] : cases) {
    // Steps of 1/64 make many values ties.
    check(ops::Quantize{{DType::Int8, 1.0F / 64}, extraChannels}, {floats(shape, -3, 3)});
    check(ops::Quantize{{DType::UInt8, 0.013F, 101}, extraChannels}, {floats(shape, -3, 3)});
  }
  check(ops::Quantize{}, {HostTensor::of<float>({6}, {0.5, 1.5, -2.5, 6e4, -INFINITY, INFINITY})});
}

TEST_F(KernelTest, QuantizedConv) {
  const Window window{{}, {}, {1, 1}, {1, 1}};
  const Shape output{2, 48, 9, 12};
  const Quantization results[] = {{DType::Int8, 0.03F}, {DType::UInt8, 0.02F, 77}};
  for (const int64_t channels : {4, 32}) {
    for (const Quantization& result : results) {
      const bool isSigned = result.type == DType::Int8;
      std::vector<HostTensor> inputs{
          integers(result.type, {2, channels, 9, 12}, result.lowest(), result.highest() + 1),
          integers(DType::Int8, {48, channels, 3, 3}, -127, 128), floats({48}),
          floats({48}, 1e-5F, 2e-5F)};
      QuantizedConv op{.window = window, .result = result};
      op.activation = Instruction{isSigned ? Function::Silu : Function::Relu, DType::Float32};
      check(op, inputs);
      inputs.push_back(integers(DType::Int8, output, -128, 128));
      op.residualScale = 0.01F;
      op.residualAfterActivation = isSigned;
      check(op, inputs);
    }
  }
}

TEST_F(KernelTest, QuantizedConvWithFloatOperands) {
  const HostTensor bytes = integers(DType::UInt8, {7, 80, 1, 1}, 0, 256);
  check(QuantizedConv{.isProduct = true},
        {bytes, integers(DType::Int8, {21, 80, 1, 1}, -127, 128), floats({21}),
         floats({21}, 1e-5F, 2e-5F), floats({7, 21, 1, 1})});
  for (const int64_t groups : {1, 16}) {
    check(QuantizedConv{.groups = groups, .result = Quantization{DType::Int8, 0.05F}},
          {floats({2, 16, 7, 9}), floats({16, 16 / groups, 3, 3}), floats({16}),
           HostTensor::of<float>({16}, std::vector<float>(16, 1))});
  }
}

}  // namespace
}  // namespace saker::test
