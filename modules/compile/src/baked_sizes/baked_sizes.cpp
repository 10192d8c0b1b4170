// Follows the inputs' axes through a graph, and looks where they meet constants.
#include "compile/baked_sizes.hpp"

#include <algorithm>
#include <cstring>

#include "baked_sizes/axes.hpp"
#include "compile/value_shapes.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/indexing.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/views.hpp"

namespace saker::baked {
namespace {

using Infos = std::deque<TensorInfo>;

struct Trace {
  Axes axes;
  bool readsInput = false;    // or it follows from the file alone
  bool followsSizes = false;  // a size that changed went into its elements
  Axis positionsIn;           // for the indices of a ranking, the axis that they count along
  Extent terms;               // for a sum, their number
};

template <class... Parts>
void requireFit(bool fits, const Parts&... parts) {
  require(fits, parts..., "; give the declared shape, or export the model with dynamic axes");
}

// An exporter works out a position in the middle of an axis, or in its second half, from its size.
bool liesNearEnd(int64_t end, const Axis& axis) {
  const int64_t size = extentOf(axis).declared;
  return isMoved(axis) && end <= size && (2 * end > size || (2 * end == size && end > 1));
}

bool holdsBatchOfOne(const Axis& axis) { return std::ranges::any_of(axis, &Factor::wasOne); }

class Tracer {
 public:
  Tracer(const Graph& graph, Infos declared, Infos given)
      : declared_(std::move(declared)), given_(std::move(given)), traces_(given_.size()) {
    for (ValueId value = 0; value < std::ssize(traces_); ++value) markStored(value);
    for (const GraphPort& input : graph.inputs) {
      Trace& trace = traces_[input.value] = {.readsInput = true};
      for (const Extent size : extents(input.value)) {
        trace.axes.push_back(axisOf(size, size.declared));
      }
    }
  }

  void visit(const Node& node) {
    Trace result;
    bool ranksAgree = true;
    for (const ValueId input : node.inputs) {
      if (input == kNoValue) continue;
      result.readsInput |= traces_[input].readsInput;
      result.followsSizes |= traces_[input].followsSizes;
      ranksAgree &= hasOneRank(input);
    }
    if (!result.readsInput) return;
    for (const ValueId output : node.outputs) {
      Trace trace = result;
      if (declared_[output].constant && given_[output].constant) {
        trace.followsSizes = !literal(output);
      }
      if (isReshapeOp(node.op)) {
        trace.axes = reshaped(node);
      } else if (ranksAgree && hasOneRank(output)) {
        trace.axes = axesAfter(node, extents(output));
        trace.positionsIn = positionsAfter(node, output);
      } else {
        trace.axes = axesOf(extents(output));
      }
      if (isViewOp(node.op)) trace.positionsIn = traces_[node.inputs[0]].positionsIn;
      trace.terms = isViewOp(node.op) ? traces_[node.inputs[0]].terms : termsOf(node);
      traces_[output] = std::move(trace);
    }
  }

 private:
  bool hasOneRank(ValueId value) const {
    const auto& [first, second] = std::tie(declared_[value].shape, given_[value].shape);
    return first && second && first->size() == second->size();
  }

  // None unless it has one rank.
  Extents extents(ValueId value) const {
    Extents sizes;
    for (size_t axis = 0; hasOneRank(value) && axis < given_[value].shape->size(); ++axis) {
      sizes.push_back({(*declared_[value].shape)[axis], (*given_[value].shape)[axis]});
    }
    return sizes;
  }

  // Undefined unless the value is the same constant at both sizes.
  HostTensor literal(ValueId value) const {
    if (value == kNoValue) return {};
    const HostTensor& first = declared_[value].constant;
    const HostTensor& second = given_[value].constant;
    if (!first || !second || first.shape() != second.shape()) return {};
    const bool isSame = first.data() == second.data() ||
                        std::memcmp(first.data(), second.data(), first.bytes()) == 0;
    return isSame ? first : HostTensor();
  }

