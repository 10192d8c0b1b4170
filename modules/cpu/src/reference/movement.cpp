// References of the ops that move elements and do no arithmetic on them.
#include "graph/ops/movement.hpp"

#include <algorithm>
#include <cstring>

#include "graph/ops/views.hpp"
#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

std::byte* elementAt(const HostTensor& tensor, int64_t offset) {
  return static_cast<std::byte*>(tensor.data()) +
         offset * static_cast<int64_t>(sizeOf(tensor.type()));
}

void view(const Op& op, const Tensors& io) {
  std::vector<TensorInfo> infos(io.inputs.size());
  std::vector<const TensorInfo*> present(io.inputs.size());
  for (size_t i = 0; i < io.inputs.size(); ++i) {
    if (io.has(i)) present[i] = &(infos[i] = TensorInfo::of(io.inputs[i]));
  }
  std::vector<Shape> shapes;
  shapes.reserve(io.outputs.size());
  for (const HostTensor& output : io.outputs) shapes.push_back(output.shape());

  const HostTensor& data = io.inputs[0];
  const std::vector<SubView> views = *viewsOf(op, data.layout(), Inference(present, {}), shapes);
  for (size_t i = 0; i < views.size(); ++i) {
    const HostTensor& output = io.output(i);
    if (output.count() == 0) continue;
    copyElements(elementAt(data, views[i].offset), views[i].layout, output.data(), output.layout());
  }
}

void concat(const ops::Concat& op, const Tensors& io) {
  const HostTensor& output = io.output();
  const int axis = normalizeAxis(op.axis, output.rank());
  Layout slot = output.layout();
  int64_t start = 0;
  for (const HostTensor& part : io.inputs) {
    if (part.count() == 0) continue;
    slot.shape = part.shape();
    copyElements(part.data(), part.layout(), elementAt(output, start * slot.strides[axis]), slot);
    start += part.shape()[axis];
  }
}

void copy(const ops::Copy& /*op*/, const Tensors& io) {
  for (size_t i = 0; i < io.outputs.size(); ++i) store(io.inputs[i], io.output(i));
}

// Output positions that take consecutive input positions, or that are all filled.
struct PickedRun {
  int64_t source;  // negative for the filler
  int64_t destination;
  int64_t length;
};

std::vector<PickedRun> runsOf(const Ints& picks) {
  std::vector<PickedRun> runs;
  for (int64_t i = 0; i < std::ssize(picks); ++i) {
    if (i > 0 && picks[i] == (picks[i - 1] < 0 ? picks[i - 1] : picks[i - 1] + 1)) {
      ++runs.back().length;
    } else {
      runs.push_back({picks[i], i, 1});
    }
  }
  return runs;
}

// Output position i along `axis` is input position picks[i], or `filler` where that is negative.
void pickAlong(const HostTensor& data, int axis, const Ints& picks, const HostTensor& filler,
               const HostTensor& output) {
  const AroundAxis split(data.shape(), axis);
  const std::vector<PickedRun> runs = runsOf(picks);
  const int64_t runCount = std::ssize(runs);
  const int64_t rowBytes = split.inner * static_cast<int64_t>(sizeOf(data.type()));
  const Walk filling(Layout{data.type(), {output.count()}, {0}}, {0});
  const auto* from = static_cast<const std::byte*>(data.data());
  auto* to = static_cast<std::byte*>(output.data());
  const int64_t items = split.outer * runCount;
  parallelFor(items, output.count() / items, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t slab = item / runCount;
      const PickedRun& run = runs[item % runCount];
      std::byte* rows = to + (slab * std::ssize(picks) + run.destination) * rowBytes;
      if (run.source < 0) {
        filling.read(filler.data(), 0, run.length * split.inner, rows);
      } else {
        std::memcpy(rows, from + (slab * split.size + run.source) * rowBytes,
                    run.length * rowBytes);
      }
    }
  });
}

void gather(const ops::Gather& op, const Tensors& io) {
  const HostTensor& data = io.inputs[0];
  const int axis = normalizeAxis(op.axis, data.rank());
  const int64_t size = data.shape()[axis];
  Ints picks = io.inputs[1].toInts();
  for (int64_t& pick : picks) pick = checkedIndex(pick, size);
  pickAlong(data, axis, picks, {}, io.output());
}

// Which of `size` elements stands at `position`, which may lie outside them; -1 for the constant.
int64_t paddedSource(ops::Pad::Mode mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  if (mode == ops::Pad::Mode::Constant) return -1;
  require(size > 0, "expected elements to pad with, found an empty axis");
  if (mode == ops::Pad::Mode::Edge || size == 1) return position < 0 ? 0 : size - 1;
  const int64_t period = mode == ops::Pad::Mode::Wrap ? size : 2 * (size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

// Negative amounts crop first, and what is left is padded.
Ints paddedPicks(ops::Pad::Mode mode, int64_t size, int64_t before, int64_t after) {
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t kept = size - first + std::min<int64_t>(after, 0);
  Ints picks(size + before + after);
  for (int64_t i = 0; i < std::ssize(picks); ++i) {
    const int64_t source = paddedSource(mode, i - std::max<int64_t>(before, 0), kept);
    picks[i] = source < 0 ? source : first + source;
  }
  return picks;
}

void pad(const ops::Pad& op, const Tensors& io) {
  HostTensor data = io.inputs[0];
  const HostTensor& output = io.output();
  const auto [before, after] = ops::Pad::amounts(data.rank(), io.inputs[1], io.input(3));
  const HostTensor filler = io.input(2).count() > 0 ? io.inputs[2].converted(data.type())
                                                    : HostTensor::zeros(data.type(), {});
  std::vector<int> axes;
  for (int axis = data.rank() - 1; axis >= 0; --axis) {
    if (before[axis] != 0 || after[axis] != 0) axes.push_back(axis);
  }
  if (axes.empty()) store(data, output);
  for (const int axis : axes) {
    Shape shape = data.shape();
    const Ints picks = paddedPicks(op.mode, shape[axis], before[axis], after[axis]);
    shape[axis] = std::ssize(picks);
    const HostTensor padded = axis == axes.back() ? output : HostTensor(data.type(), shape);
    if (padded.count() > 0) pickAlong(data, axis, picks, filler, padded);
    data = padded;
  }
}

void shapeOf(const ops::ShapeOf& op, const Tensors& io) {
  std::ranges::copy(op.select(io.inputs[0].shape()), io.output().values<int64_t>().begin());
}

template <class T>
void fillRange(const Tensors& io, DType type) {
  const T start = io.inputs[0].converted(type).values<T>()[0];
  const T step = io.inputs[2].converted(type).values<T>()[0];
  const HostTensor values(type, io.output().shape());
  T index = 0;
  for (T& value : values.values<T>()) value = start + index++ * step;
  store(values, io.output());
}

void range(const ops::Range& /*op*/, const Tensors& io) {
  // Unsigned arithmetic wraps, so it is right for every integer type.
  isFloat(io.output().type()) ? fillRange<double>(io, DType::Float64)
                              : fillRange<uint64_t>(io, DType::UInt64);
}

}  // namespace

void addMovementReferences(ReferenceTable& table) {
  table.add<ops::Reshape, ops::Flatten, ops::Squeeze, ops::Unsqueeze, ops::Transpose, ops::Slice,
            ops::Expand, ops::Split>(view);
  table.add(concat);
  table.add(copy);
  table.add(gather);
  table.add(pad);
  table.add(shapeOf);
  table.add(range);
}

}  // namespace saker::cpu
