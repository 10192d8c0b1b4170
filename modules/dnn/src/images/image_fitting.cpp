// Where an image lies in a blob. Factors are floats, as in cv::dnn: they decide where samples fall.
#include "images/image_fitting.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace saker::dnn {

ImageFit fitImage(cv::Size image, cv::Size blob, ImagePaddingMode mode) {
  const float across = static_cast<float>(blob.width) / static_cast<float>(image.width);
  const float down = static_cast<float>(blob.height) / static_cast<float>(image.height);
  ImageFit fit;
  cv::Size resized = blob;
  if (mode == DNN_PMODE_CROP_CENTER) {
    fit.factor = std::max(across, down);
    const cv::Size2d exact = cv::Size2d(image) * static_cast<double>(fit.factor);
    require(std::max(exact.width, exact.height) < INT32_MAX, "an image of ", image.width, "x",
            image.height, " is too narrow to crop to ", blob.width, "x", blob.height);
    resized = exact;
  } else if (mode == DNN_PMODE_LETTERBOX || mode == DNN_PMODE_LETTERBOX_TOP_LEFT) {
    fit.factor = std::min(across, down);
    const auto side = [&](int length) {
      return std::max(1, static_cast<int>(length * fit.factor));
    };
    resized = {side(image.width), side(image.height)};
  } else {
    require(mode == DNN_PMODE_NULL, "there is no padding mode ", static_cast<int>(mode));
  }
  fit.area = {mode == DNN_PMODE_LETTERBOX_TOP_LEFT ? cv::Point() : cv::Point((blob - resized) / 2),
              resized};
  const bool byFactor = mode == DNN_PMODE_CROP_CENTER && resized != image;
  const auto step = [&](double from, double to) { return 1 / (byFactor ? fit.factor : to / from); };
  fit.step = {step(image.width, resized.width), step(image.height, resized.height)};
  return fit;
}

cv::Scalar scaleOfEachChannel(const cv::Scalar& scale) {
  return scale.isReal() ? cv::Scalar::all(scale[0]) : scale;
}

bool keepsValues(const Image2BlobParams& params) {
  return scaleOfEachChannel(params.scalefactor) == cv::Scalar::all(1) &&
         params.mean == cv::Scalar();
}

Shape blobShape(size_t images, int64_t channels, cv::Size size, DataLayout layout) {
  const auto batch = static_cast<int64_t>(images);
  return layout == DNN_LAYOUT_NHWC ? Shape{batch, size.height, size.width, channels}
                                   : Shape{batch, channels, size.height, size.width};
}

std::vector<cv::Mat> batchOf(cv::InputArrayOfArrays images) {
  require(!images.isMat() && !images.isUMat() && !images.isGpuMat(),
          "expected a vector of images, found one image");
  std::vector<cv::Mat> mats;
  images.getMatVector(mats);
  return mats;
}

void checkBlobParams(const Image2BlobParams& params, size_t images) {
  require(images > 0, "a blob needs at least one image");
  require(params.ddepth == CV_32F || params.ddepth == CV_8U,
          "a blob's depth must be CV_32F or CV_8U");
  require(params.ddepth != CV_8U || keepsValues(params),
          "a CV_8U blob can have no mean and no scale");
  require(params.size == cv::Size() || !params.size.empty(), "a blob cannot have the size ",
          params.size.width, "x", params.size.height);
  require(params.datalayout == DNN_LAYOUT_NCHW || params.datalayout == DNN_LAYOUT_NHWC,
          "a blob's layout must be DNN_LAYOUT_NCHW or DNN_LAYOUT_NHWC");
}

void checkImage(size_t index, cv::Size size, int64_t channels, int64_t channelsOfFirst) {
  require(!size.empty(), "image ", index, " is empty");
  require(channels >= 1 && channels <= 4, "image ", index, " has ", channels,
          " channels; expected 1 to 4");
  require(channels == channelsOfFirst, "image ", index, " has ", channels,
          " channels, but image 0 has ", channelsOfFirst);
}

}  // namespace saker::dnn
