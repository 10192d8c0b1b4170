// How an 8-bit image becomes one image of a blob. The arithmetic is that of cv::resize with
// INTER_LINEAR, so both devices give the bits that blobFromImage gives.
#pragma once

#include <cmath>
#include <cstdint>

#include "host_and_device.hpp"

namespace saker {

// The two pixels that a resized one is mixed from, with weights that add up to 2048.
struct PixelPair {
  int32_t first = 0;
  int32_t second = 0;
  int32_t firstWeight = 0;
  int32_t secondWeight = 0;

  SAKER_HOST_DEVICE bool isBorder() const { return firstWeight == 0 && secondWeight == 0; }
};

struct BlobAxis {
  int32_t imageSize = 0;
  int32_t blobSize = 0;
  int32_t start = 0;  // of the resized image in the blob; negative where it is cropped
  int32_t resizedSize = 0;
  double step = 1;  // the image's pixels for each resized one

  // cv::resize gives a column past the edge all the weight, and a row its usual share.
  SAKER_HOST_DEVICE PixelPair pairAt(int32_t position, bool ofColumns) const {
    constexpr float kWhole = 2048;
    const int32_t resized = position - start;
    if (resized < 0 || resized >= resizedSize) return {};
#ifdef __CUDA_ARCH__
    const double centre = __dmul_rn(resized + 0.5, step);  // never fused with the difference
#else
    const double centre = (resized + 0.5) * step;
#endif
    const auto exact = static_cast<float>(centre - 0.5);
    const auto before = static_cast<int32_t>(floorf(exact));
    const bool atEdge = before < 0 || before >= imageSize - 1;
    const float share = ofColumns && atEdge ? 0 : exact - static_cast<float>(before);
    return {inside(before), inside(before + 1), static_cast<int32_t>(rintf((1 - share) * kWhole)),
            static_cast<int32_t>(rintf(share * kWhole))};
  }

  SAKER_HOST_DEVICE int32_t inside(int32_t pixel) const {
    return pixel < 0 ? 0 : (pixel < imageSize ? pixel : imageSize - 1);
  }
  // Of the blob's positions that show the image.
  SAKER_HOST_DEVICE int32_t firstShown() const { return start > 0 ? start : 0; }
  int32_t shownCount() const { return resizedSize < blobSize ? resizedSize : blobSize; }
};

struct BlobRecipe {
  static constexpr int kMostChannels = 4;

  BlobAxis x;
  BlobAxis y;
  int32_t channels = 0;

  // Of the image, in bytes.
  int64_t rowStride = 0;
  int64_t pixelStride = 0;
  int64_t channelStride = 0;
  // The memory holds only the rows that are read: a pair for each of the blob's that shows the
  // image.
  bool rowsInPairs = false;
  uint8_t border[kMostChannels] = {};  // in the image's channel order

  // Of the blob.
  bool swapRB = false;
  bool channelsLast = false;
  bool asBytes = false;  // else float32, as (pixel - mean) * scale
  float mean[kMostChannels] = {};
  float scale[kMostChannels] = {};

  SAKER_HOST_DEVICE PixelPair columnsAt(int32_t column) const { return x.pairAt(column, true); }
  SAKER_HOST_DEVICE PixelPair rowsAt(int32_t row) const {
    PixelPair rows = y.pairAt(row, false);
    if (rowsInPairs) {
      rows.first = 2 * (row - y.firstShown());
      rows.second = rows.first + 1;
    }
    return rows;
  }

  // Writes all channels of the blob's pixel numbered `pixel`, in row-major order.
  SAKER_HOST_DEVICE void writePixel(const uint8_t* image, const PixelPair& rows,
                                    const PixelPair& columns, int64_t pixel, void* blob) const {
    const bool isBorder = rows.isBorder() || columns.isBorder();
    for (int channel = 0; channel < kMostChannels; ++channel) {
      if (channel == channels) break;
      const int source = swapRB && channel % 2 == 0 ? 2 - channel : channel;
      const int32_t value =
          isBorder ? border[source] : mixed(image + source * channelStride, rows, columns);
      const int64_t place = channelsLast ? pixel * channels + channel
                                         : int64_t{channel} * y.blobSize * x.blobSize + pixel;
      if (asBytes) {
        static_cast<uint8_t*>(blob)[place] = static_cast<uint8_t>(value);
      } else {
        static_cast<float*>(blob)[place] =
            (static_cast<float>(value) - mean[channel]) * scale[channel];
      }
    }
  }

  SAKER_HOST_DEVICE int32_t mixed(const uint8_t* plane, const PixelPair& rows,
                                  const PixelPair& columns) const {
    const auto along = [&](int32_t row, int32_t weight) {
      const uint8_t* pixels = plane + row * rowStride;
      const int32_t sum = pixels[columns.first * pixelStride] * columns.firstWeight +
                          pixels[columns.second * pixelStride] * columns.secondWeight;
      return (weight * (sum >> 4)) >> 16;
    };
    return (along(rows.first, rows.firstWeight) + along(rows.second, rows.secondWeight) + 2) >> 2;
  }
};

}  // namespace saker
