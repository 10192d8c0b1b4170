// Prints the likeliest class of a photo.
#include <cstdio>

#include "common/class_names.hpp"
#include "common/command_line.hpp"
#include "common/image_files.hpp"
#include "common/preprocessing.hpp"

namespace samples {
namespace {

void classify(const CommandLine& line) {
  const cv::Mat image = readImage(line.input());
  saker::dnn::ClassificationModel model(line.readNet());
  line.configure(model, imageNetInput({224, 224}, saker::dnn::DNN_PMODE_CROP_CENTER));
  model.setEnableSoftmaxPostProcessing(line.number("softmax") != 0);

  const auto [label, probability] = model.classify(image);
  std::printf("%5.1f%%  %s\n", 100 * probability, nameOfLabel(label, line.classNames()).c_str());
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  return samples::runSample(
      argc, argv, "Prints a photo's likeliest class. The defaults suit ImageNet models.",
      {{"softmax", "1", "0 keeps the scores as the model gives them", /*isNumber=*/true}},
      samples::classify);
}
