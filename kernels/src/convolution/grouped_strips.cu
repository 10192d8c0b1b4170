// Grouped convolutions in float16: 3x3 ones, and long windows over narrow groups. A warp keeps its
// weights in registers and goes down a strip of 16 columns, so that it reads each row of the input
// once. It fetches the coming rows into a ring of its own, and never waits for another warp.
#include <algorithm>

#include "convolution/ahead.cuh"
#include "convolution/families.hpp"
#include "convolution/quick_finish.cuh"
#include "convolution/strip_slabs.hpp"
#include "convolution/weights.hpp"
#include "copy_groups.cuh"
#include "mma.cuh"

namespace saker::kernels::convolution {
namespace {

constexpr int kLanes = 32;
constexpr int kWarps = 4;
constexpr int kStripColumns = 16;
constexpr int kUsualSide = 3;
constexpr int kMostStride = 2;
constexpr int kRowsAhead = 4;
constexpr int kRingRows = kRowsAhead + 1;

__host__ __device__ constexpr int stagedPixelsOf(int stride, int taps) {
  return (kStripColumns - 1) * stride + taps;
}

// With an odd number of vectors, eight neighbouring pixels lie in different banks.
__host__ __device__ constexpr int pitchOf(int vectors) { return (vectors | 1) * kVectorBytes; }

// The images stand side by side with their padding between them, and strips run on from one to the
// next. So a narrow image leaves few columns idle.
struct Arguments {
  StripSlabs slabs;
  ConvolutionAxis height;
  ConvolutionAxis width;
  int batch;
  Strides strides;  // of the input
  int inputChannels;
  Divisor period;       // from one image to the next, in columns of the output
  Divisor inputPeriod;  // and of the input
  Divisor slabCount;
  Divisor strips;
  int rows;  // of the output, for each warp
  const __half* input;
  const uint4* weights;
  Results results;
  bool finishesQuickly;
};

struct Strip {
  int slab;
  int firstColumn;
  int firstRow;
  int rows;  // none in a spare warp

  __device__ __forceinline__ explicit Strip(const Arguments& arguments) {
    uint32_t index = blockIdx.x;
    slab = arguments.slabCount.split(index);
    // The shuffle tells the compiler that whole warps branch together.
    index = index * kWarps + __shfl_sync(~0U, threadIdx.x / kLanes, 0);
    firstColumn = arguments.strips.split(index) * kStripColumns;
    firstRow = index * arguments.rows;
    rows = max(min(arguments.rows, arguments.height.output - firstRow), 0);
  }

  // Its image is -1 between the images and after them.
  __device__ __forceinline__ Pixel pixelOf(const Arguments& arguments, int column) const {
    uint32_t image = firstColumn + column;
    const int x = arguments.period.split(image);
    const bool isThere = image < arguments.batch && x < arguments.width.output;
    return {isThere ? static_cast<int>(image) : -1, {0, firstRow, x}};
  }
};

// A zero weight makes a NaN of a neighbour's infinity or NaN, so such a strip is made
// again, each sum of its own terms alone. This also serves any epilogue.
__device__ __noinline__ void computeSlowly(const Arguments& arguments) {
  const Strip strip(arguments);
  const StripSlabs& slabs = arguments.slabs;
  const Bundling& bundling = slabs.bundling;
  const auto* weights = reinterpret_cast<const __half*>(arguments.weights);
#pragma unroll 1
  for (int i = threadIdx.x % kLanes; i < strip.rows * kStripColumns * slabs.channels();
       i += kLanes) {
    const int channel = strip.slab * slabs.channels() + i % slabs.channels();
    Pixel pixel = strip.pixelOf(arguments, i / slabs.channels() % kStripColumns);
    pixel.at[kHeight] += i / slabs.channels() / kStripColumns;
    if (pixel.image < 0 || channel >= arguments.results.channels) continue;
    float sum[1];
    loadBias(arguments.results, channel, sum);
#pragma unroll 1
    for (int tap = 0; tap < arguments.height.taps * arguments.width.taps; ++tap) {
      const int down = tap / arguments.width.taps;
      const int across = tap % arguments.width.taps;
      const int y = pixel.at[kHeight] * arguments.height.stride - arguments.height.pad + down;
      const int x = pixel.at[kWidth] * arguments.width.stride - arguments.width.pad + across;
      if (y < 0 || y >= arguments.height.input || x < 0 || x >= arguments.width.input) continue;
      const __half* inputs = arguments.input +
                             arguments.strides.offsetOf({pixel.image, {0, y, x}}) +
                             channel / bundling.groupOutputs * bundling.groupInputs;
#pragma unroll 1
      for (int k = 0; k < bundling.groupInputs; ++k) {
        sum[0] += __half2float(inputs[k]) *
                  __half2float(weights[slabs.placeOf(channel, down, across, k)]);
      }
    }
    finish(arguments.results, Destination(arguments.results, pixel, channel), sum);
  }
}

// The rows of a strip's input, kVectors of each pixel, on their way through shared memory.
template <int kVectors, int kTapRows, int kTapColumns>
class Ring {
 public:
  static constexpr int kPitch = pitchOf(kVectors);

