// Prints the likeliest class of a photo.
#include <cstdio>

#include "common/command_line.hpp"

int main(int argc, char** argv) {
  const samples::Sample sample{
      "Prints a photo's likeliest class. The defaults suit ImageNet models."};
  return samples::runSample(argc, argv, sample, [](const samples::CommandLine& line) {
    const cv::Mat photo = saker::readImage(line.inputs()[0]);
    const saker::Object best = line.predictor(saker::Task::Classify).predict(photo).objects[0];
    std::printf("%5.1f%%  %s\n", 100 * best.score, samples::nameOf(best).c_str());
  });
}
