// Windows, rolls and their inverses only reorder rows, in up to three copies. These rules make one
// gather of them, which a LayerNorm beside it does as it reads.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/reduction.hpp"
#include "rules/regions.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// Follows the views and concats that keep a value's last axis back to one tensor.
class RowTracer {
 public:
  RowTracer(Rewrite& at, ValueId value) : at_(at), value_(value) {
    constexpr int64_t kNarrowest = 16;
    constexpr int64_t kMostRows = 1 << 20;
    if (!hasOrdinarySize(at, value) || at.rank(value) < 2 || at.type(value) != DType::Float32)
      return;
    width_ = at.shape(value).back();
    if (width_ < kNarrowest || rowsOf(value) > kMostRows || !trace(value)) copies_ = 0;
    // What others read too would be computed twice.
    for (const Node* node : nodes_) {
      const ValueId output = node->outputs[0];
      if (at.usesOf(output) != (output == value ? 1 : reads_[output])) copies_ = 0;
    }
  }

  // How many the plan would make. 0 also where the rows cannot be gathered.
  int copies() const { return copies_; }
  ValueId source() const { return source_; }
  bool isSoleReader() { return at_.usesOf(source_) == reads_[source_]; }
  const std::vector<const Node*>& nodes() const { return nodes_; }
  int64_t rowsOf(ValueId value) const { return elementCount(at_.shape(value)) / width_; }
  ValueId asRows(ValueId value) const { return at_.reshapeTo(value, {rowsOf(value), width_}); }

  // The source's row for each of the value's: the same nodes, on the rows' numbers.
  ValueId indices() const {
    const auto narrowed = [&](ValueId value) {
      Shape shape = at_.shape(value);
      shape.back() = 1;
      return shape;
    };
    const HostTensor numbers(DType::Int32, narrowed(source_));
    std::iota(numbers.values<int32_t>().begin(), numbers.values<int32_t>().end(), 0);
    std::map<ValueId, HostTensor> made{{source_, numbers}};
    for (const Node* node : nodes_) {
      const ValueId output = node->outputs[0];
      std::vector<HostTensor> inputs;
      for (const ValueId input : node->inputs) {
        inputs.push_back(made.contains(input) ? made[input] : at_.constantOf(input));
      }
      const TensorInfo result{DType::Int32, narrowed(output), {}};
      made[output] = isReshapeOp(node->op)
                         ? inputs[0].reshaped(*result.shape)
                         : at_.compilation.folder.fold(node->op, inputs, {result})->outputs[0];
    }
    return at_.constant(made[value_].reshaped({rowsOf(value_)}));
  }

 private:
  bool movesRows(const Node* node) const {
    if (node == nullptr || node->outputs.size() != 1) return false;
    const ValueId data = node->inputs[0];
    if (!at_.isStatic(data) || at_.constantOf(data) || at_.rank(data) < 2 ||
        at_.shape(data).back() != width_) {
      return false;
    }
    if (const auto* transpose = node->op.as<ops::Transpose>()) {
      return transpose->permutationFor(at_.rank(data)).back() == at_.rank(data) - 1;
    }
    if (node->op.is<ops::Slice>())
      return at_.hasSettledParameters(*node) && rangesOf(at_, *node).back().step == 1;
    return isReshapeOp(node->op) || node->op.is<ops::Concat>();
  }

  // Fills in `layouts_`, as the views would lie in a dense source.
  bool trace(ValueId value) {
    constexpr size_t kMostNodes = 32;
    ++reads_[value];
    if (layouts_.contains(value)) return true;
    const Layout dense = Layout::dense(DType::Float32, at_.shape(value));
    const Node* node = at_.producer(value);
    if (!movesRows(node)) {
      layouts_[value] = dense;
      return std::exchange(source_, value) == kNoValue;
    }
    const bool joins = node->op.is<ops::Concat>();
    if (reads_.size() > kMostNodes) return false;
    for (size_t i = 0; i < (joins ? node->inputs.size() : 1); ++i) {
      if (!trace(node->inputs[i])) return false;
    }
    const std::vector<const TensorInfo*> infos = at_.graph().infos(node->inputs);
    const auto views =
        joins ? std::nullopt
              : viewsOf(node->op, layouts_[node->inputs[0]], Inference(infos, {}), {dense.shape});
    copies_ += views ? 0 : 1;
    layouts_[value] = views ? views->front().layout : dense;
    nodes_.push_back(node);
    return true;
  }