  __device__ __forceinline__ Ring(const Arguments& arguments, const Strip& strip, int firstChannel,
                                  uint32_t shared)
      : rowBytes_(stagedPixelsOf(arguments.width.stride, kTapColumns) * kPitch),
        start_(shared + threadIdx.x / kLanes * kRingRows * rowBytes_),
        y_(strip.firstRow * arguments.height.stride - arguments.height.pad),
        end_(y_ + (strip.rows - 1) * arguments.height.stride + kTapRows) {
    const int pixel = threadIdx.x % kLanes / kVectors;
    const int vector = threadIdx.x % kLanes % kVectors;
    const int channel = firstChannel + vector * kVectorChannels;
    own_ = start_ + pixel * kPitch + vector * kVectorBytes;
    pixelsLeft_ =
        pixel < kPassPixels ? stagedPixelsOf(arguments.width.stride, kTapColumns) - pixel : 0;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      uint32_t image = strip.firstColumn * arguments.width.stride + pass * kPassPixels + pixel;
      const uint32_t x = arguments.inputPeriod.split(image) - arguments.width.pad;
      const bool isThere =
          image < arguments.batch && x < arguments.width.input && channel < arguments.inputChannels;
      const Pixel source{static_cast<int>(image), {0, 0, static_cast<int>(x)}};
      sources_[pass] = isThere ? 2U * (arguments.strides.offsetOf(source) + channel) : kZeros;
    }
    computeNow(own_);
    computeNow(pixelsLeft_);
    computeNow(sources_);
  }

  __device__ __forceinline__ void fetchRow(const Arguments& arguments) {
    if (y_ < end_) {
      const bool isThere = static_cast<uint32_t>(y_) < arguments.height.input;
      const char* row = reinterpret_cast<const char*>(
          arguments.input + int64_t{y_} * arguments.strides.axes[kHeight]);
      computeNow(row);
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        if (pass * kPassPixels >= stagedPixelsOf(1, kTapColumns) && arguments.width.stride == 1)
          break;
        if (pass * kPassPixels >= pixelsLeft_) continue;
        copyVector(own_ + written_ + pass * kPassPixels * kPitch, row + sources_[pass],
                   isThere && sources_[pass] != kZeros);
      }
    }
    commitCopies();
    ++y_;
    advance(written_);
  }

  // Whether the row last taken is more than padding.
  __device__ __forceinline__ bool hasInput(const Arguments& arguments) const {
    return static_cast<uint32_t>(y_ - kRingRows) < arguments.height.input;
  }

