// TFLite's ops that pick elements by index or by rank.
#include <algorithm>

#include "graph/ops/indexing.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/views.hpp"
#include "tflite/lowering.hpp"

namespace saker::tflite {
namespace {

ValueId indicesAt(const Call& call, size_t index) {
  const ValueId given = call.plain(index);
  const DType type = call.build.type(given);
  require(isInteger(type), "expected integers as input ", index, ", found ", type);
  return type == DType::Int32 ? given : call.build.cast(given, DType::Int64);
}

// The order with the axes [middle, end) before [first, middle).
Ints withAxesSwapped(int rank, int first, int middle, int end) {
  Ints order = identityPermutation(rank);
  std::rotate(order.begin() + first, order.begin() + middle, order.begin() + end);
  return order;
}

Operands gather(const Call& call) {
  Translator& build = call.build;
  const ValueId data = call.plain(0);
  const ValueId indices = indicesAt(call, 1);
  const int axis = normalizeAxis(call.options.integer("axis", 0), build.rank(data));
  const int64_t given = call.options.integer("batch_dims", 0);
  if (given == 0) return {{build.add(ops::Gather{axis}, {data, indices})}};

  const int64_t batch = given < 0 ? given + build.rank(indices) : given;
  require(batch >= 0 && batch <= std::min(axis, build.rank(indices)), "batch_dims of ", given,
          " does not fit the axis ", axis, " and indices of ", build.rank(indices), " axes");
  const auto first = static_cast<int>(batch);
  const ValueId picked =
      build.add(ops::GatherND{batch},
                {build.transpose(data, withAxesSwapped(build.rank(data), first, axis, axis + 1)),
                 build.unsqueeze(indices, {-1})});
  const int afterIndices = build.rank(indices);
  return {{build.transpose(picked, withAxesSwapped(build.rank(picked), first, afterIndices,
                                                   afterIndices + axis - first))}};
}

Operands gatherNd(const Call& call) {
  return {{call.build.add(ops::GatherND{}, {call.plain(0), indicesAt(call, 1)})}};
}

Operands embeddingLookup(const Call& call) {
  return {{call.build.add(ops::Gather{}, {call.plain(1), indicesAt(call, 0)})}};
}

Operands scatterNd(const Call& call) {
  Translator& build = call.build;
  const ValueId updates = call.plain(1);
  const ValueId zeros = build.add(
      ops::Expand{}, {build.scalar(build.type(updates), 0), build.asIndices(call.plain(2))});
  return {{build.add(ops::ScatterND{ops::ScatterMode::Add}, {zeros, indicesAt(call, 0), updates})}};
}

Operands topK(const Call& call) {
  Translator& build = call.build;
  const Values best =
      build.addMany(ops::TopK{}, {call.plain(0), build.asIndices(call.plain(1))}, 2);
  return {{best[0]}, {best[1]}};
}

Operands where(const Call& call) {
  Translator& build = call.build;
  const Values found = build.addMany(ops::NonZero{}, {call.plain(0)}, 2);
  const ValueId columns =
      build.add(ops::Slice{}, {found[0], build.ints({0}), found[1], build.ints({1})});
  return {{build.transpose(columns, {1, 0})}};
}

// Gives the indices, padded with zeros to the limit; with a sixth input their scores; their number.
Operands nonMaxSuppression(const Call& call) {
  Translator& build = call.build;
  const bool givesScores = call.inputs.size() > 5;
  if (givesScores) {
    const double sigma = call.constant(5).toScalar();
    require(sigma == 0, "soft suppression is unsupported: expected a sigma of 0, found ", sigma);
  }
  const ValueId limit = build.asIndices(call.plain(2));
  const ValueId scores = call.plain(1, 1);
  const Values kept =
      build.addMany(ops::NonMaxSuppression{},
                    {build.unsqueeze(call.plain(0, 2), {0}), build.unsqueeze(scores, {0, 1}), limit,
                     call.plain(3), call.plain(4)},
                    2);
  const ValueId chosen = build.reshape(build.slice(kept[0], 1, 2, 3), {-1});
  const ValueId missing = build.apply(Function::Sub, {limit, build.sizes(chosen)});
  const ValueId indices =
      build.add(ops::Pad{}, {chosen, build.concat({build.ints({0}), missing}, 0)});
  const ValueId count = build.reshape(kept[1], {});
  if (!givesScores) return {{indices}, {count}};

  const ValueId places = build.add(
      ops::Range{},
      {build.scalar(DType::Int64, 0), build.reshape(limit, {}), build.scalar(DType::Int64, 1)});
  const ValueId keptScores =
      build.apply(Function::Where,
                  {build.apply(Function::Less, {places, count}),
                   build.add(ops::Gather{}, {scores, indices}), build.scalar(DType::Float32, 0)});
  return {{indices}, {keptScores}, {count}};
}

constexpr OpRow kSelectionRows[] = {
    {"EMBEDDING_LOOKUP", "Gather", 2, 2, embeddingLookup},
    {"GATHER", "Gather", 2, 2, gather},
    {"GATHER_ND", "GatherND", 2, 2, gatherNd},
    {"NON_MAX_SUPPRESSION_V4", "NonMaxSuppression", 5, 5, nonMaxSuppression},
    {"NON_MAX_SUPPRESSION_V5", "NonMaxSuppression", 6, 6, nonMaxSuppression},
    {"SCATTER_ND", "ScatterND", 3, 3, scatterNd},
    {"TOPK_V2", "TopK", 2, 2, topK},
    {"WHERE", "NonZero", 1, 1, where},
};

}  // namespace

std::span<const OpRow> selectionRows() { return kSelectionRows; }

}  // namespace saker::tflite
