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
  const std::lock_guard lock(mutex_);
  remember(key, names);
}

Names TuningResults::findShared(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (disk_ == nullptr) return {};
  Names names;
  std::istringstream lines(disk_->find(setting_ + key).value_or(""));
  for (std::string name; std::getline(lines, name);) names.push_back(name);
  if (!names.empty()) remember(key, names);
  return names;
}

// A process that meets new shapes for days must not grow; the disk still has what is dropped here.
void TuningResults::remember(const std::string& key, const Names& names) {
  constexpr size_t kMostKnown = 8192;
  if (known_.size() >= kMostKnown) known_.clear();
  known_[key] = names;
}

}  // namespace saker::cuda
