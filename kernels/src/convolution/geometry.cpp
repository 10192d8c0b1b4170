// A convolution as its kernels see it.
#include "convolution/geometry.hpp"

#include <algorithm>
#include <cmath>

namespace saker::kernels::convolution {
namespace {

Placed place(void* data, ElementType type, const Strides& strides, int channels, int pack) {
  const int vectorBytes = std::min(kVectorBytes, pack * elementBytesOf(type));
  const bool inPacks = channels % pack == 0 &&
                       reinterpret_cast<uintptr_t>(data) % vectorBytes == 0 &&
                       strides.keepsPacksOf(vectorBytes / elementBytesOf(type));
  return {data, type, strides, inPacks};
}

}  // namespace

Strides Strides::of(const TensorView& view) {
  const auto along = [&](int axis) {
    return view.sizes[axis] == 1 ? 0 : static_cast<int>(view.strides[axis]);
  };
  Strides strides{along(0), along(1)};
  for (int axis = 2; axis < view.rank; ++axis) strides.axes[kAxes - view.rank + axis] = along(axis);
  return strides;
}

bool Strides::keepsPacksOf(int unit) const {
  return channel == 1 && image % unit == 0 &&
         std::ranges::all_of(axes, [&](int stride) { return stride % unit == 0; });
}

bool Strides::areForward() const { return std::min({image, channel, std::ranges::min(axes)}) >= 0; }

std::optional<int> Strides::pitch(int batch, const int (&sizes)[kAxes], int channels) const {
  std::optional<int> found;
  int64_t pixels = 1;  // within one step along the next axis
  for (int axis = kWidth; axis >= -1; --axis) {
    const int size = axis < 0 ? batch : sizes[axis];
    const int stride = axis < 0 ? image : axes[axis];
    if (size == 1) continue;
    found = found.value_or(stride);
    if (stride <= 0 || stride != *found * pixels) return std::nullopt;
    pixels *= size;
  }
  return found.value_or(channels);
}

bool Geometry::isPointwise() const {
  return std::ranges::all_of(axes, [](const ConvolutionAxis& axis) {
    return axis.taps == 1 && axis.pad == 0 && axis.stride == 1 && axis.input == axis.output;
  });
}

bool Geometry::readsPacksOf(int count) const {
  return inputChannels % count == 0 && input.keepsPacksOf(count) &&
         inputAlignment % static_cast<size_t>(count * inputBytes()) == 0;
}

Results Results::of(const Geometry& geometry, const ConvolutionOperands& operands, int pack) {
  const Epilogue& epilogue = operands.epilogue;
  const int channels = geometry.outputChannels / geometry.spreadPixels();
  Results results{
      .output = place(operands.output, geometry.outputType, geometry.output, channels, pack),
      .bias = epilogue.bias,
      .scales = epilogue.scales,
      .channels = channels,
      .filters = Divisor(channels / geometry.groupedOutputs),
      .activation = epilogue.activation,
      .a = epilogue.a,
      .b = epilogue.b,
      .notFinite = epilogue.notFinite};
  if (const TensorView& residual = epilogue.residual; residual.data != nullptr) {
    results.residual = place(residual.data, residual.type, Strides::of(residual), channels, pack);
    results.addsAfter = epilogue.residualAfterActivation && epilogue.activation != Activation::None;
    results.addsBefore = !results.addsAfter;
    if (holdsBytes(residual.type)) results.residualScale = epilogue.residualScale;
  }
  if (holdsBytes(geometry.outputType)) {
    results.inverseStep = 1 / epilogue.outputScale;
    results.zeroPoint = static_cast<float>(epilogue.zeroPoint);
  }
  const Activation activation = epilogue.activation;
  if (activation == Activation::None || activation == Activation::Relu) {
    results.a = activation == Activation::Relu ? 0 : -INFINITY;
    results.b = INFINITY;
  }
  const auto isUsual = [&](bool (Placed::*inPacks)() const) {
    return geometry.inputType != ElementType::Float32 &&
           (results.clamps() || activation == Activation::Silu) && (results.output.*inPacks)() &&
           (results.residual.data == nullptr ||
            (pack >= kVectorChannels && (results.residual.*inPacks)()));
  };
  results.isUsual = isUsual(&Placed::inHalfPacks);
  results.isUsualInBytes = isUsual(&Placed::inBytePacks);
  return results;
}

}  // namespace saker::kernels::convolution
