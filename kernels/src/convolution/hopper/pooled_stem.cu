// A convolution of an image and the max pooling after it. A block converts a patch of the image to
// interleaved float16, takes the rows of its products from there, and pools the results in shared
// memory. While one block of a multiprocessor loads or pools, the other multiplies.
#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/hopper/block.cuh"
#include "convolution/hopper/wgmma.cuh"
#include "convolution/pair_tiles.hpp"
#include "convolution/results.cuh"
#include "convolution/weights.hpp"

namespace saker::kernels::convolution {
namespace {

constexpr int kThreads = 2 * kWarpgroupThreads;
constexpr int kBlocksPerMultiprocessor = 2;
constexpr int kReservedSharedBytes = 1024;  // by the driver, for each block
constexpr int kMostChannels = 4;
constexpr int kMostStride = 8;
constexpr int kPoolTaps = 3;  // at most, along each axis
constexpr int kGroups = 2;    // of columns, in a block
constexpr int kColumns = kGroups * kColumnGroup;
constexpr int kPixelVectors = kColumns / kPackSize;
constexpr int kMiddlePitch = kPixelVectors + 1;  // so that neighbouring pixels meet other banks
constexpr int kPooledAtOnce = kThreads / kPixelVectors;  // pixels
constexpr int kLoadsInFlight = 9;                        // pixels, of each thread

// A line of a window is a run of words in the patch, or a few. An instruction takes one word of
// each of eight runs, so a thread finds all its operands at constant distances from two addresses.
constexpr int kRuns = 8;
constexpr int kStepBytes = kRuns * sizeof(uint32_t);
constexpr int kStepVectors = kColumns * kStepBytes / sizeof(uint4);  // of the weights

// Each worker goes down a part of one column of a rectangle, which leaves little arithmetic for
// each pixel. The rectangle is no wider than there are workers.
struct Strips {
  Divisor width;
  int height = 0;
  int rows = 0;  // of a strip

  Strips() = default;
  Strips(const Rectangle& area, int workers)
      : width(area.width), height(area.height), rows(divideUp(height, workers / width.value)) {}
};

struct Strip {
  int column;
  int begin;
  int end;  // no greater than `begin` for a worker that is left over

  __device__ __forceinline__ Strip(const Strips& strips, uint32_t worker) {
    column = strips.width.split(worker);
    begin = worker * strips.rows;
    end = min(begin + strips.rows, strips.height);
  }
};

struct Arguments {
  ConvolutionAxis axes[kAxes];
  PairTiling tiling;
  Rectangle patch;  // of the image, that a tile reads
  int patchPitch;   // in words
  int pixelHalves;  // in the patch: the channels, and a zero if windows would not start on words
  Strips loading;   // of the patch
  Strips pooling;   // of the tile
  int runOffsets[kRuns];
  int channels;
  Strides strides;
  const void* input;
  const uint4* weights;
  int stepVectors;  // of all columns' weights
  Results results;
};

// The dynamic shared memory.
struct Shared {
  uint4* weights;
  float* bias;
  uint4* middle;
  uint32_t* patch;

  __host__ __device__ static int middleVectors(const PairTiling& tiling) {
    return (tiling.span.pixels + kBlockRows - 1) / kBlockRows * kBlockRows * kMiddlePitch;
  }

  static int bytes(const Arguments& arguments, int steps) {
    return (steps * kStepVectors + middleVectors(arguments.tiling)) * sizeof(uint4) +
           kColumns * sizeof(float) +
           arguments.patch.height * arguments.patchPitch * sizeof(uint32_t);
  }