  // Where the next row lies. The one before it is overwritten from now on.
  __device__ __forceinline__ uint32_t takeRow(const Arguments& arguments) {
    waitForCopyGroups<kRowsAhead - 1>();
    __syncwarp();
    fetchRow(arguments);
    return start_ + written_;
  }

 private:
  static constexpr uint32_t kZeros = ~15U;
  static constexpr int kPassPixels = kLanes / kVectors;
  static constexpr int kPasses =
      (stagedPixelsOf(kMostStride, kTapColumns) + kPassPixels - 1) / kPassPixels;

  __device__ __forceinline__ void advance(uint32_t& offset) const {
    offset = offset == (kRingRows - 1) * rowBytes_ ? 0 : offset + rowBytes_;
  }

  uint32_t rowBytes_;
  uint32_t start_;
  uint32_t own_;
  uint32_t written_ = 0;  // where the next fetch goes
  int pixelsLeft_;        // in a row, from this lane's first on
  int y_;
  int end_;
  uint32_t sources_[kPasses];  // in bytes, within the input's first row
};

// A slab is kBundles bundles of kVectors vectors of inputs, with kBlocks blocks of columns of each.
template <int kVectors, int kBlocks, int kBundles, int kTapRows, int kTapColumns>
struct Slab {
  static constexpr int kAllBlocks = kBlocks * kBundles;
  static constexpr int kPieces = kTapColumns * kVectors;  // in a row of taps
  static constexpr int kQuads = (kAllBlocks * kTapRows * kPieces + 3) / 4;
  using Input = Ring<kVectors * kBundles, kTapRows, kTapColumns>;
  using Sums = float[kAllBlocks][4];

  uint4 weights[kQuads];
  uint4 inputs[kBundles][(kPieces + 1) / 2];

  __device__ __forceinline__ uint32_t weightOf(int block, int tapRow, int piece) const {
    const int word = (block * kTapRows + tapRow) * kPieces + piece;
    const uint2 pair = halfOf(weights[word / 4], word / 2 % 2);
    return word % 2 == 0 ? pair.x : pair.y;
  }

  // `pixel` is the first tap of the column with this lane's number, of 16.
  __device__ __forceinline__ void read(uint32_t pixel) {
    const auto offsetOf = [](int piece) {
      return piece / kVectors * Input::kPitch + piece % kVectors * kVectorBytes;
    };
    const bool isSecond = threadIdx.x % kLanes >= kStripColumns;
#pragma unroll
    for (int bundle = 0; bundle < kBundles; ++bundle) {
#pragma unroll
      for (int piece = 0; piece < kPieces; piece += 2) {
        const uint32_t first = pixel + bundle * kVectors * kVectorBytes + offsetOf(piece);
        uint4& words = inputs[bundle][piece / 2];
        if (piece + 1 < kPieces) {
          words = loadMatrices(first + (isSecond ? offsetOf(piece + 1) - offsetOf(piece) : 0));
        } else {
          const uint2 two = loadTwoMatrices(first);
          words = {two.x, two.y};
        }
      }
    }
  }

  __device__ __forceinline__ void addPieces(int tapRow, int piece, Sums& sums) const {
#pragma unroll
    for (int block = 0; block < kAllBlocks; ++block) {
      const uint4& rows = inputs[block / kBlocks][piece / 2];
      const uint32_t first = weightOf(block, tapRow, piece);
      if (piece + 1 < kPieces) {
        multiplyAdd(sums[block], uint2{rows.x, rows.z}, uint2{rows.y, rows.w},
                    uint2{first, weightOf(block, tapRow, piece + 1)});
      } else {
        multiplyAdd(sums[block], rows.x, rows.y, first);
      }
    }
  }

  __device__ __forceinline__ static void copy(const Sums& from, Sums& to) {
#pragma unroll
    for (int i = 0; i < 4 * kAllBlocks; ++i) to[i / 4][i % 4] = from[i / 4][i % 4];
  }

