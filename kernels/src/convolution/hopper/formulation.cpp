// The ways to write a convolution as a product of matrices.
#include "convolution/hopper/formulation.hpp"

#include <algorithm>

#include "convolution/rewriting.hpp"

namespace saker::kernels::convolution {
namespace {

// The copy engine moves at least 32 channels of a pixel, which wastes too much on fewer.
constexpr int kMostGatheredChannels = 24;
constexpr int kMostEngineStride = 8;

int spanOf(const ConvolutionAxis& axis) { return (axis.taps - 1) * axis.dilation; }

Formulation unshared(const Geometry& geometry) {
  Formulation formulation{.geometry = geometry};
  for (int axis = 0; axis < kAxes; ++axis) formulation.walk[axis] = geometry.axes[axis].output;
  return formulation;
}

Formulation gathered(const Rewriting& rewriting) {
  Formulation formulation = unshared(rewriting.geometry);
  formulation.name = "_gather" + rewriting.suffix();
  formulation.loader = PixelLoader::Gather;
  ProductOrder order = rewriting.tapsInTurn(formulation.stepSize);
  formulation.steps = divideUp(std::ssize(order.sources), formulation.stepSize);
  formulation.weights = swizzledWeights(std::move(order), formulation.stepSize);
  return formulation;
}

PixelLoader windowLoader(const Geometry& geometry) {
  return geometry.isFlat() ? PixelLoader::Window2d : PixelLoader::Window3d;
}

int stepSizeFor(const Geometry& geometry) {
  const int channels = geometry.inputChannels;
  const bool halfStepLeft = divideUp(channels, 32) % 2 == 1;
  return channels <= 32 || (halfStepLeft && channels <= 160 && geometry.taps() > 1) ? 32 : 64;
}

// Products go in the order that GemmArguments gives for loads, whichever axes share them.
Formulation copied(const Rewriting& rewriting) {
  const Geometry& geometry = rewriting.geometry;

  Formulation formulation = unshared(geometry);
  formulation.name = rewriting.suffix();
  formulation.loader = matrixPitch(geometry) ? PixelLoader::Matrix : windowLoader(geometry);
  const int stepSize = formulation.stepSize = stepSizeFor(geometry);
  const int runs = divideUp(geometry.inputChannels, stepSize);
  const int planeTaps = geometry.taps() / geometry.axes[kDepth].taps;
  formulation.steps = geometry.taps() * runs;
  ProductOrder order = rewriting.order("runs");
  for (int step = 0; step < formulation.steps; ++step) {
    const int tap = step / planeTaps / runs * planeTaps + step % planeTaps;
    const int firstChannel = step / planeTaps % runs * stepSize;
    for (int i = 0; i < stepSize; ++i) {
      order.sources.push_back(rewriting.sourceOf(tap, firstChannel + i));
    }
  }
  formulation.weights = swizzledWeights(std::move(order), stepSize);
  return formulation;
}

bool suitsCopyEngine(const Formulation& formulation) {
  const Geometry& geometry = formulation.geometry;
  const int cornerLimit = formulation.loader == PixelLoader::Window3d ? 16 : 128;
  bool suits =
      formulation.rows() < (int64_t{7} << 28) && (geometry.batch == 1 || geometry.input.image > 0);
  for (int i = 0; i < kAxes; ++i) {
    const ConvolutionAxis& axis = geometry.axes[i];
    const int upper = formulation.upperCorner(i);
    suits = suits && (axis.input == 1 || geometry.input.axes[i] > 0) &&
            axis.stride <= kMostEngineStride && axis.pad <= cornerLimit && upper >= -cornerLimit &&
            upper < cornerLimit && spanOf(axis) < 2 * cornerLimit;
  }
  return suits;
}

// Lays the padded lines of the next axis end to end, so that a tap is a fixed number of rows away.
// The padding before one line also serves as that after the line before.
bool shareNextAxis(Formulation& formulation) {
  const int index = kWidth - formulation.sharedAxes;
  const ConvolutionAxis& axis = formulation.geometry.axes[index];
  if (index == kDepth || axis.stride != 1) return false;
  ++formulation.sharedAxes;
  formulation.walk[index] =
      std::max({axis.input + axis.pad, axis.output + spanOf(axis) - axis.pad, axis.output});
  return true;
}

// With 16 bytes to a pixel, a line of the input as it lies already holds every row of a step.
std::optional<Formulation> overlapped(const Rewriting& rewriting) {
  constexpr int kStepTaps = 4;
  const ConvolutionAxis& width = rewriting.geometry.axes[kWidth];
  if (width.taps > kStepTaps || width.dilation != 1) return std::nullopt;
  Formulation formulation = unshared(rewriting.geometry);
  formulation.name = "_overlap" + rewriting.suffix();
  formulation.geometry.axes[kWidth].taps = kStepTaps;
  formulation.loader = windowLoader(rewriting.geometry);
  formulation.stepSize = kStepTaps * kVectorChannels;
  formulation.steps = rewriting.geometry.taps() / width.taps;
  formulation.overlapsRows = true;
  if (!shareNextAxis(formulation) || !suitsCopyEngine(formulation)) return std::nullopt;
  ProductOrder order = rewriting.order("lines");
  for (int i = 0; i < formulation.steps * formulation.stepSize; ++i) {
    const int across = i / kVectorChannels % kStepTaps;
    const int tap = i / formulation.stepSize * width.taps + across;
    order.sources.push_back(across < width.taps ? rewriting.sourceOf(tap, i % kVectorChannels)
                                                : -1);
  }
  formulation.weights = swizzledWeights(std::move(order), formulation.stepSize);
  return formulation;
}

void addFormulations(const Rewriting& rewriting, std::vector<Formulation>& all) {
  const Geometry& geometry = rewriting.geometry;
  const int channels = geometry.inputChannels;
  const bool inVectors = geometry.readsPacksOf(kVectorChannels);
  if (geometry.readsPacksOf(kVectorChannels / 2) && channels <= kMostGatheredChannels &&
      (geometry.taps() > 1 || !inVectors)) {
    all.push_back(gathered(rewriting));
  }
  if (!inVectors) return;
  if (channels == kVectorChannels && geometry.taps() > 1) {
    if (std::optional<Formulation> lines = overlapped(rewriting)) all.push_back(std::move(*lines));
    return;
  }
  Formulation formulation = copied(rewriting);
  if (suitsCopyEngine(formulation)) all.push_back(formulation);
  while (shareNextAxis(formulation)) {
    if (geometry.axes[kAxes - formulation.sharedAxes].taps == 1) continue;
    formulation.name = (formulation.sharedAxes == 1 ? "_line" : "_patch") + rewriting.suffix();
    if (suitsCopyEngine(formulation)) all.push_back(formulation);
  }
}

}  // namespace

std::optional<int> matrixPitch(const Geometry& geometry) {
  int sizes[kAxes] = {};
  for (int i = 0; i < kAxes; ++i) {
    const ConvolutionAxis& axis = geometry.axes[i];
    if (axis.taps != 1 || axis.pad != 0 || axis.stride != 1 || axis.input != axis.output)
      return std::nullopt;
    sizes[i] = axis.input;
  }
  return geometry.input.pitch(geometry.batch, sizes, geometry.inputChannels);
}

std::optional<int> resultPitch(const Geometry& geometry, const Strides& strides) {
  const auto& [depth, height, width] = geometry.axes;
  return strides.pitch(geometry.batch, {depth.output, height.output, width.output},
                       geometry.outputChannels);
}

int64_t Formulation::haloRows() const {
  if (overlapsRows) return 8;  // three would do, but a copy must start on a multiple of 128 bytes
  return (shares(kHeight) ? int64_t{spanOf(geometry.axes[kHeight])} * walk[kWidth] : 0) +
         (shares(kWidth) ? spanOf(geometry.axes[kWidth]) : 0);
}

int Formulation::upperCorner(int axis) const {
  const ConvolutionAxis& along = geometry.axes[axis];
  return (walk[axis] - 1) * along.stride - along.pad - (along.input - 1);
}

std::vector<Formulation> formulationsOf(const Geometry& geometry) {
  std::vector<Formulation> all;
  if (geometry.groups != 1 || geometry.inputType != ElementType::Float16) return all;
  if (const auto pairs = Rewriting::inPairs(geometry)) addFormulations(*pairs, all);
  // Pieces of 8 bytes are slower than the same pixels in pairs.
  if (all.empty() || geometry.readsPacksOf(kVectorChannels)) {
    addFormulations({geometry}, all);
  }
  return all;
}

}  // namespace saker::kernels::convolution
