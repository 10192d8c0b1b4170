// References of running sums and of group normalisation.
#include <cmath>

#include "graph/ops/cumulative.hpp"
#include "graph/ops/group_norm.hpp"
#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

void cumulative(const ops::Cumulative& op, const Tensors& io) {
  const HostTensor& data = io.inputs[0];
  const AroundAxis split(data.shape(), ops::Cumulative::axisOf(data.rank(), io.inputs[1]));
  withWideType(data.type(), [&]<class T>(T) {
    const HostTensor result(dtypeOf<T>(), data.shape());
    store(data, result);
    T* values = result.values<T>().data();
    parallelFor(split.outer * split.inner, split.size, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        T total = op.product ? 1 : 0;
        for (int64_t k = 0; k < split.size; ++k) {
          T& value = values[split.offsetOf(line, op.reverse ? split.size - 1 - k : k)];
          const T next = op.product ? wrappingProduct(total, value) : wrappingSum(total, value);
          value = op.exclusive ? total : next;
          total = next;
        }
      }
    });
    store(result, io.output());
  });
}

template <class T>
void normalizeGroup(const T* x, const T* scale, const T* bias, int64_t channels, int64_t pixels,
                    float epsilon, T* y) {
  const int64_t count = channels * pixels;
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += x[i];
  const double mean = sum / static_cast<double>(count);
  double squares = 0;
#pragma omp simd reduction(+ : squares)
  for (int64_t i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const double factor = 1 / std::sqrt(squares / static_cast<double>(count) + epsilon);
  for (int64_t c = 0; c < channels; ++c, x += pixels, y += pixels) {
#pragma omp simd
    for (int64_t i = 0; i < pixels; ++i) {
      y[i] = static_cast<T>((x[i] - mean) * factor * scale[c] + bias[c]);
    }
  }
}

void groupNorm(const ops::GroupNorm& op, const Tensors& io) {
  const AroundAxis split(io.output().shape(), 1);
  const int64_t groups = op.groupCount(split.size);
  const int64_t channels = split.size / groups;
  const int64_t perGroup = channels * split.inner;
  withFloatType(io.output().type(), [&]<class T>(T) {
    parallelFor(split.outer * groups, 3 * perGroup, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        const int64_t channel = group % groups * channels;
        normalizeGroup(&io.inputs[0].values<T>()[group * perGroup],
                       &io.inputs[1].values<T>()[channel], &io.inputs[2].values<T>()[channel],
                       channels, split.inner, op.epsilon,
                       &io.output().values<T>()[group * perGroup]);
      }
    });
  });
}

}  // namespace

void addStatisticsReferences(ReferenceTable& table) {
  table.add(cumulative);
  table.add(groupNorm);
}

}  // namespace saker::cpu
