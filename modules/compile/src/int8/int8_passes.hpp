// The work on a whole graph that turns float layers into 8-bit ones.
#pragma once

#include "int8/eligibility.hpp"

namespace saker::int8 {

// Whether there is a Quantize or a Dequantize.
bool hasConversions(const Graph& graph);

// Runs the three below. Returns false if there is nothing to quantise.
bool quantizeGraph(Graph& graph, Compilation& compilation);

// A layer that will compute in INT8.
struct ChosenLayer {
  LinearLayer layer;
  std::shared_ptr<const ConstantFolder::Result> weights;  // the outputs of RoundWeights
  std::optional<ValueRange> dataRange;  // absent where the model has quantised the data itself
  std::optional<ValueRange> residualRange;
  Quantization data;
  std::optional<Quantization> residual;  // absent if it is read as float
};
using ChosenLayers = std::map<size_t, ChosenLayer>;  // by index of the node

// Turns the ranges into scales. Values that pooling, slices and concats join get one scale, so that
// they stay in 8 bits all the way.
void chooseScales(const Graph& graph, const Compilation& compilation, ChosenLayers& chosen);

// Makes each chosen layer a QuantizedConv with a float result, behind a Quantize of its own.
void replaceLayers(Graph& graph, const ChosenLayers& chosen);

// Moves each Quantize up to where the value is computed, and into that node if it can take it.
void hoistQuantization(Graph& graph, const Compilation& compilation);

}  // namespace saker::int8
