// Recognises the Loop that pastes masks into pictures, by what its body computes. The body is run
// on symbols: integers become sums of named terms, and a picture becomes the history of each of its
// two axes. How the exporter spelled out shapes and bounds then no longer shows.
#include <algorithm>
#include <set>
#include <variant>

#include "graph/ops/control.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/spatial.hpp"
#include "graph/ops/two_stage.hpp"
#include "graph/ops/views.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

constexpr size_t kMostNodes = 512;
constexpr size_t kLongestPastedList = 16;
// Names hold those that they are made from, so they could grow without bound.
constexpr size_t kLongestName = 4096;

// A sum of multiples of named integers, which wraps as Int64 does. The name "" stands for 1.
class Term {
 public:
  Term(int64_t number) { add("", number); }  // NOLINT(google-explicit-constructor)
  static Term named(const std::string& name) { return Term(0).add(name, 1); }

  Term operator+(const Term& other) const { return plus(other, 1); }
  Term operator-(const Term& other) const { return plus(other, UINT64_MAX); }
  bool operator==(const Term&) const = default;

  std::optional<int64_t> number() const {
    if (multiples_.size() > multiples_.count("")) return {};
    return multiples_.empty() ? 0 : static_cast<int64_t>(multiples_.begin()->second);
  }
  std::string spelled() const {
    std::string out = "(";
    for (const auto& [name, multiple] : multiples_) out += text("+", multiple, name);
    return out + ")";
  }

 private:
  Term& add(const std::string& name, uint64_t multiple) {
    if ((multiples_[name] += multiple) == 0) multiples_.erase(name);
    return *this;
  }
  Term plus(const Term& other, uint64_t times) const {
    Term sum = *this;
    for (const auto& [name, multiple] : other.multiples_) sum.add(name, multiple * times);
    return sum;
  }

  std::map<std::string, uint64_t> multiples_;
};
using Terms = std::vector<Term>;

Term extreme(bool largest, const Terms& terms) {
  std::set<std::string> sorted;
  for (const Term& term : terms) sorted.insert(term.spelled());
  std::string name = largest ? "max[" : "min[";
  for (const std::string& each : sorted) name += each;
  return Term::named(name + "]");
}

// What has been done to a mask along one axis. Steps along different axes commute.
struct Side {
  std::string history;
  Term size;

  Side resized(const Term& to) const { return {history + "resize" + to.spelled(), to}; }
  Side sliced(const Term& start, const Term& end) const {
    return start == 0 && end == INT64_MAX ? *this : after("slice", start, end);
  }
  Side padded(const Term& before, const Term& behind) const { return after("pad", before, behind); }

 private:
  Side after(const char* step, const Term& first, const Term& second) const {
    const std::string longer = history + step + first.spelled() + second.spelled();
    return {longer, Term::named("size[" + longer + "]")};
  }
};

// Along a side of `length`, for a box from `low` to `high`. Wherever the box lies, and if it is
// inverted too, this leaves the resized mask on the box's pixels and zeros on all others.
std::string pastingHistory(const Term& low, const Term& high, int64_t length) {
  const Term from = extreme(true, {low, 0});
  const Term to = extreme(false, {high + 1, length});
  return Side{"", 0}
      .resized(extreme(true, {high - low + 1, 1}))
      .sliced(from - low, to - low)
      .padded(from, Term(length) - to)
      .sliced(0, length)
      .history;
}

Term corner(int index) { return Term::named(text("corner", index)); }

// The symbols. A list of integers is Terms.
struct Trip {};
struct Earlier {};  // the pictures so far
struct Outer {
  ValueId value;
};
struct Zeros {
  Terms shape;
};
struct Picture {
  int leadingOnes;  // axes before the two sides
  std::array<Side, 2> sides;

  Terms shape() const {
    Terms sizes(leadingOnes, 1);
    sizes.insert(sizes.end(), {sides[0].size, sides[1].size});
    return sizes;
  }
};
struct Appended {
  Picture picture;
};
using Symbol = std::variant<std::monostate, Terms, Trip, Earlier, Outer, Zeros, Picture, Appended>;

