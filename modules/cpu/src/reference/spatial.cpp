// References of pooling and resizing.
#include "graph/ops/spatial.hpp"

#include <cmath>

#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"
#include "sliding_window.hpp"

namespace saker::cpu {
namespace {

template <class T>
T poolWindow(const ops::Pool& op, const SlidingWindow& window, const T* plane, int64_t position) {
  T largest = smallestValue<T>();
  T sum = 0;
  int64_t count = 0;
  window.forEachTap(position, [&](int64_t pixel, int64_t /*tap*/) {
    largest = largerOrNan(largest, plane[pixel]);
    sum += plane[pixel];
    ++count;
  });
  if (op.kind == ops::Pool::Kind::Max) return largest;
  if (op.countPadding) count = window.paddedTaps(position);
  return sum / static_cast<T>(std::max<int64_t>(count, 1));
}

void pool(const ops::Pool& op, const Tensors& io) {
  const SlidingWindow window(op.geometry(io.inputs[0].shape()));
  withWideType(io.inputs[0].type(), [&]<class T>(T) {
    const HostTensor data = io.inputs[0].converted(dtypeOf<T>());
    const HostTensor result(data.type(), io.output().shape());
    const T* planes = data.values<T>().data();
    const std::span<T> pooled = result.values<T>();
    parallelFor(result.count(), window.taps(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const T* plane = planes + i / window.outputPixels() * window.inputPixels();
        pooled[i] = poolWindow(op, window, plane, i % window.outputPixels());
      }
    });
    store(result, io.output());
  });
}

// Output `index` along the axis: `inner` elements, from the same of the input's `slab`.
template <class T>
void resampleRow(const ops::Resize::AxisTaps& taps, int64_t index, const T* slab, int64_t inner,
                 T outside, T* row) {
  const int32_t* sources = &taps.indices[index * taps.tapsPerOutput];
  const float* weights = &taps.weights[index * taps.tapsPerOutput];
  if (sources[0] < 0) {
    std::fill_n(row, inner, outside);
  } else if (taps.tapsPerOutput == 1) {
    std::copy_n(slab + sources[0] * inner, inner, row);
  } else if constexpr (std::is_floating_point_v<T>) {
    const T* first = slab + sources[0] * inner;
    const T* second = slab + sources[1] * inner;
#pragma omp simd
    for (int64_t i = 0; i < inner; ++i) row[i] = weights[0] * first[i] + weights[1] * second[i];
    for (int tap = 2; tap < taps.tapsPerOutput; ++tap) {
      const T* source = slab + sources[tap] * inner;
#pragma omp simd
      for (int64_t i = 0; i < inner; ++i) row[i] += weights[tap] * source[i];
    }
  }
}

// One axis after the other. The fastest goes first: its rows are the shortest, and when a tensor is
// enlarged the first pass has the fewest.
template <class T>
void resizeAs(const ops::Resize& op, const Tensors& io, const HostTensor& result) {
  HostTensor data = io.inputs[0].converted(result.type());
  const auto axes = op.taps(data.shape(), io.input(1), io.input(2), io.input(3));
  if (axes.empty()) store(data, result);
  for (size_t pass = axes.size(); pass-- > 0;) {
    const ops::Resize::AxisTaps& taps = axes[pass];
    Shape shape = data.shape();
    const AroundAxis split(shape, taps.axis);
    const int64_t size = shape[taps.axis] = result.shape()[taps.axis];
    const HostTensor resized = pass == 0 ? result : HostTensor(data.type(), shape);
    const T* from = data.values<T>().data();
    T* to = resized.values<T>().data();
    const auto outside = castValue<T>(op.extrapolationValue);
    parallelFor(split.outer * size, split.inner * taps.tapsPerOutput,
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    resampleRow(taps, row % size, from + row / size * split.size * split.inner,
                                split.inner, outside, to + row * split.inner);
                  }
                });
    data = resized;
  }
}

void roundToRangeOf(DType type, const HostTensor& values) {
  withType(type, [&]<class T>(T) {
    for (double& value : values.values<double>()) {
      value = std::clamp(std::nearbyint(value), static_cast<double>(smallestValue<T>()),
                         static_cast<double>(largestValue<T>()));
    }
  });
}

void resize(const ops::Resize& op, const Tensors& io) {
  const HostTensor& output = io.output();
  if (isFloat(output.type())) {
    return withFloatType(output.type(), [&]<class T>(T) { resizeAs<T>(op, io, output); });
  }
  const bool blends = op.mode != ops::Resize::Mode::Nearest;
  const HostTensor result(blends ? DType::Float64 : DType::Int64, output.shape());
  if (blends) {
    resizeAs<double>(op, io, result);
    roundToRangeOf(output.type(), result);
  } else {
    resizeAs<int64_t>(op, io, result);
  }
  store(result, output);
}

}  // namespace

void addSpatialReferences(ReferenceTable& table) {
  table.add(pool);
  table.add(resize);
}

}  // namespace saker::cpu
