// Built-in layers as objects that run alone, on the CPU: `ReLULayer::create(params)`. Unlike
// OpenCV's classes, they have no member for each parameter. docs/layer-types.md lists those.
#pragma once

#include "saker/dnn/net.hpp"

namespace saker::dnn {

/// Runs a network of one layer, with the blobs as they are at finalize.
class SAKER_API BuiltInLayer : public Layer {
 public:
  BuiltInLayer(const cv::String& builtInType, const LayerParams& params);

  using Layer::finalize;
  using Layer::forward;
  bool getMemoryShapes(const std::vector<MatShape>& inputs, int requiredOutputs,
                       std::vector<MatShape>& outputs,
                       std::vector<MatShape>& internals) const override;
  int64_t getFLOPS(const std::vector<MatShape>& inputs,
                   const std::vector<MatShape>& outputs) const override;
  void finalize(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs) override;
  void forward(cv::InputArrayOfArrays inputs, cv::OutputArrayOfArrays outputs,
               cv::OutputArrayOfArrays internals) override;

 private:
  Net netFor(const std::vector<MatShape>& inputs, size_t outputs) const;

  LayerParams params_;
  std::vector<MatShape> finalizedFor_;
  Net net_;
};

#define SAKER_LAYER_CLASS(Stem, builtInType)                             \
  class Stem##Layer : public BuiltInLayer {                              \
   public:                                                               \
    using BuiltInLayer::BuiltInLayer;                                    \
    static cv::Ptr<Stem##Layer> create(const LayerParams& params) {      \
      return cv::makePtr<Stem##Layer>(cv::String(#builtInType), params); \
    }                                                                    \
  };
#define SAKER_LAYER(Type) SAKER_LAYER_CLASS(Type, Type)

// clang-format off
SAKER_LAYER(Acos) SAKER_LAYER(Acosh) SAKER_LAYER(Arg) SAKER_LAYER(Asin) SAKER_LAYER(Asinh)
SAKER_LAYER(Atan) SAKER_LAYER(Atanh) SAKER_LAYER(BatchNorm) SAKER_LAYER(BNLL) SAKER_LAYER(Ceil)
SAKER_LAYER(Celu) SAKER_LAYER(ChannelsPReLU) SAKER_LAYER(Concat) SAKER_LAYER(Const)
SAKER_LAYER(Convolution) SAKER_LAYER(Cos) SAKER_LAYER(Cosh) SAKER_LAYER(Crop)
SAKER_LAYER(CropAndResize) SAKER_LAYER(CumSum) SAKER_LAYER(Deconvolution) SAKER_LAYER(DepthToSpace)
SAKER_LAYER(DetectionOutput) SAKER_LAYER(Eltwise) SAKER_LAYER(ELU) SAKER_LAYER(Erf) SAKER_LAYER(Exp)
SAKER_LAYER(Expand) SAKER_LAYER(Flatten) SAKER_LAYER(Floor) SAKER_LAYER(Gather) SAKER_LAYER(Gelu)
SAKER_LAYER(GeluApproximation) SAKER_LAYER(Gemm) SAKER_LAYER(HardSigmoid) SAKER_LAYER(HardSwish)
SAKER_LAYER(InnerProduct) SAKER_LAYER(Interp) SAKER_LAYER(Log) SAKER_LAYER(LRN) SAKER_LAYER(LSTM)
SAKER_LAYER(MatMul) SAKER_LAYER(MaxUnpool) SAKER_LAYER(Mish) SAKER_LAYER(MVN)
SAKER_LAYER(NaryEltwise) SAKER_LAYER(NormalizeBBox) SAKER_LAYER(Not) SAKER_LAYER(Padding)
SAKER_LAYER(Permute) SAKER_LAYER(Pooling) SAKER_LAYER(Power) SAKER_LAYER(PriorBox)
SAKER_LAYER(Proposal) SAKER_LAYER(Reciprocal) SAKER_LAYER(Reduce) SAKER_LAYER(Region)
SAKER_LAYER(ReLU) SAKER_LAYER(ReLU6) SAKER_LAYER(Reorg) SAKER_LAYER(Reshape) SAKER_LAYER(Resize)
SAKER_LAYER(Round) SAKER_LAYER(Scale) SAKER_LAYER(Selu) SAKER_LAYER(Shift) SAKER_LAYER(Shrink)
SAKER_LAYER(ShuffleChannel) SAKER_LAYER(Sigmoid) SAKER_LAYER(Sign) SAKER_LAYER(Sin)
SAKER_LAYER(Sinh) SAKER_LAYER(Slice) SAKER_LAYER(Softmax) SAKER_LAYER(Softplus)
SAKER_LAYER(Softsign) SAKER_LAYER(SpaceToDepth) SAKER_LAYER(Split) SAKER_LAYER(Sqrt)
SAKER_LAYER(Swish) SAKER_LAYER(Tan) SAKER_LAYER(TanH) SAKER_LAYER(ThresholdedRelu) SAKER_LAYER(Tile)
SAKER_LAYER_CLASS(Abs, AbsVal)
SAKER_LAYER_CLASS(Blank, Identity)
SAKER_LAYER_CLASS(GroupNorm, GroupNormalization)
SAKER_LAYER_CLASS(InstanceNorm, InstanceNormalization)
SAKER_LAYER_CLASS(LayerNorm, LayerNormalization)
// clang-format on

#undef SAKER_LAYER
#undef SAKER_LAYER_CLASS

}  // namespace saker::dnn
