// The work on a whole graph that turns float layers into 8-bit ones.
#pragma once

#include "int8/eligibility.hpp"

namespace saker::int8 {

// Whether there is a Quantize, a Dequantize or a Rounding.
bool hasConversions(const Graph& graph);

// What a form's integers stand for.
ValueRange rangeOf(const Quantization& form);
// Windows pad with the integer 0, so of two types that hold the same numbers the one with the zero
// point 0 is better.
Quantization centred(const Quantization& form);

// Stands before a layer whose data the model rounds to this form, where the plan may choose another
// that holds the same range. It changes nothing, and lasts only until the graph is quantised.
struct Rounding {
  static constexpr OpSignature kSignature{"Rounding"};
  Quantization form;
  SAKER_FIELDS(form)
  void infer(Inference& io) const { io.setShape(0, io.shape(0)); }
};

// For a GPU, replaces the pairs of Quantize and Dequantize that would keep layers from fusing.
// Returns false if there are none.
bool relaxRoundings(Graph& graph, Compilation& compilation);
// Removes each Rounding. The forms are by index of the node that read it.
std::map<size_t, Quantization> takeRoundings(Graph& graph);

// Runs the three below. Returns false if there is nothing to quantise.
bool quantizeGraph(Graph& graph, Compilation& compilation);

// A layer that will compute in INT8.
struct ChosenLayer {
  LinearLayer layer;
  std::shared_ptr<const ConstantFolder::Result> weights;  // the outputs of RoundWeights
  std::optional<ValueRange> dataRange;  // absent where the model has quantised the data itself
  std::optional<ValueRange> residualRange;
  bool prefersData = false;  // whether `data` is the model's own form, to be kept if that is free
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
