// In the style of the text samples: a detector's corners, cut out for a recognizer.
#include <iostream>
#include <opencv2/dnn/dnn.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

using namespace cv;
using namespace cv::dnn;

int main(int /*argc*/, char** argv) {
  TextDetectionModel_DB detector(argv[1]);
  detector.setBinaryThreshold(0.3F).setPolygonThreshold(0.6F).setUnclipRatio(1.7);
  detector.setInputParams(1, Size(128, 96));
  TextRecognitionModel recognizer(argv[2]);
  recognizer.setVocabulary({"t", "e", "x", "s"}).setDecodeType("CTC-greedy");
  recognizer.setInputParams(1, Size(64, 8));

  const Mat frame = imread(argv[3]);
  std::vector<std::vector<Point>> found;
  detector.detect(frame, found);
  for (const std::vector<Point>& corners : found) {
    const std::vector<Point2f> from(corners.begin(), corners.end());
    const std::vector<Point2f> to{{0, 7}, {0, 0}, {63, 0}, {63, 7}};
    Mat line;
    warpPerspective(frame, line, getPerspectiveTransform(from, to), Size(64, 8));
    std::cout << Mat(corners).t() << " reads '" << recognizer.recognize(line) << "'\n";
  }
}
