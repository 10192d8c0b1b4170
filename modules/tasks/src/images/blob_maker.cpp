// A recipe for each image. Grey, alpha and the lower of two bytes are all a matter of strides.
#include "images/blob_maker.hpp"

#include <bit>
#include <cstring>

#include "inference/access.hpp"
#include "runtime/images.hpp"
#include "runtime/tensor_use.hpp"
#include "vision/image_input.hpp"

namespace saker::tasks {
namespace {

using internal::Access;

static_assert(std::endian::native == std::endian::little);

// [rows, columns, channels], with strides in bytes.
struct Plane {
  Tensor tensor;
  Ints strides;

  uint8_t* data() const { return static_cast<uint8_t*>(tensor.data()); }
  int64_t upperByte() const { return static_cast<int64_t>(sizeOf(tensor.type())) - 1; }
  int64_t rowBytes() const {
    return (tensor.shape()[1] - 1) * strides[1] + (tensor.shape()[2] - 1) * strides[2] +
           upperByte() + 1;
  }
};

// The host's are copied row by row, so a row must not lie in several planes.
Plane planeOf(const Tensor& tensor, bool hasGpu) {
  const Shape& shape = tensor.shape();
  Ints strides = tensor.strides();
  const bool isInPlace = tensor.device() == Device::Cuda ? hasGpu
                                                         : (shape[1] == 1 || strides[1] <= 4) &&
                                                               (shape[2] == 1 || strides[2] == 1);
  if (!isInPlace) return planeOf(tensor.to(Device::Cpu), hasGpu);
  if (const auto& use = Access::arrayOf(tensor).use) use->awaitReading();
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(sizeOf(tensor.type()));
  return {tensor, strides};
}

ChromaPlane chromaFor(YuvColorSpace colours) {
  using enum YuvColorSpace;
  const bool is709 = colours == Bt709 || colours == Bt709FullRange;
  const bool isFull = colours == Bt601FullRange || colours == Bt709FullRange;
  const double red = is709 ? 0.2126 : 0.299;  // the shares of luma
  const double blue = is709 ? 0.0722 : 0.114;
  const double gain = isFull ? 2 : 2 * 255.0 / 224;
  const double toGreen = -gain / (1 - red - blue);
  const auto fixed = [](double value) {
    return cvRound(value * (1 << ChromaPlane::kFractionBits));
  };
  return {.black = isFull ? 0 : 16,
          .lumaGain = fixed(isFull ? 1 : 255.0 / 219),
          .blueFromU = fixed(gain * (1 - blue)),
          .greenFromU = fixed(toGreen * blue * (1 - blue)),
          .greenFromV = fixed(toGreen * red * (1 - red)),
          .redFromV = fixed(gain * (1 - red))};
}

BlobRecipe recipeFor(const PlacedImage& placed, const Plane& pixels, const ImagePort& port,
                     const Settings& settings) {
  static_assert(static_cast<int>(BlobFilter::AntialiasedCubic) ==
                static_cast<int>(Interpolation::AntialiasedCubic));
  const PredictorOptions& options = settings.options;
  const auto& [image, blob, area] = placed.placement;
  const cv::Vec2d step = placed.placement.step();
  const bool isNv12 = !placed.image->chroma().empty();
  const bool isGrey = pixels.tensor.shape()[2] < 3;
  const bool toGrey = port.channels == 1 && (isNv12 || !isGrey);
  const ChannelOrder wanted = toGrey ? ChannelOrder::Bgr : *options.channelOrder;
  BlobRecipe recipe{.x = {image.width, blob.width, area.x, area.width, step[0]},
                    .y = {image.height, blob.height, area.y, area.height, step[1]},
                    .channels = port.channels,
                    .rowStride = pixels.strides[0],
                    .pixelStride = pixels.strides[1],
                    .channelStride = isGrey ? 0 : pixels.strides[2],
                    .filter = static_cast<BlobFilter>(*options.interpolation),
                    .isNv12 = isNv12,
                    .toGrey = toGrey,
                    .swapRB = (isNv12 || !isGrey) && placed.image->order() != wanted,
                    .channelsLast = port.channelsLast,
                    .asBytes = port.type == DType::UInt8};
  if (isNv12) recipe.chroma = chromaFor(placed.image->colorSpace());
  constexpr uint8_t kLetterboxGrey = 114;
  for (int channel = 0; channel < port.channels; ++channel) {
    recipe.border[channel] = kLetterboxGrey;
    recipe.mean[channel] = static_cast<float>((*options.mean)[channel]);
    recipe.scale[channel] = static_cast<float>((*options.scale)[channel]);
  }
  return recipe;
}

// A copy to the staging memory.
struct RowCopy {
  Plane plane;
  BlobRecipe rows;  // which they are
  size_t offset = 0;
  int64_t every = 1;  // of so many rows, the middle one is all that is read
};

RowCopy copyOf(const Plane& plane, BlobRecipe& recipe, size_t offset) {
  RowCopy copy{plane, {}, offset};
  recipe.rowStride = plane.rowBytes();
  if (recipe.filter == BlobFilter::Linear && !recipe.isNv12) {
    BlobAxis& y = recipe.y;
    // Shrinking by an odd factor, as from 1080 rows to 360, samples the very middle of rows.
    if (y.imageSize % y.resizedSize == 0 && y.imageSize / y.resizedSize % 2 == 1) {
      copy.every = y.imageSize / y.resizedSize;
      y.imageSize = y.resizedSize;
      y.step = 1;
    }
    recipe.rowsInPairs = int64_t{2} * y.shownCount() < y.imageSize;
  }
  copy.rows = recipe;
  return copy;
}

}  // namespace

Array stageImages(std::span<const PlacedImage> batch, const ImagePort& port,
                  const Settings& settings, const Backend* gpu,
                  const std::function<Memory(size_t bytes)>& stage) {
  auto images = std::make_shared<Images>();
  std::vector<RowCopy> copies;
  const auto addCopy = [&](const RowCopy& copy) {
    copies.push_back(copy);
    images->hostBytes += stagedRows(copy.rows) * copy.rows.rowStride;
  };
  for (const PlacedImage& placed : batch) {
    const Plane pixels = planeOf(placed.image->pixels(), gpu != nullptr);
    const bool onGpu = pixels.tensor.device() == Device::Cuda;
    const size_t offset = images->hostBytes;
    BlobRecipe recipe = recipeFor(placed, pixels, port, settings);
    if (!onGpu) addCopy(copyOf(pixels, recipe, offset));
    if (recipe.isNv12) {
      const Plane chroma = planeOf(placed.image->chroma(), gpu != nullptr);
      // The context asks the driver about the luma, which goes for all of one surface.
      const bool isOneSurface =
          chroma.data() == pixels.data() + pixels.tensor.shape()[0] * pixels.strides[0];
      require(!onGpu || isOneSurface || gpu->reaches(chroma.data()),
              "an image's chroma is not in the memory of the network's GPU");
      const auto addressOf = [](const Plane& plane) {
        return reinterpret_cast<int64_t>(plane.data());
      };
      recipe.chroma.offset =
          onGpu ? addressOf(chroma) - addressOf(pixels) : images->hostBytes - offset;
      recipe.chroma.rowStride = onGpu ? chroma.strides[0] : chroma.rowBytes();
      recipe.chroma.pixelStride = chroma.strides[1];
      recipe.chroma.channelStride = chroma.strides[2];
      const BlobRecipe all{.y = {static_cast<int32_t>(chroma.tensor.shape()[0])},
                           .rowStride = chroma.rowBytes()};
      if (!onGpu) addCopy({chroma, all, images->hostBytes});
    }
    const Memory first(Access::arrayOf(pixels.tensor).memory, pixels.data() + pixels.upperByte());
    images->batch.push_back({recipe, onGpu ? first : nullptr, offset + pixels.upperByte()});
  }

  const Memory staged = stage(images->hostBytes);
  // Loops within this one run on its threads, and one image alone shares its rows among them.
  const auto copyRange = [&](const cv::Range& range) {
    for (const auto& [plane, rows, offset, every] :
         std::span(copies).subspan(range.start, range.size())) {
      stageRows(plane.data() + every / 2 * plane.strides[0], every * plane.strides[0], rows,
                static_cast<uint8_t*>(staged.get()) + offset);
    }
  };
  constexpr size_t kFewCopies = 3;
  const cv::Range all(0, static_cast<int>(copies.size()));
  copies.size() <= kFewCopies ? copyRange(all) : cv::parallel_for_(all, copyRange);
  return {.type = port.type,
          .shape = port.shapeFor(std::ssize(batch), batch[0].placement.blob),
          .device = copies.empty() ? Device::Cuda : Device::Cpu,
          .memory = staged,
          .images = std::move(images)};
}

}  // namespace saker::tasks