  __device__ __forceinline__ Shared(const Arguments& arguments, int steps, uint4* memory)
      : weights(memory),
        bias(reinterpret_cast<float*>(weights + steps * kStepVectors)),
        middle(reinterpret_cast<uint4*>(bias + kColumns)),
        patch(reinterpret_cast<uint32_t*>(middle + middleVectors(arguments.tiling))) {}
};

// A thread's strip of the patch that a tile reads.
template <class Element>
class PatchStrip {
 public:
  __device__ __forceinline__ PatchStrip(const Arguments& arguments, int tile)
      : arguments_(arguments), strip_(arguments.loading, threadIdx.x) {
    const PairTiling& tiling = arguments.tiling;
    Pixel top = cornerOf(arguments.axes, cornerOf(tiling.axes, tiling.firstPixelOf(tile)));
    top.at[kWidth] += strip_.column;
    offset_ = arguments.strides.offsetOf(top);
    const bool inside = static_cast<uint32_t>(top.at[kWidth]) < arguments.axes[kWidth].input;
    begin_ = min(max(strip_.begin, -top.at[kHeight]), strip_.end);
    end_ = inside ? min(strip_.end, arguments.axes[kHeight].input - top.at[kHeight]) : begin_;
  }

  __device__ __forceinline__ void copyTo(uint32_t* patch) const {
    __half* column = reinterpret_cast<__half*>(patch) + strip_.column * arguments_.pixelHalves;
    const int pitch = 2 * arguments_.patchPitch;
    switch (arguments_.channels) {
      case 1:
        copyImage<1>(column, pitch);
        break;
      case 2:
        copyImage<2>(column, pitch);
        break;
      case 3:
        copyImage<3>(column, pitch);
        break;
      default:
        copyImage<kMostChannels>(column, pitch);
    }
    const auto clear = [&](int begin, int end) {
#pragma unroll 1
      for (int row = begin; row < end; ++row) {
#pragma unroll
        for (int channel = 0; channel < kMostChannels; ++channel) {
          if (channel < arguments_.channels) column[row * pitch + channel] = 0.0F;
        }
      }
    };
    clear(strip_.begin, begin_);
    clear(max(begin_, end_), strip_.end);
  }

  // Eight neighbouring columns share their cache lines, so each takes every eighth of its rows.
  __device__ __forceinline__ void prefetch() const {
#pragma unroll 1
    for (int row = begin_ + strip_.column % 8; row < end_; row += 8) {
#pragma unroll
      for (int channel = 0; channel < kMostChannels; ++channel) {
        const Element* source = planeOf(min(channel, arguments_.channels - 1)) + offsetOf(row);
        asm volatile("prefetch.global.L2 [%0];" ::"l"(source));
      }
    }
  }

 private:
  // A batch that overshoots copies the last row again, so that no load has a condition.
  template <int kChannels>
  __device__ __forceinline__ void copyImage(__half* column, int pitch) const {
    const Element* planes[kChannels];
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel) {
      planes[channel] = planeOf(channel);
      asm volatile("" : "+l"(planes[channel]));  // or it is worked out again for each load
    }
#pragma unroll 1
    for (int first = begin_; first < end_; first += kLoadsInFlight) {
      Element values[kLoadsInFlight][kChannels];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight * kChannels; ++i) {
        const int row = min(first + i / kChannels, end_ - 1);
        values[i / kChannels][i % kChannels] = __ldca(planes[i % kChannels] + offsetOf(row));
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight * kChannels; ++i) {
        const int row = min(first + i / kChannels, end_ - 1);
        column[row * pitch + i % kChannels] = values[i / kChannels][i % kChannels];
      }
    }
  }

  __device__ __forceinline__ const Element* planeOf(int channel) const {
    return static_cast<const Element*>(arguments_.input) + channel * arguments_.strides.channel;
  }
  __device__ __forceinline__ int offsetOf(uint32_t row) const {
    return static_cast<int>(offset_ + row * arguments_.strides.axes[kHeight]);
  }

  const Arguments& arguments_;
  Strip strip_;
  uint32_t offset_;  // of the patch's first row, which may lie in the padding
  int begin_;        // the rows of the strip that lie in the image
  int end_;
};

