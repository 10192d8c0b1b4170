// Converters of the plugins of TensorRT and MMDeploy that suppress overlapping boxes. Their outputs
// have fixed sizes, and so has every step here: nothing waits for a count.
#include <algorithm>
#include <cmath>

#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/selection.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

// Stands for the score of a box that is out. Half holds it, where an infinity would look like an
// overflow.
constexpr float kNoScore = -65000;

// K for each image, or for each image and class.
struct Candidates {
  Value boxes;    // [I,K,4]
  Value scores;   // [I,K]
  Value classes;  // [I,K], Int64
  Value places;   // [I,K], Int64: among the boxes that the node was given
};

struct Thresholds {
  float score;  // that a box must be over
  float overlap;
  int64_t backgroundClass;
};

// Rows `indices` [I,K] of each image's `rows` [I,N,4].
Value pickedBoxes(const Value& rows, const Value& indices) {
  return emit(ops::GatherElements{1}, {rows, indices.unsqueeze({2}).expand({1, 1, 4})});
}

// Scores [B,N,C] without those of the background.
Value foregroundOf(const Value& scores, const Thresholds& thresholds) {
  if (thresholds.backgroundClass < 0) return scores;
  return where(equal(countTo(scores.size(2)), thresholds.backgroundClass), kNoScore, scores);
}

// Whether each of the boxes [I,K,4] is left in any of the classes of its scores [I,C,K].
Value survivors(const Value& boxes, const Value& scores, const Thresholds& thresholds,
                int64_t mostPerClass) {
  const std::vector<Value> found =
      emitMany(ops::NonMaxSuppression{},
               {boxes, scores, boxes.ints({mostPerClass}), boxes.scalar(thresholds.overlap),
                boxes.scalar(std::max(thresholds.score, kNoScore / 2))},
               2);
  const Value& rows = found[0];
  const Value all = boxes.size(0) * boxes.size(1);
  // The rows past the count all go to a spare place at the end.
  const Value places =
      where(less(countTo(rows.size(0)), found[1]),
            rows.gather(1, rows.scalar(0)) * boxes.size(1) + rows.gather(1, rows.scalar(2)), all);
  const Value no = boxes.make(HostTensor::scalar(DType::Bool, 0));
  return emit(ops::ScatterElements{},
              {no.expand({all + 1}), places, no.scalar(1).expand({places.shape()})})
      .slice(0, 0, all)
      .reshape({boxes.shape(0, 2)});
}

struct Detections {
  Candidates best;  // by falling score, with zeros past the count
  Value isValid;    // [B,most]

  Value count() const {
    return isValid.cast(DType::Int32).reduce(ops::Reduce::Kind::Sum, {1}, true);
  }
  Value orMinusOne(const Value& numbers, DType type) const {
    return where(isValid, numbers, -1).cast(type);
  }
};

// `all` has a row for each image.
Detections bestOf(const Candidates& all, const Value& isLeft, int64_t most) {
  const Value left = where(isLeft, all.scores, kNoScore);
  const Value padded = emit(ops::Pad{}, {left, left.ints({0, 0, 0, most}), left.scalar(kNoScore)});
  const std::vector<Value> top = emitMany(ops::TopK{}, {padded, left.ints({most})}, 2);
  const Value isValid = less(kNoScore / 2, top[0]);
  const Value indices = where(isValid, top[1], 0);
  const auto picked = [&](const Value& each) {
    return where(isValid, emit(ops::GatherElements{1}, {each, indices}), 0);
  };
  return {{where(isValid.unsqueeze({2}), pickedBoxes(all.boxes, indices), 0),
           where(isValid, top[0], 0), picked(all.classes), picked(all.places)},
          isValid};
}

// As [B,N,L,4], where L is 1 for boxes that the classes share.
Value boxesByClass(const Call& node) {
  const Value boxes = node.input(0);
  return boxes.reshape({boxes.size(0), node.input(1).size(1), -1, 4});
}

Value cornersOf(const Call& node, const Value& boxes, const Value& anchors) {
  const int64_t coding = node.integer("box_coding", 0);
  require(coding == 0 || coding == 1, "expected a box_coding of 0 or 1, found ", coding);
  if (coding == 0) return anchors ? boxes + anchors : boxes;
  Value centres = boxes.slice(2, 0, 2);
  Value sizes = boxes.slice(2, 2, 4);
  if (anchors) {
    centres = centres * anchors.slice(2, 2, 4) + anchors.slice(2, 0, 2);
    sizes = compute(Function::Exp, sizes) * anchors.slice(2, 2, 4);
  }
  return concat({centres - sizes * 0.5, centres + sizes * 0.5}, 2);
}

