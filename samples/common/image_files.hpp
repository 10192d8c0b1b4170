// Reads and writes pictures. Only the programs include this, as it needs OpenCV's imgcodecs.
#pragma once

#include <opencv2/imgcodecs.hpp>
#include <stdexcept>

namespace samples {

inline cv::Mat readImage(const std::string& path) {
  cv::Mat image = cv::imread(path);
  if (image.empty()) throw std::runtime_error("cannot read '" + path + "' as an image");
  return image;
}

inline void writeImage(const std::string& path, const cv::Mat& image) {
  if (!cv::haveImageWriter(path) || !cv::imwrite(path, image)) {
    throw std::runtime_error("cannot write the image '" + path + "'");
  }
}

}  // namespace samples
