// In the style of OpenCV's samples: both namespaces are used, and nothing is qualified.
#include <iostream>
#include <opencv2/dnn.hpp>
#include <opencv2/imgcodecs.hpp>

using namespace cv;
using namespace dnn;

int main(int argc, char** argv) {
  const CommandLineParser parser(argc, argv, "{@model||}{@image||}{backend|0|}{target|0|}");
  const Mat frame = imread(parser.get<String>("@image"));
  Net net = readNet(parser.get<String>("@model"));
  net.setPreferableBackend(parser.get<int>("backend"));
  net.setPreferableTarget(parser.get<int>("target"));

  Mat blob;
  blobFromImage(frame, blob, 0.9, Size(112, 112), Scalar(4, 7, 3), true, false);
  net.setInput(blob);
  Point best;
  double score = 0;
  minMaxLoc(net.forward().reshape(1, 1), nullptr, &score, nullptr, &best);
  std::cout << "class " << best.x << " scores " << score << "\n";

  std::vector<double> ticks;
  const int64 sum = net.getPerfProfile(ticks);
  std::cout << "timed " << (sum > 0 && ticks.size() == net.getLayerNames().size()) << "\n";

  ClassificationModel model(net);
  model.setInputParams(0.5, Size(112, 112));
  const std::pair<int, float> answer = model.classify(frame);
  std::cout << "class " << answer.first << " scores " << answer.second << "\n";

  // This is cv::detail, which a namespace of that name in dnn would make ambiguous.
  std::cout << "test " << static_cast<int>(detail::TEST_EQ) << "\n";
}
