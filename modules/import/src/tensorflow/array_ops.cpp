// TensorFlow's ops that make, reshape, cut and join tensors.
#include <algorithm>

#include "core/limits.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"
#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

Operands identity(const Call& call) { return {call.input(0)}; }
Operands identities(const Call& call) { return call.inputs; }

Operands constant(const Call& call) {
  require(static_cast<bool>(call.node.value), "expected a tensor of numbers");
  return {{call.build.constant(call.node.value)}};
}

Operands asSizeType(const Call& call, ValueId value) {
  return {{call.build.cast(value, typeAttribute(call.node, "out_type", DType::Int32))}};
}

Operands shape(const Call& call) {
  return asSizeType(call, call.build.knownToBe(call.build.sizes(call.plain(0)), {kUnknown}));
}

Operands size(const Call& call) {
  Translator& build = call.build;
  return asSizeType(call, build.reshape(build.sizes(build.reshape(call.plain(0), {-1})), {}));
}

Operands rank(const Call& call) {
  return {{call.build.scalar(DType::Int32, call.build.rank(call.input(0).value))}};
}

Operands range(const Call& call) {
  return {{call.build.add(ops::Range{}, {call.plain(0), call.plain(1), call.plain(2)})}};
}

Operands expanded(const Call& call, ValueId value, ValueId sizes) {
  return {call.build.fresh(call.build.add(ops::Expand{}, {value, sizes}))};
}
Operands fill(const Call& call) { return expanded(call, call.plain(1), call.indices(0)); }
Operands broadcastTo(const Call& call) { return expanded(call, call.plain(0), call.indices(1)); }

template <int kValue>
Operands filledLike(const Call& call) {
  const ValueId like = call.plain(0);
  return expanded(call, call.build.scalar(call.build.type(like), kValue), call.build.sizes(like));
}

Operands reshape(const Call& call) {
  Translator& build = call.build;
  const ValueId data = call.plain(0);
  const ValueId sizes = call.indices(1);
  const ValueId result = build.add(ops::Reshape{}, {data, sizes});
  if (const int64_t axes = build.shape(sizes)[0]; axes != kUnknown && axes <= limits::kAxes) {
    Shape shape =
        build.constantOf(sizes) ? build.constantOf(sizes).toInts() : Shape(axes, kUnknown);
    for (int64_t& size : shape) size = size > 0 ? size : kUnknown;
    build.knownToBe(result, shape);
  }
  return {build.fresh(result)};
}

Operands flatten(const Call& call) {
  return {{call.build.knownToBe(call.build.add(ops::Flatten{}, {call.plain(0)}),
                                {kUnknown, kUnknown})}};
}

Operands expandDims(const Call& call) {
  return {call.build.fresh(call.build.unsqueeze(call.plain(0), {call.integer(1)}))};
}

Operands squeeze(const Call& call) {
  const Ints axes = call.attributes.integers("squeeze_dims");
  if (!axes.empty()) return {call.build.squeezed(call.input(0), axes)};
  return {call.build.fresh(call.build.add(ops::Squeeze{}, {call.plain(0)}))};
}

// Between NHWC and NCHW, only the note changes.
Operands transpose(const Call& call) {
  Translator& build = call.build;
  const Operand input = call.input(0);
  const int axes = build.rank(input.value);
  const Ints order = ops::Transpose{call.constant(1).toInts()}.permutationFor(axes);
  if (input.moved && order == toChannelsFirst(axes)) return {{input.value, false}};
  if (!input.moved && isImageRank(axes) && order == toChannelsLast(axes)) {
    return {{input.value, true}};
  }
  const ValueId result = build.reordered(build.plain(input), order);
  return {{input.moved ? build.moved({result}) : result, input.moved}};
}

Operands joinAlong(const Call& call, const Operands& parts, int64_t axis) {
  Values values;
  const bool moved = call.build.align(parts, values);
  require(!values.empty(), "expected tensors to join");
  return {{call.build.concat(values, call.build.heldAxis({values[0], moved}, axis)), moved}};
}

