// Runs the interpreter after a kernel.
#include "primitives/epilogue.hpp"

namespace saker::cpu {
namespace {

class InterpretedEpilogue final : public Primitive {
 public:
  InterpretedEpilogue(PrimitivePtr inner, const Layout& result, ElementLoop epilogue,
                      std::vector<size_t> operands)
      : inner_(std::move(inner)), epilogue_(std::move(epilogue)), operands_(std::move(operands)) {
    workspace_.reserve(inner_->workspaceBytes());
    resultOffset_ = workspace_.reserve(result.packedBytes());
  }

  void run(const Launch& launch) const override {
    void* result = workspaceAt(launch, resultOffset_);
    inner_->run({launch.inputs, {&result, 1}, launch.workspace, launch.stream});
    std::vector<const void*> operands{result};
    for (const size_t input : operands_) operands.push_back(launch.inputs[input]);
    epilogue_.run(operands, launch.outputs[0]);
  }

  size_t workspaceBytes() const override { return workspace_.bytes(); }
  std::string kernelName() const override { return inner_->kernelName() + " + elementwise"; }

 private:
  PrimitivePtr inner_;
  ElementLoop epilogue_;
  std::vector<size_t> operands_;
  WorkspaceSize workspace_;
  size_t resultOffset_ = 0;
};

}  // namespace

PrimitivePtr withInterpretedEpilogue(PrimitivePtr inner, const Layout& result, ElementLoop epilogue,
                                     std::vector<size_t> operands) {
  return std::make_shared<InterpretedEpilogue>(std::move(inner), result, std::move(epilogue),
                                               std::move(operands));
}

}  // namespace saker::cpu
