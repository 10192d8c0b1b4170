// Detectors that choose and suppress their boxes themselves: SSDs and R-CNNs.
#include <algorithm>

#include "decoders/decoder.hpp"
#include "graph/ops/detection.hpp"

namespace saker::tasks {
namespace {

// Such masks are probabilities, each in a map of its own.
constexpr float kMaskThreshold = 0.5F;
constexpr std::array kWholeMap{1.0F};

struct ListedObject {
  int64_t row = 0;
  Object object;
};

// The best first, and no more than the limit. These models have suppressed at their own overlap.
void keepBest(std::vector<ListedObject>& found, int limit) {
  std::ranges::stable_sort(found, std::greater(),
                           [](const ListedObject& each) { return each.object.score; });
  found.resize(std::min<size_t>(found.size(), limit));
}

// Rows of image, class, score and corners. Mask R-CNN has a small map for each row and class.
class LayerDecoder final : public Decoder {
 public:
  LayerDecoder(const ModelProbe& model, Settings& settings, DetectorOutputs outputs,
               std::string masks)
      : outputs_(std::move(outputs)),
        masks_(std::move(masks)),
        limit_(settings.options.maxObjects) {
    if (outputs_.layers.empty()) return;
    const auto& layer = model.graph.nodes[outputs_.layers[0]].op.get<ops::DetectionOutput>();
    inFractions_ = layer.normalized;
    std::vector<std::string>& names = settings.options.classNames;
    if (layer.backgroundClass == 0 && std::ssize(names) == layer.classes - 1 && !names.empty() &&
        !names[0].empty()) {
      names.insert(names.begin(), "");
    }
    fitClassNames(settings, layer.classes);
  }

  Values appendHead(Builder& build) const override {
    Values tables;
    for (const DetectorOutput& output : outputs_.tensors) {
      tables.push_back(
          build.reshape(floatsNamed(build, output.name), {-1, ops::kDetectionColumns}));
    }
    Values results{build.concat(tables, 0)};
    if (hasMaskMaps()) results.push_back(floatsNamed(build, masks_));
    return results;
  }

  void read(const Fetched& fetched, Prediction& prediction) const override {
    using Row = std::array<float, ops::kDetectionColumns>;
    const std::span rows(static_cast<const Row*>(fetched.tensors[0].memory.get()),
                         fetched.tensors[0].shape[0]);
    std::vector<ListedObject> found;
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      const Row& row = rows[i];
      if (row[ops::kImageColumn] != fetched.index ||
          !(row[ops::kScoreColumn] > *fetched.thresholds.score))
        continue;
      checkFinite(row);
      checkScore(outputs_, row[ops::kScoreColumn]);
      found.push_back(
          {i,
           {.classId = cv::saturate_cast<int>(row[ops::kClassColumn]),
            .score = row[ops::kScoreColumn],
            .box = fetched.placement.boxInImage(cornersOf(row.data(), fetched.placement).data())}});
    }
    keepBest(found, limit_);
    for (const auto& [row, object] : found) {
      prediction.objects.push_back(object);
      if (!hasMaskMaps()) continue;
      const Shape& maps = fetched.tensors[1].shape;
      require(maps[0] == std::ssize(rows) && object.classId >= 0 && object.classId < maps[1],
              "expected a mask for class ", object.classId, " of each of ", rows.size(),
              " boxes, found ", maps);
      const std::array corners = cornersOf(rows[row].data(), fetched.placement);
      const cv::Rect2f whole(fetched.placement.toImage({corners[0], corners[1]}),
                             fetched.placement.toImage({corners[2], corners[3]}));
      fetched.masks.add(prediction, object.box,
                        {row * maps[1] + object.classId, kWholeMap, MaskGrid::overBox(whole, maps),
                         kMaskThreshold});
    }
  }

  bool hasMaskMaps() const override { return !masks_.empty(); }
  int64_t mostImages() const override { return 1; }
  float leastScore() const override { return outputs_.leastScore; }
  void keepAnyScore(Graph& graph) const override { stopLayersFiltering(graph, outputs_); }

 private:
  // In the blob's pixels. Without a layer that says, corners near the origin are fractions.
  std::array<float, 4> cornersOf(const float* row, const Placement& placement) const {
    const float* box = row + ops::kBoxColumn;
    if (!inFractions_.value_or(*std::max_element(box, box + 4) < 2))
      return {box[0], box[1], box[2] + 1, box[3] + 1};
    const cv::Size2f blob = placement.blob;
    return {box[0] * blob.width, box[1] * blob.height, box[2] * blob.width, box[3] * blob.height};
  }

