// Chooses the families of kernels that suit a convolution.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <utility>

#include "convolution/families.hpp"
#include "convolution/weights.hpp"

namespace saker::kernels {
namespace {

using convolution::Geometry;
using convolution::Strides;
using convolution::Variants;

// Leaves room for padding below the 2^31 that offsets and divisors can take.
constexpr int64_t kMostElements = int64_t{3} << 29;
constexpr int kMostReach = 1 << 24;
// Above this many products for each output, tensor cores and libraries beat a plain loop.
constexpr int kMostDirectProducts = 512;
// Above this many products in all, times the bytes of an element, the register GEMM loses to
// large tiles.
constexpr double kMostRegisterBytes = 1.6e8;

bool isAddressable(const TensorView& view) {
  int64_t reach = 0;
  int64_t count = 1;
  for (int axis = 0; axis < view.rank; ++axis) {
    reach += (view.sizes[axis] - 1) * std::abs(view.strides[axis]);
    count *= view.sizes[axis];
  }
  return count > 0 && std::max(reach, count) < kMostElements &&
         (view.type == ElementType::Float32 || view.type == ElementType::Float16 ||
          view.type == ElementType::BFloat16 || holdsBytes(view.type));
}

bool isModest(const ConvolutionAxis& axis) {
  return axis.pad >= 0 && axis.pad < kMostReach && axis.stride < kMostReach &&
         int64_t{axis.taps} * axis.dilation < kMostReach &&
         int64_t{axis.output} * axis.stride < kMostElements;
}

bool fitsKernels(const ConvolutionProblem& problem) {
  return isAddressable(problem.input) && isAddressable(problem.output) &&
         isAddressable(problem.residual) && std::ranges::all_of(problem.axes, isModest);
}

bool fitsPairKernels(const ConvolutionProblem& first, const ConvolutionProblem& second) {
  return fitsKernels(first) && fitsKernels(second) && !first.transposed && !second.transposed;
}

Geometry geometryOf(const ConvolutionProblem& problem) {
  Geometry geometry{.batch = static_cast<int>(problem.input.sizes[0]),
                    .inputChannels = static_cast<int>(problem.input.sizes[1]),
                    .outputChannels = static_cast<int>(problem.output.sizes[1]),
                    .groups = problem.groups,
                    .inputType = problem.input.type,
                    .outputType = problem.output.type,
                    .input = Strides::of(problem.input),
                    .output = Strides::of(problem.output),
                    .inputAlignment = problem.inputAlignment};
  if (problem.residual.rank > 0) geometry.residualType = problem.residual.type;
  geometry.tf32 = problem.tf32;
  geometry.norm = problem.norm;
  geometry.activation = problem.activation;
  std::ranges::copy(problem.axes, geometry.axes);
  return geometry;
}

Variants largeTileVariants(const Gpu& gpu, const Geometry& geometry, size_t most) {
  return gpu.architecture == 90 ? convolution::hopperGemmVariants(gpu, geometry, most)
                                : convolution::ampereGemmVariants(gpu, geometry, most);
}

Variants generalMatrixVariants(const Gpu& gpu, const Geometry& geometry, size_t most) {
  const Variants large = largeTileVariants(gpu, geometry, most);
  const double products = 1.0 * geometry.outputPixels() * geometry.outputChannels *
                          geometry.inputChannels * geometry.taps();
  Variants variants;
  // A large layer is faster behind a norm of its own than in this kernel.
  if ((large.empty() && !geometry.norm.applies) ||
      products * geometry.inputBytes() <= kMostRegisterBytes) {
    std::ranges::move(convolution::warpGemmVariants(gpu, geometry), std::back_inserter(variants));
  }
  variants.insert(variants.end(), large.begin(), large.end());
  return variants;
}

Variants matrixVariants(const Gpu& gpu, const Geometry& geometry, size_t most) {
  Variants variants = convolution::matrixVectorVariants(gpu, geometry);
  for (const auto family : {convolution::narrowVariants, convolution::shallowVariants})
    std::ranges::move(family(gpu, geometry), std::back_inserter(variants));
  std::ranges::move(generalMatrixVariants(gpu, geometry, most), std::back_inserter(variants));
  return variants;
}

// Tiles pay once a layer is bound by its work and not by latency.
bool suitsTiles(const Geometry& geometry) {
  constexpr int64_t kFewestTiledOutputs = 1 << 19;
  return int64_t{geometry.outputPixels()} * geometry.outputChannels >= kFewestTiledOutputs;
}

// The launch for one group, from that for all.
ConvolutionOperands operandsOfGroup(ConvolutionOperands operands, const Geometry& one, int group,
                                    size_t weightBytes) {
  const int64_t channels = int64_t{group} * one.outputChannels;
  operands.input = static_cast<const char*>(operands.input) + int64_t{group} * one.pixelBytes();
  operands.weights = static_cast<const char*>(operands.weights) + group * weightBytes;
  operands.output = static_cast<char*>(operands.output) +
                    channels * one.output.channel * elementBytesOf(one.outputType);
  if (operands.epilogue.bias != nullptr) operands.epilogue.bias += channels;
  if (TensorView& residual = operands.epilogue.residual; residual.data != nullptr) {
    residual.data = static_cast<char*>(residual.data) +
                    channels * residual.strides[1] * elementBytesOf(residual.type);
    residual.sizes[1] = one.outputChannels;
  }
  return operands;
}

// A few wide groups are best taken in turn, each as a layer of its own.
Variants groupByGroupVariants(const Gpu& gpu, const Geometry& geometry) {
  constexpr int kMostGroups = 8;
  constexpr int kFewestChannels = 32;
  constexpr size_t kMostVariants = 4;
  constexpr size_t kWeightAlignment = 256;
  Geometry one = geometry;
  one.groups = 1;
  one.inputChannels /= geometry.groups;
  one.outputChannels /= geometry.groups;
  one.inputAlignment = std::min<size_t>(one.inputAlignment, kVectorBytes);
  if (geometry.groups > kMostGroups || one.inputType != ElementType::Float16 ||
      one.inputChannels < kFewestChannels || !one.readsVectors() ||
      one.outputChannels % convolution::kVectorChannels != 0) {
    return {};
  }
  const int64_t filters = int64_t{one.outputChannels} * one.inputChannels * one.taps();
  Variants variants = matrixVariants(gpu, one, kMostVariants);
  variants.resize(std::min(variants.size(), kMostVariants));
  for (ConvolutionVariant& variant : variants) {
    const int groups = geometry.groups;
    const size_t pitch = (variant.weights.bytes / kWeightAlignment + 1) * kWeightAlignment;
    const auto pack = [=, packOne = variant.weights.pack](const float* weights, void* packed) {
      std::memset(packed, 0, groups * pitch);
      for (int i = 0; i < groups; ++i) {
        packOne(weights + i * filters, static_cast<char*>(packed) + i * pitch);
      }
    };
    const auto run = [=, runOne = variant.launch](const ConvolutionOperands& operands,
                                                  cudaStream_t stream) {
      cudaError_t status = cudaSuccess;
      for (int i = 0; i < groups && status == cudaSuccess; ++i) {
        status = runOne(operandsOfGroup(operands, one, i, pitch), stream);
      }
      return status;
    };
    const std::string times = "_x" + std::to_string(groups);
    variant = {variant.name + times, {variant.weights.form + times, groups * pitch, pack}, run};
  }
  return variants;
}

// Where whole tiles make up a group, Hopper's GEMM takes all groups in one launch.
Variants groupsInTilesVariants(const Gpu& gpu, Geometry geometry, size_t most) {
  geometry.inputShares = std::exchange(geometry.groups, 1);
  geometry.inputChannels /= geometry.inputShares;
  return convolution::hopperGemmVariants(gpu, geometry, most);
}

// Narrow pointwise groups fill those tiles in sets, with zero weights between a set's groups. The
// zeros would spread a NaN, which only FP16 makes up for, by running the frame again.
Variants groupsInSetsVariants(const Gpu& gpu, const Geometry& geometry, size_t most) {
  constexpr int kTileChannels = 32;
  constexpr int kMostSetInputs = 128;
  const int inputs = geometry.inputChannels / geometry.groups;
  const int outputs = geometry.outputChannels / geometry.groups;
  const int set = kTileChannels / std::gcd(kTileChannels, std::gcd(inputs, outputs));
  if (geometry.inputType != ElementType::Float16 || !geometry.isPointwise() || set == 1 ||
      geometry.groups % set != 0 || set * inputs > kMostSetInputs) {
    return {};
  }
  Geometry wider = geometry;
  wider.groups /= set;
  Variants variants = groupsInTilesVariants(gpu, wider, most);
  for (ConvolutionVariant& variant : variants) {
    variant.name += "_sets";
    variant.weights = convolution::weightsInSets(geometry, set, variant.weights);
  }
  return variants;
}

Variants groupVariants(const Gpu& gpu, const Geometry& geometry, size_t most) {
  Variants variants = convolution::depthwiseVariants(gpu, geometry);
  Variants tiled = convolution::depthwiseTileVariants(gpu, geometry);
  std::ranges::move(convolution::depthwiseProductVariants(gpu, geometry),
                    std::back_inserter(tiled));
  const size_t mostGemms = std::max<size_t>(most / 2, 1);
  Variants grouped = groupsInTilesVariants(gpu, geometry, mostGemms);
  if (grouped.empty()) grouped = groupsInSetsVariants(gpu, geometry, mostGemms);
  if (grouped.empty()) grouped = groupByGroupVariants(gpu, geometry);
  if (tiled.empty()) {
    for (const auto family : {convolution::groupedStripVariants, convolution::groupedVariants}) {
      std::ranges::move(family(gpu, geometry), std::back_inserter(grouped));
    }
  }
  variants.insert(suitsTiles(geometry) ? variants.begin() : variants.end(), tiled.begin(),
                  tiled.end());
  variants.insert(variants.end(), grouped.begin(), grouped.end());
  return variants;
}

Variants normalizingVariants(const Gpu& gpu, const Geometry& geometry, size_t most) {
  if (!geometry.isPointwise() || geometry.groups != 1 || geometry.residualType ||
      geometry.inputType != ElementType::Float16 || !geometry.readsVectors()) {
    return {};
  }
  Variants variants = generalMatrixVariants(gpu, geometry, most);
  variants.resize(std::min(variants.size(), most));
  for (ConvolutionVariant& variant : variants) {
    variant.name += "_norm";
    if (geometry.norm.subtractsMean) variant.weights = centredWeights(geometry, variant.weights);
  }
  return variants;
}

// Only where the windows tile the output, so that each output has a single tap.
Variants transposedVariants(const Gpu& gpu, Geometry geometry, size_t most) {
  for (int i = 0; i < convolution::kAxes; ++i) {
    ConvolutionAxis& axis = geometry.axes[i];
    if (axis.taps != axis.stride || axis.dilation != 1 || axis.pad != 0 ||
        axis.output != int64_t{axis.input} * axis.stride) {
      return {};
    }
    geometry.spread[i] = axis.taps;
    axis = {axis.input, axis.input};
  }
  geometry.outputChannels *= geometry.spreadPixels();
  Variants variants = convolution::hopperGemmVariants(gpu, geometry, most);
  for (ConvolutionVariant& variant : variants) {
    variant.weights = convolution::spreadWeights(geometry, variant.weights);
  }
  return variants;
}

}  // namespace

Variants convolutionVariants(const Gpu& gpu, const ConvolutionProblem& problem, size_t most) {
  if (!fitsKernels(problem)) return {};
  const Geometry geometry = geometryOf(problem);
  if (problem.norm.applies) return normalizingVariants(gpu, geometry, most);
  const int groupChannels = geometry.inputChannels / geometry.groups;
  if (problem.transposed) {
    if (holdsBytes(geometry.inputType)) return {};
    if (geometry.groups == 1) return transposedVariants(gpu, geometry, most);
    const bool isNarrow = int64_t{groupChannels} * geometry.taps() <= kMostDirectProducts;
    return isNarrow ? convolution::directTransposedVariants(gpu, geometry) : Variants();
  }
  Variants variants;
  if (geometry.format() == OperandFormat::Float8 ||
      (geometry.format() == OperandFormat::BFloat && geometry.groups == 1)) {
    variants = largeTileVariants(gpu, geometry, most);
  } else {
    variants = geometry.groups == 1 ? matrixVariants(gpu, geometry, most)
                                    : groupVariants(gpu, geometry, most);
  }
  // No library takes 8-bit operands or results.
  const bool hasNoOtherWay = geometry.isQuantized() || holdsBytes(geometry.outputType) ||
                             holdsBytes(problem.residual.type);
  if (variants.empty() && (hasNoOtherWay || groupChannels == 1 ||
                           int64_t{groupChannels} * geometry.taps() <= kMostDirectProducts)) {
    variants = convolution::directVariants(gpu, geometry);
  }
  variants.resize(std::min(variants.size(), most));
  return variants;
}

std::vector<DepthwisePairVariant> depthwisePairVariants(const Gpu& gpu,
                                                        const ConvolutionProblem& first,
                                                        const ConvolutionProblem& depthwise,
                                                        size_t most) {
  if (!fitsPairKernels(first, depthwise)) return {};
  const Geometry second = geometryOf(depthwise);
  std::vector<DepthwisePairVariant> variants =
      convolution::depthwisePairVariants(gpu, geometryOf(first), second, most);
  const std::vector<DepthwisePairVariant> tiled =
      convolution::expandingTileVariants(gpu, geometryOf(first), second);
  variants.insert(suitsTiles(second) ? variants.begin() : variants.end(), tiled.begin(),
                  tiled.end());
  variants.resize(std::min(variants.size(), most));
  return variants;
}

std::vector<SqueezeExciteVariant> squeezeExciteVariants(const Gpu& gpu,
                                                        const ConvolutionProblem& scaling,
                                                        int hidden) {
  constexpr int kMostImages = 65535;
  if (!fitsKernels(scaling)) return {};
  const Geometry maps = geometryOf(scaling);
  if (maps.inputType != ElementType::Float16 || !maps.readsVectors() || !maps.isFlat() ||
      maps.batch > kMostImages || hidden > convolution::kMostHiddenUnits) {
    return {};
  }
  const Strides residual = maps.residualType ? Strides::of(scaling.residual) : Strides();
  std::vector<SqueezeExciteVariant> variants =
      convolution::squeezeExciteVariants(gpu, maps, hidden);
  std::ranges::move(convolution::clusterGateVariants(gpu, maps, residual, hidden),
                    std::back_inserter(variants));
  return variants;
}

Variants stemVariants(const Gpu& gpu, const ConvolutionProblem& problem,
                      const StemFilters& filters) {
  if (!fitsKernels(problem) || problem.transposed) return {};
  return convolution::stemVariants(gpu, geometryOf(problem), filters);
}

std::vector<MlpVariant> mlpVariants(const Gpu& gpu, const MlpProblem& problem) {
  constexpr int kMostHidden = 1 << 13;
  constexpr int kMostRows = 1 << 30;
  // The sums of more outputs would not fit in registers.
  const auto fits = [](int width) {
    return width % convolution::kVectorChannels == 0 && width <= 192;
  };
  if (gpu.architecture < 80 || !fits(problem.inputs) || !fits(problem.outputs) ||
      problem.hidden > kMostHidden || problem.rows > kMostRows ||
      !std::ranges::all_of(problem.activations, convolution::hasQuickForm)) {
    return {};
  }
  constexpr int kMostOutputsBesideHidden = 128;
  if (problem.showsHidden && (problem.hidden % convolution::kVectorChannels != 0 ||
                              problem.outputs > kMostOutputsBesideHidden))
    return {};
  if (gpu.architecture == 90) return convolution::hopperMlpVariants(gpu, problem);
  if (problem.type != ElementType::Float16) return {};
  return convolution::ampereMlpVariants(gpu, problem);
}

Variants pooledStemVariants(const Gpu& gpu, const PooledStemProblem& problem, size_t most) {
  if (!fitsPairKernels(problem.convolution, problem.maximum) ||
      !convolution::isClamp(problem.convolution.activation)) {
    return {};
  }
  return convolution::pooledStemVariants(gpu, geometryOf(problem.convolution), problem.filters,
                                         geometryOf(problem.maximum), most);
}

}  // namespace saker::kernels