Operands concat(const Call& call) {
  const int64_t axis = call.integer(0);
  return joinAlong(call, {call.inputs.begin() + 1, call.inputs.end()}, axis);
}

Operands concatV2(const Call& call) {
  const int64_t axis = call.integer(std::max<size_t>(call.inputs.size(), 2) - 1);
  return joinAlong(call, {call.inputs.begin(), call.inputs.end() - 1}, axis);
}

Operands pack(const Call& call) {
  Translator& build = call.build;
  const auto isKnownIndex = [&](Operand part) {
    const HostTensor known = build.constantOf(part.value);
    return known && known.rank() == 0 && known.type() == DType::Int32;
  };
  // Graphs pack a slice's strides even where all are constants.
  if (std::ranges::all_of(call.inputs, isKnownIndex)) {
    Ints indices;
    for (size_t i = 0; i < call.inputs.size(); ++i) indices.push_back(call.integer(i));
    return {{build.constant(HostTensor::ofInts(indices).converted(DType::Int32))}};
  }
  const int64_t axis = call.attributes.integer("axis", 0);
  Values parts;
  for (const Operand part : call.inputs)
    parts.push_back(build.unsqueeze(build.plain(part), {axis}));
  return {build.fresh(build.concat(parts, axis))};
}

Operands splitAlong(const Call& call, Operand input, int64_t axis, int64_t count, ValueId sizes) {
  constexpr int64_t kMostParts = 1 << 16;
  require(count <= kMostParts, "expected at most ", kMostParts, " parts, found ", count);
  Operands parts;
  const ops::Split op{call.build.heldAxis(input, axis)};
  for (const ValueId part : call.build.addMany(op, {input.value, sizes}, count)) {
    parts.push_back({part, input.moved});
  }
  return parts;
}

Operands split(const Call& call) {
  return splitAlong(call, call.input(1), call.integer(0), call.attributes.count("num_split"),
                    kNoValue);
}

// A size of -1 takes the rest.
Operands splitV(const Call& call) {
  Translator& build = call.build;
  const Operand input = call.input(0);
  const int64_t axis = call.integer(2);
  ValueId sizes = call.indices(1);
  const HostTensor known = build.constantOf(sizes);
  if (!known || std::ranges::count(known.toInts(), -1) > 0) {
    const int held = normalizeAxis(build.heldAxis(input, axis), build.rank(input.value));
    const ValueId given =
        build.reduce(ops::Reduce::Kind::Sum, build.withNumber(Function::Max, sizes, 0), {0});
    const ValueId rest =
        build.apply(Function::Sub, {build.sizes(input.value, held, held + 1), given});
    sizes = build.apply(Function::Where, {build.withNumber(Function::Less, sizes, 0), rest, sizes});
  }
  return splitAlong(call, input, axis, call.attributes.count("num_split"), sizes);
}

Operands unpack(const Call& call) {
  const int64_t axis = call.attributes.integer("axis", 0);
  Operands parts = splitAlong(call, call.input(0), axis, call.attributes.count("num"), kNoValue);
  for (Operand& part : parts) part = call.build.squeezed(part, {axis});
  return parts;
}

ValueId allHeldAxes(Translator& build, Operand operand) {
  return build.ints(build.heldAxes(operand, identityPermutation(build.rank(operand.value))));
}

// A size of -1 goes to the end.
ValueId sliceEnds(Translator& build, ValueId starts, ValueId sizes) {
  if (build.constantOf(starts) && build.constantOf(sizes)) {
    Ints ends = build.constantOf(starts).toInts();
    const Ints counts = build.constantOf(sizes).toInts();
    require(ends.size() == counts.size(), "expected a size for each of ", ends, ", found ", counts);
    for (size_t i = 0; i < ends.size(); ++i) {
      if (counts[i] < 0 || __builtin_add_overflow(ends[i], counts[i], &ends[i]))
        ends[i] = INT64_MAX;
    }
    return build.ints(ends);
  }
  return build.apply(Function::Where,
                     {build.withNumber(Function::Less, sizes, 0), build.ints({INT64_MAX}),
                      build.apply(Function::Add, {starts, sizes})});
}

