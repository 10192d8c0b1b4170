// Reading a feature map at positions that come from data. The graph's ops of the same names define
// each result. Maps and outputs are float32 or float16, with any strides. Whatever the positions
// are, nothing outside the map is read.
#pragma once

#include <vector>

#include "kernels/tensor_view.hpp"

namespace saker::kernels {

// R boxes, in the float32 columns of one matrix.
struct Boxes {
  const float* corners = nullptr;  // of the first box: x1, y1, x2, y2, unless `yFirst`
  int64_t rowStride = 4;
  bool yFirst = false;
  TensorView images;  // [R], as float32, Int32 or Int64
};

// In all three, the input is [N,C,H,W] and the output [R,C,height,width].
struct Cropping {
  bool nearest = false;
  bool movesInside = false;  // otherwise a position outside gives the extrapolation value
  float extrapolationValue = 0;
};
cudaError_t cropAndResize(const Gpu& gpu, cudaStream_t stream, const Cropping& settings,
                          const TensorView& input, const Boxes& boxes, const TensorView& output);

cudaError_t roiPooling(const Gpu& gpu, cudaStream_t stream, float spatialScale,
                       const TensorView& input, const Boxes& boxes, const TensorView& output);

struct RoiAligning {
  int samplingRatio = 0;
  float spatialScale = 1;
  bool halfPixel = true;
  bool maximum = false;
};
cudaError_t roiAlign(const Gpu& gpu, cudaStream_t stream, const RoiAligning& settings,
                     const TensorView& input, const Boxes& boxes, const TensorView& output);

inline constexpr int kMaxPyramidLevels = 8;

struct PyramidLevel {
  RoiAligning settings;
  TensorView map;  // all of one type
};
// `levelOfBox` is dense [R]; a box whose level is none of these gets zeros.
cudaError_t pyramidRoiAlign(const Gpu& gpu, cudaStream_t stream,
                            const std::vector<PyramidLevel>& levels, const Boxes& boxes,
                            const int32_t* levelOfBox, const TensorView& output);

// Masks are [R,h,w] and boxes Int64 [R,4]. The output is dense float32.
cudaError_t pasteMasks(const Gpu& gpu, cudaStream_t stream, const TensorView& masks,
                       const TensorView& boxes, const TensorView& output);

inline constexpr int kMaxSampledAxes = 3;

struct GridSampling {
  // In the order of the graph's.
  enum class Mode : uint8_t { Nearest, Linear, Cubic };
  enum class Padding : uint8_t { Zeros, Border, Reflection };
  Mode mode = Mode::Linear;
  Padding padding = Padding::Zeros;
  bool alignCorners = false;
};
// The grid is float32, with any strides.
cudaError_t gridSample(const Gpu& gpu, cudaStream_t stream, const GridSampling& settings,
                       const TensorView& input, const TensorView& grid, const TensorView& output);

inline constexpr int kMaxSampledMaps = 4;

struct SampledMap {
  GridSampling settings;  // linear
  TensorView map;         // [N,C,H,W]
  TensorView grid;        // [N,queries,points,2], float32
  TensorView weights;     // [N,1,queries,points]
};
// The weighted sum of all the samples of each query, as [N,C,queries,1]. The maps have as many
// points each.
cudaError_t sumSamples(const Gpu& gpu, cudaStream_t stream, const std::vector<SampledMap>& maps,
                       const TensorView& output);

}  // namespace saker::kernels
