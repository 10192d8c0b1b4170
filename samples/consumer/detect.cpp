// Prints the objects that a YOLOX model finds in a photo, on the GPU if there is one.
#include <iostream>
#include <opencv2/imgcodecs.hpp>
#include <saker/dnn.hpp>

using namespace saker::dnn;

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "Usage: detect YOLOX.onnx PHOTO...\n";
    return 2;
  }
  DetectionModel model(argv[1]);
  model.setPreferableBackend(DNN_BACKEND_CUDA).setPreferableTarget(DNN_TARGET_CUDA_FP16);
  model.setOutputLayout("yolox");
  Image2BlobParams input;
  input.paddingmode = DNN_PMODE_LETTERBOX_TOP_LEFT;
  input.borderValue = cv::Scalar::all(114);
  model.setInputParams(input);

  for (const std::string& file : std::vector<std::string>(argv + 2, argv + argc)) {
    const cv::Mat photo = cv::imread(file);
    if (photo.empty()) throw std::runtime_error(file + " cannot be read as an image");
    std::vector<int> classes;
    std::vector<float> scores;
    std::vector<cv::Rect> boxes;
    model.detect(photo, classes, scores, boxes, 0.5F, 0.45F);
    for (size_t i = 0; i < boxes.size(); ++i) {
      std::cout << file << ": class " << classes[i] << ", score " << scores[i] << ", from "
                << boxes[i].tl() << " to " << boxes[i].br() << '\n';
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
