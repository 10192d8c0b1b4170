// Times the variants of our convolution kernels on single layers, to see which should be offered.
//
//   convolution_variants [MOST] < layers
//
// Each line of the input is a layer, padded by half its window:
//   batch inputs outputs depth height width taps stride groups relu|silu|gelu none|before|after
// A last word, int8, tf32 or fp32, gives its precision in place of FP16.
// Each line of the output is a layer and its variants' microseconds, in the order they are offered.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <memory>
#include <random>
#include <sstream>

#include "kernels/convolution.hpp"

namespace {

using namespace saker::kernels;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class Handle>
auto owned(Handle* handle, cudaError_t (*destroy)(Handle*)) {
  return std::shared_ptr<Handle>(handle, destroy);
}

constexpr size_t kBufferBytes = size_t{1} << 28;

// Float16 values near ±0.1, since zeros run faster than real data. They are finite in any format.
std::shared_ptr<void> randomBuffer() {
  std::vector<uint16_t> pattern(1 << 20);
  std::minstd_rand engine(1);
  for (uint16_t& bits : pattern) bits = 0x2800 | (engine() & 0x87FF);
  void* address = nullptr;
  check(cudaMalloc(&address, kBufferBytes));
  const size_t patternBytes = pattern.size() * sizeof(uint16_t);
  for (size_t offset = 0; offset < kBufferBytes; offset += patternBytes) {
    check(cudaMemcpy(static_cast<char*>(address) + offset, pattern.data(), patternBytes,
                     cudaMemcpyHostToDevice));
  }
  return owned(address, cudaFree);
}

TensorView channelsLast(ElementType type, int batch, int channels, const int (&sizes)[3]) {
  TensorView view{nullptr, type, 5, {batch, channels, sizes[0], sizes[1], sizes[2]}};
  int64_t stride = 1;
  for (const int axis : {1, 4, 3, 2, 0}) {
    view.strides[axis] = stride;
    stride *= view.sizes[axis];
  }
  const size_t elementBytes = type == ElementType::Float32 ? 4 : 2;
  if (stride * elementBytes > kBufferBytes) throw std::runtime_error("the layer is too large");
  return view;
}

struct Layer {
  ConvolutionProblem problem;
  Epilogue epilogue;
};

Layer parseLayer(const std::string& line) {
  int batch = 0, inputs = 0, outputs = 0, taps = 0, stride = 0, groups = 0;
  int sizes[3] = {};
  std::string activation, residual, precision;
  std::istringstream(line) >> batch >> inputs >> outputs >> sizes[0] >> sizes[1] >> sizes[2] >>
      taps >> stride >> groups >> activation >> residual >> precision;
  const auto isAmong = [](const std::string& word, std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, word) > 0;
  };
  if (std::min({batch, inputs, outputs, sizes[0], sizes[1], sizes[2], taps, stride, groups}) < 1 ||
      !isAmong(activation, {"relu", "silu", "gelu"}) ||
      !isAmong(residual, {"none", "before", "after"}) ||
      !isAmong(precision, {"", "int8", "tf32", "fp32"})) {
    throw std::runtime_error(
        "expected 9 positive numbers, relu|silu|gelu, none|before|after and maybe "
        "int8|tf32|fp32; found '" +
        line + "'");
  }
  ElementType type = precision == "int8" ? ElementType::UInt8 : ElementType::Float32;
  if (precision.empty()) type = ElementType::Float16;
  Layer layer{{.input = channelsLast(type, batch, inputs, sizes),
               .groups = groups,
               .tf32 = precision == "tf32"}};
  for (int i = 0; i < 3; ++i) {
    if (sizes[i] == 1) continue;
    const int output = (sizes[i] + taps / 2 * 2 - taps) / stride + 1;
    layer.problem.axes[i] = {sizes[i], output, taps, stride, 1, taps / 2};
    sizes[i] = output;
  }
  layer.problem.output = channelsLast(type, batch, outputs, sizes);
  if (residual != "none") layer.epilogue.residual = layer.problem.residual = layer.problem.output;
  layer.epilogue.activation = activation == "silu" ? Activation::Silu : Activation::Relu;
  if (activation == "gelu") layer.epilogue.activation = Activation::Gelu;
  layer.epilogue.residualAfterActivation = residual == "after";
  return layer;
}

class Bench {
 public:
  Bench() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreate(&stream));
    stream_ = owned(stream, cudaStreamDestroy);
    for (auto& owner : events_) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreate(&event));
      owner = owned(event, cudaEventDestroy);
    }
  }

  // Of one launch in a chain that is replayed from a graph, as in a forward.
  float microseconds(const ConvolutionVariant& variant, const Layer& layer) const {
    const TensorView& output = layer.problem.output;
    const int launches = output.sizes[0] * output.strides[0] > (4 << 20) ? 6 : 20;
    ConvolutionOperands operands{input_.get(), weights_.get(), output_.get(), layer.epilogue};
    operands.epilogue.bias = operands.epilogue.scales = static_cast<const float*>(weights_.get());
    if (layer.problem.residual.rank > 0) operands.epilogue.residual.data = residual_.get();

    cudaGraph_t graph = nullptr;
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeGlobal));
    for (int i = 0; i < launches; ++i) {
      operands.backwards = i % 2 == 1;
      check(variant.launch(operands, stream_.get()));
    }
    check(cudaStreamEndCapture(stream_.get(), &graph));
    const auto graphOwner = owned(graph, cudaGraphDestroy);
    cudaGraphExec_t chain = nullptr;
    check(cudaGraphInstantiate(&chain, graph));
    const auto chainOwner = owned(chain, cudaGraphExecDestroy);

    for (const auto& event : events_) {
      check(cudaGraphLaunch(chain, stream_.get()));
      check(cudaEventRecord(event.get(), stream_.get()));
    }
    check(cudaStreamSynchronize(stream_.get()));
    float first = 0, second = 0;
    check(cudaEventElapsedTime(&first, events_[0].get(), events_[1].get()));
    check(cudaEventElapsedTime(&second, events_[1].get(), events_[2].get()));
    return 1000 * std::min(first, second) / static_cast<float>(launches);
  }

 private:
  std::shared_ptr<void> input_ = randomBuffer();
  std::shared_ptr<void> weights_ = randomBuffer();
  std::shared_ptr<void> residual_ = randomBuffer();
  std::shared_ptr<void> output_ = randomBuffer();
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> events_[3];
};

}  // namespace

int main(int argc, char** argv) try {
  const size_t most = argc > 1 ? std::stoul(argv[1]) : kUsualVariantCount;
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 0));
  const Gpu gpu{10 * device.major + device.minor, device.multiProcessorCount,
                static_cast<int>(device.sharedMemPerBlockOptin)};
  const Bench bench;
  for (std::string line; std::getline(std::cin, line);) {
    const Layer layer = parseLayer(line);
    std::printf("%s:", line.c_str());
    for (const ConvolutionVariant& variant : convolutionVariants(gpu, layer.problem, most)) {
      std::printf(" %s=%.2f", variant.name.c_str(), bench.microseconds(variant, layer));
    }
    std::printf("\n");
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "convolution_variants: %s\n", error.what());
  return 1;
}
