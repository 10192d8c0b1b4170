// A DetectionModel with the preprocessing, thresholds and class names that its family usually has.
#pragma once

#include "common/command_line.hpp"
#include "common/drawing.hpp"

namespace samples {

struct Family {
  std::string name;
  std::string layout;
  saker::dnn::Image2BlobParams input;
  bool followsPhoto = false;  // the input takes each photo's shape, and covers `input.size`
  float threshold = 0.4F;
  float overlap = 0;  // for suppression; 0 where the model needs none
  std::vector<std::string> classNames;
};

class Detector {
 public:
  // Those that it reads, beside the common ones.
  static std::vector<Flag> flags();

  explicit Detector(const CommandLine& line);

  // In the photo's pixels, the best first.
  Detections detect(const cv::Mat& photo);
  const std::vector<std::string>& classNames() const { return family_.classNames; }
  saker::dnn::Net& net() const { return model_.getNetwork_(); }

 private:
  saker::dnn::DetectionModel model_;
  Family family_;
};

}  // namespace samples