  const Axes& axes(ValueId value) const { return traces_[value].axes; }
  const Shape& givenShape(ValueId value) const { return *given_[value].shape; }

  void markStored(ValueId value) {
    traces_[value].axes = axesOf(extents(value));
    for (Axis& axis : traces_[value].axes) {
      for (Factor& factor : axis) factor.kind = Factor::Kind::Stored;
    }
  }

  Axes reshaped(const Node& node) const {
    const ValueId data = node.inputs[0];
    // As after a squeeze of a batch of one. The order of the elements is all that is left.
    if (!hasOneRank(node.outputs[0])) return axes(data);
    const Extents to = extents(node.outputs[0]);
    const HostTensor target = node.op.is<ops::Reshape>() ? literal(node.inputs[1]) : HostTensor();
    const Ints sizes = target ? target.toInts() : Ints();
    std::optional<size_t> rest;
    if (const auto found = std::ranges::find(sizes, -1); found != sizes.end()) {
      rest = found - sizes.begin();
    }
    Regrouping result = regroup(axes(data), to, rest);
    if (node.op.is<ops::Reshape>() && given_[data].shape && declared_[data].shape) {
      const bool fits = !(target && result.cutsElsewhere) &&
                        !missesItsPlace(axes(data), result.axes, to, static_cast<bool>(target));
      requireFit(fits, "reshaping ", givenShape(data), " to ", givenShape(node.outputs[0]),
                 " does not group the elements as ", *declared_[data].shape, " to ",
                 *declared_[node.outputs[0]].shape, " does");
    }
    return std::move(result.axes);
  }

  // Whether the new shape has a 1 for an axis that was declared as 1, and is larger now.
  static bool missesItsPlace(const Axes& from, const Axes& to, const Extents& sizes,
                             bool isLiteral) {
    const auto isOne = [&](size_t axis) { return axis < sizes.size() && sizes[axis] == Extent{}; };
    const bool beginsWithBatch = !from.empty() && !from[0].empty() && from[0][0].wasOne();
    const auto first = std::ranges::find_if(to, [](const Axis& axis) { return !axis.empty(); });
    if (beginsWithBatch && isOne(0) && first != to.end()) {
      return isLiteral || extentOf(*first) != from[0][0].extent;
    }
    for (size_t axis = 0; isLiteral && axis < to.size(); ++axis) {
      if (to[axis].size() < 2) continue;
      if (to[axis].front().wasOne() && axis > 0 && isOne(axis - 1)) return true;
      if (to[axis].back().wasOne() && isOne(axis + 1)) return true;
    }
    return false;
  }

  Axes axesAfter(const Node& node, const Extents& to) const {
    const Op& op = node.op;
    if (node.input(0) == kNoValue) return axesOf(to);
    const Axes& data = axes(node.inputs[0]);
    if (op.is<ops::Elementwise>()) checkMean(node);
    if (op.is<ops::Elementwise>() || op.is<ops::LayerNorm>()) return broadcast(node.inputs, to);
    if (op.is<ops::Expand>()) return broadcast({node.inputs[0]}, to);
    if (op.is<ops::MatMul>()) return multiplied(node, to);
    if (op.is<ops::Concat>()) return joined(node, to);
    if (op.is<ops::Gather>()) return gathered(node);
    if (const auto* transpose = op.as<ops::Transpose>()) {
      Axes result;
      for (const int64_t axis : transpose->permutationFor(static_cast<int>(data.size()))) {
        result.push_back(data[axis]);
      }
      return result;
    }
    if (op.is<ops::Slice>()) checkSlice(node);
    if (op.is<ops::Resize>()) checkResize(data, to);
    if (op.is<ops::Pool>()) checkPool(node, to);
    checkIndexing(node);
    if (const auto* spread = op.as<ops::ConvTranspose>(); spread && !spread->outputSizes.empty()) {
      requireFit(std::none_of(data.begin() + 2, data.end(), isMoved),
                 "its output has the fixed size ", spread->outputSizes);
    }
    if (op.is<ops::DetectionOutput>() && !traces_[node.inputs[2]].readsInput && !data.empty()) {
      requireFit(std::none_of(data.begin() + 1, data.end(), isMoved), "its priors are constants");
    }
    if (op.is<ops::GatherElements>()) return inherited(node, axes(node.inputs[1]), to);
    return data.size() == to.size() ? inherited(node, data, to) : reduced(node, to);
  }

