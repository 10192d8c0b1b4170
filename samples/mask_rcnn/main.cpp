// Draws the masks that TensorFlow's Mask R-CNN finds in a photo.
#include "common/class_names.hpp"
#include "common/command_line.hpp"
#include "common/drawing.hpp"
#include "common/image_files.hpp"
#include "common/preprocessing.hpp"

namespace samples {
namespace {

// Rows of image, class, score and corners as fractions; for each, a small mask of every class.
Detections withMasks(const cv::Mat& rows, cv::Mat masks, cv::Size2d photo, double threshold) {
  if (masks.dims != 4 || rows.total() != 7 * static_cast<size_t>(masks.size[0])) {
    throw std::runtime_error("expected boxes [1,1,N,7] and masks [N,classes,height,width]");
  }
  Detections found;
  for (int i = 0; i < masks.size[0]; ++i) {
    const float* row = rows.ptr<float>() + 7 * i;
    const int label = cvRound(row[1]);
    if (!(row[2] > threshold) || label < 0 || label >= masks.size[1]) continue;
    const cv::Rect2d box(cv::Point2d(row[3] * photo.width, row[4] * photo.height),
                         cv::Point2d(row[5] * photo.width, row[6] * photo.height));
    const cv::Mat mask(masks.size[2], masks.size[3], CV_32F, masks.ptr(i, label));
    found.push_back({label, row[2], box, mask.clone()});
  }
  return found;
}

void drawMasks(const CommandLine& line) {
  cv::Mat image = readImage(line.input());
  saker::dnn::Model model(line.readNet());
  model.setOutputNames({line.text("boxes"), line.text("masks")});
  line.configure(model, {cv::Scalar::all(1), coveringSize(image.size(), {600, 600}), {}, true});

  std::vector<cv::Mat> outputs;
  model.predict(image, outputs);
  const Detections found =
      withMasks(outputs[0], outputs[1], image.size(), line.number("threshold"));

  const std::vector<std::string> classNames = line.classNames(cocoCategories(0));
  printDetections(found, classNames);
  drawDetections(image, found, classNames);
  writeImage(line.text("out"), image);
}

}  // namespace
}  // namespace samples

int main(int argc, char** argv) {
  return samples::runSample(
      argc, argv, "Draws the masks of the objects in a photo.",
      {{"out", "masks.png", "the picture to write"},
       {"threshold", "0.5", "the least score of an object", /*isNumber=*/true},
       {"boxes", "detection_out_final", "the layer that gives the boxes"},
       {"masks", "detection_masks", "the layer that gives the masks"}},
      samples::drawMasks);
}
