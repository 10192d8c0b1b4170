// References of reductions, softmax and layer normalisation.
#include "graph/ops/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"
#include "softmax_row.hpp"

namespace saker::cpu {
namespace {

using Kind = ops::Reduce::Kind;

// Neighbouring columns are worked on together, so that reads are contiguous.
constexpr int64_t kStripWidth = 256;

// Calls `visit(slab, first column, width)` for strips that cover the outer and inner axes.
template <class Visit>
void forEachStrip(const AroundAxis& split, const Visit& visit) {
  const int64_t strips = ceilDiv(split.inner, kStripWidth);
  const int64_t cost = split.size * std::min(split.inner, kStripWidth);
  parallelFor(split.outer * strips, cost, [&](int64_t begin, int64_t end) {
    for (int64_t strip = begin; strip < end; ++strip) {
      const int64_t column = strip % strips * kStripWidth;
      visit(strip / strips, column, std::min(kStripWidth, split.inner - column));
    }
  });
}

template <class T, class Wide, class Combine>
void combineAlong(const T* data, const AroundAxis& split, Wide neutral, Combine combine,
                  Wide* result) {
  forEachStrip(split, [&](int64_t slab, int64_t column, int64_t width) {
    const T* values = data + slab * split.size * split.inner + column;
    Wide* totals = result + slab * split.inner + column;
    if (split.inner == 1) {
      *totals = std::accumulate(values, values + split.size, neutral, combine);
      return;
    }
    std::fill_n(totals, width, neutral);
    for (int64_t k = 0; k < split.size; ++k, values += split.inner) {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) totals[i] = combine(totals[i], values[i]);
    }
  });
}

// Of contiguous values. Dynamic quantisation takes both of every layer's input.
template <bool largest>
SAKER_WIDE_VECTORS float extremeOf(const float* values, int64_t count) {
  // As integers in the floats' order, which compare in a cycle, and have the NaNs at both ends.
  const auto ordered = [](int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); };
  int32_t least = ordered(std::bit_cast<int32_t>(INFINITY));
  int32_t most = ordered(std::bit_cast<int32_t>(-INFINITY));
#pragma omp simd reduction(min : least) reduction(max : most)
  for (int64_t i = 0; i < count; ++i) {
    const int32_t key = ordered(std::bit_cast<int32_t>(values[i]));
    least = key < least ? key : least;
    most = key > most ? key : most;
  }
  const auto low = std::bit_cast<float>(ordered(least));
  const auto high = std::bit_cast<float>(ordered(most));
  return std::isunordered(low, high) ? NAN : (largest ? high : low);
}

// A long line goes in pieces, which threads share.
template <bool largest>
float extremeOfLine(const float* values, int64_t count) {
  constexpr int64_t kPiece = 4096;
  if (count <= kPiece) return extremeOf<largest>(values, count);
  std::vector<float> extremes(ceilDiv(count, kPiece));
  parallelFor(std::ssize(extremes), kPiece, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      extremes[i] = extremeOf<largest>(values + i * kPiece, std::min(kPiece, count - i * kPiece));
    }
  });
  return extremeOf<largest>(extremes.data(), std::ssize(extremes));
}

// `original` is the type whose limits stand for the largest and smallest of no elements.
template <class T, class Wide>
void reduceAlong(Kind kind, DType original, const T* data, const AroundAxis& split, Wide* result) {
  const auto [smallest, largest] = withType(original, []<class Original>(Original) {
    return std::pair(castValue<Wide>(smallestValue<Original>()),
                     castValue<Wide>(largestValue<Original>()));
  });
  if constexpr (std::is_same_v<T, float>) {
    if (split.inner == 1 && (kind == Kind::Max || kind == Kind::Min)) {
      const auto extreme = kind == Kind::Max ? &extremeOfLine<true> : &extremeOfLine<false>;
      forEachStrip(split, [&](int64_t line, int64_t /*column*/, int64_t /*width*/) {
        result[line] = extreme(data + line * split.size, split.size);
      });
      return;
    }
  }
  if (kind == Kind::Max) {
    combineAlong(
        data, split, smallest, [](Wide x, Wide y) { return largerOrNan(x, y); }, result);
  } else if (kind == Kind::Min) {
    combineAlong(
        data, split, largest, [](Wide x, Wide y) { return smallerOrNan(x, y); }, result);
  } else if (kind == Kind::Product) {
    combineAlong(data, split, Wide{1}, std::multiplies<Wide>(), result);
  } else {
    combineAlong(data, split, Wide{0}, std::plus<Wide>(), result);
  }
}

// Reduces the axes [first, end) to size 1.
template <class Wide>
HostTensor reduceAxes(Kind kind, DType original, const HostTensor& data, int first, int end) {
  Shape shape = data.shape();
  const AroundAxis split(shape, first, end);
  std::fill(shape.begin() + first, shape.begin() + end, 1);
  HostTensor result(dtypeOf<Wide>(), shape);
  Wide* totals = result.values<Wide>().data();
  if constexpr (std::is_floating_point_v<Wide>) {
    if (data.type() == DType::Float32) {
      reduceAlong(kind, original, data.values<float>().data(), split, totals);
      return result;
    }
  }
  reduceAlong(kind, original, data.converted(result.type()).values<Wide>().data(), split, totals);
  return result;
}

