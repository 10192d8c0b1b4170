// Convolutions that matrix kernels run in place of the one asked for.
#include "convolution/rewriting.hpp"

namespace saker::kernels::convolution {

std::optional<Rewriting> Rewriting::inPairs(const Geometry& original) {
  constexpr int kMostChannels = 32;
  const ConvolutionAxis& width = original.axes[kWidth];
  if (original.inputChannels > kMostChannels || width.input % 2 != 0 || width.stride % 2 != 0 ||
      width.dilation != 1 || width.taps == 1 ||
      original.input.axes[kWidth] != original.inputChannels) {
    return std::nullopt;
  }
  Geometry geometry = original;
  geometry.inputChannels *= 2;
  geometry.input.axes[kWidth] *= 2;
  geometry.axes[kWidth] = {.input = width.input / 2,
                           .output = width.output,
                           .taps = divideUp(width.taps + width.pad % 2, 2),
                           .stride = width.stride / 2,
                           .pad = divideUp(width.pad, 2)};
  if (!geometry.readsPacksOf(kVectorChannels)) return std::nullopt;
  return Rewriting{original, geometry, true};
}

int Rewriting::sourceOf(int tap, int channel) const {
  if (tap >= geometry.taps() || channel >= geometry.inputChannels) return -1;
  if (!paired) return channel * original.taps() + tap;
  const ConvolutionAxis& width = original.axes[kWidth];
  const int pairsAcross = geometry.axes[kWidth].taps;
  const int x = tap % pairsAcross * 2 + channel / original.inputChannels - width.pad % 2;
  if (x < 0 || x >= width.taps) return -1;
  return channel % original.inputChannels * original.taps() + tap / pairsAcross * width.taps + x;
}

ProductOrder Rewriting::order(const std::string& name) const {
  const std::string pairing = " pairs " + std::to_string(original.axes[kWidth].pad % 2);
  return {paired ? name + pairing : name, original.outputChannels,
          original.inputChannels * original.taps()};
}

ProductOrder Rewriting::tapsInTurn(int stepSize) const {
  const int channels = geometry.inputChannels;
  ProductOrder products = order("taps");
  products.sources.resize(divideUp(int64_t{geometry.taps()} * channels, stepSize) * stepSize);
  for (int i = 0; i < std::ssize(products.sources); ++i) {
    products.sources[i] = sourceOf(i / channels, i % channels);
  }
  return products;
}

}  // namespace saker::kernels::convolution
