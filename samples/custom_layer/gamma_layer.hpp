// A custom layer that bends each value by a power and keeps its sign: once for the CPU alone, and
// once with a GPU form as well.
#pragma once

#include <cmath>
#include <saker/dnn.hpp>

namespace saker::samples {

class GammaLayer : public dnn::Layer {
 public:
  explicit GammaLayer(const dnn::LayerParams& params)
      : Layer(params), gamma_(params.get<float>("gamma", 1)) {}
  static cv::Ptr<Layer> create(dnn::LayerParams& params) { return cv::makePtr<GammaLayer>(params); }

  // The output has the input's shape, so getMemoryShapes needs no override.
  using Layer::forward;
  void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
               cv::OutputArrayOfArrays /*internals*/) override {
    const cv::Mat input = inputs.getMat(0);
    cv::Mat output = outputs.getMat(0);
    const auto* from = input.ptr<float>();
    auto* to = output.ptr<float>();
    for (size_t i = 0; i < input.total(); ++i) {
      to[i] = std::copysign(std::pow(std::abs(from[i]), gamma_), from[i]);
    }
  }

 protected:
  float gamma_;
};

// In gamma_kernel.cu.
void queueGamma(const float* input, float* output, size_t count, float gamma, CUstream_st* stream);

class CudaGammaLayer : public GammaLayer {
 public:
  using GammaLayer::GammaLayer;
  static cv::Ptr<Layer> create(dnn::LayerParams& params) {
    return cv::makePtr<CudaGammaLayer>(params);
  }

  // It only launches a kernel on the stream, so it may become a part of the network's CUDA graph.
  dnn::CudaMode cudaMode() const override { return dnn::CudaMode::Recorded; }

  void forwardCuda(const std::vector<dnn::Tensor>& inputs, const std::vector<dnn::Tensor>& outputs,
                   const std::vector<dnn::Tensor>& /*internals*/, CUstream_st* stream) override {
    queueGamma(static_cast<const float*>(inputs[0].data()), static_cast<float*>(outputs[0].data()),
               inputs[0].total(), gamma_, stream);
  }
};

}  // namespace saker::samples
