// Reads a stack of maps from what the graph shows of it.
#include "vision/maps.hpp"

#include <algorithm>

#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "vision/element_tracer.hpp"

namespace saker {
namespace {

// By how many of its own pixels a map misses the image's proportions.
double misfitOf(int64_t rows, int64_t columns, cv::Size image) {
  const double cross =
      static_cast<double>(rows) * image.width - static_cast<double>(columns) * image.height;
  return std::abs(cross) / std::max(image.width, image.height);
}

// Strides round each side, and windows without padding cut it.
constexpr double kMostMisfit = 2;

ValueId bestClasses(Builder& build, const SegmentCoding& coding, ValueId scores) {
  if (coding.kind == SegmentCoding::Kind::Classes) return scores;
  if (coding.kind == SegmentCoding::Kind::Scores) {
    return build.add(ops::ArgReduce{.axis = *coding.axis}, {scores});
  }
  return build.apply(Function::Less, {build.scalar(build.type(scores), coding.threshold), scores});
}

}  // namespace

bool hasProportionsOf(cv::Size image, int64_t rows, int64_t columns) {
  return misfitOf(rows, columns, image) <= kMostMisfit;
}

// The graph tells where it can, and else the two axes that have the image's proportions.
int mapAxisOf(const MapProbe& probe) {
  const GraphPort& output = probe.sized.outputs[0];
  const Shape shape = probe.sized.info(output.value).shape.value_or(Shape());
  require(shape.size() == 4 && isKnown(shape) && shape[0] == probe.images, "expected the output '",
          output.name, "' to be maps [1,C,H,W] or [1,H,W,C], found ", shape);
  const std::optional<int> traced =
      ElementTracer(probe.sized).channelAxisOf(output.value, probe.inputHasChannelsLast ? 3 : 1);
  if (traced && (*traced == 1 || *traced == 3)) return *traced;
  const cv::Size size = probe.inputSize;
  const double ifFirst = misfitOf(shape[2], shape[3], size);
  const double ifLast = misfitOf(shape[1], shape[2], size);
  require(!traced && ifFirst != ifLast && std::min(ifFirst, ifLast) <= kMostMisfit,
          "cannot tell whether the output '", output.name, "' ", shape,
          " is [1,C,H,W] or [1,H,W,C] for an input of ", size.width, "x", size.height,
          probe.advice);
  return ifFirst < ifLast ? 1 : 3;
}

SegmentCoding segmentCodingOf(const MapProbe& probe, const std::string& name) {
  const Graph& sized = probe.sized;
  const ValueId value = sized.outputs[0].value;
  const Shape shape = sized.info(value).shape.value_or(Shape());
  const bool isOneMap = shape.size() == 3 && shape[0] == probe.images &&
                        hasProportionsOf(probe.inputSize, shape[1], shape[2]);
  SegmentCoding coding{.output = name};
  if (!isOneMap) coding.axis = mapAxisOf(probe);
  if (coding.axis && shape[*coding.axis] > 1) return coding;

  const ElementFacts facts = ElementTracer(sized).factsOf(value, Ints(shape.size(), 0));
  if (facts.isWhole) return {name, coding.axis, SegmentCoding::Kind::Classes};
  const bool hasMiddle = facts.low >= 0 && std::isfinite(facts.high);
  const bool isLogit = !facts.isHidden && facts.high > 0;
  require(isFloat(sized.info(value).type) && (hasMiddle || isLogit), "the output '", name,
          "' has one channel, and the graph does not show whether it holds logits or probabilities",
          probe.advice);
  return {name, coding.axis, SegmentCoding::Kind::Foreground, hasMiddle ? facts.high / 2 : 0};
}

ValueId appendClasses(Builder& build, const SegmentCoding& coding, ValueId scores) {
  const ValueId classes = build.cast(bestClasses(build, coding, scores), DType::Int32);
  if (!isFloat(build.type(scores))) return classes;
  if (coding.kind == SegmentCoding::Kind::Scores) {
    scores = build.add(ops::Reduce{ops::Reduce::Kind::Max}, {scores, build.ints({*coding.axis})});
  }
  return build.apply(Function::Where, {build.apply(Function::Equal, {scores, scores}), classes,
                                       build.scalar(DType::Int32, kNoClass)});
}

}  // namespace saker
