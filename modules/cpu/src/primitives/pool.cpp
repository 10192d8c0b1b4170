// Pooling of channels-last floats, a whole pixel at a time.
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
      for (int64_t i = begin; i < end; ++i) {
        const float* image =
            static_cast<const float*>(launch.inputs[0]) + i / pixels * input_.image;
        float* result = static_cast<float*>(launch.outputs[0]) + i / pixels * output_.image +
                        i % pixels * output_.pixel;
        op_.kind == ops::Pool::Kind::Max ? findLargest(image, i % pixels, result)
                                         : average(image, i % pixels, result);
      }
    });
  }

  std::string kernelName() const override { return "pool"; }

 private:
  void findLargest(const float* image, int64_t position, float* result) const {
    std::fill_n(result, channels_, smallestValue<float>());
    window_.forEachTap(position, [&](int64_t pixel, int64_t /*tap*/) {
      const float* values = image + pixel * input_.pixel;
#pragma omp simd
      for (int64_t c = 0; c < channels_; ++c) result[c] = largerOrNan(result[c], values[c]);
    });
  }

  void average(const float* image, int64_t position, float* result) const {
    std::fill_n(result, channels_, 0.0F);
    int64_t count = 0;
    window_.forEachTap(position, [&](int64_t pixel, int64_t /*tap*/) {
      const float* values = image + pixel * input_.pixel;
#pragma omp simd
      for (int64_t c = 0; c < channels_; ++c) result[c] += values[c];
      ++count;
    });
    if (op_.countPadding) count = window_.paddedTaps(position);
    const auto divisor = static_cast<float>(std::max<int64_t>(count, 1));
#pragma omp simd
    for (int64_t c = 0; c < channels_; ++c) result[c] /= divisor;
  }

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
  if (computedAs(input.type) != DType::Float32 || input.count() == 0) return nullptr;
  if (!pixelStridesOf(input))
    staging.wantInput(0, Layout::channelsLast(DType::Float32, input.shape));
  if (!pixelStridesOf(output)) {
    staging.wantOutput(0, Layout::channelsLast(DType::Float32, output.shape));
  }
  auto pool = std::make_shared<PoolPrimitive>(step.op.get<ops::Pool>(), input, output);
  return std::move(staging).wrap(std::move(pool));
}

}  // namespace saker::cpu