  DetectorOutputs outputs_;
  std::string masks_;
  int limit_;
  std::optional<bool> inFractions_;
};

// Boxes in the blob's pixels, and masks as large as the blob.
class ListDecoder final : public Decoder {
 public:
  ListDecoder(const Settings& settings, ObjectLists lists)
      : lists_(std::move(lists)), limit_(settings.options.maxObjects) {
    const Task task = *settings.options.task;
    if (task != Task::Segment) lists_.masks.clear();
    if (task != Task::Pose) lists_.points.clear();
    require(task == Task::Detect || !lists_.masks.empty() || !lists_.points.empty(),
            "the model has no output for the task ", toString(task));
  }

  Values appendHead(Builder& build) const override {
    Values results;
    for (const std::string& name :
         {lists_.boxes, lists_.labels, lists_.scores, lists_.points, lists_.masks}) {
      if (!name.empty()) results.push_back(floatsNamed(build, name));
    }
    return results;
  }

  void read(const Fetched& fetched, Prediction& prediction) const override {
    const std::span scores = fetched.part<float>(2);
    for (const Array& tensor : fetched.tensors) {
      require(tensor.shape[0] == std::ssize(scores), "expected a row for each of ", scores.size(),
              " objects, found ", tensor.shape);
    }
    std::vector<ListedObject> found;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!(scores[i] > *fetched.thresholds.score)) continue;
      const std::span box = fetched.part<float>(0).subspan(4 * i, 4);
      checkFinite(box);
      Object object{.classId = cv::saturate_cast<int>(fetched.part<float>(1)[i]),
                    .score = scores[i],
                    .box = fetched.placement.boxInImage(box.data())};
      if (!lists_.points.empty()) {
        const size_t values = fetched.part<float>(3).size() / scores.size();
        object.points =
            pointsIn(fetched.part<float>(3).subspan(i * values, values), 3, fetched.placement);
      }
      found.push_back({i, std::move(object)});
    }
    keepBest(found, limit_);
    for (const auto& [row, object] : found) {
      prediction.objects.push_back(object);
      if (!hasMaskMaps()) continue;
      // The pasting of a mask of 28 cells reaches a cell and a pixel or two beyond its box.
      const cv::Vec2f step = fetched.placement.step();
      const cv::Point2f margin(object.box.width / 28 + 2 * step[0],
                               object.box.height / 28 + 2 * step[1]);
      fetched.masks.add(
          prediction, {object.box.tl() - margin, object.box.br() + margin},
          {row, kWholeMap, MaskGrid::overBlob(fetched.placement, fetched.tensors.back().shape),
           kMaskThreshold});
    }
  }

  bool hasMaskMaps() const override { return !lists_.masks.empty(); }
  int64_t mostImages() const override { return 1; }

 private:
  ObjectLists lists_;
  int limit_;
};

}  // namespace

std::unique_ptr<Decoder> makeLayerDecoder(const ModelProbe& model, Settings& settings,
                                          DetectorOutputs outputs, const std::string& masks) {
  const Task task = *settings.options.task;
  require(task == Task::Detect || task == Task::Segment, "the model has no output for the task ",
          toString(task));
  return std::make_unique<LayerDecoder>(model, settings, std::move(outputs), masks);
}

// Exports name them at will, so their types and ranks tell them apart.
std::optional<ObjectLists> objectListsIn(const Graph& sized) {
  ObjectLists lists;
  for (size_t i = 0; i < sized.outputs.size(); ++i) {
    const Shape shape = shapeOfOutput(sized, i);
    const auto take = [&](std::string& list, bool fits) {
      if (fits && list.empty()) list = sized.outputs[i].name;
    };
    const bool hasFloats = isFloat(sized.info(sized.outputs[i].value).type);
    take(lists.boxes, shape.size() == 2 && (shape[1] == 4 || (shape[1] == kUnknown && i == 0)));
    take(hasFloats ? lists.scores : lists.labels, shape.size() == 1);
    take(lists.points, shape.size() == 3 && mayEqual(shape[2], 3));
    take(lists.masks, shape.size() == 4 && mayEqual(shape[1], 1));
  }
  if (lists.boxes.empty() || lists.labels.empty() || lists.scores.empty()) return {};
  return lists;
}

std::unique_ptr<Decoder> makeListDecoder(Settings& settings, const ObjectLists& lists) {
  if (settings.options.family.empty()) settings.options.family = "torchvision-rcnn";
  return std::make_unique<ListDecoder>(settings, lists);
}

}  // namespace saker::tasks
