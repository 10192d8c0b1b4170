// FaceRecognizerSF.
#include <complex>
#include <opencv2/imgproc.hpp>

#include "inference/mats.hpp"
#include "models/model_impl.hpp"
#include "saker/dnn/face.hpp"
#include "saker/dnn/read.hpp"

namespace saker::dnn {
namespace {

constexpr int kCropSide = 112;

// As complex numbers, points are turned and scaled by one product.
using Landmarks = std::array<std::complex<double>, 5>;

// ArcFace's, which SFace is trained with.
constexpr Landmarks kStandardLandmarks{{{38.2946, 51.6963},
                                        {73.5318, 51.5014},
                                        {56.0252, 71.7366},
                                        {41.5493, 92.3655},
                                        {70.7299, 92.2041}}};

Landmarks landmarksOf(const cv::Mat& face) {
  constexpr size_t kFirst = 4;  // after the box
  Landmarks points;
  require(face.dims == 2 && face.channels() == 1 && (face.rows == 1 || face.cols == 1) &&
              face.total() >= kFirst + 2 * points.size(),
          "expected one row of FaceDetectorYN::detect, found ", layoutOf(face).shape);
  std::vector<double> values;
  face.convertTo(values, CV_64F);
  for (size_t i = 0; i < points.size(); ++i) {
    points[i] = {values[kFirst + 2 * i], values[kFirst + 2 * i + 1]};
  }
  return points;
}

std::complex<double> centreOf(const Landmarks& points) {
  std::complex<double> sum;
  for (const std::complex<double>& point : points) sum += point;
  return sum / static_cast<double>(points.size());
}

// The rotation, scale and shift with the least squared error.
cv::Matx23d similarityBetween(const Landmarks& from, const Landmarks& to) {
  const std::complex<double> source = centreOf(from);
  const std::complex<double> target = centreOf(to);
  std::complex<double> covariance;
  double variance = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    covariance += std::conj(from[i] - source) * (to[i] - target);
    variance += std::norm(from[i] - source);
  }
  require(variance > 0 && std::isfinite(variance),
          "expected a face's landmarks to be finite and apart, found a variance of ", variance);
  const std::complex<double> factor = covariance / variance;
  const std::complex<double> shift = target - factor * source;
  return {factor.real(), -factor.imag(), shift.real(), factor.imag(), factor.real(), shift.imag()};
}

cv::Mat unitFeatureOf(cv::InputArray feature) {
  require(!feature.empty(), "a face's feature is empty");
  cv::Mat values;
  feature.getMat().convertTo(values, CV_64F);
  const double length = cv::norm(values);
  require(length > 0 && std::isfinite(length),
          "expected a face's feature to have a finite length over 0, found ", length);
  return values.reshape(1, {1, static_cast<int>(values.total()) * values.channels()}) / length;
}

class SFace final : public FaceRecognizerSF {
 public:
  explicit SFace(const Net& net) : model_(net) {
    model_.setSize({kCropSide, kCropSide});
    model_.params.swapRB = true;
  }

  void alignCrop(cv::InputArray image, cv::InputArray face, cv::OutputArray crop) const override {
    require(!image.empty(), "the image is empty");
    cv::warpAffine(image, crop, similarityBetween(landmarksOf(face.getMat()), kStandardLandmarks),
                   {kCropSide, kCropSide});
  }

  void feature(cv::InputArray crop, cv::OutputArray values) override {
    const Turns::Turn turn = detail::Access::takeTurn(model_.net);
    model_.setFrame(crop);
    model_.net.forward(values);
  }

  double match(cv::InputArray first, cv::InputArray second, int distance) const override {
    require(distance == FR_COSINE || distance == FR_NORM_L2,
            "expected the distance FR_COSINE (0) or FR_NORM_L2 (1), found ", distance);
    const cv::Mat a = unitFeatureOf(first);
    const cv::Mat b = unitFeatureOf(second);
    require(a.cols == b.cols, "expected features of one size, found ", a.cols, " and ", b.cols);
    return distance == FR_COSINE ? a.dot(b) : cv::norm(a, b);
  }

 private:
  Model::Impl model_;
};

}  // namespace

FaceRecognizerSF::~FaceRecognizerSF() = default;

cv::Ptr<FaceRecognizerSF> FaceRecognizerSF::create(const cv::String& model,
                                                   const cv::String& config, int backend_id,
                                                   int target_id) {
  return cv::makePtr<SFace>(preferring(readNet(model, config), backend_id, target_id));
}

cv::Ptr<FaceRecognizerSF> FaceRecognizerSF::create(const cv::String& framework,
                                                   const std::vector<uchar>& bufferModel,
                                                   const std::vector<uchar>& bufferConfig,
                                                   int backend_id, int target_id) {
  return cv::makePtr<SFace>(
      preferring(readNet(framework, bufferModel, bufferConfig), backend_id, target_id));
}

}  // namespace saker::dnn