Operands slice(const Call& call) {
  Translator& build = call.build;
  const Operand input = call.input(0);
  const ValueId starts = call.indices(1);
  return {{build.add(ops::Slice{}, {input.value, starts, sliceEnds(build, starts, call.indices(2)),
                                    allHeldAxes(build, input)}),
           input.moved}};
}

// A StridedSlice's entries, sorted into a slice, axes to take away and axes to add.
struct SliceEntries {
  Values starts;
  Values ends;
  Ints axes;
  Ints steps;
  Ints removed;
  Ints added;
};

SliceEntries sliceEntries(const Call& call) {
  Translator& build = call.build;
  const Ints steps = call.constant(3).toInts();
  require(steps.size() < 32, "expected under 32 entries, found ", steps.size());
  const auto has = [&](const char* mask, size_t entry) {
    return (call.attributes.integer(mask, 0) >> entry & 1) != 0;
  };
  // With an open rank, the axes after an ellipsis count from the end, which new ones cannot.
  const ValueId data = call.input(0).value;
  const bool needsRank = call.attributes.integer("ellipsis_mask", 0) != 0 &&
                         call.attributes.integer("new_axis_mask", 0) != 0;
  int64_t skipped = build.info(data).shape || needsRank ? build.rank(data) : 0;  // by an ellipsis
  for (size_t i = 0; i < steps.size(); ++i) {
    skipped -= has("ellipsis_mask", i) || has("new_axis_mask", i) ? 0 : 1;
  }
  SliceEntries entries;
  int64_t axis = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (has("ellipsis_mask", i)) {
      axis += skipped;
      continue;
    }
    if (has("new_axis_mask", i)) {
      entries.added.push_back(axis - std::ssize(entries.removed) + std::ssize(entries.added));
      continue;
    }
    const auto entry = [&](size_t input) { return build.element(call.indices(input), i); };
    const auto farthest = [&](bool last) { return build.ints({last ? INT64_MAX : INT64_MIN}); };
    if (has("shrink_axis_mask", i)) {
      // A step longer than any axis takes one element, wherever it starts.
      entries.removed.push_back(axis);
      entries.starts.push_back(entry(1));
      entries.ends.push_back(farthest(true));
      entries.steps.push_back(INT64_MAX);
    } else {
      entries.starts.push_back(has("begin_mask", i) ? farthest(steps[i] < 0) : entry(1));
      entries.ends.push_back(has("end_mask", i) ? farthest(steps[i] > 0) : entry(2));
      entries.steps.push_back(steps[i]);
    }
    entries.axes.push_back(axis++);
  }
  return entries;
}

Operands stridedSlice(const Call& call) {
  Translator& build = call.build;
  const SliceEntries entries = sliceEntries(call);
  Operand result = call.input(0);
  if (!entries.axes.empty()) {
    result.value =
        build.add(ops::Slice{},
                  {result.value, build.joined(entries.starts), build.joined(entries.ends),
                   build.ints(build.heldAxes(result, entries.axes)), build.ints(entries.steps)});
  }
  result = build.squeezed(result, entries.removed);
  if (entries.added.empty()) return {result};
  return {build.fresh(build.unsqueeze(build.plain(result), entries.added))};
}

Operands reverse(const Call& call) {
  Operand result = call.input(0);
  for (const int64_t axis : call.build.heldAxes(result, call.constant(1).toInts())) {
    result.value = call.build.slice(result.value, axis, -1, INT64_MIN, -1);
  }
  return {result};
}