// Columns beyond the last are zeros.
template <int kSteps>
__device__ __forceinline__ void requestWeights(const Arguments& arguments, const Shared& shared) {
  const int vector = blockIdx.y * kStepVectors + threadIdx.x % kStepVectors;
  const bool present = vector < arguments.stepVectors;
  for (int step = threadIdx.x / kStepVectors; step < kSteps; step += kThreads / kStepVectors) {
    const uint4* to = shared.weights + step * kStepVectors + threadIdx.x % kStepVectors;
    const uint4* from = arguments.weights + (present ? step * arguments.stepVectors + vector : 0);
    copyPiece<sizeof(uint4)>(__cvta_generic_to_shared(to), from, present);
  }
}

// Of a pixel's vectors in shared memory, a thread's two are neighbours.
__device__ __forceinline__ int channelOfVector(int vector) {
  return vector % kGroups * kColumnGroup + vector / kGroups * kPackSize;
}

template <int kSteps>
__device__ __forceinline__ void computeMiddle(const Arguments& arguments, const Shared& shared) {
  constexpr int kBlocks = kColumns / 8;
  constexpr int kGroupBlocks = kBlocks / kGroups;
  const Rectangle& span = arguments.tiling.span;
  const int quarter = threadIdx.x % 4;
  const int runs[] = {arguments.runOffsets[quarter], arguments.runOffsets[quarter + 4]};
  const int rowStep = arguments.axes[kHeight].stride * arguments.patchPitch;
  const int columnStep = arguments.axes[kWidth].stride * arguments.pixelHalves / 2;
  const uint32_t weights = descriptorAddress(__cvta_generic_to_shared(shared.weights));
  const int rowInBlock =
      threadIdx.x % kWarpgroupThreads / kWarpSize * kWarpRows + threadIdx.x % kWarpSize / 4;
  // The shuffle tells the compiler that whole warps branch together.
  const int warpgroup = __shfl_sync(~0U, threadIdx.x / kWarpgroupThreads, 0);
#pragma unroll 1
  for (int first = warpgroup * kBlockRows; first < span.pixels; first += 2 * kBlockRows) {
    const int upperRow = first + rowInBlock;
    uint32_t rows[kSteps][4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Pixel within = span.locate({}, min(upperRow + i % 2 * 8, span.pixels - 1));
      const uint32_t* run = shared.patch + within.at[kHeight] * rowStep +
                            within.at[kWidth] * columnStep + runs[i / 2];
#pragma unroll
      for (int step = 0; step < kSteps; ++step) rows[step][i] = run[step];
    }
    float sums[4 * kBlocks];
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const int channel = channelOfVector(quarter * kGroups + block / kGroupBlocks);
      const float2 bias =
          reinterpret_cast<const float2*>(shared.bias + channel)[block % kGroupBlocks];
      sums[4 * block] = sums[4 * block + 2] = bias.x;
      sums[4 * block + 1] = sums[4 * block + 3] = bias.y;
    }
    computeNow(rows);
    computeNow(sums);
    beginProducts();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      multiplyAddHeld(sums, rows[step],
                      descriptor(weights + step * kStepVectors, descriptorLayout(kStepBytes)));
    }
    commitProducts();
    waitForProducts<0>();
    computeNow(sums);
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      const int row = i / kGroups;
      const auto word = [&](int block) {
        const float* pair = &sums[4 * (i % kGroups * kGroupBlocks + block) + 2 * row];
        return packHalves(pair[0], pair[1]);
      };
      shared.middle[(upperRow + 8 * row) * kMiddlePitch + quarter * kGroups + i % kGroups] = {
          word(0), word(1), word(2), word(3)};
    }
  }
}

