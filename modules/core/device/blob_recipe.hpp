// How an 8-bit image becomes one image of a blob. The arithmetic is that of cv::resize with
// INTER_LINEAR, so both devices give the bits that blobFromImage gives. The antialiased
// filters are those of Pillow.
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

enum class BlobFilter : uint8_t { Linear, AntialiasedLinear, AntialiasedCubic };

// The pixels from `first` to before `end` that an antialiased one is mixed from.
struct PixelWindow {
  int32_t first = 0;
  int32_t end = 0;
  float centre = 0;  // from the middle of the first
  float perPixel = 1;
  bool isCubic = false;

  // They do not add up to 1.
  SAKER_HOST_DEVICE float weightAt(int32_t pixel) const {
    const float t = fabsf((static_cast<float>(pixel - first) - centre) * perPixel);
    if (!isCubic) return fmaxf(1 - t, 0);
    if (t < 1) return (1.5F * t - 2.5F) * t * t + 1;
    return t < 2 ? ((-0.5F * t + 2.5F) * t - 4) * t + 2 : 0;
  }
};

// The plane of an NV12 surface that has U and V for each 2x2 pixels, and what these stand for.
struct ChromaPlane {
  static constexpr int kFractionBits = 20;
  // In bytes. The offset is from the luma's first.
  int64_t offset = 0;
  int64_t rowStride = 0;
  int64_t pixelStride = 0;
  int64_t channelStride = 0;

  int32_t black = 0;
  int32_t lumaGain = 0;
  int32_t blueFromU = 0;
  int32_t greenFromU = 0;
  int32_t greenFromV = 0;
  int32_t redFromV = 0;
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

