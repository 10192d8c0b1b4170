// Puts a Dequantize before an op and a Quantize after it, as an ONNX model with QDQ pairs has them.
// The compiler folds those into INT8 steps.
#include "tflite/scope.hpp"

#include <cmath>
#include <limits>

#include "graph/ops/quantized.hpp"

namespace saker::tflite {
namespace {

// The core ops take 8 bits only; other types are computed elementwise.
Quantization formOf(const TensorDef& tensor) {
  require(tensor.scales.size() == 1, "expected one scale for '", tensor.name,
          "', which is no constant, found ", tensor.scales.size());
  require(sizeOf(tensor.type()) <= sizeof(int32_t) && tensor.zeroPoints[0] >= INT32_MIN &&
              tensor.zeroPoints[0] <= INT32_MAX,
          "expected at most 32 bits for '", tensor.name, "', found ", tensor.type(),
          " with the zero point ", tensor.zeroPoints[0]);
  return {tensor.type(), tensor.scales[0], static_cast<int32_t>(tensor.zeroPoints[0])};
}

ValueId quantized(Translator& build, ValueId real, const Quantization& form) {
  if (isEightBit(form.type)) return build.add(ops::Quantize{form}, {real});
  const auto [low, high] = withType(form.type, []<class T>(T) {
    // Rounded down to a float, which the cast can then hold.
    const auto most = static_cast<double>(std::numeric_limits<T>::max());
    return std::pair<double, double>(std::numeric_limits<T>::min(),
                                     most - std::floor(most * 0x1p-23));
  });
  const ValueId steps =
      build.apply(Function::Round, {build.withNumber(Function::Div, real, form.scale)});
  const ValueId shifted = build.withNumber(Function::Add, steps, form.zeroPoint);
  return build.cast(build.apply(Function::Clip, {shifted}, low, high), form.type);
}

ValueId dequantized(Translator& build, ValueId stored, const Quantization& form) {
  if (isEightBit(form.type)) return build.add(ops::Dequantize{form}, {stored});
  const ValueId steps = build.cast(stored, DType::Float32);
  return build.scaled(build.withNumber(Function::Sub, steps, form.zeroPoint), form.scale);
}

}  // namespace

Scope::Slot& Scope::slotOf(int64_t tensor) {
  const TensorDef& source = graph_.tensors[tensor];
  require(slots_.contains(tensor) || source.isConstant(), "the tensor '", source.name,
          "' is read, but is no constant and no input, and no earlier op writes it");
  return slots_[tensor];
}

Scope::Slot& Scope::newSlot(int64_t tensor) {
  const TensorDef& source = graph_.tensors[tensor];
  const auto [slot, isNew] = slots_.try_emplace(tensor, Slot{.isWritten = true});
  require(isNew && source.bytes.empty(), "the tensor '", source.name,
          "' is written, but has a value already");
  return slot->second;
}

Operand Scope::real(int64_t tensor) {
  const TensorDef& source = graph_.tensors[tensor];
  if (!source.isQuantized()) return stored(tensor);
  Slot& slot = slotOf(tensor);
  if (slot.real.value != kNoValue) return slot.real;
  if (slot.isWritten) {
    return slot.real = {dequantized(build_, slot.stored.value, formOf(source)), slot.stored.moved};
  }
  return slot.real = {build_.constant(withContext([&] { return text("'", source.name, "'"); },
                                                  [&] { return realValues(source); }))};
}

Operand Scope::stored(int64_t tensor) {
  const TensorDef& source = graph_.tensors[tensor];
  Slot& slot = slotOf(tensor);
  if (slot.stored.value != kNoValue) return slot.stored;
  if (slot.isWritten) {
    return slot.stored = {quantized(build_, slot.real.value, formOf(source)), slot.real.moved};
  }
  return slot.stored = {build_.constant(withContext([&] { return text("'", source.name, "'"); },
                                                    [&] { return storedValues(source); }))};
}

void Scope::setStored(int64_t tensor, Operand value) {
  const TensorDef& source = graph_.tensors[tensor];
  const DType declared = computedAs(source.type());
  const DType found = build_.type(value.value);
  // The core ops count in Int64, where a file may ask for fewer bits.
  require(found == declared || (isInteger(found) && isInteger(declared)), "the tensor '",
          source.name, "' is declared as ", source.type(), " but is computed as ", found);
  newSlot(tensor).stored = {build_.cast(value.value, declared), value.moved};
}

void Scope::setReal(int64_t tensor, Operand value, bool isOnGrid) {
  const TensorDef& source = graph_.tensors[tensor];
  if (!source.isQuantized()) return setStored(tensor, value);
  require(build_.type(value.value) == DType::Float32, "the tensor '", source.name,
          "' has a scale, but is computed from integers that have none");
  if (isOnGrid) {
    newSlot(tensor).real = value;
  } else {
    newSlot(tensor).stored = {quantized(build_, value.value, formOf(source)), value.moved};
  }
}

}  // namespace saker::tflite
