// What the translations of TFLite's ops work with.
//
// Most ops mean what TensorFlow's do, so they share that reader's translations and its notes on the
// order of axes. A translation sees real numbers: the importer dequantises what an op reads, and
// quantises what it writes.
#pragma once

#include <variant>

#include "tensorflow/lowering.hpp"
#include "tflite/model_file.hpp"

namespace saker::tflite {

using tensorflow::Operand;
using tensorflow::Operands;
using tensorflow::Translator;

// One op with its inputs, which are as many as its row allows.
struct Call {
  Translator& build;
  const Subgraph& graph;
  const OperatorDef& op;
  Settings options;  // of a builtin op
  Operands inputs;

  const TensorDef& inputTensor(size_t index) const { return graph.tensors[op.inputs[index]]; }
  const TensorDef& outputTensor(size_t index = 0) const { return graph.tensors[op.outputs[index]]; }

  ValueId plain(size_t index) const { return build.plain(inputs[index]); }
  // kNoValue for an input that is left out.
  ValueId optional(size_t index) const { return index < inputs.size() ? plain(index) : kNoValue; }
  // These fail on another rank.
  ValueId plain(size_t index, int rank) const;
  ValueId image(size_t index = 0, int rank = 4) const;  // as NCHW
  HostTensor constant(size_t index) const;              // fails unless the file holds the value

  // The results of TensorFlow's op of that name.
  Operands as(std::string_view name) const { return as(name, inputs, options); }
  Operands as(std::string_view name, Operands operands, Settings attributes) const;
};

// By the number that the file has for a fused activation.
ValueId activated(Translator& build, ValueId value, int64_t activation);

// What an op does with quantised numbers.
enum class Numbers : uint8_t {
  Computes,
  Picks,     // its results are among its first input's elements, or 0, and need no rounding
  Converts,  // it changes how they are stored, so of a constant it is that constant
  Ignores,   // it takes and gives the integers themselves
};

inline constexpr size_t kAnyInputs = SIZE_MAX;

struct OpRow {
  std::string_view type;
  std::string_view layerType;  // as cv::dnn has it
  size_t leastInputs;
  size_t mostInputs;
  // The name of TensorFlow's op with the same inputs and attributes, or a translation.
  std::variant<std::string_view, Operands (*)(const Call& call)> meaning;
  Numbers numbers = Numbers::Computes;

  Operands lower(const Call& call) const;  // with the fused activation
};

// Null for an unsupported op.
const OpRow* findRow(const OperatorDef& op);

std::span<const OpRow> arrayRows();
std::span<const OpRow> imageRows();
std::span<const OpRow> mathRows();
std::span<const OpRow> selectionRows();
std::span<const OpRow> mediaPipeRows();

// The one custom op of TFLite's own. Its results are boxes, classes, scores and their number.
inline constexpr std::string_view kDetectionPostProcess = "TFLite_Detection_PostProcess";
Operands detectionPostProcess(const Call& call);
// Those as cv::dnn gives them, in the form of a DetectionOutput.
ValueId asDetectionRows(Translator& build, const Operands& results);

}  // namespace saker::tflite