class SymbolicTrip {
 public:
  // The body has the loop's carried value as its input 2.
  SymbolicTrip(const Graph& body, const Node& loop) : body_(body), symbols_(body.values.size()) {
    for (size_t value = 0; value < symbols_.size(); ++value) {
      const HostTensor& constant = body.values[value].constant;
      if (constant && isList(static_cast<ValueId>(value))) {
        const Ints numbers = constant.converted(DType::Int64).toInts();
        symbols_[value] = Terms(numbers.begin(), numbers.end());
      }
    }
    symbols_[body.inputs[0].value] = Trip{};
    symbols_[body.inputs[2].value] = Earlier{};
    for (size_t i = 3; i < body.inputs.size(); ++i) {
      Symbol& symbol = symbols_[body.inputs[i].value];
      if (symbol.index() == 0) symbol = Outer{loop.inputs[i]};
    }
  }

  // The picture that a trip appends, if it does nothing else.
  std::optional<Picture> run() {
    for (const Node& node : body_.nodes) {
      if (node.outputs.size() != 1) return {};
      const Symbol& result = symbols_[node.outputs[0]] = evaluate(node);
      if (!isSound(result, node.outputs[0])) return {};
    }
    const auto* result = std::get_if<Appended>(&symbols_[body_.outputs[1].value]);
    return result != nullptr ? std::optional(result->picture) : std::nullopt;
  }

  ValueId masks = kNoValue;  // of the outer graph
  ValueId boxes = kNoValue;

 private:
  bool isList(ValueId value) const {
    const TensorInfo& info = body_.info(value);
    return (info.type == DType::Int64 || info.type == DType::Bool) && info.isStatic() &&
           info.shape->size() <= 1 && elementCount(*info.shape) <= int64_t{kLongestPastedList};
  }

  bool isSound(const Symbol& symbol, ValueId value) const {
    const auto isShort = [](const Term& term) { return term.spelled().size() <= kLongestName; };
    if (const auto* terms = std::get_if<Terms>(&symbol)) {
      return isList(value) && std::ranges::all_of(*terms, isShort);
    }
    const auto* picture = std::get_if<Picture>(&symbol);
    return picture != nullptr ? std::ranges::all_of(picture->shape(), isShort)
                              : symbol.index() != 0;
  }

  template <class T>
  const T* input(const Node& node, size_t index) const {
    return node.input(index) != kNoValue ? std::get_if<T>(&symbols_[node.inputs[index]]) : nullptr;
  }
  HostTensor constant(const Node& node, size_t index) const {
    return node.input(index) != kNoValue ? body_.info(node.inputs[index]).constant : HostTensor();
  }
  bool isList(const Node& node, size_t index, const Terms& expected) const {
    const auto* terms = input<Terms>(node, index);
    return terms != nullptr && *terms == expected;
  }

  Symbol evaluate(const Node& node) {
    if (node.op.is<ops::Concat>()) return joined(node);
    if (node.op.is<ops::Elementwise>()) return computed(node);
    if (const auto* outer = input<Outer>(node, 0)) return ofThisTrip(node, outer->value);
    if (const auto* picture = input<Picture>(node, 0)) return fromPicture(node, *picture);
    if (const auto* terms = input<Terms>(node, 0)) return fromList(node, *terms);
    const HostTensor filler = constant(node, 0);
    const auto* shape = input<Terms>(node, 1);
    const bool isZeros =
        node.op.is<ops::Expand>() && uniformValue(filler) == 0 && filler.rank() == 0;
    return isZeros && shape != nullptr ? Symbol(Zeros{*shape}) : Symbol();
  }

  Symbol ofThisTrip(const Node& node, ValueId outer) {
    const auto* gather = node.op.as<ops::Gather>();
    const TensorInfo& info = body_.info(node.inputs[0]);
    if (!gather || gather->axis != 0 || !input<Trip>(node, 1) || !info.shape) return {};
    const Shape& shape = *info.shape;
    const bool areBoxes = info.type == DType::Int64;
    ValueId& source = areBoxes ? boxes : masks;
    if (source != kNoValue && source != outer) return {};
    source = outer;
    if (areBoxes) {
      const bool fits = shape.size() == 2 && shape[1] == 4;
      return fits ? Symbol(Terms{corner(0), corner(1), corner(2), corner(3)}) : Symbol();
    }
    const int rank = rankOf(shape);
    if (rank < 3 || elementCount(shape, 1, rank - 2) != 1) return {};
    const auto side = [&](int axis) {
      return Side{"", shape[axis] != kUnknown ? shape[axis] : maskSize(axis + 2 - rank)};
    };
    return Picture{rank - 3, {side(rank - 2), side(rank - 1)}};
  }

  static Term maskSize(int side) { return Term::named(text("mask", side)); }

