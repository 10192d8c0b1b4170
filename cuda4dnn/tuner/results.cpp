// What tuning found. On disk, a list has one name per line.
#include "tuner/results.hpp"

#include <sstream>

namespace saker::cuda {

Names TuningResults::find(const std::string& key, TuningRecord* record) {
  if (record == nullptr) return findShared(key);
  Names names = record->find(setting_ + key);
  if (!names.empty()) return names;
  names = findShared(key);
  if (!names.empty()) record->store(setting_ + key, names);
  return names;
}

void TuningResults::store(const std::string& key, const Names& names, TuningRecord* record) {
  std::string lines;
  for (const std::string& name : names) lines += name + '\n';
  if (disk_ != nullptr) disk_->store(setting_ + key, lines);
  if (record != nullptr) record->store(setting_ + key, names);
  known_.replace(key, std::make_shared<const Names>(names));
}

Names TuningResults::findShared(const std::string& key) {
  const auto known = known_.get(key, [&]() -> std::shared_ptr<const Names> {
    const std::optional<std::string> stored =
        disk_ != nullptr ? disk_->find(setting_ + key) : std::nullopt;
    if (!stored) return nullptr;
    const auto names = std::make_shared<Names>();
    std::istringstream lines(*stored);
    for (std::string name; std::getline(lines, name);) names->push_back(name);
    return names;
  });
  return known ? *known : Names();
}

}  // namespace saker::cuda
