// Sizes are rounded as in the code that each kind of model is trained with.
#include "images/placement.hpp"

#include "core/error.hpp"

namespace saker::tasks {
namespace {

double factorToFit(cv::Size image, cv::Size size) {
  return std::min(static_cast<double>(size.width) / image.width,
                  static_cast<double>(size.height) / image.height);
}

// One side is exact, and the other rounded down.
cv::Size covering(cv::Size image, cv::Size size) {
  const int64_t width = int64_t{image.width} * size.height / image.height;
  const int64_t height = int64_t{image.height} * size.width / image.width;
  require(std::max(width, height) < INT32_MAX, "an image of ", image.width, "x", image.height,
          " is too narrow to crop to ", size.width, "x", size.height);
  return width >= size.width ? cv::Size(static_cast<int>(width), size.height)
                             : cv::Size(size.width, static_cast<int>(height));
}

Placement letterboxed(cv::Size image, const Settings& settings) {
  const bool isCentred = settings.options.fit == Fit::Letterbox;
  cv::Size blob = *settings.options.size;
  const double factor = factorToFit(image, blob);
  const auto side = [&](int length) {
    return std::max(1, isCentred ? cvRound(length * factor) : cvFloor(length * factor));
  };
  const cv::Size resized(side(image.width), side(image.height));
  if (const int multiple = settings.sizeMultiple; settings.sizeIsOpen && multiple > 0) {
    const cv::Size spare = blob - resized;
    blob = resized + cv::Size(spare.width % multiple, spare.height % multiple);
  }
  return {image, blob, {isCentred ? cv::Point((blob - resized) / 2) : cv::Point(), resized}};
}

Placement grown(cv::Size image, const Settings& settings) {
  constexpr double kUsualGrowth = 5.0 / 3;  // keeps a panorama from growing without bound
  const cv::Size least = *settings.options.size;
  const int longest = settings.longestSide > 0
                          ? settings.longestSide
                          : cvRound(kUsualGrowth * std::max(least.width, least.height));
  const double toLongest = factorToFit(image, {longest, longest});
  const bool isCapped = toLongest * factorToFit(least, image) < 1;
  const cv::Size exact =
      isCapped ? cv::Size(cv::Size2d(image) * toLongest) : covering(image, least);
  const int multiple = std::max(settings.sizeMultiple, 1);
  const auto side = [&](int length) {
    constexpr int kLeastSide = 32;  // which a backbone's strides leave a cell of
    const double wanted = std::max(length, std::min({kLeastSide, least.width, least.height}));
    return std::max(cvRound(wanted / multiple), 1) * multiple;
  };
  const cv::Size blob(side(exact.width), side(exact.height));
  return {image, blob, {{}, blob}};
}

}  // namespace

Placement place(cv::Size image, const Settings& settings) {
  const Fit fit = *settings.options.fit;
  if (fit == Fit::Letterbox || fit == Fit::LetterboxTopLeft) return letterboxed(image, settings);
  if (fit == Fit::Cover && settings.sizeIsOpen) return grown(image, settings);
  const cv::Size blob = *settings.options.size;
  const auto uncropped = [&](int length, double share) { return cvFloor(length / share + 1e-6); };
  cv::Size resized(uncropped(blob.width, settings.cropShare[0]),
                   uncropped(blob.height, settings.cropShare[1]));
  if (fit == Fit::Crop) resized = covering(image, resized);
  const auto start = [&](int spare) {
    return settings.cropsAtEvenPixel ? -cvRound(spare / 2.0) : -spare / 2;
  };
  return {image,
          blob,
          {{start(resized.width - blob.width), start(resized.height - blob.height)}, resized}};
}

}  // namespace saker::tasks
