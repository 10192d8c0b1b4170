// Folding, and the memory of what was folded.
#include "compile/constant_folder.hpp"

#include "graph/ops/views.hpp"

namespace saker {

std::string identityOf(const HostTensor& constant) {
  constexpr size_t kMostComparedBytes = 128;
  if (!constant) return "-";
  std::string identity = text(constant.type(), constant.shape());
  if (constant.bytes() <= kMostComparedBytes) {
    return identity.append(static_cast<const char*>(constant.data()), constant.bytes());
  }
  return text(identity, reinterpret_cast<uintptr_t>(constant.data()), ";");
}

std::shared_ptr<const ConstantFolder::Result> ConstantFolder::fold(
    const Op& op, std::vector<HostTensor> inputs, const std::vector<TensorInfo>& outputs) {
  std::string key = text(op.key(), outputs.size());
  for (const HostTensor& input : inputs) key += identityOf(input);

  return results_.get(key, [&] {
    auto result = std::make_shared<Result>(Result{std::move(inputs), {}});
    if (isReshapeOp(op)) {
      result->outputs.push_back(result->inputs[0].reshaped(*outputs[0].shape));
      return result;
    }
    for (const TensorInfo& output : outputs)
      result->outputs.emplace_back(output.type, *output.shape);
    evaluate_(op, result->inputs, result->outputs);
    return result;
  });
}

}  // namespace saker