  // For the ops that leave each axis in its place.
  Axes inherited(const Node& node, const Axes& from, const Extents& to) const {
    const Op& op = node.op;
    const bool convolves = op.is<ops::Conv>() || op.is<ops::ConvTranspose>();
    const bool keepsOrder = op.is<ops::Slice>() || op.is<ops::Split>() || op.is<ops::Pad>();
    Axes result;
    for (size_t axis = 0; axis < to.size(); ++axis) {
      const Axis& old = from[axis];
      if (convolves && axis == 1) {
        requireFit(!isMoved(old) || traces_[node.inputs[ops::kWeights]].readsInput,
                   "its weights are for the channels of the declared shape");
        result.push_back(axisOf(to[axis]));
      } else if (extentOf(old) == to[axis]) {
        result.push_back(old);
      } else {
        result.push_back(axisOf(to[axis], old.size() == 1 ? old[0].inputSize : 0));
        const bool isShuffled = isMoved(old) && !extentOf(old).changes();
        if (keepsOrder && isShuffled) markMoved(result.back());
      }
    }
    return result;
  }

  static void markMoved(Axis& axis) {
    for (Factor& factor : axis) factor.kind = Factor::Kind::Moved;
  }

  Axes reduced(const Node& node, const Extents& to) const {
    const Axes& data = axes(node.inputs[0]);
    const int rank = static_cast<int>(data.size());
    std::vector<bool> dropped(rank);
    if (const auto* best = node.op.as<ops::ArgReduce>()) {
      dropped[normalizeAxis(best->axis, rank)] = true;
    } else if (node.op.is<ops::Reduce>() && literal(node.input(1))) {
      dropped = ops::Reduce::reducedAxes(rank, literal(node.input(1)));
    }
    Axes result;
    for (int axis = 0; axis < rank; ++axis) {
      if (!dropped[axis]) result.push_back(data[axis]);
    }
    return result.size() == to.size() ? result : axesOf(to);
  }

  // The axis that several operands share, each of which has its size or is repeated along it.
  static Axis shared(const std::vector<const Axis*>& operands, Extent size) {
    if (!size.isKnown()) return {};
    const Axis* chosen = nullptr;
    for (const Axis* axis : operands) {
      const Extent own = extentOf(*axis);
      requireFit(!own.changes() || (own.declared == size.declared) == (own.given == size.given),
                 "an axis of ", own.given, ", declared as ", own.declared, ", meets one of ",
                 size.given);
      if (own != size) continue;
      if (chosen != nullptr) checkNotStored(*chosen, *axis);
      if (chosen == nullptr || (!isMoved(*chosen) && (isMoved(*axis) || isStored(*axis)))) {
        chosen = axis;
      }
    }
    return chosen != nullptr ? *chosen : axisOf(size);
  }

  static void checkNotStored(const Axis& first, const Axis& second) {
    requireFit(!(isMoved(first) && isStored(second)) && !(isStored(first) && isMoved(second)),
               "a constant has a value for each of ", extentOf(first).given,
               " positions, which lie elsewhere at the declared shape");
  }

  // The last `skipped` axes of each operand are not part of `to`.
  Axes broadcast(const Values& operands, const Extents& to, size_t skipped = 0) const {
    Axes result;
    for (size_t axis = 0; axis < to.size(); ++axis) {
      const size_t fromEnd = to.size() - axis + skipped;
      std::vector<const Axis*> met;
      for (const ValueId operand : operands) {
        if (operand == kNoValue || axes(operand).size() < fromEnd) continue;
        met.push_back(&*(axes(operand).end() - static_cast<int64_t>(fromEnd)));
      }
      result.push_back(shared(met, to[axis]));
    }
    return result;
  }