  template <int kTapRow>
  __device__ __forceinline__ void multiply(const Sums& before, Sums& sums) const {
    copy(before, sums);
#pragma unroll
    for (int piece = 0; piece < kPieces; piece += 2) addPieces(kTapRow, piece, sums);
  }

  // For every other row of taps at once, since one row has too few products to keep the cores busy.
  template <int kFirst>
  __device__ __forceinline__ void addEveryOther(Sums (&sums)[kTapRows]) const {
#pragma unroll
    for (int piece = 0; piece < kPieces; piece += 2) {
#pragma unroll
      for (int tapRow = kFirst; tapRow < kTapRows; tapRow += 2)
        addPieces(tapRow, piece, sums[tapRow]);
    }
  }
};

// Lane 4g + t stores block t of columns g and g + 8, at `offsets` unless they are negative. Returns
// the total of the sums.
template <int kBlocks>
__device__ __forceinline__ float finishRow(const Results& results, float (&sums)[kBlocks][4],
                                           const float (&bias)[kBlocks][2], __half* row,
                                           const int (&offsets)[2]) {
  float totals[2] = {};
#pragma unroll
  for (int i = 0; i < 4 * kBlocks; ++i) {
    sums[i / 4][i % 4] += bias[i / 4][i % 2];
    totals[i % 2] += sums[i / 4][i % 4];
  }
  withQuickActivation(results, [&](auto function) {
#pragma unroll
    for (int i = 0; i < 4 * kBlocks; ++i) sums[i / 4][i % 4] = function(sums[i / 4][i % 4]);
  });
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    uint32_t words[4] = {};
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      words[i] = packHalves(sums[i][2 * half], sums[i][2 * half + 1]);
    }
    transposeInQuad(words);
    if (offsets[half] >= 0) {
      *reinterpret_cast<uint4*>(row + offsets[half]) = {words[0], words[1], words[2], words[3]};
    }
  }
  return totals[0] + totals[1];
}

