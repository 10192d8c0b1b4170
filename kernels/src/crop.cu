// The ops that cut boxes out of a feature map: CropAndResize, RoiPooling and RoiAlign.
#include "elements.cuh"
#include "kernels/sampling.hpp"

namespace saker::kernels {
namespace {

// Rows or columns, of the map and of a crop.
struct Side {
  int mapSize;
  int32_t mapStride;
  int cropSize;
  int32_t cropStride;
};

// A box's edges along one side.
struct Span {
  float from;
  float to;
};

struct Cell {
  uint32_t box;
  uint32_t channel;
  int row;  // the first of the thread's
  int column;
};

struct Cut {
  bool hasImage;
  int32_t plane;  // the offset of the thread's channel, in the box's image
  Span rows;
  Span columns;
};

// Threads are numbered so that a block works on a cache line's worth of channels in neighbouring
// cells of one box. Those read mostly the same pixels, which then come from L1.
struct Crops {
  Place input;
  Place output;
  Boxes boxes;
  int images;
  int32_t imageStride;
  int32_t channelStride;
  int32_t outputBoxStride;
  int32_t outputChannelStride;
  Side rows;
  Side columns;
  uint32_t threads;
  int rowsPerThread;
  Divisor lanes;  // accesses along the channels that neighbouring threads make
  Divisor cropWidth;
  Divisor rowGroups;
  Divisor laneGroups;

  __device__ __forceinline__ Cell cellOf(uint32_t thread, int width) const {
    const uint32_t lane = lanes.split(thread);
    const auto column = static_cast<int>(cropWidth.split(thread));
    const auto row = static_cast<int>(rowGroups.split(thread)) * rowsPerThread;
    const uint32_t channel = (laneGroups.split(thread) * lanes.value + lane) * width;
    return {thread, channel, row, column};
  }

  __device__ __forceinline__ Cut cutOf(const Cell& cell) const {
    const float* x = boxes.corners + cell.box * boxes.rowStride + (boxes.yFirst ? 1 : 0);
    const float* y = boxes.yFirst ? x - 1 : x + 1;
    const Span down{y[0], y[2]};
    const Span across{x[0], x[2]};
    const Place numbers{boxes.images.data, boxes.images.type};
    const auto offset = static_cast<int32_t>(cell.box * boxes.images.strides[0]);
    const float image = holdsFloats(numbers.type)
                            ? loadFloat(numbers.data, numbers.type, offset)
                            : static_cast<float>(loadInteger(numbers, offset));
    const bool hasImage = image >= 0 && image < static_cast<float>(images);
    const int32_t plane =
        (hasImage ? static_cast<int>(image) : 0) * imageStride + cell.channel * channelStride;
    return {hasImage, plane, down, across};
  }

  template <int kWidth>
  __device__ __forceinline__ void store(const Cell& cell, int row,
                                        const float (&values)[kWidth]) const {
    Floats<kWidth>::store(output,
                          cell.box * outputBoxStride + cell.channel * outputChannelStride +
                              row * rows.cropStride + cell.column * columns.cropStride,
                          values);
  }
};

// A position between two elements of a side.
struct Sample {
  bool inside;
  int32_t offsets[2];
  float weights[2];

  // `position` may be anything: the offsets are always inside.
  __device__ __forceinline__ Sample(const Side& side, float position, bool isInside)
      : inside(isInside) {
    position = fminf(fmaxf(position, 0), static_cast<float>(side.mapSize - 1));
    const int low = min(static_cast<int>(position), side.mapSize - 1);
    weights[1] = position - static_cast<float>(low);
    weights[0] = 1 - weights[1];
    offsets[0] = low * side.mapStride;
    offsets[1] = min(weights[1] > 0 ? low + 1 : low, side.mapSize - 1) * side.mapStride;
  }
};

template <int kWidth>
struct Corners {
  static constexpr int kCount = 4;
  Floats<kWidth> stored[kCount];
  float weights[kCount];

  __device__ __forceinline__ void fetch(Place map, int32_t plane, const Sample& y,
                                        const Sample& x) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      stored[i].fetch(map, plane + y.offsets[i / 2] + x.offsets[i % 2]);
      weights[i] = y.weights[i / 2] * x.weights[i % 2];
    }
  }

  __device__ __forceinline__ void addTo(float (&sums)[kWidth], ElementType type) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) addWeighted(sums, stored[i], type, weights[i]);
  }
};

