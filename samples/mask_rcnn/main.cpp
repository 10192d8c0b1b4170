// Draws the masks that TensorFlow's Mask R-CNN finds in a photo.
#include "common/command_line.hpp"
#include "common/detector.hpp"
#include "common/drawing.hpp"
#include "common/image_files.hpp"

namespace samples {
namespace {

void drawMasks(const CommandLine& line) {
  cv::Mat image = readImage(line.image());
  saker::dnn::Net net = line.readNet();

  // One forward gives the boxes and, for each box, a small mask of every class.
  Family family = familyNamed("mask-rcnn");
  family.outputs = {line.text("boxes"), line.text("masks")};
  family.preprocessing = line.adjust(family.preprocessing);
  family.threshold = static_cast<float>(line.number("threshold"));
  const Detections found = detect(net, family, image);

  const std::vector<std::string> classNames = line.classNames(family.classNames);
  printDetections(found, classNames);
  drawDetections(image, found, classNames);
  writeImage(line.text("out"), image);
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  return samples::runSample(argc, argv, "Draws the masks of the objects in a photo.",
                            {{"out", "masks.png", "the picture to write"},
                             {"threshold", "0.5", "the least score of an object"},
                             {"boxes", "detection_out_final", "the layer that gives the boxes"},
                             {"masks", "detection_masks", "the layer that gives the masks"}},
                            samples::drawMasks);
}
