// Follows counted sizes through the shape arithmetic that exporters write.
#include "rules/counted.hpp"

#include <algorithm>

#include "graph/ops/control.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/selection.hpp"
#include "graph/ops/views.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

constexpr int64_t kLongestList = 16;
// Shapes are worked out in a few steps. This bounds the search where a graph goes on and on.
constexpr int kMostVisits = 256;

Sizes fixedSizes(const Ints& numbers) {
  Sizes sizes;
  for (const int64_t number : numbers) sizes.push_back({number});
  return sizes;
}

bool isSize(const Size& size) { return !size.isCounted() || (size.factor > 0 && size.offset == 0); }

// One function of amounts, where the result is an amount whatever the count is.
std::optional<Size> applied(Function function, const Sizes& operands) {
  if (function == Function::Where) {
    if (operands[0].isCounted()) return {};
    return operands[operands[0].factor != 0 ? 1 : 2];
  }
  if (operands.size() != 2) return {};
  Size size = operands[operands[1].isCounted() ? 1 : 0];
  const Size other = operands[operands[1].isCounted() ? 0 : 1];
  const auto isSmall = [](const Size& s) {
    return std::ranges::all_of(std::array{s.factor, s.offset},
                               [](int64_t n) { return n > INT32_MIN && n < INT32_MAX; });
  };
  if (other.isCounted() || !isSmall(size) || !isSmall(other)) return {};
  if (function == Function::Equal && (!size.isCounted() || (isSize(size) && other.factor < 0))) {
    return Size{size == other ? 1 : 0};
  }
  int64_t& fixedPart = size.isCounted() ? size.offset : size.factor;
  if (function == Function::Add) {
    fixedPart += other.factor;
  } else if (function == Function::Sub && operands[1].isCounted()) {
    size.factor = -size.factor;
    size.offset = other.factor - size.offset;
  } else if (function == Function::Sub) {
    fixedPart -= other.factor;
  } else if (function == Function::Mul && (!size.isCounted() || other.factor != 0)) {
    size.factor *= other.factor;
    size.offset *= other.factor;
  } else {
    return {};
  }
  return isSmall(size) ? std::optional(size) : std::nullopt;
}

class SizeReader {
 public:
  explicit SizeReader(const Rewrite& at) : at_(at) {}

  std::optional<Sizes> read(ValueId value) {
    const DType type = at_.type(value);
    if (++visits_ > kMostVisits || (type != DType::Int64 && type != DType::Bool) ||
        !at_.isStatic(value) || lengthOf(value) > kLongestList) {
      return {};
    }
    if (const HostTensor constant = at_.constantOf(value)) {
      return fixedSizes(constant.converted(DType::Int64).toInts());
    }
    const Node* node = at_.producer(value);
    if (node == nullptr) return {};
    if (isReshapeOp(node->op)) return read(node->inputs[0]);
    if (at_.rank(value) > 1) {
      // PyTorch turns the list of a padding on its side.
      const bool isOneLine = std::ranges::max(at_.shape(value)) == lengthOf(value);
      return isOneLine && node->op.is<ops::Transpose>() ? read(node->inputs[0]) : std::nullopt;
    }
    if (node->inputs.empty()) return {};
    if (!node->op.is<ops::ShapeOf>() &&
        (!at_.hasRank(node->input(0)) || at_.rank(node->input(0)) > 1))
      return {};
    if (node->op.is<ops::ShapeOf>()) return ofShape(*node);
    if (node->op.is<ops::Slice>() || node->op.is<ops::Gather>()) return picked(*node);
    if (node->op.is<ops::Concat>()) return joined(*node);
    if (node->op.is<ops::Reduce>()) return product(*node);
    const Instruction* instruction = soleInstruction(node);
    return instruction != nullptr ? computed(*node, instruction->function) : std::nullopt;
  }

 private:
  int64_t lengthOf(ValueId value) const { return elementCount(at_.shape(value)); }

