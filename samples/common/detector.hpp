// The families of detectors, and a photo's way through one.
#pragma once

#include "common/decoding.hpp"
#include "common/preprocessing.hpp"

namespace samples {

struct Family {
  std::string name;
  Preprocessing preprocessing;
  Decoder decode = nullptr;
  float threshold = 0.4F;
  float overlap = 0;  // for suppression; 0 where the model needs none
  std::vector<std::string> classNames;
  std::vector<std::string> outputs;  // empty for all that the model declares
};

// "yolox, yolov8, ..."
std::string familyNames();
Family familyNamed(const std::string& name);
// By the file's format, the inputs and the outputs. Throws where they don't tell.
Family guessFamily(const saker::dnn::Net& net, const std::string& modelFile);

// In the photo's pixels, the best first.
Detections detect(saker::dnn::Net& net, const Family& family, const cv::Mat& image);

}  // namespace samples
