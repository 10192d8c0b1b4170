// Finds an op's translation, and does what all of them share.
#include "tflite/lowering.hpp"

#include <algorithm>

namespace saker::tflite {
namespace {

void requireRank(const Call& call, size_t index, int rank) {
  const int found = call.build.rank(call.inputs[index].value);
  require(found == rank, "expected ", rank, " axes in input ", index, ", found ", found, " in '",
          call.inputTensor(index).name, "'");
}

constexpr OpRow kDetectionRow{kDetectionPostProcess, "DetectionOutput", 3, 3, detectionPostProcess};

}  // namespace

ValueId Call::plain(size_t index, int rank) const {
  requireRank(*this, index, rank);
  return plain(index);
}

ValueId Call::image(size_t index, int rank) const {
  requireRank(*this, index, rank);
  return build.moved(inputs[index]);
}

HostTensor Call::constant(size_t index) const {
  HostTensor known = build.constantOf(plain(index));
  require(static_cast<bool>(known), "expected a constant as input ", index, ", found '",
          inputTensor(index).name, "'");
  return known;
}

Operands Call::as(std::string_view name, Operands operands, Settings attributes) const {
  tensorflow::NodeDef node{.op = std::string(name), .attributes = std::move(attributes)};
  for (size_t i = 0; i < operands.size(); ++i) {
    node.inputs.push_back({i < inputs.size() ? inputTensor(i).name : ""});
  }
  return tensorflow::findOpKind(name)->lower({build, node, node.attributes, std::move(operands)});
}

ValueId activated(Translator& build, ValueId value, int64_t activation) {
  enum Fused : uint8_t { kNone, kRelu, kReluMinusOneToOne, kRelu6, kTanh };
  const auto clipped = [&](double low, double high) {
    if (isFloat(build.type(value))) return build.apply(Function::Clip, {value}, low, high);
    return build.withNumber(Function::Min, build.withNumber(Function::Max, value, low), high);
  };
  switch (activation) {
    case kNone:
      return value;
    case kRelu:
      return isFloat(build.type(value)) ? build.apply(Function::Relu, {value})
                                        : build.withNumber(Function::Max, value, 0);
    case kReluMinusOneToOne:
      return clipped(-1, 1);
    case kRelu6:
      return clipped(0, 6);
    case kTanh:
      return build.apply(Function::Tanh, {value});
    default:
      fail("expected a fused activation from 0 to 4, found ", activation);
  }
}

Operands OpRow::lower(const Call& call) const {
  const size_t count = call.inputs.size();
  require(count >= leastInputs, "expected at least ", leastInputs, " inputs, found ", count);
  require(count <= mostInputs, "expected at most ", mostInputs, " inputs, found ", count);
  const auto* name = std::get_if<std::string_view>(&meaning);
  Operands results = name != nullptr ? call.as(*name) : std::get<1>(meaning)(call);
  for (Operand& result : results) {
    result.value = activated(call.build, result.value, call.options.integer("activation", 0));
  }
  return results;
}

const OpRow* findRow(const OperatorDef& op) {
  const auto among = [&](std::initializer_list<std::span<const OpRow>> tables) -> const OpRow* {
    for (const std::span<const OpRow> rows : tables) {
      const auto found = std::ranges::find(rows, op.type, &OpRow::type);
      if (found != rows.end()) return &*found;
    }
    return nullptr;
  };
  return op.isCustom ? among({mediaPipeRows(), {&kDetectionRow, 1}})
                     : among({arrayRows(), imageRows(), mathRows(), selectionRows()});
}

}  // namespace saker::tflite