void reduce(const ops::Reduce& op, const Tensors& io) {
  const HostTensor& input = io.inputs[0];
  const std::vector<bool> reduced = ops::Reduce::reducedAxes(input.rank(), io.input(1));
  withWideType(input.type(), [&]<class Wide>(Wide) {
    HostTensor data = input;
    for (int end = input.rank(); end > 0; --end) {
      int first = end;
      while (first > 0 && reduced[first - 1]) --first;
      if (first < end) data = reduceAxes<Wide>(op.kind, input.type(), data, first, end);
      end = first;
    }
    const int64_t terms = input.count() / data.count();
    if (op.kind == Kind::Mean && terms != 1 && (terms > 0 || isFloat(input.type()))) {
      for (Wide& total : data.values<Wide>()) total /= static_cast<Wide>(terms);
    }
    store(data, io.output());
  });
}

void softmax(const ops::Softmax& op, const Tensors& io) {
  const HostTensor& data = io.inputs[0];
  const AroundAxis split(data.shape(), normalizeAxis(op.axis, data.rank()));
  withFloatType(data.type(), [&]<class T>(T) {
    const T* x = data.values<T>().data();
    T* y = io.output().values<T>().data();
    parallelFor(split.outer * split.inner, 4 * split.size, [&](int64_t begin, int64_t end) {
      std::vector<T> column(split.inner > 1 ? split.size : 0);
      for (int64_t row = begin; row < end; ++row) {
        const int64_t start = split.offsetOf(row, 0);
        if (split.inner == 1) {
          softmaxOfRow(x + start, y + start, split.size, op.logarithm);
          continue;
        }
        for (int64_t k = 0; k < split.size; ++k) column[k] = x[start + k * split.inner];
        softmaxOfRow(column.data(), column.data(), split.size, op.logarithm);
        for (int64_t k = 0; k < split.size; ++k) y[start + k * split.inner] = column[k];
      }
    });
  });
}

// An operand that broadcasts to the data, as rows. One row serves for all if they are alike.
template <class T>
class BroadcastRows {
 public:
  BroadcastRows(const HostTensor& operand, const Shape& data, int axis) {
    if (!operand) return;
    Shape shape = data;
    const int ownLeadingAxes = std::max(axis - (rankOf(data) - operand.rank()), 0);
    if (elementCount(operand.shape(), 0, ownLeadingAxes) == 1) {
      std::fill_n(shape.begin(), axis, 1);
    } else {
      pitch_ = elementCount(data, axis, rankOf(data));
    }
    values_ = operand;
    if (operand.count() == elementCount(shape)) return;
    values_ = HostTensor(operand.type(), shape);
    ElementLoop::copy(operand.layout(), values_.layout()).run(operand.data(), values_.data());
  }

  // Null if the operand is left out.
  const T* row(int64_t index) const {
    return static_cast<const T*>(values_.data()) + index * pitch_;
  }

 private:
  HostTensor values_;
  int64_t pitch_ = 0;
};

template <class T>
SAKER_WIDE_VECTORS void normalizeRow(const ops::LayerNorm& op, const T* x, const T* scale,
                                     const T* bias, T* y, int64_t size) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < size; ++i) sum += x[i];
  const double mean = op.subtractMean ? sum / static_cast<double>(size) : 0;
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int64_t i = 0; i < size; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double factor = 1 / std::sqrt(squares / static_cast<double>(size) + op.epsilon);
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) y[i] = static_cast<T>((x[i] - mean) * factor);
  if (scale != nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) y[i] *= scale[i];
  }
  if (bias != nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) y[i] += bias[i];
  }
}

template <class T>
void layerNormAs(const ops::LayerNorm& op, const Tensors& io) {
  const Shape& shape = io.inputs[0].shape();
  const int axis = normalizeAxis(op.axis, rankOf(shape));
  const AroundAxis split(shape, axis, rankOf(shape));
  const BroadcastRows<T> scale(io.input(1), shape, axis);
  const BroadcastRows<T> bias(io.input(2), shape, axis);
  const BroadcastRows<T> residual(io.input(3), shape, axis);
  const T* data = io.inputs[0].values<T>().data();
  T* output = io.output().values<T>().data();
  T* sums = io.outputs.size() > 1 && io.output(1) ? io.output(1).values<T>().data() : output;
  parallelFor(split.outer, 4 * split.size, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* x = data + row * split.size;
      T* sum = sums + row * split.size;
      if (const T* added = residual.row(row)) {
#pragma omp simd
        for (int64_t i = 0; i < split.size; ++i) sum[i] = x[i] + added[i];
        x = sum;
      } else if (sums != output) {
        std::copy_n(x, split.size, sum);
      }
      normalizeRow(op, x, scale.row(row), bias.row(row), output + row * split.size, split.size);
    }
  });
}

void layerNorm(const ops::LayerNorm& op, const Tensors& io) {
  withFloatType(io.inputs[0].type(), [&]<class T>(T) { layerNormAs<T>(op, io); });
}

}  // namespace

void addReductionReferences(ReferenceTable& table) {
  table.add(reduce);
  table.add(softmax);
  table.add(layerNorm);
}

}  // namespace saker::cpu
