// Converters of the ops that read, write or pick elements by index.
#include "graph/ops/indexing.hpp"

#include "graph/ops/selection.hpp"
#include "onnx/call.hpp"

namespace saker::onnx {
namespace {

Results gather(const Call& node) {
  return node.input(0).gather(node.integer("axis", 0), node.input(1));
}

Results gatherElements(const Call& node) {
  return emit(ops::GatherElements{node.integer("axis", 0)}, node.inputs());
}

Results gatherNd(const Call& node) {
  return emit(ops::GatherND{node.integer("batch_dims", 0)}, node.inputs());
}

ops::ScatterMode scatterMode(const Call& node) {
  using Mode = ops::ScatterMode;
  return node.choice<Mode>("reduction", {{"none", Mode::Replace},
                                         {"add", Mode::Add},
                                         {"mul", Mode::Mul},
                                         {"max", Mode::Max},
                                         {"min", Mode::Min}});
}

Results scatterElements(const Call& node) {
  return emit(ops::ScatterElements{node.integer("axis", 0), scatterMode(node)}, node.inputs());
}

Results scatterNd(const Call& node) {
  return emit(ops::ScatterND{scatterMode(node)}, node.inputs());
}

Results tensorScatter(const Call& node) {
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const int64_t axis = node.integer("axis", -2);
  Value places = countTo(update.size(axis)).along(axis, update);
  if (node.optional(2)) places = places + node.input(2).along(0, update);
  if (node.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    places = places % cache.size(axis);
  }
  return emit(ops::ScatterElements{axis}, {cache, places.expand({update.shape()}), update});
}

Results reverseSequence(const Call& node) {
  const Value x = node.input(0);
  const int64_t time = node.integer("time_axis", 0);
  const Value steps = countTo(x.size(time)).along(time, x);
  const Value lengths = node.input(1).along(node.integer("batch_axis", 1), x);
  const Value sources = where(less(steps, lengths), lengths - 1 - steps, steps);
  return emit(ops::GatherElements{time}, {x, sources.expand({x.shape()})});
}

Results oneHot(const Call& node) {
  const int64_t axis = node.integer("axis", -1);
  const Value depth = node.input(1).cast(DType::Int64).reshape({});
  const Value given = node.input(0).cast(DType::Int64).unsqueeze({axis});
  const Value classes = node.opset() < 11 ? given : where(less(given, 0), given + depth, given);
  const Value values = node.input(2);
  return where(equal(classes, countTo(depth).along(axis, given)), values.slice(0, 1, 2),
               values.slice(0, 0, 1))
      .storedAs(values.storedType());
}

Results topK(const Call& node) {
  return emitMany(ops::TopK{node.integer("axis", -1), node.flag("largest", true)},
                  {node.input(0), node.attributeOrInput("k", 1)}, 2);
}

// Runs an op that gives a padded result and its count, and cuts the result to that count.
Value counted(const Op& op, const std::vector<Value>& inputs, int64_t axis) {
  const std::vector<Value> results = emitMany(op, inputs, 2);
  return results[0].slice(axis, 0, results[1]);
}

Results nonZero(const Call& node) { return counted(ops::NonZero{}, node.inputs(), 1); }

Results compress(const Call& node) {
  const Value kept = counted(ops::NonZero{}, {node.input(1)}, 1).squeeze({0});
  const Value x = node.has("axis") ? node.input(0) : node.input(0).reshape({-1});
  return x.gather(node.integer("axis", 0), kept);
}

Results nonMaxSuppression(const Call& node) {
  std::vector<Value> inputs = node.inputs();
  for (size_t i = 2; i < inputs.size(); ++i) {
    if (inputs[i] && inputs[i].knownCount() == 0) inputs[i] = {};
  }
  return counted(ops::NonMaxSuppression{node.flag("center_point_box")}, inputs, 0);
}

Results unique(const Call& node) {
  const Value x = node.has("axis") ? node.input(0) : node.input(0).reshape({-1});
  const int64_t axis = node.integer("axis", 0);
  const Value slices = axis == 0 ? x : x.transpose(movingAxis(node.rank(0), axis, 0));
  const std::vector<Value> found = emitMany(ops::Unique{node.flag("sorted", true)}, {slices}, 4);
  const Value firsts = found[0].slice(0, 0, found[3]);
  return {x.gather(axis, firsts), firsts, found[1], found[2].slice(0, 0, found[3])};
}

constexpr OpRow kIndexingRows[] = {
    {"Compress", 9, compress},
    {"Gather", 1, gather},
    {"GatherElements", 11, gatherElements},
    {"GatherND", 11, gatherNd},
    {"NonMaxSuppression", 10, nonMaxSuppression},
    {"NonZero", 9, nonZero},
    {"OneHot", 9, oneHot},
    {"ReverseSequence", 10, reverseSequence},
    {"Scatter", 9, scatterElements},
    {"ScatterElements", 11, scatterElements},
    {"ScatterND", 11, scatterNd},
    {"TensorScatter", 24, tensorScatter},
    {"TopK", 1, topK},
    {"Unique", 11, unique},
};

}  // namespace

OpRows indexingOps() { return kIndexingRows; }

}  // namespace saker::onnx
