// Quantising, and 8-bit convolutions with exact sums. oneDNN's own saturate on processors without
// VNNI, so there the sums are float products, in slices short enough that float32 holds each
// exactly.
#include "graph/ops/quantized.hpp"

#include <algorithm>
#include <cstring>

#include "parallel.hpp"
#include "primitives/epilogue.hpp"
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
                     const Layout& sums)
      : window_(geometry),
        filters_(weightsShape[0]),
        channels_(weightsShape[1]),
        pixels_(sums.count() / filters_),
        weights_(std::move(weights)) {}

  void run(const Launch& launch) const override {
    auto* sums = static_cast<int32_t*>(launch.outputs[0]);
    const auto* data = static_cast<const float*>(launch.inputs[ops::kData]);
    parallelFor(ceilDiv(pixels_, kPixelsAtOnce), kPixelsAtOnce * depth() * filters_,
                [&](int64_t begin, int64_t end) {
                  sum(data, begin * kPixelsAtOnce, std::min(end * kPixelsAtOnce, pixels_), sums);
                });
  }

  std::string kernelName() const override { return "int8 product"; }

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
};

// In the types of `data` and `sums`, which are channels-last.
PrimitivePtr sumsByOneDnn(const ops::QuantizedConv& op, const Layout& data,
                          const HostTensor& filters, const Layout& sums, WeightStore& weights) {
  onednn::Problem problem{.kind = onednn::Problem::Kind::Convolution,
                          .window = op.geometry(data.shape, filters.shape()),
                          .data = data,
                          .weights = onednn::groupedWeights(filters.layout(), op.groups, false),
                          .constantWeights = filters,
                          .result = sums};
  const int64_t rows = data.shape[0];
  if (op.groups == 1 && data.count() == rows * data.shape[1] &&
      filters.count() == sums.shape[1] * data.shape[1] && sums.count() == rows * sums.shape[1]) {
    problem.kind = onednn::Problem::Kind::Product;
    problem.data = Layout::dense(data.type, {rows, data.shape[1]});
    problem.weights =
        Layout::dense(filters.type(), {sums.shape[1], data.shape[1]}).transposed({1, 0});
    problem.result = Layout::dense(sums.type, {rows, sums.shape[1]});
  }
  return onednn::makePrimitive(problem, weights);
}

struct Sums {
  PrimitivePtr primitive;  // null if only the reference will do
  Layout data;
  Layout result;
};

Sums fastestSums(const ops::QuantizedConv& op, const Step& step, WeightStore& weights) {
  const Layout& given = step.inputs[ops::kData].layout;
  const HostTensor filters = step.constant(ops::kWeights);
  const Layout bytes = Layout::channelsLast(given.type, given.shape);
  const Layout floats = Layout::channelsLast(DType::Float32, given.shape);
  const Layout asIntegers = Layout::channelsLast(DType::Int32, step.outputs[0].layout.shape);
  const Layout asFloats = Layout::channelsLast(DType::Float32, asIntegers.shape);
  if (PrimitivePtr found = sumsByOneDnn(op, bytes, filters, asFloats, weights)) {
    return {found, bytes, asFloats};
  }
  if (op.groups == 1) {
    const Layout packed = Layout::channelsLast(DType::Float32, filters.shape());
    return {std::make_shared<IntegerConvolution>(op.geometry(given.shape, filters.shape()),
                                                 filters.shape(), weights.get(filters, packed),
                                                 asIntegers),
            floats, asIntegers};
  }
  if (filters.count() / filters.shape()[0] > kExactDepth) return {};
  return {sumsByOneDnn(op, floats, filters.converted(DType::Float32), asFloats, weights), floats,
          asFloats};
}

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
  if (!isEightBit(data.type) || data.count() == 0 || !step.constant(ops::kWeights)) return nullptr;
  const Sums sums = fastestSums(op, step, weights);
  if (!sums.primitive) return nullptr;
  Staging staging(step);
  staging.wantInput(ops::kData, sums.data);
  if (op.givesSums) {
    staging.wantOutput(0, sums.result);
    return std::move(staging).wrap(sums.primitive);
  }

  const Layout& output = staging.outputs()[0];
  Shape perFilter(output.rank() - 1, 1);
  perFilter[0] = output.shape[1];
  std::vector<size_t> inputs{ops::kScales, ops::kBias};
  std::vector<Layout> operands{sums.result,
                               staging.inputs()[ops::kScales].reshaped(perFilter).value(),
                               staging.inputs()[ops::kBias].reshaped(perFilter).value()};
  std::optional<DType> residualType;
  if (step.has(ops::kResidual)) {
    inputs.push_back(ops::kResidual);
    residualType = computedAs(operands.emplace_back(staging.inputs()[ops::kResidual]).type);
  }
  ElementLoop tail(op.tail(sums.result.type, residualType), operands, output);
  return std::move(staging).wrap(
      withInterpretedEpilogue(sums.primitive, sums.result, std::move(tail), std::move(inputs)));
}

}  // namespace saker::cpu