// The clamp comes after the maximum, with which it commutes.
__device__ __forceinline__ void clampAndStore(const Results& results,
                                              const Destination& destination,
                                              Vector<__half2, 4> pairs) {
  if (__builtin_expect(results.output.inHalfPacks(), true)) {
#pragma unroll
    for (__half2& pair : pairs.words) {
      pair =
          __hmin2_nan(__hmax2_nan(pair, __float2half2_rn(results.a)), __float2half2_rn(results.b));
    }
    *reinterpret_cast<uint4*>(static_cast<__half*>(results.output.data) + destination.output) =
        reinterpret_cast<const uint4&>(pairs);
    return;
  }
  float values[kPackSize];
  unpackHalves(reinterpret_cast<const uint4&>(pairs), values);
  activateAs<Activation::Clip>(results, values);
  storeResults(results, destination, values);
}

// A tap outside the window or the image reads the nearest inside, which changes no maximum.
__device__ __forceinline__ void poolMiddle(const Arguments& arguments, int tile,
                                           const Shared& shared) {
  const PairTiling& tiling = arguments.tiling;
  const Strip strip(arguments.pooling, threadIdx.x / kPixelVectors);
  const int vector = threadIdx.x % kPixelVectors;
  const int channel = blockIdx.y * kColumns + channelOfVector(vector);
  Pixel pixel = tiling.firstPixelOf(tile);
  const Pixel spanCorner = cornerOf(tiling.axes, pixel);
  const int end = min(pixel.at[kHeight] + strip.end, tiling.axes[kHeight].output);
  pixel.at[kWidth] += strip.column;
  pixel.at[kHeight] += strip.begin;
  if (channel >= arguments.results.channels || pixel.at[kWidth] >= tiling.axes[kWidth].output)
    return;
  const auto inSpan = [&](int axis, int tap) {
    const ConvolutionAxis& along = tiling.axes[axis];
    const int at = pixel.at[axis] * along.stride - along.pad + min(tap, along.taps - 1);
    return min(max(at, 0), along.input - 1) - spanCorner.at[axis];
  };
  const uint4* columns[kPoolTaps];
#pragma unroll
  for (int tap = 0; tap < kPoolTaps; ++tap) {
    columns[tap] = shared.middle + inSpan(kWidth, tap) * kMiddlePitch + vector;
  }
  const int linePitch = tiling.span.width.value * kMiddlePitch;
#pragma unroll 1
  for (; pixel.at[kHeight] < end; ++pixel.at[kHeight]) {
    Vector<__half2, 4> most;
#pragma unroll
    for (int tap = 0; tap < kPoolTaps * kPoolTaps; ++tap) {
      const uint4 bits = columns[tap % kPoolTaps][inSpan(kHeight, tap / kPoolTaps) * linePitch];
      const auto& pairs = reinterpret_cast<const Vector<__half2, 4>&>(bits);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        most.words[i] = tap == 0 ? pairs.words[i] : __hmax2_nan(most.words[i], pairs.words[i]);
      }
    }
    clampAndStore(arguments.results, Destination(arguments.results, pixel, channel), most);
  }
}

// Blocks along y take further output channels.
template <class Element, int kSteps>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    pooledStem(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(kStageAlignment) uint4 memory[];
  releaseNextKernel();
  const Shared shared(arguments, kSteps, memory);
  requestWeights<kSteps>(arguments, shared);
  float bias[1];
  loadBias(arguments.results, blockIdx.y * kColumns + threadIdx.x, bias);
  if (arguments.pixelHalves > arguments.channels) {
    const int words = arguments.patch.height * arguments.patchPitch;
    for (int word = threadIdx.x; word < words; word += kThreads) shared.patch[word] = 0;
    __syncthreads();
  }
  waitForEarlierKernels();
  const int tiles = arguments.tiling.tiles;
#pragma unroll 1
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    PatchStrip<Element>(arguments, tile).copyTo(shared.patch);
    if (tile + gridDim.x < tiles) PatchStrip<Element>(arguments, tile + gridDim.x).prefetch();
    if (tile == blockIdx.x) {
      if (threadIdx.x < kColumns) shared.bias[threadIdx.x] = *bias;
      waitForPieces();
      fenceAsyncProxy();
    }
    __syncthreads();
    computeMiddle<kSteps>(arguments, shared);
    __syncthreads();
    poolMiddle(arguments, tile, shared);
  }
}

