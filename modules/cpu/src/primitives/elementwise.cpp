// Elementwise work, copies and concatenation, straight on operands of any layout.
#include "graph/ops/movement.hpp"
#include "primitives/factories.hpp"

namespace saker::cpu {
namespace {

class ElementwisePrimitive final : public Primitive {
 public:
  explicit ElementwisePrimitive(ElementLoop loop) : loop_(std::move(loop)) {}
  void run(const Launch& launch) const override { loop_.run(launch.inputs, launch.outputs[0]); }
  std::string kernelName() const override { return "elementwise"; }

 private:
  ElementLoop loop_;
};

class CopyPrimitive final : public Primitive {
 public:
  // Of the input with the same number as this part.
  struct Part {
    size_t output;
    int64_t byteOffset;
    ElementLoop copy;
  };
  explicit CopyPrimitive(std::vector<Part> parts) : parts_(std::move(parts)) {}

  void run(const Launch& launch) const override {
    for (size_t i = 0; i < parts_.size(); ++i) {
      const Part& part = parts_[i];
      part.copy.run(launch.inputs[i],
                    static_cast<std::byte*>(launch.outputs[part.output]) + part.byteOffset);
    }
  }
  std::string kernelName() const override { return "copy"; }

 private:
  std::vector<Part> parts_;
};

}  // namespace

PrimitivePtr makeElementwise(const Step& step, WeightStore& /*weights*/) {
  Staging staging(step);
  ElementLoop loop(step.op.get<ops::Elementwise>().program, staging.inputs(), staging.outputs()[0]);
  return std::move(staging).wrap(std::make_shared<ElementwisePrimitive>(std::move(loop)));
}

PrimitivePtr makeCopy(const Step& step, WeightStore& /*weights*/) {
  Staging staging(step);
  std::vector<CopyPrimitive::Part> parts;
  parts.reserve(step.outputs.size());
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    parts.push_back({i, 0, ElementLoop::copy(staging.inputs()[i], staging.outputs()[i])});
  }
  return std::move(staging).wrap(std::make_shared<CopyPrimitive>(std::move(parts)));
}

PrimitivePtr makeConcat(const Step& step, WeightStore& /*weights*/) {
  Staging staging(step);
  Layout slot = staging.outputs()[0];
  const int axis = normalizeAxis(step.op.get<ops::Concat>().axis, slot.rank());
  const int64_t byteStride = slot.strides[axis] * static_cast<int64_t>(sizeOf(slot.type));
  std::vector<CopyPrimitive::Part> parts;
  int64_t start = 0;
  for (const Layout& input : staging.inputs()) {
    slot.shape[axis] = input.count() > 0 ? input.shape[axis] : 0;
    parts.push_back(
        {0, start * byteStride, ElementLoop::copy(input.count() > 0 ? input : slot, slot)});
    start += slot.shape[axis];
  }
  return std::move(staging).wrap(std::make_shared<CopyPrimitive>(std::move(parts)));
}

}  // namespace saker::cpu