template <int kVectors, int kBlocks, int kBundles, int kTapRows, int kTapColumns>
__global__ void __launch_bounds__(kWarps* kLanes, kVectors == 1 && kTapRows <= kUsualSide ? 3 : 2)
    groupedStrips(const __grid_constant__ Arguments arguments) {
  using Own = Slab<kVectors, kBlocks, kBundles, kTapRows, kTapColumns>;
  extern __shared__ __align__(kVectorBytes) char shared[];
  releaseNextKernel();
  const Results& results = arguments.results;
  const Strip strip(arguments);
  const int lane = threadIdx.x % kLanes;
  const int firstChannel = strip.slab * Own::kAllBlocks * kBlockColumns;
  Own slab;
#pragma unroll
  for (int i = 0; i < Own::kQuads; ++i) {
    slab.weights[i] = arguments.weights[(strip.slab * Own::kQuads + i) * kLanes + lane];
  }
  float bias[Own::kAllBlocks][2];
#pragma unroll
  for (int block = 0; block < Own::kAllBlocks; ++block) {
    loadBias(results, firstChannel + block * kBlockColumns + lane % 4 * 2, bias[block]);
  }
  int offsets[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Pixel pixel = strip.pixelOf(arguments, lane / 4 + 8 * half);
    const int channel = firstChannel + lane % 4 * kBlockColumns;
    const bool stores =
        pixel.image >= 0 && lane % 4 < Own::kAllBlocks && channel < results.channels;
    offsets[half] = stores ? results.output.strides.offsetOf(pixel) + channel : -1;
  }
  const int firstBundle = arguments.slabs.bundling.outputs.divide(firstChannel);
  typename Own::Input ring(arguments, strip, firstBundle * kVectors * kVectorChannels,
                           sharedAddressOf(shared));
  waitAfterComputing(slab.weights, bias, offsets);
  if (strip.rows == 0) return;
  if (!arguments.finishesQuickly) return computeSlowly(arguments);

#pragma unroll 1
  for (int i = 0; i < kRowsAhead; ++i) ring.fetchRow(arguments);
  const int stride = arguments.height.stride;
  const uint32_t last = (strip.rows - 1) * stride;
  const auto beginsWindow = [&](uint32_t row) { return row <= last && (row & (stride - 1)) == 0; };
  uint32_t column = lane % kStripColumns * arguments.width.stride * Own::Input::kPitch;
  computeNow(column);
  auto* output = static_cast<__half*>(results.output.data);
  const typename Own::Sums zeros = {};
  typename Own::Sums sums[kTapRows] = {};  // of the windows that began 0, 1, 2 and more rows ago
  float total = 0;
  const auto finishWindows = [&](typename Own::Sums& whole) {
    total += finishRow(results, whole, bias, output, offsets);
    output += results.output.strides.axes[kHeight];
  };
#pragma unroll 1
  for (uint32_t row = 0; row < last + kTapRows; ++row) {
    slab.read(ring.takeRow(arguments) + column);
    if constexpr (kTapRows == kUsualSide) {
      if (beginsWindow(row - 2)) {
        slab.template multiply<2>(sums[1], sums[1]);
        finishWindows(sums[1]);
      }
      if (beginsWindow(row - 1)) slab.template multiply<1>(sums[0], sums[1]);
      if (beginsWindow(row)) slab.template multiply<0>(zeros, sums[0]);
    } else {
      if (ring.hasInput(arguments)) {
        if (stride == 1 || row % 2 == 0) slab.template addEveryOther<0>(sums);
        if (stride == 1 || row % 2 == 1) slab.template addEveryOther<1>(sums);
      }
      if (beginsWindow(row - (kTapRows - 1))) finishWindows(sums[kTapRows - 1]);
#pragma unroll
      for (int i = kTapRows - 1; i > 0; --i) Own::copy(sums[i - 1], sums[i]);
      Own::copy(zeros, sums[0]);
    }
  }
  if (__builtin_expect(__all_sync(~0U, isfinite(total)), true)) return;
  __syncwarp();
  computeSlowly(arguments);
}

struct Form {
  int vectors;
  int blocks;
  int bundles;
  int tapRows;
  int tapColumns;
  void (*kernel)(Arguments);

  template <int kVectors, int kBlocks, int kBundles, int kTapRows = kUsualSide,
            int kTapColumns = kUsualSide>
  static Form of() {
    return {kVectors,    kBlocks,
            kBundles,    kTapRows,
            kTapColumns, groupedStrips<kVectors, kBlocks, kBundles, kTapRows, kTapColumns>};
  }

  bool takes(const Geometry& geometry, const Bundling& bundling) const {
    const auto fills = [](const ConvolutionAxis& axis, int taps) {
      return axis.taps <= taps && 2 * axis.taps > taps;
    };
    const uint32_t columns = blocks * kBlockColumns;
    return fills(geometry.axes[kHeight], tapRows) && fills(geometry.axes[kWidth], tapColumns) &&
           bundling.vectors.value == static_cast<uint32_t>(vectors) &&
           (bundles > 1 ? bundling.outputs.value == columns
                        : bundling.outputs.value % columns == 0);
  }
};

// As many columns as there are registers for the weights of.
std::optional<Form> formFor(const Geometry& geometry, const Bundling& bundling) {
  for (const Form& form : {Form::of<1, 1, 4>(), Form::of<2, 2, 2>(), Form::of<3, 3, 1>(),
                           Form::of<4, 4, 1>(), Form::of<6, 2, 1>(), Form::of<8, 2, 1>(),
                           Form::of<1, 1, 1, 9, 9>(), Form::of<1, 1, 2, 1, 11>()}) {
    if (form.takes(geometry, bundling)) return form;
  }
  return std::nullopt;
}

