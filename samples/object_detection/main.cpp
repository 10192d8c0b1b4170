// Finds the objects in a photo and draws labelled boxes around them.
#include "common/detector.hpp"
#include "common/image_files.hpp"

namespace samples {
namespace {

void detectObjects(const CommandLine& line) {
  cv::Mat image = readImage(line.input());
  Detector detector(line);
  const Detections found = detector.detect(image);
  printDetections(found, detector.classNames());
  drawDetections(image, found, detector.classNames());
  writeImage(line.text("out"), image);
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  std::vector<samples::Flag> flags = samples::Detector::flags();
  flags.push_back({"out", "detections.png", "the picture to write"});
  return samples::runSample(argc, argv, "Draws labelled boxes around the objects in a photo.",
                            flags, samples::detectObjects);
}