  Axes multiplied(const Node& node, const Extents& to) const {
    const Axes& left = axes(node.inputs[0]);
    const Axes& right = axes(node.inputs[1]);
    checkNotStored(left.back(), right[std::max<size_t>(right.size(), 2) - 2]);
    if (left.size() < 2 || right.size() < 2) return axesOf(to);
    Axes result = broadcast({node.inputs[0], node.inputs[1]}, {to.begin(), to.end() - 2}, 2);
    result.insert(result.end(), {left[left.size() - 2], right.back()});
    return result;
  }

  Axes joined(const Node& node, const Extents& to) const {
    const int along = normalizeAxis(node.op.get<ops::Concat>().axis, static_cast<int>(to.size()));
    Axes result;
    for (int axis = 0; axis < std::ssize(to); ++axis) {
      std::vector<const Axis*> parts;
      for (const ValueId part : node.inputs) {
        if (axes(part).size() == to.size()) parts.push_back(&axes(part)[axis]);
      }
      const bool isJoined = axis == along && node.inputs.size() > 1;
      result.push_back(isJoined ? axisOf(to[axis]) : shared(parts, to[axis]));
      if (isJoined && std::ranges::any_of(parts, [](const Axis* part) { return isMoved(*part); })) {
        markMoved(result.back());
      }
    }
    return result;
  }

  Axes gathered(const Node& node) const {
    Axes result = axes(node.inputs[0]);
    const Trace& indices = traces_[node.inputs[1]];
    const int along =
        normalizeAxis(node.op.get<ops::Gather>().axis, static_cast<int>(result.size()));
    checkIndices(node.inputs[1], result[along]);
    // Each image's indices into all the images' rows need an offset, which takes the batch size.
    const bool spansImages = result[along].size() > 1 && holdsBatchOfOne(result[along]);
    requireFit(!spansImages || indices.followsSizes ||
                   std::ranges::none_of(indices.axes, holdsBatchOfOne) ||
                   holdsBatchOfOne(indices.positionsIn),
               "its indices count within one image, but its data holds several");
    result.insert(result.erase(result.begin() + along), indices.axes.begin(), indices.axes.end());
    return result;
  }

  // Of every `step`th index from `first` on.
  void checkIndices(ValueId indices, const Axis& axis, size_t first = 0, size_t step = 1) const {
    if (!isMoved(axis) || !literal(indices)) return;
    const Ints all = literal(indices).toInts();
    for (size_t i = first; i < all.size(); i += step) {
      requireFit(all[i] == INT64_MAX || !liesNearEnd(all[i] + 1, axis), "the constant index ",
                 all[i], " is for an axis of the declared shape");
    }
  }

  void checkIndexing(const Node& node) const {
    const Op& op = node.op;
    const Axes& data = axes(node.inputs[0]);
    const auto* gatherNd = op.as<ops::GatherND>();
    if (gatherNd != nullptr || op.is<ops::ScatterND>()) {
      const int64_t coordinates = givenShape(node.inputs[1]).back();
      const int64_t first = gatherNd != nullptr ? gatherNd->batchAxes : 0;
      for (int64_t i = 0; i < coordinates; ++i) {
        checkIndices(node.inputs[1], data.at(first + i), i, coordinates);
      }
    }
    const auto* gather = op.as<ops::GatherElements>();
    const auto* scatter = op.as<ops::ScatterElements>();
    if (gather == nullptr && scatter == nullptr) return;
    const Extents whole = extents(node.inputs[0]);
    const Extents reached = extents(node.inputs[1]);
    const int along = normalizeAxis(gather != nullptr ? gather->axis : scatter->axis,
                                    static_cast<int>(data.size()));
    checkIndices(node.inputs[1], data[along]);
    for (int axis = 0; axis < std::ssize(whole); ++axis) {
      if (axis == along || !whole[axis].isKnown() || !reached[axis].isKnown()) continue;
      requireFit(whole[axis].declared != reached[axis].declared || whole[axis] == reached[axis],
                 "its indices reach ", reached[axis].given, " of the ", whole[axis].given,
                 " positions along axis ", axis);
    }
  }

