// Recognises `x[a:b, c:d] = y`, which exporters write as a scatter with an index for each element.
#include <algorithm>
#include <utility>

#include "graph/ops/indexing.hpp"
#include "rules/rules.hpp"

namespace saker::rules {
namespace {

// One coordinate of all the indices, in a shape that broadcasts to their grid.
struct Coordinates {
  Ints values;
  Shape shape;
};

// Coordinates that count up along one axis of the grid, or are all the same.
struct Run {
  int64_t start = 0;
  int64_t length = 1;
  int gridAxis = -1;

  int64_t end() const { return start + length; }
};

std::optional<Coordinates> coordinatesOf(const Rewrite& at, ValueId indices, int64_t which) {
  Shape grid = at.shape(indices);
  const int64_t count = grid.back();
  grid.pop_back();
  if (const HostTensor given = at.constantOf(indices)) {
    const Ints all = given.toInts();
    Ints values(all.size() / count);
    for (size_t i = 0; i < values.size(); ++i) values[i] = all[i * count + which];
    return Coordinates{std::move(values), grid};
  }
  if (const Node* concat = at.producer<ops::Concat>(indices); concat != nullptr) {
    if (normalizeAxis(concat->op.get<ops::Concat>().axis, at.rank(indices)) != rankOf(grid) ||
        std::ssize(concat->inputs) != count || at.shape(concat->inputs[which]).back() != 1) {
      return {};
    }
    return coordinatesOf(at, concat->inputs[which], 0);
  }
  const Node* expand = count == 1 ? at.producer<ops::Expand>(beforeReshapes(at, indices)) : nullptr;
  const HostTensor given = expand != nullptr ? at.constantOf(expand->inputs[0]) : HostTensor();
  if (!given || at.info(expand->outputs[0]).shape != grid) return {};
  Shape shape = given.shape();
  shape.insert(shape.begin(), grid.size() - shape.size(), 1);
  return Coordinates{given.toInts(), shape};
}

std::optional<Run> runOf(const Coordinates& coordinates, int64_t size) {
  const auto& [values, shape] = coordinates;
  Run run{values[0] < 0 ? values[0] + size : values[0]};
  int64_t pitch = 1;
  for (int axis = rankOf(shape) - 1; axis >= 0; pitch *= shape[axis--]) {
    if (shape[axis] == 1 || values[pitch] == values[0]) continue;
    run.gridAxis = axis;
    run.length = shape[axis];
    break;
  }
  if (run.start < 0 || run.start > size - run.length) return {};
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != values[0] + i / pitch % run.length) return {};
  }
  return run;
}

// The data within the box's runs before `axis`, with the updates in the box's place.
ValueId withBoxReplaced(Rewrite& at, ValueId updates, std::span<const Run> box, int axis) {
  if (axis == std::ssize(box)) return updates;
  Values parts{withBoxReplaced(at, updates, box, axis + 1)};
  // In one cut, as each would be folded if the data is constant.
  const auto cut = [&](int64_t start, int64_t end) {
    Ints starts;
    Ints ends;
    for (const Run& run : box.first(axis)) {
      starts.push_back(run.start);
      ends.push_back(run.end());
    }
    starts.push_back(start);
    ends.push_back(end);
    return at.add(ops::Slice{}, {at.input(0), at.ints(starts), at.ints(ends)});
  };
  const int64_t size = at.shape(at.input(0))[axis];
  if (box[axis].start > 0) parts.insert(parts.begin(), cut(0, box[axis].start));
  if (box[axis].end() < size) parts.push_back(cut(box[axis].end(), size));
  return parts.size() > 1 ? at.concat(parts, axis) : parts[0];
}

}  // namespace

Values assignmentAsConcat(Rewrite& at) {
  const auto* scatter = at.node.op.as<ops::ScatterND>();
  const auto hasElements = [&](ValueId each) {
    return at.isStatic(each) && elementCount(at.shape(each)) > 0;
  };
  if (scatter == nullptr || scatter->mode != ops::ScatterMode::Replace ||
      !std::ranges::all_of(at.node.inputs, hasElements)) {
    return {};
  }
  // A small update has few indices, and would hold the whole result's memory from when it is
  // written.
  constexpr int64_t kLeastShare = 8;
  Shape sizes = at.shape(at.input(0));
  if (elementCount(at.shape(at.input(2))) < elementCount(sizes) / kLeastShare) return {};
  const ValueId indices = at.input(1);
  std::vector<Run> box;
  int lastGridAxis = -1;
  for (int64_t axis = 0; axis < at.shape(indices).back(); ++axis) {
    const std::optional<Coordinates> coordinates = coordinatesOf(at, indices, axis);
    const std::optional<Run> run = coordinates ? runOf(*coordinates, sizes[axis]) : std::nullopt;
    if (!run || (run->length > 1 && run->gridAxis <= std::exchange(lastGridAxis, run->gridAxis)))
      return {};
    box.push_back(*run);
    sizes[axis] = run->length;
  }
  if (elementCount(sizes) != elementCount(at.shape(at.input(2)))) return {};
  return {withBoxReplaced(at, at.reshapeTo(at.input(2), sizes), box, 0)};
}

}  // namespace saker::rules
