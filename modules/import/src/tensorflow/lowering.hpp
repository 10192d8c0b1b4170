// What the translations of TensorFlow's ops work with.
//
// TensorFlow's images are NHWC and the ops' are NCHW. So each tensor carries a note of whether its
// last axis has been moved to position 1, and is transposed only for an op that needs the other
// order. Callers see a tensor as it is held.
#pragma once

#include "import_builder.hpp"
#include "tensorflow/graph_def.hpp"

namespace saker::tensorflow {

// The attribute by which OpenCV's text graphs turn y, x, h, w into x, y, w, h.
inline constexpr std::string_view kSwapsPairs = "loc_pred_transposed";

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> choices);
// Whether the node's data_format is NCHW or NCDHW.
bool isChannelsFirst(const NodeDef& node);
constexpr bool isImageRank(int rank) { return rank == 4 || rank == 5; }

struct Operand {
  ValueId value = kNoValue;
  bool moved = false;  // TensorFlow's last axis is axis 1 of the value
};
using Operands = std::vector<Operand>;

// What lasts for a whole graph.
class Translator : public ImportBuilder {
 public:
  Translator(Graph& graph, bool channelsFirstGraph)
      : ImportBuilder(graph), channelsFirstGraph_(channelsFirstGraph) {}

  // These give a constant for a constant, which keeps shapes and axes known during the import.
  ValueId reordered(ValueId value, const Ints& permutation);
  ValueId asIndices(ValueId value);  // an Int64 list
  ValueId element(ValueId list, int64_t index);
  ValueId joined(const Values& lists);

  // In TensorFlow's order of axes.
  ValueId plain(Operand operand);
  // With TensorFlow's last axis at position 1.
  ValueId moved(Operand operand);
  // For a value in TensorFlow's order whose axes are new. It counts as an image if its rank is an
  // image's.
  Operand fresh(ValueId value);

  // As `fresh` and its inverse, for a value whose rank is known only once the inputs are.
  ValueId movedIfImage(ValueId value) { return withAxesSwapped(value, -1); }
  ValueId plainIfImage(ValueId value) { return withAxesSwapped(value, 2); }

  // Where TensorFlow's axes lie in the value.
  Ints heldAxes(Operand operand, const Ints& axes) const;
  int heldAxis(Operand operand, int64_t axis) const;
  // Takes TensorFlow's `axes`, which have the size 1, away.
  Operand squeezed(Operand operand, const Ints& axes);

  // Brings operands that broadcast against each other to one order, and gives that order's note.
  bool align(const Operands& operands, Values& values);

 private:
  ValueId withAxesSwapped(ValueId value, int64_t cutOfImage);

  bool channelsFirstGraph_;
  std::map<std::pair<ValueId, Ints>, ValueId> reorderedConstants_;  // weights may be shared
};

// One node with its inputs.
struct Call {
  Translator& build;
  const NodeDef& node;
  const Settings& attributes;
  Operands inputs;

  Operand input(size_t index) const;
  ValueId plain(size_t index) const { return build.plain(input(index)); }
  ValueId indices(size_t index) const { return build.asIndices(input(index).value); }
  HostTensor constant(size_t index) const;  // fails unless the file holds the value
  int64_t integer(size_t index) const;

  // For ops with a data_format: an input as NCHW, and their NCHW result.
  ValueId image(size_t index = 0) const;
  Operands imageResult(ValueId value) const { return {{value, !isChannelsFirst(node)}}; }
};

// Weights with neighbours along `axis` swapped, if the node has the attribute kSwapsPairs.
ValueId withPairsSwapped(const Call& call, ValueId value, int64_t axis);

struct OpKind {
  std::string_view op;
  std::string_view layerType;  // as cv::dnn has it
  Operands (*lower)(const Call& call);
};

// Null for an unsupported op.
const OpKind* findOpKind(std::string_view op);

std::span<const OpKind> arrayOps();
std::span<const OpKind> fusedOps();
std::span<const OpKind> imageOps();
std::span<const OpKind> mathOps();
std::span<const OpKind> recurrentOps();

}  // namespace saker::tensorflow
