// RoiAlign's means of channels-last floats, a whole pixel at a time.
#include "elementwise/vector_math.hpp"
#include "parallel.hpp"
#include "primitives/factories.hpp"
#include "roi_bins.hpp"

namespace saker::cpu {
namespace {

SAKER_WIDE_VECTORS void addBin(const float* image, int64_t width, int64_t channels,
                               const Taps<float>& rows, const Taps<float>& columns, float scale,
                               float* result) {
  for (const Tap<float>& row : rows) {
    for (const Tap<float>& column : columns) {
      const float* pixel = image + (row.offset * width + column.offset) * channels;
      const float weight = row.weight * column.weight * scale;
#pragma omp simd
      for (int64_t c = 0; c < channels; ++c) result[c] += weight * pixel[c];
    }
  }
}

class RoiAlignPrimitive final : public Primitive {
 public:
  explicit RoiAlignPrimitive(const Step& step)
      : op_(step.op.get<ops::RoiAlign>()),
        data_(step.inputs[0].layout.shape),
        boxes_(step.outputs[0].layout.shape[0]) {}

  void run(const Launch& launch) const override {
    const int64_t imageSize = elementCount(data_, 1, 4);
    const int64_t cropSize = data_[1] * op_.height * op_.width;
    parallelFor(boxes_, 4 * cropSize, [&](int64_t begin, int64_t end) {
      for (int64_t box = begin; box < end; ++box) {
        const int64_t image = static_cast<const int64_t*>(launch.inputs[2])[box];
        checkImage(image, data_[0]);
        crop(static_cast<const float*>(launch.inputs[0]) + image * imageSize,
             static_cast<const float*>(launch.inputs[1]) + 4 * box,
             static_cast<float*>(launch.outputs[0]) + box * cropSize);
      }
    });
  }

  std::string kernelName() const override { return "roi align"; }

 private:
  void crop(const float* image, const float* corners, float* result) const {
    const auto columns = binSide(op_, corners[0], corners[2], op_.width, data_[3]);
    const auto rows = binSide(op_, corners[1], corners[3], op_.height, data_[2]);
    const int64_t samples = std::max<int64_t>(rows.samplesPerBin * columns.samplesPerBin, 1);
    for (const Taps<float>& row : rows.bins) {
      for (const Taps<float>& column : columns.bins) {
        std::fill_n(result, data_[1], 0.0F);
        addBin(image, data_[3], data_[1], row, column, 1 / static_cast<float>(samples), result);
        result += data_[1];
      }
    }
  }

  ops::RoiAlign op_;
  Shape data_;
  int64_t boxes_;
};

}  // namespace

PrimitivePtr makeRoiAlign(const Step& step, WeightStore& /*weights*/) {
  const Layout& data = step.inputs[0].layout;
  if (step.op.get<ops::RoiAlign>().maximum || computedAs(data.type) != DType::Float32)
    return nullptr;
  Staging staging(step);
  staging.wantInput(0, Layout::channelsLast(DType::Float32, data.shape));
  staging.wantInput(1, Layout::dense(DType::Float32, step.inputs[1].layout.shape));
  staging.wantInput(2, Layout::dense(DType::Int64, step.inputs[2].layout.shape));
  staging.wantOutput(0, Layout::channelsLast(DType::Float32, step.outputs[0].layout.shape));
  return std::move(staging).wrap(std::make_shared<RoiAlignPrimitive>(step));
}

}  // namespace saker::cpu