Operands gather(const Call& call) {
  Translator& build = call.build;
  require(call.attributes.integer("batch_dims", 0) == 0, "batch_dims is unsupported");
  const ops::Gather op{call.inputs.size() > 2 ? call.integer(2) : 0};
  return {build.fresh(build.add(op, {call.plain(0), call.plain(1)}))};
}

Operands tile(const Call& call) {
  Translator& build = call.build;
  const Operand input = call.input(0);
  const ValueId value = build.tile(build.plain(input), call.indices(1));
  return {{input.moved ? build.moved({value}) : value, input.moved}};
}

// From TensorFlow's pair for each axis to all beginnings, then all ends.
ValueId padAmounts(const Call& call, size_t input) {
  return call.build.asIndices(call.build.reordered(call.plain(input), {1, 0}));
}

// A mirror that repeats the edge.
Operand padSymmetric(const Call& call) {
  Translator& build = call.build;
  Operand result = call.input(0);
  const Ints pairs = call.constant(1).toInts();
  require(std::ranges::all_of(pairs, [](int64_t pad) { return pad >= 0 && pad <= INT32_MAX; }),
          "expected pads of 0 or more, found ", pairs);
  for (size_t first = 0; first + 1 < pairs.size(); first += 2) {
    const int axis = build.heldAxis(result, static_cast<int64_t>(first / 2));
    Values parts{result.value};
    if (const int64_t before = pairs[first]; before > 0) {
      parts.insert(parts.begin(), build.slice(result.value, axis, before - 1, INT64_MIN, -1));
    }
    if (const int64_t after = pairs[first + 1]; after > 0) {
      parts.push_back(build.slice(result.value, axis, -1, -1 - after, -1));
    }
    if (parts.size() > 1) result.value = build.concat(parts, axis);
  }
  return result;
}

Operands pad(const Call& call) {
  const std::string mode = call.attributes.word("mode", "CONSTANT");
  if (mode == "SYMMETRIC") return {padSymmetric(call)};
  require(isOneOf(mode, {"CONSTANT", "REFLECT"}), "unknown mode ", mode);
  const Operand input = call.input(0);
  const ops::Pad op{mode == "REFLECT" ? ops::Pad::Mode::Reflect : ops::Pad::Mode::Constant};
  const ValueId value = call.inputs.size() > 2 ? call.plain(2) : kNoValue;
  return {{call.build.add(
               op, {input.value, padAmounts(call, 1), value, allHeldAxes(call.build, input)}),
           input.moved}};
}

Ints blockOf(const Call& call) {
  Ints block = call.constant(1).toInts();
  require(rankOf(block) < call.build.rank(call.input(0).value) &&
              std::ranges::all_of(block, [](int64_t size) { return size > 0; }),
          "expected a positive block size for some axes after the first, found ", block);
  return block;
}

Operand padBlockAxes(Translator& build, Operand operand, const Ints& block, ValueId amounts) {
  const ValueId axes = build.ints(build.heldAxes(operand, axisRange(1, 1 + rankOf(block))));
  return {build.add(ops::Pad{}, {operand.value, amounts, kNoValue, axes}), operand.moved};
}

// From [batch, size, block, size, block..., rest] to [block, block..., batch, size, size..., rest].
Ints blocksToFront(int blockAxes, int dataAxes) {
  Ints order = identityPermutation(dataAxes + blockAxes);
  std::stable_partition(order.begin(), order.end(), [&](int64_t axis) {
    return axis > 0 && axis <= 2 * blockAxes && axis % 2 == 0;
  });
  return order;
}

