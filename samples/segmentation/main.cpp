// Colours each pixel of a photo by its class.
#include "common/command_line.hpp"

int main(int argc, char** argv) {
  const samples::Sample sample{
      "Colours a photo by class. The defaults suit torchvision's models.",
      {{"out", "segments.png", "the picture to write"},
       {"background", "0", "stays uncoloured, as a class of that name does", /*isNumber=*/true}}};
  return samples::runSample(argc, argv, sample, [](const samples::CommandLine& line) {
    const cv::Mat photo = saker::readImage(line.inputs()[0]);
    saker::Prediction found = line.predictor(saker::Task::Semantic).predict(photo);
    for (saker::Object& region : found.objects) {
      if (region.classId == line.number("background")) region.mask = {};
    }
    samples::show(found, photo, line);
  });
}
