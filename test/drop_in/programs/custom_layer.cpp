// In the style of the tutorials: full names, and the headers beside dnn.hpp.
#include <iostream>
#include <opencv2/dnn/all_layers.hpp>
#include <opencv2/dnn/dict.hpp>
#include <opencv2/dnn/dnn.hpp>
#include <opencv2/dnn/layer.details.hpp>
#include <opencv2/dnn/layer.hpp>
#include <opencv2/dnn/shape_utils.hpp>
#include <opencv2/dnn/version.hpp>

// As OpenCV's own layers are written.
namespace cv {
namespace dnn {

class OffsetLayer : public Layer {
 public:
  explicit OffsetLayer(const LayerParams& params)
      : Layer(params), offset_(params.get<float>("offset", 1)) {}
  static Ptr<Layer> create(LayerParams& params) { return makePtr<OffsetLayer>(params); }

  bool getMemoryShapes(const std::vector<MatShape>& inputs, const int /*requiredOutputs*/,
                       std::vector<MatShape>& outputs,
                       std::vector<MatShape>& /*internals*/) const CV_OVERRIDE {
    outputs.assign(1, shape(1, total(inputs[0])));
    return false;
  }

  void forward(InputArrayOfArrays inputs, OutputArrayOfArrays outputs,
               OutputArrayOfArrays /*internals*/) CV_OVERRIDE {
    inputs.getMat(0).reshape(1, 1).convertTo(outputs.getMat(0), CV_32F, 1, offset_);
  }

 private:
  float offset_;
};

}  // namespace dnn
}  // namespace cv

int main() {
  CV_DNN_REGISTER_LAYER_CLASS(Offset, cv::dnn::OffsetLayer);
  cv::dnn::LayerParams params;
  params.set("offset", -2.5);
  cv::dnn::Net net;
  net.addLayerToPrev("moved", "Offset", params);
  net.setInput(cv::Mat(cv::Matx23f(1, 2, 3, 4, 5, 6)));
  std::vector<cv::Mat> moved{net.forward()};
  std::cout << cv::dnn::toString(cv::dnn::shape(moved[0])) << " " << moved[0] << "\n";

  std::vector<cv::Mat> positive{cv::Mat(moved[0].size(), CV_32F)};
  std::vector<cv::Mat> internals;
  const cv::Ptr<cv::dnn::Layer> relu = cv::dnn::ReLULayer::create(cv::dnn::LayerParams());
  relu->forward(cv::_InputArray(moved), cv::_OutputArray(positive), cv::_OutputArray(internals));
  std::cout << positive[0] << "\n";
}
