// The tasks whose result is one tensor: classes, semantic masks and depth.
#include <algorithm>
#include <charconv>
#include <numeric>
#include <opencv2/imgproc.hpp>

#include "decoders/decoder.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "vision/element_tracer.hpp"
#include "vision/maps.hpp"

namespace saker::tasks {
namespace {

// A TFLite model's output may be in 8 bits, which its metadata tells the meaning of.
struct RealOutput {
  RealOutput(const ModelProbe& model, std::string tensor) : name(std::move(tensor)) {
    const auto read = [&](const char* key, double& number) {
      const auto found = model.metadata.find(name + key);
      if (found == model.metadata.end()) return;
      std::from_chars(found->second.data(), found->second.data() + found->second.size(), number);
    };
    read(".scale", scale);
    read(".zero_point", zeroPoint);
  }

  ValueId append(Builder& build) const {
    const ValueId given = floatsNamed(build, name);
    if (scale == 1 && zeroPoint == 0) return given;
    const ValueId centred =
        build.apply(Function::Sub, {given, build.scalar(DType::Float32, zeroPoint)});
    return build.apply(Function::Mul, {centred, build.scalar(DType::Float32, scale)});
  }

  std::string name;
  double scale = 1;
  double zeroPoint = 0;
};

class ClassDecoder final : public Decoder {
 public:
  ClassDecoder(const ModelProbe& model, Settings& settings)
      : output_(model, settings.options.outputs[0]),
        image_(model.image()),
        scoresEachClass_(settings.scoresEachClass),
        count_(std::min(settings.options.maxObjects, 5)) {
    const Graph sized = model.sized({output_.name});
    const Shape shape = shapeOfOutput(sized, 0);
    const int64_t classes = isKnown(shape) ? elementCount(shape) / model.port.images : 0;
    require(classes > 0 && std::ranges::count(shape, classes) > 0, "expected the output '",
            output_.name, "' to have one score for each class, found ", shape);
    const bool spansAUnit = output_.scale == 1.0 / 256;  // as TFLite has all its softmaxes
    givesProbabilities_ =
        spansAUnit ||
        ElementTracer(sized).factsOf(sized.outputs[0].value, Ints(shape.size(), 0)).isProbability();
    scoresEachClass_ |= classes == 1;
    fitClassNames(settings, classes);
  }

  Values appendHead(Builder& build) const override {
    const ValueId scores = reshapePerImage(build, output_.append(build), image_, {-1});
    if (givesProbabilities_) return {scores};
    return {scoresEachClass_ ? build.apply(Function::Sigmoid, {scores})
                             : build.add(ops::Softmax{}, {scores})};
  }

  void read(const Fetched& fetched, Prediction& prediction) const override {
    const std::span scores = fetched.part<float>(0);
    checkFinite(scores);
    prediction.scores.assign(scores.begin(), scores.end());
    std::vector<int> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    const auto end = order.begin() + std::min<int64_t>(count_, std::ssize(order));
    std::ranges::partial_sort(order, end, {}, [&](int i) { return std::pair(-scores[i], i); });
    for (const int label : std::span(order.begin(), end)) {
      if (label != order[0] && scores[label] < *fetched.thresholds.score) break;
      prediction.objects.push_back({.classId = label,
                                    .score = scores[label],
                                    .box = {{}, cv::Size2f(prediction.imageSize)}});
    }
  }

