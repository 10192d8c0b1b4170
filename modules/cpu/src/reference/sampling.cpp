// References of the ops that interpolate at positions that come from data.
#include "graph/ops/sampling.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/two_stage.hpp"
#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"
#include "roi_bins.hpp"

namespace saker::cpu {
namespace {

using ops::GridSample;
using ops::RoiAlign;

template <class T>
T poolBin(const RoiAlign& op, const T* plane, int64_t width, const BinnedSide<T>& rows, int64_t y,
          const BinnedSide<T>& columns, int64_t x) {
  const int64_t samples = rows.samplesPerBin * columns.samplesPerBin;
  if (samples == 0) return 0;
  T sum = 0;
  T largest = rows.leavesMap(y) || columns.leavesMap(x) ? T(0) : T(-INFINITY);
  for (const Tap<T>& row : rows.bins[y]) {
    for (const Tap<T>& column : columns.bins[x]) {
      const T share = row.weight * column.weight * plane[row.offset * width + column.offset];
      sum += share;
      largest = largerOrNan(largest, share);
    }
  }
  return op.maximum ? largest : sum / static_cast<T>(samples);
}

template <class T>
void alignBox(const RoiAlign& op, const HostTensor& map, int64_t image, const T* corners,
              T* output) {
  const Shape& shape = map.shape();
  checkImage(image, shape[0]);
  const auto columns = binSide(op, corners[0], corners[2], op.width, shape[3]);
  const auto rows = binSide(op, corners[1], corners[3], op.height, shape[2]);
  for (int64_t channel = 0; channel < shape[1]; ++channel) {
    const T* plane = &map.values<T>()[(image * shape[1] + channel) * shape[2] * shape[3]];
    for (int64_t y = 0; y < op.height; ++y) {
      for (int64_t x = 0; x < op.width; ++x) {
        *output++ = poolBin(op, plane, shape[3], rows, y, columns, x);
      }
    }
  }
}

template <class T>
void roiAlignAs(const RoiAlign& op, const Tensors& io) {
  const Ints images = io.inputs[2].toInts();
  const int64_t perBox = elementCount(io.output().shape(), 1, 4);
  parallelFor(std::ssize(images), 16 * perBox, [&](int64_t begin, int64_t end) {
    for (int64_t box = begin; box < end; ++box) {
      alignBox(op, io.inputs[0], images[box], &io.inputs[1].values<T>()[4 * box],
               &io.output().values<T>()[box * perBox]);
    }
  });
}

void roiAlign(const RoiAlign& op, const Tensors& io) {
  withFloatType(io.output().type(), [&]<class T>(T) { roiAlignAs<T>(op, io); });
}

void pyramidRoiAlign(const ops::PyramidRoiAlign& op, const Tensors& io) {
  const Ints levels = io.inputs[1].toInts();
  const int64_t perBox = elementCount(io.output().shape(), 1, 4);
  parallelFor(std::ssize(levels), 16 * perBox, [&](int64_t begin, int64_t end) {
    for (int64_t box = begin; box < end; ++box) {
      const float* row = &io.inputs[0].values<float>()[5 * box];
      float* output = &io.output().values<float>()[box * perBox];
      const int64_t level = levels[box];
      if (level < 0 || level >= std::ssize(op.levels)) {
        std::fill_n(output, perBox, 0.0F);
        continue;
      }
      alignBox(op.levels[level], io.inputs[ops::PyramidRoiAlign::kFirstMap + level],
               castValue<int64_t>(row[0]), row + 1, output);
    }
  });
}

// A pixel of the picture that a box covers, and the two of the mask that it lies between.
struct Stretched {
  int64_t pixel;
  std::array<Tap<float>, 2> taps;
};

std::vector<Stretched> stretch(int64_t low, int64_t high, int64_t maskSize, int64_t pictureSize) {
  const auto start = static_cast<double>(low);
  const double scale = static_cast<double>(maskSize) / (static_cast<double>(high) - start + 1);
  std::vector<Stretched> side;
  for (int64_t pixel = std::max<int64_t>(low, 0); pixel <= high && pixel < pictureSize; ++pixel) {
    const double at = std::max((static_cast<double>(pixel) - start + 0.5) * scale - 0.5, 0.0);
    const int64_t first = std::min(static_cast<int64_t>(at), maskSize - 1);
    const auto fraction = static_cast<float>(at - static_cast<double>(first));
    side.push_back(
        {pixel, {{{first, 1 - fraction}, {std::min(first + 1, maskSize - 1), fraction}}}});
  }
  return side;
}

void pasteMask(const ops::PasteMasks& op, const float* mask, const Shape& masks, const int64_t* box,
               float* picture) {
  std::fill_n(picture, op.height * op.width, 0.0F);
  const std::vector<Stretched> columns = stretch(box[0], box[2], masks[2], op.width);
  for (const Stretched& row : stretch(box[1], box[3], masks[1], op.height)) {
    for (const Stretched& column : columns) {
      float& sum = picture[row.pixel * op.width + column.pixel];
      for (const Tap<float>& y : row.taps) {
        for (const Tap<float>& x : column.taps) {
          sum += y.weight * x.weight * mask[y.offset * masks[2] + x.offset];
        }
      }
    }
  }
}

void pasteMasks(const ops::PasteMasks& op, const Tensors& io) {
  const Shape& shape = io.inputs[0].shape();
  const int64_t pixels = op.height * op.width;
  parallelFor(shape[0], pixels, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      pasteMask(op, &io.inputs[0].values<float>()[i * shape[1] * shape[2]], shape,
                &io.inputs[1].values<int64_t>()[4 * i], &io.output().values<float>()[i * pixels]);
    }
  });
}

