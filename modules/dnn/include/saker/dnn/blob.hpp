// Images to blobs, and back.
#pragma once

#include <opencv2/core.hpp>
#include <vector>

#include "saker/dnn/export.hpp"

namespace saker::dnn {

/// Resizes an image of 1 to 4 channels to `size` in its own depth, swaps red and blue if `swapRB`,
/// subtracts `mean`, which is in the blob's channel order, then multiplies by `scalefactor`.
///
/// An empty `size` keeps the image's. `crop` keeps the aspect ratio and cuts out the centre.
/// `ddepth` is CV_32F, or CV_8U for an 8-bit image with no mean and no scale.
SAKER_API cv::Mat blobFromImage(cv::InputArray image, double scalefactor = 1.0,
                                const cv::Size& size = cv::Size(),
                                const cv::Scalar& mean = cv::Scalar(), bool swapRB = false,
                                bool crop = false, int ddepth = CV_32F);
/// The same into `blob`, whose memory is reused if it fits.
SAKER_API void blobFromImage(cv::InputArray image, cv::OutputArray blob, double scalefactor = 1.0,
                             const cv::Size& size = cv::Size(),
                             const cv::Scalar& mean = cv::Scalar(), bool swapRB = false,
                             bool crop = false, int ddepth = CV_32F);

/// The same for a batch. An empty `size` stands for the first image's.
SAKER_API cv::Mat blobFromImages(cv::InputArrayOfArrays images, double scalefactor = 1.0,
                                 cv::Size size = cv::Size(), const cv::Scalar& mean = cv::Scalar(),
                                 bool swapRB = false, bool crop = false, int ddepth = CV_32F);
SAKER_API void blobFromImages(cv::InputArrayOfArrays images, cv::OutputArray blob,
                              double scalefactor = 1.0, cv::Size size = cv::Size(),
                              const cv::Scalar& mean = cv::Scalar(), bool swapRB = false,
                              bool crop = false, int ddepth = CV_32F);

/// The values are OpenCV's. A blob of images is NCHW or NHWC.
enum DataLayout {
  DNN_LAYOUT_UNKNOWN = 0,
  DNN_LAYOUT_ND = 1,
  DNN_LAYOUT_NCHW = 2,
  DNN_LAYOUT_NCDHW = 3,
  DNN_LAYOUT_NHWC = 4,
  DNN_LAYOUT_NDHWC = 5,
  DNN_LAYOUT_PLANAR = 6,
};

/// How an image is fitted to a blob's size. All but the first keep the aspect ratio.
enum ImagePaddingMode {
  DNN_PMODE_NULL = 0,         ///< stretches it
  DNN_PMODE_CROP_CENTER = 1,  ///< covers the blob, and cuts off what is over
  DNN_PMODE_LETTERBOX = 2,    ///< centres it in a border; an odd spare row goes to the bottom
  DNN_PMODE_LETTERBOX_TOP_LEFT = 16,  ///< Saker's own: the border is to the right and below
};

/// A blob is (pixel - mean) * scalefactor, both in the blob's channel order.
struct SAKER_API Image2BlobParams {
  Image2BlobParams();
  /// A `scalefactor` of one number, given here or assigned later, scales all channels.
  Image2BlobParams(const cv::Scalar& scalefactor, const cv::Size& size = cv::Size(),
                   const cv::Scalar& mean = cv::Scalar(), bool swapRB = false, int ddepth = CV_32F,
                   DataLayout datalayout = DNN_LAYOUT_NCHW, ImagePaddingMode mode = DNN_PMODE_NULL,
                   const cv::Scalar& borderValue = 0.0);

  cv::Scalar scalefactor = cv::Scalar::all(1);
  cv::Size size;  ///< empty for the first image's
  cv::Scalar mean;
  bool swapRB = false;
  int ddepth = CV_32F;
  DataLayout datalayout = DNN_LAYOUT_NCHW;
  ImagePaddingMode paddingmode = DNN_PMODE_NULL;
  cv::Scalar borderValue;  ///< in the image's channel order; it is normalised like any pixel

  /// From the blob's pixels to those of the image, of `imageSize`, that it was made from.
  cv::Rect blobRectToImageRect(const cv::Rect& rBlob, const cv::Size& imageSize) const;
  /// `rBlob` and `rImg` may be one vector.
  void blobRectsToImageRects(const std::vector<cv::Rect>& rBlob, std::vector<cv::Rect>& rImg,
                             const cv::Size& imageSize) const;
};

/// As blobFromImage, with a scale for each channel, a letterbox and a channels-last layout.
SAKER_API cv::Mat blobFromImageWithParams(cv::InputArray image,
                                          const Image2BlobParams& param = Image2BlobParams());
SAKER_API void blobFromImageWithParams(cv::InputArray image, cv::OutputArray blob,
                                       const Image2BlobParams& param = Image2BlobParams());
SAKER_API cv::Mat blobFromImagesWithParams(cv::InputArrayOfArrays images,
                                           const Image2BlobParams& param = Image2BlobParams());
SAKER_API void blobFromImagesWithParams(cv::InputArrayOfArrays images, cv::OutputArray blob,
                                        const Image2BlobParams& param = Image2BlobParams());

/// Gives an image of the blob's depth for each of an NCHW blob's. Values stay as they are.
SAKER_API void imagesFromBlob(const cv::Mat& blob, cv::OutputArrayOfArrays images);

}  // namespace saker::dnn
