// References of the ops that rank elements or pick some of them.
#include "graph/ops/selection.hpp"

#include <algorithm>
#include <cmath>

#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/boxes.hpp"
#include "reference/reference.hpp"
#include "sliding_window.hpp"

namespace saker::cpu {
namespace {

template <class T>
bool ranksBelow(T x, T y) {
  return x < y || (x == x && y != y);  // NOLINT(misc-redundant-expression): NaN ranks highest
}

template <class T>
bool isBetter(bool largest, T x, T y) {
  return largest ? ranksBelow(y, x) : ranksBelow(x, y);
}

// Fills an Int64 output with `values` and then zeros.
void writePadded(const Ints& values, const HostTensor& output) {
  const std::span<int64_t> all = output.values<int64_t>();
  std::fill(std::ranges::copy(values, all.begin()).out, all.end(), 0);
}

void topK(const ops::TopK& op, const Tensors& io) {
  const int axis = normalizeAxis(op.axis, io.output().rank());
  const AroundAxis from(io.inputs[0].shape(), axis);
  const AroundAxis to(io.output().shape(), axis);
  const std::span<int64_t> indices = io.output(1).values<int64_t>();
  withWideType(io.output().type(), [&]<class T>(T) {
    const HostTensor data = io.inputs[0].converted(dtypeOf<T>());
    const HostTensor result(data.type(), io.output().shape());
    const std::span<T> values = data.values<T>();
    const std::span<T> best = result.values<T>();
    using Entry = std::pair<T, int64_t>;
    const auto comesFirst = [&](const Entry& a, const Entry& b) {
      return isBetter(op.largest, a.first, b.first) ||
             (!isBetter(op.largest, b.first, a.first) && a.second < b.second);
    };
    parallelFor(from.outer * from.inner, 4 * from.size, [&](int64_t begin, int64_t end) {
      std::vector<Entry> entries(from.size);
      for (int64_t line = begin; line < end; ++line) {
        for (int64_t k = 0; k < from.size; ++k) entries[k] = {values[from.offsetOf(line, k)], k};
        std::partial_sort(entries.begin(), entries.begin() + to.size, entries.end(), comesFirst);
        for (int64_t k = 0; k < to.size; ++k) {
          std::tie(best[to.offsetOf(line, k)], indices[to.offsetOf(line, k)]) = entries[k];
        }
      }
    });
    store(result, io.output());
  });
}

void argReduce(const ops::ArgReduce& op, const Tensors& io) {
  const AroundAxis split(io.inputs[0].shape(), normalizeAxis(op.axis, io.inputs[0].rank()));
  const std::span<int64_t> indices = io.output().values<int64_t>();
  withWideType(io.inputs[0].type(), [&]<class T>(T) {
    const HostTensor data = io.inputs[0].converted(dtypeOf<T>());
    parallelFor(std::ssize(indices), split.size, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const T* values = &data.values<T>()[split.offsetOf(line, 0)];
        int64_t best = 0;
        for (int64_t k = 1; k < split.size; ++k) {
          const T next = values[k * split.inner];
          const T held = values[best * split.inner];
          if (op.lastIndex ? !isBetter(op.largest, held, next) : isBetter(op.largest, next, held)) {
            best = k;
          }
        }
        indices[line] = best;
      }
    });
  });
}

int64_t columnMajorOffset(int64_t rowMajor, const Shape& sizes) {
  int64_t offset = 0;
  for (size_t axis = sizes.size(); axis-- > 0; rowMajor /= sizes[axis]) {
    offset = offset * sizes[axis] + rowMajor % sizes[axis];
  }
  return offset;
}

void poolIndices(const ops::PoolIndices& op, const Tensors& io) {
  const WindowGeometry geometry = op.pool.geometry(io.inputs[0].shape());
  const SlidingWindow window(geometry);
  const std::vector<double> data = io.inputs[0].toDoubles();
  const std::span<int64_t> indices = io.output().values<int64_t>();
  parallelFor(std::ssize(indices), window.taps(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t plane = i / window.outputPixels() * window.inputPixels();
      int64_t best = -1;
      window.forEachTap(i % window.outputPixels(), [&](int64_t pixel, int64_t /*tap*/) {
        if (best < 0 || ranksBelow(data[plane + best], data[plane + pixel])) best = pixel;
      });
      if (op.columnMajor && best >= 0) best = columnMajorOffset(best, geometry.input);
      indices[i] = plane + std::max<int64_t>(best, 0);
    }
  });
}

