// One entry for each kind of op, found by the op's name.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "core/error.hpp"

namespace saker {

template <class Entry>
class OpTable {
 public:
  template <class First, class... Others>
  void add(const Entry& entry) {
    addNamed(First::kSignature.name, entry);
    (addNamed(Others::kSignature.name, entry), ...);
  }

  // Null for an op that has none.
  const Entry* find(std::string_view op) const {
    const auto row = rows_.find(op);
    return row == rows_.end() ? nullptr : &row->second;
  }

  // Sorted.
  std::vector<std::string_view> names() const {
    std::vector<std::string_view> names;
    names.reserve(rows_.size());
    for (const auto& row : rows_) names.push_back(row.first);
    return names;
  }

 private:
  void addNamed(std::string_view op, const Entry& entry) {
    require(rows_.emplace(op, entry).second, "the op ", op, " is listed twice");
  }

  std::map<std::string_view, Entry> rows_;
};

}  // namespace saker
