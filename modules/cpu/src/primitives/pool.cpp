// Pooling of channels-last floats, a whole pixel at a time.
#include "elementwise/vector_math.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/spatial.hpp"
#include "parallel.hpp"
#include "primitives/factories.hpp"
#include "reference/arithmetic.hpp"
#include "sliding_window.hpp"

namespace saker::cpu {
namespace {

// The strides of a tensor whose pixels are evenly spaced runs of channels.
struct PixelStrides {
  int64_t image;
  int64_t pixel;
};

std::optional<PixelStrides> pixelStridesOf(const Layout& layout) {
  const Shape& shape = layout.shape;
  const auto flat = layout.reshaped({shape[0], shape[1], elementCount(shape, 2, layout.rank())});
  if (layout.type != DType::Float32 || !flat || (shape[1] > 1 && flat->strides[1] != 1)) return {};
  return PixelStrides{flat->strides[0], flat->strides[2]};
}

SAKER_WIDE_VECTORS void findLargest(std::span<const float* const> pixels, int64_t channels,
                                    float* result) {
#pragma omp simd
  for (int64_t c = 0; c < channels; ++c) result[c] = smallestValue<float>();
  for (const float* values : pixels) {
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) result[c] = largerOrNan(result[c], values[c]);
  }
}

SAKER_WIDE_VECTORS void average(std::span<const float* const> pixels, int64_t channels,
                                int64_t divisor, float* result) {
  std::fill_n(result, channels, 0.0F);
  for (const float* values : pixels) {
#pragma omp simd
    for (int64_t c = 0; c < channels; ++c) result[c] += values[c];
  }
#pragma omp simd
  for (int64_t c = 0; c < channels; ++c) result[c] /= static_cast<float>(divisor);
}

class PoolPrimitive final : public Primitive {
 public:
  PoolPrimitive(const ops::Pool& op, const Layout& input, const Layout& output)
      : op_(op),
        window_(op.geometry(input.shape)),
        images_(input.shape[0]),
        channels_(input.shape[1]),
        input_(*pixelStridesOf(input)),
        output_(*pixelStridesOf(output)) {}

  void run(const Launch& launch) const override {
    const int64_t pixels = window_.outputPixels();
    parallelFor(images_ * pixels, channels_ * window_.taps(), [&](int64_t begin, int64_t end) {
      std::vector<const float*> covered;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t image = i / pixels;
        const int64_t position = i % pixels;
        const float* data = static_cast<const float*>(launch.inputs[0]) + image * input_.image;
        float* result = static_cast<float*>(launch.outputs[0]) + image * output_.image +
                        position * output_.pixel;
        covered.clear();
        window_.forEachTap(position, [&](int64_t pixel, int64_t /*tap*/) {
          covered.push_back(data + pixel * input_.pixel);
        });
        if (op_.kind == ops::Pool::Kind::Max) {
          findLargest(covered, channels_, result);
        } else {
          const int64_t count =
              op_.countPadding ? window_.paddedTaps(position) : std::ssize(covered);
          average(covered, channels_, std::max<int64_t>(count, 1), result);
        }
      }
    });
  }

  std::string kernelName() const override { return "pool"; }

 private:
  ops::Pool op_;
  SlidingWindow window_;
  int64_t images_;
  int64_t channels_;
  PixelStrides input_;
  PixelStrides output_;
};

}  // namespace

PrimitivePtr makePool(const Step& step, WeightStore& /*weights*/) {
  Staging staging(step);
  const Layout& input = staging.inputs()[0];
  const Layout& output = staging.outputs()[0];
  const bool isExactInFloat =
      computedAs(input.type) == DType::Float32 ||
      (isEightBit(input.type) && step.op.get<ops::Pool>().kind == ops::Pool::Kind::Max);
  if (!isExactInFloat || input.count() == 0) return nullptr;
  if (!pixelStridesOf(input))
    staging.wantInput(0, Layout::channelsLast(DType::Float32, input.shape));
  if (!pixelStridesOf(output)) {
    staging.wantOutput(0, Layout::channelsLast(DType::Float32, output.shape));
  }
  auto pool = std::make_shared<PoolPrimitive>(step.op.get<ops::Pool>(), input, output);
  return std::move(staging).wrap(std::move(pool));
}

}  // namespace saker::cpu