  void checkSlice(const Node& node) const {
    const HostTensor listed = literal(node.input(3));
    if (!literal(node.inputs[2]) || (node.input(3) != kNoValue && !listed)) return;
    const Axes& data = axes(node.inputs[0]);
    const Ints ends = literal(node.inputs[2]).toInts();
    const Ints along = listed ? listed.toInts() : identityPermutation(rankOf(ends));
    for (size_t i = 0; i < std::min(ends.size(), along.size()); ++i) {
      const Axis& axis = data[normalizeAxis(along[i], static_cast<int>(data.size()))];
      if (!liesNearEnd(ends[i], axis)) continue;
      const Extent size = extentOf(axis);
      requireFit(size.declared - ends[i] == std::max<int64_t>(size.given - ends[i], 0),
                 "it cuts axis ", along[i], " of ", givenShape(node.inputs[0]), " at ", ends[i],
                 ", which is for a size of ", size.declared);
    }
  }

  // A model may bring its input to a size of its own choice, but not a result back to the input's.
  static void checkResize(const Axes& data, const Extents& to) {
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if (data[axis].size() != 1 || !isMoved(data[axis]) || to[axis].changes()) continue;
      const Factor& from = data[axis][0];
      const bool mayPrepareInput = axis > 0 && from.extent.declared == to[axis].declared;
      requireFit(mayPrepareInput || to[axis].declared != from.inputSize, "it resizes axis ", axis,
                 " to ", to[axis].given, ", the size that the input is declared with");
    }
  }

  // Global pooling is exported as a window of the declared size. One that slides on by less than
  // its size is a classifier's last, and gives a map of results.
  void checkPool(const Node& node, const Extents& to) const {
    const Extents from = extents(node.inputs[0]);
    if (!std::ranges::all_of(from, &Extent::isKnown)) return;
    const WindowGeometry window =
        node.op.get<ops::Pool>().geometry(*declared_[node.inputs[0]].shape);
    for (size_t axis = 2; axis < from.size(); ++axis) {
      const int64_t size = window.kernel[axis - 2];
      const bool wasGlobal = size == from[axis].declared && size > 2 && to[axis].declared == 1;
      const bool slides = window.strides[axis - 2] < size && to[axis].given > 1;
      requireFit(!wasGlobal || !from[axis].changes() || slides, "its window of ", size,
                 " is the declared size of an axis that has ", from[axis].given, " now");
    }
  }

  Extent termsOf(const Node& node) const {
    const auto* reduce = node.op.as<ops::Reduce>();
    if (reduce == nullptr || reduce->kind != ops::Reduce::Kind::Sum) return {};
    const auto share = [&](const Infos& infos) -> int64_t {
      const TensorInfo& all = infos[node.inputs[0]];
      const TensorInfo& sums = infos[node.outputs[0]];
      if (!all.isStatic() || !sums.isStatic()) return 0;
      return elementCount(*all.shape) / std::max<int64_t>(elementCount(*sums.shape), 1);
    };
    return {share(declared_), share(given_)};
  }

  // A mean that is spelled as a sum over its count.
  void checkMean(const Node& node) const {
    const Function function = node.op.get<ops::Elementwise>().program.result().function;
    const Extent terms = traces_[node.inputs[0]].terms;
    const HostTensor number = literal(node.input(1));
    if (!terms.isKnown() || !terms.changes() || terms.declared == 1 || number.count() != 1) return;
    const auto count = static_cast<double>(terms.declared);
    const bool averages =
        (function == Function::Div && number.toScalar() == count) ||
        (function == Function::Mul && std::abs(number.toScalar() * count - 1) < 1e-6);
    requireFit(!averages, "it divides a sum of ", terms.given, " terms by ", terms.declared);
  }

