// Shape rules of pooling and resizing, and the taps that define every Resize mode.
#include "graph/ops/spatial.hpp"

#include <algorithm>
#include <cmath>

#include "core/limits.hpp"
#include "ops/axes.hpp"

namespace saker::ops {
namespace {

constexpr size_t kRoi = 1;
constexpr size_t kResizeScales = 2;
constexpr size_t kResizeSizes = 3;

// How one axis is resized.
struct AxisScale {
  int axis = 0;
  int64_t input = 0;
  int64_t output = kUnknown;
  // The scale is `to / from`. Kept apart, a position that falls on a pixel stays exactly there.
  double from = 1;
  double to = 1;
  double roiStart = 0;
  double roiEnd = 1;

  double unscaled(double position) const { return position * from / to; }
  double fractionalOutput() const { return static_cast<double>(input) * to / from; }
  bool changes() const { return input != output || from != to || roiStart != 0 || roiEnd != 1; }
};

bool isGiven(const HostTensor& parameter) { return parameter && parameter.count() > 0; }

int64_t checkedSize(double size) {
  require(size >= 0 && size <= INT32_MAX, "expected a resized size from 0 to ", INT32_MAX,
          ", found ", size);
  return static_cast<int64_t>(size);
}

std::vector<AxisScale> listedAxes(const Resize& op, const Shape& data) {
  markAxes(op.axes, rankOf(data));  // fails on one that is listed twice
  std::vector<AxisScale> listed;
  for (const int64_t given : op.axes.empty() ? identityPermutation(rankOf(data)) : op.axes) {
    const int axis = normalizeAxis(given, rankOf(data));
    listed.push_back({.axis = axis, .input = data[axis]});
  }
  return listed;
}

void applyScales(const std::vector<double>& scales, std::vector<AxisScale>& axes) {
  require(scales.size() == axes.size(), "expected ", axes.size(), " scales, found ", scales.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    require(scales[i] > 0, "expected a positive scale, found ", scales[i]);
    AxisScale& axis = axes[i];
    axis.to = scales[i];
    if (axis.input == kUnknown) continue;
    // Rounded to float like the scale itself, so that 10 times 0.7 is 7.
    const double size = axis.fractionalOutput();
    axis.output = checkedSize(axis.to == std::floor(axis.to) ? size : static_cast<float>(size));
  }
}

// Gives every axis the smallest or the largest of the scales.
void keepAspect(Resize::Aspect aspect, std::vector<AxisScale>& axes) {
  const bool known = std::ranges::none_of(axes, [](auto& axis) { return axis.input == kUnknown; });
  const auto scaleOf = [](const AxisScale& axis) { return axis.to / axis.from; };
  const AxisScale chosen = aspect == Resize::Aspect::NotLarger
                               ? std::ranges::min(axes, {}, scaleOf)
                               : std::ranges::max(axes, {}, scaleOf);
  for (AxisScale& axis : axes) {
    axis.from = chosen.from;
    axis.to = chosen.to;
    axis.output = known ? checkedSize(axis.fractionalOutput() + 0.5) : kUnknown;
  }
}

void applySizes(const std::vector<double>& sizes, std::vector<AxisScale>& axes) {
  require(sizes.size() == axes.size(), "expected ", axes.size(), " sizes, found ", sizes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    AxisScale& axis = axes[i];
    axis.output = checkedSize(sizes[i]);
    require(axis.input != 0 || axis.output == 0, "cannot resize the empty axis ", axis.axis, " to ",
            axis.output);
    axis.from = static_cast<double>(axis.input);
    axis.to = sizes[i];
  }
}

void applyRoi(const std::vector<double>& roi, std::vector<AxisScale>& axes) {
  require(roi.size() == 2 * axes.size(), "expected a roi of ", 2 * axes.size(), " values, found ",
          roi.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].roiStart = roi[i];
    axes[i].roiEnd = roi[i + axes.size()];
  }
}

std::vector<AxisScale> resolveScales(const Resize& op, const Shape& data, const HostTensor& roi,
                                     const HostTensor& scales, const HostTensor& sizes) {
  require(isGiven(scales) != isGiven(sizes), "expected either scales or sizes, found ",
          isGiven(scales) ? "both" : "neither");
  std::vector<AxisScale> axes = listedAxes(op, data);
  if (isGiven(scales)) {
    applyScales(scales.toDoubles(), axes);
  } else {
    applySizes(sizes.toDoubles(), axes);
    if (op.aspect != Resize::Aspect::Stretch) keepAspect(op.aspect, axes);
  }
  if (op.coordinates == Resize::Coordinates::TfCropAndResize && isGiven(roi)) {
    applyRoi(roi.toDoubles(), axes);
  }
  std::ranges::sort(axes, {}, &AxisScale::axis);
  return axes;
}

double sourcePosition(Resize::Coordinates coordinates, const AxisScale& axis, int64_t index) {
  using enum Resize::Coordinates;
  const auto x = static_cast<double>(index);
  const auto last = static_cast<double>(axis.input - 1);
  // PyTorch and ONNX Runtime end on the last pixel. ONNX's reference does not round the size here.
  const auto lastOutput = static_cast<double>(axis.output - 1);
  const double halfPixel = axis.unscaled(x + 0.5) - 0.5;
  switch (coordinates) {
    case HalfPixel:
      break;
    case HalfPixelSymmetric:
      return halfPixel + (last + 1 - axis.unscaled(static_cast<double>(axis.output))) / 2;
    case PytorchHalfPixel:
      return axis.output > 1 ? halfPixel : 0;
    case AlignCorners:
      return axis.output > 1 ? x * last / lastOutput : 0;
    case Asymmetric:
      return axis.unscaled(x);
    case TfHalfPixelForNearest:
      return axis.unscaled(x + 0.5);
    case TfCropAndResize: {
      const double extent = (axis.roiEnd - axis.roiStart) * last;
      return axis.roiStart * last + (axis.output > 1 ? x * extent / lastOutput : extent / 2);
    }
  }
  return halfPixel;
}

double nearestPixel(Resize::Rounding rounding, double position) {
  // Scales are floats: at that precision 3 / 0.6 is 5, and not just under it.
  const double rounded = static_cast<float>(position);
  switch (rounding) {
    case Resize::Rounding::PreferFloor:
      return std::ceil(rounded - 0.5);
    case Resize::Rounding::PreferCeil:
      return std::floor(rounded + 0.5);
    case Resize::Rounding::Floor:
      return std::floor(rounded);
    case Resize::Rounding::Ceil:
      break;
  }
  return std::ceil(rounded);
}

double filterWeight(const Resize& op, double distance) {
  if (op.mode == Resize::Mode::Linear) return std::max(0.0, 1 - distance);
  const double a = op.cubicCoefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

int32_t clampedIndex(double pixel, const AxisScale& axis) {
  return static_cast<int32_t>(std::clamp(pixel, 0.0, static_cast<double>(axis.input - 1)));
}

// Antialiasing widens the filter by the inverse of this.
double filterScale(const Resize& op, const AxisScale& axis) {
  return op.antialias ? std::min(1.0, axis.to / axis.from) : 1;
}

void appendFilterTaps(const Resize& op, const AxisScale& axis, double position,
                      Resize::AxisTaps& taps) {
  const int reach = taps.tapsPerOutput / 2;
  const double first = std::floor(position) - reach + 1;
  std::vector<double> weights(taps.tapsPerOutput);
  double sum = 0;
  for (int tap = 0; tap < taps.tapsPerOutput; ++tap) {
    const double pixel = first + tap;
    taps.indices.push_back(clampedIndex(pixel, axis));
    if (op.excludeOutside && taps.indices.back() != pixel) continue;
    weights[tap] = filterWeight(op, std::abs(pixel - position) * filterScale(op, axis));
    sum += weights[tap];
  }
  for (const double weight : weights) {
    taps.weights.push_back(static_cast<float>(sum != 0 ? weight / sum : 0));
  }
}

Resize::AxisTaps tapsAlong(const Resize& op, const AxisScale& axis) {
  require(axis.input <= INT32_MAX, "expected a size up to ", INT32_MAX, ", found ", axis.input);
  Resize::AxisTaps taps{.axis = axis.axis};
  if (op.mode != Resize::Mode::Nearest && axis.output > 0) {
    const double radius = op.mode == Resize::Mode::Linear ? 1 : 2;
    taps.tapsPerOutput =
        static_cast<int>(checkedSize(2 * std::ceil(radius / filterScale(op, axis))));
  }
  require(axis.output <= limits::kResizeTaps / std::max(taps.tapsPerOutput, 1), "resizing axis ",
          axis.axis, " to ", axis.output, " elements, each from ", taps.tapsPerOutput,
          ", is over the limit of ", limits::kResizeTaps, " in all");
  for (int64_t index = 0; index < axis.output; ++index) {
    const double position = sourcePosition(op.coordinates, axis, index);
    const auto rounded = static_cast<float>(position);
    const bool inside = rounded >= 0 && rounded <= static_cast<float>(axis.input - 1);
    if (op.coordinates == Resize::Coordinates::TfCropAndResize && !inside) {
      taps.indices.insert(taps.indices.end(), taps.tapsPerOutput, -1);
      taps.weights.insert(taps.weights.end(), taps.tapsPerOutput, 0.0F);
    } else if (op.mode == Resize::Mode::Nearest) {
      taps.indices.push_back(clampedIndex(nearestPixel(op.rounding, position), axis));
      taps.weights.push_back(1);
    } else {
      appendFilterTaps(op, axis, position, taps);
    }
  }
  return taps;
}

}  // namespace

WindowGeometry Pool::geometry(const Shape& data) const {
  require(data.size() == kernel.size() + 2, "expected data of rank ", kernel.size() + 2,
          " for the kernel ", kernel, ", found ", data);
  require(std::ranges::all_of(kernel, [](int64_t size) { return size > 0; }),
          "expected a kernel of positive sizes, found ", kernel);
  return resolveWindow(window, spatialSizes(data), kernel, ceilMode);
}

void Pool::infer(Inference& io) const {
  require(isFloat(io.type(0)) || (kind == Kind::Max && isInteger(io.type(0))),
          "expected floating-point data, found ", io.type(0));
  const Shape& data = io.shape(0);
  Shape shape = geometry(data).output;
  shape.insert(shape.begin(), data.begin(), data.begin() + 2);
  io.setShape(0, shape);
}

void Resize::infer(Inference& io) const {
  Shape shape = io.shape(0);
  const auto pending = [&](size_t input) {
    return io.has(input) && io.constant(input) == nullptr && elementCount(io.shape(input)) != 0;
  };
  const auto value = [&](size_t input) {
    return io.constant(input) != nullptr ? *io.constant(input) : HostTensor();
  };
  const std::vector<AxisScale> resized =
      pending(kResizeScales) || pending(kResizeSizes)
          ? listedAxes(*this, shape)
          : resolveScales(*this, shape, value(kRoi), value(kResizeScales), value(kResizeSizes));
  for (const AxisScale& axis : resized) shape[axis.axis] = axis.output;
  io.setShape(0, shape);
}

std::vector<Resize::AxisTaps> Resize::taps(const Shape& data, const HostTensor& roi,
                                           const HostTensor& scales,
                                           const HostTensor& sizes) const {
  std::vector<AxisTaps> all;
  for (const AxisScale& axis : resolveScales(*this, data, roi, scales, sizes)) {
    if (axis.changes()) all.push_back(tapsAlong(*this, axis));
  }
  return all;
}

}  // namespace saker::ops