// An image's last taps may reach into the next one's padding, if they are padding to it too.
int periodOf(const ConvolutionAxis& width) {
  const int lastTap = (width.output - 1) * width.stride + width.taps - 1;
  for (int period = width.output;; ++period) {
    const int next = period * width.stride;
    if (lastTap < next || (next >= width.pad + width.input && lastTap < next + width.pad))
      return period;
  }
}

bool suitsStrips(const Geometry& geometry) {
  const auto fits = [](const ConvolutionAxis& axis) {
    return axis.dilation == 1 && axis.stride <= kMostStride;
  };
  return geometry.inputType == ElementType::Float16 &&
         geometry.outputType == ElementType::Float16 && !geometry.residualType &&
         geometry.isFlat() && fits(geometry.axes[kHeight]) && fits(geometry.axes[kWidth]) &&
         geometry.readsVectors() && geometry.input.areForward() &&
         geometry.output.keepsPacksOf(kVectorChannels) && geometry.output.areForward();
}

}  // namespace

Variants groupedStripVariants(const Gpu& gpu, const Geometry& geometry) {
  constexpr int64_t kMostColumns = 1 << 28;
  if (!suitsStrips(geometry)) return {};
  const Bundling bundling(geometry);
  const std::optional<Form> form = formFor(geometry, bundling);
  const ConvolutionAxis& height = geometry.axes[kHeight];
  const ConvolutionAxis& width = geometry.axes[kWidth];
  const int period = periodOf(width);
  const int64_t columns = int64_t{geometry.batch - 1} * period + width.output;
  if (!form || geometry.groups % bundling.groups != 0 || columns > kMostColumns) return {};
  const int sharedBytes = kWarps * kRingRows * stagedPixelsOf(width.stride, form->tapColumns) *
                          pitchOf(form->vectors * form->bundles);
  if (sharedBytes > gpu.sharedBytesPerBlock) return {};
  const StripSlabs slabs{bundling, form->blocks * form->bundles, form->tapRows, form->tapColumns};
  const int slabCount = divideUp(geometry.outputChannels, slabs.channels());
  const int strips = divideUp(columns, kStripColumns);
  Arguments fixed{slabs,
                  height,
                  width,
                  geometry.batch,
                  geometry.input,
                  geometry.inputChannels,
                  Divisor(period),
                  Divisor(int64_t{period} * width.stride),
                  Divisor(slabCount),
                  Divisor(strips)};
  Variants variants;
  // Short strips fill the GPU, but each reads the weights and the rows around it.
  for (const int warpsEach : {8, 12, 16, 4}) {
    const int64_t parts = int64_t{warpsEach} * gpu.multiprocessors / (int64_t{strips} * slabCount);
    fixed.rows = divideUp(height.output, std::max<int64_t>(parts, 1));
    const std::string name = "mma_strips_" + std::to_string(fixed.rows);
    const auto isSame = [&](const ConvolutionVariant& other) { return other.name == name; };
    if (std::any_of(variants.begin(), variants.end(), isSame)) continue;
    const int64_t warps = int64_t{strips} * divideUp(height.output, fixed.rows);
    const LaunchShape shape{dim3(divideUp(warps, kWarps) * slabCount), dim3(kWarps * kLanes),
                            static_cast<size_t>(sharedBytes)};
    const auto run = [=, kernel = form->kernel](const ConvolutionOperands& operands,
                                                cudaStream_t stream) {
      Arguments arguments = fixed;
      arguments.input = static_cast<const __half*>(operands.input);
      arguments.weights = static_cast<const uint4*>(operands.weights);
      arguments.results = Results::of(geometry, operands, kBlockColumns);
      arguments.finishesQuickly = finishesQuickly(arguments.results);
      return launch(gpu, stream, shape, kernel, arguments);
    };
    variants.push_back({name, stripWeights(geometry, slabs), run});
  }
  return variants;
}

}  // namespace saker::kernels::convolution
