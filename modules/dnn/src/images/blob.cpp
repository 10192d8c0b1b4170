// Images to blobs on the host, and back.
#include "saker/dnn/blob.hpp"

#include <opencv2/imgproc.hpp>

#include "core/error.hpp"
#include "images/image_fitting.hpp"

namespace saker::dnn {
namespace {

Image2BlobParams blobParamsOf(double scale, cv::Size size, const cv::Scalar& mean, bool swapRB,
                              bool crop, int depth) {
  return {cv::Scalar::all(scale),
          size,
          mean,
          swapRB,
          depth,
          DNN_LAYOUT_NCHW,
          crop ? DNN_PMODE_CROP_CENTER : DNN_PMODE_NULL};
}

cv::Mat fitted(const cv::Mat& image, cv::Size size, const Image2BlobParams& params) {
  if (image.size() == size) return image;
  const ImageFit fit = fitImage(image.size(), size, params.paddingmode);
  cv::Mat resized;
  if (params.paddingmode == DNN_PMODE_CROP_CENTER) {
    cv::resize(image, resized, {}, fit.factor, fit.factor);
    return resized(cv::Rect(-fit.area.tl(), size));
  }
  if (fit.area.size() == size) {
    cv::resize(image, resized, size);
    return resized;
  }
  cv::Mat bordered(size, image.type(), params.borderValue);
  resized = bordered(fit.area);
  cv::resize(image, resized, resized.size());
  return bordered;
}

void makeBlob(const std::vector<cv::Mat>& images, const Image2BlobParams& params,
              cv::OutputArray blob) {
  checkBlobParams(params, images.size());
  for (size_t i = 0; i < images.size(); ++i) {
    const cv::Mat& image = images[i];
    require(image.dims <= 2, "image ", i, " has ", image.dims, " axes; expected 2");
    checkImage(i, image.size(), image.channels(), images[0].channels());
    require(params.ddepth != CV_8U || image.depth() == CV_8U, "a CV_8U blob needs 8-bit images");
  }
  const cv::Size size = params.size.empty() ? images[0].size() : params.size;
  const int channels = images[0].channels();
  const int depth = params.ddepth;
  const bool channelsLast = params.datalayout == DNN_LAYOUT_NHWC;
  const Shape shape = blobShape(images.size(), channels, size, params.datalayout);
  const std::vector<int> sizes(shape.begin(), shape.end());
  blob.create(static_cast<int>(sizes.size()), sizes.data(), depth);
  cv::Mat result = blob.getMat();

  const cv::Scalar scale = scaleOfEachChannel(params.scalefactor);
  std::vector<cv::Mat> planes;
  for (int index = 0; index < sizes[0]; ++index) {
    cv::split(fitted(images[index], size, params), planes);
    if (params.swapRB && channels >= 3) std::swap(planes[0], planes[2]);
    std::vector<cv::Mat> normalized(channels);
    for (int channel = 0; channel < channels; ++channel) {
      cv::Mat& plane = normalized[channel];
      if (!channelsLast) plane = cv::Mat(size, depth, result.ptr(index, channel), result.step[2]);
      planes[channel].convertTo(plane, depth, 1, -params.mean[channel]);
      if (scale[channel] != 1) plane *= scale[channel];
    }
    if (!channelsLast) continue;
    cv::Mat pixels(size, CV_MAKETYPE(depth, channels), result.ptr(index), result.step[1]);
    cv::merge(normalized, pixels);
  }
}

}  // namespace

Image2BlobParams::Image2BlobParams() = default;

Image2BlobParams::Image2BlobParams(const cv::Scalar& scalefactor, const cv::Size& size,
                                   const cv::Scalar& mean, bool swapRB, int ddepth,
                                   DataLayout datalayout, ImagePaddingMode mode,
                                   const cv::Scalar& borderValue)
    : scalefactor(scaleOfEachChannel(scalefactor)),
      size(size),
      mean(mean),
      swapRB(swapRB),
      ddepth(ddepth),
      datalayout(datalayout),
      paddingmode(mode),
      borderValue(borderValue) {}

// Each mode rounds as cv::dnn does.
cv::Rect Image2BlobParams::blobRectToImageRect(const cv::Rect& rBlob,
                                               const cv::Size& imageSize) const {
  require(!imageSize.empty(), "an image cannot have the size ", imageSize.width, "x",
          imageSize.height);
  if (size.empty() || size == imageSize) return rBlob;
  const ImageFit fit = fitImage(imageSize, size, paddingmode);
  const auto along = [&](int first, int length, int ofImage, int ofBlob, int start) {
    const auto whole = [](double value) { return cv::saturate_cast<int>(std::trunc(value)); };
    const auto image = static_cast<float>(ofImage);
    if (paddingmode == DNN_PMODE_NULL) {
      return cv::Vec2i(whole(first * image / ofBlob), whole(length * image / ofBlob));
    }
    const double begin = paddingmode == DNN_PMODE_CROP_CENTER
                             ? (first + 0.5 * (image * fit.factor - ofBlob)) / fit.factor
                             : (static_cast<float>(first) - start) / fit.factor;
    return cv::Vec2i(whole(begin), whole(length / fit.factor));
  };
  const cv::Vec2i x = along(rBlob.x, rBlob.width, imageSize.width, size.width, fit.area.x);
  const cv::Vec2i y = along(rBlob.y, rBlob.height, imageSize.height, size.height, fit.area.y);
  return {x[0], y[0], x[1], y[1]};
}

void Image2BlobParams::blobRectsToImageRects(const std::vector<cv::Rect>& rBlob,
                                             std::vector<cv::Rect>& rImg,
                                             const cv::Size& imageSize) const {
  rImg.resize(rBlob.size());
  for (size_t i = 0; i < rBlob.size(); ++i) rImg[i] = blobRectToImageRect(rBlob[i], imageSize);
}

cv::Mat blobFromImage(cv::InputArray image, double scalefactor, const cv::Size& size,
                      const cv::Scalar& mean, bool swapRB, bool crop, int ddepth) {
  return blobFromImageWithParams(image,
                                 blobParamsOf(scalefactor, size, mean, swapRB, crop, ddepth));
}

void blobFromImage(cv::InputArray image, cv::OutputArray blob, double scalefactor,
                   const cv::Size& size, const cv::Scalar& mean, bool swapRB, bool crop,
                   int ddepth) {
  blobFromImageWithParams(image, blob, blobParamsOf(scalefactor, size, mean, swapRB, crop, ddepth));
}

cv::Mat blobFromImages(cv::InputArrayOfArrays images, double scalefactor, cv::Size size,
                       const cv::Scalar& mean, bool swapRB, bool crop, int ddepth) {
  return blobFromImagesWithParams(images,
                                  blobParamsOf(scalefactor, size, mean, swapRB, crop, ddepth));
}

void blobFromImages(cv::InputArrayOfArrays images, cv::OutputArray blob, double scalefactor,
                    cv::Size size, const cv::Scalar& mean, bool swapRB, bool crop, int ddepth) {
  blobFromImagesWithParams(images, blob,
                           blobParamsOf(scalefactor, size, mean, swapRB, crop, ddepth));
}

cv::Mat blobFromImageWithParams(cv::InputArray image, const Image2BlobParams& param) {
  cv::Mat blob;
  blobFromImageWithParams(image, blob, param);
  return blob;
}

void blobFromImageWithParams(cv::InputArray image, cv::OutputArray blob,
                             const Image2BlobParams& param) {
  makeBlob({image.getMat()}, param, blob);
}

cv::Mat blobFromImagesWithParams(cv::InputArrayOfArrays images, const Image2BlobParams& param) {
  cv::Mat blob;
  blobFromImagesWithParams(images, blob, param);
  return blob;
}

void blobFromImagesWithParams(cv::InputArrayOfArrays images, cv::OutputArray blob,
                              const Image2BlobParams& param) {
  makeBlob(batchOf(images), param, blob);
}

void imagesFromBlob(const cv::Mat& blob, cv::OutputArrayOfArrays images) {
  require(blob.dims == 4 && blob.channels() == 1 && !blob.empty() && blob.size[1] <= CV_CN_MAX,
          "expected a blob [N,C,H,W] of at most ", CV_CN_MAX, " channels, found ",
          Shape(blob.size.p, blob.size.p + blob.dims));
  require(images.isMatVector() || images.isUMatVector(), "imagesFromBlob fills a vector of images");
  const cv::Size size(blob.size[3], blob.size[2]);
  std::vector<cv::Mat> merged(blob.size[0]);
  std::vector<cv::Mat> planes(blob.size[1]);
  for (int index = 0; index < blob.size[0]; ++index) {
    for (int channel = 0; channel < blob.size[1]; ++channel) {
      planes[channel] =
          cv::Mat(size, blob.depth(), const_cast<uchar*>(blob.ptr(index, channel)), blob.step[2]);
    }
    cv::merge(planes, merged[index]);
  }
  if (images.isMatVector()) {
    *static_cast<std::vector<cv::Mat>*>(images.getObj()) = std::move(merged);
  } else {
    static_cast<std::vector<cv::UMat>*>(images.getObj())->resize(merged.size());
    images.assign(merged);
  }
}

}  // namespace saker::dnn