  Symbol fromList(const Node& node, const Terms& list) const {
    if (isReshapeOp(node.op)) return list;
    if (const auto* reduce = node.op.as<ops::Reduce>(); reduce != nullptr && !list.empty()) {
      const bool largest = reduce->kind == ops::Reduce::Kind::Max;
      if (largest || reduce->kind == ops::Reduce::Kind::Min) return Terms{extreme(largest, list)};
    }
    const std::optional<Ints> positions = pickedPositions(body_, node, std::ssize(list));
    if (!positions) return {};
    Terms picked;
    for (const int64_t position : *positions) picked.push_back(list[position]);
    return picked;
  }

  static std::optional<Term> applied(Function function, const Terms& operands) {
    const Term& first = operands.front();
    const Term& last = operands.back();
    if (function == Function::Add) return first + last;
    if (function == Function::Sub) return first - last;
    if (function == Function::Max || function == Function::Min) {
      return extreme(function == Function::Max, operands);
    }
    if (function == Function::Where && first.number()) return first == 0 ? last : operands[1];
    const bool isSize = first.number() >= 0 || first == maskSize(0) || first == maskSize(1);
    if (function == Function::Equal && isSize && last.number() && last.number() < 0) return 0;
    return {};
  }

  Symbol computed(const Node& node) const {
    const Instruction* instruction = soleInstruction(&node);
    if (instruction == nullptr || !isList(node.outputs[0])) return {};
    Terms results;
    for (int64_t i = 0; i < elementCount(*body_.info(node.outputs[0]).shape); ++i) {
      Terms operands;
      for (size_t k = 0; k < node.inputs.size(); ++k) {
        const auto* list = input<Terms>(node, k);
        if (list == nullptr) return {};
        operands.push_back((*list)[i % list->size()]);
      }
      const std::optional<Term> result = applied(instruction->function, operands);
      if (!result) return {};
      results.push_back(*result);
    }
    return results;
  }

  Symbol fromPicture(const Node& node, Picture picture) const {
    const Op& op = node.op;
    if (const auto* shapeOf = op.as<ops::ShapeOf>()) {
      Terms sizes;
      for (const int64_t axis : shapeOf->select(identityPermutation(picture.leadingOnes + 2))) {
        sizes.push_back(picture.shape()[axis]);
      }
      return sizes;
    }
    if (op.is<ops::Slice>()) return sliced(node, picture);
    if (op.is<ops::Resize>()) return resized(node, picture);
    if (const auto* shape = input<Terms>(node, 1); shape != nullptr && op.is<ops::Expand>()) {
      if (std::ssize(*shape) < picture.leadingOnes + 2) return {};
      picture.leadingOnes = static_cast<int>(shape->size()) - 2;
      return picture.shape() == *shape ? Symbol(picture) : Symbol();
    }
    if (!isList(node, 1, {0})) return {};
    const auto* gather = op.as<ops::Gather>();
    const bool picksFirst =
        gather && gather->axis == 0 && body_.info(node.inputs[1]).shape->empty();
    if (!op.is<ops::Unsqueeze>() && !picksFirst && !op.is<ops::Squeeze>()) return {};
    picture.leadingOnes += op.is<ops::Unsqueeze>() ? 1 : -1;
    return picture.leadingOnes >= 0 ? Symbol(picture) : Symbol();
  }

  Symbol resized(const Node& node, Picture picture) const {
    const auto& given = node.op.get<ops::Resize>();
    const ops::Resize linear{.mode = ops::Resize::Mode::Linear,
                             .rounding = given.rounding,
                             .cubicCoefficient = given.cubicCoefficient};
    const auto* sizes = input<Terms>(node, 3);
    if (given.fields() != linear.fields() || sizes == nullptr || sizes->size() < 2) return {};
    for (const int side : {0, 1}) {
      picture.sides[side] = picture.sides[side].resized((*sizes)[sizes->size() - 2 + side]);
    }
    return picture.shape() == *sizes ? Symbol(picture) : Symbol();
  }

  Symbol sliced(const Node& node, Picture picture) const {
    const auto* starts = input<Terms>(node, 1);
    const auto* ends = input<Terms>(node, 2);
    const HostTensor axes = constant(node, 3);
    if (!starts || !ends || !axes || std::ssize(*starts) != axes.count() ||
        ends->size() != starts->size() ||
        (node.input(4) != kNoValue && !isList(node, 4, Terms(starts->size(), 1)))) {
      return {};
    }
    for (size_t i = 0; i < starts->size(); ++i) {
      const int side =
          normalizeAxis(axes.toInts()[i], picture.leadingOnes + 2) - picture.leadingOnes;
      if (side < 0) return {};
      picture.sides[side] = picture.sides[side].sliced((*starts)[i], (*ends)[i]);
    }
    return picture;
  }

