// Primitives of the ops that read a feature map at positions that come from data.
#include "graph/ops/sampling.hpp"

#include "graph/ops/detection.hpp"
#include "graph/ops/two_stage.hpp"
#include "kernels/sampling.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"
#include "primitives/regions.hpp"

namespace saker::cuda {
namespace {

// Finds the boxes in a step's inputs: rows of input 1, whose images are input 2 or, without that,
// the rows' first column.
class BoxInputs {
 public:
  BoxInputs(const Step& step, int64_t firstCorner, bool yFirst)
      : firstCorner_(firstCorner), imageInput_(step.has(2) ? 2 : 1) {
    boxes_.rowStride = step.inputs[1].layout.shape.back();
    boxes_.yFirst = yFirst;
    const Layout firstColumn{DType::Float32, {step.outputs[0].layout.shape[0]}, {boxes_.rowStride}};
    boxes_.images = step.has(2) ? inputView(step, 2) : narrowViewOf(firstColumn);
  }

  kernels::Boxes of(const Call& call) const {
    kernels::Boxes placed = boxes_;
    placed.corners = static_cast<const float*>(call.input(1)) + firstCorner_;
    placed.images = boxes_.images.at(call.input(imageInput_));
    return placed;
  }

 private:
  kernels::Boxes boxes_;
  int64_t firstCorner_;
  size_t imageInput_;
};

template <class Launcher, class Settings>
Candidates cutting(const Preparation& preparation, const std::string& name, Launcher launcher,
                   Settings settings, const BoxInputs& boxes) {
  const auto in = inputView(preparation.step, 0);
  const auto out = outputView(preparation.step);
  return ownKernel(preparation, name, [=](const Call& call) {
    return launcher(call.gpu, call.stream, settings, in.at(call.input(0)), boxes.of(call),
                    out.at(call.output()));
  });
}

kernels::RoiAligning settingsOf(const ops::RoiAlign& op) {
  return {static_cast<int>(op.samplingRatio), op.spatialScale, op.halfPixel, op.maximum};
}

Candidates cropAndResizeCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto& op = step.op.get<ops::CropAndResize>();
  const bool fromDetections = !step.has(2);
  return cutting(
      preparation, "crop_and_resize", kernels::cropAndResize,
      kernels::Cropping{op.nearest, fromDetections, op.extrapolationValue},
      fromDetections ? BoxInputs(step, ops::kBoxColumn, false) : BoxInputs(step, 0, true));
}

Candidates roiPoolingCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  return cutting(preparation, "roi_pooling", kernels::roiPooling,
                 step.op.get<ops::RoiPooling>().spatialScale, BoxInputs(step, 1, false));
}

Candidates roiAlignCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  return cutting(preparation, "roi_align", kernels::roiAlign,
                 settingsOf(step.op.get<ops::RoiAlign>()), BoxInputs(step, 0, false));
}

Candidates pyramidRoiAlignCandidates(const Preparation& preparation) {
  constexpr size_t kFirstMap = ops::PyramidRoiAlign::kFirstMap;
  static_assert(ops::PyramidRoiAlign::kMostLevels <= kernels::kMaxPyramidLevels);
  const Step& step = preparation.step;
  std::vector<kernels::PyramidLevel> levels;
  for (const ops::RoiAlign& level : step.op.get<ops::PyramidRoiAlign>().levels) {
    levels.push_back({settingsOf(level), inputView(step, kFirstMap + levels.size())});
  }
  const Shape& rows = step.inputs[0].layout.shape;
  const auto images = narrowViewOf({DType::Float32, {rows[0]}, {rows[1]}});
  const auto out = outputView(step);
  const auto run = [=, rowStride = rows[1]](const Call& call) {
    std::vector<kernels::PyramidLevel> placed = levels;
    for (size_t i = 0; i < placed.size(); ++i) {
      placed[i].map = placed[i].map.at(call.input(kFirstMap + i));
    }
    const kernels::Boxes boxes{static_cast<const float*>(call.input(0)) + 1, rowStride, false,
                               images.at(call.input(0))};
    return kernels::pyramidRoiAlign(call.gpu, call.stream, placed, boxes,
                                    static_cast<const int32_t*>(call.input(1)),
                                    out.at(call.output()));
  };
  return ownKernel(preparation, "pyramid_roi_align", run);
}

Candidates pasteMasksCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const auto masks = inputView(step, 0);
  const auto boxes = inputView(step, 1);
  // All pictures together may be more than 32 bits can count, but not one.
  const Layout& pictures = step.outputs[0].layout;
  requireNarrow(Layout::dense(pictures.type, {pictures.shape[1], pictures.shape[2]}));
  return ownKernel(preparation, "paste_masks", [=, out = viewOf(pictures)](const Call& call) {
    return kernels::pasteMasks(call.gpu, call.stream, masks.at(call.input(0)),
                               boxes.at(call.input(1)), out.at(call.output()));
  });
}

kernels::GridSampling samplingOf(const Step& step) {
  using kernels::GridSampling;
  static_assert(
      sameNumber(GridSampling::Mode::Cubic, ops::GridSample::Mode::Cubic) &&
      sameNumber(GridSampling::Padding::Reflection, ops::GridSample::Padding::Reflection));
  const auto& op = step.op.get<ops::GridSample>();
  return {static_cast<GridSampling::Mode>(op.mode), static_cast<GridSampling::Padding>(op.padding),
          op.alignCorners};
}

Candidates gridSampleCandidates(const Preparation& preparation) {
  const Step& step = preparation.step;
  const kernels::GridSampling settings = samplingOf(step);
  const auto in = inputView(step, 0);
  const auto grid = inputView(step, 1);
  const auto out = outputView(step);
  return ownKernel(preparation, "grid_sample", [=](const Call& call) {
    return kernels::gridSample(call.gpu, call.stream, settings, in.at(call.input(0)),
                               grid.at(call.input(1)), out.at(call.output()));
  });
}

}  // namespace

Candidates sumOfSamplesCandidates(const Preparation& preparation, const Body& body) {
  const Step& region = preparation.step;
  const size_t count = body->size() - 2;
  std::vector<kernels::SampledMap> maps;
  std::vector<size_t> inputs;  // of each map in turn
  const auto view = [&](size_t part, size_t input) {
    return inputView(region, inputs.emplace_back(regionInputOf(region, part, input).value()));
  };
  maps.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    maps.push_back({samplingOf((*body)[i]), view(i, 0), view(i, 1), view(count, 2 * i + 1)});
  }
  const auto out = reducedView(region.outputs[0].layout, {false, false, false, true});
  return ownKernel(preparation, "sum_samples", [=](const Call& call) {
    std::vector<kernels::SampledMap> placed = maps;
    auto input = inputs.begin();
    for (kernels::SampledMap& each : placed) {
      for (kernels::TensorView* operand : {&each.map, &each.grid, &each.weights}) {
        *operand = operand->at(call.input(*input++));
      }
    }
    return kernels::sumSamples(call.gpu, call.stream, placed, out.at(call.output()));
  });
}

void addSamplingFactories(FactoryTable& table) {
  table.add<ops::CropAndResize>(cropAndResizeCandidates);
  table.add<ops::RoiPooling>(roiPoolingCandidates);
  table.add<ops::RoiAlign>(roiAlignCandidates);
  table.add<ops::PyramidRoiAlign>(pyramidRoiAlignCandidates);
  table.add<ops::PasteMasks>(pasteMasksCandidates);
  table.add<ops::GridSample>(gridSampleCandidates);
}

}  // namespace saker::cuda
