// Checks a caller's pixels, and gives them all one form.
#include "saker/image.hpp"

#include <opencv2/core/cuda.hpp>

#include "inference/access.hpp"
#include "inference/mats.hpp"

namespace saker {
namespace {

using internal::Access;

// Whole numbers up to this are exact as floats, which masks are placed by.
constexpr int64_t kMostImageSide = 1 << 24;

// It keeps the tensor's place among the queued runs, which Tensor::wrap would not.
Tensor viewOfPixels(const Tensor& tensor, Shape shape, Ints strides, int64_t offset = 0) {
  Array array = Access::arrayOf(tensor);
  array.memory = {array.memory, static_cast<char*>(tensor.data()) + offset * sizeOf(array.type)};
  array.shape = std::move(shape);
  array.strides = std::move(strides);
  if (array.layout().isDense()) array.strides.clear();
  return Access::makeTensor(std::move(array), tensor.deviceIndex());
}

Tensor tensorOfMat(const cv::Mat& mat) {
  require(!mat.empty(), "the image is empty");
  const Layout layout = layoutOf(mat);
  return Tensor::wrap(mat.data, layout.type, layout.shape, layout.strides, Device::Cpu, 0,
                      std::make_shared<cv::Mat>(mat));
}

}  // namespace

Image::Image(const cv::Mat& pixels, ChannelOrder order) : Image(tensorOfMat(pixels), order) {}

Image::Image(const cv::cuda::GpuMat& pixels, ChannelOrder order)
    : Image(Tensor::wrap(pixels), order) {}

Image::Image(const Tensor& pixels, ChannelOrder order) : pixels_(pixels), order_(order) {
  const Shape& shape = pixels.shape();
  require(!pixels.empty(), "the image is empty");
  require(pixels.type() == DType::UInt8 || pixels.type() == DType::UInt16,
          "expected an image of uint8 or uint16, found ", pixels.type());
  require(shape.size() == 2 || (shape.size() == 3 && shape[2] <= 4),
          "expected an image [height,width] or [height,width,1 to 4 channels], found ", shape);
  require(std::max(shape[0], shape[1]) <= kMostImageSide, "an image's sides can have ",
          kMostImageSide, " pixels, found ", shape);
  if (shape.size() == 3) return;
  const Ints strides = pixels.strides();
  pixels_ = viewOfPixels(pixels, {shape[0], shape[1], 1}, {strides[0], strides[1], 1});
}

Image Image::nv12(const Tensor& luma, const Tensor& chroma, YuvColorSpace colors) {
  Image image(luma);
  const Shape& shape = image.pixels_.shape();
  require(shape[2] == 1, "expected NV12's luma as [height,width], found ", luma.shape());
  const Shape pairs{ceilDiv(shape[0], 2), ceilDiv(shape[1], 2), 2};
  const Shape flat{pairs[0], 2 * pairs[1]};
  require(chroma.type() == luma.type() && (chroma.shape() == pairs || chroma.shape() == flat),
          "expected NV12's chroma as ", luma.type(), " ", pairs, " or ", flat, ", found ",
          chroma.type(), " ", chroma.shape());
  require(chroma.device() == luma.device(), "NV12's luma and chroma lie on different devices");
  const Ints strides = chroma.strides();
  image.chroma_ = chroma.shape() == pairs
                      ? chroma
                      : viewOfPixels(chroma, pairs, {strides[0], 2 * strides[1], strides[1]});
  constexpr int kRowsOfHdVideo = 720;
  const auto usual = shape[0] >= kRowsOfHdVideo ? YuvColorSpace::Bt709 : YuvColorSpace::Bt601;
  image.colors_ = colors == YuvColorSpace::BySize ? usual : colors;
  return image;
}

Image Image::nv12(const Tensor& surface, YuvColorSpace colors) {
  const Tensor plane = Image(surface).pixels_;
  const Shape& shape = plane.shape();
  require(shape[0] % 3 == 0 && shape[1] % 2 == 0 && shape[2] == 1,
          "expected an NV12 surface [height*3/2,width] of an even height and width, found ",
          surface.shape());
  const int64_t rows = shape[0] / 3 * 2;
  const Ints strides{plane.strides()[0], plane.strides()[1]};
  return nv12(viewOfPixels(plane, {rows, shape[1]}, strides),
              viewOfPixels(plane, {rows / 2, shape[1]}, strides, rows * strides[0]), colors);
}

cv::Size Image::size() const {
  return {static_cast<int>(pixels_.shape()[1]), static_cast<int>(pixels_.shape()[0])};
}

}  // namespace saker
