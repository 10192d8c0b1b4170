// Fits the tiled GEMM's kernels to a problem, and keeps those that promise most.
#include <algorithm>

#include "convolution/ampere/gemm.hpp"
#include "convolution/families.hpp"
#include "convolution/rewriting.hpp"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace ampere {
namespace {

struct Choice {
  GemmKernel kernel;
  GemmArguments arguments;
  double cycles;
};

std::optional<Rewriting> rewritingOf(const Geometry& original) {
  if (!original.input.areForward()) return std::nullopt;
  if (auto patches = Rewriting::inPatches(original)) return patches;
  if (original.readsVectors()) return Rewriting{original};
  // The zero weights of a group would spread a NaN beyond its window.
  return readsFloat32(original.format()) ? std::nullopt : Rewriting::inGroups(original);
}

std::vector<GemmKernel> kernelsFor(OperandFormat format) {
  if (readsFloat32(format)) return format == OperandFormat::Tf32 ? tf32Kernels() : splitKernels();
  if (format == OperandFormat::Float8) return float8Kernels();
  if (format == OperandFormat::BFloat) return {};
  return format == OperandFormat::Bytes ? byteKernels() : halfKernels();
}

// The convolution whose rows are copied. Where three taps share a copy, each pixel's neighbours in
// the output must be its neighbours in the input, and only the middle tap is left.
std::optional<Geometry> copiedGeometry(Geometry geometry, int taps) {
  if (taps == 1) return geometry;
  ConvolutionAxis& width = geometry.axes[kWidth];
  if (width.taps != taps || width.pad != taps / 2 || width.stride != 1 || width.dilation != 1 ||
      width.input != width.output) {
    return std::nullopt;
  }
  width = {width.input, width.output};
  return geometry;
}

std::optional<Window> windowOf(const Geometry& geometry) {
  const int vectorChannels = kVectorBytes / geometry.inputBytes();
  Window window{.strides = {.image = geometry.input.image / vectorChannels},
                .vectorsPerTap = Divisor(geometry.inputChannels / vectorChannels)};
  int bits = 0;
  for (int i = 0; i < kAxes; ++i) {
    const ConvolutionAxis& axis = window.axes[i] = geometry.axes[i];
    window.dilations[i] = Divisor(axis.dilation);
    window.strides.axes[i] = geometry.input.axes[i] / vectorChannels;
    window.tapStrides.axes[i] = static_cast<int>(int64_t{window.strides.axes[i]} * axis.dilation);
    window.taps.sizes[i] = Divisor(axis.taps);
    window.firstBits[i] = bits;
    bits += axis.taps;
  }
  return bits <= kMostTapBits ? std::optional(window) : std::nullopt;
}

int pitchOf(const Geometry& geometry, const Strides& strides) {
  const auto& [depth, height, width] = geometry.axes;
  return strides.pitch(geometry.batch, {depth.output, height.output, width.output}, 0).value_or(-1);
}

std::optional<GemmArguments> argumentsOf(const Geometry& geometry, const GemmKernel& kernel) {
  const Tiling& tiling = kernel.tiling;
  const std::optional<Geometry> copied = copiedGeometry(geometry, tiling.taps);
  const std::optional<Window> window = copied ? windowOf(*copied) : std::nullopt;
  if (!copied || !window) return std::nullopt;
  const int loads = divideUp(int64_t{copied->taps()} * geometry.pixelBytes(), tiling.stepBytes);
  return GemmArguments{
      .window = *window,
      .walk = geometry.outputWalk(),
      .rows = geometry.outputPixels(),
      .columns = paddedColumns(geometry.outputChannels, kernel.threadChannels),
      .loads = loads,
      .ringBytes = std::min(loads, tiling.stages) * tiling.stageBytes(),
      .columnTiles = Divisor(divideUp(geometry.outputChannels, tiling.columns)),
      .inputType = geometry.inputType,
      .inputPitch = copied->isPointwise() ? pitchOf(geometry, window->strides) : -1,
      .outputPitch = pitchOf(geometry, geometry.output)};
}

// A step for each tap that shares a copy, and then the next copy's.
ProductOrder orderOf(const Geometry& geometry, const Tiling& tiling, int loads) {
  if (tiling.taps == 1) return ProductOrder::tapsInTurn(geometry, tiling.stepBytes);
  ProductOrder order("steps of lines", geometry);
  const int stepSize = tiling.stepBytes / geometry.inputBytes();
  for (int step = 0; step < loads * tiling.taps; ++step) {
    for (int i = step / tiling.taps * stepSize, end = i + stepSize; i < end; ++i) {
      order.add(geometry, i / geometry.inputChannels * tiling.taps + step % tiling.taps,
                i % geometry.inputChannels);
    }
  }
  return order;
}

// Rough cycles of the busiest multiprocessor. It only ranks the choices; the caller times them.
double estimateCycles(const Gpu& gpu, const Tiling& tiling, const GemmArguments& arguments) {
  constexpr double kCyclesPerProduct = 2;
  constexpr double kCopiedBytesPerCycle = 64;
  constexpr double kReadBytesPerCycle = 256;
  constexpr double kCyclesPerResult = 0.1;
  const int tiles =
      divideUp(int64_t{divideUp(arguments.rows, tiling.usefulRows())} * arguments.columnTiles.value,
               gpu.multiprocessors);
  const double results = tiling.rows * tiling.columns;
  const double bytes = tiling.taps * tiling.stepBytes;  // of a row or a column, in a stage
  const double stage =
      results / (kBlockRows * kBlockColumns) * bytes / kSliceBytes * kCyclesPerProduct +
      tiling.stageBytes() / kCopiedBytesPerCycle +
      tiling.warps() * (tiling.warpRows + tiling.warpColumns) * bytes / kReadBytesPerCycle;
  return tiles * (arguments.loads * stage + results * kCyclesPerResult);
}

// As "mma_async_128x64x32_line_s3":
//   tf32, split  the format of float32, before the sizes
//   128x64x32  a tile's rows (pixels) and columns (output channels), and the terms of a step
//   line       three taps along the width share a copy of the pixels
//   s3         stages in the ring
std::string nameOf(const Rewriting& rewriting, const Tiling& tiling) {
  using std::to_string;
  const OperandFormat format = rewriting.geometry.format();
  const std::string inFloat32 = format == OperandFormat::Tf32 ? "tf32_" : "split_";
  return "mma_async_" + (readsFloat32(format) ? inFloat32 : "") + to_string(tiling.rows) + "x" +
         to_string(tiling.columns) + "x" +
         to_string(tiling.stepBytes / rewriting.geometry.inputBytes()) + rewriting.suffix() +
         (tiling.taps > 1 ? "_line" : "") + "_s" + to_string(tiling.stages);
}

ConvolutionVariant variantOf(const Gpu& gpu, const Rewriting& rewriting, const Choice& choice) {
  const Geometry& geometry = rewriting.geometry;
  const Tiling& tiling = choice.kernel.tiling;
  const auto run = [gpu, geometry, choice](const ConvolutionOperands& operands,
                                           cudaStream_t stream) {
    GemmArguments arguments = choice.arguments;
    arguments.backwards = operands.backwards;
    arguments.upcoming = operands.upcoming;
    arguments.input = static_cast<const uint4*>(operands.input);
    arguments.weights = static_cast<const uint4*>(operands.weights);
    arguments.results = Results::of(geometry, operands, choice.kernel.threadChannels);
    const Results& results = arguments.results;
    if (results.residual.data != nullptr)
      arguments.residualPitch = pitchOf(geometry, results.residual.strides);
    const auto addresses =
        reinterpret_cast<uintptr_t>(results.bias) | reinterpret_cast<uintptr_t>(results.scales);
    arguments.coefficientsInPacks = addresses % kVectorBytes == 0 && geometry.groupedOutputs == 1 &&
                                    results.channels % choice.kernel.threadChannels == 0;
    return choice.kernel.launch(gpu, arguments, stream);
  };
  const WeightPacking weights = swizzledWeights(orderOf(geometry, tiling, choice.arguments.loads),
                                                tiling.stepBytes, choice.kernel.threadChannels);
  return {nameOf(rewriting, tiling), rewriting.weights(weights), run};
}

Variants variantsOf(const Gpu& gpu, const Rewriting& rewriting, size_t most) {
  const Geometry& geometry = rewriting.geometry;
  std::vector<Choice> choices;
  for (const GemmKernel& kernel : kernelsFor(geometry.format())) {
    const Tiling& tiling = kernel.tiling;
    if (tiling.columns > kColumnGroup && tiling.columns >= 2 * geometry.outputChannels) continue;
    const std::optional<GemmArguments> arguments = argumentsOf(geometry, kernel);
    if (arguments && arguments->ringBytes <= gpu.sharedBytesPerBlock)
      choices.push_back({kernel, *arguments, estimateCycles(gpu, tiling, *arguments)});
  }
  std::ranges::stable_sort(choices, {}, &Choice::cycles);
  choices.resize(std::min(choices.size(), most));
  Variants variants;
  for (const Choice& choice : choices) variants.push_back(variantOf(gpu, rewriting, choice));
  return variants;
}

}  // namespace
}  // namespace ampere

Variants ampereGemmVariants(const Gpu& gpu, const Geometry& geometry, size_t most) {
  if (gpu.architecture < 80 || geometry.groups != 1 || geometry.norm.applies) return {};
  if (gpu.architecture < 89 && geometry.format() == OperandFormat::Float8) return {};
  const std::optional<Rewriting> rewriting = ampere::rewritingOf(geometry);
  return rewriting ? ampere::variantsOf(gpu, *rewriting, most) : Variants();
}

}  // namespace saker::kernels::convolution
