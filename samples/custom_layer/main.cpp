// Builds a small network around a custom layer, and runs it on the CPU, on the GPU with the layer
// as a fallback, and on the GPU with the layer's own kernel.
#include <iostream>
#include <saker/dnn/layer.details.hpp>

#include "gamma_layer.hpp"

using namespace saker::dnn;

namespace {

Net blurBendAndPool(Target target) {
  LayerParams blur;
  blur.set("kernel_size", 3);
  blur.set("num_output", 8);
  blur.blobs = {cv::Mat(std::vector{8, 3, 3, 3}, CV_32F, cv::Scalar(1.0 / 27))};
  LayerParams gamma;
  gamma.set("gamma", 0.45);
  LayerParams pool;
  pool.set("pool", "ave");
  pool.set("global_pooling", true);

  Net net;
  net.addLayerToPrev("blur", "Convolution", blur);
  net.addLayerToPrev("bend", "Gamma", gamma);
  net.addLayerToPrev("mean", "Pooling", pool);
  net.setPreferableTarget(target);
  return net;
}

void run(const std::string& title, Target target, const cv::Mat& blob) {
  Net net = blurBendAndPool(target);
  net.setInput(blob);
  std::cout << title << ": " << *net.forward().ptr<float>() << "\n";
  for (const Fallback& fallback : net.getFallbacks()) {
    std::cout << "  '" << fallback.layer << "' ran on the CPU: " << fallback.reason << "\n";
  }
}

}  // namespace

int main() try {
  cv::Mat blob(std::vector{1, 3, 256, 256}, CV_32F);
  cv::randu(blob, 0, 1);

  CV_DNN_REGISTER_LAYER_CLASS(Gamma, saker::samples::GammaLayer);
  run("CPU", DNN_TARGET_CPU, blob);
  if (getAvailableTargets(DNN_BACKEND_CUDA).empty()) {
    std::cout << "There is no GPU for the other two runs.\n";
    return 0;
  }
  run("GPU with a fallback", DNN_TARGET_CUDA, blob);

#ifdef WITH_GAMMA_KERNEL
  // This hides the first registration.
  CV_DNN_REGISTER_LAYER_CLASS(Gamma, saker::samples::CudaGammaLayer);
  run("GPU alone", DNN_TARGET_CUDA, blob);
#endif
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
