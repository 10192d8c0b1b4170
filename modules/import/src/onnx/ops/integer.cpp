// Converters of the convolutions and products of 8-bit integers, which dynamic quantisation writes.
//
// The kernels sum x * w for signed weights, with no zero points, and pad with 0. The rest is
//   sum (x - a) * (w - b)  =  sum x * w  -  b * sum x  -  a * sum (w - b)
// with each sum over the taps that lie inside the image.
#include <algorithm>
#include <functional>

#include "graph/ops/quantized.hpp"
#include "onnx/ops/expansions.hpp"
#include "onnx/ops/window.hpp"

namespace saker::onnx {
namespace {

// Float32 holds 255 times this exactly.
constexpr int64_t kMostExactWeight = (1 << 24) / 255;

struct Filters {
  HostTensor weights;  // Int8 [M,C,...]
  Ints zeroPoints;     // of each filter

  int64_t count() const { return weights.shape()[0]; }
  int64_t channels() const { return weights.shape()[1]; }
  int64_t taps() const { return weights.count() / count() / channels(); }
  // Those of the channels [first, end).
  std::span<const int8_t> part(int64_t filter, int64_t first, int64_t end) const {
    return weights.values<const int8_t>().subspan((filter * channels() + first) * taps(),
                                                  (end - first) * taps());
  }

  // Nothing unless the kernels can take them.
  static std::optional<Filters> of(const HostTensor& given, const Value& zeroPoint) {
    if (!given || !isEightBit(given.type()) || given.count() == 0 ||
        given.count() / given.shape()[0] > kMostExactWeight) {
      return {};
    }
    Filters filters{given, Ints(given.shape()[0])};
    if (zeroPoint) {
      if (!zeroPoint.constant() || zeroPoint.type() != given.type()) return {};
      const Ints listed = zeroPoint.constant().toInts();
      if (listed.size() != 1 && listed.size() != filters.zeroPoints.size()) return {};
      filters.zeroPoints = listed.size() == 1 ? Ints(filters.count(), listed[0]) : listed;
    }
    if (given.type() == DType::Int8) return filters;
    filters.weights = HostTensor(DType::Int8, given.shape());
    std::ranges::transform(given.values<uint8_t>(), filters.weights.values<int8_t>().begin(),
                           [](uint8_t weight) { return static_cast<int8_t>(weight - 128); });
    for (int64_t& zero : filters.zeroPoints) zero -= 128;
    return filters;
  }

  // Whether float32 holds every sum over so many channels at a time.
  bool areExactIn(int64_t length) const {
    for (int64_t filter = 0; filter < count(); ++filter) {
      for (int64_t first = 0; first < channels(); first += length) {
        int32_t positive = 0;
        int32_t all = 0;
        for (const int8_t weight : part(filter, first, std::min(first + length, channels()))) {
          positive += std::max<int8_t>(weight, 0);
          all += weight;
        }
        if (std::max(positive, positive - all) > kMostExactWeight) return false;
      }
    }
    return true;
  }

