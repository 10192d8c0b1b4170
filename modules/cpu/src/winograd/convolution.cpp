// A thread transforms a block of tiles once, then multiplies it by one panel of filters after
// another, and finishes each panel's pixels while they are in the cache.
#include "winograd/convolution.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "elementwise/block_functions.hpp"
#include "graph/ops/linear.hpp"
#include "parallel.hpp"
#include "primitives/staging.hpp"
#include "winograd/kernels.hpp"

namespace saker::cpu::winograd {
namespace {

constexpr int64_t kFilterSide = 3;
constexpr int64_t kFilterTaps = kFilterSide * kFilterSide;
constexpr int64_t kTilePixels = kOutputSide * kOutputSide;
// With fewer, reading weights of four times the size takes longer than the multiplications saved.
constexpr int64_t kLeastTiles = 12;
// Keeps the points' matrices from lying in the same sets of the cache.
constexpr int64_t kGapBetweenPoints = 16;

using InputPixels = std::array<const float*, kPoints>;  // those that one tile reads

// A filter's three taps as a polynomial's values at the six points, scaled to suit the transforms.
std::array<double, kInputSide> evaluateTaps(double a, double b, double c) {
  return {
      a / 4, -(a + b + c) / 6, -(a - b + c) / 6, (a + 2 * b + 4 * c) / 24, (a - 2 * b + 4 * c) / 24,
      c};
}

// From [filter, channel, 3, 3] to [panel, point, channel, filter in the panel].
HostTensor transformWeights(const float* weights, int64_t filters, int64_t channels,
                            int64_t panel) {
  const int64_t panels = ceilDiv(filters, panel);
  HostTensor packed(DType::Float32, {panels, kPoints, channels, panel});
  auto* values = static_cast<float*>(packed.data());
  const auto transformFilter = [&](int64_t filter, int64_t channel) {
    std::array<std::array<double, kInputSide>, kFilterSide> rows{};
    for (int64_t y = 0; y < kFilterSide && filter < filters; ++y) {
      const float* taps = weights + ((filter * channels + channel) * kFilterSide + y) * kFilterSide;
      rows[y] = evaluateTaps(taps[0], taps[1], taps[2]);
    }
    float* first =
        values + (filter / panel * kPoints * channels + channel) * panel + filter % panel;
    for (int64_t x = 0; x < kInputSide; ++x) {
      const auto column = evaluateTaps(rows[0][x], rows[1][x], rows[2][x]);
      for (int64_t y = 0; y < kInputSide; ++y) {
        first[(y * kInputSide + x) * channels * panel] = static_cast<float>(column[y]);
      }
    }
  };
  parallelFor(panels * channels, kPoints * panel, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      for (int64_t i = 0; i < panel; ++i)
        transformFilter(item / channels * panel + i, item % channels);
    }
  });
  return packed;
}

// The output, cut into squares of 4x4 pixels.
struct Tiling {
  explicit Tiling(const Shape& result)
      : height(result[2]),
        width(result[3]),
        rows(ceilDiv(height, kOutputSide)),
        columns(ceilDiv(width, kOutputSide)),
        count(result[0] * rows * columns) {}

  struct Corner {
    int64_t image, y, x;
  };
  Corner cornerOf(int64_t tile) const {
    return {tile / (rows * columns), tile / columns % rows * kOutputSide,
            tile % columns * kOutputSide};
  }

  int64_t height, width, rows, columns, count;
};

// Many tiles share one reading of the weights, and few keep their transform in the cache.
int64_t tilesPerBlock(int64_t tiles, int64_t channels) {
  const int64_t most = channels <= 64 ? 24 : 54;
  return roundUp(ceilDiv(tiles, ceilDiv(tiles, most)), kTilesAtOnce);
}

class WinogradConvolution final : public Primitive {
 public:
  WinogradConvolution(const onednn::Problem& problem, const Kernels& kernels, WeightStore& store)
      : kernels_(kernels),
        window_(problem.window),
        epilogue_(problem.epilogue),
        hasBias_(problem.bias.has_value()),
        channels_(problem.data.shape[1]),
        filters_(problem.result.shape[1]),
        tiling_(problem.result.shape),
        blockTiles_(tilesPerBlock(tiling_.count, channels_)),
        zeros_(channels_),
        plainWeights_(problem.constantWeights) {
    if (epilogue_.activation) {
      activate_ = blockFunction(epilogue_.activation->function, DType::Float32);
    }
    const std::string form = text("Winograd ", problem.weights.shape, kernels.panel);
    weights_ = store.get(problem.constantWeights, form, [&] {
      return transformWeights(static_cast<const float*>(problem.constantWeights.data()), filters_,
                              channels_, kernels.panel);
    });
    perThread_.reserve(kPoints * matricesAt(nullptr, channels_).pitch * sizeof(float));
    sumsOffset_ =
        perThread_.reserve(kPoints * matricesAt(nullptr, kernels.panel).pitch * sizeof(float));
  }

