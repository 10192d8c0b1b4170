// Which rule serves which op. cuda4dnn/primitives/table.cpp must have a factory for each.
#include "cuda4dnn/target.hpp"

#include "graph/ops/custom.hpp"
#include "rules.hpp"

namespace saker::cuda {
namespace {

Support customRule(const Op& op, const Inference& /*inputs*/, Precision /*precision*/) {
  if (op.get<ops::Custom>().layer->gpuUse() != CustomLayer::GpuUse::None) return {};
  return Support::refuse("the custom layer has no CUDA form");
}

struct Row {
  std::string_view op;
  Rule rule;
};

constexpr Row kRows[] = {
    {"ArgReduce", numberRule},
    {"Attention", attentionRule},
    {"Conv", convolutionRule},
    {"ConvTranspose", convolutionRule},
    {"CropAndResize", cropRule},
    {"Cumulative", numberRule},
    {"Custom", customRule},
    {"DetectionOutput", detectionOutputRule},
    {"Elementwise", anyOperandsRule},
    {"Gather", gatherRule},
    {"GatherElements", gatherRule},
    {"GatherND", gatherRule},
    {"GridSample", gridSampleRule},
    {"GroupNorm", normRule},
    {"LRN", floatRule},
    {"LayerNorm", normRule},
    {"MatMul", productRule},
    {"NonMaxSuppression", suppressionRule},
    {"NonZero", nonZeroRule},
    {"Pad", movingRule},
    {"PasteMasks", pasteRule},
    {"Pool", poolRule},
    {"PoolIndices", floatRule},
    {"PyramidRoiAlign", pyramidRule},
    {"Quantize", floatRule},
    {"QuantizedConv", quantizedConvolutionRule},
    {"Range", rangeRule},
    {"Recurrent", recurrentRule},
    {"Reduce", numberRule},
    {"Region", regionRule},
    {"Resize", resizeRule},
    {"RoiAlign", cropRule},
    {"RoiPooling", cropRule},
    {"ScatterElements", scatterRule},
    {"ScatterND", scatterRule},
    {"SelectBoxes", selectBoxesRule},
    {"Softmax", floatRule},
    {"TopK", topKRule},
};

class CudaTarget : public Target {
 public:
  Device device() const override { return Device::Cuda; }

  Support support(const Op& op, const Inference& inputs, Precision precision) const override {
    for (const Row& row : kRows) {
      if (row.op == op.name()) return row.rule(op, inputs, precision);
    }
    return Support::refuse(text("CUDA has no primitive for ", op.name()));
  }

  // Tensor cores load 16 bytes of channels at a time; there are kernels for 4 halves too.
  int64_t paddedChannels(int64_t channels, Precision precision) const override {
    return roundUp(channels, precision == Precision::Fp16 && channels > 4 ? 8 : 4);
  }
};

}  // namespace

Support anyOperandsRule(const Op& /*op*/, const Inference& /*inputs*/, Precision /*precision*/) {
  return {.inputs = {kAnyOperand}, .outputs = {kAnyOperand}};
}

const Target& target() {
  static const CudaTarget instance;
  return instance;
}

std::vector<std::string_view> supportedOps() {
  std::vector<std::string_view> names;
  for (const Row& row : kRows) names.push_back(row.op);
  return names;
}

}  // namespace saker::cuda
