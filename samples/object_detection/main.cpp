// Finds the objects in a photo and draws labelled boxes around them.
#include "common/command_line.hpp"
#include "common/detector.hpp"
#include "common/drawing.hpp"
#include "common/image_files.hpp"

namespace samples {
namespace {

void detectObjects(const CommandLine& line) {
  cv::Mat image = readImage(line.image());
  saker::dnn::Net net = line.readNet();

  const std::string& name = line.text("family");
  Family family = name.empty() ? guessFamily(net, line.model()) : familyNamed(name);
  family.preprocessing = line.adjust(family.preprocessing.fittedTo(net));
  if (!line.text("threshold").empty())
    family.threshold = static_cast<float>(line.number("threshold"));
  const std::vector<std::string> classNames = line.classNames(family.classNames);

  const Detections found = detect(net, family, image);
  printDetections(found, classNames);
  drawDetections(image, found, classNames);
  writeImage(line.text("out"), image);
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  return samples::runSample(
      argc, argv, "Draws labelled boxes around the objects in a photo.",
      {{"out", "detections.png", "the picture to write"},
       {"family", "", "sets the other defaults; guessed if left out: " + samples::familyNames()},
       {"threshold", "", "the least score of a box"}},
      samples::detectObjects);
}
