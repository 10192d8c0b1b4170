// In the style of the model zoo's demos: opencv.hpp, a table of backends, and a class around a Net.
#include <iostream>
#include <opencv2/opencv.hpp>

using namespace std;
using namespace cv;

const vector<pair<dnn::Backend, dnn::Target>> kDevices = {
    {dnn::DNN_BACKEND_OPENCV, dnn::DNN_TARGET_CPU},
    {dnn::DNN_BACKEND_CUDA, dnn::DNN_TARGET_CUDA},
    {dnn::DNN_BACKEND_CUDA, dnn::DNN_TARGET_CUDA_FP16},
#if CV_VERSION_MINOR >= 6
    {dnn::DNN_BACKEND_TIMVX, dnn::DNN_TARGET_NPU},
#endif
#if OPENCV_DNN_API_VERSION >= 20221220
    {dnn::DNN_BACKEND_CANN, dnn::DNN_TARGET_NPU},
#endif
};

class Detector {
 public:
  Detector(const string& path, dnn::Backend backend, dnn::Target target)
      : net_(dnn::readNetFromONNX(path)) {
    net_.setPreferableBackend(backend);
    net_.setPreferableTarget(target);
  }

  void print(const Mat& image) {
    net_.setInput(dnn::blobFromImage(image, 1, Size(64, 64)));
    vector<Mat> outputs;
    net_.forward(outputs, vector<String>{"boxes", "scores"});
    vector<Rect2d> boxes;
    vector<float> scores;
    for (int i = 0; i < outputs[0].size[1]; ++i) {
      boxes.emplace_back(*outputs[0].ptr<Rect2f>(0, i));
      scores.push_back(outputs[1].at<float>(0, i, 0));
    }
    vector<int> kept;
    dnn::NMSBoxes(boxes, scores, 0.3F, 0.4F, kept);
    for (const int i : kept) cout << boxes[i] << " scores " << scores[i] << "\n";
  }

 private:
  dnn::Net net_;
};

int main(int /*argc*/, char** argv) {
  for (int i = 0; i < 3; ++i) cout << kDevices[i].first << " with " << kDevices[i].second << "\n";
  Detector(argv[1], kDevices[0].first, kDevices[0].second).print(imread(argv[2]));
}