struct Instance {
  int steps;  // the words of a run
  void (*single)(Arguments);
  void (*half)(Arguments);
};

template <int kSteps>
constexpr Instance instance() {
  return {kSteps, pooledStem<float, kSteps>, pooledStem<__half, kSteps>};
}

const Instance kInstances[] = {instance<3>(), instance<6>(), instance<11>()};

// Cuts a window into runs of `steps` words. The last of a line moves back to end with the line, and
// has zero weights where it overlaps the one before.
struct Runs {
  const Geometry& geometry;
  int steps;

  int pixelHalves() const {
    return geometry.inputChannels + geometry.inputChannels * geometry.axes[kWidth].stride % 2;
  }
  int lines() const { return geometry.axes[kHeight].taps; }
  int lineWords() const { return divideUp(geometry.axes[kWidth].taps * pixelHalves(), 2); }
  int count() const { return lines() * divideUp(lineWords(), steps); }
  int lineOf(int run) const { return run % lines(); }
  int firstOwnWordOf(int run) const { return run / lines() * steps; }
  int firstWordOf(int run) const {
    return std::min(firstOwnWordOf(run), std::max(lineWords() - steps, 0));
  }

  ProductOrder order(int filterChannels) const {
    Geometry filter = geometry;
    filter.inputChannels = filterChannels;
    filter.inputType = ElementType::Float16;
    const int across = geometry.axes[kWidth].taps;
    ProductOrder order("runs of " + std::to_string(steps) + " for " +
                           std::to_string(geometry.inputChannels) + " in " +
                           std::to_string(pixelHalves()),
                       filter);
    for (int i = 0; i < steps * kRuns * 2; ++i) {
      const int step = i / (2 * kRuns);
      const int run = i / 2 % kRuns;
      const int word = firstWordOf(run) + step;
      const int x = (2 * word + i % 2) / pixelHalves();
      const int channel = (2 * word + i % 2) % pixelHalves();
      const bool exists = run < count() && word >= firstOwnWordOf(run) && x < across &&
                          channel < geometry.inputChannels;
      order.add(filter, exists ? lineOf(run) * across + x : filter.taps(), channel);
    }
    return order;
  }
};

// Nothing for a tile that is too wide.
std::optional<Arguments> argumentsOf(const Runs& runs, const PairTiling& tiling) {
  const Geometry& geometry = runs.geometry;
  Arguments arguments{};
  std::copy_n(geometry.axes, kAxes, arguments.axes);
  arguments.tiling = tiling;
  arguments.pixelHalves = runs.pixelHalves();
  const int readPixels = divideUp(2 * std::max(runs.lineWords(), runs.steps), runs.pixelHalves());
  const int width = (tiling.span.width.value - 1) * geometry.axes[kWidth].stride + readPixels;
  arguments.patch = Rectangle(reachOf(geometry.axes[kHeight], tiling.span.height), width);
  // With 8 more than a multiple of 16, four lines of eight windows meet all 32 banks.
  arguments.patchPitch = divideUp(divideUp(width * runs.pixelHalves(), 2) - 8, 16) * 16 + 8;
  if (width > kThreads || tiling.tile.width.value > kPooledAtOnce) return std::nullopt;
  arguments.loading = Strips(arguments.patch, kThreads);
  arguments.pooling = Strips(tiling.tile, kPooledAtOnce);
  for (int i = 0; i < kRuns; ++i) {
    const int run = std::min(i, runs.count() - 1);
    arguments.runOffsets[i] = runs.lineOf(run) * arguments.patchPitch + runs.firstWordOf(run);
  }
  arguments.stepVectors =
      paddedColumns(geometry.outputChannels, kVectorChannels) * kStepBytes / sizeof(uint4);
  arguments.channels = geometry.inputChannels;
  arguments.strides = geometry.input;
  return arguments;
}