  // The sums of w - b over the channels, as [M,1,...].
  HostTensor sumsByTap() const {
    Shape shape = weights.shape();
    shape[1] = 1;
    const int64_t length = taps();
    std::vector<float> sums(count() * length);
    for (int64_t filter = 0; filter < count(); ++filter) {
      const std::span own = part(filter, 0, channels());
      for (int64_t tap = 0; tap < length; ++tap) {
        int64_t sum = -zeroPoints[filter] * channels();
        for (int64_t i = tap; i < std::ssize(own); i += length) sum += own[i];
        sums[filter * length + tap] = static_cast<float>(sum);
      }
    }
    return HostTensor::of(shape, sums);
  }
};

// Takes the channels in as few parts as keep each one's sum exact. Undefined if there are none.
template <class Sum>
Value sumInParts(const Filters& filters, int64_t groups, const Value& x, const Sum& sum) {
  constexpr int64_t kAlignment = 32;
  const Value weights = x.make(filters.weights);
  int64_t length = filters.channels();
  while (!filters.areExactIn(length)) {
    if (groups > 1 || length <= kAlignment) return {};
    length = (length + 2 * kAlignment - 1) / (2 * kAlignment) * kAlignment;
  }
  if (length == filters.channels()) return sum(x, weights);
  Value total;
  for (int64_t first = 0; first < filters.channels(); first += length) {
    const int64_t end = first + length < filters.channels() ? first + length : kToEnd;
    const Value part = sum(x.slice(1, first, end), weights.slice(1, first, end));
    total = total ? total + part : part;
  }
  return total;
}

// As Int32, with the filters along `axis` of what `shaped` makes of each of the op's results.
template <class Shaped>
Value exactSums(const ops::IntegerConv& op, const Filters& filters, const Value& x,
                const Value& zeroPoint, int64_t axis, const Shaped& shaped) {
  const auto sum = [&](const Value& data, const Value& weights) {
    return shaped(emit(op, {data, weights})).cast(DType::Int32);
  };
  Value total = sumInParts(filters, op.groups, x, sum);
  if (!total) return total;
  const auto perFilter = [&](const Value& vector) {
    return vector.cast(DType::Int32).along(axis, total);
  };
  if (filters.zeroPoints != Ints(filters.count())) {
    Shape ones = filters.weights.shape();
    if (op.groups == 1) ones[0] = 1;
    const Value ofData = sum(x, x.make(HostTensor::scalar(DType::Int8, 1)).expand({x.ints(ones)}));
    total = total - ofData * perFilter(x.ints(filters.zeroPoints));
  }
  if (!zeroPoint) return total;
  const Value byTap = x.make(filters.sumsByTap());
  const auto isZero = [](const Ints& pads) { return pads == Ints(pads.size()); };
  const Window& window = op.window;
  const bool pads =
      window.autoPad != AutoPad::Explicit || !isZero(window.padsBegin) || !isZero(window.padsEnd);
  const Value ofWeights =
      pads ? emit(ops::Conv{window}, {byTap.scalar(1).expand({1, 1, x.shape(2)}), byTap})
                 .cast(DType::Int32)
           : perFilter(byTap.reduce(ops::Reduce::Kind::Sum, {byTap.axesFrom(1)}, false));
  return total - zeroPoint.cast(DType::Int32) * ofWeights;
}

// What the kernels do not take is summed in float64, which is exact too.
Value sumsInFloat64(const Op& op, const Value& x, const Value& zeroPoint, const Value& weights,
                    const Value& weightsZeroPoint) {
  return emit(op, {withoutZeroPoint(x, zeroPoint, DType::Float64),
                   withoutZeroPoint(weights, weightsZeroPoint, DType::Float64)})
      .cast(DType::Int32);
}

Results convInteger(const Call& node) {
  const ops::Conv op = convolutionOf(node);
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Value zeroPoint = node.optional(2) ? node.input(2).reshape({}) : Value();
  const int rank = weights.knownRank().value_or(0);
  const auto filters = Filters::of(rank > 2 ? weights.constant() : HostTensor(), node.optional(3));
  if (filters && isEightBit(x.type())) {
    if (const Value sums =
            exactSums({op.window, op.groups}, *filters, x, zeroPoint, 1 - rank, std::identity())) {
      return sums;
    }
  }
  return sumsInFloat64(op, x, zeroPoint, weights, spreadAlong(node.optional(3), 0, weights));
}

Value integerProduct(const QuantizedOperand& left, const QuantizedOperand& right) {
  const Value& x = left.integers;
  const Value zeroPoint = perRow(left.zeroPoint);
  if (const HostTensor matrix = right.integers.constant();
      matrix && matrix.rank() == 2 && isEightBit(x.type())) {
    const Shape shape{matrix.shape()[1], matrix.shape()[0], 1, 1};
    if (const auto filters =
            Filters::of(matrix.transposed({1, 0}).reshaped(shape), right.zeroPoint)) {
      const auto asRows = [&](const Value& sums) {
        return sums.reshape({x.shape(0, -1), sums.size(1)});
      };
      const Value rows = x.reshape({-1, x.size(-1), 1, 1});
      return exactSums({.isProduct = true}, *filters, rows, zeroPoint, -1, asRows);
    }
  }
  return sumsInFloat64(ops::MatMul{}, x, zeroPoint, right.integers, right.zeroPoint);
}

Results matMulInteger(const Call& node) {
  return integerProduct({node.input(0), {}, node.optional(2)},
                        {node.input(1), {}, node.optional(3)});
}

Results matMulIntegerToFloat(const Call& node) {
  const Value y = productOf({node.input(0), node.input(2), node.optional(4)},
                            {node.input(1), node.input(3), node.optional(5)});
  return node.optional(6) ? y + node.input(6) : y;
}

Results dynamicQuantizeMatMul(const Call& node) {
  const Value y = productOf(quantizedByItsRange(node.input(0)),
                            {node.input(1), node.input(2), node.optional(3)});
  return node.optional(4) ? y + node.input(4) : y;
}

constexpr std::string_view kWithConstants =
    "INT8 steps if the weights and their zero points are constant; else float64 on the CPU.";

constexpr OpRow kIntegerRows[] = {
    {"ConvInteger", 10, convInteger, kWithConstants},
    {"MatMulInteger", 10, matMulInteger, kWithConstants},
    {"com.microsoft.DynamicQuantizeMatMul", 1, dynamicQuantizeMatMul, kWithConstants},
    {"com.microsoft.MatMulIntegerToFloat", 1, matMulIntegerToFloat, kWithConstants},
};

}  // namespace

Value productOf(const QuantizedOperand& left, const QuantizedOperand& right) {
  return integerProduct(left, right).cast(DType::Float32) * (perRow(left.scale) * right.scale);
}

OpRows integerOps() { return kIntegerRows; }

}  // namespace saker::onnx
