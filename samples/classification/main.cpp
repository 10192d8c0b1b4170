// Prints the likeliest classes of a photo.
#include <cstdio>

#include "common/class_names.hpp"
#include "common/command_line.hpp"
#include "common/image_files.hpp"

namespace samples {
namespace {

// Some models end in a softmax, and some give logits.
cv::Mat toProbabilities(const cv::Mat& scores) {
  double least = 0;
  double most = 0;
  cv::minMaxLoc(scores, &least, &most);
  if (least >= 0 && std::abs(cv::sum(scores)[0] - 1) < 0.01) return scores;
  cv::Mat weights;
  cv::exp(scores - most, weights);
  return weights / cv::sum(weights)[0];
}

void classify(const CommandLine& line) {
  const cv::Mat image = readImage(line.image());
  saker::dnn::Net net = line.readNet();
  const Preprocessing preset = Preprocessing::imageNet({224, 224}, Fit::CropCentre).fittedTo(net);

  net.setInput(prepare(image, line.adjust(preset)).blob);
  const cv::Mat probabilities = toProbabilities(net.forward().reshape(1, 1));

  cv::Mat1i order;
  cv::sortIdx(probabilities, order, cv::SORT_DESCENDING);
  const std::vector<std::string> classNames = line.classNames();
  for (int rank = 0; rank < order.cols && rank < line.number("top"); ++rank) {
    std::printf("%5.1f%%  %s\n", 100 * probabilities.at<float>(order(rank)),
                nameOfLabel(order(rank), classNames).c_str());
  }
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  return samples::runSample(
      argc, argv, "Prints a photo's likeliest classes. The defaults suit ImageNet models.",
      {{"top", "5", "how many classes to print"}}, samples::classify);
}
