// Convolutions that matrix kernels run in place of the one asked for.
#include "convolution/rewriting.hpp"

#include <numeric>

#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kMostPixelBytes = 64;

bool hasWholeGroups(const Geometry& geometry, int pixels) {
  return !geometry.residualType && geometry.axes[kWidth].output % pixels == 0 &&
         geometry.output.channel == 1 && geometry.output.axes[kWidth] == geometry.outputChannels;
}

// Of the matrix kernels, only the 8-bit ones let several of their channels share a bias.
bool canGroupOutput(const Geometry& geometry, int pixels) {
  return geometry.isQuantized() && geometry.inputChannels < kVectorBytes &&
         hasWholeGroups(geometry, pixels);
}

}  // namespace

std::optional<Rewriting> Rewriting::inGroups(const Geometry& original) {
  const ConvolutionAxis& width = original.axes[kWidth];
  const int inputs = original.pixelBytes() == 4 ? 4 : 2;
  const int outputs = inputs / std::gcd(inputs, width.stride);
  if (original.pixelBytes() > kMostPixelBytes || width.input % inputs != 0 || width.dilation != 1 ||
      width.taps == 1 || original.input.axes[kWidth] != original.inputChannels ||
      (outputs > 1 && !canGroupOutput(original, outputs))) {
    return std::nullopt;
  }
  Geometry geometry = original;
  geometry.inputChannels *= inputs;
  geometry.input.axes[kWidth] *= inputs;
  geometry.outputChannels *= outputs;
  geometry.output.axes[kWidth] *= outputs;
  geometry.groupedOutputs = outputs;
  const int pad = divideUp(width.pad, inputs);
  const int reach = pad * inputs - width.pad + (outputs - 1) * width.stride + width.taps;
  geometry.axes[kWidth] = {.input = width.input / inputs,
                           .output = width.output / outputs,
                           .taps = divideUp(reach, inputs),
                           .stride = width.stride * outputs / inputs,
                           .pad = pad};
  if (!geometry.readsVectors()) return std::nullopt;
  return Rewriting{original, geometry, inputs, outputs};
}

std::optional<Rewriting> Rewriting::inTwins(const Geometry& original) {
  const ConvolutionAxis& width = original.axes[kWidth];
  if (2 * original.outputChannels > kColumnGroup || width.dilation != 1 ||
      width.stride >= width.taps || !hasWholeGroups(original, 2)) {
    return std::nullopt;
  }
  Geometry geometry = original;
  geometry.outputChannels *= 2;
  geometry.output.axes[kWidth] *= 2;
  geometry.groupedOutputs = 2;
  geometry.axes[kWidth].output /= 2;
  geometry.axes[kWidth].taps += width.stride;
  geometry.axes[kWidth].stride *= 2;
  return Rewriting{original, geometry, 1, 2};
}

std::optional<Rewriting> Rewriting::inPatches(const Geometry& original) {
  const auto tiles = [](const ConvolutionAxis& axis) {
    return axis.taps > 2 && axis.taps == axis.stride && axis.dilation == 1 && axis.pad == 0 &&
           axis.output * axis.taps <= axis.input;
  };
  const auto& [depth, height, width] = original.axes;
  if (!original.isFlat() || !tiles(height) || !tiles(width) ||
      original.pixelBytes() > kMostPixelBytes ||
      original.input.axes[kWidth] != original.inputChannels) {
    return std::nullopt;
  }
  Geometry geometry = original;
  geometry.inputChannels *= width.taps;
  geometry.input.axes[kDepth] = original.input.axes[kHeight];
  geometry.input.axes[kHeight] *= height.taps;
  geometry.input.axes[kWidth] *= width.taps;
  geometry.axes[kDepth] = {.input = height.taps, .taps = height.taps};
  geometry.axes[kHeight] = {height.output, height.output};
  geometry.axes[kWidth] = {width.output, width.output};
  if (!geometry.readsVectors()) return std::nullopt;
  return Rewriting{original, geometry, width.taps, 1, true};
}

std::string Rewriting::suffix() const {
  if (linesAreDeep) return "_tiled";
  if (inputPixels == 1) return outputPixels == 1 ? "" : "_twins";
  return inputPixels == 2 ? "_pairs" : "_quads";
}

WeightPacking Rewriting::weights(const WeightPacking& rewritten) const {
  if (inputPixels == 1 && outputPixels == 1) return rewritten;
  const ConvolutionAxis width = original.axes[kWidth];
  const int lead = geometry.axes[kWidth].pad * inputPixels - width.pad;
  const auto pack = [*this, width, lead, rewritten](const float* weights, void* packed) {
    const int64_t filters = original.outputChannels;
    const int64_t channels = original.inputChannels;
    const int64_t lines = original.taps() / width.taps;
    std::vector<float> wider(geometry.outputChannels * channels * inputPixels * geometry.taps());
    for (int64_t i = 0; i < filters * channels * original.taps(); ++i) {
      const int64_t line = i / width.taps % lines;
      const int64_t channel = i / original.taps() % channels;
      const int64_t filter = i / original.taps() / channels;
      for (int64_t output = 0; output < outputPixels; ++output) {
        const int64_t x = lead + output * width.stride + i % width.taps;
        const int64_t pair =
            ((output * filters + filter) * inputPixels + x % inputPixels) * channels + channel;
        wider[(pair * lines + line) * geometry.axes[kWidth].taps + x / inputPixels] = weights[i];
      }
    }
    rewritten.pack(wider.data(), packed);
  };
  const std::string form = rewritten.form + suffix() + " lead " + std::to_string(lead) +
                           " stride " + std::to_string(width.stride);
  return {form, rewritten.bytes, pack};
}

}  // namespace saker::kernels::convolution
