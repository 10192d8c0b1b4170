// TFLite_Detection_PostProcess: decodes an SSD's boxes and keeps the best. Every list has a fixed
// length and a count beside it, so no size depends on the image.
#include <algorithm>
#include <cmath>

#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/views.hpp"
#include "tflite/lowering.hpp"

namespace saker::tflite {
namespace {

class Detector {
 public:
  explicit Detector(const Call& call)
      : build_(call.build),
        options_(namedOptions(call.op.customOptions)),
        classes_(options_.count("num_classes")),
        mostBoxes_(options_.count("max_detections")),
        classesPerBox_(options_.count("max_classes_per_detection", 1)),
        anchors_(anchorCount(call)),
        boxes_(decodedBoxes(call)),
        scores_(classScores(call)) {}

  Operands run() {
    const int64_t mostPerClass = options_.count("detections_per_class", 100);
    const Choice choice =
        options_.flag("use_regular_nms") ? withinClasses(mostPerClass) : acrossClasses();
    // These tell the converter how to store the outputs.
    options_.requireAllRead(
        "_output_quantized _output_types _output_shapes "
        "_support_output_type_float_in_quantized_op");

    const int64_t rows = elementCount({mostBoxes_, classesPerBox_});
    const ValueId boxes = build_.add(ops::Gather{}, {boxes_, choice.anchors});
    const auto listed = [&](ValueId values, const Shape& shape) {
      return Operand{build_.reshape(values, shape)};
    };
    return {listed(filled(boxes, choice.count), {1, rows, 4}),
            listed(filled(build_.cast(choice.classes, DType::Float32), choice.count), {1, rows}),
            listed(filled(choice.scores, choice.count), {1, rows}),
            {build_.cast(choice.count, DType::Float32)}};
  }

 private:
  // The lists have a row for each box, and a column for each of its classes that is reported.
  struct Choice {
    ValueId anchors;
    ValueId classes;
    ValueId scores;
    ValueId count;
  };

  int64_t anchorCount(const Call& call) const {
    const Shape& shape = build_.shape(call.plain(2, 2));
    const int64_t count = shape[0] != kUnknown || call.inputTensor(2).openShape.empty()
                              ? shape[0]
                              : call.inputTensor(2).openShape[0];
    require(count > 0 && mayEqual(shape[1], 4), "expected anchors of shape [boxes,4], found ",
            shape);
    return count;
  }

  // [anchors,4] as y1, x1, y2, x2. Further columns of the deltas are key points.
  ValueId decodedBoxes(const Call& call) const {
    const ValueId deltas = build_.reshape(build_.slice(call.plain(0, 3), 2, 0, 4), {anchors_, 4});
    const auto pairAt = [&](ValueId rows, int64_t first) {
      return build_.slice(rows, 1, first, first + 2);
    };
    const auto unscaled = [&](int64_t first, const char* y, const char* x) {
      const std::vector scales{options_.number(y), options_.number(x)};
      require(scales[0] > 0 && scales[1] > 0, "expected a positive ", y, " and ", x, ", found ",
              scales[0], " and ", scales[1]);
      return build_.apply(Function::Div,
                          {pairAt(deltas, first), build_.constant(HostTensor::of({2}, scales))});
    };
    const ValueId sizes = pairAt(call.plain(2), 2);
    const ValueId shift = build_.apply(Function::Mul, {unscaled(0, "y_scale", "x_scale"), sizes});
    const ValueId centres = build_.apply(Function::Add, {shift, pairAt(call.plain(2), 0)});
    const ValueId growth = build_.apply(Function::Exp, {unscaled(2, "h_scale", "w_scale")});
    const ValueId halves = build_.apply(Function::Mul, {growth, build_.scaled(sizes, 0.5)});
    return build_.concat({build_.apply(Function::Sub, {centres, halves}),
                          build_.apply(Function::Add, {centres, halves})},
                         1);
  }

  // [anchors,classes], without the background that may come first.
  ValueId classScores(const Call& call) const {
    const ValueId given = call.plain(1, 3);
    const Shape& declared = call.inputTensor(1).openShape;
    const int64_t columns = declared.empty() ? build_.shape(given)[2] : declared.back();
    require(columns == classes_ || columns == classes_ + 1, "expected scores for ", classes_,
            " classes and maybe a background, found ", columns);
    return build_.slice(build_.reshape(given, {anchors_, columns}), 1, columns - classes_, columns);
  }