 private:
  RealOutput output_;
  ValueId image_;
  bool scoresEachClass_;
  int count_;
  bool givesProbabilities_ = false;
};

// From a map of the blob to one of the image, with `unseen` where a crop has left the image out.
cv::Mat mapOfImage(const cv::Mat& map, const Placement& placement, int interpolation,
                   double unseen) {
  const cv::Rect shown = placement.area & cv::Rect({}, placement.blob);
  const auto scaled = [](const cv::Rect& area, cv::Size from, cv::Size to) {
    const auto at = [&](cv::Point point) {
      return cv::Point(cvRound(static_cast<double>(point.x) * to.width / from.width),
                       cvRound(static_cast<double>(point.y) * to.height / from.height));
    };
    const cv::Point first(std::min(at(area.tl()).x, to.width - 1),
                          std::min(at(area.tl()).y, to.height - 1));
    return cv::Rect(first, cv::Point(std::max(at(area.br()).x, first.x + 1),
                                     std::max(at(area.br()).y, first.y + 1)));
  };
  cv::Mat result(placement.image, map.type());
  if (shown != placement.area) result = unseen;
  cv::Mat seen =
      result(scaled(shown - placement.area.tl(), placement.area.size(), placement.image));
  cv::resize(map(scaled(shown, placement.blob, map.size())), seen, seen.size(), 0, 0,
             interpolation);
  return result;
}

// [images, height, width], where one axis may lie before or after those two.
template <class T>
cv::Mat mapIn(const Fetched& fetched, std::optional<int> axis) {
  const int64_t* sides = &fetched.tensors[0].shape[axis == 1 ? 2 : 1];
  require(sides[0] * sides[1] > 0, "the model's output is empty");
  return cv::Mat_<T>(static_cast<int>(sides[0]), static_cast<int>(sides[1]),
                     const_cast<T*>(fetched.part<T>(0).data()));
}

// Calls visit(label, row, first, end) for each run of one class.
template <class Visit>
void forEachRun(const cv::Mat1i& classes, const Visit& visit) {
  for (int y = 0; y < classes.rows; ++y) {
    const int* row = classes[y];
    for (int first = 0, end = 0; first < classes.cols; first = end) {
      while (end < classes.cols && row[end] == row[first]) ++end;
      if (row[first] >= 0) visit(row[first], y, first, end);
    }
  }
}

std::vector<Object> regionsOf(const cv::Mat1i& classes) {
  std::map<int, std::pair<Mask, int64_t>> regions;
  forEachRun(classes, [&](int label, int y, int first, int end) {
    auto& [mask, pixels] = regions[label];
    mask.area |= cv::Rect(first, y, end - first, 1);
    pixels += end - first;
  });
  for (auto& [label, region] : regions) {
    Mask& mask = region.first;
    mask.bits = cv::Mat::zeros(mask.area.height, (mask.area.width + 7) / 8, CV_8U);
  }
  forEachRun(classes, [&](int label, int y, int first, int end) {
    Mask& mask = regions[label].first;
    uint8_t* row = mask.bits.ptr(y - mask.area.y);
    for (int x = first - mask.area.x; x < end - mask.area.x; ++x) row[x / 8] |= 1U << (x % 8);
  });
  std::vector<Object> objects;
  for (const auto& [label, region] : regions) {
    const auto share = static_cast<float>(static_cast<double>(region.second) / classes.total());
    objects.push_back(
        {.classId = label, .score = share, .box = region.first.area, .mask = region.first});
  }
  std::ranges::stable_sort(objects, std::greater(), &Object::score);
  return objects;
}

MapProbe mapProbeOf(const ModelProbe& model, const Graph& sized) {
  return {sized, model.size, model.port.channelsLast, model.port.images, ""};
}

class SemanticDecoder final : public Decoder {
 public:
  SemanticDecoder(const ModelProbe& model, Settings& settings)
      : image_(model.image()),
        heightAxis_((model.port.hasBatchAxis ? 1 : 0) + (model.port.channelsLast ? 0 : 1)) {
    const std::string& name = settings.options.outputs[0];
    const Graph sized = model.sized({name});
    coding_ = segmentCodingOf(mapProbeOf(model, sized), name);
    const int64_t channels = coding_.axis ? shapeOfOutput(sized, 0)[*coding_.axis] : 1;
    constexpr int64_t kMostScores = int64_t{1} << 26;
    mostImages_ = std::max<int64_t>(kMostScores / channels / model.size.area(), 1);
    std::vector<std::string>& names = settings.options.classNames;
    if (channels == 1 && names.size() == 1) names.insert(names.begin(), "background");
    if (coding_.kind != SegmentCoding::Kind::Classes)
      fitClassNames(settings, std::max<int64_t>(channels, 2));
  }

  // Scores that are coarser than the input are enlarged first, which gives smooth edges.
  Values appendHead(Builder& build) const override {
    ValueId scores = build.graph().findTensor(coding_.output).value;
    if (coding_.kind != SegmentCoding::Kind::Classes) {
      const ops::Resize resize{.mode = ops::Resize::Mode::Linear,
                               .axes = coding_.axis == 1 ? Ints{2, 3} : Ints{1, 2}};
      const ValueId sides = build.add(ops::ShapeOf{heightAxis_, heightAxis_ + 2}, {image_});
      scores = build.add(resize, {build.cast(scores, DType::Float32), kNoValue, kNoValue, sides});
    }
    return {appendClasses(build, coding_, scores)};
  }

  void read(const Fetched& fetched, Prediction& prediction) const override {
    const std::span classes = fetched.part<int32_t>(0);
    require(std::ranges::count(classes, kNoClass) == 0, "the output '", coding_.output,
            "' holds a NaN");
    prediction.classMap = mapOfImage(mapIn<int32_t>(fetched, coding_.axis), fetched.placement,
                                     cv::INTER_NEAREST_EXACT, -1);
    prediction.objects = regionsOf(prediction.classMap);
  }

  int64_t mostImages() const override { return mostImages_; }

 private:
  ValueId image_;
  int64_t heightAxis_;
  SegmentCoding coding_;
  int64_t mostImages_ = 1;
};

class DepthDecoder final : public Decoder {
 public:
  DepthDecoder(const ModelProbe& model, const Settings& settings)
      : output_(model, settings.options.outputs[0]) {
    const Graph sized = model.sized({output_.name});
    const Shape shape = shapeOfOutput(sized, 0);
    if (shape.size() == 4) axis_ = shape[1] == 1 ? 1 : 3;
    require(isKnown(shape) && (axis_ ? shape[*axis_] == 1 : shape.size() == 3) &&
                shape[0] == model.port.images,
            "expected the output '", output_.name, "' to be one map of depths, found ", shape);
  }

  Values appendHead(Builder& build) const override { return {output_.append(build)}; }

  void read(const Fetched& fetched, Prediction& prediction) const override {
    checkFinite(fetched.part<float>(0));
    prediction.depth =
        mapOfImage(mapIn<float>(fetched, axis_), fetched.placement, cv::INTER_LINEAR, NAN);
  }

 private:
  RealOutput output_;
  std::optional<int> axis_;
};

}  // namespace

std::unique_ptr<Decoder> makeClassDecoder(const ModelProbe& model, Settings& settings) {
  fillIn(settings, {.options = {.thresholds = {.score = 0}}});
  return std::make_unique<ClassDecoder>(model, settings);
}

std::unique_ptr<Decoder> makeSemanticDecoder(const ModelProbe& model, Settings& settings) {
  return std::make_unique<SemanticDecoder>(model, settings);
}

std::unique_ptr<Decoder> makeDepthDecoder(const ModelProbe& model, Settings& settings) {
  return std::make_unique<DepthDecoder>(model, settings);
}

}  // namespace saker::tasks