// Evenly spaced positions from one edge of a box to the other. The last bit decides whether a box
// that ends on the map's edge is inside, so nothing here may be fused.
struct Ruler {
  float first;
  float step;

  __device__ __forceinline__ Ruler(const Side& side, Span span) {
    const auto last = static_cast<float>(side.mapSize - 1);
    const bool isSingle = side.cropSize == 1;
    first = __fmul_rn(isSingle ? 0.5F * (span.from + span.to) : span.from, last);
    step = isSingle ? 0 : (span.to - span.from) * last / static_cast<float>(side.cropSize - 1);
  }

  __device__ __forceinline__ Sample sample(const Cropping& s, const Side& side, int index) const {
    const float position = first + __fmul_rn(static_cast<float>(index), step);
    const bool inside =
        s.movesInside || (position >= 0 && position <= static_cast<float>(side.mapSize - 1));
    return {side, s.nearest ? roundf(position) : position, inside};
  }
};

template <int kWidth, ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads) resizeCrops(Crops p, Cropping s) {
  constexpr int kRowsInFlight = 2;
  const Cell cell = p.cellOf(threadInGrid(), kWidth);
  beginKernel();
  if (threadInGrid() >= p.threads) return;
  const Cut cut = p.cutOf(cell);
  const Ruler down(p.rows, cut.rows);
  const Sample x = Ruler(p.columns, cut.columns).sample(s, p.columns, cell.column);
  const int end = min(cell.row + p.rowsPerThread, p.rows.cropSize);
  for (int row = cell.row; row < end; row += kRowsInFlight) {
    Corners<kWidth> corners[kRowsInFlight];
    bool inside[kRowsInFlight];
#pragma unroll
    for (int k = 0; k < kRowsInFlight; ++k) {
      const Sample y = down.sample(s, p.rows, row + k);
      inside[k] = cut.hasImage && y.inside && x.inside;
      if (row + k < end) corners[k].fetch({p.input.data, kInputType}, cut.plane, y, x);
    }
#pragma unroll
    for (int k = 0; k < kRowsInFlight; ++k) {
      if (row + k >= end) break;
      float results[kWidth] = {};
      if (!inside[k]) {
        setAll(results, s.extrapolationValue);
      } else if (s.nearest) {
        corners[k].stored[0].unpack(kInputType, results);
      } else {
        corners[k].addTo(results, kInputType);
      }
      p.store(cell, row + k, results);
    }
  }
}

struct Bin {
  int begin = 0;
  int end = 0;

  __device__ __forceinline__ Bin(const Side& side, Span span, float scale, int index) {
    if (span.from != span.from || span.to != span.to) return;
    const float first = roundf(span.from * scale);
    const float ratio = larger(roundf(span.to * scale) - first + 1, 1.0F) / side.cropSize;
    const auto limited = [&](float edge) {
      return min(static_cast<int>(fminf(fmaxf(edge, 0), side.mapSize)), side.mapSize);
    };
    begin = limited(first + __fmul_rn(index, ratio));
    end = limited(first + ceilf((index + 1) * ratio));
  }
};

template <int kWidth>
__global__ void __launch_bounds__(kBlockThreads) poolBins(Crops p, float scale) {
  const Cell cell = p.cellOf(threadInGrid(), kWidth);
  beginKernel();
  if (threadInGrid() >= p.threads) return;
  const Cut cut = p.cutOf(cell);
  const Bin rows(p.rows, cut.rows, scale, cell.row);
  const Bin columns(p.columns, cut.columns, scale, cell.column);
  const bool isEmpty = !cut.hasImage || rows.begin >= rows.end || columns.begin >= columns.end;
  float results[kWidth];
  setAll(results, isEmpty ? 0.0F : -INFINITY);
  for (int y = rows.begin; y < rows.end && !isEmpty; ++y) {
    for (int x = columns.begin; x < columns.end; ++x) {
      float values[kWidth];
      Floats<kWidth>::load(p.input, cut.plane + y * p.rows.mapStride + x * p.columns.mapStride,
                           values);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) results[i] = larger(results[i], values[i]);
    }
  }
  p.store(cell, cell.row, results);
}

// The samples of one of RoiAlign's bins, along one side.
struct AlignedBin {
  float start;
  float size;
  int samples;

