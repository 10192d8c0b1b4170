// The table of factories, each of which lists an op's candidates.
#pragma once

#include "graph/op_table.hpp"
#include "primitive.hpp"

namespace saker::cuda {

using Factory = Candidates (*)(const Preparation& preparation);
using FactoryTable = OpTable<Factory>;

// Null for an op that has none.
Factory findFactory(std::string_view op);

// One for each family's file; findFactory() calls each.
void addAttentionFactories(FactoryTable& table);
void addConvolutionFactories(FactoryTable& table);
void addCustomFactories(FactoryTable& table);
void addDetectionFactories(FactoryTable& table);
void addElementwiseFactories(FactoryTable& table);
void addIndexingFactories(FactoryTable& table);
void addLinearAttentionFactories(FactoryTable& table);
void addProductFactories(FactoryTable& table);
void addQuantizedFactories(FactoryTable& table);
void addRecurrentFactories(FactoryTable& table);
void addReductionFactories(FactoryTable& table);
void addRegionFactories(FactoryTable& table);
void addSamplingFactories(FactoryTable& table);
void addSelectionFactories(FactoryTable& table);
void addSpatialFactories(FactoryTable& table);

}  // namespace saker::cuda