  Symbol joined(const Node& node) const {
    const int64_t axis = node.op.get<ops::Concat>().axis;
    if (const auto* picture = input<Picture>(node, 1)) {
      if (node.inputs.size() == 3) return betweenZeros(node, *picture, axis);
      const bool appends = node.inputs.size() == 2 && input<Earlier>(node, 0) != nullptr &&
                           axis == 0 && picture->leadingOnes == 1;
      return appends ? Symbol(Appended{*picture}) : Symbol();
    }
    Terms all;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto* part = input<Terms>(node, i);
      if (part == nullptr) return {};
      all.insert(all.end(), part->begin(), part->end());
    }
    return all;
  }

  Symbol betweenZeros(const Node& node, Picture picture, int64_t axis) const {
    if (picture.leadingOnes != 0) return {};
    const int side = normalizeAxis(axis, 2);
    Terms amounts;
    for (const size_t index : {0, 2}) {
      const auto* zeros = input<Zeros>(node, index);
      if (zeros == nullptr || zeros->shape.size() != 2 ||
          zeros->shape[1 - side] != picture.sides[1 - side].size) {
        return {};
      }
      amounts.push_back(zeros->shape[side]);
    }
    picture.sides[side] = picture.sides[side].padded(amounts[0], amounts[1]);
    return picture;
  }

  const Graph& body_;
  std::vector<Symbol> symbols_;  // by the body's value
};

// Whether `count` is the first size of `tensor`.
bool countsRowsOf(const Rewrite& at, ValueId count, ValueId tensor) {
  if (const HostTensor known = at.constantOf(count)) {
    return at.shape(tensor)[0] != kUnknown && known.toInts() == Ints{at.shape(tensor)[0]};
  }
  const Node* node = at.producer(count);
  if (node == nullptr) return false;
  if (isReshapeOp(node->op)) return countsRowsOf(at, node->inputs[0], tensor);
  const Node* shapeOf =
      node->op.is<ops::ShapeOf>() ? node : at.producer<ops::ShapeOf>(node->input(0));
  if (shapeOf == nullptr || shapeOf->inputs[0] != tensor) return false;
  const Ints axes = shapeOf->op.get<ops::ShapeOf>().select(identityPermutation(at.rank(tensor)));
  if (node == shapeOf) return axes == Ints{0};
  const std::optional<Ints> picked = pickedPositions(at.graph(), *node, rankOf(axes));
  return picked && permuted(axes, *picked) == Ints{0};
}

bool neverStopsEarly(const Rewrite& at, const Graph& body) {
  if (at.input(1) == kNoValue) return true;
  const ValueId goesOn = body.outputs[0].value;
  return uniformValue(at.constantOf(at.input(1))) == 1 &&
         (goesOn == body.inputs[1].value || uniformValue(body.info(goesOn).constant) == 1);
}

}  // namespace

Values fuseMaskPasting(Rewrite& at) {
  const auto* loop = at.node.op.as<ops::Loop>();
  if (loop == nullptr || loop->carried != 1 || loop->body->outputs.size() != 2 ||
      loop->body->nodes.size() > kMostNodes || at.input(0) == kNoValue) {
    return {};
  }
  const ValueId start = at.input(2);
  if (!at.isStatic(start) || at.rank(start) != 3 || at.shape(start)[0] != 0 ||
      at.type(start) != DType::Float32) {
    return {};
  }
  std::vector<TensorInfo> staying;
  for (size_t i = 3; i < at.node.inputs.size(); ++i) staying.push_back(at.info(at.input(i)));
  const std::optional<Graph> body = foldedWith(at, *loop->body, staying);
  if (!body || !neverStopsEarly(at, *body)) return {};

  const ops::PasteMasks paste{at.shape(start)[1], at.shape(start)[2]};
  SymbolicTrip trip(*body, at.node);
  const std::optional<Picture> picture = trip.run();
  if (!picture || picture->sides[0].history != pastingHistory(corner(1), corner(3), paste.height) ||
      picture->sides[1].history != pastingHistory(corner(0), corner(2), paste.width) ||
      !countsRowsOf(at, at.input(0), trip.masks)) {
    return {};
  }
  ValueId masks = trip.masks;
  while (at.rank(masks) > 3) masks = at.add(ops::Squeeze{}, {masks, at.ints({1})});
  return {at.add(paste, {masks, trip.boxes})};
}

}  // namespace saker::rules
