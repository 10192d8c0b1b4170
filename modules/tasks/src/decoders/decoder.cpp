// Tells a model's task from its outputs, and picks the decoder.
#include "decoders/decoder.hpp"

#include <algorithm>

#include "vision/image_input.hpp"
#include "vision/maps.hpp"

namespace saker::tasks {
namespace {

// As OpenCV's scripts name the layers of TensorFlow's R-CNNs.
constexpr const char* kFinalBoxes = "detection_out_final";
constexpr const char* kFinalMasks = "detection_masks";

bool findsObjects(Task task) {
  return task != Task::Classify && task != Task::Semantic && task != Task::Depth;
}

Task taskShownBy(const ModelProbe& model, const Graph& sized) {
  if (const std::optional<ObjectLists> lists = objectListsIn(sized)) {
    if (!lists->masks.empty()) return Task::Segment;
    return lists->points.empty() ? Task::Detect : Task::Pose;
  }
  const Shape first = shapeOfOutput(sized, 0);
  const size_t count = sized.outputs.size();
  const bool isOneEach = !first.empty() && isKnown(first) && first[0] == model.port.images;
  const bool isRows = first.size() == 4 && first[1] == 1 && first[3] == 7;
  const auto hasRank = [&](size_t output, size_t rank) {
    return shapeOfOutput(sized, output).size() == rank;
  };
  if (count == 2 && ((hasRank(0, 3) || isRows) && hasRank(1, 4))) return Task::Segment;
  if (!isOneEach || isRows || (count > 1 && first.size() != 4)) return Task::Detect;
  const Shape ofOne(first.begin() + 1, first.end());
  if (count == 1 && !ofOne.empty() && std::ranges::max(ofOne) == elementCount(ofOne))
    return Task::Classify;
  if (first.size() != 4 && !(first.size() == 3 && hasProportionsOf(model.size, first[1], first[2])))
    return Task::Detect;

  const MapProbe probe{sized, model.size, model.port.channelsLast, model.port.images,
                       ": give the option 'task'"};
  const int64_t channels = first.size() == 4 ? first[mapAxisOf(probe)] : 1;
  // One channel may be a depth or a foreground, and three may be a picture.
  const bool holdsClasses =
      (channels != 1 && channels != 3) || !isFloat(sized.info(sized.outputs[0].value).type);
  require(holdsClasses, "cannot tell what the maps in the output '", sized.outputs[0].name, "' ",
          first, " are: give the option 'task', as semantic", channels == 1 ? " or depth" : "");
  return Task::Semantic;
}

}  // namespace

Graph ModelProbe::sized(const std::vector<std::string>& outputs) const {
  return sizedGraph(graph, port.specsFor(port.images, size), outputs, size);
}

Shape shapeOfOutput(const Graph& sized, size_t output) {
  const GraphPort& port = sized.outputs[output];
  return sized.info(port.value).shape.value_or(port.declaredShape.value_or(Shape()));
}

ValueId floatsNamed(Builder& build, const std::string& tensor) {
  return build.cast(build.graph().findTensor(tensor).value, DType::Float32);
}

void checkFinite(std::span<const float> values) {
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "the model's output holds a NaN or an infinity");
}

void recognize(const ModelProbe& model, Settings& settings) {
  PredictorOptions& options = settings.options;
  const auto hasLayer = [&](const char* name) {
    return std::ranges::count(model.graph.layers, name, &SourceLayer::name) > 0;
  };
  if (options.outputs.empty() && hasLayer(kFinalBoxes) && hasLayer(kFinalMasks))
    options.outputs = {kFinalBoxes, kFinalMasks};
  if (options.outputs.empty()) {
    for (const GraphPort& output : model.graph.outputs) options.outputs.push_back(output.name);
  }
  require(!options.outputs.empty(), "the model declares no output: give the option 'outputs'");
  if (!options.task) options.task = taskShownBy(model, model.sized(options.outputs));
  if (!options.family.empty() || !findsObjects(*options.task)) return;
  if (hasLayer(kFinalBoxes)) options.family = "faster-rcnn";
  if (std::ranges::count(model.graph.inputs, kImageInfoInput, &GraphPort::name) > 0)
    options.family = "caffe-faster-rcnn";
}

std::unique_ptr<Decoder> makeDecoder(const ModelProbe& model, Settings& settings) {
  switch (*settings.options.task) {
    case Task::Classify:
      return makeClassDecoder(model, settings);
    case Task::Semantic:
      return makeSemanticDecoder(model, settings);
    case Task::Depth:
      return makeDepthDecoder(model, settings);
    default:
      return makeDetectorDecoder(model, settings);
  }
}

}  // namespace saker::tasks
