// Gives a primitive its operands in the layouts that it wants.
#include "primitives/staging.hpp"

#include <algorithm>

namespace saker::cpu {
namespace {

bool needsCopy(const Layout& found, const Layout& wanted) {
  return wanted.count() > 0 && (found.type != wanted.type || !found.samePlaces(wanted));
}

}  // namespace

size_t WorkspaceSize::reserve(size_t bytes) {
  const size_t offset = bytes_;
  bytes_ += roundUp(static_cast<int64_t>(bytes), kBufferAlignment);
  return offset;
}

class Staging::Wrapper final : public Primitive {
 public:
  Wrapper(Staging staging, PrimitivePtr inner)
      : staging_(std::move(staging)),
        inner_(std::move(inner)),
        innerWorkspace_(staging_.workspace_.reserve(inner_->workspaceBytes())) {}

  void run(const Launch& launch) const override {
    std::vector<const void*> inputs(launch.inputs.begin(), launch.inputs.end());
    std::vector<void*> outputs(launch.outputs.begin(), launch.outputs.end());
    inputs.resize(staging_.constants_.size());  // the step may have gained parameters
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (staging_.constants_[i]) inputs[i] = staging_.constants_[i].data();
    }
    for (const Move& move : staging_.before_) {
      move.copy.run(inputs[move.operand], workspaceAt(launch, move.offset));
      inputs[move.operand] = workspaceAt(launch, move.offset);
    }
    for (const Move& move : staging_.after_)
      outputs[move.operand] = workspaceAt(launch, move.offset);
    inner_->run({inputs, outputs, workspaceAt(launch, innerWorkspace_), launch.stream});
    for (const Move& move : staging_.after_) {
      move.copy.run(outputs[move.operand], launch.outputs[move.operand]);
    }
  }

  size_t workspaceBytes() const override { return staging_.workspace_.bytes(); }

  std::string kernelName() const override {
    return text(staging_.before_.empty() ? "" : "copy + ", inner_->kernelName(),
                staging_.after_.empty() ? "" : " + copy");
  }

 private:
  Staging staging_;
  PrimitivePtr inner_;
  size_t innerWorkspace_;
};

Staging::Staging(const Step& step) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Operand& input = step.inputs[i];
    const bool onHost = input.buffer == kNoBuffer || step.op.signature().isParameter(i);
    constants_.push_back(onHost ? step.constant(i) : HostTensor());
    inputs_.push_back(constants_[i] ? constants_[i].layout() : input.layout);
  }
  for (const Operand& output : step.outputs) outputs_.push_back(output.layout);
}

void Staging::wantInput(size_t index, const Layout& layout) {
  if (needsCopy(inputs_[index], layout)) {
    before_.push_back({index, workspace_.reserve(layout.packedBytes()),
                       ElementLoop::copy(inputs_[index], layout)});
  }
  inputs_[index] = layout;
}

void Staging::wantOutput(size_t index, const Layout& layout) {
  if (needsCopy(outputs_[index], layout)) {
    after_.push_back({index, workspace_.reserve(layout.packedBytes()),
                      ElementLoop::copy(layout, outputs_[index])});
  }
  outputs_[index] = layout;
}

PrimitivePtr Staging::wrap(PrimitivePtr primitive) && {
  const bool lendsConstants =
      std::ranges::any_of(constants_, [](const HostTensor& constant) { return bool(constant); });
  if (before_.empty() && after_.empty() && !lendsConstants) return primitive;
  return std::make_shared<Wrapper>(std::move(*this), std::move(primitive));
}

}  // namespace saker::cpu