  std::optional<Sizes> ofShape(const Node& node) const {
    const std::optional<Padded> padded = paddedOf(at_, node.inputs[0]);
    if (!padded) return {};
    const Ints axes = identityPermutation(at_.rank(node.inputs[0]));
    Sizes sizes;
    for (const int64_t axis : node.op.get<ops::ShapeOf>().select(axes)) {
      sizes.push_back(padded->shape[axis]);
    }
    return sizes;
  }

  std::optional<Sizes> picked(const Node& node) {
    const std::optional<Sizes> all = read(node.inputs[0]);
    const auto positions =
        all ? pickedPositions(at_.graph(), node, std::ssize(*all)) : std::nullopt;
    if (!positions) return {};
    Sizes sizes;
    for (const int64_t position : *positions) sizes.push_back((*all)[position]);
    return sizes;
  }

  std::optional<Sizes> joined(const Node& node) {
    Sizes sizes;
    for (const ValueId input : node.inputs) {
      const std::optional<Sizes> part = read(input);
      if (!part) return {};
      sizes.insert(sizes.end(), part->begin(), part->end());
    }
    return sizes;
  }

  std::optional<Sizes> product(const Node& node) {
    if (node.op.get<ops::Reduce>().kind != ops::Reduce::Kind::Product) return {};
    const std::optional<Sizes> factors = read(node.inputs[0]);
    if (!factors) return {};
    std::optional<Size> result = Size{1};
    for (const Size& factor : *factors) {
      if (result) result = applied(Function::Mul, {*result, factor});
    }
    return result ? std::optional(Sizes{*result}) : std::nullopt;
  }

  std::optional<Sizes> computed(const Node& node, Function function) {
    std::vector<Sizes> operands(lengthOf(node.outputs[0]));  // by element
    for (const ValueId input : node.inputs) {
      const std::optional<Sizes> list = read(input);
      if (!list) return {};
      for (size_t i = 0; i < operands.size(); ++i) operands[i].push_back((*list)[i % list->size()]);
    }
    Sizes sizes;
    for (const Sizes& each : operands) {
      const std::optional<Size> size = applied(function, each);
      if (!size) return {};
      sizes.push_back(*size);
    }
    return sizes;
  }

  const Rewrite& at_;
  int visits_ = 0;
};

bool isSelection(const Node* node) {
  return node != nullptr && (node->op.is<ops::NonZero>() || node->op.is<ops::NonMaxSuppression>());
}

}  // namespace

void Prefix::infer(Inference& io) const {
  Shape shape = io.shape(0);
  shape[axis] = kUnknown;
  io.setShape(0, std::move(shape));
}

std::optional<int> Padded::countedAxis() const {
  const auto found = std::ranges::find_if(shape, &Size::isCounted);
  return found != shape.end() ? std::optional(static_cast<int>(found - shape.begin()))
                              : std::nullopt;
}

std::optional<Padded> paddedOf(const Rewrite& at, ValueId value) {
  if (value == kNoValue) return {};
  if (at.isStatic(value)) return Padded{value, fixedSizes(at.shape(value))};
  const Node* node = at.producer<Prefix>(value);
  if (node == nullptr) return {};
  const auto [axis, factor] = node->op.get<Prefix>();
  Padded padded{node->inputs[0], fixedSizes(at.shape(node->inputs[0]))};
  padded.shape[axis] = {factor, node->inputs[1], padded.shape[axis].factor / factor};
  return padded;
}

ValueId unpadded(Rewrite& at, const Padded& padded) {
  const std::optional<int> axis = padded.countedAxis();
  if (!axis) return padded.data;
  const Size& size = padded.shape[*axis];
  return at.add(Prefix{*axis, size.factor}, {padded.data, size.count});
}

Shape capacityOf(const Sizes& shape) {
  Shape capacity;
  for (const Size& size : shape) capacity.push_back(size.most());
  return capacity;
}

std::optional<Sizes> sizesIn(const Rewrite& at, ValueId value) {
  const std::optional<Sizes> amounts =
      at.hasRank(value) && at.rank(value) <= 1 ? amountsIn(at, value) : std::nullopt;
  return amounts && std::ranges::all_of(*amounts, isSize) ? amounts : std::nullopt;
}

