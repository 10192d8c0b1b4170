// Gathers the families' factories. Each op that cuda4dnn/target takes must have one.
#include "primitives/factories.hpp"

namespace saker::cuda {

Factory findFactory(std::string_view op) {
  static const FactoryTable kFactories = [] {
    FactoryTable table;
    addAttentionFactories(table);
    addConvolutionFactories(table);
    addCustomFactories(table);
    addDetectionFactories(table);
    addElementwiseFactories(table);
    addIndexingFactories(table);
    addLinearAttentionFactories(table);
    addProductFactories(table);
    addQuantizedFactories(table);
    addRecurrentFactories(table);
    addReductionFactories(table);
    addRegionFactories(table);
    addSamplingFactories(table);
    addSelectionFactories(table);
    addSpatialFactories(table);
    return table;
  }();
  const Factory* factory = kFactories.find(op);
  return factory != nullptr ? *factory : nullptr;
}

}  // namespace saker::cuda
