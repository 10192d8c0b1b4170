// Colours each pixel of a photo by its class.
#include <cstdio>
#include <opencv2/imgproc.hpp>

#include "common/class_names.hpp"
#include "common/command_line.hpp"
#include "common/drawing.hpp"
#include "common/image_files.hpp"
#include "common/preprocessing.hpp"

namespace samples {
namespace {

void segment(const CommandLine& line) {
  const cv::Mat image = readImage(line.input());
  saker::dnn::SegmentationModel model(line.readNet());
  line.configure(model, imageNetInput({512, 512}, saker::dnn::DNN_PMODE_NULL));

  cv::Mat labels;
  model.segment(image, labels);
  cv::resize(labels, labels, image.size(), 0, 0, cv::INTER_NEAREST_EXACT);

  const std::vector<std::string> classNames = line.classNames(vocClasses());
  for (int label = 0; label <= UINT8_MAX; ++label) {
    const cv::Mat where = labels == label;
    const double share = cv::countNonZero(where) / static_cast<double>(where.total());
    if (share == 0) continue;
    std::printf("%5.1f%%  %s\n", 100 * share, nameOfLabel(label, classNames).c_str());
    if (label != line.number("background")) tint(image, where, label);
  }
  writeImage(line.text("out"), image);
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  return samples::runSample(
      argc, argv, "Colours a photo by class. The defaults suit torchvision's models.",
      {{"out", "segments.png", "the picture to write"},
       {"background", "0", "the label that stays uncoloured; -1 for none", /*isNumber=*/true}},
      samples::segment);
}
