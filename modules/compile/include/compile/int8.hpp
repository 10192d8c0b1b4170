// What an 8-bit plan is made from: the ranges that calibration found, and each layer's precision.
#pragma once

#include <algorithm>

#include "compile/compiler.hpp"
#include "graph/ops/quantized.hpp"

namespace saker {

// The values that must be told apart; those beyond it saturate. It includes 0.
struct ValueRange {
  float low = 0;
  float high = 0;
  SAKER_FIELDS(low, high)

  ValueRange joined(const ValueRange& other) const;
  // UInt8 if nothing is negative, else Int8; the zero point is 0.
  Quantization symmetric() const;
  // Int8 with the zero point that wastes no integer.
  Quantization shifted() const;
  // FP8 that holds twice the range.
  Quantization inFloat8() const;
};

// Ranges belong to the layers that read the values, as those outlast the compiler's rewriting.
struct LayerOperand {
  LayerId layer = 0;
  bool isResidual = false;  // else the data
  SAKER_FIELDS(layer, isResidual)
  auto operator<=>(const LayerOperand&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Int8Scheme {
  std::map<LayerOperand, ValueRange> ranges;
  bool perChannel = true;
  std::set<LayerId> keptFloat;     // to meet an error budget
  std::map<LayerId, bool> pinned;  // whether to INT8; this overrules the budget and speed
  // In the graph's order; both empty until it is calibrated.
  std::vector<ValueRange> inputRanges;
  std::vector<ValueRange> outputRanges;
  // Of each channel of a layer's data, so that its bias can make up for the rounding of its
  // weights.
  std::map<LayerId, HostTensor> means;

  bool isCalibrated() const { return !outputRanges.empty(); }
  bool pinsToEightBits() const {
    return std::ranges::any_of(pinned, [](const auto& pin) { return pin.second; });
  }
};

// Pins the layers of this name to INT8 or to float, or with neither frees them.
void pinLayer(CompileOptions& options, const Graph& graph, const std::string& name,
              std::optional<bool> toInt8);

// Fails if the options ask for 8 bits and neither they nor the model have scales.
void checkInt8Scales(const Graph& graph, const CompileOptions& options);

// Where a plan leaves in float what the options want in 8 bits, a sentence that says so.
std::vector<std::string> unmetWishesOf(const Plan& plan, const CompileOptions& options,
                                       const Graph& graph);

struct Probe {
  LayerOperand operand;
  ValueId value = kNoValue;
  int channelAxis = 1;
};

// Optimises a specialised graph as far as it is when it gets quantised, and lists the values whose
// ranges are then looked up.
std::vector<Probe> prepareForCalibration(Graph& graph, Compilation& compilation);

}  // namespace saker