  // Of scores [anchors,lists]. Gives rows of 0, list and anchor, and their count.
  Values suppressed(ValueId scores, int64_t mostPerList) const {
    const float overlap = options_.number("nms_iou_threshold");
    require(overlap > 0 && overlap <= 1, "expected an nms_iou_threshold over 0 and up to 1, found ",
            overlap);
    // A score that equals the threshold passes.
    const float below = std::nextafter(options_.number("nms_score_threshold"), -INFINITY);
    return build_.addMany(
        ops::NonMaxSuppression{},
        {build_.unsqueeze(boxes_, {0}), build_.unsqueeze(build_.transpose(scores, {1, 0}), {0}),
         build_.ints({mostPerList}), build_.scalar(DType::Float32, overlap),
         build_.scalar(DType::Float32, below)},
        2);
  }

  // The rows from `count` on become `otherwise`.
  ValueId upTo(ValueId count, ValueId rows, double otherwise) const {
    const ValueId places = build_.add(
        ops::Range{}, {build_.scalar(DType::Int64, 0), build_.reshape(build_.sizes(rows, 0, 1), {}),
                       build_.scalar(DType::Int64, 1)});
    const ValueId isKept = build_.apply(
        Function::Less, {build_.unsqueeze(places, axisRange(1, build_.rank(rows))), count});
    return build_.apply(Function::Where, {isKept, rows, build_.scalar(DType::Float32, otherwise)});
  }

  // Zeros after the count, and up to the outputs' length.
  ValueId filled(ValueId rows, ValueId count) const {
    const ValueId kept = upTo(count, rows, 0);
    const int64_t perRow = build_.shape(kept)[1];
    const int64_t length = mostBoxes_ * classesPerBox_ / perRow;
    Ints pads(2 * static_cast<size_t>(build_.rank(kept)), 0);
    pads[build_.rank(kept)] = length - build_.shape(kept)[0];
    return build_.add(ops::Pad{}, {kept, build_.ints(pads)});
  }

  // Each box competes with its best score.
  Choice acrossClasses() const {
    require(classesPerBox_ <= classes_, "expected a max_classes_per_detection of at most ",
            classes_, ", found ", classesPerBox_);
    const Values kept = suppressed(build_.reduce(ops::Reduce::Kind::Max, scores_, {1}), mostBoxes_);
    const ValueId anchors = build_.slice(kept[0], 1, 2, 3);
    const Values best = build_.addMany(
        ops::TopK{},
        {build_.add(ops::GatherND{}, {scores_, anchors}), build_.ints({classesPerBox_})}, 2);
    return {build_.add(ops::Expand{}, {anchors, build_.ints({1, classesPerBox_})}), best[1],
            best[0], kept[1]};
  }

  Choice withinClasses(int64_t mostPerClass) const {
    // No class can have more of the best than there are.
    const int64_t perClass = std::min({mostPerClass, mostBoxes_, anchors_});
    const Values kept = suppressed(scores_, perClass);
    const ValueId places = build_.slice(kept[0], 1, 1, 3);
    const ValueId scores = build_.add(ops::GatherND{}, {build_.transpose(scores_, {1, 0}), places});
    const int64_t most = std::min(mostBoxes_, perClass * classes_);
    // Not an infinity, which FP16 would take for an overflow. Ties go to the earlier rows.
    const double least = std::max(options_.number("nms_score_threshold") - 1.0, -65504.0);
    const Values best =
        build_.addMany(ops::TopK{}, {upTo(kept[1], scores, least), build_.ints({most})}, 2);
    const ValueId chosen = build_.add(ops::Gather{}, {places, best[1]});
    return {build_.slice(chosen, 1, 1, 2), build_.slice(chosen, 1, 0, 1),
            build_.unsqueeze(best[0], {1}),
            build_.withNumber(Function::Min, kept[1], static_cast<double>(most))};
  }

  Translator& build_;
  Settings options_;
  int64_t classes_;
  int64_t mostBoxes_;
  int64_t classesPerBox_;
  int64_t anchors_;
  ValueId boxes_;
  ValueId scores_;
};

}  // namespace

Operands detectionPostProcess(const Call& call) { return Detector(call).run(); }

ValueId asDetectionRows(Translator& build, const Operands& results) {
  const auto corner = [&](int64_t index) {
    return build.slice(results[0].value, 2, index, index + 1);
  };
  const ValueId rows =
      build.concat({build.unsqueeze(results[1].value, {2}), build.unsqueeze(results[2].value, {2}),
                    corner(1), corner(0), corner(3), corner(2)},
                   2);
  return build.unsqueeze(build.add(ops::Pad{}, {rows, build.ints({0, 0, 1, 0, 0, 0})}), {0});
}

}  // namespace saker::tflite