  Rewrite& at_;
  ValueId value_;
  int64_t width_ = 1;
  ValueId source_ = kNoValue;
  int copies_ = 0;
  std::vector<const Node*> nodes_;  // in order
  std::map<ValueId, int> reads_;
  std::map<ValueId, Layout> layouts_;
};

// The rows of `data` as `rows` orders them, plus `residual`, through `norm`. The sum comes second.
Values addGatherNorm(Rewrite& at, const RowTracer& rows, ValueId data, const Node& norm,
                     ValueId residual) {
  ops::LayerNorm op = norm.op.get<ops::LayerNorm>();
  op.axis = 1;
  std::vector<Node> body;
  Builder builder(at.graph(), body);
  const ValueId gathered = builder.add(ops::Gather{0}, {rows.asRows(data), rows.indices()});
  const bool adds = residual != kNoValue;
  builder.addMany(op,
                  {gathered, norm.input(1), norm.input(2), adds ? rows.asRows(residual) : kNoValue},
                  adds ? 2 : 1);
  if (!fitsWorkspace(at, body)) return {};
  std::vector<const Node*> joined = rows.nodes();
  joined.insert(joined.begin(), &norm);
  if (adds) joined.push_back(at.producer(norm.inputs[0]));
  at.standFor(joined);
  return addRegion(at, ops::Fused::Pattern::GatherNorm, body);
}

}  // namespace

// Normalising commutes with reordering.
Values gatherRowsOfNorm(Rewrite& at) {
  if (!at.node.op.is<ops::MatMul>() || !mayFuseRegion(at)) return {};
  RowTracer rows(at, at.input(ops::kData));
  const Node* norm = rows.copies() > 0 ? at.producer(rows.source()) : nullptr;
  if (!normalizesRows(at, norm) || !rows.isSoleReader()) return {};
  const Values normed = addGatherNorm(at, rows, norm->inputs[0], *norm, kNoValue);
  if (normed.empty()) return {};
  Values inputs = at.node.inputs;
  inputs[ops::kData] = at.reshapeTo(normed[0], at.shape(inputs[ops::kData]));
  at.standFor({&at.node});
  return {at.add(at.node.op, inputs)};
}

Values gatherRowsIntoNorm(Rewrite& at) {
  if (!mayFuseRegion(at) || !normalizesRows(at, &at.node)) return {};
  const ValueId read = at.input(0);
  const Node* reshape = at.producer(read);
  const bool isReshaped =
      reshape != nullptr && isReshapeOp(reshape->op) && at.usesOf(reshape->inputs[0]) == 1;
  const ValueId sum = isReshaped ? reshape->inputs[0] : read;
  const Values terms = operandsOf(at, sum, Function::Add);
  if (terms.empty() || !at.sameShape(terms[0], terms[1]) ||
      at.shape(sum).back() != at.shape(read).back())
    return {};
  for (const size_t side : {1, 0}) {
    const RowTracer rows(at, terms[side]);
    if (rows.copies() == 0) continue;
    const Values results = addGatherNorm(at, rows, rows.source(), at.node, terms[1 - side]);
    if (results.empty() || !at.alsoReplace(read, at.reshapeTo(results[1], at.shape(read))))
      return {};
    return {at.reshapeTo(results[0], at.shape(read))};
  }
  return {};
}

Values gatherRows(Rewrite& at) {
  const bool computes = at.node.op.is<ops::MatMul>() || at.node.op.is<ops::Elementwise>() ||
                        at.node.op.is<ops::LayerNorm>();
  if (!computes || at.compilation.gpu == nullptr) return {};
  for (size_t i = 0; i < at.node.inputs.size(); ++i) {
    if (at.input(i) == kNoValue) continue;
    const RowTracer rows(at, at.input(i));
    if (rows.copies() < 2) continue;
    at.standFor(rows.nodes());
    const ValueId gathered = at.add(ops::Gather{0}, {rows.asRows(rows.source()), rows.indices()});
    Values inputs = at.node.inputs;
    inputs[i] = at.reshapeTo(gathered, at.shape(inputs[i]));
    at.standFor({&at.node});
    return at.addMany(at.node.op, inputs, at.node.outputs.size());
  }
  return {};
}

}  // namespace saker::rules
