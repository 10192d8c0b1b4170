// What the op cases cannot say: errors, sizes that are not known, and the edges of arithmetic.
#include <gmock/gmock.h>

#include <cmath>

#include "cpu/cpu.hpp"
#include "graph/ops/elementwise.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"

namespace saker {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// An input with no shape is left out.
TensorInfo infer(const Op& op, const std::vector<TensorInfo>& inputs) {
  std::vector<const TensorInfo*> present;
  present.reserve(inputs.size());
  for (const TensorInfo& input : inputs) present.push_back(input.shape ? &input : nullptr);
  return op.infer(present, 1)[0];
}

HostTensor compute(const Op& op, const std::vector<HostTensor>& inputs) {
  std::vector<TensorInfo> infos;
  infos.reserve(inputs.size());
  for (const HostTensor& input : inputs)
    infos.push_back(input ? TensorInfo::of(input) : TensorInfo());
  const TensorInfo info = infer(op, infos);
  HostTensor output(info.type, *info.shape);
  cpu::evaluate(op, inputs, {&output, 1});
  return output;
}

HostTensor applied(Function function, const std::vector<HostTensor>& operands) {
  const std::vector<DType> types(operands.size(), operands[0].type());
  return compute(ops::Elementwise{ScalarProgram::single(function, types)}, operands);
}

template <class T>
HostTensor vectorOf(const std::vector<T>& values) {
  return HostTensor::of<T>({std::ssize(values)}, values);
}
TensorInfo floats(Shape shape) { return {DType::Float32, std::move(shape)}; }
TensorInfo scales(const std::vector<float>& values) { return TensorInfo::of(vectorOf(values)); }
TensorInfo sizes(const Ints& values) { return TensorInfo::of(HostTensor::ofInts(values)); }

TEST(CpuArithmetic, ExpIsWithinTwoUlpOverTheWholeRange) {
  std::vector<float> x{-INFINITY, INFINITY, -1e30F, 1e30F};
  for (int step = -110'000; step < 95'000; step += 7) x.push_back(static_cast<float>(step) / 1000);
  const std::vector<double> found = applied(Function::Exp, {vectorOf(x)}).toDoubles();
  for (size_t i = 0; i < x.size(); ++i) {
    const auto expected = static_cast<float>(std::exp(static_cast<double>(x[i])));
    if (found[i] == expected) continue;
    ASSERT_LE(std::abs(found[i] - expected), 2 * (expected - std::nextafter(expected, -1.0F)))
        << x[i];
  }
  EXPECT_TRUE(std::isnan(applied(Function::Exp, {vectorOf<float>({NAN})}).toScalar()));
}

TEST(CpuArithmetic, ErfIsWithinThreeUlpOverTheWholeRange) {
  std::vector<float> x{-INFINITY, INFINITY, -1e30F, 1e-30F, 0};
  for (int step = -50'000; step < 50'000; step += 3) x.push_back(static_cast<float>(step) / 9999);
  const std::vector<double> found = applied(Function::Erf, {vectorOf(x)}).toDoubles();
  for (size_t i = 0; i < x.size(); ++i) {
    const auto expected = static_cast<float>(std::erf(static_cast<double>(x[i])));
    const float ulp = std::abs(expected - std::nextafter(expected, 0.0F));
    ASSERT_LE(std::abs(found[i] - expected), 3 * ulp) << x[i];
  }
  EXPECT_TRUE(std::isnan(applied(Function::Erf, {vectorOf<float>({NAN})}).toScalar()));
}

TEST(CpuArithmetic, GeluIsAsExactAsFloat32OverTheWholeRange) {
  std::vector<float> x{-3e38F, 3e38F, -1e10F, 1e-30F, 0};
  for (int step = -90'000; step < 90'000; step += 3) x.push_back(static_cast<float>(step) / 9999);
  const std::vector<double> found = applied(Function::Gelu, {vectorOf(x)}).toDoubles();
  for (size_t i = 0; i < x.size(); ++i) {
    ASSERT_NEAR(found[i], 0.5 * x[i] * std::erfc(-x[i] / std::sqrt(2.0)), 2e-7 * std::abs(x[i]));
  }
  EXPECT_EQ(applied(Function::Gelu, {vectorOf<float>({INFINITY})}).toScalar(), INFINITY);
  EXPECT_TRUE(std::isnan(applied(Function::Gelu, {vectorOf<float>({NAN})}).toScalar()));
}

TEST(CpuArithmetic, CastsOfOrdinaryFloatsDoNotDependOnAnUnusualNeighbour) {
  const ops::Elementwise toBytes{ScalarProgram::cast(DType::Float32, DType::UInt8)};
  for (const float last : {0.0F, NAN, 0x1p40F}) {
    EXPECT_EQ(compute(toBytes, {vectorOf<float>({1.9F, 255, 258, -1, last})}).toInts(),
              (Ints{1, 255, 2, 255, 0}));
  }
}

TEST(CpuArithmetic, ExtremesOfALongLineAreFoundAnywhereAndPassNanOn) {
  using Kind = ops::Reduce::Kind;
  for (const int place : {0, 17, 100}) {
    std::vector<float> line(101, 2);
    for (const auto& [kind, extreme] : {std::pair(Kind::Max, 3.0F), std::pair(Kind::Min, -1.0F)}) {
      line[place] = extreme;
      EXPECT_EQ(compute(ops::Reduce{kind}, {vectorOf(line)}).toScalar(), extreme);
      line[place] = NAN;
      EXPECT_TRUE(std::isnan(compute(ops::Reduce{kind}, {vectorOf(line)}).toScalar()));
    }
  }
}

TEST(CpuArithmetic, IntegerDivisionNeverTraps) {
  const std::vector operands{HostTensor::ofInts({7, INT64_MIN, -7}),
                             HostTensor::ofInts({0, -1, 2})};
  EXPECT_EQ(applied(Function::Quotient, operands).toInts(), (Ints{0, INT64_MIN, -3}));
  EXPECT_EQ(applied(Function::Remainder, operands).toInts(), (Ints{0, 0, -1}));
}

TEST(CpuArithmetic, LargeIntegersStayExact) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  const HostTensor values = HostTensor::ofInts({kLarge, 2});
  EXPECT_EQ(compute(ops::Reduce{}, {values}).toInts(), Ints{kLarge + 2});
  EXPECT_EQ(compute(ops::Resize{}, {values, {}, vectorOf<float>({2})}).toInts(),
            (Ints{kLarge, kLarge, 2, 2}));
}

