// Where an image lies in the network's input.
#pragma once

#include "settings/settings.hpp"

namespace saker::tasks {

struct Placement {
  cv::Size image;
  cv::Size blob;
  cv::Rect area;  // of the resized image, in the blob's pixels; a crop reaches outside

  // The image's pixels for each of the blob's.
  cv::Vec2d step() const {
    return {1 / (static_cast<double>(area.width) / image.width),
            1 / (static_cast<double>(area.height) / image.height)};
  }
  cv::Point2f toImage(cv::Point2f point) const {
    return cv::Point2d((point.x - area.x) * step()[0], (point.y - area.y) * step()[1]);
  }
  cv::Point2f withinImage(cv::Point2f point) const {
    return {std::clamp<float>(point.x, 0, image.width),
            std::clamp<float>(point.y, 0, image.height)};
  }
  // From two corners in the blob to a box within the image.
  cv::Rect2f boxInImage(const float* corners) const {
    return {withinImage(toImage({corners[0], corners[1]})),
            withinImage(toImage({corners[2], corners[3]}))};
  }
};

Placement place(cv::Size image, const Settings& settings);

}  // namespace saker::tasks