  __device__ __forceinline__ AlignedBin(const RoiAligning& s, const Side& side, Span span,
                                        int index) {
    // Only a box far larger than any map meets this bound, which keeps the work finite.
    constexpr float kMostSamples = 1 << 14;
    const float shift = s.halfPixel ? 0.5F : 0;
    const float from = __fmul_rn(span.from, s.spatialScale) - shift;
    const float extent = __fmul_rn(span.to, s.spatialScale) - shift - from;
    size = (s.halfPixel ? extent : larger(extent, 1.0F)) / side.cropSize;
    start = from + __fmul_rn(index, size);
    samples = s.samplingRatio > 0 ? s.samplingRatio
                                  : static_cast<int>(fminf(fmaxf(ceilf(size), 0), kMostSamples));
  }

  __device__ __forceinline__ Sample sample(const Side& side, int index) const {
    const float position = start + (index + 0.5F) * size / samples;
    return {side, position, position >= -1 && position <= side.mapSize};
  }
};

template <int kWidth>
__device__ __forceinline__ void takeLargestShares(float (&results)[kWidth],
                                                  const Corners<kWidth>& corners,
                                                  ElementType type) {
#pragma unroll
  for (int corner = 0; corner < Corners<kWidth>::kCount; ++corner) {
    float shares[kWidth] = {};
    addWeighted(shares, corners.stored[corner], type, corners.weights[corner]);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) results[i] = larger(results[i], shares[i]);
  }
}

template <int kWidth, ElementType kInputType>
__device__ __forceinline__ void alignBin(const Crops& p, const RoiAligning& s, const Cell& cell) {
  const Cut cut = p.cutOf(cell);
  const AlignedBin rows(s, p.rows, cut.rows, cell.row);
  const AlignedBin columns(s, p.columns, cut.columns, cell.column);
  const int samples = rows.samples * columns.samples;
  int taken = 0;
  float results[kWidth];
  setAll(results, s.maximum ? -INFINITY : 0.0F);
  for (int i = 0; i < rows.samples && cut.hasImage; ++i) {
    const Sample y = rows.sample(p.rows, i);
    for (int j = 0; j < columns.samples && y.inside; ++j) {
      const Sample x = columns.sample(p.columns, j);
      if (!x.inside) continue;
      Corners<kWidth> corners;
      corners.fetch({p.input.data, kInputType}, cut.plane, y, x);
      s.maximum ? takeLargestShares(results, corners, kInputType)
                : corners.addTo(results, kInputType);
      ++taken;
    }
  }
  const float least = taken == samples && taken > 0 ? -INFINITY : 0;  // a sample outside is 0
  const float share = 1.0F / max(samples, 1);
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    results[i] = s.maximum ? larger(results[i], least) : results[i] * share;
  }
  p.store(cell, cell.row, results);
}

template <int kWidth, ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads) alignBins(Crops p, RoiAligning s) {
  const Cell cell = p.cellOf(threadInGrid(), kWidth);
  beginKernel();
  if (threadInGrid() < p.threads) alignBin<kWidth, kInputType>(p, s, cell);
}

// The levels' crops differ in their maps only.
struct Pyramid {
  Crops crops[kMaxPyramidLevels];
  RoiAligning settings[kMaxPyramidLevels];
  uint32_t levels;
  const int32_t* levelOfBox;
};

template <int kWidth, ElementType kInputType>
__global__ void __launch_bounds__(kBlockThreads)
    alignBinsOfLevels(const __grid_constant__ Pyramid p) {
  const Cell cell = p.crops[0].cellOf(threadInGrid(), kWidth);
  beginKernel();
  if (threadInGrid() >= p.crops[0].threads) return;
  const auto level = static_cast<uint32_t>(p.levelOfBox[cell.box]);
  if (level < p.levels) {
    alignBin<kWidth, kInputType>(p.crops[level], p.settings[level], cell);
  } else {
    const float zeros[kWidth] = {};
    p.crops[0].store(cell, cell.row, zeros);
  }
}

bool cutsInPacks(const TensorView& input, const TensorView& output) {
  return packAxis(output, input) == 1;
}

