// The layers of SSD, R-CNN and YOLO networks, with the meaning that cv::dnn gives them. Data is
// Float32, boxes and positions are computed in float, and no output's shape depends on data.
#pragma once

#include "graph/op.hpp"

namespace saker::ops {

// The columns of a row of detections.
enum DetectionColumn : uint8_t {
  kImageColumn,
  kClassColumn,
  kScoreColumn,
  kBoxColumn,  // x1, y1, x2, y2
  kDetectionColumns = kBoxColumn + 4,
};

// Anchor boxes. Inputs: the feature map's and the image's height and width, as Int64 [2] each, so
// that the compiler folds it. The output is [1,2,H*W*P*4]: boxes as x1, y1, x2, y2 in the order y,
// x, size, offset; then the variances, once for each box.
struct PriorBox {
  static constexpr OpSignature kSignature{"PriorBox", 2, 2, inputSet({0, 1})};
  std::vector<float> widths;  // in pixels
  std::vector<float> heights;
  std::vector<float> offsetsX{0.5F};  // of the centres, in cells
  std::vector<float> offsetsY{0.5F};
  float stepX = 0;  // pixels per cell; 0 for the image's size over the map's
  float stepY = 0;
  std::vector<float> variances{0.1F, 0.1F, 0.1F, 0.1F};
  bool normalized = true;  // over the image's size; else in pixels, with x2 and y2 the last inside
  bool clip = false;       // to [0,1]
  SAKER_FIELDS(widths, heights, offsetsX, offsetsY, stepX, stepY, variances, normalized, clip)
  DType outputType(size_t /*output*/, const Inference& /*io*/) const { return DType::Float32; }
  void infer(Inference& io) const;
};

// Decodes boxes and keeps the best. Each input is read in its elements' order:
//   0 deltas [N,...]  per image [P][L][4] as x, y, w, h; L is 1 if shareLocation, else `classes`
//   1 scores [N,...]  per image [P][classes]
//   2 priors [1,2,P*4] as PriorBox gives them, or [1,1,P*4] if varianceInDeltas; for all images
//   3 image size, only to clip boxes that are not normalised: height, width, then anything
//
// With e = 0 if `normalized`, else 1, and d the deltas times the prior's variances:
//   Corner      box = prior + d
//   CenterSize  w = x2 - x1 + e; centre = d[0] * w + (x1 + w / 2); half = exp(d[2]) * w / 2;
//               box = centre -+ half; likewise for y
//   `clip`      limits x to [0,1], or to [0,trunc(width) - 1] if not normalised; likewise for y
//   area        0 if x2 < x1 or y2 < y1, else (x2 - x1 + e) * (y2 - y1 + e)
//   overlap     i / (area(a) + area(b) - i) if i, the area of the intersection, is over 0; else 0
//
// For each image and each class but the background: take the priors whose score is over
// scoreThreshold (never a NaN), by falling score and then rising index; keep the first topK; walk
// them and drop each whose overlap with one kept earlier is over overlapThreshold. Of all classes'
// boxes an image keeps the first keepTopK by falling score, then rising class, then rising index.
//
// The output is [1,1,N*keepTopK,7]: the rows of image 0 in that order, at once those of image 1,
// and so on, then rows of zeros.
struct DetectionOutput {
  static constexpr OpSignature kSignature{"DetectionOutput", 3, 4};
  enum class Coding : uint8_t { Corner, CenterSize };
  int64_t classes = 1;
  int64_t backgroundClass = -1;  // none if outside [0, classes)
  bool shareLocation = true;
  Coding coding = Coding::CenterSize;
  bool varianceInDeltas = false;  // the priors' variances count as 1
  bool deltasYFirst = false;      // they come as y, x, h, w
  bool normalized = true;
  bool clip = false;
  float scoreThreshold = 0;
  int64_t topK = -1;  // all if not positive
  float overlapThreshold = 0.5F;
  int64_t keepTopK = 100;
  SAKER_FIELDS(classes, backgroundClass, shareLocation, coding, varianceInDeltas, deltasYFirst,
               normalized, clip, scoreThreshold, topK, overlapThreshold, keepTopK)
  void infer(Inference& io) const;