// Rough cycles of the busiest multiprocessor. The other block hides much of what is not products.
std::optional<double> estimateCycles(const Gpu& gpu, const Runs& runs, const PairTiling& tiling) {
  const std::optional<Arguments> arguments = argumentsOf(runs, tiling);
  const int room = gpu.sharedBytesPerBlock / kBlocksPerMultiprocessor - kReservedSharedBytes;
  if (!arguments || Shared::bytes(*arguments, runs.steps) > room) return std::nullopt;
  const int64_t tiles = int64_t{tiling.tiles} * divideUp(runs.geometry.outputChannels, kColumns);
  const int turns = divideUp(tiles, gpu.multiprocessors);
  const double products = divideUp(tiling.span.pixels, kBlockRows) * (100 + 32.0 * runs.steps);
  const double rest =
      divideUp(arguments->loading.rows, kLoadsInFlight) * 900.0 + arguments->pooling.rows * 250.0;
  return turns * products + divideUp(turns, kBlocksPerMultiprocessor) * rest;
}

bool suits(const Geometry& stem, const Geometry& maximum) {
  bool fits = stem.isFlat() && stem.groups == 1 && !stem.isQuantized() && !stem.residualType &&
              stem.inputChannels <= kMostChannels;
  for (const int axis : {kHeight, kWidth}) {
    const ConvolutionAxis& window = stem.axes[axis];
    const ConvolutionAxis& pool = maximum.axes[axis];
    const bool hasNoEmptyWindow =
        pool.pad < pool.taps && int64_t{pool.output - 1} * pool.stride - pool.pad < pool.input;
    fits = fits && window.dilation == 1 && window.stride <= kMostStride &&
           window.taps <= 2 * kRuns && pool.dilation == 1 && pool.taps <= kPoolTaps &&
           pool.stride <= kMostStride && hasNoEmptyWindow;
  }
  return fits;
}

}  // namespace

Variants pooledStemVariants(const Gpu& gpu, const Geometry& stem, int filterChannels,
                            const Geometry& maximum, size_t most) {
  if (gpu.architecture != 90 || !suits(stem, maximum)) return {};
  const Instance* instance =
      std::find_if(std::begin(kInstances), std::end(kInstances), [&](const Instance& each) {
        return Runs{stem, each.steps}.count() <= kRuns;
      });
  if (instance == std::end(kInstances)) return {};
  const Runs runs{stem, instance->steps};
  const auto kernel = stem.inputType == ElementType::Float16 ? instance->half : instance->single;
  const int columnTiles = divideUp(stem.outputChannels, kColumns);
  const int mostBlocks = divideUp(gpu.multiprocessors * kBlocksPerMultiprocessor, columnTiles);

  const WeightPacking weights =
      swizzledWeights(runs.order(filterChannels), kStepBytes, kVectorChannels);
  const auto estimate = [&](const PairTiling& each) { return estimateCycles(gpu, runs, each); };
  Variants variants;
  for (const PairTiling& tiling : bestTilings(maximum, most, estimate)) {
    const Arguments fixed = argumentsOf(runs, tiling).value();
    const LaunchShape shape{dim3(std::min(tiling.tiles, mostBlocks), columnTiles), dim3(kThreads),
                            static_cast<size_t>(Shared::bytes(fixed, runs.steps))};
    const auto run = [=](const ConvolutionOperands& operands, cudaStream_t stream) {
      Arguments arguments = fixed;
      arguments.input = operands.input;
      arguments.weights = static_cast<const uint4*>(operands.weights);
      arguments.results = Results::of(maximum, operands, kPackSize);
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back({"wgmma_pool_" + tiling.name(), weights, run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