Operands spaceToBatch(const Call& call) {
  Translator& build = call.build;
  const Ints block = blockOf(call);
  // A fourth input is the crops of a dilated convolution that stays in one piece.
  const bool onlyPads = call.inputs.size() > 3;
  ValueId amounts = padAmounts(call, 2);
  if (onlyPads) amounts = build.apply(Function::Sub, {amounts, padAmounts(call, 3)});
  const Operand padded = padBlockAxes(build, call.input(0), block, amounts);
  if (onlyPads || elementCount(block) == 1) return {padded};

  const ValueId data = build.plain(padded);
  const int axes = rankOf(block);
  const ValueId rest = build.sizes(data, 1 + axes);
  const ValueId smaller =
      build.apply(Function::Quotient, {build.sizes(data, 1, 1 + axes), build.ints(block)});
  Values parts{build.ints({0})};
  for (int axis = 0; axis < axes; ++axis) {
    parts.insert(parts.end(), {build.element(smaller, axis), build.ints({block[axis]})});
  }
  parts.push_back(rest);
  const ValueId spread =
      build.transpose(build.reshapeTo(data, parts), blocksToFront(axes, build.rank(data)));
  return {build.fresh(build.reshapeTo(spread, {build.ints({-1}), smaller, rest}))};
}

Operands batchToSpace(const Call& call) {
  // OpenCV's text graphs close a SpaceToBatchND that only pads with this form.
  if (call.inputs.size() == 1) return identity(call);
  Translator& build = call.build;
  const Ints block = blockOf(call);
  const ValueId data = call.plain(0);
  const int axes = rankOf(block);
  const ValueId parts =
      build.reshapeTo(data, {build.ints(block), build.ints({-1}), build.sizes(data, 1)});
  const ValueId larger =
      build.apply(Function::Mul, {build.sizes(data, 1, 1 + axes), build.ints(block)});
  const ValueId gathered = build.reshapeTo(
      build.transpose(parts, inversePermutation(blocksToFront(axes, build.rank(data)))),
      {build.ints({-1}), larger, build.sizes(data, 1 + axes)});
  const ValueId crops = build.apply(Function::Neg, {padAmounts(call, 2)});
  return {padBlockAxes(build, build.fresh(gathered), block, crops)};
}

constexpr OpKind kArrayOps[] = {
    {"BatchToSpaceND", "Reshape", batchToSpace},
    {"BroadcastTo", "Expand", broadcastTo},
    {"CheckNumerics", "Identity", identity},
    {"Concat", "Concat", concat},
    {"ConcatV2", "Concat", concatV2},
    {"Const", "Const", constant},
    {"Dropout", "Identity", identity},
    {"EnsureShape", "Identity", identity},
    {"ExpandDims", "Reshape", expandDims},
    {"Fill", "Expand", fill},
    {"Flatten", "Flatten", flatten},
    {"Gather", "Gather", gather},
    {"GatherV2", "Gather", gather},
    {"Identity", "Identity", identity},
    {"IdentityN", "IdentityN", identities},
    {"MirrorPad", "Padding", pad},
    {"OnesLike", "Expand", filledLike<1>},
    {"Pack", "Concat", pack},
    {"Pad", "Padding", pad},
    {"PadV2", "Padding", pad},
    {"PlaceholderWithDefault", "Identity", identity},
    {"Range", "Range", range},
    {"Rank", "Shape", rank},
    {"Reshape", "Reshape", reshape},
    {"ReverseV2", "Slice", reverse},
    {"Shape", "Shape", shape},
    {"Size", "Shape", size},
    {"Slice", "Slice", slice},
    {"Snapshot", "Identity", identity},
    {"SpaceToBatchND", "Padding", spaceToBatch},
    {"Split", "Slice", split},
    {"SplitV", "Slice", splitV},
    {"Squeeze", "Flatten", squeeze},
    {"StopGradient", "Identity", identity},
    {"StridedSlice", "Slice", stridedSlice},
    {"Tile", "Tile", tile},
    {"Transpose", "Permute", transpose},
    {"Unpack", "Slice", unpack},
    {"ZerosLike", "Expand", filledLike<0>},
};

}  // namespace

std::span<const OpKind> arrayOps() { return kArrayOps; }

}  // namespace saker::tensorflow