  void run(const Launch& launch) const override {
    const int64_t items = ceilDiv(tiling_.count, blockTiles_) * panels();
    const int64_t parts = std::min<int64_t>(threads_, items);
    parallelFor(parts, tiling_.count * channels_ * filters_, [&](int64_t begin, int64_t end) {
      computeItems(launch, begin * perThread_.bytes(), items * begin / parts, items * end / parts);
    });
  }

  size_t workspaceBytes() const override { return threads_ * perThread_.bytes(); }
  std::string kernelName() const override { return text("Winograd ", kernels_.name); }

 private:
  int64_t panels() const { return ceilDiv(filters_, kernels_.panel); }

  PointMatrices matricesAt(void* address, int64_t columns) const {
    return {static_cast<float*>(address), columns, blockTiles_ * columns + kGapBetweenPoints};
  }

  // An item is a block of tiles and a panel of filters.
  void computeItems(const Launch& launch, size_t scratch, int64_t begin, int64_t end) const {
    const int64_t panel = kernels_.panel;
    const PointMatrices data = matricesAt(workspaceAt(launch, scratch), channels_);
    const PointMatrices sums = matricesAt(workspaceAt(launch, scratch + sumsOffset_), panel);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t firstTile = item / panels() * blockTiles_;
      const int64_t firstFilter = item % panels() * panel;
      const int64_t tiles = std::min(blockTiles_, tiling_.count - firstTile);
      const int64_t rows = roundUp(tiles, kTilesAtOnce);
      if (item == begin || firstFilter == 0) {
        for (int64_t row = 0; row < rows; ++row) {  // spare rows repeat the last tile
          const int64_t tile = firstTile + std::min(row, tiles - 1);
          kernels_.transformInput(inputPixels(launch, tile).data(), data.fromRow(row));
        }
      }
      const auto* weights = static_cast<const float*>(weights_.get());
      kernels_.multiply(data, weights + firstFilter * kPoints * channels_, rows, sums);

      std::array<float, kWidestPanel> bias{};
      if (hasBias_) {
        std::copy_n(static_cast<const float*>(launch.inputs[ops::kBias]) + firstFilter,
                    std::min(panel, filters_ - firstFilter), bias.begin());
      }
      for (int64_t row = 0; row < tiles; ++row) {
        std::array<float, kTilePixels * kWidestPanel> pixels;
        if (!kernels_.transformOutput(sums.fromRow(row), bias.data(), pixels.data())) {
          sumPlainly(inputPixels(launch, firstTile + row), firstFilter, bias.data(), pixels.data());
        }
        finishTile(launch, tiling_.cornerOf(firstTile + row), firstFilter, pixels.data());
      }
    }
  }

  InputPixels inputPixels(const Launch& launch, int64_t tile) const {
    const Tiling::Corner corner = tiling_.cornerOf(tile);
    const int64_t height = window_.input[0];
    const int64_t width = window_.input[1];
    const float* image = static_cast<const float*>(launch.inputs[ops::kData]) +
                         corner.image * height * width * channels_;
    InputPixels pixels{};
    for (int64_t row = 0; row < kInputSide; ++row) {
      for (int64_t column = 0; column < kInputSide; ++column) {
        const int64_t y = corner.y + row - window_.padsBegin[0];
        const int64_t x = corner.x + column - window_.padsBegin[1];
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        pixels[row * kInputSide + column] =
            inside ? image + (y * width + x) * channels_ : zeros_.data();
      }
    }
    return pixels;
  }

  // The transforms spread a NaN or an infinity over the tile, and overflow sooner than a plain sum.
  // So such a tile is computed again, each pixel from its own window.
  void sumPlainly(const InputPixels& inputs, int64_t firstFilter, const float* bias,
                  float* pixels) const {
    const int64_t depth = channels_ * kFilterTaps;
    const float* weights = static_cast<const float*>(plainWeights_.data()) + firstFilter * depth;
    std::vector<float> window(depth);
    for (int64_t pixel = 0; pixel < kTilePixels; ++pixel) {
      float* results = pixels + pixel * kernels_.panel;
      std::fill_n(results, kernels_.panel, NAN);
      if (!gatherWindow(inputs, pixel, window.data())) continue;
      for (int64_t i = 0; i < std::min(kernels_.panel, filters_ - firstFilter); ++i) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t k = 0; k < depth; ++k) sum += window[k] * weights[i * depth + k];
        results[i] = sum + bias[i];
      }
    }
  }

  // In a filter's order. Gives up at a NaN, as the sums are then known.
  bool gatherWindow(const InputPixels& inputs, int64_t pixel, float* window) const {
    for (int64_t tap = 0; tap < kFilterTaps; ++tap) {
      const float* values = inputs[(pixel / kOutputSide + tap / kFilterSide) * kInputSide +
                                   pixel % kOutputSide + tap % kFilterSide];
      for (int64_t channel = 0; channel < channels_; ++channel) {
        if (std::isnan(values[channel])) return false;
        window[channel * kFilterTaps + tap] = values[channel];
      }
    }
    return true;
  }

  // Applies the epilogue, and stores the pixels that lie inside the output.
  void finishTile(const Launch& launch, const Tiling::Corner& corner, int64_t firstFilter,
                  float* pixels) const {
    const int64_t panel = kernels_.panel;
    const int64_t count = std::min(panel, filters_ - firstFilter);
    const auto forEachPixel = [&](const auto& visit) {
      for (int64_t y = 0; y < std::min(kOutputSide, tiling_.height - corner.y); ++y) {
        const int64_t first =
            (corner.image * tiling_.height + corner.y + y) * tiling_.width + corner.x;
        for (int64_t x = 0; x < std::min(kOutputSide, tiling_.width - corner.x); ++x) {
          visit(pixels + (y * kOutputSide + x) * panel, (first + x) * filters_ + firstFilter);
        }
      }
    };
    const auto add = [&](const std::optional<int>& programInput) {
      if (!programInput) return;
      const auto* addend =
          static_cast<const float*>(launch.inputs[ops::epilogueOperand(*programInput)]);
      forEachPixel([&](float* values, int64_t offset) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) values[i] += addend[offset + i];
      });
    };

    add(epilogue_.addBefore);
    if (epilogue_.activation) {
      const std::array<const void*, 2> operands{pixels, nullptr};
      activate_(*epilogue_.activation, operands.data(), pixels, kTilePixels * panel);
    }
    add(epilogue_.addAfter);
    auto* output = static_cast<float*>(launch.outputs[0]);
    forEachPixel(
        [&](const float* values, int64_t offset) { std::copy_n(values, count, output + offset); });
  }

  const Kernels& kernels_;
  WindowGeometry window_;
  SimpleEpilogue epilogue_;
  bool hasBias_;
  int64_t channels_;
  int64_t filters_;
  Tiling tiling_;
  int64_t blockTiles_;
  std::vector<float> zeros_;  // a pixel of the padding
  HostTensor plainWeights_;
  int threads_ = mostThreads();
  BlockFunction activate_ = nullptr;
  Memory weights_;
  WorkspaceSize perThread_;
  size_t sumsOffset_ = 0;
};

bool gainsByWinograd(const onednn::Problem& problem) {
  const WindowGeometry& window = problem.window;
  const bool isPlain = problem.kind == onednn::Problem::Kind::Convolution &&
                       window.kernel == Shape{kFilterSide, kFilterSide} &&
                       window.strides == Ints{1, 1} && window.dilations == Ints{1, 1} &&
                       problem.weights.rank() == problem.data.rank();
  if (!isPlain || !problem.constantWeights) return false;
  const Shape& result = problem.result.shape;
  const int64_t tiles = Tiling(result).count;
  const bool fillsItsTiles = 2 * result[0] * result[2] * result[3] >= tiles * kTilePixels;
  return std::min(problem.data.shape[1], result[1]) >= kLeastChannels && tiles >= kLeastTiles &&
         fillsItsTiles;
}

}  // namespace

PrimitivePtr makePrimitive(const onednn::Problem& problem, WeightStore& weights) {
  const Kernels* kernels = kernelsForThisProcessor();
  if (kernels == nullptr || !gainsByWinograd(problem)) return nullptr;
  return std::make_shared<WinogradConvolution>(problem, *kernels, weights);
}

}  // namespace saker::cpu::winograd
