// Which factory serves which op. cuda4dnn/target must take the same ops.
#include "primitives/factories.hpp"

namespace saker::cuda {
namespace {

struct Row {
  std::string_view op;
  Factory factory;
};

constexpr Row kRows[] = {
    {"ArgReduce", argReduceCandidates},
    {"Attention", attentionCandidates},
    {"Conv", convolutionCandidates},
    {"ConvTranspose", convolutionCandidates},
    {"Copy", copyCandidates},
    {"CropAndResize", cropAndResizeCandidates},
    {"Cumulative", cumulativeCandidates},
    {"Custom", customCandidates},
    {"DetectionOutput", detectionOutputCandidates},
    {"Elementwise", elementwiseCandidates},
    {"Gather", gatherCandidates},
    {"GatherElements", gatherCandidates},
    {"GatherND", gatherCandidates},
    {"GridSample", gridSampleCandidates},
    {"GroupNorm", groupNormCandidates},
    {"LRN", lrnCandidates},
    {"LayerNorm", layerNormCandidates},
    {"MatMul", productCandidates},
    {"NonMaxSuppression", suppressionCandidates},
    {"NonZero", nonZeroCandidates},
    {"Pad", padCandidates},
    {"PasteMasks", pasteMasksCandidates},
    {"Pool", poolCandidates},
    {"PoolIndices", poolIndicesCandidates},
    {"PyramidRoiAlign", pyramidRoiAlignCandidates},
    {"Quantize", quantizeCandidates},
    {"QuantizedConv", quantizedConvolutionCandidates},
    {"Range", rangeCandidates},
    {"Recurrent", recurrentCandidates},
    {"Reduce", reduceCandidates},
    {"Region", regionCandidates},
    {"Resize", resizeCandidates},
    {"RoiAlign", roiAlignCandidates},
    {"RoiPooling", roiPoolingCandidates},
    {"ScatterElements", scatterCandidates},
    {"ScatterND", scatterCandidates},
    {"SelectBoxes", selectBoxesCandidates},
    {"Softmax", softmaxCandidates},
    {"TopK", topKCandidates},
};

}  // namespace

Factory findFactory(std::string_view op) {
  for (const Row& row : kRows) {
    if (row.op == op) return row.factory;
  }
  return nullptr;
}

}  // namespace saker::cuda
