// The pictures that a Predictor takes, and JPEG and PNG files.
#pragma once

#include <string_view>

#include "saker/tensor.hpp"

namespace saker {

enum class ChannelOrder : uint8_t { Bgr, Rgb };

/// How YUV stands for colours. Video has luma from 16 to 235, and the full ranges from 0 to 255.
enum class YuvColorSpace : uint8_t {
  BySize,  ///< as players assume: BT.709 from 720 rows on, else BT.601
  Bt601,
  Bt709,
  Bt601FullRange,
  Bt709FullRange,
};

/// A photo or a video frame, on the host or on the GPU. It shares the pixels that it is made from.
///
/// Pixels are unsigned, of 8 or 16 bits, and of 16 the upper 8 count. Their channels are grey, grey
/// and alpha, three colours, or those and alpha. Alpha is ignored.
class SAKER_API Image {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a list of Mats is a list of images
  Image(const cv::Mat& pixels, ChannelOrder order = ChannelOrder::Bgr);
  Image(const cv::cuda::GpuMat& pixels, ChannelOrder order = ChannelOrder::Bgr);
  /// [height, width] or [height, width, channels], with any strides.
  Image(const Tensor& pixels, ChannelOrder order = ChannelOrder::Bgr);
  // NOLINTEND(google-explicit-constructor)

  /// A decoder's surface: `luma` is [height, width], and `chroma` has U and V for each 2x2 pixels,
  /// as [height / 2, width / 2, 2] or [height / 2, width]. With 16 bits it is P010 or P016.
  static Image nv12(const Tensor& luma, const Tensor& chroma,
                    YuvColorSpace colors = YuvColorSpace::BySize);
  /// The same in one piece of [height * 3 / 2, width], with the chroma right after the luma.
  static Image nv12(const Tensor& surface, YuvColorSpace colors = YuvColorSpace::BySize);

  cv::Size size() const;
  /// [height, width, channels]; the luma of NV12.
  const Tensor& pixels() const { return pixels_; }
  /// Empty unless it is NV12.
  const Tensor& chroma() const { return chroma_; }
  ChannelOrder order() const { return order_; }
  YuvColorSpace colorSpace() const { return colors_; }

 private:
  Tensor pixels_;
  Tensor chroma_;
  ChannelOrder order_ = ChannelOrder::Bgr;
  YuvColorSpace colors_ = YuvColorSpace::BySize;
};

/// Of 16384x16384, which take 768 MiB.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 28;

/// The bytes of a JPEG or PNG file as CV_8UC3 in BGR, turned upright as its EXIF data say. Throws
/// for other bytes, for a cut or damaged file, and for more than `maxPixels`, before it allocates.
SAKER_API cv::Mat decodeImage(std::string_view bytes, int64_t maxPixels = kMaxImagePixels);
/// The same for a file, which errors name.
SAKER_API cv::Mat readImage(const std::string& path, int64_t maxPixels = kMaxImagePixels);
/// Writes CV_8UC3 in BGR, or CV_8UC1, as its path says: .png, .jpg or .jpeg. An existing file is
/// replaced whole.
SAKER_API void writeImage(const std::string& path, const cv::Mat& image);

}  // namespace saker
