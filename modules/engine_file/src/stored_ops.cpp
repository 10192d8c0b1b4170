// The table of ops that engine files hold, each as its name and its SAKER_FIELDS. Once released, an
// op keeps its name and its fields; a new field goes last, with a default that means what the op
// did without it.
#include "stored_ops.hpp"

#include "engine_file/engine_file.hpp"
#include "graph/ops/control.hpp"
#include "graph/ops/cumulative.hpp"
#include "graph/ops/custom.hpp"
#include "graph/ops/group_norm.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/two_stage.hpp"
#include "graph/ops/views.hpp"
#include "stored_enums.hpp"

namespace saker {
namespace engine_file {
namespace {

template <class T>
constexpr StoredOp row(size_t leastOutputs = 1, size_t mostOutputs = 1) {
  return {T::kSignature.name, leastOutputs, mostOutputs,
          [](Writer& out, const Op& op) { out.write(op.get<T>()); },
          [](Reader& in) { return Op(in.get<T>()); }};
}

constexpr StoredOp kStoredOps[] = {
    row<ops::ArgReduce>(),
    row<ops::Concat>(),
    row<ops::Conv>(),
    row<ops::ConvTranspose>(),
    row<ops::CropAndResize>(),
    row<ops::Cumulative>(),
    row<ops::Custom>(1, kAnyCount),
    row<ops::Dequantize>(),
    row<ops::DetectionOutput>(),
    row<ops::Elementwise>(),
    row<ops::Expand>(),
    row<ops::Flatten>(),
    row<ops::Gather>(),
    row<ops::GatherElements>(),
    row<ops::GatherND>(),
    row<ops::GridSample>(),
    row<ops::GroupNorm>(),
    row<ops::If>(0, kAnyCount),
    row<ops::IntegerConv>(),
    row<ops::LayerNorm>(),
    row<ops::Loop>(0, kAnyCount),
    row<ops::Lrn>(),
    row<ops::MatMul>(),
    row<ops::NonMaxSuppression>(2, 2),
    row<ops::NonZero>(2, 2),
    row<ops::Pad>(),
    row<ops::Pool>(),
    row<ops::PoolIndices>(),
    row<ops::PriorBox>(),
    row<ops::PyramidRoiAlign>(),
    row<ops::Quantize>(),
    row<ops::Range>(),
    row<ops::Recurrent>(3, 3),
    row<ops::Reduce>(),
    row<ops::Region>(),
    row<ops::Reshape>(),
    row<ops::Resize>(),
    row<ops::RoiAlign>(),
    row<ops::RoiPooling>(),
    row<ops::ScatterElements>(),
    row<ops::ScatterND>(),
    row<ops::ShapeOf>(),
    row<ops::Slice>(),
    row<ops::Softmax>(),
    row<ops::Split>(1, kAnyCount),
    row<ops::Squeeze>(),
    row<ops::TopK>(2, 2),
    row<ops::Transpose>(),
    row<ops::Unique>(4, 4),
    row<ops::Unsqueeze>(),
};

}  // namespace

const StoredOp* findStoredOp(std::string_view name) {
  for (const StoredOp& stored : kStoredOps) {
    if (stored.name == name) return &stored;
  }
  return nullptr;
}

}  // namespace engine_file

std::vector<std::string_view> storedOpNames() {
  std::vector<std::string_view> names;
  for (const engine_file::StoredOp& stored : engine_file::kStoredOps) names.push_back(stored.name);
  return names;
}

}  // namespace saker