std::optional<Sizes> amountsIn(const Rewrite& at, ValueId value) {
  return SizeReader(at).read(value);
}

ValueId valueOf(Rewrite& at, const Size& size) {
  return size.factor == 1 ? size.count
                          : at.apply(Function::Mul, {size.count, at.ints({size.factor})});
}

const Node* selectionBehind(const Rewrite& at, ValueId value) {
  const Node* node = at.producer(value);
  while (node != nullptr && isViewOp(node->op)) {
    value = node->inputs[0];
    node = at.producer(value);
  }
  return isSelection(node) && node->outputs[0] == value ? node : nullptr;
}

// On the CPU a count costs nothing to read, and padding would cost its share of the work.
Values beginPrefix(Rewrite& at) {
  if (at.compilation.gpu == nullptr || !at.node.op.is<ops::Slice>()) return {};
  const Node* selection = at.producer(at.input(0));
  if (!isSelection(selection) || selection->outputs != Values{at.input(0), at.input(2)}) return {};
  const int axis = selection->op.is<ops::NonZero>() ? 1 : 0;
  const auto is = [&](size_t input, int64_t number) {
    return uniformValue(at.constantOf(at.input(input))) == static_cast<double>(number);
  };
  if (!is(1, 0) || !is(3, axis) || !is(4, 1) || !at.isStatic(at.input(0)) ||
      elementCount(at.shape(at.input(0))) == 0) {
    return {};
  }
  return {at.add(Prefix{axis}, selection->outputs)};
}

Values prefixAsSlice(Rewrite& at) {
  const auto* prefix = at.node.op.as<Prefix>();
  if (prefix == nullptr) return {};
  const ValueId end = valueOf(at, {prefix->factor, at.input(1)});
  return {at.add(ops::Slice{}, {at.input(0), at.ints({0}), end, at.ints({prefix->axis})})};
}

// Exporters put `If (no boxes) nothing else ...` before ops that some runtimes refuse on empty
// tensors. Where the other branch gives nothing too, it serves for both.
Values dropGuardAgainstEmpty(Rewrite& at) {
  const auto* choice = at.node.op.as<ops::If>();
  const Values compared = choice ? operandsOf(at, at.input(0), Function::Equal) : Values{};
  if (compared.empty() || uniformValue(at.constantOf(compared[1])) != 0) return {};
  const std::optional<Sizes> tested = sizesIn(at, compared[0]);
  if (!tested || tested->size() != 1 || !tested->front().isCounted()) return {};

  std::vector<TensorInfo> whenEmpty;
  for (size_t i = 1; i < at.node.inputs.size(); ++i) {
    TensorInfo& info = whenEmpty.emplace_back(at.info(at.input(i)));
    const std::optional<Padded> padded = paddedOf(at, at.input(i));
    const std::optional<int> axis = padded ? padded->countedAxis() : std::nullopt;
    if (!axis || padded->shape[*axis].count != tested->front().count) continue;
    Shape shape = capacityOf(padded->shape);
    shape[*axis] = 0;
    info = TensorInfo::of(HostTensor(info.type, shape));
  }
  const std::optional<Graph> taken = foldedWith(at, *choice->thenBranch, whenEmpty);
  const std::optional<Graph> other = foldedWith(at, *choice->elseBranch, whenEmpty);
  if (!taken || !other) return {};
  for (size_t i = 0; i < at.node.outputs.size(); ++i) {
    const HostTensor& first = taken->info(taken->outputs[i].value).constant;
    const HostTensor& second = other->info(other->outputs[i].value).constant;
    if (!first || !second || first.count() != 0 || first.shape() != second.shape()) return {};
  }
  Values inputs = at.node.inputs;
  inputs[0] = at.scalar(DType::Bool, 0);
  return at.addMany(at.node.op, inputs, at.node.outputs.size());
}

}  // namespace saker::rules
