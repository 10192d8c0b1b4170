// Images to NCHW blobs.
#include "saker/dnn/blob.hpp"

#include <opencv2/imgproc.hpp>

#include "graph/error.hpp"

namespace saker::dnn {
namespace {

struct Preprocessing {
  double scale;
  cv::Size size;
  cv::Scalar mean;
  bool swapRB;
  bool crop;
  int depth;
};

void check(const std::vector<cv::Mat>& images, const Preprocessing& how) {
  require(!images.empty(), "a blob needs at least one image");
  require(how.depth == CV_32F || how.depth == CV_8U, "a blob's depth must be CV_32F or CV_8U");
  require(how.depth != CV_8U || (how.scale == 1 && how.mean == cv::Scalar()),
          "a CV_8U blob can have no mean and no scale");
  require(how.size == cv::Size() || !how.size.empty(), "a blob cannot have the size ",
          how.size.width, "x", how.size.height);
  for (size_t i = 0; i < images.size(); ++i) {
    const cv::Mat& image = images[i];
    require(!image.empty(), "image ", i, " is empty");
    require(image.dims == 2 && image.channels() <= 4, "image ", i, " has ", image.dims,
            " axes and ", image.channels(), " channels; expected 2 axes and 1 to 4 channels");
    require(image.channels() == images[0].channels(), "image ", i, " has ", image.channels(),
            " channels, but image 0 has ", images[0].channels());
    require(how.depth != CV_8U || image.depth() == CV_8U, "a CV_8U blob needs 8-bit images");
  }
}

cv::Mat resized(const cv::Mat& image, cv::Size size, bool crop) {
  if (image.size() == size) return image;
  cv::Mat result;
  if (!crop) {
    cv::resize(image, result, size);
    return result;
  }
  // In float, as cv::dnn has it: the factor decides where the samples fall.
  const float factor = std::max(static_cast<float>(size.width) / static_cast<float>(image.cols),
                                static_cast<float>(size.height) / static_cast<float>(image.rows));
  cv::resize(image, result, {}, factor, factor);
  const cv::Point corner((result.cols - size.width) / 2, (result.rows - size.height) / 2);
  return result(cv::Rect(corner, size));
}

void makeBlob(const std::vector<cv::Mat>& images, const Preprocessing& how, cv::OutputArray blob) {
  check(images, how);
  const cv::Size size = how.size.empty() ? images[0].size() : how.size;
  const int channels = images[0].channels();
  const std::vector sizes{static_cast<int>(images.size()), channels, size.height, size.width};
  blob.create(static_cast<int>(sizes.size()), sizes.data(), how.depth);
  cv::Mat result = blob.getMat();

  std::vector<cv::Mat> planes;
  for (int index = 0; index < sizes[0]; ++index) {
    cv::split(resized(images[index], size, how.crop), planes);
    if (how.swapRB && channels >= 3) std::swap(planes[0], planes[2]);
    for (int channel = 0; channel < channels; ++channel) {
      cv::Mat plane(size, how.depth, result.ptr(index, channel), result.step[2]);
      planes[channel].convertTo(plane, how.depth, 1, -how.mean[channel]);
      if (how.scale != 1) plane *= how.scale;
    }
  }
}

}  // namespace

cv::Mat blobFromImage(cv::InputArray image, double scalefactor, const cv::Size& size,
                      const cv::Scalar& mean, bool swapRB, bool crop, int ddepth) {
  cv::Mat blob;
  blobFromImage(image, blob, scalefactor, size, mean, swapRB, crop, ddepth);
  return blob;
}

void blobFromImage(cv::InputArray image, cv::OutputArray blob, double scalefactor,
                   const cv::Size& size, const cv::Scalar& mean, bool swapRB, bool crop,
                   int ddepth) {
  makeBlob({image.getMat()}, {scalefactor, size, mean, swapRB, crop, ddepth}, blob);
}

cv::Mat blobFromImages(cv::InputArrayOfArrays images, double scalefactor, cv::Size size,
                       const cv::Scalar& mean, bool swapRB, bool crop, int ddepth) {
  cv::Mat blob;
  blobFromImages(images, blob, scalefactor, size, mean, swapRB, crop, ddepth);
  return blob;
}

void blobFromImages(cv::InputArrayOfArrays images, cv::OutputArray blob, double scalefactor,
                    cv::Size size, const cv::Scalar& mean, bool swapRB, bool crop, int ddepth) {
  require(!images.isMat() && !images.isUMat(),
          "blobFromImages takes a vector of images; blobFromImage takes one");
  std::vector<cv::Mat> mats;
  images.getMatVector(mats);
  makeBlob(mats, {scalefactor, size, mean, swapRB, crop, ddepth}, blob);
}

}  // namespace saker::dnn
