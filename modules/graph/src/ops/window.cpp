// Output sizes and pads of sliding windows.
#include "graph/ops/window.hpp"

#include "core/limits.hpp"
#include "ops/window_parts.hpp"

namespace saker {
namespace {

// Keeps every product and sum of a window's numbers within 64 bits.
constexpr int64_t kMostPerAxis = INT32_MAX;

Ints listOrDefault(const Ints& given, size_t axes, int64_t least, std::string_view what) {
  if (given.empty()) return Ints(axes, least);  // NOLINT(modernize-return-braced-init-list)
  require(given.size() == axes, "expected ", axes, " ", what, ", found ", given.size());
  for (const int64_t value : given) {
    require(value >= least && value <= kMostPerAxis, what, " must be between ", least, " and ",
            kMostPerAxis, ", found ", value);
  }
  return given;
}

}  // namespace

WindowGeometry filledWindow(const Window& window, const Shape& input, const Shape& kernel) {
  const size_t axes = input.size();
  require(axes >= 1 && axes <= 3, "expected 1 to 3 spatial axes, found ", axes);
  require(kernel.size() == axes, "the kernel ", kernel, " does not fit the spatial sizes ", input);
  for (const int64_t size : kernel) {
    require(size == kUnknown || (size >= 1 && size <= kMostPerAxis), "the kernel ", kernel,
            " has a size outside 1 to ", kMostPerAxis);
  }
  elementCount(kernel);  // fails on more taps than can be counted
  return {input,
          Shape(axes, kUnknown),
          kernel,
          listOrDefault(window.strides, axes, 1, "strides"),
          listOrDefault(window.dilations, axes, 1, "dilations"),
          listOrDefault(window.padsBegin, axes, 0, "pads"),
          listOrDefault(window.padsEnd, axes, 0, "pads")};
}

WindowGeometry resolveWindow(const Window& window, const Shape& input, const Shape& kernel,
                             bool ceilMode) {
  WindowGeometry g = filledWindow(window, input, kernel);
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (input[axis] == kUnknown || kernel[axis] == kUnknown) continue;
    const int64_t stride = g.strides[axis];
    const int64_t reach = reachOf(g, axis);
    if (window.autoPad != AutoPad::Explicit) {
      g.output[axis] = ceilDiv(input[axis], stride);
      const int64_t total = (g.output[axis] - 1) * stride + reach - input[axis];
      splitPadding(g, axis, std::max<int64_t>(total, 0), window.autoPad == AutoPad::SameUpper);
      continue;
    }
    const int64_t pad = std::max(g.padsBegin[axis], g.padsEnd[axis]);
    require(pad <= reach + limits::kPaddingBeyondWindow, "a pad of ", pad,
            " is wider than its window of ", reach, " by more than the limit of ",
            limits::kPaddingBeyondWindow);
    const int64_t room = input[axis] + g.padsBegin[axis] + g.padsEnd[axis] - reach;
    require(room >= (ceilMode ? 1 - stride : 0), "the window ", kernel, " with dilations ",
            g.dilations, " is larger than the padded input ", input);
    g.output[axis] = (ceilMode ? ceilDiv(room, stride) : room / stride) + 1;
    // A last window that would start in the padding is left out.
    if (ceilMode && (g.output[axis] - 1) * stride >= input[axis] + g.padsBegin[axis]) {
      --g.output[axis];
    }
  }
  return g;
}

}  // namespace saker
