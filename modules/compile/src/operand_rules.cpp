// The meaning of each arrangement and storage rule.
#include "compile/operand_rules.hpp"

#include <algorithm>

#include "graph/ops/control.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/views.hpp"

namespace saker {
namespace {

constexpr int64_t kVectorBytes = 16;

bool isChannelsLast(const Layout& layout, int64_t offset) {
  if (layout.rank() < 2) return layout.isDense();
  const int64_t channels = layout.shape[1];
  const int64_t perVector = kVectorBytes / static_cast<int64_t>(sizeOf(layout.type));
  const int64_t unit = channels % perVector == 0 ? perVector : 1;
  if ((channels > 1 && layout.strides[1] != 1) || offset % unit != 0) return false;
  int64_t extent = channels;
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    if (axis == 1 || layout.shape[axis] == 1) continue;
    if (layout.strides[axis] < extent || layout.strides[axis] % unit != 0) return false;
    extent += layout.strides[axis] * (layout.shape[axis] - 1);
  }
  return true;
}

bool isMatrix(const Layout& layout) {
  const int batchAxes = layout.rank() - 2;
  if (batchAxes < 0) return layout.isDense();
  const auto runsAlong = [&](int inner, int outer) {
    return (layout.shape[inner] == 1 || layout.strides[inner] == 1) &&
           (layout.shape[outer] == 1 || layout.strides[outer] >= layout.shape[inner]);
  };
  if (!runsAlong(batchAxes + 1, batchAxes) && !runsAlong(batchAxes, batchAxes + 1)) return false;
  const Layout batch{layout.type,
                     {layout.shape.begin(), layout.shape.begin() + batchAxes},
                     {layout.strides.begin(), layout.strides.begin() + batchAxes}};
  const std::optional<Layout> merged = batch.reshaped({batch.count()});
  return merged && merged->strides[0] >= 0;
}

}  // namespace

OperandRule ruleAt(const std::vector<OperandRule>& rules, size_t operand) {
  return rules.empty() ? OperandRule{} : rules[std::min(operand, rules.size() - 1)];
}

Support supportOf(const Target& target, const Op& op, std::span<const TensorInfo* const> inputs,
                  Precision precision) {
  if (isViewOp(op) || op.is<ops::Concat>() || op.is<ops::Copy>() || op.is<ops::ShapeOf>()) {
    return {{}, {kAnyOperand}, {kAnyOperand}};
  }
  if (op.is<ops::Transfer>() || op.is<ops::If>() || op.is<ops::Loop>()) {
    constexpr OperandRule kExact{Arrangement::Any, Storage::Exact};
    return {{}, {kExact}, {kExact}};
  }
  std::deque<TensorInfo> standIns;
  std::vector<const TensorInfo*> ranked(inputs.begin(), inputs.end());
  for (const TensorInfo*& input : ranked) {
    if (input == nullptr || input->shape) continue;
    input = &standIns.emplace_back(TensorInfo{input->type, Shape(4, kUnknown), {}});
  }
  return target.support(op, Inference(ranked, {}), precision);
}

bool isArranged(Arrangement arrangement, const Layout& layout, int64_t offset) {
  switch (arrangement) {
    case Arrangement::Dense:
      return layout.isDense();
    case Arrangement::ChannelsLast:
      return isChannelsLast(layout, offset);
    case Arrangement::Matrix:
      return isMatrix(layout);
    default:
      return true;
  }
}

DType storedTypeFor(Storage storage, DType stored, Precision precision) {
  if (computedAs(stored) != DType::Float32) return stored;
  if (storage == Storage::Compute) return operandTypeOf(precision);
  const bool isKept = stored == DType::Float16 || stored == operandTypeOf(precision);
  return storage == Storage::Any && isKept ? stored : DType::Float32;
}

bool isStored(Storage storage, DType stored, Precision precision) {
  return storedTypeFor(storage, stored, precision) == stored;
}

bool meets(const OperandRule& rule, const Layout& layout, int64_t offset, Precision precision) {
  if (!rule.strict) return isStored(Storage::Any, layout.type, precision);
  return isStored(rule.storage, layout.type, precision) &&
         isArranged(rule.arrangement, layout, offset);
}

Layout packedFor(Arrangement arrangement, DType stored, const Shape& shape) {
  return arrangement == Arrangement::ChannelsLast ? Layout::channelsLast(stored, shape)
                                                  : Layout::dense(stored, shape);
}

Layout naturalLayout(const OperandRule& rule, DType stored, const Shape& shape,
                     std::span<const Layout> inputs) {
  const Layout* largest = nullptr;
  for (const Layout& input : inputs) {
    const bool repeats = std::count(input.strides.begin(), input.strides.end(), 0) > 0;
    if (input.rank() != rankOf(shape) || repeats) continue;
    if (largest == nullptr || input.count() > largest->count()) largest = &input;
  }
  if (rule.arrangement != Arrangement::Any || largest == nullptr) {
    return packedFor(rule.arrangement, stored, shape);
  }
  return Layout::packed(stored, shape, largest->order());
}

}  // namespace saker
