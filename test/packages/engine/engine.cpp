// Runs one engine from 8 threads, with nothing but an installed Saker.
#include <fstream>
#include <future>
#include <iostream>
#include <saker/inference.hpp>

namespace {

// y = Relu(x), for x of float32 [1,4], in opset 16.
constexpr char kModel[] =
    "\x3a\x28\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu"
    "\x5a\x13\x0a\x01x\x12\x0e\x0a\x0c\x08\x01\x12\x08\x0a\x02\x08\x01\x0a\x02\x08\x04"
    "\x62\x03\x0a\x01y\x42\x02\x10\x10";

bool givesRelu(const saker::Engine& engine, float value) {
  const auto isRight = [&](const saker::Tensor& output) {
    return cv::norm(output.toMat(), cv::Mat(cv::Matx14f(value, 0, 1, 0))) == 0;
  };
  const saker::Tensor input(cv::Mat(cv::Matx14f(value, -value, 1, -1)), engine.device());
  std::vector<saker::Tensor> outputs = engine.run({input});
  if (!isRight(outputs.at(0))) return false;

  outputs.clear();
  CUstream_st* stream = nullptr;
  saker::ExecutionContext context(engine);
  context.enqueue({input}, outputs, stream);
  return isRight(outputs.at(0));
}

}  // namespace

int main() {
  std::ofstream("model.onnx", std::ios::binary) << kModel;
  saker::Options options;
  options.precision = saker::Precision::Fp16;
  const saker::Engine engine("model.onnx", options);
  bool isRight =
      engine.inputs().size() == 1 && engine.outputs().size() == 1 && engine.metadata().empty();

  std::vector<std::future<bool>> threads(8);
  float value = 0;
  for (auto& thread : threads) thread = std::async(std::launch::async, givesRelu, engine, ++value);
  for (auto& thread : threads) isRight = thread.get() && isRight;
  std::cout << "8 threads on " << saker::toString(engine.device())
            << (isRight ? ": right\n" : ": wrong\n");
  return isRight ? 0 : 1;
}
