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

  const std::lock_guard lock(mutex_);
  if (results_.size() > sweepAt_) {
    std::erase_if(results_, [](const auto& entry) { return entry.second.expired(); });
    sweepAt_ = 2 * results_.size() + 1024;
  }
  std::weak_ptr<const Result>& remembered = results_[key];
  if (auto known = remembered.lock()) return known;

  auto result = std::make_shared<Result>(Result{std::move(inputs), {}});
  if (isReshapeOp(op)) {
    result->outputs.push_back(result->inputs[0].reshaped(*outputs[0].shape));
  } else {
    for (const TensorInfo& output : outputs)
      result->outputs.emplace_back(output.type, *output.shape);
    evaluate_(op, result->inputs, result->outputs);
  }
  remembered = result;
  return result;
}

}  // namespace saker
