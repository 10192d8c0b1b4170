// For each op, the layouts that the CPU asks for and the primitive that runs it.
#include "primitives/table.hpp"

#include <algorithm>

#include "cpu/cpu.hpp"
#include "graph/ops/attention.hpp"
#include "graph/ops/linear.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/quantized.hpp"
#include "graph/ops/reduction.hpp"
#include "graph/ops/sampling.hpp"
#include "graph/ops/spatial.hpp"
#include "primitives/factories.hpp"
#include "reference/reference.hpp"

namespace saker::cpu {
namespace {

constexpr OperandRule kAnyLayout{Arrangement::Any};
constexpr OperandRule kChannelsLast{Arrangement::ChannelsLast, Storage::Exact, false};

struct Row {
  std::string_view opName;
  OperandRule data;  // of the first input and the outputs; other inputs may lie in any way
  PrimitivePtr (*make)(const Step&, WeightStore&);
};

// Ops with no row take dense operands and run their reference.
constexpr Row kRows[] = {
    {ops::Conv::kSignature.name, kChannelsLast, makeConvolution},
    {ops::ConvTranspose::kSignature.name, kChannelsLast, makeConvolution},
    {ops::MatMul::kSignature.name, {Arrangement::Dense, Storage::Exact, false}, makeMatMul},
    {ops::QuantizedConv::kSignature.name, kChannelsLast, makeQuantizedConvolution},
    {ops::Quantize::kSignature.name, kAnyLayout, makeQuantize},
    {ops::Attention::kSignature.name, kAnyLayout, makeAttention},
    {ops::Pool::kSignature.name, kChannelsLast, makePool},
    {ops::RoiAlign::kSignature.name, kChannelsLast, makeRoiAlign},
    {ops::Elementwise::kSignature.name, kAnyLayout, makeElementwise},
    {ops::Copy::kSignature.name, kAnyLayout, makeCopy},
    {ops::Concat::kSignature.name, kAnyLayout, makeConcat},
    {ops::Softmax::kSignature.name, kAnyLayout, makeInStorageOrder},
    {ops::Reduce::kSignature.name, kAnyLayout, makeInStorageOrder},
    {ops::Resize::kSignature.name, kAnyLayout, makeInStorageOrder},
    {ops::Pad::kSignature.name, kAnyLayout, makeInStorageOrder},
};

const Row* rowOf(const Op& op) {
  const Row* row = std::ranges::find(kRows, op.name(), &Row::opName);
  return row == std::end(kRows) ? nullptr : row;
}

class CpuTarget final : public Target {
 public:
  Device device() const override { return Device::Cpu; }

  Support support(const Op& op, const Inference& inputs, Precision /*precision*/) const override {
    if (referenceTable().find(op.name()) == nullptr) {
      return Support::refuse(text("the CPU has no reference for the op ", op.name()));
    }
    const Row* row = rowOf(op);
    if (row == nullptr) return {};
    const bool packsWeights = (ops::epilogueOf(op) != nullptr || op.is<ops::QuantizedConv>()) &&
                              inputs.constant(ops::kWeights) != nullptr;
    return {{}, {row->data, packsWeights ? kHostOperand : kAnyLayout, kAnyLayout}, {row->data}};
  }
};

}  // namespace

const Target& target() {
  static const CpuTarget kTarget;
  return kTarget;
}

PrimitivePtr makePrimitive(const Step& step, WeightStore& weights, bool winograd) {
  if (PrimitivePtr found = winograd ? makeWinogradConvolution(step, weights) : nullptr)
    return found;
  const Row* row = rowOf(step.op);
  const PrimitivePtr fast = row != nullptr ? row->make(step, weights) : nullptr;
  return fast ? fast : makeReference(step);
}

}  // namespace saker::cpu