// Looks at the best scores of all classes together, as many as TensorRT does.
Results efficientSuppression(const Call& node) {
  constexpr int64_t kMostCandidates = 5000;
  const int64_t most = node.positive("max_output_boxes", 100);
  // A score at the threshold stays.
  const Thresholds thresholds{std::nextafter(node.number("score_threshold", 0.5F), -INFINITY),
                              node.number("iou_threshold", 0.5F),
                              node.integer("background_class", -1)};
  Value scores = node.input(1);
  scores = scores.reshape({scores.shape(0, 3)});
  if (node.flag("score_activation")) scores = compute(Function::Sigmoid, scores);
  const Value images = scores.size(0);
  const Value classCount = scores.size(2);
  const std::vector<Value> top = emitMany(ops::TopK{},
                                          {foregroundOf(scores, thresholds).reshape({images, -1}),
                                           minimum(scores.size(1) * classCount, kMostCandidates)},
                                          2);
  const Value places = top[1] / classCount;
  const Value classes = top[1] - places * classCount;

  const Value given = boxesByClass(node);
  const Value ownPlaces = places * given.size(2) + minimum(classes, given.size(2) - 1);
  Value anchors = node.optional(2);
  if (anchors) anchors = pickedBoxes(anchors.expand({images, 1, 1}), places);
  const Value boxes =
      cornersOf(node, pickedBoxes(given.reshape({images, -1, 4}), ownPlaces), anchors);

  Value byClass = top[0].unsqueeze({1});
  if (!node.flag("class_agnostic")) {
    const Value isOwn = equal(classes.unsqueeze({1}), countTo(classCount).unsqueeze({1}));
    byClass = where(isOwn, byClass, kNoScore);
  }
  const Detections found =
      bestOf({boxes, top[0], classes, places}, survivors(boxes, byClass, thresholds, most), most);
  return {found.count(), found.best.boxes, found.best.scores,
          found.best.classes.cast(DType::Int32)};
}

struct BatchedSettings {
  Thresholds thresholds;
  int64_t perClass;  // all if it is not positive
  int64_t most;
  bool countsLastPixel;  // in a box's width and height
  bool clips;
};

// Looks at the best scores of each class.
Detections batchedSuppression(const Call& node, const BatchedSettings& settings) {
  Value scores = node.input(1);
  scores = scores.reshape({scores.shape(0, 2), -1});
  const Value images = scores.size(0);
  const Value count = scores.size(1);
  const Value classCount = scores.size(2);
  const std::vector<Value> top =
      emitMany(ops::TopK{},
               {foregroundOf(scores, settings.thresholds).transpose({0, 2, 1}),
                settings.perClass > 0 ? minimum(count, settings.perClass) : count},
               2);
  const Value given = boxesByClass(node);
  const Value classes = countTo(classCount).unsqueeze({1}).expand({top[1].shape()});
  const Value places = (minimum(classes, given.size(2) - 1) * count + top[1]).reshape({images, -1});
  const Value boxes = pickedBoxes(given.transpose({0, 2, 1, 3}).reshape({images, -1, 4}), places);

  const Value measured = settings.countsLastPixel ? boxes + boxes.floats({0, 0, 1, 1}) : boxes;
  const Value isLeft =
      survivors(measured.reshape({images * classCount, -1, 4}),
                top[0].reshape({images * classCount, 1, -1}), settings.thresholds, settings.most);
  return bestOf({settings.clips ? compute(Function::Clip, boxes, 0, 1) : boxes,
                 top[0].reshape({images, -1}), classes.reshape({images, -1}), places},
                isLeft.reshape({images, -1}), settings.most);
}

template <bool countHasTwoAxes>
Results tensorRtSuppression(const Call& node) {
  // The operands' shapes say the first two, and the last only trades accuracy for speed.
  for (const char* name : {"shareLocation", "numClasses", "scoreBits"}) node.find(name);
  const bool usesCaffesSizes = node.flag("caffeSemantics", true);
  const Detections found =
      batchedSuppression(node, {{node.number("scoreThreshold", 0), node.number("iouThreshold", 0),
                                 node.integer("backgroundLabelId", 0)},
                                node.integer("topK"),
                                node.positive("keepTopK"),
                                !node.flag("isNormalized", true) && usesCaffesSizes,
                                node.flag("clipBoxes", true)});
  return {countHasTwoAxes ? found.count() : found.count().squeeze({1}), found.best.boxes,
          found.best.scores, found.orMinusOne(found.best.classes, DType::Float32)};
}

Results mmdeploySuppression(const Call& node) {
  // The operands say the first two, and the last does not change how boxes are measured.
  for (const char* name : {"num_classes", "return_index", "is_normalized"}) node.find(name);
  const Detections found =
      batchedSuppression(node, {{node.number("score_threshold", 0), node.number("iou_threshold", 0),
                                 node.integer("background_label_id", 0)},
                                node.integer("topk"),
                                node.positive("keep_topk"),
                                false,
                                node.flag("clip_boxes", true)});
  return {concat({found.best.boxes, found.best.scores.unsqueeze({2})}, 2),
          found.orMinusOne(found.best.classes, DType::Int32),
          found.orMinusOne(found.best.places, DType::Int32)};
}

constexpr OpRow kSuppressionRows[] = {
    {"BatchedNMSDynamic_TRT", kPlugin, tensorRtSuppression<true>},
    {"BatchedNMS_TRT", kPlugin, tensorRtSuppression<false>},
    {"EfficientNMS_TRT", kPlugin, efficientSuppression,
     "Looks at an image's 5,000 best scores, as TensorRT does."},
    {"TRTBatchedNMS", kPlugin, mmdeploySuppression},
};

}  // namespace

OpRows suppressionOps() { return kSuppressionRows; }

}  // namespace saker::onnx
