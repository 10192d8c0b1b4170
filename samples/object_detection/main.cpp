// Finds the objects in a photo, and draws their boxes and any masks or points.
#include "common/command_line.hpp"

int main(int argc, char** argv) {
  const samples::Sample sample{"Draws labelled boxes around the objects in a photo.",
                               {{"out", "detections.png", "the picture to write"}}};
  return samples::runSample(argc, argv, sample, [](const samples::CommandLine& line) {
    const cv::Mat photo = saker::readImage(line.inputs()[0]);
    samples::show(line.predictor({}).predict(photo), photo, line);
  });
}
