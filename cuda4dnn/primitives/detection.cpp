// Primitives of the ops that decode and select boxes.
#include "graph/ops/detection.hpp"

#include "graph/ops/select_boxes.hpp"
#include "graph/ops/selection.hpp"
#include "kernels/detection.hpp"
#include "kernels/frames.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"

namespace saker::cuda {
namespace {

kernels::DetectionSettings detectionSettings(const Step& step) {
  const auto& op = step.op.get<ops::DetectionOutput>();
  const Layout& scores = step.inputs[1].layout;
  const int64_t priors = scores.count() / scores.shape[0] / op.classes;
  return {
      .images = static_cast<int>(scores.shape[0]),
      .priors = static_cast<int>(priors),
      .classes = static_cast<int>(op.classes),
      .backgroundClass = static_cast<int>(std::clamp<int64_t>(op.backgroundClass, -1, op.classes)),
      .shareLocation = op.shareLocation,
      .cornerCoding = op.coding == ops::DetectionOutput::Coding::Corner,
      .varianceInDeltas = op.varianceInDeltas,
      .deltasYFirst = op.deltasYFirst,
      .normalized = op.normalized,
      .clip = op.clip,
      .scoreThreshold = op.scoreThreshold,
      .topK = static_cast<int>(op.topK > 0 ? std::min(op.topK, priors) : priors),
      .overlapThreshold = op.overlapThreshold,
      .keepTopK = static_cast<int>(op.keepTopK)};
}

kernels::RegionSettings regionSettings(const Step& step) {
  const auto& op = step.op.get<ops::Region>();
  require(op.anchorCount() <= kernels::kMaxAnchors, "expected at most ", kernels::kMaxAnchors,
          " anchors on the GPU, found ", op.anchorCount());
  kernels::RegionSettings settings{.classes = static_cast<int>(op.classes),
                                   .anchorCount = static_cast<int>(op.anchorCount()),
                                   .softmax = op.softmax,
                                   .activated = op.activated,
                                   .centerScale = op.centerScale,
                                   .scoreThreshold = op.scoreThreshold,
                                   .minObjectness = op.minObjectness,
                                   .overlapThreshold = op.overlapThreshold};
  const Ints heightAndWidth = step.constant(1).toInts();
  for (size_t i = 0; i < op.anchors.size(); ++i) {
    settings.anchors[i / 2][i % 2] = op.anchors[i] / static_cast<float>(heightAndWidth[1 - i % 2]);
  }
  return settings;
}

Candidates detectionOutputCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto deltas = inputView(step, 0);
  const auto scores = inputView(step, 1);
  requireNarrow(step.outputs[0].layout);
  const kernels::DetectionSettings settings = detectionSettings(step);
  const auto run = [=](const Call& call) {
    const kernels::DetectionOperands operands{deltas.at(call.input(0)), scores.at(call.input(1)),
                                              static_cast<const float*>(call.input(2)),
                                              static_cast<const float*>(call.input(3)),
                                              static_cast<float*>(call.output())};
    return kernels::detectionOutput(call.gpu, call.stream, settings, operands,
                                    call.launch.workspace);
  };
  return ownKernel(preparation, "detection_output", run,
                   kernels::detectionWorkspaceBytes(settings));
}

Candidates regionCandidates(const Preparation& preparation) {
  const kernels::RegionSettings settings = regionSettings(preparation.step);
  const auto in = inputView(preparation.step, 0);
  const auto run = [=](const Call& call) {
    return kernels::region(call.gpu, call.stream, settings, in.at(call.input(0)),
                           static_cast<float*>(call.output()), call.launch.workspace);
  };
  return ownKernel(preparation, "region", run, kernels::regionWorkspaceBytes(settings, in));
}

Candidates selectBoxesCandidates(const Preparation& preparation) {
  using ops::SelectBoxes;
  const Step& step = preparation.step;
  requireNarrow(step.outputs[0].layout);
  const kernels::BoxSelection selection{
      .coding = step.op.get<SelectBoxes>().coding,
      .cells = SelectBoxes::cellsOf(step.constant(SelectBoxes::kInputSize)),
      .boxes = inputView(step, SelectBoxes::kBoxes),
      .scores = inputView(step, SelectBoxes::kScores),
      .objectness = inputView(step, SelectBoxes::kObjectness),
      .classes = inputView(step, SelectBoxes::kClasses),
      .angles = inputView(step, SelectBoxes::kAngles),
      .rowCount = static_cast<int>(step.outputs[0].layout.shape[1])};
  const auto run = [=](const Call& call) {
    kernels::BoxSelection placed = selection;
    placed.boxes = selection.boxes.at(call.input(SelectBoxes::kBoxes));
    placed.scores = selection.scores.at(call.input(SelectBoxes::kScores));
    placed.objectness = selection.objectness.at(call.input(SelectBoxes::kObjectness));
    placed.classes = selection.classes.at(call.input(SelectBoxes::kClasses));
    placed.angles = selection.angles.at(call.input(SelectBoxes::kAngles));
    placed.choice = static_cast<const BoxChoice*>(call.input(SelectBoxes::kChoice));
    placed.rows = static_cast<float*>(call.output());
    return kernels::selectBoxes(call.gpu, call.stream, placed, call.launch.workspace);
  };
  return ownKernel(preparation, "select_boxes", run,
                   kernels::boxSelectionWorkspaceBytes(selection));
}

Candidates drawMasksCandidates(const Preparation& preparation) {
  const auto maps = inputView(preparation.step, 0);
  const auto patches = inputView(preparation.step, 1);
  const auto words = static_cast<int>(outputView(preparation.step).sizes[0]);
  return ownKernel(preparation, "draw_masks", [=](const Call& call) {
    const auto sources = MaskSources::of(call.input(0), maps.sizes, call.input(1), patches.sizes);
    return kernels::drawMasks(call.gpu, call.stream, sources, static_cast<uint32_t*>(call.output()),
                              words);
  });
}

Candidates suppressionCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto boxes = inputView(step, 0);
  const auto scores = inputView(step, 1);
  requireNarrow(step.outputs[0].layout);
  const auto limits = ops::NonMaxSuppression::limits(boxes.sizes[1], step.constant(2),
                                                     step.constant(3), step.constant(4));
  const kernels::SuppressionSettings settings{
      step.op.get<ops::NonMaxSuppression>().centered, static_cast<int>(limits.perClass),
      limits.iouThreshold, limits.scoreThreshold.has_value(), limits.scoreThreshold.value_or(0)};
  const auto run = [=](const Call& call) {
    return kernels::nonMaxSuppression(
        call.gpu, call.stream, settings, boxes.at(call.input(0)), scores.at(call.input(1)),
        static_cast<const int64_t*>(call.input(5)), static_cast<int64_t*>(call.output(0)),
        static_cast<int64_t*>(call.output(1)), call.launch.workspace);
  };
  return ownKernel(preparation, "non_max_suppression", run,
                   kernels::suppressionWorkspaceBytes(settings, scores));
}

}  // namespace

void addDetectionFactories(FactoryTable& table) {
  table.add<ops::DetectionOutput>(detectionOutputCandidates);
  table.add<ops::Region>(regionCandidates);
  table.add<ops::SelectBoxes>(selectBoxesCandidates);
  table.add<ops::DrawMasks>(drawMasksCandidates);
  table.add<ops::NonMaxSuppression>(suppressionCandidates);
}

}  // namespace saker::cuda
