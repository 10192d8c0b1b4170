// What makes two steps the same work.
#include "tuner/step_key.hpp"

namespace saker::cuda {
namespace {

std::string keyOfOperand(const Operand& operand, bool isParameter) {
  if (!operand.present) return "none";
  std::string key = text(keyOf(operand.layout), "@", operand.alignment());
  if (!operand.constant) return key;
  key += " constant";
  if (isParameter) appendField(key, operand.constant.toDoubles());
  return key;
}

}  // namespace

std::string keyOf(const Layout& layout) {
  Ints strides = layout.strides;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.shape[axis] == 1) strides[axis] = 0;
  }
  return text(layout.type, layout.shape, strides);
}

std::string keyOf(const Step& step) {
  std::string key = text(step.op.key(), " ", nameOf(step.precision));
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    key += text("; ", keyOfOperand(step.inputs[i], step.op.signature().isParameter(i)));
  }
  for (const Operand& output : step.outputs) key += text(" -> ", keyOfOperand(output, false));
  return key;
}

}  // namespace saker::cuda
