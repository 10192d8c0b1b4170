// Quantising, and 8-bit convolutions with exact sums. oneDNN's own saturate on processors without
// VNNI, so the sums are float products, in slices short enough that float32 holds each exactly.
#include "graph/ops/quantized.hpp"

#include <algorithm>
#include <cstring>

#include "parallel.hpp"
#include "primitives/factories.hpp"
#include "primitives/onednn.hpp"
#include "sliding_window.hpp"

namespace saker::cpu {
namespace {

constexpr int64_t kExactDepth = 512;
static_assert(kExactDepth * 255 * 128 <= 1 << 24);
constexpr int64_t kPixelsAtOnce = 192;

class QuantizePrimitive final : public Primitive {
 public:
  QuantizePrimitive(const ops::Quantize& op, const Layout& input, const Layout& output)
      : values_(op.to.quantizing(), {&input, 1}, {output.type, input.shape, output.strides}) {
    if (op.extraChannels == 0) return;
    Layout extra = output;
    extra.shape[1] = op.extraChannels;
    zeros_.emplace(ScalarProgram{{{Function::Literal, output.type}}}, std::span<Layout>(), extra);
    zerosOffset_ = input.shape[1] * output.strides[1];
  }

  void run(const Launch& launch) const override {
    values_.run(launch.inputs, launch.outputs[0]);
    if (zeros_)
      zeros_->run(launch.inputs, static_cast<std::byte*>(launch.outputs[0]) + zerosOffset_);
  }
  std::string kernelName() const override { return "quantize"; }

 private:
  ElementLoop values_;
  std::optional<ElementLoop> zeros_;
  int64_t zerosOffset_ = 0;
};

// The data is packed channels-last floats, and so are the weights.
class IntegerConvolution final : public Primitive {
 public:
  IntegerConvolution(const WindowGeometry& geometry, const Shape& weightsShape, Memory weights,
                     const Layout& sums, ElementLoop tail)
      : window_(geometry),
        filters_(weightsShape[0]),
        channels_(weightsShape[1]),
        pixels_(sums.count() / filters_),
        weights_(std::move(weights)),
        tail_(std::move(tail)) {}

  void run(const Launch& launch) const override {
    auto* sums = static_cast<int32_t*>(launch.workspace);
    const auto* data = static_cast<const float*>(launch.inputs[ops::kData]);
    parallelFor(ceilDiv(pixels_, kPixelsAtOnce), kPixelsAtOnce * depth() * filters_,
                [&](int64_t begin, int64_t end) {
                  sum(data, begin * kPixelsAtOnce, std::min(end * kPixelsAtOnce, pixels_), sums);
                });
    const bool hasResidual = launch.inputs.size() > ops::kResidual;
    const std::array<const void*, 4> operands{
        sums, launch.inputs[ops::kScales], launch.inputs[ops::kBias],
        hasResidual ? launch.inputs[ops::kResidual] : nullptr};
    tail_.run(operands, launch.outputs[0]);
  }

  size_t workspaceBytes() const override { return pixels_ * filters_ * sizeof(int32_t); }
  std::string kernelName() const override { return "int8 product + elementwise"; }

 private:
  int64_t depth() const { return window_.taps() * channels_; }

  void gatherPatch(const float* data, int64_t pixel, float* patch) const {
    const float* image = data + pixel / window_.outputPixels() * window_.inputPixels() * channels_;
    std::fill_n(patch, depth(), 0.0F);
    window_.forEachTap(pixel % window_.outputPixels(), [&](int64_t covered, int64_t tap) {
      std::copy_n(image + covered * channels_, channels_, patch + tap * channels_);
    });
  }

  void sum(const float* data, int64_t begin, int64_t end, int32_t* sums) const {
    const int64_t mostRows = std::min(kPixelsAtOnce, end - begin);
    std::vector<float> patches(mostRows * depth());
    std::vector<float> partial(mostRows * filters_);
    const float* slice = partial.data();
    for (int64_t first = begin; first < end; first += kPixelsAtOnce) {
      const int64_t rows = std::min(kPixelsAtOnce, end - first);
      for (int64_t row = 0; row < rows; ++row)
        gatherPatch(data, first + row, &patches[row * depth()]);
      int32_t* totals = sums + first * filters_;
      const int64_t count = rows * filters_;
      std::fill_n(totals, count, 0);
      for (int64_t k = 0; k < depth(); k += kExactDepth) {
        const int64_t length = std::min(kExactDepth, depth() - k);
        onednn::multiply({&patches[k], rows, length, depth()},
                         {static_cast<float*>(weights_.get()) + k, filters_, length, depth()}, true,
                         1, {partial.data(), rows, filters_, filters_});
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) totals[i] += static_cast<int32_t>(slice[i]);
      }
    }
  }

  SlidingWindow window_;
  int64_t filters_;
  int64_t channels_;
  int64_t pixels_;  // of all images
  Memory weights_;
  ElementLoop tail_;
};

}  // namespace

PrimitivePtr makeQuantize(const Step& step, WeightStore& /*weights*/) {
  Staging staging(step);
  auto primitive = std::make_shared<QuantizePrimitive>(step.op.get<ops::Quantize>(),
                                                       staging.inputs()[0], staging.outputs()[0]);
  return std::move(staging).wrap(std::move(primitive));
}

PrimitivePtr makeQuantizedConvolution(const Step& step, WeightStore& weights) {
  const auto& op = step.op.get<ops::QuantizedConv>();
  const Layout& data = step.inputs[ops::kData].layout;
  const HostTensor filters = step.constant(ops::kWeights);
  if (op.groups != 1 || !isEightBit(data.type) || !filters) return nullptr;
  Staging staging(step);
  staging.wantInput(ops::kData, Layout::channelsLast(DType::Float32, data.shape));

  const Layout& output = staging.outputs()[0];
  Shape perFilter(output.rank() - 1, 1);
  perFilter[0] = output.shape[1];
  std::vector<Layout> operands{Layout::channelsLast(DType::Int32, output.shape),
                               staging.inputs()[ops::kScales].reshaped(perFilter).value(),
                               staging.inputs()[ops::kBias].reshaped(perFilter).value()};
  std::optional<DType> residualType;
  if (step.has(ops::kResidual)) {
    residualType = computedAs(operands.emplace_back(staging.inputs()[ops::kResidual]).type);
  }
  auto primitive = std::make_shared<IntegerConvolution>(
      op.geometry(data.shape, filters.shape()), filters.shape(),
      weights.get(filters, Layout::channelsLast(DType::Float32, filters.shape())), operands[0],
      ElementLoop(op.tail(DType::Int32, residualType), operands, output));
  return std::move(staging).wrap(std::move(primitive));
}

}  // namespace saker::cpu