  // For a position that shows the image.
  SAKER_HOST_DEVICE PixelWindow windowAt(int32_t position, bool isCubic) const {
    const double width = step > 1 ? step : 1;
    const double reach = isCubic ? 2 * width : width;
    const double centre = (position - start + 0.5) * step;
    const int32_t first = inside(static_cast<int32_t>(floor(centre - reach + 0.5)));
    return {first, inside(static_cast<int32_t>(centre + reach - 0.5)) + 1,
            static_cast<float>(centre - 0.5 - first), static_cast<float>(1 / width), isCubic};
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

  // With any of these the blob has one channel or three, and writePixel does not apply.
  BlobFilter filter = BlobFilter::Linear;
  bool isNv12 = false;  // the image is its luma, and its channels are blue, green and red
  bool toGrey = false;  // swapRB then says that red comes first
  ChromaPlane chroma;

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
      store(value, channel, pixel, blob);
    }
  }

  SAKER_HOST_DEVICE bool isPlain() const {
    return filter == BlobFilter::Linear && !isNv12 && !toGrey;
  }

  // The same for a recipe that is not plain.
  SAKER_HOST_DEVICE void writeConvertedPixel(const uint8_t* image, const PixelPair& rows,
                                             const PixelPair& columns, int32_t row, int32_t column,
                                             void* blob) const {
    Colour colour{{border[0], border[1], border[2]}};
    if (!rows.isBorder() && !columns.isBorder()) {
      colour = filter == BlobFilter::Linear ? mixedColour(image, rows, columns)
                                            : antialiased(image, row, column);
    }
    const int64_t pixel = int64_t{row} * x.blobSize + column;
    if (channels == 1) return store(colour.of[0], 0, pixel, blob);
    store(swapRB ? colour.of[2] : colour.of[0], 0, pixel, blob);
    store(colour.of[1], 1, pixel, blob);
    store(swapRB ? colour.of[0] : colour.of[2], 2, pixel, blob);
  }

  struct Colour {
    int32_t of[3];
  };

  SAKER_HOST_DEVICE void store(int32_t value, int channel, int64_t pixel, void* blob) const {
    const int64_t place = channelsLast ? pixel * channels + channel
                                       : int64_t{channel} * y.blobSize * x.blobSize + pixel;
    if (asBytes) {
      static_cast<uint8_t*>(blob)[place] = static_cast<uint8_t>(value);
    } else {
      static_cast<float*>(blob)[place] =
          (static_cast<float>(value) - mean[channel]) * scale[channel];
    }
  }

  SAKER_HOST_DEVICE static int32_t asByte(int32_t value) {
    return value < 0 ? 0 : (value > UINT8_MAX ? UINT8_MAX : value);
  }

  // One row's share of a pixel, and the pixel from two shares, as cv::resize rounds them.
  SAKER_HOST_DEVICE static int32_t shareOf(int32_t first, int32_t second, const PixelPair& columns,
                                           int32_t weight) {
    return (weight * ((first * columns.firstWeight + second * columns.secondWeight) >> 4)) >> 16;
  }
  SAKER_HOST_DEVICE static int32_t sumOf(int32_t first, int32_t second) {
    return (first + second + 2) >> 2;
  }

  SAKER_HOST_DEVICE int32_t mixed(const uint8_t* plane, const PixelPair& rows,
                                  const PixelPair& columns) const {
    const auto along = [&](int32_t row, int32_t weight) {
      const uint8_t* pixels = plane + row * rowStride;
      return shareOf(pixels[columns.first * pixelStride], pixels[columns.second * pixelStride],
                     columns, weight);
    };
    return sumOf(along(rows.first, rows.firstWeight), along(rows.second, rows.secondWeight));
  }

  SAKER_HOST_DEVICE Colour colourOfNv12(const uint8_t* image, int32_t row, int32_t column) const {
    constexpr int kBits = ChromaPlane::kFractionBits;
    const int32_t above = image[row * rowStride + column * pixelStride] - chroma.black;
    const int32_t luma = (above > 0 ? above : 0) * chroma.lumaGain + (1 << (kBits - 1));
    const uint8_t* pair =
        image + chroma.offset + row / 2 * chroma.rowStride + column / 2 * chroma.pixelStride;
    const int32_t u = pair[0] - 128;
    const int32_t v = pair[chroma.channelStride] - 128;
    return {{asByte((luma + chroma.blueFromU * u) >> kBits),
             asByte((luma + chroma.greenFromU * u + chroma.greenFromV * v) >> kBits),
             asByte((luma + chroma.redFromV * v) >> kBits)}};
  }

  SAKER_HOST_DEVICE Colour colourAt(const uint8_t* image, int32_t row, int32_t column) const {
    const uint8_t* pixel = image + row * rowStride + column * pixelStride;
    Colour colour = isNv12 ? colourOfNv12(image, row, column)
                           : Colour{{pixel[0], pixel[channelStride], pixel[2 * channelStride]}};
    if (toGrey) {  // by BT.601, with 15 bits as in cv::cvtColor
      const int32_t blue = swapRB ? colour.of[2] : colour.of[0];
      const int32_t red = swapRB ? colour.of[0] : colour.of[2];
      colour.of[0] = (blue * 3735 + colour.of[1] * 19235 + red * 9798 + (1 << 14)) >> 15;
    }
    return colour;
  }

  SAKER_HOST_DEVICE Colour mixedColour(const uint8_t* image, const PixelPair& rows,
                                       const PixelPair& columns) const {
    if (rows.secondWeight == 0 && columns.secondWeight == 0)
      return colourAt(image, rows.first, columns.first);
    const auto along = [&](int32_t row, int32_t weight) {
      Colour shares{};
      if (weight == 0) return shares;
      const Colour left = colourAt(image, row, columns.first);
      const Colour right = columns.secondWeight == 0 ? left : colourAt(image, row, columns.second);
      for (int i = 0; i < 3; ++i) shares.of[i] = shareOf(left.of[i], right.of[i], columns, weight);
      return shares;
    };
    Colour colour = along(rows.first, rows.firstWeight);
    const Colour below = along(rows.second, rows.secondWeight);
    for (int i = 0; i < 3; ++i) colour.of[i] = sumOf(colour.of[i], below.of[i]);
    return colour;
  }

  template <class ColourOf>
  SAKER_HOST_DEVICE static Colour meanOver(const PixelWindow& window, const ColourOf& colourOf) {
    float sums[3] = {};
    float weights = 0;
    for (int32_t pixel = window.first; pixel < window.end; ++pixel) {
      const float weight = window.weightAt(pixel);
      const Colour colour = colourOf(pixel);
      for (int i = 0; i < 3; ++i) sums[i] += weight * static_cast<float>(colour.of[i]);
      weights += weight;
    }
    Colour colour{};
    for (int i = 0; i < 3; ++i)
      colour.of[i] = asByte(static_cast<int32_t>(floorf(sums[i] / weights + 0.5F)));
    return colour;
  }

  // Each row is rounded to bytes first.
  SAKER_HOST_DEVICE Colour antialiased(const uint8_t* image, int32_t row, int32_t column) const {
    const bool isCubic = filter == BlobFilter::AntialiasedCubic;
    const PixelWindow columns = x.windowAt(column, isCubic);
    return meanOver(y.windowAt(row, isCubic), [&](int32_t each) {
      return meanOver(columns, [&](int32_t other) { return colourAt(image, each, other); });
    });
  }
};

// One image of a blob. Both addresses are in the memory of the device that writes it.
struct BlobImage {
  BlobRecipe recipe;
  const void* pixels = nullptr;
  void* blob = nullptr;
};

}  // namespace saker
