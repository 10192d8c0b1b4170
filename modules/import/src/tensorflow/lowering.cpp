// Keeps track of the order of axes while TensorFlow's ops are translated.
#include "tensorflow/lowering.hpp"

#include <algorithm>

#include "core/limits.hpp"
#include "graph/ops/views.hpp"

namespace saker::tensorflow {

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

bool isChannelsFirst(const NodeDef& node) {
  const std::string format = node.attributes.word("data_format", "NHWC");
  if (isOneOf(format, {"NCHW", "NCDHW"})) return true;
  require(isOneOf(format, {"NHWC", "NDHWC"}), "the data_format ", format, " is unsupported");
  return false;
}

ValueId Translator::reordered(ValueId value, const Ints& permutation) {
  const HostTensor known = constantOf(value);
  if (!known) return transpose(value, permutation);
  require(known.rank() == rankOf(permutation), "expected a tensor of ", permutation.size(),
          " axes, found ", known.shape());
  const auto [entry, isNew] = reorderedConstants_.try_emplace({value, permutation});
  if (isNew) entry->second = constant(known.transposed(permutation));
  return entry->second;
}

ValueId Translator::asIndices(ValueId value) {
  require(isInteger(type(value)), "expected integers, found ", type(value));
  if (const HostTensor known = constantOf(value)) return ints(known.toInts());
  return cast(rank(value) == 1 ? value : reshape(value, {-1}), DType::Int64);
}

ValueId Translator::element(ValueId list, int64_t index) {
  const HostTensor known = constantOf(list);
  if (!known) return slice(list, 0, index, index + 1);
  require(index < known.count(), "expected over ", index, " values, found ", known.count());
  return ints({known.toInts()[index]});
}

ValueId Translator::joined(const Values& lists) {
  Ints all;
  for (const ValueId list : lists) {
    const HostTensor known = constantOf(list);
    if (!known) return concat(lists, 0);
    for (const int64_t number : known.toInts()) all.push_back(number);
  }
  return ints(all);
}

ValueId Translator::plain(Operand operand) {
  if (!operand.moved) return operand.value;
  return reordered(operand.value, toChannelsLast(rank(operand.value)));
}

ValueId Translator::moved(Operand operand) {
  if (operand.moved) return operand.value;
  return reordered(operand.value, toChannelsFirst(rank(operand.value)));
}

Operand Translator::fresh(ValueId value) {
  const bool isImage = !channelsFirstGraph_ && info(value).shape && isImageRank(rank(value));
  return isImage ? Operand{moved({value}), true} : Operand{value};
}

// The axes from 1 up to a cut change places with those after it. With the cut at 1, none move.
ValueId Translator::withAxesSwapped(ValueId value, int64_t cutOfImage) {
  if (channelsFirstGraph_) return value;
  const ValueId all = knownToBe(sizes(value), {kUnknown});
  const ValueId isImage =
      withNumber(Function::Equal, withNumber(Function::Quotient, sizes(all), 2), 2);
  const ValueId cut = apply(Function::Where, {isImage, ints({cutOfImage}), ints({1})});
  const ValueId batch = slice(all, 0, 0, 1);
  const ValueId before = add(ops::Slice{}, {all, ints({1}), cut});
  const ValueId after = add(ops::Slice{}, {all, cut, ints({INT64_MAX})});
  Values counts;
  for (const ValueId part : {batch, before, after}) {
    counts.push_back(reduce(ops::Reduce::Kind::Product, part, {0}));
  }
  const ops::Reshape exactly{.allowZero = true};
  const ValueId swapped = transpose(add(exactly, {value, concat(counts, 0)}), {0, 2, 1});
  return add(exactly, {swapped, concat({batch, after, before}, 0)});
}

int Translator::heldAxis(Operand operand, int64_t axis) const {
  // A value whose rank is open is in TensorFlow's order.
  if (!info(operand.value).shape && axis >= -limits::kAxes && axis < limits::kAxes) {
    return static_cast<int>(axis);
  }
  const int axes = rank(operand.value);
  const int given = normalizeAxis(axis, axes);
  return operand.moved ? static_cast<int>(toChannelsLast(axes)[given]) : given;
}

Ints Translator::heldAxes(Operand operand, const Ints& axes) const {
  Ints held;
  for (const int64_t axis : axes) held.push_back(heldAxis(operand, axis));
  return held;
}

Operand Translator::squeezed(Operand operand, const Ints& axes) {
  return axes.empty() ? operand : fresh(squeeze(plain(operand), axes));
}

bool Translator::align(const Operands& operands, Values& values) {
  int widest = 0;
  if (std::ranges::any_of(operands, &Operand::moved)) {
    for (const Operand operand : operands) widest = std::max(widest, rank(operand.value));
  }
  const auto leads = [&](Operand operand) {
    return operand.moved && rank(operand.value) == widest;
  };
  const bool isMoved = std::ranges::any_of(operands, leads);
  for (const Operand operand : operands) {
    if (!isMoved || rank(operand.value) == 0) {
      values.push_back(plain(operand));
    } else if (leads(operand)) {
      values.push_back(operand.value);
    } else {
      const Ints added = axisRange(0, widest - rank(operand.value));
      values.push_back(moved({unsqueeze(plain(operand), added)}));
    }
  }
  return isMoved;
}

Operand Call::input(size_t index) const {
  require(index < inputs.size(), "expected ", index + 1, " inputs, found ", inputs.size());
  return inputs[index];
}

HostTensor Call::constant(size_t index) const {
  HostTensor known = build.constantOf(plain(index));
  require(static_cast<bool>(known), "expected a constant as input ", index, ", found '",
          node.inputs[index].node, "'");
  return known;
}

int64_t Call::integer(size_t index) const { return castValue<int64_t>(constant(index).toScalar()); }

ValueId Call::image(size_t index) const {
  return isChannelsFirst(node) ? plain(index) : build.moved(input(index));
}

const OpKind* findOpKind(std::string_view op) {
  for (const std::span<const OpKind> kinds :
       {arrayOps(), fusedOps(), imageOps(), mathOps(), recurrentOps()}) {
    const auto found = std::ranges::find(kinds, op, &OpKind::op);
    if (found != kinds.end()) return &*found;
  }
  return nullptr;
}

}  // namespace saker::tensorflow
