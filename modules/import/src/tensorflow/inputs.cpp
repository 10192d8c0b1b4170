// Works out the shapes of a TensorFlow graph's inputs.
#include "tensorflow/inputs.hpp"

#include <algorithm>

#include "tensorflow/lowering.hpp"

namespace saker::tensorflow {
namespace {

// What the nodes that read an input say of it.
struct Use {
  int rank = 0;
  bool channelsFirst = false;
};

std::optional<Use> useBy(const NodeDef& reader, const Wiring& wiring) {
  if (const Ints strides = reader.attributes.integers("strides"); !strides.empty()) {
    return Use{rankOf(strides), isChannelsFirst(reader)};
  }
  if (isOneOf(reader.op, {"MatMul", "_FusedMatMul"})) return Use{2};
  if (reader.op != "Transpose" || reader.inputs.size() != 2) return std::nullopt;
  const HostTensor& order = wiring.origin(reader.inputs[1]).value;
  if (!order) return std::nullopt;
  const int rank = rankOf(order.toInts());
  return Use{rank, isImageRank(rank) && order.toInts() == toChannelsLast(rank)};
}

// Looks past the usual preprocessing.
std::optional<Use> firstUse(const NodeDef& input, const Wiring& wiring) {
  std::vector<const NodeDef*> reached{&input};
  for (size_t next = 0; next < reached.size(); ++next) {
    for (const NodeDef* reader : wiring.readers(*reached[next])) {
      if (reader->inputs[0].node != reached[next]->name) continue;
      if (const std::optional<Use> use = useBy(*reader, wiring)) return use;
      const bool keepsAxes =
          reader->op.starts_with("FusedBatchNorm") ||
          isOneOf(reader->op, {"Identity", "Cast", "Add", "AddV2", "BiasAdd", "Sub", "Mul",
                               "RealDiv", "Pad", "MirrorPad", "SpaceToBatchND", "ConcatV2"});
      if (keepsAxes && reader != reached.back()) reached.push_back(reader);
    }
  }
  return std::nullopt;
}

bool isOnlyInput(const NodeDef& input, const NodeDefs& nodes, const Wiring& wiring) {
  return std::ranges::none_of(nodes, [&](const NodeDef& node) {
    return node.op == "Placeholder" && &node != &input && !wiring.readers(node).empty();
  });
}

}  // namespace

InputForm formOfInput(const NodeDef& input, const NodeDefs& nodes, const Wiring& wiring) {
  const std::optional<Use> use = firstUse(input, wiring);
  InputForm form{input.shape};
  if (use) form.channelsFirst = use->channelsFirst;
  // Old graphs write the shape of a scalar for one that they do not know.
  if (form.shape && form.shape->empty() && (use || isOnlyInput(input, nodes, wiring))) {
    form.shape.reset();
  }
  if (!form.shape && use) form.shape = Shape(use->rank, kUnknown);
  return form;
}

}  // namespace saker::tensorflow
