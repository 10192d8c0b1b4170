// The table of plain references: dense tensors in and out, written to be read.
#pragma once

#include <functional>

#include "graph/op.hpp"
#include "graph/op_table.hpp"

namespace saker::cpu {

// A node's tensors. The outputs are allocated, and at least one of them has elements.
struct Tensors {
  std::span<const HostTensor> inputs;
  std::span<const HostTensor> outputs;

  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  // An undefined tensor if the input is left out.
  HostTensor input(size_t index) const { return has(index) ? inputs[index] : HostTensor(); }
  const HostTensor& output(size_t index = 0) const { return outputs[index]; }
};

using Reference = std::function<void(const Op&, const Tensors&)>;

class ReferenceTable : public OpTable<Reference> {
 public:
  using OpTable::add;

  template <class T>
  void add(void (*reference)(const T&, const Tensors&)) {
    OpTable::add<T>([reference](const Op& op, const Tensors& io) { reference(op.get<T>(), io); });
  }
};

const ReferenceTable& referenceTable();

// One per file of this folder; referenceTable() calls each.
void addDetectionReferences(ReferenceTable& table);
void addHalfFiltersReference(ReferenceTable& table);
void addLinearReferences(ReferenceTable& table);
void addIndexingReferences(ReferenceTable& table);
void addQuantizedReferences(ReferenceTable& table);
void addRecurrentReferences(ReferenceTable& table);
void addSamplingReferences(ReferenceTable& table);
void addSelectBoxesReference(ReferenceTable& table);
void addSelectionReferences(ReferenceTable& table);
void addStatisticsReferences(ReferenceTable& table);
void addMovementReferences(ReferenceTable& table);
void addReductionReferences(ReferenceTable& table);
void addSpatialReferences(ReferenceTable& table);
void addNeighbourhoodReferences(ReferenceTable& table);

}  // namespace saker::cpu
