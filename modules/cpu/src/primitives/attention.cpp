// Attention, a block of queries at a time, so that the scores stay in the cache.
#include "graph/ops/attention.hpp"

#include "parallel.hpp"
#include "primitives/factories.hpp"
#include "primitives/onednn.hpp"
#include "softmax_row.hpp"

namespace saker::cpu {
namespace {

constexpr size_t kMask = ops::Attention::kMask;
constexpr size_t kRowTerm = ops::Attention::kRowTerm;
constexpr size_t kColumnTerm = ops::Attention::kColumnTerm;
constexpr int64_t kMostQueriesPerBlock = 128;

bool hasFloatRows(const Layout& layout) {
  return layout.type == DType::Float32 && layout.strides[3] == 1 &&
         layout.strides[2] >= layout.shape[3];
}

// The rows from `first` on of one head, numbered across the batch.
onednn::Matrix rowsOf(const Layout& layout, const void* tensor, int64_t head, int64_t first,
                      int64_t count) {
  const Ints& strides = layout.strides;
  const int64_t heads = layout.shape[1];
  const int64_t offset = head / heads * strides[0] + head % heads * strides[1] + first * strides[2];
  return {static_cast<float*>(const_cast<void*>(tensor)) + offset, count, layout.shape[3],
          strides[2]};
}

class AttentionPrimitive final : public Primitive {
 public:
  AttentionPrimitive(const Step& step, const Staging& staging)
      : scale_(step.op.get<ops::Attention>().scale),
        inputs_(staging.inputs()),
        output_(staging.outputs()[0]),
        queries_(output_.shape[2]),
        keys_(inputs_[1].shape[2]) {
    if (!step.has(kMask)) return;
    const Shape scores =
        ops::Attention::maskShapeFor(inputs_[0].shape, inputs_[1].shape, inputs_[kMask].shape);
    maskHeads_ = scores[0] * scores[1];
    mask_.emplace(inputs_[kMask].broadcastTo(scores), identityPermutation(4));
  }

  void run(const Launch& launch) const override {
    const int64_t blocks = ceilDiv(queries_, kMostQueriesPerBlock);
    const int64_t blockSize = ceilDiv(queries_, blocks);
    const int64_t heads = output_.shape[0] * output_.shape[1];
    parallelFor(heads * blocks, 8 * blockSize * keys_, [&](int64_t begin, int64_t end) {
      std::vector<float> scores(blockSize * keys_);
      for (int64_t block = begin; block < end; ++block) {
        const int64_t first = block % blocks * blockSize;
        const int64_t count = std::min(blockSize, queries_ - first);
        attend(launch, block / blocks, first, {scores.data(), count, keys_, keys_});
      }
    });
  }

  std::string kernelName() const override { return "attention"; }

 private:
  void attend(const Launch& launch, int64_t head, int64_t first,
              const onednn::Matrix& scores) const {
    onednn::multiply(rowsOf(inputs_[0], launch.inputs[0], head, first, scores.rows),
                     rowsOf(inputs_[1], launch.inputs[1], head, 0, keys_), true, scale_, scores);
    if (mask_) addMask(launch.inputs[kMask], head % maskHeads_ * queries_ + first, scores);
    for (int64_t query = 0; query < scores.rows; ++query) {
      float* row = scores.values + query * keys_;
      if (inputs_.size() > kRowTerm) addGridTerms(launch, head * queries_ + first + query, row);
      softmaxOfRow(row, row, keys_, false);
    }
    onednn::multiply(scores, rowsOf(inputs_[2], launch.inputs[2], head, 0, keys_), false, 1,
                     rowsOf(output_, launch.outputs[0], head, first, scores.rows));
  }

  void addMask(const void* mask, int64_t firstRow, const onednn::Matrix& scores) const {
    const auto add = [](const float* terms, int64_t count, float* sums) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
    };
    if (const auto offset = mask_->contiguousAt(firstRow * keys_, scores.rows * keys_)) {
      const float* terms = static_cast<const float*>(mask) + *offset / int64_t{sizeof(float)};
      return add(terms, scores.rows * keys_, scores.values);
    }
    std::vector<float> row(keys_);
    for (int64_t query = 0; query < scores.rows; ++query) {
      mask_->read(mask, (firstRow + query) * keys_, keys_, row.data());
      add(row.data(), keys_, scores.values + query * keys_);
    }
  }

  void addGridTerms(const Launch& launch, int64_t query, float* scores) const {
    const auto termOf = [&](size_t input) {
      const int64_t count = inputs_[input].shape.back();
      return std::span(static_cast<const float*>(launch.inputs[input]) + query * count, count);
    };
    for (const float row : termOf(kRowTerm)) {
      for (const float column : termOf(kColumnTerm)) *scores++ += row + column;
    }
  }

  float scale_;
  std::vector<Layout> inputs_;
  Layout output_;
  int64_t queries_;
  int64_t keys_;
  std::optional<Walk> mask_;
  int64_t maskHeads_ = 1;  // after which it repeats
};

}  // namespace

PrimitivePtr makeAttention(const Step& step, WeightStore& /*weights*/) {
  if (computedAs(step.inputs[0].layout.type) != DType::Float32) return nullptr;
  Staging staging(step);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Layout& input = staging.inputs()[i];
    const bool fits = i < kMask ? hasFloatRows(input)
                                : input.type == DType::Float32 && (i == kMask || input.isDense());
    if (step.has(i) && !fits) staging.wantInput(i, Layout::dense(DType::Float32, input.shape));
  }
  const Layout& output = staging.outputs()[0];
  if (!hasFloatRows(output)) staging.wantOutput(0, Layout::dense(DType::Float32, output.shape));
  auto attention = std::make_shared<AttentionPrimitive>(step, staging);
  return std::move(staging).wrap(std::move(attention));
}

}  // namespace saker::cpu
