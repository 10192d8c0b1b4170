// The heads of detectors: decoding boxes, and keeping the best. The graph's ops of the same names
// define each result.
#pragma once

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

struct DetectionSettings {
  int images = 0;
  int priors = 0;
  int classes = 1;
  int backgroundClass = -1;
  bool shareLocation = true;
  bool cornerCoding = false;
  bool varianceInDeltas = false;
  bool deltasYFirst = false;
  bool normalized = true;
  bool clip = false;
  float scoreThreshold = 0;
  int topK = 0;  // at most `priors`
  float overlapThreshold = 0;
  int keepTopK = 0;
};

struct DetectionOperands {
  TensorView deltas;  // as float32 or float16, with any strides
  TensorView scores;
  const float* priors = nullptr;
  const float* imageSize = nullptr;  // needed only to clip boxes that are not normalised
  float* rows = nullptr;
};

cudaError_t detectionOutput(const Gpu& gpu, cudaStream_t stream, const DetectionSettings& settings,
                            const DetectionOperands& operands, void* workspace);
size_t detectionWorkspaceBytes(const DetectionSettings& settings);

inline constexpr int kMaxAnchors = 32;

struct RegionSettings {
  int classes = 1;
  int anchorCount = 0;
  float anchors[kMaxAnchors][2] = {};  // width and height, as fractions of the image's
  bool softmax = false;
  bool activated = false;
  float centerScale = 1;
  float scoreThreshold = 0;
  float minObjectness = 0;
  float overlapThreshold = 0;
};

// The input is float32 or float16, with any strides.
cudaError_t region(const Gpu& gpu, cudaStream_t stream, const RegionSettings& settings,
                   const TensorView& input, float* rows, void* workspace);
size_t regionWorkspaceBytes(const RegionSettings& settings, const TensorView& input);

struct SuppressionSettings {
  bool centered = false;
  int limitPerClass = 0;
  float overlapThreshold = 0;
  bool hasScoreThreshold = false;
  float scoreThreshold = 0;
};

// Boxes [B,N,4] and scores [B,C,N] are float32 or float16, with any strides. `rows` has room for
// B * C * limitPerClass rows of image, class and box; those past `count` are zeros. Only the
// first `*boxCount` boxes take part, or all if that is null.
cudaError_t nonMaxSuppression(const Gpu& gpu, cudaStream_t stream,
                              const SuppressionSettings& settings, const TensorView& boxes,
                              const TensorView& scores, const int64_t* boxCount, int64_t* rows,
                              int64_t* count, void* workspace);
size_t suppressionWorkspaceBytes(const SuppressionSettings& settings, const TensorView& scores);

}  // namespace saker::kernels
