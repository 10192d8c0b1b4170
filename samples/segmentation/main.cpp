// Colours each pixel of a photo by its class.
#include <cstdio>
#include <opencv2/imgproc.hpp>

#include "common/class_names.hpp"
#include "common/command_line.hpp"
#include "common/drawing.hpp"
#include "common/image_files.hpp"

namespace samples {
namespace {

// A map of scores for each class.
std::vector<cv::Mat> splitClasses(cv::Mat scores, bool channelsLast) {
  if (scores.dims != 4 || scores.empty()) {
    throw std::runtime_error("the model's output is not a score for each class and pixel");
  }
  std::vector<cv::Mat> maps;
  if (channelsLast) {
    const cv::Mat byPixel(scores.size[1] * scores.size[2], scores.size[3], CV_32F, scores.data);
    for (int label = 0; label < byPixel.cols; ++label) {
      maps.push_back(byPixel.col(label).clone().reshape(1, scores.size[1]));
    }
  } else {
    for (int label = 0; label < scores.size[1]; ++label) {
      maps.push_back(cv::Mat(scores.size[2], scores.size[3], CV_32F, scores.ptr(0, label)).clone());
    }
  }
  return maps;
}

// Scores are enlarged before the choice, which gives smooth outlines.
cv::Mat bestLabels(const std::vector<cv::Mat>& maps, cv::Size size) {
  cv::Mat labels(size, CV_32S, cv::Scalar(0));
  cv::Mat best(size, CV_32F, cv::Scalar(-FLT_MAX));
  cv::Mat enlarged;
  for (int label = 0; label < std::ssize(maps); ++label) {
    cv::resize(maps[label], enlarged, size);
    labels.setTo(label, enlarged > best);
    cv::max(best, enlarged, best);
  }
  return labels;
}

void segment(const CommandLine& line) {
  const cv::Mat image = readImage(line.image());
  saker::dnn::Net net = line.readNet();
  const Preprocessing how =
      line.adjust(Preprocessing::imageNet({512, 512}, Fit::Stretch).fittedTo(net));

  net.setInput(prepare(image, how).blob);
  const cv::Mat scores = net.forward(net.getOutputPorts().at(0).name);
  const std::vector<cv::Mat> maps = splitClasses(scores, how.channelsLast);
  const cv::Mat labels = bestLabels(maps, image.size());

  const std::vector<std::string> voc = vocClasses();
  const std::vector<std::string> classNames =
      line.classNames(maps.size() == voc.size() ? voc : std::vector<std::string>());
  for (int label = 0; label < std::ssize(maps); ++label) {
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
  return samples::runSample(argc, argv,
                            "Colours a photo by class. The defaults suit torchvision's models.",
                            {{"out", "segments.png", "the picture to write"},
                             {"background", "0", "the label that stays uncoloured; -1 for none"}},
                            samples::segment);
}