TEST(CpuArithmetic, ResizedIntegersRoundAndSaturate) {
  const ops::Resize cubic{.mode = ops::Resize::Mode::Cubic};
  const HostTensor edge = vectorOf<uint8_t>({0, 0, 255, 255});
  // Before rounding, as ONNX Runtime gives for floats: 0, -9, -26.9, 57.8, 197.2, 281.9, 264, 255.
  EXPECT_EQ(compute(cubic, {edge, {}, vectorOf<float>({2})}).toInts(),
            (Ints{0, 0, 0, 58, 197, 255, 255, 255}));
}

TEST(CpuReference, GatherRefusesAnIndexOutOfRange) {
  const std::vector inputs{HostTensor::zeros(DType::Float32, {3}), HostTensor::ofInts({0, 3})};
  const std::vector outputs{HostTensor(DType::Float32, {2})};
  EXPECT_THAT([&] { cpu::evaluate(ops::Gather{}, inputs, outputs); },
              ThrowsMessage<std::exception>(HasSubstr("[-3, 3), found 3")));
}

TEST(ShapeRules, KeepWhatIsKnown) {
  const TensorInfo data = floats({2, 3, kUnknown, 10});
  const TensorInfo twoIntegers{DType::Int64, Shape{2}};
  EXPECT_EQ(infer(ops::Resize{}, {data, {}, scales({1, 1, 2, 0.7F})}).shape,
            (Shape{2, 3, kUnknown, 7}));
  EXPECT_EQ(infer(ops::Resize{.axes = {2, 3}}, {data, {}, {}, sizes({4, 5})}).shape,
            (Shape{2, 3, 4, 5}));
  EXPECT_EQ(infer(ops::Resize{.axes = {2, 3}}, {data, {}, {}, twoIntegers}).shape,
            (Shape{2, 3, kUnknown, kUnknown}));
  EXPECT_EQ(infer(ops::Pool{.kernel = {3, 3}}, {data}).shape, (Shape{2, 3, kUnknown, 8}));
  EXPECT_EQ(infer(ops::Reduce{}, {data, sizes({-2})}).shape, (Shape{2, 3, 1, 10}));
  EXPECT_EQ(infer(ops::Reduce{.keepDims = false}, {data, twoIntegers}).shape,
            (Shape{kUnknown, kUnknown}));
}

TEST(ShapeRules, SayWhatIsWrong) {
  const TensorInfo data = floats({4, 6});
  const std::tuple<Op, std::vector<TensorInfo>, std::string> cases[] = {
      {ops::Resize{}, {data}, "found neither"},
      {ops::Resize{}, {data, {}, scales({1, 2}), sizes({4, 12})}, "found both"},
      {ops::Resize{}, {data, {}, scales({2})}, "expected 2 scales, found 1"},
      {ops::Resize{}, {data, {}, scales({1, NAN})}, "positive scale"},
      {ops::Resize{}, {data, {}, scales({1, 1e30F})}, "resized size"},
      {ops::Resize{}, {data, {}, {}, sizes({4, -2})}, "resized size"},
      {ops::Resize{}, {floats({0}), {}, {}, sizes({3})}, "empty axis"},
      {ops::Resize{.axes = {1, -1}}, {data, {}, scales({1, 2})}, "twice"},
      {ops::Pool{.kernel = {2}}, {data}, "rank 3"},
      {ops::LayerNorm{}, {data, floats({4})}, "scale that broadcasts to [4,6], found [4]"},
      {ops::Softmax{}, {sizes({1})}, "floating-point"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT([&] { infer(std::get<0>(row), std::get<1>(row)); },
                ThrowsMessage<std::exception>(HasSubstr(std::get<2>(row))));
  }
}

}  // namespace
}  // namespace saker
