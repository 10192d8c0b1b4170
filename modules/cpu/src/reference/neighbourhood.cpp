// References of the ops that read a region of a feature map, or neighbouring channels.
#include <algorithm>
#include <cmath>

#include "graph/ops/detection.hpp"
#include "parallel.hpp"
#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

// Fills [R,C,height,width] from data [N,C,H,W]. `describe(box)` gives the box's image and what each
// of its rows and columns reads; `value(plane, row, column)` computes one element from those.
template <class Describe, class Value>
void fillCrops(const Tensors& io, float outside, const Describe& describe, const Value& value) {
  const HostTensor data = io.input(0);
  const int64_t channels = data.shape()[1];
  const int64_t planeSize = data.shape()[2] * data.shape()[3];
  const int64_t cropSize = elementCount(io.output().shape(), 1, 4);
  const float* planes = data.values<const float>().data();
  parallelFor(io.output().shape()[0], 4 * cropSize, [&](int64_t begin, int64_t end) {
    for (int64_t box = begin; box < end; ++box) {
      float* out = io.output().values<float>().data() + box * cropSize;
      const auto [image, rows, columns] = describe(box);
      if (!(image >= 0 && image < static_cast<float>(data.shape()[0]))) {
        std::fill_n(out, cropSize, outside);
        continue;
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        const float* plane =
            planes + (static_cast<int64_t>(image) * channels + channel) * planeSize;
        for (const auto& row : rows) {
          for (const auto& column : columns) *out++ = value(plane, row, column);
        }
      }
    }
  });
}

// A position between two elements of an axis.
struct Sample {
  bool inside = false;
  int64_t low = 0;
  int64_t high = 0;
  float fraction = 0;
};

std::vector<Sample> samplesAlong(float from, float to, int64_t size, int64_t count, bool nearest,
                                 bool moveInside) {
  const auto last = static_cast<float>(size - 1);
  const float step = count > 1 ? (to - from) * last / static_cast<float>(count - 1) : 0;
  const float first = count > 1 ? from * last : 0.5F * (from + to) * last;
  std::vector<Sample> samples(static_cast<size_t>(count));
  for (int64_t i = 0; i < count; ++i) {
    float position = first + static_cast<float>(i) * step;
    if (moveInside) position = std::fmin(std::fmax(position, 0.0F), last);
    if (!(position >= 0 && position <= last)) continue;
    if (nearest) position = std::round(position);
    const int64_t low = std::min(static_cast<int64_t>(position), size - 1);
    const float fraction = position - static_cast<float>(low);
    samples[i] = {true, low, fraction > 0 ? std::min(low + 1, size - 1) : low, fraction};
  }
  return samples;
}

float blend(float low, float high, float fraction) { return low + (high - low) * fraction; }

void cropAndResize(const ops::CropAndResize& op, const Tensors& io) {
  const int64_t height = io.input(0).shape()[2];
  const int64_t width = io.input(0).shape()[3];
  const float* boxes = io.input(1).values<const float>().data();
  const bool fromDetections = !io.has(2);
  const auto describe = [&](int64_t box) {
    const float* row = boxes + box * (fromDetections ? ops::kDetectionColumns : 4);
    const float* x = fromDetections ? row + ops::kBoxColumn : row + 1;
    const float* y = fromDetections ? x + 1 : row;
    const float image = fromDetections
                            ? row[ops::kImageColumn]
                            : static_cast<float>(io.input(2).values<const int32_t>()[box]);
    return std::tuple(image,
                      samplesAlong(y[0], y[2], height, op.height, op.nearest, fromDetections),
                      samplesAlong(x[0], x[2], width, op.width, op.nearest, fromDetections));
  };
  const auto value = [&](const float* plane, const Sample& y, const Sample& x) {
    if (!y.inside || !x.inside) return op.extrapolationValue;
    const float* top = plane + y.low * width;
    const float* bottom = plane + y.high * width;
    if (op.nearest) return top[x.low];
    return blend(blend(top[x.low], top[x.high], x.fraction),
                 blend(bottom[x.low], bottom[x.high], x.fraction), y.fraction);
  };
  fillCrops(io, op.extrapolationValue, describe, value);
}

struct Bin {
  int64_t begin = 0;
  int64_t end = 0;
};

std::vector<Bin> binsAlong(float from, float to, float scale, int64_t size, int64_t count) {
  std::vector<Bin> bins(static_cast<size_t>(count));
  if (std::isnan(from) || std::isnan(to)) return bins;
  const float first = std::round(from * scale);
  const float ratio =
      std::max(std::round(to * scale) - first + 1, 1.0F) / static_cast<float>(count);
  const auto limited = [&](float edge) {
    return std::clamp<int64_t>(castValue<int64_t>(edge), 0, size);
  };
  for (int64_t i = 0; i < count; ++i) {
    bins[i] = {limited(first + static_cast<float>(i) * ratio),
               limited(first + std::ceil(static_cast<float>(i + 1) * ratio))};
  }
  return bins;
}

void roiPooling(const ops::RoiPooling& op, const Tensors& io) {
  const int64_t height = io.input(0).shape()[2];
  const int64_t width = io.input(0).shape()[3];
  const auto describe = [&](int64_t box) {
    const auto row = io.input(1).values<const float>().subspan(5 * box, 5);
    return std::tuple(row[0], binsAlong(row[2], row[4], op.spatialScale, height, op.height),
                      binsAlong(row[1], row[3], op.spatialScale, width, op.width));
  };
  const auto value = [&](const float* plane, const Bin& rows, const Bin& columns) {
    if (rows.begin >= rows.end || columns.begin >= columns.end) return 0.0F;
    float largest = -INFINITY;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) {
        largest = largerOrNan(largest, plane[y * width + x]);
      }
    }
    return largest;
  };
  fillCrops(io, 0, describe, value);
}

void lrn(const ops::Lrn& op, const Tensors& io) {
  const HostTensor data = io.input(0);
  const int64_t channels = data.shape()[1];
  const int64_t planeSize = elementCount(data.shape(), 2, data.rank());
  const float* in = data.values<const float>().data();
  const auto out = io.output().values<float>();
  const float scale = op.alpha / static_cast<float>(op.size);
  parallelFor(data.shape()[0] * channels, 16 * planeSize, [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const int64_t channel = plane % channels;
      const int64_t first = plane - std::min((op.size - 1) / 2, channel);
      const int64_t last = plane + std::min(op.size / 2, channels - 1 - channel);
      for (int64_t i = 0; i < planeSize; ++i) {
        float sum = 0;
        for (int64_t other = first; other <= last; ++other) {
          sum += in[other * planeSize + i] * in[other * planeSize + i];
        }
        const int64_t at = plane * planeSize + i;
        out[at] = in[at] / std::pow(op.bias + scale * sum, op.beta);
      }
    }
  });
}

}  // namespace

void addNeighbourhoodReferences(ReferenceTable& table) {
  table.add(cropAndResize);
  table.add(roiPooling);
  table.add(lrn);
}

}  // namespace saker::cpu
