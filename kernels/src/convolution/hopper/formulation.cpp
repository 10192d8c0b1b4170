// The ways to write a convolution as a GEMM. The plain one copies the pixels anew for each tap,
// which suits pointwise and strided layers but leaves most windows bound by the L2 cache. So:
//   line     with stride 1 along the width, a line's taps read one copy, shifted by a row each
//   patch    the same for all taps of a plane, with stride 1 along the height too
//   overlap  for pixels of 16 bytes, a line of the input as it lies is the matrix for four taps
//   gather   for pixels of up to 48 bytes, threads copy pieces of 4, 8 or 16 bytes
//   pairs    two pixels count as one, so that a stem of 4 channels and stride 2 suits `overlap`
//   quads    the same for four 8-bit pixels
//   tiled    where windows tile the image, each line of a window is one long pixel
// `pairs` and `overlap` widen the window with zero weights, which would spread a NaN. A frame that
// has one is computed in float32, whose formats use neither.
#include "convolution/hopper/formulation.hpp"

#include <algorithm>

namespace saker::kernels::convolution {
namespace {

// The copy engine moves at least 64 bytes of a float16 pixel, which wastes too much on fewer.
constexpr int kMostGatheredBytes = 48;
// For split operands it moves 128.
constexpr int kMostGatheredSplitBytes = 96;
constexpr int kMostEngineStride = 8;

int spanOf(const ConvolutionAxis& axis) { return (axis.taps - 1) * axis.dilation; }

Formulation unshared(const Rewriting& rewriting, const std::string& name) {
  Formulation formulation{name + rewriting.suffix(), rewriting};
  for (int axis = 0; axis < kAxes; ++axis)
    formulation.walk[axis] = rewriting.geometry.axes[axis].output;
  return formulation;
}

Formulation gathered(const Rewriting& rewriting) {
  Formulation formulation = unshared(rewriting, "_gather");
  formulation.loader = PixelLoader::Gather;
  formulation.order = ProductOrder::tapsInTurn(rewriting.geometry, formulation.rowBytes);
  formulation.steps = divideUp(std::ssize(formulation.order.sources), formulation.stepSize());
  return formulation;
}

PixelLoader windowLoader(const Geometry& geometry) {
  return geometry.isFlat() ? PixelLoader::Window2d : PixelLoader::Window3d;
}

int rowBytesFor(const Geometry& geometry) {
  if (geometry.format() == OperandFormat::Split) return 128;
  const int bytes = geometry.pixelBytes();
  const bool halfStepLeft = divideUp(bytes, 64) % 2 == 1;
  return bytes <= 64 || (halfStepLeft && bytes <= 320 && geometry.taps() > 1) ? 64 : 128;
}

// Products go in the order that GemmArguments gives for loads, whichever axes share them.
Formulation copied(const Rewriting& rewriting, int rowBytes) {
  const Geometry& geometry = rewriting.geometry;
  Formulation formulation = unshared(rewriting, "");
  formulation.loader = matrixPitch(geometry) ? PixelLoader::Matrix : windowLoader(geometry);
  formulation.rowBytes = rowBytes;
  const int stepSize = formulation.stepSize();
  const int runs = divideUp(geometry.inputChannels, stepSize);
  const int planeTaps = geometry.taps() / geometry.axes[kDepth].taps;
  formulation.steps = geometry.taps() * runs;
  formulation.order = ProductOrder("runs", geometry);
  for (int step = 0; step < formulation.steps; ++step) {
    const int tap = step / planeTaps / runs * planeTaps + step % planeTaps;
    const int firstChannel = step / planeTaps % runs * stepSize;
    for (int i = 0; i < stepSize; ++i) formulation.order.add(geometry, tap, firstChannel + i);
  }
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
std::optional<Formulation> overlapped(const Rewriting& rewriting, int rowBytes) {
  const Geometry& geometry = rewriting.geometry;
  const int stepTaps = rowBytes / kVectorBytes;
  const ConvolutionAxis& width = geometry.axes[kWidth];
  if (width.taps > stepTaps || width.dilation != 1) return std::nullopt;
  Formulation formulation = unshared(rewriting, "_overlap");
  formulation.geometry.axes[kWidth].taps = stepTaps;
  formulation.loader = windowLoader(geometry);
  formulation.rowBytes = rowBytes;
  formulation.steps = geometry.taps() / width.taps;
  formulation.overlapsRows = true;
  if (!shareNextAxis(formulation) || !suitsCopyEngine(formulation)) return std::nullopt;
  formulation.order = ProductOrder("lines", geometry);
  const int stepSize = formulation.stepSize();
  for (int i = 0; i < formulation.steps * stepSize; ++i) {
    const int across = i % stepSize / geometry.inputChannels;
    const int tap = across < width.taps ? i / stepSize * width.taps + across : geometry.taps();
    formulation.order.add(geometry, tap, i % geometry.inputChannels);
  }
  return formulation;
}

void addCopied(const Rewriting& rewriting, int rowBytes, std::vector<Formulation>& all) {
  Formulation formulation = copied(rewriting, rowBytes);
  if (suitsCopyEngine(formulation)) all.push_back(formulation);
  while (shareNextAxis(formulation)) {
    if (rewriting.geometry.axes[kAxes - formulation.sharedAxes].taps == 1) continue;
    formulation.name = (formulation.sharedAxes == 1 ? "_line" : "_patch") + rewriting.suffix();
    if (suitsCopyEngine(formulation)) all.push_back(formulation);
  }
}

// They spread a NaN beyond its window. Integers have none, and in FP16 such a frame is run again.
bool allowsZeroWeights(const Geometry& geometry) {
  return geometry.format() == OperandFormat::Half || geometry.format() == OperandFormat::Bytes;
}

void addFormulations(const Rewriting& rewriting, std::vector<Formulation>& all) {
  const Geometry& geometry = rewriting.geometry;
  const int bytes = geometry.pixelBytes();
  const bool inVectors = geometry.readsVectors();
  const int mostGathered =
      geometry.format() == OperandFormat::Split ? kMostGatheredSplitBytes : kMostGatheredBytes;
  if (geometry.readsPacksOf(4) && bytes <= mostGathered && (geometry.taps() > 1 || !inVectors)) {
    all.push_back(gathered(rewriting));
  }
  if (!inVectors) return;
  const bool takesShortRows = geometry.isQuantized();
  if (bytes == kVectorBytes && geometry.taps() > 1) {
    if (!allowsZeroWeights(geometry)) return;
    for (const int rowBytes : {kShortRowBytes, 64}) {
      if (rowBytes == kShortRowBytes && !takesShortRows) continue;
      if (auto lines = overlapped(rewriting, rowBytes)) all.push_back(std::move(*lines));
    }
    return;
  }
  if (takesShortRows && bytes <= kShortRowBytes) addCopied(rewriting, kShortRowBytes, all);
  addCopied(rewriting, rowBytesFor(geometry), all);
}

}  // namespace

std::optional<int> matrixPitch(const Geometry& geometry) {
  if (!geometry.isPointwise()) return std::nullopt;
  const auto& [depth, height, width] = geometry.axes;
  return geometry.input.pitch(geometry.batch, {depth.input, height.input, width.input},
                              geometry.inputChannels * geometry.inputShares);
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

bool Formulation::maySkipPadding() const {
  constexpr int kMostLinesPerPadding = 8;
  const ConvolutionAxis& height = geometry.axes[kHeight];
  return loader == PixelLoader::Window2d && loadsAlong(kHeight) > 1 && height.pad > 1 &&
         height.pad * kMostLinesPerPadding >= height.input;
}

int Formulation::upperCorner(int axis) const {
  const ConvolutionAxis& along = geometry.axes[axis];
  return (walk[axis] - 1) * along.stride - along.pad - (along.input - 1);
}

std::vector<Formulation> formulationsOf(const Geometry& geometry) {
  std::vector<Formulation> all;
  const bool inFloat32 = readsFloat32(geometry.format());
  if (geometry.groups != 1 || (inFloat32 && geometry.outputType != ElementType::Float32))
    return all;
  if (const auto patches = Rewriting::inPatches(geometry)) {
    addCopied(*patches, rowBytesFor(patches->geometry), all);
  }
  if (const auto groups = Rewriting::inGroups(geometry); groups && allowsZeroWeights(geometry))
    addFormulations(*groups, all);
  // Short pieces are slower than the same pixels in groups.
  if (all.empty() || geometry.readsVectors()) addFormulations({geometry}, all);
  return all;
}

}  // namespace saker::kernels::convolution