Crops cropsOf(const TensorView& input, const Boxes& boxes, const TensorView& output,
              int64_t mostRowsPerThread, bool inPacks) {
  constexpr int64_t kPacksPerLine = 8;
  const auto side = [&](int axis) {
    return Side{static_cast<int>(input.sizes[axis]), static_cast<int32_t>(input.strides[axis]),
                static_cast<int>(output.sizes[axis]), static_cast<int32_t>(output.strides[axis])};
  };
  int64_t accesses = output.sizes[1];
  int64_t lanes = fastestAxis(output) == 1 ? accesses : 1;
  if (inPacks) {
    accesses /= kPackSize;
    lanes = accesses % kPacksPerLine == 0 ? kPacksPerLine : accesses;
  }
  const int64_t rowGroups = (output.sizes[2] + mostRowsPerThread - 1) / mostRowsPerThread;
  return {placeOf(input),
          placeOf(output),
          boxes,
          static_cast<int>(input.sizes[0]),
          static_cast<int32_t>(input.strides[0]),
          static_cast<int32_t>(input.strides[1]),
          static_cast<int32_t>(output.strides[0]),
          static_cast<int32_t>(output.strides[1]),
          side(2),
          side(3),
          static_cast<uint32_t>(output.sizes[0] * accesses * rowGroups * output.sizes[3]),
          static_cast<int>((output.sizes[2] + rowGroups - 1) / rowGroups),
          Divisor(lanes),
          Divisor(output.sizes[3]),
          Divisor(rowGroups),
          Divisor(accesses / lanes)};
}

}  // namespace

cudaError_t cropAndResize(const Gpu& gpu, cudaStream_t stream, const Cropping& settings,
                          const TensorView& input, const Boxes& boxes, const TensorView& output) {
  constexpr int kMostRowsPerThread = 8;
  const bool inPacks = cutsInPacks(input, output);
  const Crops crops = cropsOf(input, boxes, output, kMostRowsPerThread, inPacks);
  const auto kernel = withFloatType(input.type, [inPacks](auto type) {
    constexpr ElementType kType = decltype(type)::value;
    return inPacks ? &resizeCrops<kPackSize, kType> : &resizeCrops<1, kType>;
  });
  return launch(gpu, stream, threadForEach(crops.threads), kernel, crops, settings);
}

cudaError_t roiPooling(const Gpu& gpu, cudaStream_t stream, float spatialScale,
                       const TensorView& input, const Boxes& boxes, const TensorView& output) {
  const bool inPacks = cutsInPacks(input, output);
  const Crops crops = cropsOf(input, boxes, output, 1, inPacks);
  return launch(gpu, stream, threadForEach(crops.threads),
                inPacks ? poolBins<kPackSize> : poolBins<1>, crops, spatialScale);
}

cudaError_t roiAlign(const Gpu& gpu, cudaStream_t stream, const RoiAligning& settings,
                     const TensorView& input, const Boxes& boxes, const TensorView& output) {
  const bool inPacks = cutsInPacks(input, output);
  const Crops crops = cropsOf(input, boxes, output, 1, inPacks);
  const auto kernel = withFloatType(input.type, [inPacks](auto type) {
    constexpr ElementType kType = decltype(type)::value;
    return inPacks ? &alignBins<kPackSize, kType> : &alignBins<1, kType>;
  });
  return launch(gpu, stream, threadForEach(crops.threads), kernel, crops, settings);
}

cudaError_t pyramidRoiAlign(const Gpu& gpu, cudaStream_t stream,
                            const std::vector<PyramidLevel>& levels, const Boxes& boxes,
                            const int32_t* levelOfBox, const TensorView& output) {
  const bool inPacks = std::all_of(levels.begin(), levels.end(), [&](const PyramidLevel& level) {
    return cutsInPacks(level.map, output);
  });
  Pyramid pyramid{{}, {}, static_cast<uint32_t>(levels.size()), levelOfBox};
  for (size_t i = 0; i < levels.size(); ++i) {
    pyramid.crops[i] = cropsOf(levels[i].map, boxes, output, 1, inPacks);
    pyramid.settings[i] = levels[i].settings;
  }
  const auto kernel = withFloatType(levels[0].map.type, [inPacks](auto type) {
    constexpr ElementType kType = decltype(type)::value;
    return inPacks ? &alignBinsOfLevels<kPackSize, kType> : &alignBinsOfLevels<1, kType>;
  });
  return launch(gpu, stream, threadForEach(pyramid.crops[0].threads), kernel, pyramid);
}

}  // namespace saker::kernels
