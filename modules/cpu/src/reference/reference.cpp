// Finds and runs an op's plain reference.
#include "reference/reference.hpp"

#include <algorithm>

#include "cpu/cpu.hpp"
#include "graph/ops/custom.hpp"

namespace saker::cpu {
namespace {

void runCustomLayer(const ops::Custom& op, const Tensors& io) {
  op.layer->run(io.inputs, io.outputs, op.outputsRead);
}

}  // namespace

const ReferenceTable& referenceTable() {
  static const ReferenceTable kTable = [] {
    ReferenceTable table;
    table.add(runCustomLayer);
    addDetectionReferences(table);
    addHalfFiltersReference(table);
    addLinearReferences(table);
    addIndexingReferences(table);
    addQuantizedReferences(table);
    addRecurrentReferences(table);
    addSamplingReferences(table);
    addSelectBoxesReference(table);
    addSelectionReferences(table);
    addStatisticsReferences(table);
    addMovementReferences(table);
    addReductionReferences(table);
    addSpatialReferences(table);
    addNeighbourhoodReferences(table);
    return table;
  }();
  return kTable;
}

void evaluate(const Op& op, std::span<const HostTensor> inputs,
              std::span<const HostTensor> outputs) {
  const Reference* reference = referenceTable().find(op.name());
  require(reference != nullptr, "the CPU has no reference for the op ", op.name());
  if (std::ranges::all_of(outputs, [](const HostTensor& output) { return output.count() == 0; }))
    return;
  (*reference)(op, {inputs, outputs});
}

}  // namespace saker::cpu
