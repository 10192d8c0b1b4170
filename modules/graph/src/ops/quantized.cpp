// Shape rules of the 8-bit ops, and their arithmetic as scalar programs.
#include "graph/ops/quantized.hpp"

#include <cmath>

namespace saker {
namespace {

// Writes a program as a chain: each call works on the latest result.
class FloatChain {
 public:
  int last() const { return static_cast<int>(program_.code.size()) - 1; }
  ScalarProgram finish() { return std::move(program_); }

  void read(int input, DType type) {
    program_.code.push_back({Function::Input, type, {input}});
    if (type != DType::Float32) program_.code.push_back({Function::Cast, DType::Float32, {last()}});
  }
  void apply(Function function, double a = 0, double b = 0) {
    program_.code.push_back({function, DType::Float32, {last()}, a, b});
  }
  // function(earlier, the latest result)
  void join(Function function, int earlier) {
    program_.code.push_back({function, DType::Float32, {earlier, last()}});
  }
  void withLiteral(Function function, double number) {
    program_.code.push_back({Function::Literal, DType::Float32, {}, number});
    join(function, last() - 1);
  }
  void withInput(Function function, int input, DType type = DType::Float32, float scale = 1) {
    const int earlier = last();
    read(input, type);
    if (scale != 1) withLiteral(Function::Mul, scale);
    join(function, earlier);
  }
  void quantize(const Quantization& to) {
    withLiteral(Function::Div, to.scale);
    if (to.isFloat8) {
      apply(Function::EncodeFloat8);
    } else {
      apply(Function::Round);
      if (to.zeroPoint != 0) withLiteral(Function::Add, to.zeroPoint);
      apply(Function::Clip, to.lowest(), to.highest());
    }
    program_.code.push_back({Function::Cast, to.type, {last()}});
  }

 private:
  ScalarProgram program_;
};

void checkQuantization(const Quantization& form) {
  require(isEightBit(form.type), "expected to quantise to int8 or uint8, found ", form.type);
  require(std::isfinite(form.scale) && form.scale > 0, "expected a scale above 0, found ",
          form.scale);
  require(form.zeroPoint >= form.lowest() && form.zeroPoint <= form.highest(), "the zero point ",
          form.zeroPoint, " is no ", form.type);
  require(!form.isFloat8 || form == Quantization::float8(form.scale),
          "expected FP8 in uint8 with the zero point 0, found ", form.type, " with ",
          form.zeroPoint);
}

}  // namespace

ScalarProgram Quantization::quantizing() const {
  FloatChain chain;
  chain.read(0, DType::Float32);
  chain.quantize(*this);
  return chain.finish();
}

ScalarProgram Quantization::dequantizing() const {
  FloatChain chain;
  chain.read(0, type);
  if (isFloat8) chain.apply(Function::DecodeFloat8);
  if (zeroPoint != 0) chain.withLiteral(Function::Sub, zeroPoint);
  chain.withLiteral(Function::Mul, scale);
  return chain.finish();
}

namespace ops {

void Quantize::infer(Inference& io) const {
  checkQuantization(to);
  require(io.type(0) == DType::Float32, "expected float32 to quantise, found ", io.type(0));
  Shape shape = io.shape(0);
  if (extraChannels != 0) {
    require(extraChannels > 0 && extraChannels <= INT32_MAX && shape.size() >= 2, "cannot append ",
            extraChannels, " channels to the shape ", shape);
    if (shape[1] != kUnknown) shape[1] += extraChannels;
  }
  io.setShape(0, std::move(shape));
}

void Dequantize::infer(Inference& io) const {
  checkQuantization(from);
  require(io.type(0) == from.type, "expected ", from.type, " to dequantise, found ", io.type(0));
  io.setShape(0, io.shape(0));
}

void IntegerConv::infer(Inference& io) const {
  require(isEightBit(io.type(kData)) && io.type(kWeights) == DType::Int8,
          "expected 8-bit data and int8 weights, found ", io.type(kData), " and ",
          io.type(kWeights));
  const TensorInfo data{DType::Float32, io.shape(kData), {}};
  const TensorInfo weights{DType::Float32, io.shape(kWeights), {}};
  io.setShape(0, Op(Conv{window, groups}).infer(std::array{&data, &weights}, 1)[0].shape.value());
  const int64_t summands = elementCount(*weights.shape, 1, io.rank(kWeights));
  require(summands <= kMostSummands, "expected at most ", kMostSummands,
          " weights in a filter, found ", summands);
}

DType QuantizedConv::outputType(size_t /*output*/, const Inference& /*io*/) const {
  return result ? result->type : DType::Float32;
}

WindowGeometry QuantizedConv::geometry(const Shape& data, const Shape& weights) const {
  return resolveWindow(window, spatialSizes(data), spatialSizes(weights));
}

void QuantizedConv::infer(Inference& io) const {
  if (result) checkQuantization(*result);
  const Shape& data = io.shape(kData);
  const Shape& weights = io.shape(kWeights);
  const DType narrow = inFloat8 ? DType::UInt8 : DType::Int8;
  require(io.type(kWeights) == (isEightBit(io.type(kData)) ? narrow : DType::Float32),
          "the data is ", io.type(kData), " but the weights are ", io.type(kWeights));
  require(
      data.size() >= 3 && data.size() == weights.size() && mayEqual(data[1], weights[1] * groups),
      "the data ", data, " does not fit the weights ", weights, " in ", groups, " groups");
  for (const size_t input : {kBias, kScales}) {
    require(io.type(input) == DType::Float32 && io.shape(input) == Shape{weights[0]},
            "expected a float32 for each of ", weights[0], " channels, found ", io.type(input),
            " of ", io.shape(input));
  }
  Shape output{data[0], weights[0]};
  for (const int64_t size : geometry(data, weights).output) output.push_back(size);
  io.setShape(0, std::move(output));
}

ScalarProgram QuantizedConv::tail(DType sumType, std::optional<DType> residualType) const {
  FloatChain chain;
  const auto addResidual = [&] {
    if (residualType) chain.withInput(Function::Add, 3, *residualType, residualScale);
  };
  chain.read(0, sumType);
  chain.withInput(Function::Mul, 1);
  chain.withInput(Function::Add, 2);
  if (!residualAfterActivation) addResidual();
  if (activation) chain.apply(activation->function, activation->a, activation->b);
  if (residualAfterActivation) addResidual();
  if (result) chain.quantize(*result);
  return chain.finish();
}

}  // namespace ops
}  // namespace saker