  int64_t locationsPerPrior() const { return shareLocation ? 1 : classes; }
};

// Cuts R boxes, given as fractions, out of data [N,C,H,W] and resizes them to [R,C,height,width].
//   Two inputs, OpenCV's form: data, and R rows of detections as [...,7]. Positions outside the
//   data are moved to its edge, and a NaN to 0.
//   Three inputs, TensorFlow's form: data, boxes [R,4] as y1, x1, y2, x2, and each one's image as
//   Int32 [R]. Positions outside [0,H-1] or [0,W-1], or NaN, give extrapolationValue.
// In both, so does a box whose image is outside [0,N).
//
// Row i samples at y1 * (H-1) + i * ((y2 - y1) * (H-1) / (height-1)), or at 0.5 * (y1 + y2) * (H-1)
// if height is 1; likewise for columns. Each operation rounds, with no fused multiply-add, since
// the last bit decides whether a box that ends on the edge is inside.
struct CropAndResize {
  static constexpr OpSignature kSignature{"CropAndResize", 2, 3};
  int64_t height = 1;
  int64_t width = 1;
  bool nearest = false;  // takes the element at roundf(position); else bilinear
  float extrapolationValue = 0;
  SAKER_FIELDS(height, width, nearest, extrapolationValue)
  void infer(Inference& io) const;
};

// The maxima of data [N,C,H,W] over a grid of bins in each of R regions: [R,C,height,width].
// Inputs: data, and regions [...,5] as image, x1, y1, x2, y2. Along y, and likewise along x, with
// each operation rounded to float:
//   first = roundf(y1 * spatialScale); last = roundf(y2 * spatialScale);
//   ratio = max(last - first + 1, 1) / height;
//   bin i is [trunc(first + i * ratio), first + ceil((i + 1) * ratio)), both ends limited to [0,H].
// An empty bin, a NaN coordinate or an image outside [0,N) gives 0.
struct RoiPooling {
  static constexpr OpSignature kSignature{"RoiPooling", 2, 2};
  int64_t height = 1;
  int64_t width = 1;
  float spatialScale = 1;
  SAKER_FIELDS(height, width, spatialScale)
  void infer(Inference& io) const;
};

// YOLO's head. Inputs: data [N,A*(5+classes),H,W], and the height and width that the anchors are
// measured against, as Int64 [2]. The output is [N,H*W*A,5+classes] in the order y, x, anchor, and
// lacks the first axis if N is 1. With t an anchor's channels, and s the sigmoid, or the identity
// if `activated`, a row is
//   0, 1  (x + (s(t0) - 0.5) * centerScale + 0.5) / W, and likewise for y with t1
//   2, 3  exp(t2) * anchor width / width, or 4 * t2 * t2 * ... if `activated`; likewise with t3
//   4     objectness, s(t4)
//   5...  objectness * s(t5...), or * their softmax; 0 unless that is over scoreThreshold and the
//         objectness is at least minObjectness.
// If overlapThreshold is over 0, then for each image and class the rows with a score are walked by
// falling score, then rising row, and one whose intersection over union with an earlier one that
// was kept is over the threshold has that score set to 0.
struct Region {
  static constexpr OpSignature kSignature{"Region", 2, 2, inputSet({1})};
  int64_t classes = 1;
  std::vector<float> anchors;  // width and height of each
  bool softmax = false;
  bool activated = false;  // the layer before has applied the sigmoid
  float centerScale = 1;
  float scoreThreshold = 0;
  float minObjectness = 0;
  float overlapThreshold = 0;
  SAKER_FIELDS(classes, anchors, softmax, activated, centerScale, scoreThreshold, minObjectness,
               overlapThreshold)
  void infer(Inference& io) const;

  static constexpr int64_t kFirstClassColumn = 5;
  int64_t anchorCount() const { return static_cast<int64_t>(anchors.size()) / 2; }
  int64_t columns() const { return kFirstClassColumn + classes; }
};

// Local response normalisation of data [N,C,...]: x / (bias + alpha / size * sum)^beta, with the
// sum of squares over those of the channels [c - (size-1) / 2, c + size / 2] that exist.
struct Lrn {
  static constexpr OpSignature kSignature{"LRN"};
  int64_t size = 1;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;
  SAKER_FIELDS(size, alpha, beta, bias)
  void infer(Inference& io) const;
};

}  // namespace saker::ops