void nonZero(const ops::NonZero& /*op*/, const Tensors& io) {
  const HostTensor data = io.inputs[0].converted(DType::Bool);
  const std::span<bool> isSet = data.values<bool>();
  const std::span<int64_t> coordinates = io.output().values<int64_t>();
  std::ranges::fill(coordinates, 0);
  int64_t count = 0;
  for (int64_t element = 0; element < data.count(); ++element) {
    if (!isSet[element]) continue;
    int64_t rest = element;
    for (int axis = data.rank(); axis-- > 0; rest /= data.shape()[axis]) {
      coordinates[axis * data.count() + count] = rest % data.shape()[axis];
    }
    ++count;
  }
  writePadded({count}, io.output(1));
}

Box boxAt(const float* v, bool centered) {
  if (centered) return Box::around(v[0], v[1], v[2], v[3]);
  return {std::min(v[1], v[3]), std::min(v[0], v[2]), std::max(v[1], v[3]), std::max(v[0], v[2])};
}

void nonMaxSuppression(const ops::NonMaxSuppression& op, const Tensors& io) {
  const Shape& shape = io.inputs[1].shape();
  const int64_t count = shape[2];
  const int64_t given = io.has(5) ? std::min(io.inputs[5].toInts()[0], count) : count;
  const auto limits = ops::NonMaxSuppression::limits(count, io.input(2), io.input(3), io.input(4));
  const std::span<float> boxes = io.inputs[0].values<float>();
  const std::span<float> scores = io.inputs[1].values<float>();

  std::vector<Candidates> kept(limits.perClass > 0 ? shape[0] * shape[1] : 0);
  parallelFor(std::ssize(kept), 16 * count, [&](int64_t begin, int64_t end) {
    for (int64_t list = begin; list < end; ++list) {
      Candidates candidates;
      for (int64_t i = 0; i < given; ++i) {
        const float score = scores[list * count + i];
        if (limits.scoreThreshold && !(score > *limits.scoreThreshold)) continue;
        candidates.push_back({std::isnan(score) ? INFINITY : score, 0, i,
                              boxAt(&boxes[4 * (list / shape[1] * count + i)], op.centered)});
      }
      keepBest(candidates, SIZE_MAX);
      kept[list] = suppress(candidates, limits.iouThreshold, 0, limits.perClass);
    }
  });
  Ints rows;
  for (int64_t list = 0; list < std::ssize(kept); ++list) {
    for (const Candidate& each : kept[list]) {
      rows.insert(rows.end(), {list / shape[1], list % shape[1], each.index});
    }
  }
  writePadded(rows, io.output());
  writePadded({std::ssize(rows) / 3}, io.output(1));
}

// The numbers of equal slices, in rising order of the slices and then of the numbers.
std::vector<Ints> equalSlices(const HostTensor& input) {
  std::vector<Ints> groups;
  withWideType(input.type(), [&]<class T>(T) {
    const HostTensor data = input.converted(dtypeOf<T>());
    const int64_t length = elementCount(data.shape(), 1, data.rank());
    const auto isBelow = [&](int64_t a, int64_t b) {
      return std::ranges::lexicographical_compare(data.values<T>().subspan(a * length, length),
                                                  data.values<T>().subspan(b * length, length),
                                                  ranksBelow<T>);
    };
    std::map<int64_t, Ints, decltype(isBelow)> byFirst(isBelow);
    for (int64_t slice = 0; slice < data.shape()[0]; ++slice) byFirst[slice].push_back(slice);
    for (auto& [first, group] : byFirst) groups.push_back(std::move(group));
  });
  return groups;
}

void unique(const ops::Unique& op, const Tensors& io) {
  std::vector<Ints> groups = equalSlices(io.inputs[0]);
  if (!op.sorted) std::ranges::sort(groups);
  Ints firsts;
  Ints sizes;
  for (const Ints& group : groups) {
    for (const int64_t slice : group) io.output(1).values<int64_t>()[slice] = std::ssize(firsts);
    firsts.push_back(group.front());
    sizes.push_back(std::ssize(group));
  }
  writePadded(firsts, io.output(0));
  writePadded(sizes, io.output(2));
  writePadded({std::ssize(groups)}, io.output(3));
}

}  // namespace

void addSelectionReferences(ReferenceTable& table) {
  table.add(topK);
  table.add(argReduce);
  table.add(poolIndices);
  table.add(nonZero);
  table.add(nonMaxSuppression);
  table.add(unique);
}

}  // namespace saker::cpu
