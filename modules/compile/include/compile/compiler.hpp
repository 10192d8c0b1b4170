// Graph -> Plan.
#pragma once

#include "compile/constant_folder.hpp"
#include "compile/folding_budget.hpp"
#include "compile/options.hpp"
#include "compile/plan.hpp"
#include "compile/wide_layers.hpp"

namespace saker {

// The reasons for the fallbacks that a user asked for, which are never errors.
inline constexpr std::string_view kForcedReason = "forced to the CPU";
inline constexpr std::string_view kIslandReason =
    "between CPU layers, in a GPU segment under the minimum size";

// What one run of the compiler works with.
struct Compilation {
  const CompileOptions& options;
  const Target& cpu;
  const Target* gpu;  // null to compile for the CPU
  ConstantFolder& folder;
  std::shared_ptr<const std::vector<SourceLayer>> layers;

  // Whoever keeps the plan keeps these, so that later plans share its weights.
  std::vector<std::shared_ptr<const ConstantFolder::Result>> folded;
  FoldingBudget foldingBudget;
  WideLayers wide;          // compile() adds those that the graph shows to be at risk
  bool joinsLayers = true;  // in regions, which round values that they never store
  // Calibrated INT8 takes only the layers that FP8 would, and the rest fuses as in FP16.
  bool sparesSmallLayers = false;

  const Target& mainTarget() const { return gpu != nullptr ? *gpu : cpu; }
  // Whether INT8 goes by a calibration of each layer, which must then stay as it was.
  bool quantizesAllLayers() const;
  bool isForcedToCpu(const Node& node) const;
  // That of the node's float arithmetic on the main target.
  Precision precisionOf(const Node& node) const;
  std::string describe(const Node& node) const;
};

struct InputSpec {
  DType type = DType::Float32;  // as stored
  Shape shape;
  Ints strides;  // in elements, none negative; empty for a dense input
  bool operator==(const InputSpec&) const = default;
};

// Fails unless the graph has such an input, and the shapes are of its rank and in order.
void checkShapeRange(const Graph& graph, const std::string& input, const ShapeRange& range);

// The part of `graph` that `outputs` need, for inputs of these shapes. An absent input must not be
// needed.
Graph specialize(const Graph& graph, std::span<const std::optional<InputSpec>> inputs,
                 const std::vector<std::string>& outputs);

// Runs every pass that the options allow.
void optimize(Graph& graph, Compilation& compilation);

// specialize, optimize, then devices, layouts and memory.
Plan compile(const Graph& graph, std::span<const std::optional<InputSpec>> inputs,
             const std::vector<std::string>& outputs, Compilation& compilation);

}  // namespace saker
