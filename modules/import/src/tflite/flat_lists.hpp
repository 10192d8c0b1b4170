// The generated reader of the schema, and its lists as ours.
#pragma once

#include <saker_tflite_generated.h>

#include <cstring>

#include "core/import_budget.hpp"

namespace saker::tflite {

// Many tables can share one list, so each copy counts against the budget. The verifier does not
// check that elements of 8 bytes are aligned.
template <class To = int64_t, class From>
std::vector<To> listOf(const flatbuffers::Vector<From>* list) {
  if (list == nullptr) return {};
  ImportBudget::spend(list->size() * sizeof(To));
  std::vector<To> values(list->size());
  for (size_t i = 0; i < values.size(); ++i) {
    From value;
    std::memcpy(&value, list->Data() + i * sizeof value, sizeof value);
    values[i] = value;
  }
  return values;
}

template <class Table>
std::vector<const Table*> tablesOf(const flatbuffers::Vector<flatbuffers::Offset<Table>>* list) {
  if (list == nullptr) return {};
  return {list->begin(), list->end()};
}

}  // namespace saker::tflite