  Axis positionsAfter(const Node& node, ValueId output) const {
    const auto ranked = [&](int64_t axis) {
      const Axes& data = axes(node.inputs[0]);
      return data[normalizeAxis(axis, static_cast<int>(data.size()))];
    };
    if (const auto* best = node.op.as<ops::ArgReduce>()) return ranked(best->axis);
    if (const auto* top = node.op.as<ops::TopK>(); top != nullptr && output != node.outputs[0]) {
      return ranked(top->axis);
    }
    if (!node.op.is<ops::Elementwise>()) return {};
    checkDivisor(node);
    for (const ValueId input : node.inputs) {
      if (!traces_[input].positionsIn.empty()) return traces_[input].positionsIn;
    }
    return {};
  }

  // Heat maps are decoded by dividing a position in the flattened map by the map's width.
  void checkDivisor(const Node& node) const {
    const Function function = node.op.get<ops::Elementwise>().program.result().function;
    constexpr Function kDivisions[] = {Function::Div, Function::Quotient, Function::Remainder,
                                       Function::Fmod};
    const HostTensor divisor = literal(node.input(1));
    if (std::ranges::count(kDivisions, function) == 0 || divisor.count() != 1) return;
    const Axis& axis = traces_[node.inputs[0]].positionsIn;
    for (auto first = axis.end(); first != axis.begin();) {
      const Extent inner = extentOf({--first, axis.end()});
      if (static_cast<double>(inner.declared) != divisor.toScalar()) continue;
      return requireFit(!inner.changes(), "it divides positions by ", inner.declared,
                        ", a size that is ", inner.given, " now");
    }
  }

  Infos declared_;
  Infos given_;
  std::vector<Trace> traces_;
};

// An R-CNN's last DetectionOutput has the first one's boxes as its priors. All images share those,
// so such a graph is for one image even if it declares no batch size.
void checkImagesOfSecondStage(const Graph& graph, const std::vector<SourceLayer>& layers,
                              std::span<const std::optional<Shape>> inputs,
                              ConstantFolder& folder) {
  const auto isBatch = [](const auto& shape) {
    return shape && !shape->empty() && shape->front() > 1;
  };
  if (std::ranges::none_of(inputs, isBatch)) return;
  std::vector<const Node*> firstStage(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool detects = node.op.is<ops::DetectionOutput>();
    if (const Node* first = detects ? firstStage[node.inputs[2]] : nullptr) {
      const std::optional<Shape> deltas =
          inferValues(graph, inputs, folder)[first->inputs[0]].shape;
      require(!isBatch(deltas), describeLayers(layers, node.layers, node.op.name()),
              ": it would mix the proposals of several images; give one image at a time");
    }
    const Node* source = detects ? &node : nullptr;
    for (const ValueId input : node.inputs) {
      if (source == nullptr && input != kNoValue) source = firstStage[input];
    }
    for (const ValueId output : node.outputs) firstStage[output] = source;
  }
}

}  // namespace
}  // namespace saker::baked

namespace saker {

void checkBakedSizes(const Graph& graph, const std::vector<SourceLayer>& layers,
                     std::span<const std::optional<Shape>> given, ConstantFolder& folder) {
  std::vector<std::optional<Shape>> declared;
  std::vector<std::optional<Shape>> actual;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::optional<Shape>& stated = graph.inputs[i].declaredShape;
    actual.push_back(given[i] ? given[i] : stated);
    std::optional<Shape>& shape = declared.emplace_back(actual.back());
    for (size_t axis = 0; stated && axis < std::min(stated->size(), shape->size()); ++axis) {
      if ((*stated)[axis] > 0) (*shape)[axis] = (*stated)[axis];
    }
  }
  baked::checkImagesOfSecondStage(graph, layers, actual, folder);
  if (declared == actual) return;

  std::optional<baked::Tracer> tracer;
  try {
    tracer.emplace(graph, inferValues(graph, declared, folder), inferValues(graph, actual, folder));
  } catch (const std::exception& error) {
    logDebug(text("the declared and the given shapes cannot be compared: ", error.what()));
    return;
  }
  for (const Node& node : graph.nodes) {
    withContext([&] { return describeLayers(layers, node.layers, node.op.name()); },
                [&] { tracer->visit(node); });
  }
}

}  // namespace saker
