// Primitives of the ops that read a feature map at positions that come from data.
#include "graph/ops/sampling.hpp"

#include "graph/ops/detection.hpp"
#include "kernels/sampling.hpp"
#include "primitives/factories.hpp"
#include "primitives/own_kernel.hpp"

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

}  // namespace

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
  const auto& op = step.op.get<ops::RoiAlign>();
  const kernels::RoiAligning settings{static_cast<int>(op.samplingRatio), op.spatialScale,
                                      op.halfPixel, op.maximum};
  return cutting(preparation, "roi_align", kernels::roiAlign, settings, BoxInputs(step, 0, false));
}

Candidates gridSampleCandidates(const Preparation& preparation) {
  using kernels::GridSampling;
  static_assert(
      sameNumber(GridSampling::Mode::Cubic, ops::GridSample::Mode::Cubic) &&
      sameNumber(GridSampling::Padding::Reflection, ops::GridSample::Padding::Reflection));
  const Step& step = preparation.step;
  const auto& op = step.op.get<ops::GridSample>();
  const GridSampling settings{static_cast<GridSampling::Mode>(op.mode),
                              static_cast<GridSampling::Padding>(op.padding), op.alignCorners};
  const auto in = inputView(step, 0);
  const auto grid = inputView(step, 1);
  const auto out = outputView(step);
  return ownKernel(preparation, "grid_sample", [=](const Call& call) {
    return kernels::gridSample(call.gpu, call.stream, settings, in.at(call.input(0)),
                               grid.at(call.input(1)), out.at(call.output()));
  });
}

}  // namespace saker::cuda