// The pixel that stands at `pixel`, which may lie outside the axis; -1 for a zero.
int64_t paddedPixel(const GridSample& op, int64_t pixel, int64_t size) {
  if (pixel >= 0 && pixel < size) return pixel;
  if (op.padding == GridSample::Padding::Zeros) return -1;
  if (op.padding == GridSample::Padding::Border || size == 1) return pixel < 0 ? 0 : size - 1;
  // The mirrors stand on the outer pixels' centres, or on their edges.
  const int64_t period = op.alignCorners ? 2 * (size - 1) : 2 * size;
  const int64_t phase = (pixel % period + period) % period;
  return phase < size ? phase : period - phase - (op.alignCorners ? 0 : 1);
}

// Keys's kernel with a = -0.75.
template <class T>
T cubicWeight(T distance) {
  constexpr T kA = -0.75;
  const T d = std::abs(distance);
  return d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * kA;
}

// Multiplies the taps of the axes so far by those of one more axis.
template <class T>
void addAxis(const GridSample& op, T position, int64_t size, const Taps<T>& taps, Taps<T>& result) {
  constexpr T kFar = 1e9;
  const auto length = static_cast<T>(size);
  T at = op.alignCorners ? (position + 1) / 2 * (length - 1) : ((position + 1) * length - 1) / 2;
  at = std::isnan(at) ? -kFar : std::clamp(at, -kFar, kFar);
  const int64_t count = op.mode == GridSample::Mode::Cubic    ? 4
                        : op.mode == GridSample::Mode::Linear ? 2
                                                              : 1;
  const T whole = count == 1 ? std::nearbyint(at) : std::floor(at);
  result.clear();
  for (int64_t step = count == 4 ? -1 : 0; step <= count / 2; ++step) {
    const int64_t pixel = paddedPixel(op, static_cast<int64_t>(whole) + step, size);
    if (pixel < 0) continue;
    const T distance = at - whole - static_cast<T>(step);
    const T weight = count == 4 ? cubicWeight(distance) : count == 2 ? 1 - std::abs(distance) : 1;
    for (const Tap<T>& tap : taps)
      result.push_back({tap.offset * size + pixel, tap.weight * weight});
  }
}

template <class T>
void gridSampleAs(const GridSample& op, const Tensors& io) {
  const Shape& shape = io.inputs[0].shape();
  const int axes = rankOf(shape) - 2;
  const int64_t pixels = elementCount(shape, 2, rankOf(shape));
  const int64_t points = elementCount(io.output().shape(), 2, rankOf(shape));
  const T* data = io.inputs[0].values<T>().data();
  const T* grid = io.inputs[1].values<T>().data();
  T* output = io.output().values<T>().data();
  parallelFor(shape[0] * points, 4 * shape[1], [&](int64_t begin, int64_t end) {
    Taps<T> taps;
    Taps<T> next;
    for (int64_t point = begin; point < end; ++point) {
      taps.assign(1, {0, 1});
      for (int axis = 0; axis < axes; ++axis) {
        addAxis(op, grid[point * axes + axes - 1 - axis], shape[2 + axis], taps, next);
        taps.swap(next);
      }
      const int64_t firstPlane = point / points * shape[1];
      for (int64_t plane = firstPlane; plane < firstPlane + shape[1]; ++plane) {
        T sum = 0;
        for (const Tap<T>& tap : taps) sum += tap.weight * data[plane * pixels + tap.offset];
        output[plane * points + point % points] = sum;
      }
    }
  });
}

void gridSample(const GridSample& op, const Tensors& io) {
  withFloatType(io.output().type(), [&]<class T>(T) { gridSampleAs<T>(op, io); });
}

}  // namespace

void addSamplingReferences(ReferenceTable& table) {
  table.add(roiAlign);
  table.add(pyramidRoiAlign);
  table.add(pasteMasks);
  table.add(gridSample);
}

}  // namespace saker::cpu
