// What all ops share: checking their inputs and running their shape rules.
#include "graph/op.hpp"

#include <algorithm>

namespace saker {

const TensorInfo& Inference::info(size_t input) const {
  require(has(input), "input ", input, " is missing");
  return *inputs_[input];
}

const HostTensor* Inference::constant(size_t input) const {
  return has(input) && inputs_[input]->constant ? &inputs_[input]->constant : nullptr;
}

void Inference::setShape(size_t output, Shape shape) {
  elementCount(shape);  // fails on negative and overflowing sizes
  if (output < outputs_.size()) outputs_[output].shape = std::move(shape);
}

std::vector<TensorInfo> Op::infer(std::span<const TensorInfo* const> inputs, size_t outputs) const {
  const OpSignature& wanted = signature();
  require(inputs.size() >= wanted.requiredInputs, name(), " needs ", wanted.requiredInputs,
          " inputs, found ", inputs.size());
  require(inputs.size() <= wanted.maxInputs, name(), " takes at most ", wanted.maxInputs,
          " inputs, found ", inputs.size());
  std::vector<TensorInfo> results(outputs);
  Inference io(inputs, results);
  for (size_t i = 0; i < wanted.requiredInputs; ++i) io.info(i);
  for (size_t i = 0; i < outputs; ++i) {
    results[i].type = table_->outputType(definition_.get(), i, io);
  }
  const auto hasRank = [](const TensorInfo* input) { return input == nullptr || input->shape; };
  if (std::all_of(inputs.begin(), inputs.end(), hasRank)) table_->infer(definition_.get(), io);
  return results;
}

std::string Op::key() const {
  std::string out(name());
  table_->appendFields(definition_.get(), out);
  return out;
}

}  // namespace saker
