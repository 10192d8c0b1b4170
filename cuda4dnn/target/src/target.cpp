// The CUDA target. Each op that has a rule must have a factory in cuda4dnn/primitives.
#include "cuda4dnn/target.hpp"

#include "rules.hpp"

namespace saker::cuda {
namespace {

const RuleTable& ruleTable() {
  static const RuleTable kRules = [] {
    RuleTable table;
    addKernelRules(table);
    addLinearRules(table);
    return table;
  }();
  return kRules;
}

class CudaTarget : public Target {
 public:
  Device device() const override { return Device::Cuda; }

  Support support(const Op& op, const Inference& inputs, Precision precision) const override {
    if (const Rule* rule = ruleTable().find(op.name())) return (*rule)(op, inputs, precision);
    return Support::refuse(text("CUDA has no primitive for ", op.name()));
  }

  // Tensor cores load 16 bytes of channels at a time; there are kernels for 4 halves too.
  int64_t paddedChannels(int64_t channels, Precision precision) const override {
    return roundUp(channels, hasSixteenBits(precision) && channels > 4 ? 8 : 4);
  }
};

}  // namespace

const Target& target() {
  static const CudaTarget instance;
  return instance;
}

std::vector<std::string_view> supportedOps() { return ruleTable().names(); }

}  // namespace saker::cuda
